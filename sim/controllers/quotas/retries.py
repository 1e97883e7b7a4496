"""When the owners of refused pods try again.

A real controller tries at growing intervals, and nothing tells it that a quota has room. Tries that
must fail are not played: they are counted afterwards, once there is room.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

from sim.controllers.quotas.accounts import Refusal
from sim.objects.kinds.resource_quota import PodUsage
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import MINUTE, SECOND
from sim.util.backoff import backoff


class Delays(NamedTuple):
    """The first and the longest delay between tries."""

    first: int
    longest: int


WORK_QUEUE = Delays(SECOND // 200, 1000 * SECOND)  # This is client-go's default rate limiter.
JOB = Delays(SECOND, MINUTE)
NO_DELAY = Delays(0, 0)  # Such pods are made as soon as there is room, the oldest first.


class Backlog:
    """The refused pods of one owner that use the same amounts, with the time of its next try."""

    def __init__(self, usage: PodUsage, refusal: Refusal, delays: Delays, now: int) -> None:
        self.usage = usage
        self.refusal = refusal
        self.pods: dict[Pod, None] = {}
        self.next_try = now
        self.ticket = -1  # Of this backlog's entries in the queue, only this one is current.
        self._delays = delays
        self._failures = 0

    def fail(self) -> None:
        """Count the next try as refused."""
        self.next_try += backoff(self._delays.first, self._failures, self._delays.longest)
        self._failures += 1

    def catch_up(self, now: int) -> None:
        """Count the tries before `now` as refused."""
        first, longest = self._delays
        while self.next_try < now and backoff(first, self._failures, longest) < longest:
            self.fail()
        if self.next_try < now and longest:
            self.next_try = now + (self.next_try - now) % longest


class RetryQueue:
    """The backlogs of one namespace. Those that use the same amounts share a heap."""

    def __init__(self) -> None:
        self._heaps: dict[PodUsage, list[tuple[int, int, Backlog]]] = {}
        self._tickets = count()

    def __bool__(self) -> bool:
        return bool(self._heaps)

    def put(self, backlog: Backlog) -> None:
        """Add a backlog, or move it after its next try or its usage has changed."""
        backlog.ticket = next(self._tickets)
        entry = (backlog.next_try, backlog.ticket, backlog)
        heapq.heappush(self._heaps.setdefault(backlog.usage, []), entry)

    def first(self, admits: Callable[[PodUsage], bool], now: int) -> Backlog | None:
        """Return the backlog that is tried first among those for which there is room."""
        heads: Iterable[Backlog | None] = [
            self._head(usage, now) for usage in list(filter(admits, self._heaps))
        ]
        return min(filter(None, heads), key=lambda b: (b.next_try, b.ticket), default=None)

    def _head(self, usage: PodUsage, now: int) -> Backlog | None:
        heap = self._heaps[usage]
        while heap:
            time, ticket, backlog = heap[0]
            if ticket != backlog.ticket or not backlog.pods:
                heapq.heappop(heap)
                continue
            backlog.catch_up(now)
            if backlog.next_try == time:
                return backlog
            heapq.heapreplace(heap, (backlog.next_try, ticket, backlog))
        del self._heaps[usage]
        return None
