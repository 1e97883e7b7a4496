"""Kernels for verdicts and scores. On so few cells numpy's own overhead would dominate."""

from __future__ import annotations

import numpy as np

from sim.engine.jit import kernel
from sim.objects.node_columns import Ints, Mask
from sim.scheduler.interface import REASON


@kernel
def passing(rows: Ints, verdicts: Ints) -> Ints:
    kept, size = np.empty(len(rows), np.int64), np.uint64(0)
    for i in range(len(rows)):
        kept[size] = rows[i]
        size += np.uint64(verdicts[i] == 0)
    return kept[:size]


@kernel
def first_with(code: int, verdicts: Ints) -> int:
    """The first verdict that has this code, or 0."""
    for verdict in verdicts:
        if verdict & (REASON - 1) == code:
            return int(verdict)
    return 0


@kernel
def mark(flags: Mask, rows: Ints, verdicts: Ints, code: int) -> None:
    for i in range(len(rows)):
        flags[np.uint64(rows[i])] = verdicts[i] & (REASON - 1) == code


@kernel
def marked(flags: Mask, rows: Ints) -> Ints:
    kept, size = np.empty(len(rows), np.int64), np.uint64(0)
    for i in range(len(rows)):
        kept[size] = rows[i]
        size += np.uint64(flags[np.uint64(rows[i])])
    return kept[:size]


@kernel
def tally(verdicts: Ints) -> Ints:
    """A row for each distinct refusal: the verdict, and how often it is there."""
    found, size, at = np.empty((len(verdicts), 2), np.int64), 0, 0
    for verdict in verdicts:
        if verdict:
            if not size or found[at, 0] != verdict:
                at = 0
                while at < size and found[at, 0] != verdict:
                    at += 1
                if at == size:
                    found[at, 0], found[at, 1], size = verdict, 0, size + 1
            found[at, 1] += 1
    return found[:size]


@kernel
def add_times(totals: Ints, scores: Ints, weight: int) -> None:
    for at in range(np.uint64(len(totals))):
        totals[at] += scores[at] * weight
