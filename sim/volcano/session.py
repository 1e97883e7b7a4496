"""What the actions of one round of scheduling share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from sim.objects.node_columns import Ints
from sim.objects.pod import Pod
from sim.scheduler.binding import Binder
from sim.scheduler.cycle import Cycle
from sim.volcano.cache import Cache
from sim.volcano.config import VolcanoConfiguration
from sim.volcano.groups import (
    PENDING,
    Group,
    Phase,
)
from sim.volcano.placement import Placement
from sim.volcano.plugins.policy import Snapshot
from sim.volcano.policies import Policies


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
        placement.room.releasing = bool(cluster.terminating[:, 0].any())

    def close(self) -> None:
        for undo in reversed(self.at_close):
            undo()

    def enter(self, group: Group) -> None:
        group.phase, self.changed = Phase.INQUEUE, True
        self.let_in.append(group)

    def schedulable(self) -> Iterator[Group]:
        """The groups that were let in, and have both pending pods and enough pods."""
        for group in self.groups:
            if group.pods[PENDING] and group.phase is not Phase.PENDING:
                if lack := self.policies.invalid(group):
                    self.holds[group] = Hold("too few pods for a gang", lack)
                else:
                    yield group

    def pending(self, group: Group) -> list[Pod]:
        """In order, less those that are gated."""
        pods = [p for p in group.pods[PENDING] if not (p.gated or p.shape.spec.scheduling_gates)]
        return self.policies.in_order(pods)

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
        columns, amounts = np.array(self.placement.plan(pod).needs).T
        return rows[(free[:, columns] >= amounts).all(1)]
