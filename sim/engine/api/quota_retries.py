"""When the owners of refused pods try again.

A real controller tries at growing intervals, and nothing tells it that a quota has room. Tries that
must fail are not played: they are counted afterwards, once there is room.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from sim.engine.api.quota_accounts import Accounts, Refusal
from sim.engine.clock import CONTROLLER, Clock
from sim.objects.kinds.resource_quota import PodUsage
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import MINUTE, NEVER, SECOND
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


class _AlikeBacklogs:
    """Backlogs whose pods differ only in their amounts. Those with equal amounts share a heap.

    The amounts and the top of each heap are also columns, since in some traces no two pods are
    alike.
    """

    def __init__(self, example: PodUsage) -> None:
        self._example = example
        self._usages: list[PodUsage] = []
        self._row_of: dict[PodUsage, int] = {}
        self._heaps: dict[PodUsage, list[tuple[int, int, Backlog]]] = {}
        self._amounts = np.empty((len(example.amounts), 1))
        self._tops = np.empty((2, 1), np.int64)  # It has the times, and then the tickets.

    def __bool__(self) -> bool:
        return bool(self._usages)

    def put(self, backlog: Backlog) -> None:
        if (usage := backlog.usage) not in self._heaps:
            row = self._row_of[usage] = len(self._usages)
            if row == self._tops.shape[1]:
                self._amounts, self._tops = np.tile(self._amounts, 2), np.tile(self._tops, 2)
            self._usages.append(usage)
            self._heaps[usage] = []
            self._amounts[:, row] = [float(usage.amounts[name]) for name in self._example.amounts]
        heapq.heappush(heap := self._heaps[usage], (backlog.next_try, backlog.ticket, backlog))
        self._tops[:, self._row_of[usage]] = heap[0][:2]

    def first(self, accounts: Accounts, now: int) -> Backlog | None:
        fits = np.ones(len(self._usages), np.bool_)
        for amounts, room in zip(self._amounts, accounts.room(self._example), strict=True):
            if room < np.inf:
                fits &= amounts[: len(fits)] <= room
        while len(rows := np.flatnonzero(fits)):
            times = self._tops[0, rows]
            rows = rows[times == times.min()]
            row = int(rows[self._tops[1, rows].argmin()])
            usage = self._usages[row]
            heap, top = self._heaps[usage], self._heaps[usage][0]
            if not accounts.admits(usage):  # The floats were too coarse to tell.
                fits[row] = False
            elif not _refresh(heap, now):
                self._remove(row)
                fits[row], fits = fits[-1], fits[:-1]
            elif heap[0] is top:
                return top[2]
            else:
                self._tops[:, row] = heap[0][:2]
        return None

    def _remove(self, row: int) -> None:
        """Drop a row, and put the last one in its place."""
        usage, last = self._usages[row], len(self._usages) - 1
        self._usages[row], self._row_of[self._usages[last]] = self._usages[last], row
        self._amounts[:, row], self._tops[:, row] = self._amounts[:, last], self._tops[:, last]
        del self._usages[last], self._row_of[usage], self._heaps[usage]


def _refresh(heap: list[tuple[int, int, Backlog]], now: int) -> bool:
    """Drop or move the outdated entries at the top of a heap. Return whether any entry is left."""
    while heap:
        time, ticket, backlog = heap[0]
        if ticket != backlog.ticket or not backlog.pods:
            heapq.heappop(heap)
            continue
        backlog.catch_up(now)
        if backlog.next_try == time:
            return True
        heapq.heapreplace(heap, (backlog.next_try, ticket, backlog))
    return False


class RetryQueue:
    """The backlogs of one namespace."""

    def __init__(self) -> None:
        self._alike: dict[Hashable, _AlikeBacklogs] = {}
        self._tickets = count()

    def __bool__(self) -> bool:
        return any(self._alike.values())

    def put(self, backlog: Backlog) -> None:
        """Add a backlog, or move it after its next try or its usage has changed."""
        backlog.ticket, usage = next(self._tickets), backlog.usage
        key = frozenset(usage.amounts), usage.unspecified, usage.scopes, usage.priority_class
        if key not in self._alike:
            self._alike[key] = _AlikeBacklogs(usage)
        self._alike[key].put(backlog)

    def first(self, accounts: Accounts, now: int) -> Backlog | None:
        """Return the backlog that is tried first among those for which there is room."""
        firsts = [alike.first(accounts, now) for alike in self._alike.values() if alike]
        return min(filter(None, firsts), key=lambda b: (b.next_try, b.ticket), default=None)


class NamespaceQuotas:
    """One namespace's accounts and backlogs. `attempt` gets each backlog that is due and fits."""

    def __init__(
        self, clock: Clock, accounts: Accounts, attempt: Callable[[Self, Backlog], None]
    ) -> None:
        self._clock, self._attempt = clock, partial(attempt, self)
        self.accounts, self.retries = accounts, RetryQueue()
        self.next_retry = NEVER

    def plan_retry(self, time: int) -> None:
        if self.retries and time < self.next_retry:
            self.next_retry = time
            self._clock.at(time, CONTROLLER, self.retry)

    def retry(self, _: None = None) -> None:
        """Make the tries that are due now, and plan the next one that would succeed."""
        if self.next_retry != (now := self._clock.now):
            return
        self.next_retry = NEVER
        while backlog := self.retries.first(self.accounts, now):
            if backlog.next_try > now:
                self.plan_retry(backlog.next_try)
                return
            self._attempt(backlog)
