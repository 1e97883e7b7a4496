"""The queue's kernels keep pods in order in heaps of sorted runs.

Pods mostly come in the order in which they will leave. One that sorts after the last one pushed
is linked to it, and only the first pod of each such run is on the heap, so the heap stays small.
"""

from __future__ import annotations

from sim.scheduler.queue.columns import (
    ACTIVE,
    BACKOFF_ENDS,
    HEAP_SIZE,
    LAST_PUSHED,
    NEXT,
    NONE,
    SEQUENCE,
    SORT_KEY,
)
from sim.util.arrays import Ints
from sim.util.jit import inlined_kernel


@inlined_kernel
def _sorts_before(pods: Ints, heap: int, one: int, other: int) -> bool:
    for column in range(SORT_KEY if heap == ACTIVE else BACKOFF_ENDS, SEQUENCE):
        if pods[one, column] != pods[other, column]:
            return bool(pods[one, column] < pods[other, column])
    return bool(pods[one, SEQUENCE] < pods[other, SEQUENCE])


@inlined_kernel
def push(header: Ints, pods: Ints, heaps: Ints, heap: int, slot: int) -> None:
    last, header[LAST_PUSHED + heap] = header[LAST_PUSHED + heap], slot
    pods[slot, NEXT] = NONE
    if last != NONE and _sorts_before(pods, heap, last, slot):
        pods[last, NEXT] = slot
        return
    at = header[HEAP_SIZE + heap]
    header[HEAP_SIZE + heap] += 1
    while at and _sorts_before(pods, heap, slot, heaps[heap, (at - 1) // 2]):
        heaps[heap, at] = heaps[heap, (at - 1) // 2]
        at = (at - 1) // 2
    heaps[heap, at] = slot


@inlined_kernel
def pop(header: Ints, pods: Ints, heaps: Ints, heap: int) -> int:
    """Remove the first pod, which is `heaps[heap, 0]`, and return its slot."""
    first = int(heaps[heap, 0])
    if header[LAST_PUSHED + heap] == first:
        header[LAST_PUSHED + heap] = NONE
    slot = pods[first, NEXT]
    if slot == NONE:
        header[HEAP_SIZE + heap] -= 1
        slot = heaps[heap, header[HEAP_SIZE + heap]]
    at, size = 0, header[HEAP_SIZE + heap]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _sorts_before(
            pods, heap, heaps[heap, child + 1], heaps[heap, child]
        ):
            child += 1
        if _sorts_before(pods, heap, slot, heaps[heap, child]):
            break
        heaps[heap, at], at = heaps[heap, child], child
    heaps[heap, at] = slot
    return first
