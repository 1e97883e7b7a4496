"""The fused kernel reads a copy of the resource columns, as floats in search order.

In that form one CPU instruction handles several nodes.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.state import Cluster
from sim.util.arrays import Floats, Ints, Mask
from sim.util.jit import lean_kernel

SIZE, FREE = 0, 1
BLOCK = 512  # This many nodes are filtered together.


class SearchOrderColumns:
    """The copy is `cells`, indexed by [SIZE or FREE, column, place in the search order]."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._made_for = (-1, 0)
        self.cells: Floats = np.empty((2, 0, 0))
        self.largest: list[int] = []  # This holds the largest allocatable amount in each column.
        self.scratch: Ints = np.empty((3, 0), np.int64)

    def refresh(self) -> None:
        """Make the copy anew if the nodes or the set of resources have changed."""
        cluster = self._cluster
        if self._made_for != (now := (cluster.epoch, len(cluster.column_of))):
            self._made_for = now
            sizes, used = cluster.allocatable[cluster.order], cluster.requested[cluster.order]
            self.cells = np.array([sizes.T, (sizes - used).T], np.float64, order="C")
            self.scratch = np.empty((3, len(sizes) + BLOCK), np.int64)
            self.largest = sizes.max(axis=0, initial=0).tolist()


@lean_kernel
def catch_up(cells: Floats, position: Ints, used: Ints, stale: Mask) -> None:
    """Update FREE on the rows that are flagged as stale, testing eight flags at a time."""
    words = stale.view(np.uint64)
    for word in range(len(words)):
        if words[word]:
            for row in range(8 * word, min(8 * word + 8, len(position))):
                place = position[row]
                if stale[row] and place >= 0:
                    for column in range(cells.shape[1]):
                        cells[FREE, column, place] = cells[SIZE, column, place] - used[row, column]
            words[word] = 0
