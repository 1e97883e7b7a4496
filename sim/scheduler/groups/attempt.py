"""One pass over a group's waiting pods, in which each sees those before it on their nodes.

It follows `pkg/scheduler/schedule_one_podgroup.go`.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.scheduler.binding import Binder
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.fastpath.choosing import Chooser
from sim.scheduler.fastpath.shape_cache import ShapeCache
from sim.scheduler.ties import TieBreaker


class Attempt(NamedTuple):
    """What a pass found. If too few pods fit, none has a row."""

    rows: dict[Pod, int]
    tried: int  # So many pods had a cycle.
    cause: str  # This and the message are those of the first pod that found no node.
    message: str


class GroupPlacer:
    """The placer puts pods on nodes on trial, and always takes them off again."""

    def __init__(
        self,
        cluster: Cluster,
        binder: Binder,
        shape_cache: ShapeCache,
        ties: TieBreaker,
        chooser: Chooser,
    ) -> None:
        self.cluster, self.nominations = cluster, cluster.part(Nominations)
        self._binder, self._ties, self._chooser = binder, ties, chooser
        self.plugins_for = shape_cache.of

    @property
    def holding(self) -> int:
        """A count that grows whenever a pod is assumed or nominated, which is no event."""
        return 2 * len(self._binder.in_flight) + len(self.nominations.row_of)

    def cycle(self, pod: Pod) -> Cycle:
        return Cycle(self.plugins_for(pod), pod, self.nominations)

    def attempt(self, pods: Sequence[Pod], needed: int) -> Attempt:
        """Try the pods in turn, with no backtracking, until `needed` are out of reach.

        An attempt that fails changes no later choice.
        """
        draw, cursor = self._ties.draw, self._chooser.cursor
        attempt = self._place(pods, needed)
        if attempt.rows:
            self._ties.decided()
        else:
            self._ties.draw, self._chooser.cursor = draw, cursor
        return attempt

    def _place(self, pods: Sequence[Pod], needed: int) -> Attempt:
        rows: dict[Pod, int] = {}
        cause = message = ""
        next_draw = random.Random(self._ties.draw).random
        with self._trial() as reserve:
            for tried, pod in enumerate(pods, 1):
                row, cycle = self._chooser.choose(pod, True)
                if row >= 0 and reserve(cycle or self.cycle(pod), row):
                    rows[pod] = row
                    self._ties.draw = next_draw()
                    continue
                if not cause and cycle and row < 0:
                    diagnosis = Diagnosis(cycle, self._ties)
                    cause, message = diagnosis.cause, diagnosis.filter_message
                cause = cause or "a Reserve plugin refused a pod of its group"
                if len(rows) + len(pods) - tried < needed:
                    progress = f"only {len(rows):,} of the {needed:,} pods that its group needs fit"
                    return Attempt(
                        {}, tried, cause, f"{progress}; for the next, {message or cause}"
                    )
        return Attempt(rows, len(pods), cause, message or cause)

    def still_fit(self, rows: dict[Pod, int]) -> bool:
        """Return whether each pod passes the filters on its row, with those before it there."""
        with self._trial() as reserve:
            for pod, row in rows.items():
                cycle = self.cycle(pod)
                if cycle.prefilter_refusal or not (cycle.passes_on(row) and reserve(cycle, row)):
                    return False
        return True

    @contextmanager
    def _trial(self) -> Iterator[Callable[[Cycle, int], bool]]:
        """Give a function that reserves a node for a pod until the end of the `with` block."""
        reserved: list[Cycle] = []

        def reserve(cycle: Cycle, row: int) -> bool:
            if not self._binder.reserve(cycle, row):
                return False
            reserved.append(cycle)
            if cycle.nominated >= 0:  # Otherwise the pod would count twice.
                self.nominations.remove(cycle.pod)
            return True

        try:
            yield reserve
        finally:
            for cycle in reversed(reserved):
                self._binder.release(cycle.pod)
                if cycle.nominated >= 0:
                    self.nominations.add(cycle.pod, cycle.nominated)
