"""A session: one round of scheduling, in which each configured action runs once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from sim.objects.pods.pod import Pod
from sim.scheduler.binding import Binder
from sim.scheduler.cycle import Cycle
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.config import VolcanoConfiguration
from sim.tiers.volcano.groups import PENDING, Phase, PodGroupInfo
from sim.tiers.volcano.placement import Placement
from sim.tiers.volcano.policies import Policies
from sim.util.arrays import Ints


class WaitReason(NamedTuple):
    """The reason for which a group's pending pods wait."""

    cause: str  # Results group waits by these few words.
    detail: str = ""
    by_queue: bool = False  # Its queue refuses, whatever the nodes.

    @property
    def text(self) -> str:
        return self.detail or self.cause


WAITING_FOR_RELEASE = WaitReason("waiting for pods to leave")


class Session:
    """The state that the actions of one session share."""

    def __init__(
        self,
        config: VolcanoConfiguration,
        cache: Cache,
        policies: Policies,
        placement: Placement,
        binder: Binder,
        random: Random,
    ) -> None:
        self.config = config
        self.cache = cache
        self.placement = placement
        self.binder = binder
        self.shuffle = random.shuffle
        self.cluster = cluster = placement.cluster
        self.policies = policies
        policies.open()
        self.groups = [g for g in cache.to_schedule if g.queue and g.queue.exists]
        self.wait_reasons: dict[PodGroupInfo, WaitReason] = {}
        self.enqueued: list[PodGroupInfo] = []
        self.changed = False
        self.at_close: list[Callable[[], None]] = []  # Each undoes steps that were only kept.
        # By row, this is what pipelined pods are promised, less what tentative victims still hold.
        self.promised: dict[int, Ints] = {}
        placement.future_idle.releasing = bool(np.count_nonzero(cluster.terminating[:, 0]))

    def close(self) -> None:
        """Undo what held only for this session, such as pipelined pods."""
        for undo in reversed(self.at_close):
            undo()

    def enqueue(self, group: PodGroupInfo) -> None:
        """Move a pending group to the phase Inqueue."""
        group.set_phase(Phase.INQUEUE)
        self.changed = True
        self.enqueued.append(group)

    def schedulable(self, groups: list[PodGroupInfo] | None = None) -> Iterator[PodGroupInfo]:
        """List the enqueued groups that have pending pods, and enough pods for their minimum."""
        if groups is None:
            groups = self.groups
        for group in groups:
            if group.pods[PENDING] and group.phase is not Phase.PENDING:
                if missing := self.policies.invalid(group):
                    self.wait_reasons[group] = WaitReason("too few pods for a gang", missing)
                else:
                    yield group

    def pending(self, group: PodGroupInfo) -> list[Pod]:
        """List the group's pending pods in task order, without those that are gated."""
        if group.sorted_pending is None:
            pods = group.pods[PENDING]
            group.sorted_pending = self.policies.sorted_pods(
                [pod for pod in pods if not (pod.gated or pod.shape.spec.scheduling_gates)]
            )
        return group.sorted_pending

    def equivalence_key(self, group: PodGroupInfo) -> Hashable:
        """Return a key that is equal for groups that must fit or fail alike, or None.

        Only a group of like pods, none of which is placed, has one.
        """
        pods = self.pending(group)
        if len(pods) < len(group.status) or group.placed or len(group.min_roles) > 1 or not pods:
            return None
        shape = pods[0].shape
        if any(pod.shape is not shape for pod in pods) or best_effort(shape):
            return None
        if group.sub_group_policies or not self.only_needs_room(pods[0]):
            return None
        near = group.topology and (group.topology, len(pods), *(group.min_resources or {}).items())
        return group.queue, group.priority, shape, group.min_member, near

    def only_needs_room(self, pod: Pod) -> bool:
        """Return whether no other pod's arrival can ever help a pod of this shape."""
        shape = pod.shape
        own_claims = all(entry.resource_claim_template_name for entry in shape.spec.resource_claims)
        plain = own_claims and not (pod.claim_names or shape.spread or shape.affinity)
        return plain and self.placement.shape_cache.of(pod).alike

    def nominated_row(self, cycle: Cycle) -> Ints:
        """Return the row that the pod made room on if it still fits there, or else no rows."""
        row = self.cache.nominated.get(cycle.pod, -1)
        return np.array([row] if row >= 0 and self.placement.passes(cycle, row) else [], np.int64)

    def no_node_reason(self, cycle: Cycle) -> WaitReason:
        diagnosis = self.placement.diagnosis(cycle)
        return WaitReason(diagnosis.cause, diagnosis.message)

    def idle_rows(self, pod: Pod, rows: Ints) -> Ints:
        """Keep those of the rows on which the pod need not wait for another to leave."""
        if not self.placement.future_idle.releasing:
            return rows
        cluster = self.cluster
        free = cluster.allocatable[rows] - cluster.requested[rows]
        for index in np.flatnonzero(np.isin(rows, list(self.promised))).tolist():
            promised = self.promised[rows.item(index)]
            free[index, : len(promised)] += promised
        columns, amounts = np.array(self.placement.shape_cache.of(pod).needs).T
        idle: Ints = rows[(free[:, columns] >= amounts).all(1)]
        return idle
