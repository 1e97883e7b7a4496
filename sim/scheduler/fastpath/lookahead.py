"""One kernel places a long run of plain pods ahead of the clock, for as long as each finds room.

It chooses with the fused cycle's kernel, on a copy of the columns. The pods must have no topology
rules, since those would need live counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from sim.cluster.search_order_columns import SearchOrderColumns
from sim.cluster.state import Cluster, add_request
from sim.objects.pods.shape import Shape
from sim.objects.settings import Latency
from sim.objects.values.duration import NEVER
from sim.scheduler.fastpath.choosing import Chooser
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.fastpath.scan import best_of_sample
from sim.scheduler.fastpath.shape_cache import ShapeCache
from sim.scheduler.ties import TieBreaker
from sim.util.arrays import Floats, Ints, Mask
from sim.util.jit import kernel

_TABLE, _TABLE_LENGTH, _PRIORITY = range(3)  # These are the columns for each shape.


class Arrivals(NamedTuple):
    """These columns have an entry for each of some pods, in the order of their arrival."""

    time: Ints
    run_time: Ints
    shape: Ints  # This is an index into a list of shapes.


class Bindings(NamedTuple):
    """These columns have an entry for each binding, in the order of time."""

    time: Ints
    pod: Ints  # This is an index into the arrivals.
    row: Ints


class Lookahead:
    """This class decides on pods for an idle scheduler. Its caller must record the bindings."""

    def __init__(
        self,
        cluster: Cluster,
        cache: ShapeCache,
        chooser: Chooser,
        ties: TieBreaker,
        latency: Latency,
    ) -> None:
        self._cluster, self._cache, self._chooser = cluster, cache, chooser
        self._ties, self._latency = ties, latency

    def fused_for(self, shape: Shape) -> Fused | None:
        """Return the shape's fused cycle, or None if `bind` cannot place such pods."""
        takes_one_cycle = 0 < self._latency.cycle == self._latency.of_cycle(shape)
        if not (self._ties.random and takes_one_cycle) or shape.spec.scheduling_group:
            return None
        fused = self._cache.fully_fused_for(shape)
        if fused is None or fused.has_rules or self._cluster.footprints[shape].trackers:
            return None
        return fused

    def bind(self, arrivals: Arrivals, shapes: Sequence[tuple[Shape, Fused]]) -> Bindings:
        """Return the bindings of the first pods, and move the cursor and the tie-breaks on.

        The last binding comes before the next pod arrives, and before anything else is due.
        """
        cluster, ties, latency, pods = self._cluster, self._ties, self._latency, len(arrivals.time)
        tables = {fused: fused.tables for _, fused in shapes}
        number = {fused: at for at, fused in enumerate(tables)}
        of_shape = [(number[f], len(tables[f][0]), shape.priority) for shape, f in shapes]
        longest = max(len(args) for args, _ in tables.values())
        args = np.array([np.resize(each, (longest, each.shape[1])) for each, _ in tables.values()])
        vectors = np.array([cluster.footprints[shape].vector for shape, _ in shapes])
        columns, bindings = cluster.part(SearchOrderColumns), np.empty((3, pods), np.int64)
        count, self._chooser.cursor = _bind_ahead(
            bindings, *arrivals, np.array(of_shape), vectors, args,
            np.array([index for _, index in tables.values()]), ties.coming(pods), ties.by_heap,
            self._chooser.cursor, int(latency.cycle), int(latency.binding),
            cluster.store.clock.quiet_until, columns.cells.copy(), columns.scratch,
            cluster.allocatable, cluster.requested.copy(), cluster.stale.copy(),
        )  # fmt: skip
        for _ in range(count):
            ties.decided()
        return Bindings(*bindings[:, :count])


@kernel
def _bind_ahead(
    bindings: Ints, arrival: Ints, run_time: Ints, shape: Ints, of_shape: Ints, vectors: Ints,
    args: Ints, indexes: Ints, draws: Floats, by_heap: bool, cursor: int,
    cycle_time: int, binding_time: int, limit: int,
    cells: Floats, scratch: Ints, allocatable: Ints, used: Ints, stale: Mask,
) -> tuple[int, int]:  # fmt: skip
    """Fill `bindings`. Return their number and the cursor when the scheduler was last idle."""
    # Each list starts with an entry that sorts last, which also tells numba its type.
    waiting, running = [(NEVER, NEVER)], [(NEVER, NEVER)]
    nobody_nominated = np.empty((0, 0), np.int64)
    idle, arrived, now = (0, cursor), 0, arrival[0]
    for done in range(len(arrival)):
        if done == arrived:
            now = max(now, arrival[arrived])
        while arrived < len(arrival) and arrival[arrived] <= now:
            heappush(waiting, (-of_shape[shape[arrived], _PRIORITY], arrived))
            arrived += 1
        while running[0][0] <= now:
            left = heappop(running)[1]
            add_request(used, stale, bindings[2, left], vectors[shape[bindings[1, left]]], -1)
        pod = heappop(waiting)[1]
        vector, table = vectors[shape[pod]], of_shape[shape[pod], _TABLE]
        row, cursor = best_of_sample(
            cursor, draws[done], by_heap, args[table][: of_shape[shape[pod], _TABLE_LENGTH]],
            vector, nobody_nominated, cells, scratch, indexes[table], allocatable, used, stale,
        )  # fmt: skip
        now += cycle_time
        bound = now + binding_time
        if row < 0 or bound >= limit:
            break
        add_request(used, stale, row, vector, 1)
        bindings[0, done], bindings[1, done], bindings[2, done] = bound, pod, row
        if run_time[pod] != NEVER:
            heappush(running, (bound + run_time[pod], done))
        # Nothing is known of the pod after the last, so the run cannot end with the last.
        if done + 1 == arrived < len(arrival) and arrival[arrived] > bound:
            idle = (done + 1, cursor)
    return idle
