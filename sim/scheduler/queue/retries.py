"""These kernels move failed pods between the unschedulable pool and the two queues.

They follow `pkg/scheduler/backend/queue/`. A woken pod is active once the second in which its
backoff ends has passed. Until then only an otherwise idle scheduler takes it.
"""

from __future__ import annotations

from sim.objects.values.duration import MINUTE, NEVER, SECOND
from sim.scheduler.queue.columns import (
    ACTIVE,
    BACKOFF,
    BACKOFF_ENDS,
    CLASS,
    CLASS_REFUSERS,
    CLASS_WOKEN,
    CYCLE_TIME,
    DEPARTURE_BITS,
    ERROR_BACKOFF,
    ERRORS,
    FAILURES,
    FIRST_BACKOFF,
    FREE_SLOT,
    GROUP,
    GROUP_WOKEN,
    HEAP_SIZE,
    INSTANT_AT,
    JUDGED_AFTER,
    LAST_SEQUENCE,
    LONGEST_BACKOFF,
    MUST_TRY,
    NEXT,
    NEXT_FLUSH,
    NOMINATED_ROW,
    NONE,
    POOL_END,
    POOL_START,
    REFUSERS,
    SEQUENCE,
    SLOTS_USED,
    SORT_KEY,
    TAKEN_ERRORS,
    TAKEN_FAILURES,
    TIMESTAMP,
    TRIED_AFTER,
)
from sim.scheduler.queue.feasibility import MAY_SUCCEED, NodeTables, sure_refusers
from sim.scheduler.queue.pod_heap import pop, push
from sim.util.arrays import Ints
from sim.util.jit import inlined_kernel, lean_kernel

FLUSH_PERIOD, FLUSH_AGE = 30 * SECOND, 5 * MINUTE
# `retry_until` returns a slot, or one of these.
NOTHING, NEW_POD = -1, -2
# These bits say which events have come since the last call.
DEPARTURE, HINTS = 1, 2


@inlined_kernel
def _free_slot(header: Ints, pods: Ints, slot: int) -> None:
    pods[slot, NEXT], header[FREE_SLOT] = header[FREE_SLOT], slot


@inlined_kernel
def _fail(
    header: Ints, pods: Ints, heaps: Ints, pool: Ints, slot: int, refusers: int, time: int
) -> None:
    """Count a failure that ended at this time, and put the pod where it waits next."""
    header[LAST_SEQUENCE] += 1
    pods[slot, TIMESTAMP], pods[slot, SEQUENCE] = time, header[LAST_SEQUENCE]
    pods[slot, REFUSERS] = refusers
    pods[slot, FAILURES] += refusers != 0
    pods[slot, ERRORS] = 0 if refusers else pods[slot, ERRORS] + 1
    doublings = min((pods[slot, ERRORS] or pods[slot, FAILURES]) - 1, 62)
    backoff = header[LONGEST_BACKOFF]
    if header[FIRST_BACKOFF] <= backoff >> doublings:
        backoff = header[FIRST_BACKOFF] << doublings
    pods[slot, BACKOFF_ENDS] = ((time + backoff) // SECOND + 1) * SECOND
    if not refusers:
        push(header, pods, heaps, ERROR_BACKOFF, slot)
        return
    if header[POOL_END] == len(pool):
        start, size = header[POOL_START], header[POOL_END] - header[POOL_START]
        for at in range(size):
            pool[at] = pool[start + at]
        header[POOL_START], header[POOL_END] = 0, size
    pool[header[POOL_END]] = slot
    header[POOL_END] += 1


@lean_kernel
def add_failed(
    header: Ints, pods: Ints, heaps: Ints, pool: Ints, pod_class: int, sort_key: tuple[int, ...],
    is_retry: bool, refusers: int, time: int, changes: int, nominated_row: int, instant_at: int,
) -> int:  # fmt: skip
    """Give a slot to a pod that has just failed, and return it, or NONE if the table is full."""
    slot = int(header[FREE_SLOT])
    if slot != NONE:
        header[FREE_SLOT] = pods[slot, NEXT]
    elif header[SLOTS_USED] < len(pods):
        slot = int(header[SLOTS_USED])
        header[SLOTS_USED] += 1
    else:
        return NONE
    pod = pods[slot]
    for part in range(len(sort_key)):
        pod[SORT_KEY + part] = sort_key[part]
    pod[CLASS], pod[TRIED_AFTER], pod[MUST_TRY] = pod_class, changes, False
    pod[NOMINATED_ROW], pod[INSTANT_AT] = nominated_row, instant_at
    pod[FAILURES] = header[TAKEN_FAILURES] if is_retry else 0
    pod[ERRORS] = header[TAKEN_ERRORS] if is_retry else 0
    _fail(header, pods, heaps, pool, slot, refusers, time)
    return slot


@inlined_kernel
def _wake(header: Ints, pods: Ints, heaps: Ints, slot: int, time: int) -> None:
    if pods[slot, CLASS] == NONE:
        _free_slot(header, pods, slot)
    else:
        push(header, pods, heaps, ACTIVE if pods[slot, BACKOFF_ENDS] <= time else BACKOFF, slot)


@lean_kernel
def _wake_hinted(
    header: Ints, pods: Ints, heaps: Ints, pool: Ints, classes: Ints, groups: Ints,
    events: int, time: int,
) -> None:  # fmt: skip
    """Wake each pod that was refused by a plugin whose hint has agreed to one of the events."""
    kept = 0
    for at in range(header[POOL_START], header[POOL_END]):
        slot = pool[at]
        pod_class, agreed = pods[slot, CLASS], pods[slot, REFUSERS]
        if pod_class != NONE:
            group = classes[pod_class, GROUP]
            agreed = classes[pod_class, CLASS_WOKEN] | groups[group, GROUP_WOKEN]
            if events & DEPARTURE:
                agreed |= groups[group, DEPARTURE_BITS]
        if pods[slot, REFUSERS] & agreed:
            _wake(header, pods, heaps, slot, time)
        else:
            pool[kept] = slot
            kept += 1
    header[POOL_START], header[POOL_END] = 0, kept
    if events & HINTS:
        for row in range(len(classes)):
            classes[row, CLASS_WOKEN] = 0
        for row in range(len(groups)):
            groups[row, GROUP_WOKEN] = 0


@inlined_kernel
def _flush(header: Ints, pods: Ints, heaps: Ints, pool: Ints, time: int) -> None:
    """Do what the periodic flushes of the pool and of the backoff queues have done by now."""
    if time >= header[NEXT_FLUSH]:
        last_flush = time - time % FLUSH_PERIOD
        header[NEXT_FLUSH] = last_flush + FLUSH_PERIOD
        while header[POOL_START] < header[POOL_END]:
            slot = pool[header[POOL_START]]
            if last_flush - pods[slot, TIMESTAMP] <= FLUSH_AGE:
                break
            header[POOL_START] += 1
            _wake(header, pods, heaps, slot, time)
    for heap in range(BACKOFF, ERROR_BACKOFF + 1):
        while header[HEAP_SIZE + heap] and pods[heaps[heap, 0], BACKOFF_ENDS] <= time:
            _wake(header, pods, heaps, pop(header, pods, heaps, heap), time)


@lean_kernel
def _next_due(header: Ints, pods: Ints, heaps: Ints, pool: Ints, time: int) -> int:
    """Return when there is next a pod to try, if no event comes first."""
    if header[HEAP_SIZE + ACTIVE] or header[HEAP_SIZE + BACKOFF]:
        return time
    due = NEVER
    if header[POOL_START] < header[POOL_END]:
        old_enough = pods[pool[header[POOL_START]], TIMESTAMP] + FLUSH_AGE
        due = (old_enough // FLUSH_PERIOD + 1) * FLUSH_PERIOD
    if header[HEAP_SIZE + ERROR_BACKOFF]:
        due = min(due, pods[heaps[ERROR_BACKOFF, 0], BACKOFF_ENDS])
    return max(due, time)


@lean_kernel
def _new_pod_is_first(pods: Ints, slot: int, new_pod: tuple[int, ...]) -> bool:
    for part in range(len(new_pod)):
        if new_pod[part] != pods[slot, SORT_KEY + part]:
            return bool(new_pod[part] < pods[slot, SORT_KEY + part])
    return True


@lean_kernel
def retry_until(
    header: Ints, pods: Ints, heaps: Ints, pool: Ints, classes: Ints, groups: Ints, open_rows: Ints,
    allocatable: Ints, requested: Ints, nominations: Ints, pod_counts: Ints, pod_priorities: Ints,
    pod_requests: Ints, log: Ints, logged: int, lowest_priority: int, epoch: int,
    events: int, changes: int, untried: int, new_pod: tuple[int, ...],
    now: int, busy_until: int, limit: int, starving_after: int,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Account for the retries that are sure to fail and that begin before `limit`.

    `untried` pods have had no attempt since the last of the cluster's `changes`. `new_pod` has
    the sort key and timestamp of the first pod that has never failed, or a timestamp of NEVER.
    If `limit` is `now`, the call catches up with the past. Otherwise it stops once no pod is
    untried, because what follows cannot change a placement.

    Return the slot to try now (or NEW_POD or NOTHING), the time at which the scheduler is free,
    the time at which a pod is next due, and the new value of `untried`.
    """
    nodes = NodeTables(
        allocatable, requested, nominations, pod_counts, pod_priorities, pod_requests,
        log, logged, lowest_priority, epoch,
    )  # fmt: skip
    catching_up, has_new_pod = limit == now, new_pod[-1] != NEVER
    time = busy_until if catching_up else max(now, busy_until)
    if events:
        _wake_hinted(header, pods, heaps, pool, classes, groups, events, time)
    while time < limit and (untried or has_new_pod or catching_up):
        _flush(header, pods, heaps, pool, time)
        heap = ACTIVE if header[HEAP_SIZE + ACTIVE] else BACKOFF
        slot = heaps[heap, 0] if header[HEAP_SIZE + heap] else NONE
        if has_new_pod and (heap == BACKOFF or _new_pod_is_first(pods, slot, new_pod)):
            due = _next_due(header, pods, heaps, pool, time)
            return NEW_POD if time == now else NOTHING, time, due, untried
        if slot == NONE:
            time = _next_due(header, pods, heaps, pool, time)
            continue
        pod_class, refusers = pods[slot, CLASS], pods[slot, REFUSERS]
        if pod_class == NONE:
            _free_slot(header, pods, pop(header, pods, heaps, heap))
            continue
        spent = groups[classes[pod_class, GROUP], CYCLE_TIME]
        if pods[slot, TRIED_AFTER] != changes:
            row = pods[slot, NOMINATED_ROW]
            if pods[slot, MUST_TRY]:
                refusers = MAY_SUCCEED
            elif row == NONE and classes[pod_class, JUDGED_AFTER] == changes:
                refusers = classes[pod_class, CLASS_REFUSERS]
            else:
                refusers = sure_refusers(nodes, classes[pod_class], groups, open_rows, row)
                if row == NONE and refusers != MAY_SUCCEED:
                    classes[pod_class, JUDGED_AFTER] = changes
                    classes[pod_class, CLASS_REFUSERS] = refusers
            if refusers == MAY_SUCCEED and time > now:
                return NOTHING, time, time, untried
            untried -= 1
        elif time > starving_after and not catching_up:
            spent = 0
        pop(header, pods, heaps, heap)
        if refusers == MAY_SUCCEED:
            header[TAKEN_FAILURES], header[TAKEN_ERRORS] = pods[slot, FAILURES], pods[slot, ERRORS]
            _free_slot(header, pods, slot)
            return slot, time, _next_due(header, pods, heaps, pool, time), untried
        if time != pods[slot, INSTANT_AT]:
            time += spent
        busy_until, pods[slot, TRIED_AFTER] = time, changes
        _fail(header, pods, heaps, pool, slot, refusers, time)
    return NOTHING, busy_until, _next_due(header, pods, heaps, pool, busy_until), untried
