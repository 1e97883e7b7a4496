"""What the actions of one round of scheduling share."""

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
from sim.tiers.volcano.groups import PENDING, Group, Phase
from sim.tiers.volcano.placement import Placement
from sim.tiers.volcano.plugins.policy import Snapshot
from sim.tiers.volcano.policies import Policies
from sim.util.arrays import Ints


class Hold(NamedTuple):
    """Why a group's pending pods wait."""

    cause: str  # a few words to group by
    detail: str = ""

    @property
    def text(self) -> str:
        return self.detail or self.cause


LEAVING = Hold("waiting for pods to leave")


class Session:
    def __init__(
        self,
        config: VolcanoConfiguration,
        cache: Cache,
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
        self.policies = Policies(config, Snapshot(cluster, cache))
        self.groups = [g for g in cache.unsettled if g.queue and g.queue.exists]
        self.holds: dict[Group, Hold] = {}
        self.let_in: list[Group] = []
        self.changed = False
        self.at_close: list[Callable[[], None]] = []  # each undoes steps that were only kept
        # What pipelined pods have been promised, less what tentative victims still hold.
        self.promised: dict[int, Ints] = {}
        placement.room.releasing = bool(np.count_nonzero(cluster.terminating[:, 0]))

    def close(self) -> None:
        for undo in reversed(self.at_close):
            undo()

    def enter(self, group: Group) -> None:
        group.enter(Phase.INQUEUE)
        self.changed = True
        self.let_in.append(group)

    def schedulable(self, groups: list[Group] | None = None) -> Iterator[Group]:
        """The groups that were let in, and have both pending pods and enough pods."""
        for group in self.groups if groups is None else groups:
            if group.pods[PENDING] and group.phase is not Phase.PENDING:
                if lack := self.policies.invalid(group):
                    self.holds[group] = Hold("too few pods for a gang", lack)
                else:
                    yield group

    def pending(self, group: Group) -> list[Pod]:
        """In order, less those that are gated."""
        if group.in_order is None:
            pods = group.pods[PENDING]
            group.in_order = self.policies.in_order(
                [pod for pod in pods if not (pod.gated or pod.shape.spec.scheduling_gates)]
            )
        return group.in_order

    def need(self, group: Group) -> Hashable:
        """For an unplaced gang of alike pods, all that decides whether it fits. Else None."""
        pods = self.pending(group)
        if len(pods) < len(group.status) or group.placed or len(group.min_roles) > 1 or not pods:
            return None
        shape = pods[0].shape
        if any(pod.shape is not shape for pod in pods) or best_effort(shape):
            return None
        plain = self.only_needs_room(pods[0])
        return (group.queue, group.priority, shape, group.min_member) if plain else None

    def only_needs_room(self, pod: Pod) -> bool:
        """Whether other pods' arrival can never help this one, nor any pod of its shape."""
        shape = pod.shape
        own = all(entry.resource_claim_template_name for entry in shape.spec.resource_claims)
        plain = own and not (pod.claim_names or shape.spread or shape.affinity)
        return plain and self.placement.plans.of(pod).alike

    def nominated_row(self, cycle: Cycle) -> Ints:
        """The row that the pod made room on, if it still fits there."""
        row = self.cache.nominated.get(cycle.pod, -1)
        return np.array([row] if row >= 0 and self.placement.passes(cycle, row) else [], np.int64)

    def no_node(self, cycle: Cycle) -> Hold:
        diagnosis = self.placement.diagnosis(cycle)
        return Hold(diagnosis.cause, diagnosis.message)

    def idle(self, pod: Pod, rows: Ints) -> Ints:
        """Those of the rows on which the pod need wait for nobody to leave."""
        if not self.placement.room.releasing:
            return rows
        cluster = self.cluster
        free = cluster.allocatable[rows] - cluster.requested[rows]
        for at in np.flatnonzero(np.isin(rows, list(self.promised))).tolist():
            promised = self.promised[rows.item(at)]
            free[at, : len(promised)] += promised
        columns, amounts = np.array(self.placement.plans.of(pod).needs).T
        return rows[(free[:, columns] >= amounts).all(1)]
