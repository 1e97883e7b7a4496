"""The kernels of the fused cycle: which nodes have room, and their two resource scores.

Loops run over neighbouring cells with unsigned indexes, so that they compile to vector code.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.packed import FREE, SIZE, Floats, catch_up
from sim.engine.jit import kernel
from sim.objects.node_columns import Ints, Mask
from sim.scheduler.plan import GAP, PLACE, ROW
from sim.scheduler.plugins.balanced_allocation import balance, evenness
from sim.scheduler.plugins.node_resources_fit import allocated, percent_of
from sim.scheduler.ties import random_best

_BLOCK = 256
_DENSE = 4  # scoring this many nodes in a row costs as much as scoring one that stands alone


@kernel
def best_of_sample(
    first: int, wanted: int, draw: float,
    stale: Mask, needs: Ints, cells: Floats, index: Ints, allocatable: Ints, used: Ints,
    scored: Ints, asked: Ints, most: bool, fit_weight: int, balance_weight: int, exact: bool,
) -> tuple[int, int]:  # fmt: skip
    """The row, or -1; and how many nodes come before the first that the sample has no use for."""
    catch_up(cells, index[PLACE], used, stale)
    passed = int(np.int64(0))  # a literal would compile the callee once more
    steps = _with_room(first, passed, wanted + 1, cells, index, needs)
    if not len(steps):
        return -1, 0
    rows = _rows_at(first, steps[:wanted], cells, index)
    totals = resource_totals(
        rows, cells, index, allocatable, used, scored, asked,
        most, fit_weight, balance_weight, exact,
    )  # fmt: skip
    return random_best(rows, totals, draw), steps[wanted] if len(steps) > wanted else cells.shape[2]


@kernel
def rows_with_room(
    first: int, passed: int, wanted: int,
    cells: Floats, index: Ints, used: Ints, stale: Mask, needs: Ints,
) -> tuple[Ints, int]:  # fmt: skip
    """The next ones after `passed` nodes, and how many are passed then."""
    catch_up(cells, index[PLACE], used, stale)
    steps = _with_room(first, passed, wanted, cells, index, needs)
    passed = steps[-1] + 1 if len(steps) == wanted else cells.shape[2]
    return _rows_at(first, steps, cells, index), passed


@kernel
def resource_totals(
    rows: Ints, cells: Floats, index: Ints, allocatable: Ints, used: Ints,
    scored: Ints, asked: Ints, most: bool, fit_weight: int, balance_weight: int, exact: bool,
) -> Ints:  # fmt: skip
    """The weighted sum of the two scores, for rows in search order."""
    nodes, first = cells.shape[2], index[PLACE, rows[0]]
    span = (index[PLACE, rows[-1]] - first) % nodes + 1
    if not (exact and len(scored) == len(asked) == 2 and span <= _DENSE * len(rows)):
        totals = allocated(allocatable, used, rows, scored, most)
        more = balance(allocatable, used, rows, asked) if len(asked) else totals
        for i in range(len(rows)):
            totals[i] = totals[i] * fit_weight + more[i] * balance_weight
        return totals
    totals, done = np.empty(span, np.int64), 0
    while done < span:
        start = (first + done) % nodes
        run = totals[done : done + nodes - start]
        _score_run(run, start, cells, scored, asked, most, fit_weight, balance_weight)
        done += len(run)
    for i in range(len(rows) if span > len(rows) else 0):
        step = index[PLACE, np.uint64(rows[i])] - first
        totals[i] = totals[np.uint64(step + nodes if step < 0 else step)]
    return totals[: len(rows)]


@kernel
def _rows_at(first: int, steps: Ints, cells: Floats, index: Ints) -> Ints:
    nodes, rows = cells.shape[2], np.empty(len(steps), np.int64)
    for i in range(len(steps)):
        place = first + steps[i]
        rows[i] = index[ROW, np.uint64(place - nodes if place >= nodes else place)]
    return rows


@kernel
def _with_room(first: int, step: int, wanted: int, cells: Floats, index: Ints, needs: Ints) -> Ints:
    """How many steps after the place `first` each of the next nodes with room is."""
    nodes = cells.shape[2]
    steps, size = np.empty(min(wanted, nodes) + _BLOCK, np.int64), np.uint64(0)
    fits = np.empty(_BLOCK, np.uint64)
    while size < np.uint64(wanted):
        step += index[GAP, (first + step) % nodes]
        if step >= nodes:
            break
        place = (first + step) % nodes
        start, length = np.uint64(place), np.uint64(min(_BLOCK, nodes - step, nodes - place))
        for i in range(length):
            fits[i] = index[GAP, start + i] == 0
        for k in range(len(needs)):
            column, amount = np.uint64(needs[k, 0]), float(needs[k, 1])
            for i in range(length):
                fits[i] &= np.uint64(amount <= cells[FREE, column, start + i])
        count = np.uint64(0)
        for i in range(length):
            count += fits[i]
        if count == length:
            for i in range(length):
                steps[size + i] = step + np.int64(i)
            size += length
        elif count:
            for i in range(length):
                steps[size] = step + np.int64(i)
                size += fits[i]
        step += np.int64(length)
    return steps[: min(np.int64(size), wanted)]


@kernel
def _score_run(
    totals: Ints, start: int, cells: Floats, scored: Ints, asked: Ints,
    most: bool, fit_weight: int, balance_weight: int,
) -> None:  # fmt: skip
    """For nodes in a row, where each plugin looks at two resources."""
    a, b = np.uint64(scored[0, 0]), np.uint64(scored[1, 0])
    c, d = np.uint64(asked[0, 0]), np.uint64(asked[1, 0])
    more_a, more_b = float(scored[0, 1]), float(scored[1, 1])
    more_c, more_d = float(asked[0, 1]), float(asked[1, 1])
    weight_a, weight_b = float(scored[0, 2]), float(scored[1, 2])
    for i in range(np.uint64(len(totals))):
        at = np.uint64(start) + i
        size_a, size_b = cells[SIZE, a, at], cells[SIZE, b, at]
        size_c, size_d = cells[SIZE, c, at], cells[SIZE, d, at]
        parts = weight_a * percent_of(size_a, cells[FREE, a, at] - more_a, most)
        parts += weight_b * percent_of(size_b, cells[FREE, b, at] - more_b, most)
        weights = (weight_a if size_a else 0.0) + (weight_b if size_b else 0.0)
        used_c, used_d = size_c - cells[FREE, c, at] + more_c, size_d - cells[FREE, d, at] + more_d
        fit, even = np.int32(parts / max(weights, 1.0)), evenness(used_c, size_c, used_d, size_d)
        totals[i] = fit * fit_weight + even * balance_weight
