"""The fused cycle lets one kernel do the work of the resource, spread and affinity plugins.

It chooses the node that `Cycle` would. It keeps no reasons, so `Cycle` repeats an attempt that
fails here.
"""

from __future__ import annotations

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.search_order_columns import SearchOrderColumns
from sim.engine.plugins import is_trusted
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import first_error
from sim.scheduler.fastpath import kernel_args
from sim.scheduler.fastpath.scan import FOUND, TOTALS, best_of_sample, find_rows, score_rows
from sim.scheduler.framework.shape_plugins import Refused, ShapePlugins
from sim.scheduler.plugins.existing_pod_terms import ExistingPodTerms
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.pod_topology_spread import PodTopologySpread
from sim.scheduler.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from sim.scheduler.plugins.resources.node_resources_fit import EXACT_SIZE, NodeResourcesFit
from sim.scheduler.ties import TieBreaker
from sim.util.arrays import Ints

_EXACT_AMOUNT = 2**52  # Floats hold every whole number up to twice this.
_KERNEL_FILTERS = (NodeResourcesFit, PodTopologySpread, InterPodAffinity)
_KERNEL_SCORERS = (*_KERNEL_FILTERS, NodeResourcesBalancedAllocation)


class Fused:
    """`Fused` is the fused cycle for pods that differ only in how much they request.

    The amounts come from each pod's footprint. Plugins that the kernel does not cover run beside
    it, on the nodes that it passes.
    """

    def __init__(self, plugins: ShapePlugins, shape: Shape, columns: SearchOrderColumns) -> None:
        cluster = self._cluster = plugins.cluster
        self._plugins, self._priority, self._columns = plugins, shape.priority, columns
        self._nominations, self._index = cluster.part(Nominations), plugins.candidates.index
        self.expects_room = True  # This says whether the last new pod found a node.
        self._size = len(plugins.candidates.base)
        self._wanted = plugins.profile.nodes_to_find(self._size)
        self._filters = {type(step.handle.plugin): step.handle for step in plugins.filters}
        self._scorers = {type(step.handle.plugin): step.handle for step in plugins.scorers}
        fit = self._filters[NodeResourcesFit]
        assert isinstance(fit.plugin, NodeResourcesFit)
        self._most_allocated = fit.plugin.most
        if fit.plugin.curve is not None:
            self._scorers.pop(NodeResourcesFit, None)
        self._may_err = any(step.handle.may_err for step in plugins.filters)
        self._kernel_filters = [fit]
        # A filter that can err must see the nodes that later ones would refuse.
        if not self._may_err:
            for handle, _ in plugins.pre_filters:
                if type(handle.plugin) in _KERNEL_FILTERS:
                    self._kernel_filters.append(handle)
        kernel_scorers = [self._scorers.get(plugin) for plugin in _KERNEL_SCORERS]
        self._other_scorers = [
            step for step in plugins.scorers if step.handle not in kernel_scorers
        ]
        self.kernel_only = not self._other_scorers and all(
            step.handle in self._kernel_filters for step in plugins.filters + plugins.pre_filters
        )
        # This holds if no plugin has to be called at all, from the queue to the binding.
        self.needs_no_plugin = (
            self.kernel_only and plugins.binds_without_plugins and not plugins.steps["preEnqueue"]
        )
        has_affinity = InterPodAffinity in self._filters or InterPodAffinity in self._scorers
        self._existing_terms = cluster.part(ExistingPodTerms) if has_affinity else None
        self._write_args()

    @classmethod
    def of(cls, plugins: ShapePlugins, shape: Shape) -> Fused | None:
        """Return the fused cycle for the shape, or None if it might differ from the plain one."""
        filters = [step.handle.plugin for step in plugins.filters]
        # A user's filter could notice that it is asked twice, or about other nodes.
        if NodeResourcesFit not in map(type, filters) or not all(map(is_trusted, filters)):
            return None
        if (
            plugins.narrowed_by
            or plugins.cluster.needs_devices(shape)
            or not len(plugins.candidates.rows)
        ):
            return None
        # Such a pod is scored by other amounts than those in its footprint.
        if shape.spec.resources.requests or PODS in shape.requests:
            return None
        columns = plugins.cluster.part(SearchOrderColumns)
        columns.refresh()
        return cls(plugins, shape, columns) if max(columns.largest) < _EXACT_AMOUNT else None

    @property
    def has_rules(self) -> bool:
        """Whether the kernel reads live counts of pods, for spread or for affinity."""
        if self._existing_terms and self._existing_terms.version != self._terms_version:
            self._write_args()
        return len(self._args.cells) > self._args.cells.item(0, kernel_args.FILTERS)

    @property
    def tables(self) -> tuple[Ints, Ints]:
        """The kernel's `args` and `index`."""
        return self._args.cells, self._index

    def best(self, shape: Shape, cursor: int, ties: TieBreaker) -> tuple[int, int]:
        """Choose a node when the kernel covers every filter and score.

        Return the row, or -1 if no node passes, and the cursor for the next search.
        """
        if self._existing_terms and self._existing_terms.version != self._terms_version:
            self._write_args()
        cluster, columns = self._cluster, self._columns
        return best_of_sample(
            cursor, ties.draw, ties.by_heap, self._args.cells, cluster.footprints[shape].vector,
            self._nominations.table, columns.cells, columns.scratch, self._index,
            cluster.allocatable, cluster.requested, cluster.stale,
        )  # fmt: skip

    def serves(self, cycle: Cycle) -> bool:
        """Return whether the kernel sees the nodes as this cycle does."""
        if cycle.nominated >= 0 or cycle.candidates is not cycle.plugins.candidates:
            return False
        # Nominated pods take room in the kernel, but do not count for the other filters there.
        return not (len(cycle.filters) > 1 and self._nominations.row_of and cycle.nominated_pods)

    def ranking(self, cycle: Cycle, cursor: int) -> tuple[Ints, Ints, int]:
        """Search and score when some plugins may run outside the kernel.

        Return the rows, their totals and the cursor for the next search. With no rows, the plain
        cycle must run.
        """
        if self._existing_terms and self._existing_terms.version != self._terms_version:
            self._write_args()
        cluster = self._cluster
        rows, searched = self._search(cycle, cursor % self._size)
        if not len(rows):
            return rows, rows, cursor
        cursor = (cursor + searched) % self._size
        if len(rows) == 1:
            return rows, rows, cursor
        cells, scratch = self._columns.cells, self._columns.scratch
        score_rows(
            rows, self._args.cells, cells, scratch, self._index,
            cluster.allocatable, cluster.requested,
        )  # fmt: skip
        totals = scratch[TOTALS, : len(rows)]
        if self._other_scorers:
            cycle.add_scores(totals, rows, self._other_scorers)
        return rows, totals, cursor

    def _search(self, cycle: Cycle, place: int) -> tuple[Ints, int]:
        """Do as `Cycle.search`. The other filters see only the nodes that the kernel passes."""
        filters = [step for step in cycle.filters if step.handle not in self._kernel_filters]
        size, wanted, plugins, cluster = self._size, self._wanted, cycle.plugins, self._cluster
        columns, vector = self._columns, cluster.footprints[cycle.pod.shape].vector
        refused: list[Refused] = []
        feasible, searched, offered, chunk = None, 0, 0, max(plugins.chunk, wanted + 1)
        while searched < size and (feasible is None or len(feasible) <= wanted):
            count, searched = find_rows(
                place, searched, chunk, self._args.cells, vector, self._nominations.table,
                columns.cells, columns.scratch, self._index, cluster.requested, cluster.stale,
            )  # fmt: skip
            rows, offered = columns.scratch[FOUND, :count].copy(), offered + count
            if filters:
                rows = cycle.filter(rows, None, refused, filters)
            feasible = rows if feasible is None else np.concatenate([feasible, rows])
            chunk *= 2
        assert feasible is not None
        if self._may_err and first_error(refused):
            return feasible[:0], 0
        # Looking at too many nodes costs less than looking twice, so the guess shrinks slowly.
        enough = offered * (wanted + 1) // max(len(feasible), 1) + 8 if refused else 0
        plugins.chunk = max(enough, plugins.chunk * 7 // 8)
        if len(feasible) <= wanted:
            return feasible, size
        return feasible[:wanted], (
            plugins.candidates.place_of(feasible.item(wanted)) - place
        ) % size

    def _write_args(self) -> None:
        """Make the kernel's table. It is made anew when other pods' affinity terms change."""
        states, scorers = self._plugins.states, self._scorers
        self._terms_version = self._existing_terms.version if self._existing_terms else 0
        filters: list[kernel_args.Rule] = []
        for handle in self._kernel_filters[1:]:
            if handle not in self._filters.values():
                continue  # The configuration runs it at PreFilter, but not at Filter.
            if isinstance(handle.plugin, InterPodAffinity):
                handle.plugin.catch_up(states[handle.index])
                filters += kernel_args.affinity_filters(states[handle.index])
            else:
                filters += kernel_args.spread_filters(states[handle.index])

        scores: list[kernel_args.Rule] = []
        spread, affinity = scorers.get(PodTopologySpread), scorers.get(InterPodAffinity)
        if spread:
            scores += kernel_args.spread_scores(states[spread.index])
        if affinity:
            assert isinstance(affinity.plugin, InterPodAffinity)
            if not affinity.plugin.skips_score(states[affinity.index]):
                scores += kernel_args.affinity_scores(states[affinity.index])

        fit, balance = self._filters[NodeResourcesFit], scorers.get(NodeResourcesBalancedAllocation)
        scored = states[fit.index].scored.tolist() if NodeResourcesFit in scorers else []
        exact = all(self._columns.largest[column] < EXACT_SIZE for column, _, _ in scored)
        weights = [handle.weight if handle else 0 for handle in (fit, balance, spread, affinity)]
        change = balance is not None and states[balance.index].scores_change
        self._args = kernel_args.make_table(
            (self._wanted, self._priority, self._most_allocated, exact, change, *weights),
            states[fit.index].needs.tolist(),
            scored,
            states[balance.index].asked.tolist() if balance else [],
            filters,
            scores,
        )
