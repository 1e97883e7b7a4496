"""The workloads that wait in one ClusterQueue."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from sim.tiers.kueue.shelf import Reach, Shelf
from sim.tiers.kueue.workload import Workload, constraints

FEW = 24  # up to so many waiting jobs, the shortcuts for long lines are not taken


def _order(workload: Workload) -> tuple[int, Any]:
    return -workload.priority, workload.place


class Group:
    """Alike workloads. If the first cannot start, none can, so they are parked together."""

    __slots__ = ("heap", "key", "least", "members", "parked", "priority", "version")

    def __init__(self, key: Hashable, first: Workload) -> None:
        self.key, self.priority = key, first.priority
        self.members: dict[Workload, int] = {}
        self.heap: list[tuple[Any, int, Workload]] = []
        self.parked = False
        self.version = -1
        self.least = first.least()

    def is_within(self, reach: Reach) -> bool:
        for resource, amount in self.least.items():
            if amount > reach(self.priority, resource):
                return False
        return True

    @property
    def family(self) -> Hashable:
        """What it shares with the groups that differ only in how much a pod asks for."""
        first = self.first
        if len(first.pod_sets) != 1 or first.pod_sets[0].least:
            return self.key
        shape = first.pod_sets[0].shape
        return self.priority, *first.asked, *first.requests[0], *self.least, *constraints(shape)

    @property
    def first(self) -> Workload:
        heap = self.heap
        while self.members.get(heap[0][2]) != heap[0][1]:
            heapq.heappop(heap)
        return heap[0][2]


class Line:
    """Its heaps keep entries that no longer hold, and drop them when they come to the top."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, Group] = {}
        self._group_of: dict[Workload, Group] = {}
        self._heads: list[tuple[int, Any, int, Group]] = []
        self._in_turn: list[Workload] = []  # to be tried one by one, the last first
        self._serial = itertools.count()
        self.preemptor: Workload | None = None  # it stays the head until it starts or fails
        self._shelf = Shelf()
        self._reach: Reach = lambda priority, resource: 0

    def __len__(self) -> int:
        return len(self._group_of)

    def __iter__(self) -> Iterator[Workload]:
        return iter(self._group_of)

    def group_of(self, workload: Workload) -> Group:
        return self._group_of[workload]

    def add(self, workload: Workload, retry: bool) -> None:
        key = workload.alike = workload.alike or workload.likeness()
        group = self._groups.get(key)
        if group is None:
            group = self._groups[key] = Group(key, workload)
        self._group_of[workload] = group
        serial = group.members[workload] = next(self._serial)
        heapq.heappush(group.heap, (workload.place, serial, workload))
        if self._in_turn:
            self._in_turn = sorted([*self._in_turn, workload], key=_order, reverse=True)
        if retry if group.parked else group.first is workload:
            self._offer(group)
        elif group.parked:
            self._shelf.put(group)

    def remove(self, workload: Workload) -> None:
        group = self._group_of.pop(workload)
        del group.members[workload]
        self._end_turn(workload)
        if not group.members:
            del self._groups[group.key]
            group.version = -1
            if group.parked:
                self._shelf.take(group)
        elif group.parked:
            self._shelf.put(group)
        else:
            self._offer(group)

    def head(self) -> Workload | None:
        if self.preemptor or self._in_turn:
            return self.preemptor or self._in_turn[-1]
        heads = self._heads
        while heads and heads[0][3].version != heads[0][2]:
            heapq.heappop(heads)
        woken = self._shelf.first(self._reach) if self._shelf.stirring else None
        if woken and not (heads and heads[0][:2] < _order(woken.first)):
            self._offer(woken)
        return heads[0][3].first if heads else None

    def try_all(self) -> None:
        """Give every workload a cycle as the head, as Kueue does, even if it is sure to fail."""
        self._in_turn = sorted(self._group_of, key=_order, reverse=True)

    def park(self, workload: Workload, ceiling: Callable[[str, int], float]) -> None:
        self._end_turn(workload)
        group = self._group_of[workload]
        group.parked, group.version = True, -1
        self._shelf.put(group)
        if self._shelf.stirring:
            self._shelf.lull(group, {name: ceiling(name, n) for name, n in group.least.items()})

    def wake(self, reach: Reach) -> None:
        """Bring back the parked groups that could now start. The others are sure to fail."""
        if len(self._shelf.rows) > FEW:  # each is judged when its turn comes
            self._reach = reach
            self._shelf.wake()
            return
        for group in list(self._shelf.rows):
            if group.is_within(reach):
                self._offer(group)

    def _end_turn(self, workload: Workload) -> None:
        if workload is self.preemptor:
            self.preemptor = None
        if workload in self._in_turn:
            self._in_turn.remove(workload)

    def _offer(self, group: Group) -> None:
        if group.parked:
            self._shelf.take(group)
        group.parked, group.version = False, next(self._serial)
        heapq.heappush(self._heads, (-group.priority, group.first.place, group.version, group))
