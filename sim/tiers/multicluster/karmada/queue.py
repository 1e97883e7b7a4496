"""The order in which bindings are tried, and when those that failed are tried again."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from dataclasses import dataclass

from sim.engine.clock import CONTROLLER, Clock
from sim.objects.values.duration import MILLISECOND, SECOND
from sim.tiers.multicluster.karmada.binding import UNSCHEDULABLE, Binding

_FLUSH_EVERY, _UNSCHEDULABLE_FOR = 30 * SECOND, 300 * SECOND

Entry = tuple[int, int, int]


@dataclass(eq=False)
class _Retry:
    binding: Binding
    due: int


class Queue:
    """A timer is set only once something has changed, for the time at which it would have rung."""

    def __init__(self, clock: Clock, wake: Callable[[], None]) -> None:
        self.by_priority = False
        self._clock, self._wake = clock, wake
        self._heap: list[Entry] = []
        self._active: dict[int, tuple[Entry, Binding]] = {}
        self._failures: dict[Binding, int] = {}
        self._retries: dict[Binding, _Retry] = {}
        self._asleep: dict[Binding, _Retry] = {}

    def __bool__(self) -> bool:
        return bool(self._active)

    def push(self, binding: Binding) -> None:
        self._retries.pop(binding, None)
        self._asleep.pop(binding, None)
        queued = self._active.get(binding.number)
        since = queued[0][1] if queued else self._clock.now
        entry = (-binding.requirements.priority, since, binding.number)
        self._active[binding.number] = entry, binding
        heapq.heappush(self._heap, entry)
        self._wake()

    def pop(self) -> Binding:
        while True:
            entry = heapq.heappop(self._heap)
            queued = self._active.get(entry[2])
            if queued and queued[0] == entry:
                return self._active.pop(entry[2])[1]

    def forget(self, binding: Binding) -> None:
        self._active.pop(binding.number, None)
        for record in (self._failures, self._retries, self._asleep):
            record.pop(binding, None)

    def retry(self, binding: Binding) -> None:
        now = self._clock.now
        self._retries[binding] = self._asleep[binding] = _Retry(
            binding, now + self._fail(binding, now)
        )

    def stir(self) -> None:
        """Something has changed, so a retry might succeed."""
        for retry in self._asleep.values():
            self._clock.at(self._catch_up(retry), CONTROLLER, self._ring, retry)
        self._asleep.clear()

    def _ring(self, retry: _Retry) -> None:
        if self._retries.get(retry.binding) is retry:
            self.push(retry.binding)

    def _catch_up(self, retry: _Retry) -> int:
        """Pass over the tries that would have failed while nothing changed."""
        now, last = self._clock.now, 0
        while retry.due < now:
            wait = self._fail(retry.binding, retry.due)
            retry.due += wait * (-((retry.due - now) // wait) if wait == last else 1)
            last = wait
        return retry.due

    def _fail(self, binding: Binding, time: int) -> int:
        """Count a failure, and return how long the binding waits."""
        before = self._failures.get(binding, 0)
        self._failures[binding] = min(before + 1, 32)
        if not self.by_priority:
            return min(5 * MILLISECOND << before, 1000 * SECOND)
        if binding.failure and binding.failure.reason == UNSCHEDULABLE:
            return _UNSCHEDULABLE_FOR + _FLUSH_EVERY - time % _FLUSH_EVERY
        return min(SECOND << before, 10 * SECOND)
