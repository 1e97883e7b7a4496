"""The order in which bindings are tried, and when those that failed are tried again.

With priorities, it follows Karmada's `pkg/scheduler/internal/queue/`.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from dataclasses import dataclass

from sim.engine.clock import CONTROLLER, Clock
from sim.objects.values.duration import MILLISECOND, SECOND
from sim.tiers.multicluster.karmada.binding import UNSCHEDULABLE, Binding
from sim.util.backoff import backoff

_FLUSH_EVERY, _UNSCHEDULABLE_FOR = 30 * SECOND, 300 * SECOND

Entry = tuple[int, int, int]  # It holds the negated priority, the time queued and the number.


@dataclass(eq=False)
class _Retry:
    binding: Binding
    due: int


class Queue:
    """The queue holds the bindings to be scheduled, and the retries of those that failed.

    A retry would fail again while nothing changes, so it is put on the clock only after a
    change. It then comes at the time when Karmada's next retry would have come.
    """

    def __init__(self, clock: Clock, wake: Callable[[], None]) -> None:
        self.by_priority = False
        self._clock, self._wake = clock, wake
        self._heap: list[Entry] = []
        self._active: dict[int, tuple[Entry, Binding]] = {}
        self._failures: dict[Binding, int] = {}
        self._retries: dict[Binding, _Retry] = {}
        self._unarmed: dict[Binding, _Retry] = {}  # These retries are not on the clock yet.

    def __bool__(self) -> bool:
        return bool(self._active)

    def push(self, binding: Binding) -> None:
        """Queue the binding and cancel its retry. One that is already queued keeps its time."""
        self._retries.pop(binding, None)
        self._unarmed.pop(binding, None)
        queued = self._active.get(binding.number)
        since = queued[0][1] if queued else self._clock.now
        entry = (-binding.requirements.priority, since, binding.number)
        self._active[binding.number] = entry, binding
        heapq.heappush(self._heap, entry)
        self._wake()

    def pop(self) -> Binding:
        """Remove and return the binding of highest priority that has been queued longest."""
        while True:
            entry = heapq.heappop(self._heap)
            queued = self._active.get(entry[2])
            if queued and queued[0] == entry:
                return self._active.pop(entry[2])[1]

    def forget(self, binding: Binding) -> None:
        """Remove the binding from the queue, with its retry and its count of failures."""
        self._active.pop(binding.number, None)
        for record in (self._failures, self._retries, self._unarmed):
            record.pop(binding, None)

    def retry(self, binding: Binding) -> None:
        """Count a failure, and have the binding tried again after its delay."""
        now = self._clock.now
        retry = _Retry(binding, now + self._count_failure(binding, now))
        self._retries[binding] = self._unarmed[binding] = retry

    def arm_retries(self) -> None:
        """Put the waiting retries on the clock, because a change may let them succeed."""
        for retry in self._unarmed.values():
            self._clock.at(self._catch_up(retry), CONTROLLER, self._retry_due, retry)
        self._unarmed.clear()

    def _retry_due(self, retry: _Retry) -> None:
        if self._retries.get(retry.binding) is retry:
            self.push(retry.binding)

    def _catch_up(self, retry: _Retry) -> int:
        """Count the tries that would have failed by now, and return the time of the next one."""
        now, last = self._clock.now, 0
        while retry.due < now:
            wait = self._count_failure(retry.binding, retry.due)
            # Once the delay has stopped growing, all the remaining tries are skipped in one step.
            tries = -((retry.due - now) // wait) if wait == last else 1
            retry.due += wait * tries
            last = wait
        return retry.due

    def _count_failure(self, binding: Binding, time: int) -> int:
        """Count a failure, and return how long the binding waits."""
        before = self._failures.get(binding, 0)
        self._failures[binding] = min(before + 1, 32)
        if not self.by_priority:
            return backoff(5 * MILLISECOND, before, 1000 * SECOND)
        if binding.failure and binding.failure.reason == UNSCHEDULABLE:
            return _UNSCHEDULABLE_FOR + _FLUSH_EVERY - time % _FLUSH_EVERY
        return backoff(SECOND, before, 10 * SECOND)
