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


REQUESTS = 2  # the first column of the table that is a resource's


class Nominations:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.row_of: dict[Pod, int] = {}
        self._on: dict[int, list[Pod]] = {}
        self._slot: dict[Pod, int] = {}
        self._pods: NDArray[Any] = np.zeros(0, object)
        self._cells: Ints = np.zeros((0, REQUESTS), np.int64)
        self.table = self._cells  # a row for each pod: its node's row, its priority, its requests

    def on(self, row: int) -> list[Pod]:
        return list(self._on.get(row, ()))

    def add(self, pod: Pod, row: int) -> None:
        slot, vector = len(self._slot), self._cluster.footprint(pod.shape).vector
        if slot == len(self._pods) or self._cells.shape[1] < REQUESTS + len(vector):
            self._pods = padded(self._pods, 2 * slot + 8)
            self._cells = padded(self._cells, 2 * slot + 8, REQUESTS + len(vector))
        self._cells[slot] = (row, pod.shape.priority, *vector.tolist())
        self._pods[slot], self._slot[pod], self.row_of[pod] = pod, slot, row
        self._on.setdefault(row, []).append(pod)
        self.table = self._cells[: slot + 1]

    def remove(self, pod: Pod) -> int:
        """Return the row that it was nominated to."""
        slot, row = self._slot.pop(pod), self.row_of.pop(pod)
        self._on[row].remove(pod)
        last = len(self._slot)
        if slot != last:
            self._cells[slot], self._pods[slot] = self._cells[last], self._pods[last]
            self._slot[self._pods[slot]] = slot
        self.table = self._cells[:last]
        return row

    def ahead_of(self, pod: Pod) -> tuple[Entries, Ints] | None:
        """All the nominated pods, and a 1 for each that `pod` must leave room for, if any."""
        count, width = len(self._slot), self._cluster.requested.shape[1]
        rows, signs = np.empty(count, np.int64), np.empty(count, np.int64)
        requests, own = np.empty((count, width), np.int64), self._slot.get(pod, -1)
        if not _unpack(self.table, pod.shape.priority, own, rows, requests, signs):
            return None
        return Entries(rows, self._pods[:count], requests), signs


@kernel
def _unpack(table: Ints, least: int, own: int, rows: Ints, requests: Ints, signs: Ints) -> int:
    """Fill the last three arrays, and return the sum of the signs."""
    total, known = 0, table.shape[1] - REQUESTS
    for slot in range(len(table)):
        rows[slot], signs[slot] = table[slot, 0], (table[slot, 1] >= least) & (slot != own)
        total += signs[slot]
        for column in range(requests.shape[1]):
            requests[slot, column] = table[slot, REQUESTS + column] if column < known else 0
    return total
