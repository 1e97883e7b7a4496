"""A pod's node is chosen in the quickest way that gives what the plugins would."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.scheduler.batching import Batch
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import first_error
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.fastpath.scan import best_of_sample
from sim.scheduler.fastpath.shape_cache import CachedShapePlugins, ShapeCache
from sim.scheduler.ties import TieBreaker
from sim.util.arrays import Ints
from sim.util.jit import Postponed

# Compiling the fused kernel takes far longer than a small run spends in plain cycles.
FUSING = Postponed(best_of_sample, uses=2000)


class Chooser:
    """The chooser tries the kernel alone, then the kernel beside plugins, then the plain cycle."""

    def __init__(
        self,
        cluster: Cluster,
        shape_cache: ShapeCache,
        ties: TieBreaker,
        count_failures: Callable[[], int],
    ) -> None:
        self._cluster, self._shape_cache, self._ties = cluster, shape_cache, ties
        self._nominations = cluster.part(Nominations)
        self._fuses = False
        self.cursor = 0  # The next search begins at this place in the search order.
        # A batch serves only the very next attempt, which may be one that the queue accounts for.
        self._batch: Batch | None = None
        self._count_failures, self._failures_before = count_failures, 0

    def choose(self, pod: Pod, is_retry: bool) -> tuple[int, Cycle | None]:
        """Return the chosen node's row, or -1 if there is none, and the cycle.

        There is no cycle if a node was found and no plugin has anything more to do.
        """
        shape, ties = pod.shape, self._ties
        batch, self._batch = self._batch, None
        fused = self._shape_cache.fully_fused.get(shape.resized_from or shape)
        if not self._fuses:
            self._fuses = FUSING.is_due()
        # The kernel gives no reasons, so the plain cycle repeats each of its failures. If the last
        # pod of this shape found no room, a new one probably will not, and so skips the kernel.
        try_kernel = self._fuses and (fused is None or fused.expects_room or is_retry)
        if fused and try_kernel and ties.random and not self._nominations.row_of:
            row, self.cursor = fused.best(shape, self.cursor, ties)
            if row >= 0:
                return row, None
            try_kernel = False
        plugins = self._shape_cache.of(pod)
        cycle = Cycle(plugins, pod, self._nominations)
        row = -1
        if cycle.prefilter_refusal:
            pass
        elif cycle.nominated >= 0 and cycle.passes_on(cycle.nominated):
            row = cycle.nominated
        elif plugins.signature is not None and ties.by_heap:
            row = self._row_in_batch(cycle, plugins, batch)
        else:
            row = self._row_for(cycle, plugins.fused if try_kernel else None)
        if fused and not is_retry:
            fused.expects_room = row >= 0
        return row, cycle

    def skip_to(self, cursor: int) -> None:
        """Go on after attempts that were made elsewhere."""
        self.cursor, self._batch = cursor, None

    def _row_for(self, cycle: Cycle, fused: Fused | None) -> int:
        if fused and fused.kernel_only and self._ties.random and fused.serves(cycle):
            row, self.cursor = fused.best(cycle.pod.shape, self.cursor, self._ties)
            if row >= 0:
                return int(row)
            fused = None
        rows, totals = self._ranking(cycle, fused)
        return self._ties.winner(rows, totals) if len(rows) else -1

    def _row_in_batch(self, cycle: Cycle, plugins: CachedShapePlugins, batch: Batch | None) -> int:
        store, row = self._cluster.store, -1
        failures_before, self._failures_before = self._failures_before, self._count_failures()
        if batch and failures_before == self._failures_before:
            row = batch.choose(cycle, plugins.signature, store.clock.now)
        if row < 0:
            rows, totals = self._ranking(cycle, plugins.fused if self._fuses else None)
            if not len(rows):
                return -1
            rescores = store.release.batch_rescoring
            batch = Batch(cycle, plugins.signature, rows, totals, store.clock.now, rescores)
            row = batch.chosen
        self._batch = batch
        return row

    def _ranking(self, cycle: Cycle, fused: Fused | None) -> tuple[Ints, Ints]:
        """Search and score, and move the cursor. A node that is alone need not be scored."""
        if fused and fused.serves(cycle):
            rows, totals, self.cursor = fused.ranking(cycle, self.cursor)
            if len(rows):
                return rows, totals
        rows, searched = cycle.search(self.cursor)
        if not len(rows) or (cycle.refused and first_error(cycle.refused)):
            return rows[:0], rows[:0]
        self.cursor = (self.cursor + searched) % len(self._cluster.order)
        totals = np.zeros(len(rows), np.int64)
        if len(rows) > 1:
            cycle.add_scores(totals, rows, cycle.plugins.scorers)
        return rows, totals
