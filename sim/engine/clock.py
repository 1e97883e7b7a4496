"""Simulated time: integer nanoseconds on SimPy's event heap."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any

import simpy

from sim.objects.duration import DEFAULT_ORIGIN, NEVER, SECOND

# The order of what happens at one instant: room is freed before anyone asks for it, and the
# scheduler sees all of the instant's arrivals together.
KUBELET, INPUT, CONTROLLER, ADMISSION, SCHEDULER, RECORDER = range(6)

_SOON = SECOND
Call = tuple[int, int, int, Callable[[Any], None], Any]  # time, turn, number, function, argument


class _Timeout(simpy.Event):
    """Without the cost of SimPy's own, which is made for a process to wait on."""

    def __init__(self, env: simpy.Environment, callback: Callable[[Any], None], call: Call) -> None:
        self.env = env
        self.callbacks = [callback]
        self._ok = True
        self._value = call


class Clock:
    """Most calls are due within milliseconds. They stay off SimPy's heap, which is large and slow
    with every running pod's end on it, and a later call joins them when its time has come."""

    def __init__(self) -> None:
        self._env = simpy.Environment(0)
        self._soon: list[Call] = []
        self._later: Any = self._env.peek()  # when SimPy's next event is
        self._number = count().__next__
        self.origin = DEFAULT_ORIGIN  # the date of time 0, in nanoseconds since 1970
        self.now = 0

    def at(
        self, time: int, turn: int, function: Callable[[Any], None], argument: Any = None
    ) -> None:
        """Call `function(argument)` at `time`, which is now or later."""
        call = (time, turn, self._number(), function, argument)
        if time - self.now < _SOON:
            heappush(self._soon, call)
            return
        env = self._env
        env.schedule(_Timeout(env, self._come_due, call), delay=time - env.now)
        if time < self._later:
            self._later = time

    def run(self, until: int, most: int) -> bool:
        """Do at most `most` things that are due by `until`, and return whether that was all."""
        soon, env = self._soon, self._env
        for _ in range(most):
            while self._later <= until and (not soon or self._later <= soon[0][0]):
                env.step()
                self._later = env.peek()
            if not soon or soon[0][0] > until:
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
        return int(min(self._soon[0][0] if self._soon else NEVER, self._later))

    @property
    def idle(self) -> bool:
        return not self._soon and self._later > NEVER

    def _come_due(self, timeout: _Timeout) -> None:
        heappush(self._soon, timeout._value)
