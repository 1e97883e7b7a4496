"""A periodic loop that sleeps while nothing changes and no timer is due."""

from __future__ import annotations

from collections.abc import Callable

from sim.engine.clock import RECORDER, Clock
from sim.objects.values.duration import NEVER


class Loop:
    """Work that a real program does every `interval`, done only in the turns that are asked for.

    It comes after the schedulers of its instant. Only the earliest request is kept, so each turn
    must ask again for the timers that are still running.
    """

    def __init__(self, clock: Clock, interval: int, work: Callable[[], None]) -> None:
        self.interval = interval
        self._clock, self._work = clock, work
        self._last = NEVER  # This is when the work was last done.
        self._began = clock.now
        self._due = NEVER

    def request(self, not_before: int = 0) -> None:
        """Have the work done in the first regular turn from now on, or from `not_before` on."""
        time = max(self._clock.now, not_before)
        if time < self._due:
            wait = (self._began - time) % self.interval
            self._plan(time + (wait or self.interval * (time == self._last)))

    def run_now(self, delay: int = 0) -> None:
        """Have the work done now, or after a delay. The regular turns then count from there."""
        self._plan(self._clock.now + delay)

    def _plan(self, time: int) -> None:
        if time < self._due:
            self._due = time
            self._clock.at(time, RECORDER, self._run)

    def _run(self, _: None) -> None:
        if self._due == self._clock.now:
            self._due, self._began, self._last = NEVER, self._due, self._due
            self._work()
