"""Ties between equally good nodes are broken as the `tieBreak` setting says."""

from __future__ import annotations

from copy import copy
from itertools import chain

import numpy as np

from sim.cluster.state import Cluster
from sim.engine.streams import Streams
from sim.util.arrays import Floats, Ints
from sim.util.jit import lean_kernel


class TieBreaker:
    """The rule that picks one of the nodes that have the best score.

    The random number `draw` lasts until a decision is made, so a dry run or a failed attempt
    does not change later choices.
    """

    def __init__(self, cluster: Cluster, streams: Streams, rule: str, owner: str = "") -> None:
        self._cluster = cluster
        self._streams = streams
        self._rule = rule
        self.random = rule in ("release", "random")
        self.by_heap = False  # This holds for the winner of a cycle, and not for preemption's.
        self._stream = streams.scalars(f"{owner}tie-breaks")
        self._random = self._stream.random
        self._draw_of_node: dict[str, float] = {}
        self.draw = self._random()

    def follow_release(self, heap_ties: bool) -> None:
        self.by_heap = heap_ties and self._rule == "release"

    def winner(self, rows: Ints, totals: Ints) -> int:
        """Return the row that wins a cycle. The rows are in the order in which they passed."""
        return heap_root(rows, totals) if self.by_heap else self.best(rows, totals)

    def decided(self) -> None:
        """Draw a new number, because the current one has been used for a decision."""
        self.draw = self._random()

    def coming(self, count: int) -> Floats:
        """Return the values that `draw` will have for so many decisions, without using them up."""
        later = iter(copy(self._stream).random, None)
        return np.fromiter(chain([self.draw], later), np.float64, count)

    def best(self, rows: Ints, totals: Ints) -> int:
        """Return one of the rows that have the highest total."""
        if self.random:
            return random_best(rows, totals, self.draw)
        tied = rows[totals == totals.max()]
        return int(tied[self._cluster.from_labels(self, self._ranks)[tied].argmin()])

    def _ranks(self) -> Ints:
        names = self._cluster.names
        if self._rule == "name":
            return np.argsort(np.argsort(names))
        for name in names:
            if name not in self._draw_of_node:
                # Each node draws from a stream of its own, so other nodes do not shift its rank.
                self._draw_of_node[name] = self._streams.scalars(f"node-order/{name}").random()
        return np.argsort(np.argsort([self._draw_of_node[name] for name in names]))


@lean_kernel
def random_best(rows: Ints, totals: Ints, draw: float) -> int:
    """Return the row that `draw`, from 0 up to 1, picks among those with the highest total."""
    top, tied = totals[0], 0
    for at in range(np.uint64(len(totals))):  # Unlike an iterator, this compiles to vector code.
        top = max(top, totals[at])
    for at in range(np.uint64(len(totals))):
        tied += totals[at] == top
    skip = int(draw * tied)
    for i in range(len(totals)):
        skip -= totals[i] == top
        if skip < 0:
            break
    return int(rows[i])


@lean_kernel
def heap_root(rows: Ints, totals: Ints) -> int:
    """Return the row that would be the root if the totals were made into a max-heap in place.

    That is the first with the highest total, in pre-order of the array read as a binary tree.
    """
    top, at, size = totals[0], 0, len(totals)
    for i in range(np.uint64(size)):
        top = max(top, totals[i])
    while totals[at] != top:
        if 2 * at + 1 < size:
            at = 2 * at + 1
            continue
        while at % 2 == 0 or at + 1 == size:
            at = (at - 1) // 2
        at += 1
    return int(rows[at])
