"""Classes of pending workloads that a ClusterQueue would treat alike."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

# Given a priority and a resource, this bounds what a workload could get, even by preemption.
MaxAvailable = Callable[[int, str], int]
Timestamp = tuple[int, int]  # It holds a time, and a sequence number that breaks ties.


class Queueable(Protocol):
    """What the queue needs of a workload. `cache.state.Workload` describes each member."""

    priority: int
    timestamp: Timestamp
    cached_key: Hashable

    def equivalence_key(self) -> Hashable: ...
    def family_key(self) -> Hashable: ...
    def min_requests(self) -> dict[str, int]: ...


W = TypeVar("W", bound=Queueable)


class EquivalenceClass(Generic[W]):
    """Workloads with one equivalence key. If the first cannot start, none of them can."""

    __slots__ = ("heap", "inadmissible", "key", "members", "min_requests", "priority", "version")

    def __init__(self, key: Hashable, first: W) -> None:
        self.key, self.priority = key, first.priority
        self.members: dict[W, int] = {}  # A heap entry is valid only with the number kept here.
        self.heap: list[tuple[Timestamp, int, W]] = []
        self.inadmissible = False
        self.version = -1  # Only the entry with this number in the queue's heap is valid.
        self.min_requests = first.min_requests()

    def is_within(self, max_available: MaxAvailable) -> bool:
        """Return whether the bound leaves these workloads a chance of starting."""
        for resource, amount in self.min_requests.items():
            if amount > max_available(self.priority, resource):
                return False
        return True

    @property
    def family(self) -> Hashable:
        """A key that is shared with the classes that differ only in how much a pod asks for."""
        shared = self.first.family_key()
        return self.key if shared is None else (shared, *self.min_requests)

    @property
    def first(self) -> W:
        heap = self.heap
        while self.members.get(heap[0][2]) != heap[0][1]:
            heapq.heappop(heap)
        return heap[0][2]
