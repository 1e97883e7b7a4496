"""Choosing a pod's node, by the quickest way that gives what the plugins would."""

from __future__ import annotations

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import first_error
from sim.scheduler.fastpath.shape_cache import Plans
from sim.scheduler.ties import TieBreaker


class Chooser:
    def __init__(self, cluster: Cluster, plans: Plans, ties: TieBreaker) -> None:
        self._cluster, self._plans, self._ties = cluster, plans, ties
        self._nominations = cluster.part(Nominations)
        self._cursor = 0  # where the next search begins

    def choose(self, pod: Pod, woken: bool) -> tuple[int, Cycle | None]:
        """The row, or -1. There is no cycle if it has a row and no plugin has more to do."""
        shape, ties = pod.shape, self._ties
        fused = self._plans.fused.get(shape.resized_from or shape)
        # The plugins repeat a failure, for its reasons. In a run of failures they go first.
        hopeful = fused is None or fused.expects_room or woken
        if fused and hopeful and ties.random and not self._nominations.row_of:
            row, self._cursor = fused.best(shape, self._cursor, ties.draw)
            if row >= 0:
                return row, None
            hopeful = False
        cycle = Cycle(self._plans.of(pod), pod, self._nominations)
        row = -1 if cycle.prefilter_refusal else self._row_for(cycle, hopeful)
        if fused and not woken:
            fused.expects_room = row >= 0
        return row, cycle

    def _row_for(self, cycle: Cycle, hopeful: bool) -> int:
        if cycle.nominated >= 0 and cycle.passes_on(cycle.nominated):
            return cycle.nominated
        if hopeful and cycle.plan.fused:
            row, self._cursor = cycle.plan.fused.choose(cycle, self._cursor, self._ties)
            if row >= 0:
                return int(row)
        rows, taken = cycle.search(self._cursor)
        if not len(rows) or (cycle.refused and first_error(cycle.refused)):
            return -1
        self._cursor = (self._cursor + taken) % len(self._cluster.order)
        if len(rows) == 1:
            return rows.item(0)
        totals = cycle.add_scores(np.zeros(len(rows), np.int64), rows, cycle.plan.scorers)
        return self._ties.best(rows, totals)
