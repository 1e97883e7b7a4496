"""The workloads that wait in one ClusterQueue."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from sim.objects.quantity import PODS

if TYPE_CHECKING:
    from sim.kueue.workload import Workload

Reach = Callable[[int, str], int]  # the most that a priority could get of a resource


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
        self.least: dict[str, int] = {}  # what it needs at the very least, over all flavors
        for each, size, requests in zip(first.pod_sets, first.asked, first.requests, strict=True):
            for resource, amount in requests.items():
                if amount and resource != PODS:
                    amount *= min(size, each.least or size)
                    self.least[resource] = max(self.least.get(resource, 0), amount)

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
        # By priority, then by the resource that they last lacked; the smallest need first.
        self._parked: dict[tuple[int, str], list[tuple[int, int, Group]]] = {}

    def __len__(self) -> int:
        return len(self._group_of)

    def __iter__(self) -> Iterator[Workload]:
        return iter(self._group_of)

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

    def remove(self, workload: Workload) -> None:
        group = self._group_of.pop(workload)
        del group.members[workload]
        if workload in self._in_turn:
            self._in_turn.remove(workload)
        if not group.members:
            del self._groups[group.key]
            group.version = -1
        elif not group.parked:
            self._offer(group)

    def head(self) -> Workload | None:
        if self._in_turn:
            return self._in_turn[-1]
        heads = self._heads
        while heads:
            if heads[0][3].version == heads[0][2]:
                return heads[0][3].first
            heapq.heappop(heads)
        return None

    def try_all(self) -> None:
        """Give every workload a cycle as the head, as Kueue does, even if it is sure to fail."""
        self._in_turn = sorted(self._group_of, key=_order, reverse=True)

    def park(self, workload: Workload, reach: Reach) -> None:
        if workload in self._in_turn:
            self._in_turn.remove(workload)
        group = self._group_of[workload]
        group.parked, group.version = True, next(self._serial)
        if not self._shelve(group, reach):
            heapq.heappush(self._parked.setdefault((0, ""), []), (0, group.version, group))

    def wake(self, reach: Reach) -> None:
        """Bring back the parked groups that could now start. The others are sure to fail."""
        for (priority, resource), heap in list(self._parked.items()):
            most = reach(priority, resource) if resource else 0
            while heap and heap[0][0] <= most:
                _, version, group = heapq.heappop(heap)
                if version == group.version and not self._shelve(group, reach):
                    self._offer(group)
            if not heap:
                del self._parked[priority, resource]

    def _shelve(self, group: Group, reach: Reach) -> bool:
        """Put it under a resource of which it cannot get enough, if there is one."""
        for resource, amount in group.least.items():
            if amount > reach(group.priority, resource):
                heap = self._parked.setdefault((group.priority, resource), [])
                heapq.heappush(heap, (amount, group.version, group))
                return True
        return False

    def _offer(self, group: Group) -> None:
        group.parked, group.version = False, next(self._serial)
        heapq.heappush(self._heads, (-group.priority, group.first.place, group.version, group))
