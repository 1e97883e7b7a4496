"""Each node's pods are kept in order of importance, for preemption to choose from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.objects.pods.pod import Pod
from sim.util.arrays import Ints
from sim.util.jit import lean_kernel

_KEY = 3  # A pod is sorted by its priority, its start time and its number.


class PodsByPriority:
    """Matrices of [row, place] with `count[row]` pods in each row, the most important first.

    A pod is more important if its priority is higher, or else if it started earlier. Call
    `refresh` before reading.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.count: Ints = np.zeros(0, np.int64)
        self.priority: Ints = np.zeros((0, 0), np.int64)
        self.started: Ints = np.zeros((0, 0), np.int64)
        self.requests: Ints = np.zeros((0, 0, 0), np.int64)
        self._pods: dict[int, list[Pod]] = {}  # Each row's pods are listed in no particular order.
        # This gives each place's index in that list.
        self._index_at: Ints = np.zeros((0, 0), np.int64)
        self._watch = cluster.store.watch_pods(
            readiness=self._mark_changed, bound=self._mark_changed, start=False
        )

    def refresh(self) -> None:
        """Sort the pods again on the nodes where they have changed."""
        cluster = self._cluster
        rows, width = cluster.requested.shape
        if not cluster.rows_to_rank and self.requests.shape[::2] == (rows, width):
            return
        self._watch.start()
        packed: list[int] = []
        vectors: list[Any] = []
        places = 0
        for row in cluster.rows_to_rank:
            present = cluster.pods_on[row]
            self._pods[row] = list(present)
            places = max(places, len(present))
            packed += row, len(present)
            for pod, footprint in present.items():
                packed += pod.shape.priority, pod.started, pod.uid
                vectors.append(footprint.vector)
        cluster.rows_to_rank.clear()
        if places > self.priority.shape[1] or self.requests.shape[::2] != (rows, width):
            places += places // 4
            self.count = padded(self.count, rows)
            self._index_at = padded(self._index_at, rows, places)
            self.priority = padded(self.priority, rows, places)
            self.started = padded(self.started, rows, places)
            self.requests = padded(self.requests, rows, places, width)
        _rank(
            np.fromiter(packed, np.int64, len(packed)), np.frombuffer(b"".join(vectors), np.int64),
            self.count, self._index_at, self.priority, self.started, self.requests,
        )  # fmt: skip

    def pods_at(self, rows: Iterable[int], places: Iterable[int]) -> list[Pod]:
        pods, index_at = self._pods, self._index_at.item
        return [pods[row][index_at(row, place)] for row, place in zip(rows, places, strict=True)]

    def with_pods_below(self, priority: int, rows: Ints, start: int) -> Ints:
        """Return the rows that hold a pod below the priority, from index `start` and wrapping."""
        rows = np.concatenate([rows[start:], rows[:start]])
        count = self.count[rows]
        return rows[(count > 0) & (self.priority[rows, count - 1] < priority)]

    def below(self, priority: int, rows: Ints) -> tuple[Ints, Ints]:
        """Return, for each pod below the priority, its node's index in `rows` and its place."""
        present = np.arange(self.priority.shape[1]) < self.count[rows, None]
        node_of, places = np.nonzero(present & (self.priority[rows] < priority))
        return node_of.copy(), places

    def _mark_changed(self, pod: Pod) -> None:
        self._cluster.rows_to_rank.add(pod.row)  # Its start time is known now.


@lean_kernel
def _rank(
    packed: Ints, vectors: Ints,
    count: Ints, index_at: Ints, priority: Ints, started: Ints, requests: Ints,
) -> None:  # fmt: skip
    """Sort some nodes' pods into the matrices.

    For each node, `packed` has its row, its number of pods, and each pod's key. `vectors` has the
    requests of the same pods, one after another.
    """
    at, cell = 0, 0
    while at < len(packed):
        row, pods, first = packed[at], packed[at + 1], at + 2
        count[row], at = pods, first + pods * _KEY
        for pod in range(pods):
            start, place = first + pod * _KEY, 0
            key = -packed[start], packed[start + 1], packed[start + 2], start
            for other in range(first, at, _KEY):
                place += (-packed[other], packed[other + 1], packed[other + 2], other) < key
            index_at[row, place] = pod
            priority[row, place], started[row, place] = packed[start], packed[start + 1]
            for column in range(requests.shape[2]):
                requests[row, place, column] = vectors[cell]
                cell += 1
