"""These kernels of the fused cycle find the nodes that pass, and score them.

Loops run over neighbouring cells with unsigned indexes, so that they compile to vector code.
`args` is the table of `kernel_args`, `cells` and `scratch` belong to `SearchOrderColumns`, and
`index` is `CandidateNodes.index`.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.nominations import REQUESTS
from sim.cluster.search_order_columns import BLOCK, FREE, SIZE, catch_up
from sim.scheduler.fastpath.kernel_args import (
    AFFINITY_WEIGHT,
    BALANCE_CHANGE,
    BALANCE_WEIGHT,
    BALANCED,
    EXACT,
    FILTERS,
    FIT_WEIGHT,
    MOST,
    PRIORITY,
    SCORED,
    SCORES,
    SPREAD_WEIGHT,
    WANTED,
)
from sim.scheduler.fastpath.scan_rules import add_scores, mark_refused, set_bounds
from sim.scheduler.framework.shape_plugins import GAP, PLACE, ROW
from sim.scheduler.plugins.resources.balanced_allocation import balance, evenness, improvement
from sim.scheduler.plugins.resources.node_resources_fit import allocated, percent_of
from sim.scheduler.ties import heap_root, random_best
from sim.util.arrays import Floats, Ints, Mask
from sim.util.jit import inlined_kernel, kernel, lean_kernel

FOUND, TOTALS, _REFUSED = range(3)  # These are the rows of `scratch`.
_DENSE = 4  # Scoring this many adjacent nodes costs as much as scoring one that stands alone.


@lean_kernel
def best_of_sample(
    cursor: int, draw: float, by_heap: bool, args: Ints, vector: Ints, nominated: Ints,
    cells: Floats, scratch: Ints, index: Ints, allocatable: Ints, used: Ints, stale: Mask,
) -> tuple[int, int]:  # fmt: skip
    """Search, score and break the tie. Return the row, or -1, and the next cursor."""
    first, wanted = cursor % cells.shape[2], args[0, WANTED]
    found, searched = find_rows(
        first, 0, wanted + 1, args, vector, nominated, cells, scratch, index, used, stale
    )
    if not found:
        return -1, cursor
    rows = scratch[FOUND, : min(found, wanted)]
    score_rows(rows, args, cells, scratch, index, allocatable, used)
    cursor = (first + searched - (found > wanted)) % cells.shape[2]
    totals = scratch[TOTALS, : len(rows)]
    return heap_root(rows, totals) if by_heap else random_best(rows, totals, draw), cursor


@lean_kernel
def find_rows(
    first: int, searched: int, wanted: int, args: Ints, vector: Ints, nominated: Ints,
    cells: Floats, scratch: Ints, index: Ints, used: Ints, stale: Mask,
) -> tuple[int, int]:  # fmt: skip
    """Go on with a search that began at the place `first` and has covered `searched` nodes.

    Write the rows that pass to FOUND. Return their number, and the nodes covered by then.
    """
    catch_up(cells, index[PLACE], used, stale)
    for k in range(1, args[0, FILTERS]):
        args[k, 1] = vector[args[k, 0]]
    needs, rules = args[1 : args[0, SCORED]], args[args[0, FILTERS] : args[0, SCORES]]
    set_bounds(rules)
    _subtract_nominated(cells, index, stale, nominated, args[0, PRIORITY])
    found = _passing(first, searched, wanted, cells, scratch, index, needs, rules)
    if len(nominated):
        catch_up(cells, index[PLACE], used, stale)
    if found < wanted:
        return found, cells.shape[2]
    return wanted, (index[PLACE, scratch[FOUND, wanted - 1]] - first) % cells.shape[2] + 1


@lean_kernel
def score_rows(
    rows: Ints, args: Ints, cells: Floats, scratch: Ints, index: Ints,
    allocatable: Ints, used: Ints,
) -> None:  # fmt: skip
    """Write the total scores of the rows, which must be in search order, to TOTALS."""
    settings, totals = args[0], scratch[TOTALS]
    scored, balanced = (
        args[settings[SCORED] : settings[BALANCED]],
        args[settings[BALANCED] : settings[FILTERS]],
    )
    nodes, first = cells.shape[2], index[PLACE, rows[0]]
    span = (index[PLACE, rows[-1]] - first) % nodes + 1
    if settings[EXACT] and len(scored) == len(balanced) == 2 and span <= _DENSE * len(rows):
        done = 0
        while done < span:
            start = (first + done) % nodes
            run = totals[done : min(span, done + nodes - start)]
            if settings[BALANCE_CHANGE]:  # Each call compiles to a loop of its own.
                _score_adjacent(run, start, cells, scored, balanced, settings, True)
            else:
                _score_adjacent(run, start, cells, scored, balanced, settings, False)
            done += len(run)
        if span > len(rows):  # Refused nodes in between were scored too, so close the gaps.
            for i in range(len(rows)):
                step = index[PLACE, np.uint64(rows[i])] - first
                totals[i] = totals[np.uint64(step + nodes if step < 0 else step)]
    else:
        _score_scattered(totals, rows, allocatable, used, scored, balanced, settings)
    if settings[SCORES] < len(args):
        add_scores(
            totals[: len(rows)], rows, args[settings[SCORES] :], index.shape[1],
            settings[SPREAD_WEIGHT], settings[AFFINITY_WEIGHT],
        )  # fmt: skip


@lean_kernel
def _subtract_nominated(
    cells: Floats, index: Ints, stale: Mask, nominated: Ints, priority: int
) -> None:
    """Take the room of nominated pods of at least this priority, until the next `catch_up`."""
    columns = np.uint64(min(cells.shape[1], nominated.shape[1] - REQUESTS))
    for slot in range(np.uint64(len(nominated))):
        row = np.uint64(nominated[slot, 0])
        if nominated[slot, 1] >= priority and index[PLACE, row] >= 0:
            stale[row], place, requests = True, np.uint64(index[PLACE, row]), nominated[slot]
            for column in range(columns):
                cells[FREE, column, place] -= requests[np.uint64(REQUESTS) + column]


@lean_kernel
def _passing(
    first: int, step: int, wanted: int,
    cells: Floats, scratch: Ints, index: Ints, needs: Ints, rules: Ints,
) -> int:  # fmt: skip
    """Filter in blocks, from `step` nodes after `first`, until at least `wanted` are FOUND."""
    nodes, rows, refused, size = cells.shape[2], scratch[FOUND], scratch[_REFUSED], np.uint64(0)
    while size < np.uint64(wanted):
        step += index[GAP, (first + step) % nodes]
        if step >= nodes:
            break
        place = (first + step) % nodes
        start, length = np.uint64(place), np.uint64(min(BLOCK, nodes - step, nodes - place))
        # A pass checks three resources, as many as most pods name. The last may be repeated.
        last, any_refused = len(needs) - 1, 0
        for k in range(0, len(needs), 3):
            a, b, c = needs[k], needs[min(k + 1, last)], needs[min(k + 2, last)]
            at_a, at_b, at_c = np.uint64(a[0]), np.uint64(b[0]), np.uint64(c[0])
            of_a, of_b, of_c = float(a[1]), float(b[1]), float(c[1])
            for i in range(length):
                at = start + i
                short = (of_a > cells[FREE, at_a, at]) | (of_b > cells[FREE, at_b, at])
                short |= of_c > cells[FREE, at_c, at]
                refusal = np.int64(short) | index[GAP, at] | (refused[i] if k else 0)
                refused[i] = refusal
                any_refused |= refusal
        if len(rules):
            mark_refused(refused, index[ROW, start : start + length], rules, index.shape[1])
        if any_refused or len(rules):
            for i in range(length):
                rows[size] = index[ROW, start + i]
                size += np.uint64(refused[i] == 0)
        else:
            for i in range(length):
                rows[size + i] = index[ROW, start + i]
            size += length
        step += np.int64(length)
    return int(np.int64(size))


@kernel
def _score_scattered(
    totals: Ints,
    rows: Ints,
    allocatable: Ints,
    used: Ints,
    scored: Ints,
    balanced: Ints,
    settings: Ints,
) -> None:
    """Score the resources of any rows, with the plugins' own kernels."""
    fit = allocated(allocatable, used, rows, scored, settings[MOST] != 0)
    change = settings[BALANCE_CHANGE] != 0
    even = balance(allocatable, used, rows, balanced, change) if len(balanced) else fit
    for i in range(len(rows)):
        totals[i] = fit[i] * settings[FIT_WEIGHT] + even[i] * settings[BALANCE_WEIGHT]


@inlined_kernel
def _score_adjacent(
    totals: Ints,
    start: int,
    cells: Floats,
    scored: Ints,
    balanced: Ints,
    settings: Ints,
    change: bool,
) -> None:
    """Score nodes that are neighbours in search order, where each plugin reads two resources."""
    most, fit_weight, balance_weight = (
        settings[MOST] != 0,
        settings[FIT_WEIGHT],
        settings[BALANCE_WEIGHT],
    )
    a, b = np.uint64(scored[0, 0]), np.uint64(scored[1, 0])
    c, d = np.uint64(balanced[0, 0]), np.uint64(balanced[1, 0])
    more_a, more_b = float(scored[0, 1]), float(scored[1, 1])
    more_c, more_d = float(balanced[0, 1]), float(balanced[1, 1])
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
        if change:
            even = improvement(even, evenness(used_c - more_c, size_c, used_d - more_d, size_d))
        totals[i] = fit * fit_weight + even * balance_weight
