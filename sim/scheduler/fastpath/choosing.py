"""A pod's node is chosen in the quickest way that gives what the plugins would."""

from __future__ import annotations

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import first_error
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.fastpath.shape_cache import ShapeCache
from sim.scheduler.ties import TieBreaker


class Chooser:
    """The chooser tries the kernel alone, then the kernel beside plugins, then the plain cycle."""

    def __init__(self, cluster: Cluster, shape_cache: ShapeCache, ties: TieBreaker) -> None:
        self._cluster, self._shape_cache, self._ties = cluster, shape_cache, ties
        self._nominations = cluster.part(Nominations)
        self._cursor = 0  # The next search begins at this place in the search order.

    def choose(self, pod: Pod, is_retry: bool) -> tuple[int, Cycle | None]:
        """Return the chosen node's row, or -1 if there is none, and the cycle.

        There is no cycle if a node was found and no plugin has anything more to do.
        """
        shape, ties = pod.shape, self._ties
        fused = self._shape_cache.fully_fused.get(shape.resized_from or shape)
        # The kernel gives no reasons, so the plain cycle repeats each of its failures. If the last
        # pod of this shape found no room, a new one probably will not, and so skips the kernel.
        try_kernel = fused is None or fused.expects_room or is_retry
        if fused and try_kernel and ties.random and not self._nominations.row_of:
            row, self._cursor = fused.best(shape, self._cursor, ties.draw)
            if row >= 0:
                return row, None
            try_kernel = False
        plugins = self._shape_cache.of(pod)
        cycle = Cycle(plugins, pod, self._nominations)
        row = -1
        if not cycle.prefilter_refusal:
            row = self._row_for(cycle, plugins.fused if try_kernel else None)
        if fused and not is_retry:
            fused.expects_room = row >= 0
        return row, cycle

    def _row_for(self, cycle: Cycle, fused: Fused | None) -> int:
        if cycle.nominated >= 0 and cycle.passes_on(cycle.nominated):
            return cycle.nominated
        if fused:
            row, self._cursor = fused.choose(cycle, self._cursor, self._ties)
            if row >= 0:
                return int(row)
        rows, searched = cycle.search(self._cursor)
        if not len(rows) or (cycle.refused and first_error(cycle.refused)):
            return -1
        self._cursor = (self._cursor + searched) % len(self._cluster.order)
        if len(rows) == 1:
            return rows.item(0)
        totals = cycle.add_scores(np.zeros(len(rows), np.int64), rows, cycle.plugins.scorers)
        return self._ties.best(rows, totals)
