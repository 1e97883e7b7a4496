"""The workloads that wait in one ClusterQueue, in the order in which they are tried.

This follows `pkg/cache/queue/cluster_queue.go` in Kueue.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from typing import Generic

import numpy as np

from sim.tiers.kueue.queue.equivalence import EquivalenceClasses, Order, W


class PendingWorkloads(Generic[W]):
    """One ClusterQueue's pending workloads, as lists that are sorted by `order`.

    A workload is either active, or inadmissible until quota is freed. The first active one is the
    head. A position is an index into the lists, and holds until a workload is added or removed.
    """

    def __init__(self, classes: EquivalenceClasses[W]) -> None:
        self.classes = classes
        self.workloads: list[W] = []
        self.rows = array("i")  # This has the row of each workload's class.
        self.active_count = 0
        self.has_only_newcomer = False  # The one workload here has not failed yet.
        self.preemptor: W | None = None  # A preemptor stays the head until it starts or fails.
        self._orders: list[Order] = []
        self._active = bytearray()

    def __len__(self) -> int:
        return len(self.workloads)

    def position(self, order: Order) -> int:
        """Return how many workloads come before this place in the order."""
        return bisect_left(self._orders, order)

    def add(self, workload: W) -> None:
        at = self.position(workload.order)
        self._orders.insert(at, workload.order)
        self.workloads.insert(at, workload)
        self.rows.insert(at, self.classes.add(workload))
        self._active.insert(at, True)
        self.active_count += 1
        self.has_only_newcomer = len(self._orders) == 1

    def remove(self, workload: W) -> None:
        at = self.position(workload.order)
        del self._orders[at], self.workloads[at]
        self.classes.remove(workload, self.rows.pop(at))
        self.active_count -= self._active.pop(at)
        if workload is self.preemptor:
            self.preemptor = None

    def first_active(self) -> int:
        return self._active.find(1)

    def first_of_class(self, row: int) -> int:
        return int((np.frombuffer(self.rows, np.intc) == row).argmax())

    def active_positions(self) -> Iterator[int]:
        at = -1
        while (at := self._active.find(1, at + 1)) >= 0:
            yield at

    def first_within(self, bounds: array[float], start: int) -> tuple[int, int]:
        """Find the first active workload from `start` whose needs are within the bounds.

        Return its position, or -1 if there is none, and how many active ones come before it.
        """
        at = self.classes.first_within(bounds, self.rows, self._active, start)
        return at, self._active.count(1, 0, at) if at > 0 else 0

    def set_inadmissible(self, count: int) -> None:
        """Stop trying this many heads, one after the other, until quota is freed."""
        active, self.has_only_newcomer = self._active, False
        if count >= self.active_count:
            self._active, self.active_count = bytearray(len(active)), 0
            return
        self.active_count -= count
        start = end = active.find(1)
        while count:
            at = active.find(1, end)
            end = at + count
            count -= active.count(1, at, end)
        active[start:end] = bytes(end - start)

    def requeue_inadmissible(self) -> None:
        if self.active_count < len(self._active):
            self.active_count = len(self._active)
            self._active = bytearray(b"\1") * self.active_count
