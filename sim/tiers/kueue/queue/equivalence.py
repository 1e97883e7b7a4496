"""Classes of pending workloads that a ClusterQueue would treat alike, kept as columns."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, Protocol, TypeVar

import msgspec
import numpy as np

from sim.util.arrays import Floats, Ints
from sim.util.jit import inlined_kernel, lean_kernel

Timestamp = tuple[int, int]  # It holds a time, and a sequence number that breaks ties.
Order = tuple[tuple[float, ...], Timestamp]  # The workload with the lowest one is tried first.


class EquivalenceKey(msgspec.Struct, frozen=True, cache_hash=True):
    """All that a queue reads of a workload. Alike jobs share one, so it is hashed only once."""

    parts: Hashable


class Queueable(Protocol):
    """What the queue needs of a workload. `cache.state.Workload` describes each member."""

    priority: int
    order: Order
    cached_key: EquivalenceKey | None

    def equivalence_key(self) -> EquivalenceKey: ...

    def family_key(self) -> Hashable: ...


W = TypeVar("W", bound=Queueable)


class EquivalenceClasses(Generic[W]):
    """A row for each equivalence key, with the least quota that its workloads need.

    There is a column for each resource of each flavor of each resource group, in that order.
    `groups` has the numbers of flavors and of resources in each group. `needs_of` returns a
    workload's row, or None if no quota could ever be enough for it.
    """

    def __init__(
        self, groups: Sequence[tuple[int, int]], needs_of: Callable[[W], Sequence[float] | None]
    ) -> None:
        self._groups, self._needs_of = np.array(groups, np.int64).reshape(-1, 2), needs_of
        self._rows: dict[Hashable, int] = {}
        self._members: list[tuple[Hashable, int, int]] = []  # It has a key, priority and count.
        self._free_rows: list[int] = []
        self._unwritten: dict[int, W] = {}  # Most jobs start before their row is ever read.
        self._priorities: defaultdict[int, int] = defaultdict(int)
        # A class is ruled out before this position in the queue. No position ends a free row's.
        self._fails_until = np.zeros(0, np.int64)
        self._ruled_out: list[int | Ints] = []
        self._priority = np.zeros(0, np.int64)
        self._family = np.zeros(0, np.int64)  # This has a code for each `family_key`.
        self._family_codes: dict[Hashable, int] = {None: 0}
        self._needs = np.zeros((0, sum(flavors * resources for flavors, resources in groups)))
        self._largest = [0.0] * self._needs.shape[1]

    def add(self, workload: W) -> int:
        """Count the workload into its class, and return the class's row."""
        key = workload.cached_key = workload.cached_key or workload.equivalence_key()
        if (row := self._rows.get(key)) is None:
            if not self._free_rows:
                self._grow()
            row = self._rows[key] = self._free_rows.pop()
            self._priorities[workload.priority] += 1
        self._members[row] = key, workload.priority, (count := self._members[row][2]) + 1
        if not count or row in self._unwritten:
            self._unwritten[row] = workload
        return row

    def remove(self, workload: W, row: int) -> None:
        """Count a workload out of the class that it was added to."""
        key, priority, count = self._members[row]
        if count > 1 and self._unwritten.get(row) is workload:
            self._write_rows()  # The workload can change once it has left the queue.
        self._members[row] = key, priority, count - 1
        if count == 1:
            self.forget_failures()
            del self._rows[key]
            self._unwritten.pop(row, None)
            self._free_rows.append(row)
            self._fails_until[row] = _ALWAYS
            self._priorities[priority] -= 1
            if not self._priorities[priority]:
                del self._priorities[priority]

    def rule_out(self, row: int, until: int) -> None:
        """Note that the class's workloads fail, up to this position in the queue."""
        self._write_rows()
        if self._fails_until[row] != _ALWAYS:
            self._fails_until[row] = until
            self._ruled_out.append(row)

    def __len__(self) -> int:
        return len(self._rows)

    def rule_out_larger(self, row: int, until: int, fails: Callable[[int], bool]) -> None:
        """Do as `rule_out` for the classes of the row's family that need at least as much.

        If `fails` says the same of the smallest class that needs no more, start from that one.
        """
        self._write_rows()
        if not self._family[row]:
            return
        columns = self._needs, self._family, self._fails_until
        smallest = _smallest_below(*columns, row, until)
        ruled_out = np.empty(len(self._needs), np.int64)
        start = smallest if smallest >= 0 and fails(smallest) else row
        self._ruled_out.append(ruled_out[: _rule_out_from(*columns, start, until, ruled_out)])

    def forget_failures(self) -> None:
        while self._ruled_out:
            self._fails_until[self._ruled_out.pop()] = 0

    def bounds(self, bound: Callable[[list[int], list[float]], list[int]]) -> array[float]:
        """Return a table of the priorities in order, followed by their bounds in each column.

        `bound` makes the latter from the priorities and the largest need in each column.
        """
        self._write_rows()
        priorities = sorted(self._priorities)
        return array("d", priorities + bound(priorities, self._largest))

    def first_within(
        self, bounds: array[float], rows: array[int], active: bytearray, start: int
    ) -> int:
        """Return the first active position from `start` whose class might start, or else -1."""
        columns = self._needs, self._priority, self._fails_until, self._groups
        return _first_within(*columns, bounds, rows, active, start)

    def _write_rows(self) -> None:
        for row, workload in self._unwritten.items():
            if (needs := self._needs_of(workload)) is not None:
                self._needs[row], self._priority[row] = needs, workload.priority
                codes = self._family_codes
                self._family[row] = codes.setdefault(workload.family_key(), len(codes))
                self._fails_until[row] = 0
                self._largest = [
                    need if most < need < math.inf else most
                    for most, need in zip(self._largest, needs, strict=True)
                ]
        self._unwritten.clear()

    def _grow(self) -> None:
        self.forget_failures()
        size = len(self._members)
        more = max(size, 8)
        self._members += [(None, 0, 0)] * more
        self._free_rows += reversed(range(size, size + more))
        self._fails_until = np.pad(self._fails_until, (0, more), constant_values=_ALWAYS)
        self._priority = np.pad(self._priority, (0, more))
        self._family = np.pad(self._family, (0, more))
        self._needs = np.pad(self._needs, ((0, more), (0, 0)))


_ALWAYS = 2**62


@lean_kernel
def _first_within(
    needs: Floats,
    priority: Ints,
    fails_until: Ints,
    groups: Ints,
    bounds: array[float],
    rows: array[int],
    active: bytearray,
    start: int,
) -> int:
    end = len(rows)
    if len(needs) < end - start:  # A long queue of few classes is ruled out without reading it.
        for row in range(len(needs)):
            if fails_until[row] < end and _is_within(needs, row, priority[row], groups, bounds):
                break
        else:
            return -1
    for at in range(start, end):
        row = rows[at]
        if not active[at] or fails_until[row] > at:
            continue
        if _is_within(needs, row, priority[row], groups, bounds):
            return at
    return -1


@lean_kernel
def _is_within(needs: Floats, row: int, priority: int, groups: Ints, bounds: array[float]) -> bool:
    """Return whether each resource group has a flavor whose bounds allow what the row needs."""
    levels, level, column = len(bounds) // (needs.shape[1] + 1), 0, 0
    while bounds[level] < priority:
        level += 1
    for group in range(len(groups)):
        some_flavor = False
        for _ in range(groups[group, 0]):
            enough = True
            for _ in range(groups[group, 1]):
                enough &= needs[row, column] <= bounds[(column + 1) * levels + level]
                column += 1
            some_flavor |= enough
        if not some_flavor:
            return False
    return True


@lean_kernel
def _smallest_below(needs: Floats, family: Ints, fails_until: Ints, row: int, until: int) -> int:
    """Return an open row of the family that needs no more, and than which no other needs less."""
    smallest = row
    for other in range(len(needs)):
        is_open = family[other] == family[row] and fails_until[other] < until
        if is_open and _needs_no_more(needs, other, smallest):
            smallest = other
    return -1 if smallest == row else smallest


@lean_kernel
def _rule_out_from(
    needs: Floats, family: Ints, fails_until: Ints, row: int, until: int, ruled_out: Ints
) -> int:
    """Rule out the family's rows that need at least as much. List them, and return their number."""
    count = 0
    for other in range(len(needs)):
        is_open = family[other] == family[row] and fails_until[other] < until
        if is_open and _needs_no_more(needs, row, other):
            fails_until[other], ruled_out[count] = until, other
            count += 1
    return count


@inlined_kernel
def _needs_no_more(needs: Floats, row: int, other: int) -> bool:
    within = True
    for column in range(needs.shape[1]):
        within &= needs[row, column] <= needs[other, column]
    return within
