"""What the running pods hold on each node, summed by all that decides whether they are victims."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.shape import Shape
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.groups import SUCCEEDED, PodGroupInfo, QueueInfo
from sim.util.arrays import Ints


class Holder(NamedTuple):
    """The groups of one queue and priority."""

    queue: QueueInfo
    priority: int
    elastic: bool  # They have more pods than their minimum.


def holder_of(group: PodGroupInfo) -> Holder:
    assert group.queue is not None
    elastic = len(group.status) + group.counts[SUCCEEDED] > group.min_member
    return Holder(group.queue, group.priority, elastic)


@dataclass
class Holding:
    """The requests of some pods: in all, and in a matrix like the cluster's."""

    by_node: Ints
    total: Amounts
    pods: int = 0


class Holdings:
    """The sums for one cluster. They take up changes only when they are asked for."""

    def __init__(self, cluster: Cluster, groups: list[PodGroupInfo]) -> None:
        self.stale = dict.fromkeys(groups)
        self._cluster = cluster
        self._by_holder: dict[Holder, Holding] = {}
        self._counted: dict[PodGroupInfo, tuple[Holder, list[tuple[int, Shape]]]] = {}
        self._built_for = cluster.allocatable.shape, len(cluster.names)

    def by_holder(self) -> dict[Holder, Holding]:
        cluster = self._cluster
        if self._built_for != (state := (cluster.allocatable.shape, len(cluster.names))):
            self.stale |= dict.fromkeys(self._counted)
            self._built_for, self._by_holder, self._counted = state, {}, {}
        for group in self.stale:
            self._count_anew(group)
        self.stale.clear()
        return self._by_holder

    def _count_anew(self, group: PodGroupInfo) -> None:
        before, row_of = self._counted.pop(group, None), self._cluster.row_of
        now = None
        if group.queue:
            bound = [pod for pod in group.status if pod.node and not pod.terminating]
            places = [(row_of.get(pod.node or "", -1), pod.shape) for pod in bound]
            now = self._counted[group] = holder_of(group), places
        if now != before:
            for counted, sign in ((now, 1), (before, -1)):
                if counted and counted[1]:
                    self._add(*counted, sign)

    def _add(self, holder: Holder, places: list[tuple[int, Shape]], sign: int) -> None:
        cluster = self._cluster
        if (holding := self._by_holder.get(holder)) is None:
            holding = Holding(np.zeros_like(cluster.allocatable), Amounts())
            self._by_holder[holder] = holding
        for row, shape in places:
            holding.total.add(request_of(shape), sign)
            if row >= 0:
                holding.by_node[row] += sign * cluster.footprints[shape].vector
        holding.pods += sign * len(places)
        if not holding.pods:
            del self._by_holder[holder]
