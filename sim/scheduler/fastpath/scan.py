"""The kernels of the fused cycle: which nodes pass, and their scores.

Loops run over neighbouring cells with unsigned indexes, so that they compile to vector code.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.nominations import REQUESTS
from sim.cluster.search_order_columns import BLOCK, FREE, SIZE, catch_up
from sim.scheduler.fastpath.kernel_args import (
    AFFINITY_WEIGHT,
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
from sim.scheduler.plugins.resources.balanced_allocation import balance, evenness
from sim.scheduler.plugins.resources.node_resources_fit import allocated, percent_of
from sim.scheduler.ties import random_best
from sim.util.arrays import Floats, Ints, Mask
from sim.util.jit import kernel, lean_kernel

FOUND, TOTALS, _LACKS = range(3)  # the rows of the scratch
_DENSE = 4  # scoring this many nodes in a row costs as much as scoring one that stands alone


@lean_kernel
def best_of_sample(
    cursor: int, draw: float, orders: Ints, vector: Ints, nominated: Ints,
    cells: Floats, scratch: Ints, index: Ints, allocatable: Ints, used: Ints, stale: Mask,
) -> tuple[int, int]:  # fmt: skip
    """The row, or -1; and the place of the first node that the sample has no use for."""
    first, wanted = cursor % cells.shape[2], orders[0, WANTED]
    none = int(np.int64(0))  # a literal would compile the callee once more
    found, passed = find_rows(
        first, none, wanted + 1, orders, vector, nominated, cells, scratch, index, used, stale
    )
    if not found:
        return -1, cursor
    rows = scratch[FOUND, : min(found, wanted)]
    score_rows(rows, orders, cells, scratch, index, allocatable, used)
    cursor = (first + passed - (found > wanted)) % cells.shape[2]
    return random_best(rows, scratch[TOTALS, : len(rows)], draw), cursor


@lean_kernel
def find_rows(
    first: int, passed: int, wanted: int, orders: Ints, vector: Ints, nominated: Ints,
    cells: Floats, scratch: Ints, index: Ints, used: Ints, stale: Mask,
) -> tuple[int, int]:  # fmt: skip
    """Go on after `passed` nodes. Return how many rows are FOUND, and how many are passed then."""
    catch_up(cells, index[PLACE], used, stale)
    for k in range(1, orders[0, FILTERS]):
        orders[k, 1] = vector[orders[k, 0]]
    needs, rules = orders[1 : orders[0, SCORED]], orders[orders[0, FILTERS] : orders[0, SCORES]]
    set_bounds(rules)
    _keep_room(cells, index, stale, nominated, orders[0, PRIORITY])
    found = _passing(first, passed, wanted, cells, scratch, index, needs, rules)
    if len(nominated):
        catch_up(cells, index[PLACE], used, stale)
    if found < wanted:
        return found, cells.shape[2]
    return wanted, (index[PLACE, scratch[FOUND, wanted - 1]] - first) % cells.shape[2] + 1


@lean_kernel
def score_rows(
    rows: Ints, orders: Ints, cells: Floats, scratch: Ints, index: Ints,
    allocatable: Ints, used: Ints,
) -> None:  # fmt: skip
    """Write the TOTALS of rows that were found, which are in search order."""
    head, totals = orders[0], scratch[TOTALS]
    scored, asked = orders[head[SCORED] : head[BALANCED]], orders[head[BALANCED] : head[FILTERS]]
    nodes, first = cells.shape[2], index[PLACE, rows[0]]
    span = (index[PLACE, rows[-1]] - first) % nodes + 1
    if head[EXACT] and len(scored) == len(asked) == 2 and span <= _DENSE * len(rows):
        done = 0
        while done < span:
            start = (first + done) % nodes
            run = totals[done : min(span, done + nodes - start)]
            _score_run(run, start, cells, scored, asked, head)
            done += len(run)
        for i in range(len(rows) if span > len(rows) else 0):
            step = index[PLACE, np.uint64(rows[i])] - first
            totals[i] = totals[np.uint64(step + nodes if step < 0 else step)]
    else:
        _score_apart(totals, rows, allocatable, used, scored, asked, head)
    if head[SCORES] < len(orders):
        add_scores(
            totals[: len(rows)], rows, orders[head[SCORES] :], index.shape[1],
            head[SPREAD_WEIGHT], head[AFFINITY_WEIGHT],
        )  # fmt: skip


@lean_kernel
def _keep_room(cells: Floats, index: Ints, stale: Mask, nominated: Ints, priority: int) -> None:
    """Count the nominated pods that are not below this one, until the next `catch_up`."""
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
    """Look from `step` nodes after the place `first`, until enough or more are FOUND."""
    nodes, rows, lacks, size = cells.shape[2], scratch[FOUND], scratch[_LACKS], np.uint64(0)
    while size < np.uint64(wanted):
        step += index[GAP, (first + step) % nodes]
        if step >= nodes:
            break
        place = (first + step) % nodes
        start, length = np.uint64(place), np.uint64(min(BLOCK, nodes - step, nodes - place))
        # Three resources a pass, which is all that most pods name. One may stand twice.
        last, any_lacks = len(needs) - 1, 0
        for k in range(0, len(needs), 3):
            a, b, c = needs[k], needs[min(k + 1, last)], needs[min(k + 2, last)]
            at_a, at_b, at_c = np.uint64(a[0]), np.uint64(b[0]), np.uint64(c[0])
            of_a, of_b, of_c = float(a[1]), float(b[1]), float(c[1])
            for i in range(length):
                at = start + i
                short = (of_a > cells[FREE, at_a, at]) | (of_b > cells[FREE, at_b, at])
                short |= of_c > cells[FREE, at_c, at]
                lack = np.int64(short) | index[GAP, at] | (lacks[i] if k else 0)
                lacks[i] = lack
                any_lacks |= lack
        if len(rules):
            mark_refused(lacks, index[ROW, start : start + length], rules, index.shape[1])
        if any_lacks or len(rules):
            for i in range(length):
                rows[size] = index[ROW, start + i]
                size += np.uint64(lacks[i] == 0)
        else:
            for i in range(length):
                rows[size + i] = index[ROW, start + i]
            size += length
        step += np.int64(length)
    return int(np.int64(size))


@kernel
def _score_apart(
    totals: Ints, rows: Ints, allocatable: Ints, used: Ints, scored: Ints, asked: Ints, head: Ints
) -> None:
    fit = allocated(allocatable, used, rows, scored, head[MOST] != 0)
    even = balance(allocatable, used, rows, asked) if len(asked) else fit
    for i in range(len(rows)):
        totals[i] = fit[i] * head[FIT_WEIGHT] + even[i] * head[BALANCE_WEIGHT]


@lean_kernel
def _score_run(
    totals: Ints, start: int, cells: Floats, scored: Ints, asked: Ints, head: Ints
) -> None:
    """For nodes in a row, where each plugin looks at two resources."""
    most, fit_weight, balance_weight = head[MOST] != 0, head[FIT_WEIGHT], head[BALANCE_WEIGHT]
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
