"""Simulated time: integer nanoseconds on SimPy's event heap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import EventPriority

from sim.objects.duration import DEFAULT_ORIGIN

# The order of what happens at one instant: room is freed before anyone asks for it, and the
# scheduler sees all of the instant's arrivals together.
KUBELET, INPUT, CONTROLLER, SCHEDULER, _LAST = (EventPriority(turn) for turn in range(5))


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

    def run(self, until: int) -> None:
        """Do everything that is due up to and at `until`, and stop there."""
        self.at(until, _LAST, lambda _: None)
        self.run_while_due(until)

    def run_while_due(self, until: int, most: int = -1) -> bool:
        """Do at most `most` things that are due by `until`; return whether all were done."""
        peek, step = self._env.peek, self._env.step
        while most and (time := peek()) <= until:
            self.now = time  # type: ignore[assignment]
            step()
            most -= 1
        return peek() > until
