"""A session: one round of scheduling, in which each configured action runs once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from random import Random

import numpy as np

from sim.cluster.state import NONZERO_CPU, NONZERO_MEMORY
from sim.objects.pods.pod import Pod
from sim.scheduler.binding import Binder
from sim.scheduler.cycle import Cycle
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.config import VolcanoConfiguration
from sim.tiers.volcano.groups import PENDING, PIPELINED, Need, Phase, PodGroupInfo, WaitReason
from sim.tiers.volcano.placement import Placement
from sim.tiers.volcano.policies import Policies
from sim.util.arrays import Ints
from sim.util.jit import lean_kernel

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
        self.groups = {g: None for g in cache.backlog.firsts() if g.queue and g.queue.exists}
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

    def schedulable(self, groups: Iterable[PodGroupInfo]) -> Iterator[PodGroupInfo]:
        """List the enqueued groups that have pending pods, and enough pods for their minimum."""
        in_line, not_enqueued = self.cache.backlog.line_of, Phase.PENDING
        for group in groups:
            if group.phase is not not_enqueued and group.pods[PENDING]:
                if group not in in_line and (missing := self.policies.invalid(group)):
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
            group.need = self._need_of(group, group.sorted_pending)
        return group.sorted_pending

    def need(self, group: PodGroupInfo) -> Need | None:
        if group.sorted_pending is None:
            self.pending(group)
        return group.need

    def _need_of(self, group: PodGroupInfo, pending: list[Pod]) -> Need | None:
        policies = self.policies
        if not pending or best_effort(pending[0].shape) or not policies.are_alike(group.status):
            return None
        if policies.ready(group) or policies.pipelined(group):
            return Need(pending[0], 1)
        return Need(pending[0], max(1, group.min_member - group.placed - group.counts[PIPELINED]))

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

    def has_room(self, pod: Pod, copies: int, freed: Ints | None = None) -> bool:
        """Return whether so many pods like this would fit by their requests alone.

        That is once the terminating pods have gone, and with more room `freed` on each node.
        """
        cluster, asked = self.cluster, self.cluster.footprints[pod.shape].vector
        leaving = cluster.terminating if freed is None else cluster.terminating + freed
        return _has_room(cluster.allocatable, cluster.requested, leaving, asked, copies)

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


@lean_kernel
def _has_room(allocatable: Ints, requested: Ints, leaving: Ints, asked: Ints, copies: int) -> bool:
    for row in range(len(allocatable)):
        fitting = copies
        for column in range(len(asked)):
            if fitting and asked[column] and column not in (NONZERO_CPU, NONZERO_MEMORY):
                room = allocatable[row, column] - requested[row, column] + leaving[row, column]
                fitting = min(fitting, room // asked[column]) if room >= asked[column] else 0
        copies -= fitting
        if not copies:
            return True
    return False
