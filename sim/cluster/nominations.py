"""A pod that has preempted others is nominated to their node, where room is kept for it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.state import Cluster, padded
from sim.cluster.what_if import Entries, WhatIf
from sim.engine.ledger import PREEMPTED
from sim.objects.pods.pod import Pod
from sim.util.arrays import Ints
from sim.util.jit import lean_kernel

REQUESTS = 2  # The table's resource columns begin here.


class Nominations:
    """The nominated pods of a cluster: by pod, by node, and as a table for kernels."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.row_of: dict[Pod, int] = {}
        self._on: dict[int, list[Pod]] = {}
        self._slot: dict[Pod, int] = {}
        self._pods: NDArray[Any] = np.zeros(0, object)
        self._cells: Ints = np.zeros((0, REQUESTS), np.int64)
        # The table has a row for each pod, with its node's row, its priority and its requests.
        self.table = self._cells

    def on(self, row: int) -> list[Pod]:
        """Return the pods that are nominated to this row, in a new list."""
        return list(self._on.get(row, ()))

    def awaits_victims(self, pod: Pod) -> bool:
        """Return whether preempted pods are still terminating on the pod's nominated node."""
        return pod in self.row_of and any(
            other.terminating and other.outcome == PREEMPTED and other.priority < pod.priority
            for other in self._cluster.pods_on[self.row_of[pod]]
        )

    def add(self, pod: Pod, row: int) -> None:
        slot, vector = len(self._slot), self._cluster.footprints[pod.shape].vector
        if slot == len(self._pods) or self._cells.shape[1] < REQUESTS + len(vector):
            self._pods = padded(self._pods, 2 * slot + 8)
            self._cells = padded(self._cells, 2 * slot + 8, REQUESTS + len(vector))
        self._cells[slot] = (row, pod.shape.priority, *vector.tolist())
        self._pods[slot], self._slot[pod], self.row_of[pod] = pod, slot, row
        self._on.setdefault(row, []).append(pod)
        self.table = self._cells[: slot + 1]

    def remove(self, pod: Pod) -> int:
        """End the pod's nomination, and return the row that it was nominated to."""
        slot, row = self._slot.pop(pod), self.row_of.pop(pod)
        self._on[row].remove(pod)
        last = len(self._slot)
        if slot != last:
            self._cells[slot], self._pods[slot] = self._cells[last], self._pods[last]
            self._slot[self._pods[slot]] = slot
        self.table = self._cells[:last]
        return row

    def pods_ahead_of(self, pod: Pod) -> WhatIf | None:
        """Return a what-if that adds the other nominated pods of at least this pod's priority.

        Return None if there are none.
        """
        base, own_slot = self._cluster.requested, self._slot.get(pod, -1)
        requested, signs = base.copy(), np.empty(len(self.table), np.int64)
        if not _add_nominated(requested, signs, self.table, pod.shape.priority, own_slot):
            return None
        table, width = self.table, REQUESTS + base.shape[1]
        table = table if table.shape[1] == width else padded(table, 0, width)
        entries = Entries(table[:, 0], self._pods[: len(table)], table[:, REQUESTS:])
        return WhatIf(base, entries, signs, requested)


@lean_kernel
def _add_nominated(requested: Ints, signs: Ints, table: Ints, priority: int, own_slot: int) -> int:
    total = 0
    for slot in range(len(table)):
        entry = table[slot]
        signs[slot] = (entry[1] >= priority) & (slot != own_slot)
        if signs[slot]:
            total, into, requests = total + 1, requested[entry[0]], entry[REQUESTS:]
            for column in range(np.uint64(len(requests))):
                into[column] += requests[column]
    return total
