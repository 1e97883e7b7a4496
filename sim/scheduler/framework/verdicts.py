"""These small kernels handle verdicts and scores, where numpy's overhead would dominate."""

from __future__ import annotations

import numpy as np

from sim.scheduler.framework.interface import REASON
from sim.util.arrays import Ints, Mask
from sim.util.jit import lean_kernel


def passing(rows: Ints, verdicts: Ints) -> Ints:
    """Return the rows whose verdict is PASS."""
    kept = np.empty(len(rows), np.int64)
    return kept[: _keep_passing(kept, rows, verdicts)]


@lean_kernel
def _keep_passing(kept: Ints, rows: Ints, verdicts: Ints) -> int:
    size = np.uint64(0)
    for i in range(len(rows)):
        kept[size] = rows[i]
        size += np.uint64(verdicts[i] == 0)
    return int(size)


@lean_kernel
def first_with(code: int, verdicts: Ints) -> int:
    """Return the first verdict that has this code, or 0."""
    for verdict in verdicts:
        if verdict & (REASON - 1) == code:
            return int(verdict)
    return 0


@lean_kernel
def mark(flags: Mask, rows: Ints, verdicts: Ints, code: int) -> None:
    """Set each row's flag to whether its verdict has this code."""
    for i in range(len(rows)):
        flags[np.uint64(rows[i])] = verdicts[i] & (REASON - 1) == code


def marked(flags: Mask, rows: Ints) -> Ints:
    """Return the rows whose flag is set."""
    kept = np.empty(len(rows), np.int64)
    return kept[: _keep_marked(kept, flags, rows)]


@lean_kernel
def _keep_marked(kept: Ints, flags: Mask, rows: Ints) -> int:
    size = np.uint64(0)
    for i in range(len(rows)):
        kept[size] = rows[i]
        size += np.uint64(flags[np.uint64(rows[i])])
    return int(size)


def count_refusals(verdicts: Ints) -> list[list[int]]:
    """Return each distinct verdict other than PASS with its count, sorted by verdict."""
    counts = np.empty((len(verdicts), 2), np.int64)
    return sorted(counts[: _count_into(counts, verdicts)].tolist())


@lean_kernel
def _count_into(counts: Ints, verdicts: Ints) -> int:
    size = at = 0
    for verdict in verdicts:
        if verdict:
            if not size or counts[at, 0] != verdict:
                at = 0
                while at < size and counts[at, 0] != verdict:
                    at += 1
                if at == size:
                    counts[at, 0], counts[at, 1], size = verdict, 0, size + 1
            counts[at, 1] += 1
    return size


@lean_kernel
def add_multiple(totals: Ints, scores: Ints, weight: int) -> None:
    """Add `weight` times the scores to the totals."""
    for at in range(np.uint64(len(totals))):
        totals[at] += scores[at] * weight
