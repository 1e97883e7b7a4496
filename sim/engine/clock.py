"""Simulated time: integer nanoseconds on SimPy's event heap."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count, repeat
from typing import Any

import simpy

from sim.objects.values.duration import DEFAULT_ORIGIN, NEVER

# These turns order the calls of one instant. Room is freed before anyone asks for it, and the
# scheduler sees all of the instant's arrivals together.
KUBELET, INPUT, CONTROLLER, ADMISSION, SCHEDULER, RECORDER = range(6)

_SLOT_BITS = 36  # A slot is 2**36 nanoseconds, or about a minute.
# A call holds its time, turn, sequence number, function and argument.
Call = tuple[int, int, int, Callable[[Any], None], Any]


class Clock:
    """The simulated time, and the calls that are due later.

    Calls run in the order of their time, then their turn, and then the order in which they were
    added. Time is cut into slots of about a minute, and SimPy has one event for each slot with
    calls. Only the current slot's calls are on a heap, which is much quicker than one heap with
    the end of every running pod on it.
    """

    def __init__(self) -> None:
        self._env = simpy.Environment(0)
        self._soon: list[Call] = []
        self._slots: dict[int, list[Call]] = {}
        self._horizon = 1 << _SLOT_BITS  # Calls before this time go to `_soon`.
        self._number = count().__next__
        self.origin = DEFAULT_ORIGIN  # This is the date of time 0, in nanoseconds since 1970.
        self.now = 0
        self.stopped_at = -1  # Every call that was due by this time has been made.
        self._until = 0  # The current call of `run` stops at this time.

    def at(
        self, time: int, turn: int, function: Callable[[Any], None], argument: Any = None
    ) -> None:
        """Call `function(argument)` at `time`, which is now or later, in the given turn."""
        call = (time, turn, self._number(), function, argument)
        if time < self._horizon:
            heappush(self._soon, call)
        elif (slot := time >> _SLOT_BITS) in self._slots:
            self._slots[slot].append(call)
        else:
            self._slots[slot] = [call]
            self._env.timeout(slot - self._env.now)

    def run(self, until: int, most: int) -> bool:
        """Make at most `most` calls that are due by `until`. Return True if none was left."""
        self._until = until
        soon, last, all_due = self._soon, until >> _SLOT_BITS, self._horizon <= until
        for _ in repeat(None, most):
            if not soon:
                if self._env.peek() > last:
                    return True
                self._take_slot()
                all_due = self._horizon <= until
            if not all_due and soon[0][0] > until:
                return True
            self.now, _, _, function, argument = heappop(soon)
            function(argument)
        return False

    def stop_at(self, time: int) -> None:
        """Move the clock on to `time`. No call may still be due before it."""
        self.now = max(self.now, time)
        self.stopped_at = time

    @property
    def next(self) -> int:
        """The time of the next call, or NEVER if there is none."""
        if self._soon:
            return self._soon[0][0]
        if not self._slots:
            return NEVER
        return min(self._slots[int(self._env.peek())])[0]

    @property
    def quiet_until(self) -> int:
        """The first time at which a call is due, or at which the caller of `run` may act."""
        return min(self.next, self._until + 1)

    @property
    def idle(self) -> bool:
        return not (self._soon or self._slots)

    def _take_slot(self) -> None:
        """Move the calls of the next slot onto the heap."""
        self._env.step()
        slot = int(self._env.now)
        self._horizon = (slot + 1) << _SLOT_BITS
        self._soon += self._slots.pop(slot)
        heapify(self._soon)
