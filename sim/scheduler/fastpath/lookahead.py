"""One kernel places a long run of plain pods ahead of the clock, for as long as each finds room.

It chooses with the fused cycle's kernel, on a copy of the columns. The pods must have no topology
rules, since those would need live counts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

import numpy as np

from sim.cluster.search_order_columns import SearchOrderColumns
from sim.cluster.state import Cluster, add_request
from sim.objects.pods.pod import Pod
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

FEWEST_PODS = 1000  # Fewer would not repay the compiling of one more kernel.
MOST_SHAPES = 1024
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
        # The kubelet says whether such a pod is ready once it is bound, and runs to its end.
        self.only_runs: Callable[[Shape], bool] = lambda shape: False

    def fused_for(self, shape: Shape) -> Fused | None:
        """Return the shape's fused cycle, or None if the kernel cannot place such pods."""
        takes_one_cycle = 0 < self._latency.cycle == self._latency.of_cycle(shape)
        if not (self._ties.random and takes_one_cycle and self.only_runs(shape)):
            return None
        if shape.spec.scheduling_group:
            return None
        fused = self._cache.fully_fused_for(shape)
        if fused is None or fused.has_rules or self._cluster.footprints[shape].trackers:
            return None
        return fused

    def bind(self, arrivals: Arrivals, shapes: Sequence[tuple[Shape, Fused]]) -> Bindings:
        """Return the bindings of the first pods, and move the cursor and the tie-breaks on.

        The last binding comes before the next pod arrives, and before anything else is due.
        """
        return self._run(arrivals, shapes, self._cluster.store.clock.quiet_until, True)

    def rows_for(self, pods: Iterable[Pod]) -> list[int]:
        """Return the nodes of the first pods, if they are tried in this order from now on.

        The last is bound before any of them can finish, and before anything else is due. The
        cursor and the tie-breaks move on.
        """
        clock, cycle = self._cluster.store.clock, self._latency.cycle
        numbers: dict[Shape, int] = {}
        shapes: list[tuple[Shape, Fused]] = []
        of_pod, limit, shortest = [], clock.quiet_until, NEVER
        for pod in islice(pods, (limit - clock.now) // max(cycle, 1)):
            if pod.initial or pod.gang:
                break
            if (shape := pod.shape) not in numbers:
                if len(shapes) == MOST_SHAPES or (fused := self.fused_for(shape)) is None:
                    break
                numbers[shape] = len(shapes)
                shapes.append((shape, fused))
            of_pod.append(numbers[shape])
            if pod.run_time < shortest:
                shortest = pod.run_time
        if len(of_pod) < FEWEST_PODS:
            return []
        turns = clock.now + cycle * np.arange(len(of_pod))
        arrivals = Arrivals(turns, np.full(len(turns), NEVER), np.array(of_pod))
        bindings = self._run(arrivals, shapes, min(limit, clock.now + shortest), False)
        rows: list[int] = bindings.row.tolist()
        return rows

    def _run(
        self, arrivals: Arrivals, shapes: Sequence[tuple[Shape, Fused]], limit: int, ends_idle: bool
    ) -> Bindings:
        cluster, ties, latency, pods = self._cluster, self._ties, self._latency, len(arrivals.time)
        tables = {fused: fused.tables for _, fused in shapes}
        number = {fused: at for at, fused in enumerate(tables)}
        of_shape = [(number[f], len(tables[f][0]), shape.priority) for shape, f in shapes]
        longest = max(len(args) for args, _ in tables.values())
        args = np.array([np.resize(each, (longest, each.shape[1])) for each, _ in tables.values()])
        vectors = np.array([cluster.footprints[shape].vector for shape, _ in shapes])
        columns, bindings = cluster.part(SearchOrderColumns), np.empty((3, pods), np.int64)
        count, cursor = _bind_ahead(
            bindings, *arrivals, np.array(of_shape), vectors, args,
            np.array([index for _, index in tables.values()]), ties.coming(pods), ties.by_heap,
            self._chooser.cursor, int(latency.cycle), int(latency.binding),
            limit, ends_idle, columns.cells.copy(), columns.scratch,
            cluster.allocatable, cluster.requested.copy(), cluster.stale.copy(),
        )  # fmt: skip
        if count:
            self._chooser.skip_to(cursor)
        for _ in range(count):
            ties.decided()
        return Bindings(*bindings[:, :count])


@kernel
def _bind_ahead(
    bindings: Ints, arrival: Ints, run_time: Ints, shape: Ints, of_shape: Ints, vectors: Ints,
    args: Ints, indexes: Ints, draws: Floats, by_heap: bool, cursor: int,
    cycle_time: int, binding_time: int, limit: int, ends_idle: bool,
    cells: Floats, scratch: Ints, allocatable: Ints, used: Ints, stale: Mask,
) -> tuple[int, int]:  # fmt: skip
    """Fill `bindings`. Return their number and the cursor at the last place where it may end."""
    # Each list starts with an entry that sorts last, which also tells numba its type.
    waiting, running = [(NEVER, NEVER)], [(NEVER, NEVER)]
    nobody_nominated = np.empty((0, 0), np.int64)
    end, arrived, now = (0, cursor), 0, arrival[0]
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
        # Nothing is known of the pod after the last, so the scheduler may not be idle then.
        if not ends_idle or (done + 1 == arrived < len(arrival) and arrival[arrived] > bound):
            end = (done + 1, cursor)
    return end
