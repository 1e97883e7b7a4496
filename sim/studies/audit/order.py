"""The order in which things reached the scheduler.

A pod is decided some time before its binding lands, and bindings are sent in parallel. So other
bindings and changes that land first may have come later for the scheduler.
"""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.duration import SECOND
from sim.studies.audit.steps import Binding, Step

_LONGEST_CROSSING = 5 * SECOND
_AT_ONCE = SECOND // 10  # of bindings this close, the queue tells the order better than the landing
_REACH = 32  # bindings


class Agenda:
    """The steps that are still to be taken, in the order in which they landed."""

    def __init__(self, steps: list[tuple[float, Step]]) -> None:
        self._steps = steps
        self._bindings = iter([step for _, step in steps if isinstance(step, Binding)])
        self._near: dict[Binding, None] = {}
        self._taken: set[Binding] = set()  # ahead of their turn

    def __iter__(self) -> Iterator[tuple[float, Step]]:
        for place, step in self._steps:
            if isinstance(step, Binding) and step in self._taken:
                self._taken.remove(step)
            else:
                yield place, step

    def possible(self, place: float, step: Step) -> list[Binding]:
        """The decisions that may have been made by this step, the likeliest first."""
        while len(self._near) < _REACH and (coming := next(self._bindings, None)):
            self._near[coming] = None
        latest = step.time + _LONGEST_CROSSING
        found = [
            each
            for each in self._near
            if each is step or (each.after < place and each.time <= latest)
        ]
        soon = step.time + _AT_ONCE
        return sorted(found, key=lambda each: (max(each.time, soon), -each.priority, each.arrived))

    def take(self, binding: Binding, early: bool) -> None:
        del self._near[binding]
        if early:
            self._taken.add(binding)
