"""The workloads that wait in one ClusterQueue, in the order in which they are tried.

This follows `pkg/cache/queue/cluster_queue.go` in Kueue.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Generic

from sim.tiers.kueue.queue.equivalence import (
    EquivalenceClass,
    MaxAvailable,
    Queueable,
    Timestamp,
    W,
)
from sim.tiers.kueue.queue.inadmissible import InadmissibleWorkloads

SHORT_QUEUE = 24  # With up to this many waiting jobs, the shortcuts for long queues are not taken.


def _order(workload: Queueable) -> tuple[int, Timestamp]:
    return -workload.priority, workload.timestamp


class PendingWorkloads(Generic[W]):
    """One ClusterQueue's pending workloads, grouped into equivalence classes.

    A class is either active, and on the heap from which the head is taken, or inadmissible until
    quota is freed. The heaps keep stale entries, and drop them when they come to the top.
    """

    def __init__(self) -> None:
        self._classes: dict[Hashable, EquivalenceClass[W]] = {}
        self._class_of: dict[W, EquivalenceClass[W]] = {}
        self._heads: list[tuple[int, Timestamp, int, EquivalenceClass[W]]] = []
        self._to_try: list[W] = []  # These are tried one by one, from the end of the list.
        self._serial = itertools.count()
        self.preemptor: W | None = None  # A preemptor stays the head until it starts or fails.
        self._inadmissible: InadmissibleWorkloads[W] = InadmissibleWorkloads()
        self._max_available: MaxAvailable = lambda priority, resource: 0

    def __len__(self) -> int:
        return len(self._class_of)

    def __iter__(self) -> Iterator[W]:
        return iter(self._class_of)

    def class_of(self, workload: W) -> EquivalenceClass[W]:
        return self._class_of[workload]

    def add(self, workload: W, retry: bool) -> None:
        """Add a workload. With `retry`, its class is tried again even if it is inadmissible."""
        key = workload.cached_key = workload.cached_key or workload.equivalence_key()
        alike = self._classes.get(key)
        if alike is None:
            alike = self._classes[key] = EquivalenceClass(key, workload)
        self._class_of[workload] = alike
        serial = alike.members[workload] = next(self._serial)
        heapq.heappush(alike.heap, (workload.timestamp, serial, workload))
        if self._to_try:
            self._to_try = sorted([*self._to_try, workload], key=_order, reverse=True)
        becomes_active = retry if alike.inadmissible else alike.first is workload
        if becomes_active:
            self._make_active(alike)
        elif alike.inadmissible:
            self._inadmissible.add_or_refresh(alike)

    def remove(self, workload: W) -> None:
        alike = self._class_of.pop(workload)
        del alike.members[workload]
        self._end_attempt(workload)
        if not alike.members:
            del self._classes[alike.key]
            alike.version = -1
            if alike.inadmissible:
                self._inadmissible.remove(alike)
        elif alike.inadmissible:
            self._inadmissible.add_or_refresh(alike)
        else:
            self._make_active(alike)

    def head(self) -> W | None:
        """Return the workload to try next, or None if none is worth trying."""
        if self.preemptor or self._to_try:
            return self.preemptor or self._to_try[-1]
        heads = self._heads
        while heads and heads[0][3].version != heads[0][2]:
            heapq.heappop(heads)
        if self._inadmissible.has_candidates:
            candidate = self._inadmissible.first(self._max_available)
            if candidate and not (heads and heads[0][:2] < _order(candidate.first)):
                self._make_active(candidate)
        return heads[0][3].first if heads else None

    def try_all(self) -> None:
        """Give every workload a cycle as the head, as Kueue does, even if it is sure to fail."""
        self._to_try = sorted(self._class_of, key=_order, reverse=True)

    def set_inadmissible(self, workload: W, ceiling: Callable[[str, int], float]) -> None:
        """Stop trying the class of a workload that failed, until quota is freed."""
        self._end_attempt(workload)
        alike = self._class_of[workload]
        alike.inadmissible, alike.version = True, -1
        self._inadmissible.add_or_refresh(alike)
        if self._inadmissible.has_candidates:
            self._inadmissible.skip_dominated(
                alike, {name: ceiling(name, n) for name, n in alike.min_requests.items()}
            )

    def requeue_waiting(self, max_available: MaxAvailable) -> None:
        """Make the inadmissible classes active again, except those that are sure to fail."""
        if len(self._inadmissible.rows) > SHORT_QUEUE:
            # With so many, each class is tested only when its turn comes.
            self._max_available = max_available
            self._inadmissible.requeue_waiting()
            return
        for alike in list(self._inadmissible.rows):
            if alike.is_within(max_available):
                self._make_active(alike)

    def _end_attempt(self, workload: W) -> None:
        if workload is self.preemptor:
            self.preemptor = None
        if workload in self._to_try:
            self._to_try.remove(workload)

    def _make_active(self, alike: EquivalenceClass[W]) -> None:
        if alike.inadmissible:
            self._inadmissible.remove(alike)
        alike.inadmissible, alike.version = False, next(self._serial)
        heapq.heappush(self._heads, (-alike.priority, alike.first.timestamp, alike.version, alike))
