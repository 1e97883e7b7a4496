"""These kernels tell, without running a plugin, whether an attempt at a class is sure to fail.

They work out NodeResourcesFit's answer from the columns, and take the other filters' answers from
what real attempts have shown. Where those are not known, the attempt may succeed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim.cluster.nominations import REQUESTS
from sim.scheduler.queue.columns import (
    ALL_ROOM_AT,
    BACKED,
    CLASS_NEEDS,
    EARLY_REFUSERS,
    EPOCH,
    EXCLUDED,
    FIT_BIT,
    GROUP,
    GROUP_NEEDS,
    LEARNED_AT,
    LOG_READ,
    MOST_OPEN,
    NO_ROOM_AT,
    NO_VICTIMS,
    NO_VICTIMS_AT,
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
    log: Ints  # `logged` rows have been written to this ring, whose size is a power of two.
    logged: int
    lowest_priority: int
    epoch: int


@inlined_kernel
def _kept(nominations: Ints, row: int, column: int, priority: int) -> int:
    """Return what is kept on a node for nominated pods of this priority or higher."""
    kept = 0
    if REQUESTS + column < nominations.shape[1]:
        for entry in range(len(nominations)):
            if nominations[entry, 0] == row and nominations[entry, 1] >= priority:
                kept += nominations[entry, REQUESTS + column]
    return kept


@inlined_kernel
def _room(
    nodes: NodeTables, group: Ints, needs: Ints, row: int, preempts: bool, is_own_row: bool
) -> int:
    """Return whether the needs fit a node as it is, or only without its pods of lower priority.

    On the row that a pod is nominated to, its needs are among the nominations already.
    """
    priority, room = group[PRIORITY], _ROOM
    preempts = preempts and group[PREEMPTS] != 0 and priority > nodes.lowest_priority
    # Most nodes fail without the nominations, which take long to search.
    for with_nominations in range(2 if len(nodes.nominations) else 1):
        for column in range(len(needs)):
            need, size = needs[column], nodes.allocatable[row, column]
            if not need or (not size and group[BACKED] >> column & 1):
                continue
            short = need - size + nodes.requested[row, column]
            if with_nominations:
                short += _kept(nodes.nominations, row, column, priority) - need * is_own_row
            if short > 0:
                room, place = _ROOM_BY_PREEMPTION, nodes.pod_counts[row] - 1 if preempts else -1
                while short > 0 and place >= 0 and nodes.pod_priorities[row, place] < priority:
                    short -= nodes.pod_requests[row, place, column]
                    place -= 1
                if short > 0:
                    return _NO_ROOM
    return room


@inlined_kernel
def _is_open(nodes: NodeTables, group: Ints, row: int) -> bool:
    if row >= group[ROWS] or bytes_at(group[VERDICTS], group[ROWS])[row] == EXCLUDED:
        return False
    return _room(nodes, group, group[GROUP_NEEDS:], row, True, False) != _NO_ROOM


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
        row, count = log[entry & (len(log) - 1)], group[OPEN_COUNT]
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


@inlined_kernel
def _is_recent(nodes: NodeTables, group: Ints, entry: int) -> bool:
    """Return whether reading the log from this entry on beats a search of all the nodes."""
    return bool(entry >= max(group[LEARNED_AT], nodes.logged - min(len(nodes.log), group[ROWS])))


@lean_kernel
def _refusers_despite_room(nodes: NodeTables, group: Ints, pod_class: Ints) -> int:
    """Return the later filters that refuse the nodes, or 0 unless all are known to have room."""
    if len(nodes.nominations) or not _is_recent(nodes, group, pod_class[ALL_ROOM_AT]):
        return 0
    verdicts, needs = bytes_at(group[VERDICTS], group[ROWS]), pod_class[CLASS_NEEDS:]
    for entry in range(pod_class[ALL_ROOM_AT], nodes.logged):
        row = nodes.log[entry & (len(nodes.log) - 1)]
        is_candidate = row < len(verdicts) and verdicts[row] != EXCLUDED
        if is_candidate and _room(nodes, group, needs, row, False, False) != _ROOM:
            pod_class[ALL_ROOM_AT] = NONE
            return 0
    pod_class[ALL_ROOM_AT] = nodes.logged
    refusers = refused = excluded = 0
    for at in range(np.uint64(len(verdicts))):
        is_refused = int(verdicts[at] >= REFUSED_BY)
        refusers |= is_refused << ((verdicts[at] - REFUSED_BY) & 63)
        refused, excluded = refused + is_refused, excluded + (verdicts[at] == EXCLUDED)
    return refusers if refused == group[ROWS_AT_FIT] == len(verdicts) - excluded else 0


@lean_kernel
def _search_open_nodes(
    nodes: NodeTables, group: Ints, rows: Ints, pod_class: Ints, preempts: bool
) -> tuple[int, bool]:
    """Return what `sure_refusers` does, and whether any node has room. Prune the open nodes."""
    _read_log(nodes, group, rows)
    later = _refusers_despite_room(nodes, group, pod_class)
    if later:
        return int(group[EARLY_REFUSERS] | later), True
    needs = pod_class[CLASS_NEEDS:]
    verdicts, listed = bytes_at(group[VERDICTS], group[ROWS]), group[OPEN_COUNT] != NONE
    refusers, with_room, still_open = group[EARLY_REFUSERS], 0, 0
    any_room = may_succeed = False
    for at in range(group[OPEN_COUNT] if listed else len(verdicts)):
        row = rows[at] if listed else at
        verdict = verdicts[row]
        room = _NO_ROOM if verdict == EXCLUDED else _room(nodes, group, needs, row, preempts, False)
        if room == _NO_ROOM and (still_open > MOST_OPEN or not _is_open(nodes, group, row)):
            continue
        if still_open < MOST_OPEN:
            rows[still_open] = row
        still_open += 1
        any_room |= room != _NO_ROOM
        if room == _ROOM and verdict >= REFUSED_BY:
            refusers |= 1 << (verdict - REFUSED_BY)
            with_room += 1
        elif room == _ROOM and verdict != REFUSED_EARLY:
            may_succeed = True
        elif room != _NO_ROOM and verdict < NO_VICTIMS and preempts:
            may_succeed |= group[PREEMPTS] != 0
        if may_succeed and still_open > MOST_OPEN:
            break
    group[OPEN_COUNT] = still_open if still_open <= MOST_OPEN else NONE
    if with_room < group[ROWS_AT_FIT]:
        refusers |= group[FIT_BIT]
    else:
        pod_class[ALL_ROOM_AT] = nodes.logged
    return MAY_SUCCEED if may_succeed else int(refusers), any_room


@lean_kernel
def sure_refusers(
    nodes: NodeTables, pod_class: Ints, groups: Ints, open_rows: Ints, nominated_row: int
) -> int:
    """Return the bits of the plugins that would refuse a pod of the class, or MAY_SUCCEED.

    To preempt counts as success. A nominated pod is taken to wait for its victims, and so not
    to preempt again.
    """
    group, needs = groups[pod_class[GROUP]], pod_class[CLASS_NEEDS:]
    if group[EPOCH] != nodes.epoch:
        return MAY_SUCCEED
    preempts, verdicts = nominated_row == NONE, bytes_at(group[VERDICTS], group[ROWS])
    if not preempts:
        # An early filter may have refused the node to another pod because of this very one.
        if EXCLUDED <= verdicts[nominated_row] <= REFUSED_EARLY:
            return MAY_SUCCEED
        if _room(nodes, group, needs, nominated_row, False, True) == _ROOM:
            return MAY_SUCCEED
    column = NO_VICTIMS_AT if preempts else NO_ROOM_AT
    entry, log = pod_class[column], nodes.log
    # If no node had room a short while ago, only those that have changed since can have any.
    if _is_recent(nodes, group, entry):
        while entry < nodes.logged:
            row = log[entry & (len(log) - 1)]
            is_candidate = row < len(verdicts) and verdicts[row] != EXCLUDED
            if is_candidate and _room(nodes, group, needs, row, preempts, False) != _NO_ROOM:
                if verdicts[row] == UNKNOWN:
                    return MAY_SUCCEED
                break
            entry += 1
        if entry == nodes.logged:
            pod_class[column] = entry
            return int(group[EARLY_REFUSERS] | (group[FIT_BIT] if group[ROWS_AT_FIT] else 0))
    refusers, any_room = _search_open_nodes(
        nodes, group, open_rows[pod_class[GROUP]], pod_class, preempts
    )
    if not any_room:
        pod_class[column] = nodes.logged
    return refusers


@lean_kernel
def mark_without_victims(nodes: NodeTables, pod_class: Ints, group: Ints) -> None:
    """Note that preemption has just failed, although it could make room on some nodes."""
    verdicts = bytes_at(group[VERDICTS], group[ROWS])
    for row in range(len(verdicts)):
        undecided = verdicts[row] == UNKNOWN or verdicts[row] == REFUSED_EARLY
        if undecided and _room(nodes, group, pod_class[CLASS_NEEDS:], row, True, False) != _NO_ROOM:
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
