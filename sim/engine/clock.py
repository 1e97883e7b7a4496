"""Simulated time: integer nanoseconds on SimPy's event heap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import EventPriority

from sim.objects.duration import DEFAULT_ORIGIN, NEVER

# The order of what happens at one instant: room is freed before anyone asks for it, and the
# scheduler sees all of the instant's arrivals together.
KUBELET, INPUT, CONTROLLER, ADMISSION, SCHEDULER, RECORDER, _LAST = map(EventPriority, range(7))


class _Call(simpy.Event):
    """A timeout that calls one function, without the cost of a process."""

    def __init__(
        self, env: simpy.Environment, function: Callable[[Any], None], argument: Any
    ) -> None:
        self.env = env
        self.callbacks = [_fire]
        self._ok = True
        self._value = (function, argument)


def _fire(call: _Call) -> None:
    function, argument = call._value
    function(argument)


class Clock:
    def __init__(self) -> None:
        self._env = simpy.Environment(0)
        self.origin = DEFAULT_ORIGIN  # the date of time 0, in nanoseconds since 1970
        self.now = 0

    def at(
        self, time: int, turn: EventPriority, function: Callable[[Any], None], argument: Any = None
    ) -> None:
        """Call `function(argument)` at `time`, which is now or later."""
        env = self._env
        env.schedule(_Call(env, function, argument), turn, time - self.now)

    def run(self, until: int, most: int) -> bool:
        """Do at most `most` things that are due by `until`, and return whether that was all."""
        peek, step = self._env.peek, self._env.step
        for _ in range(most):
            time: Any = peek()
            if time > until:
                return True
            self.now = time
            step()
        return False

    def stop_at(self, time: int) -> None:
        """Move on to a time by which nothing is due any more."""
        if time > self.now:
            self.at(time, _LAST, lambda _: None)
            self.run(time, 1)

    @property
    def next(self) -> int:
        """When something is due next."""
        return int(min(self._env.peek(), NEVER))

    @property
    def idle(self) -> bool:
        return self._env.peek() > NEVER
