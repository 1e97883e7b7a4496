"""Each node's pods in order of importance, as columns, for preemption to choose from."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.objects.pods.pod import Pod
from sim.util.arrays import Ints
from sim.util.jit import lean_kernel

_FACTS = 3  # priority, start and number, which come before a pod's requests


class PodsByPriority:
    """The matrices are [row, place], and hold `count[row]` pods. Call `refresh` before reading."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.count: Ints = np.zeros(0, np.int64)
        self.priority: Ints = np.zeros((0, 0), np.int64)
        self.started: Ints = np.zeros((0, 0), np.int64)
        self.requests: Ints = np.zeros((0, 0, 0), np.int64)
        self._pods: dict[int, list[Pod]] = {}  # by row, in no order
        self._which: Ints = np.zeros((0, 0), np.int64)  # each place's index in that list
        self._watch = cluster.store.watch_pods(
            readiness=self._touch, bound=self._touch, start=False
        )

    def refresh(self) -> None:
        cluster = self._cluster
        rows, width = cluster.requested.shape
        if not cluster.touched and self.requests.shape[::2] == (rows, width):
            return
        self._watch.start()
        facts: list[int] = []
        places = 0
        for row in cluster.touched:
            held = cluster.pods_on[row]
            self._pods[row] = list(held)
            places = max(places, len(held))
            facts += row, len(held)
            for pod, (vector, _) in held.items():
                facts += pod.shape.priority, pod.started, pod.uid
                facts += vector.tolist()
        cluster.touched.clear()
        if places > self.priority.shape[1] or self.requests.shape[::2] != (rows, width):
            places += places // 4
            self.count = padded(self.count, rows)
            self._which = padded(self._which, rows, places)
            self.priority = padded(self.priority, rows, places)
            self.started = padded(self.started, rows, places)
            self.requests = padded(self.requests, rows, places, width)
        given = np.fromiter(facts, np.int64, len(facts))
        _rank(given, self.count, self._which, self.priority, self.started, self.requests)

    def pods_at(self, rows: Iterable[int], places: Iterable[int]) -> list[Pod]:
        pods, which = self._pods, self._which.item
        return [pods[row][which(row, place)] for row, place in zip(rows, places, strict=True)]

    def with_pods_below(self, priority: int, rows: Ints, start: int) -> Ints:
        """Those of the rows that hold a lower pod, beginning at `start` and wrapping."""
        rows = np.concatenate([rows[start:], rows[:start]])
        count = self.count[rows]
        return rows[(count > 0) & (self.priority[rows, count - 1] < priority)]

    def below(self, priority: int, rows: Ints) -> tuple[Ints, Ints]:
        """The lower pods, node by node: each one's index in `rows`, and its place."""
        held = np.arange(self.priority.shape[1]) < self.count[rows, None]
        owners, places = np.nonzero(held & (self.priority[rows] < priority))
        return owners.copy(), places

    def _touch(self, pod: Pod) -> None:
        self._cluster.touched.add(pod.row)  # its start time is known now


@lean_kernel
def _rank(
    given: Ints, count: Ints, which: Ints, priority: Ints, started: Ints, requests: Ints
) -> None:
    """`given` has, for each node, its row, its number of pods, and their facts and requests."""
    at, size = 0, _FACTS + requests.shape[2]
    while at < len(given):
        row, pods, first = given[at], given[at + 1], at + 2
        count[row], at = pods, first + pods * size
        for pod in range(pods):
            own, place = first + pod * size, 0
            key = -given[own], given[own + 1], given[own + 2], own
            for other in range(first, at, size):
                place += (-given[other], given[other + 1], given[other + 2], other) < key
            which[row, place] = pod
            priority[row, place], started[row, place] = given[own], given[own + 1]
            for column in range(size - _FACTS):
                requests[row, place, column] = given[own + _FACTS + column]
