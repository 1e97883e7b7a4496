"""The order in which things reached the scheduler.

A pod's node is decided some time before its binding lands in the API server, and bindings are
sent in parallel. So a binding or a change that landed first may have come later for the
scheduler.
"""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.duration import SECOND
from sim.studies.audit.steps import Binding, Step

_LONGEST_BINDING = 5 * SECOND  # A binding is taken to land at most this long after its decision.
# For bindings this close together, the scheduler's queue tells the order better than the landing.
_AT_ONCE = SECOND // 10
_LOOK_AHEAD = 32  # So many of the coming bindings may be taken early.


class StepQueue:
    """The steps that are still to be taken, in the order in which they landed."""

    def __init__(self, steps: list[tuple[float, Step]]) -> None:
        self._steps = steps
        self._bindings = iter([step for _, step in steps if isinstance(step, Binding)])
        self._coming: dict[Binding, None] = {}
        self._taken_early: set[Binding] = set()

    def __iter__(self) -> Iterator[tuple[float, Step]]:
        for position, step in self._steps:
            if isinstance(step, Binding) and step in self._taken_early:
                self._taken_early.remove(step)
            else:
                yield position, step

    def possible(self, position: float, step: Step) -> list[Binding]:
        """List the decisions that may have been made by this step, the likeliest first."""
        while len(self._coming) < _LOOK_AHEAD and (coming := next(self._bindings, None)):
            self._coming[coming] = None
        latest = step.time + _LONGEST_BINDING
        possible = [
            each
            for each in self._coming
            if each is step or (each.after < position and each.time <= latest)
        ]
        soon = step.time + _AT_ONCE
        return sorted(
            possible, key=lambda each: (max(each.time, soon), -each.priority, each.arrived)
        )

    def take(self, binding: Binding, early: bool) -> None:
        """Mark a binding as made. One that is made early is skipped when its turn comes."""
        del self._coming[binding]
        if early:
            self._taken_early.add(binding)
