"""Simulated time: integer nanoseconds on SimPy's event heap."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count, repeat
from typing import Any

import simpy

from sim.objects.values.duration import DEFAULT_ORIGIN, NEVER

# The order of what happens at one instant: room is freed before anyone asks for it, and the
# scheduler sees all of the instant's arrivals together.
KUBELET, INPUT, CONTROLLER, ADMISSION, SCHEDULER, RECORDER = range(6)

_SLOT_BITS = 30  # about a second
Call = tuple[int, int, int, Callable[[Any], None], Any]  # time, turn, number, function, argument


class Clock:
    """SimPy has one event for each second in which calls are due. The calls of the present second
    are on a small heap, which is quick where one with every running pod's end on it is not."""

    def __init__(self) -> None:
        self._env = simpy.Environment(0)
        self._soon: list[Call] = []
        self._slots: dict[int, list[Call]] = {}
        self._horizon = 1 << _SLOT_BITS  # calls before this go to `_soon`
        self._number = count().__next__
        self.origin = DEFAULT_ORIGIN  # the date of time 0, in nanoseconds since 1970
        self.now = 0

    def at(
        self, time: int, turn: int, function: Callable[[Any], None], argument: Any = None
    ) -> None:
        """Call `function(argument)` at `time`, which is now or later."""
        call = (time, turn, self._number(), function, argument)
        if time < self._horizon:
            heappush(self._soon, call)
        elif (slot := time >> _SLOT_BITS) in self._slots:
            self._slots[slot].append(call)
        else:
            self._slots[slot] = [call]
            self._env.timeout(slot - self._env.now)

    def run(self, until: int, most: int) -> bool:
        """Do at most `most` things that are due by `until`, and return whether that was all."""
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
        """Move on to a time by which nothing is due any more."""
        self.now = max(self.now, time)

    @property
    def next(self) -> int:
        """When something is due next."""
        if self._soon or not self._slots:
            return self._soon[0][0] if self._soon else NEVER
        return min(self._slots[int(self._env.peek())])[0]

    @property
    def idle(self) -> bool:
        return not (self._soon or self._slots)

    def _take_slot(self) -> None:
        self._env.step()
        slot = int(self._env.now)
        self._horizon = (slot + 1) << _SLOT_BITS
        self._soon += self._slots.pop(slot)
        heapify(self._soon)
