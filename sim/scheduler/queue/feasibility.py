"""These kernels tell, without running a plugin, whether an attempt at a class is sure to fail.

They work out NodeResourcesFit's answer from the columns, and take the other filters' answers from
what real attempts have shown. Where those are not known, the attempt may succeed.
"""

from __future__ import annotations

from typing import NamedTuple

from sim.cluster.nominations import REQUESTS
from sim.scheduler.queue.columns import (
    BACKED,
    CLASS_NEEDS,
    EARLY_REFUSERS,
    EPOCH,
    EXCLUDED,
    FIT_BIT,
    GROUP,
    GROUP_NEEDS,
    LOG_READ,
    MOST_OPEN,
    NO_VICTIMS,
    NONE,
    OPEN_COUNT,
    PREEMPTS,
    PRIORITY,
    READS_NODE_PODS,
    REFUSED_BY,
    REFUSED_EARLY,
    ROWS,
    ROWS_AT_FIT,
    UNKNOWN,
    VERDICTS,
)
from sim.util.array_table import bytes_at
from sim.util.arrays import Ints
from sim.util.jit import inlined_kernel, lean_kernel

MAY_SUCCEED = -1
_NO_ROOM, _ROOM_BY_PREEMPTION, _ROOM = range(3)


class NodeTables(NamedTuple):
    """These are the cluster's columns, and the log of the rows whose pods have changed."""

    allocatable: Ints
    requested: Ints
    nominations: Ints
    # These three come from `PodsByPriority`. They are up to date only if a group can preempt.
    pod_counts: Ints
    pod_priorities: Ints
    pod_requests: Ints
    log: Ints  # This is a ring, to which `logged` rows have been written.
    logged: int
    lowest_priority: int
    epoch: int


@inlined_kernel
def _free(nodes: NodeTables, row: int, column: int, priority: int) -> int:
    """Return what is free on a node, less what is kept for pods of this priority or higher."""
    free = nodes.allocatable[row, column] - nodes.requested[row, column]
    nominations = nodes.nominations
    if REQUESTS + column < nominations.shape[1]:
        for entry in range(len(nominations)):
            if nominations[entry, 0] == row and nominations[entry, 1] >= priority:
                free -= nominations[entry, REQUESTS + column]
    return int(free)


@inlined_kernel
def _room(nodes: NodeTables, group: Ints, needs: Ints, row: int, nominated: bool) -> int:
    """Return whether the needs fit a node as it is, or only without its pods of lower priority.

    If the pod is `nominated` to this node, its needs are among the nominations already.
    """
    priority, room = group[PRIORITY], _ROOM
    preempts = group[PREEMPTS] and priority > nodes.lowest_priority
    for column in range(len(needs)):
        need, size = needs[column], nodes.allocatable[row, column]
        if not need or (not size and group[BACKED] >> column & 1):
            continue
        if not preempts and need > size - nodes.requested[row, column]:
            return _NO_ROOM
        short = (0 if nominated else need) - _free(nodes, row, column, priority)
        if short > 0:
            room, place = _ROOM_BY_PREEMPTION, nodes.pod_counts[row] - 1 if preempts else -1
            while place >= 0 and nodes.pod_priorities[row, place] < priority:
                short -= nodes.pod_requests[row, place, column]
                place -= 1
            if short > 0:
                return _NO_ROOM
    return room


@inlined_kernel
def _is_open(nodes: NodeTables, group: Ints, row: int) -> bool:
    if row >= group[ROWS] or bytes_at(group[VERDICTS], group[ROWS])[row] == EXCLUDED:
        return False
    return _room(nodes, group, group[GROUP_NEEDS:], row, False) != _NO_ROOM


@inlined_kernel
def _read_log(nodes: NodeTables, group: Ints, open_rows: Ints) -> None:
    """Bring the group's verdicts and open nodes up to date with the nodes that have changed."""
    verdicts, log = bytes_at(group[VERDICTS], group[ROWS]), nodes.log
    first, group[LOG_READ] = group[LOG_READ], nodes.logged
    if nodes.logged - first > len(log):
        group[OPEN_COUNT] = NONE
        for row in range(len(verdicts) if group[READS_NODE_PODS] else 0):
            if verdicts[row] >= NO_VICTIMS:
                verdicts[row] = UNKNOWN
        return
    for entry in range(first, nodes.logged):
        row, count = log[entry % len(log)], group[OPEN_COUNT]
        if group[READS_NODE_PODS] and row < len(verdicts) and verdicts[row] >= NO_VICTIMS:
            verdicts[row] = UNKNOWN
        if count == NONE or not _is_open(nodes, group, row):
            continue
        at = 0
        while at < count and open_rows[at] != row:
            at += 1
        if at == MOST_OPEN:
            group[OPEN_COUNT] = NONE
        elif at == count:
            open_rows[at], group[OPEN_COUNT] = row, count + 1


@lean_kernel
def sure_refusers(
    nodes: NodeTables, pod_class: Ints, groups: Ints, open_rows: Ints, nominated_row: int
) -> int:
    """Return the bits of the plugins that would refuse a pod of the class, or MAY_SUCCEED.

    To preempt counts as success. A nominated pod is taken to wait for its victims, and so not
    to preempt again.
    """
    group, rows = groups[pod_class[GROUP]], open_rows[pod_class[GROUP]]
    if group[EPOCH] != nodes.epoch:
        return MAY_SUCCEED
    needs, verdicts = pod_class[CLASS_NEEDS:], bytes_at(group[VERDICTS], group[ROWS])
    if nominated_row != NONE and _room(nodes, group, needs, nominated_row, True) == _ROOM:
        return MAY_SUCCEED
    _read_log(nodes, group, rows)
    listed = group[OPEN_COUNT] != NONE
    refusers, with_room, still_open, may_succeed = group[EARLY_REFUSERS], 0, 0, False
    for at in range(group[OPEN_COUNT] if listed else len(verdicts)):
        row = rows[at] if listed else at
        verdict = verdicts[row]
        room = _NO_ROOM if verdict == EXCLUDED else _room(nodes, group, needs, row, False)
        if room == _NO_ROOM and not _is_open(nodes, group, row):
            continue
        if still_open < MOST_OPEN:
            rows[still_open] = row
        still_open += 1
        if room == _ROOM and verdict >= REFUSED_BY:
            refusers |= 1 << (verdict - REFUSED_BY)
            with_room += 1
        elif room == _ROOM and verdict != REFUSED_EARLY:
            may_succeed = True
        elif room != _NO_ROOM and verdict < NO_VICTIMS and nominated_row == NONE:
            may_succeed |= group[PREEMPTS] != 0
        if may_succeed and still_open > MOST_OPEN:
            break
    group[OPEN_COUNT] = still_open if still_open <= MOST_OPEN else NONE
    if may_succeed:
        return MAY_SUCCEED
    return int(refusers | (group[FIT_BIT] if with_room < group[ROWS_AT_FIT] else 0))


@lean_kernel
def mark_without_victims(nodes: NodeTables, pod_class: Ints, group: Ints) -> None:
    """Note that preemption has just failed, although it could make room on some nodes."""
    verdicts = bytes_at(group[VERDICTS], group[ROWS])
    for row in range(len(verdicts)):
        undecided = verdicts[row] == UNKNOWN or verdicts[row] == REFUSED_EARLY
        if undecided and _room(nodes, group, pod_class[CLASS_NEEDS:], row, False) != _NO_ROOM:
            verdicts[row] = NO_VICTIMS if verdicts[row] == UNKNOWN else EXCLUDED


@lean_kernel
def shortages(allocatable: Ints, requested: Ints, pod_class: Ints, group: Ints) -> int:
    """Return a bit for each resource that is short on a node which could hold the pod if empty."""
    needs, verdicts, short = pod_class[CLASS_NEEDS:], bytes_at(group[VERDICTS], group[ROWS]), 0
    for row in range(len(verdicts)):
        if verdicts[row] == EXCLUDED or verdicts[row] == REFUSED_EARLY:
            continue
        here, too_small = 0, False
        for column in range(len(needs)):
            need, size = needs[column], allocatable[row, column]
            here |= int(need > 0 and need > size - requested[row, column]) << column
            too_small |= need > size
        if not too_small:
            short |= here
    return short
