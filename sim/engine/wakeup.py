"""Work that is done once, however many changes ask for it."""

from __future__ import annotations

from collections.abc import Callable

from sim.engine.clock import Clock


class Wakeup:
    """A call on the clock that is due at most once at a time.

    Requests that come while the work runs are ignored, so the work must loop until nothing is
    left. With `repeats`, such a request makes another call instead.
    """

    def __init__(
        self, clock: Clock, turn: int, work: Callable[[], None], *, repeats: bool = False
    ) -> None:
        self._clock, self._turn, self._work, self._repeats = clock, turn, work, repeats
        self.due = False

    def request(self, not_before: int = 0) -> None:
        """Have the work done now or at `not_before`, whichever is later, unless it is due."""
        if not self.due:
            self.due = True
            self._clock.at(max(self._clock.now, not_before), self._turn, self._run)

    def _run(self, _: None) -> None:
        if self._repeats:
            self.due = False
            self._work()
        else:
            self._work()
            self.due = False
