"""Pods that have preempted others and wait for a node, whose room is kept for them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.state import Cluster, padded
from sim.cluster.what_if import Entries
from sim.engine.jit import kernel
from sim.objects.node_columns import Ints
from sim.objects.pod import Pod


class Nominations:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.row_of: dict[Pod, int] = {}
        self._on: dict[int, list[Pod]] = {}
        self._slot: dict[Pod, int] = {}
        self._rows: Ints = np.zeros(0, np.int64)
        self._priority: Ints = np.zeros(0, np.int64)
        self._pods: NDArray[Any] = np.zeros(0, object)
        self._requests: Ints = np.zeros((0, 0), np.int64)

    def on(self, row: int) -> list[Pod]:
        return list(self._on.get(row, ()))

    def add(self, pod: Pod, row: int) -> None:
        slot, vector = len(self._slot), self._cluster.vector(pod.shape)
        if slot == len(self._rows):
            size = 2 * slot + 8
            self._rows, self._priority = padded(self._rows, size), padded(self._priority, size)
            self._pods = padded(self._pods, size)
        if self._requests.shape != (len(self._rows), len(vector)):
            self._requests = padded(self._requests, len(self._rows), len(vector))
        self._rows[slot], self._priority[slot], self._pods[slot] = row, pod.priority, pod
        self._requests[slot] = vector
        self._slot[pod], self.row_of[pod] = slot, row
        self._on.setdefault(row, []).append(pod)

    def remove(self, pod: Pod) -> int:
        """Return the row that it was nominated to."""
        slot, row = self._slot.pop(pod), self.row_of.pop(pod)
        self._on[row].remove(pod)
        last = len(self._slot)
        if slot != last:
            for column in (self._rows, self._priority, self._pods, self._requests):
                column[slot] = column[last]
            self._slot[self._pods[slot]] = slot
        return row

    def ahead_of(self, pod: Pod) -> tuple[Entries, Ints] | None:
        """All the nominated pods, and a 1 for each that `pod` must leave room for, if any."""
        count = len(self._slot)
        signs = _at_least(self._priority, count, pod.priority, self._slot.get(pod, -1))
        if not len(signs):
            return None
        if self._requests.shape[1] < self._cluster.requested.shape[1]:
            self._requests = padded(self._requests, 0, self._cluster.requested.shape[1])
        return Entries(self._rows[:count], self._pods[:count], self._requests[:count]), signs


@kernel
def _at_least(priorities: Ints, count: int, least: int, own: int) -> Ints:
    """Empty if it would be all zeros."""
    signs, total = np.empty(count, np.int64), 0
    for slot in range(count):
        signs[slot] = (priorities[slot] >= least) & (slot != own)
        total += signs[slot]
    return signs[: count if total else 0]
