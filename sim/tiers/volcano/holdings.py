"""What the running pods hold on each node, summed by all that decides whether they are victims."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.shape import Shape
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


class Holdings:
    """The sums for one cluster. They take up changes only when they are asked for."""

    def __init__(self, cluster: Cluster, groups: list[PodGroupInfo]) -> None:
        self.stale = dict.fromkeys(groups)
        self._cluster = cluster
        self._by_holder: dict[Holder, Ints] = {}
        self._pods = Counter[Holder]()
        self._counted: dict[PodGroupInfo, tuple[Holder, list[tuple[int, Shape]]]] = {}
        self._built_for = cluster.allocatable.shape, len(cluster.names)

    def by_holder(self) -> dict[Holder, Ints]:
        """Return the requests of each holder's bound pods, in a matrix like the cluster's."""
        cluster = self._cluster
        if self._built_for != (state := (cluster.allocatable.shape, len(cluster.names))):
            self.stale |= dict.fromkeys(self._counted)
            self._built_for, self._by_holder, self._counted = state, {}, {}
            self._pods.clear()
        for group in self.stale:
            self._count_anew(group)
        self.stale.clear()
        return self._by_holder

    def _count_anew(self, group: PodGroupInfo) -> None:
        before, row_of = self._counted.pop(group, None), self._cluster.row_of
        now = None
        if group.queue:
            bound = [pod for pod in group.status if pod.node in row_of and not pod.terminating]
            places = [(row_of[pod.node or ""], pod.shape) for pod in bound]
            now = self._counted[group] = holder_of(group), places
        if now != before:
            for counted, sign in ((now, 1), (before, -1)):
                if counted and counted[1]:
                    self._add(*counted, sign)

    def _add(self, holder: Holder, places: list[tuple[int, Shape]], sign: int) -> None:
        cluster = self._cluster
        if (held := self._by_holder.get(holder)) is None:
            held = self._by_holder[holder] = np.zeros_like(cluster.allocatable)
        for row, shape in places:
            held[row] += sign * cluster.footprints[shape].vector
        self._pods[holder] += sign * len(places)
        if not self._pods[holder]:
            del self._by_holder[holder], self._pods[holder]
