"""The resource columns again, as floats in search order, where a CPU takes many nodes a step."""

from __future__ import annotations

import numpy as np

from sim.cluster.state import Cluster
from sim.util.arrays import Floats, Ints, Mask
from sim.util.jit import lean_kernel

SIZE, FREE = 0, 1
BLOCK = 512  # nodes that are filtered together


class SearchOrderColumns:
    """`cells` is [SIZE or FREE, column, place]. `refresh` sizes it, and `catch_up` updates it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._made_for = (-1, 0)
        self.cells: Floats = np.empty((2, 0, 0))
        self.largest: list[int] = []  # by column
        self.scratch: Ints = np.empty((3, 0), np.int64)

    def refresh(self) -> None:
        cluster = self._cluster
        if self._made_for != (now := (cluster.epoch, len(cluster.column_of))):
            self._made_for = now
            sizes, used = cluster.allocatable[cluster.order], cluster.requested[cluster.order]
            self.cells = np.array([sizes.T, (sizes - used).T], np.float64, order="C")
            self.scratch = np.empty((3, len(sizes) + BLOCK), np.int64)
            self.largest = sizes.max(axis=0, initial=0).tolist()


@lean_kernel
def catch_up(cells: Floats, position: Ints, used: Ints, stale: Mask) -> None:
    words = stale.view(np.uint64)
    for word in range(len(words)):
        if words[word]:
            for row in range(8 * word, min(8 * word + 8, len(position))):
                place = position[row]
                if stale[row] and place >= 0:
                    for column in range(cells.shape[1]):
                        cells[FREE, column, place] = cells[SIZE, column, place] - used[row, column]
            words[word] = 0
