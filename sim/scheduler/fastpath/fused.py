"""A quicker way through a cycle that finds a node: one kernel stands for several plugins.

It chooses the node that `Cycle` would. It keeps no reasons, so `Cycle` repeats one that fails.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.search_order_columns import SearchOrderColumns
from sim.engine.plugins import is_trusted
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import first_error
from sim.scheduler.fastpath import kernel_args as orders
from sim.scheduler.fastpath.scan import FOUND, TOTALS, best_of_sample, find_rows, score_rows
from sim.scheduler.framework.shape_plugins import Refused, ShapePlugins
from sim.scheduler.plugins.existing_pod_terms import ExistingPodTerms
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.pod_topology_spread import PodTopologySpread
from sim.scheduler.plugins.resources.balanced_allocation import NodeResourcesBalancedAllocation
from sim.scheduler.plugins.resources.node_resources_fit import EXACT_SIZE, NodeResourcesFit
from sim.scheduler.ties import TieBreaker
from sim.util.arrays import Ints

_EXACT_AMOUNT = 2**52  # floats hold every whole number up to twice this
_FILTERS = (NodeResourcesFit, PodTopologySpread, InterPodAffinity)


class Fused:
    """What the plans of one kin have in common. The amounts come from each pod's footprint."""

    def __init__(self, plan: ShapePlugins, shape: Shape, packed: SearchOrderColumns) -> None:
        cluster = self._cluster = plan.cluster
        self._plan, self._priority, self._packed = plan, shape.priority, packed
        self._nominations, self._index = cluster.part(Nominations), plan.sieve.index
        self.expects_room = True  # the last new pod found a node
        self._size = len(plan.sieve.base)
        self._wanted = plan.profile.nodes_to_find(self._size)
        self._filters: dict[type, Any] = {
            type(step.member.plugin): step.member for step in plan.filters
        }
        self._scorers: dict[type, Any] = {
            type(step.member.plugin): step.member for step in plan.scorers
        }
        if self._filters[NodeResourcesFit].plugin.curve is not None:
            self._scorers.pop(NodeResourcesFit, None)
        # A filter that can fail must see the nodes that later ones refuse.
        self._may_err = any(step.member.errs for step in plan.filters)
        asked = {step.member for step in plan.pre_filters}
        own: list[Any] = [self._filters[NodeResourcesFit]]
        own += [m for m in asked if type(m.plugin) in _FILTERS and not self._may_err]
        self._own_filters = own
        own_scorers = [self._scorers.get(k) for k in (*_FILTERS, NodeResourcesBalancedAllocation)]
        self._other_scorers = [step for step in plan.scorers if step.member not in own_scorers]
        self._alone = not self._other_scorers and all(
            step.member in own for step in plan.filters + plan.pre_filters
        )
        # Whether no plugin has anything to do for such a pod, from the queue to the binding.
        self.suffices = self._alone and plan.binds_plainly and not plan.steps["preEnqueue"]
        affine = InterPodAffinity in self._filters or InterPodAffinity in self._scorers
        self._held = cluster.part(ExistingPodTerms) if affine else None
        self._write_orders()

    @classmethod
    def of(cls, plan: ShapePlugins, shape: Shape) -> Fused | None:
        """A user's filter could notice that it is asked twice, or about other nodes."""
        plugins = [step.member.plugin for step in plan.filters]
        if NodeResourcesFit not in map(type, plugins) or not all(map(is_trusted, plugins)):
            return None
        if plan.narrowed_by or plan.cluster.backed_by_devices or not len(plan.sieve.rows):
            return None
        if shape.spec.resources.requests or PODS in shape.requests:  # not scored as it is counted
            return None
        packed = plan.cluster.part(SearchOrderColumns)
        packed.refresh()
        return cls(plan, shape, packed) if max(packed.largest) < _EXACT_AMOUNT else None

    def best(self, shape: Shape, cursor: int, draw: float) -> tuple[int, int]:
        """Where the kernel stands for every plugin: the row, or -1, and the next cursor."""
        if self._held and self._held.version != self._version:
            self._write_orders()
        cluster, packed = self._cluster, self._packed
        return best_of_sample(
            cursor, draw, self._orders, cluster.footprints[shape].vector, self._nominations.table,
            packed.cells, packed.scratch, self._index,
            cluster.allocatable, cluster.requested, cluster.stale,
        )  # fmt: skip

    def choose(self, cycle: Cycle, cursor: int, ties: TieBreaker) -> tuple[int, int]:
        """The same for any cycle. The row is also -1 for one that it cannot follow."""
        if cycle.nominated >= 0 or cycle.sieve is not cycle.plan.sieve:
            return -1, cursor
        # Nominated pods take room in the kernel, but do not count for the other filters there.
        if len(cycle.filters) > 1 and self._nominations.row_of and cycle.ahead:
            return -1, cursor
        if self._alone and ties.random:
            return self.best(cycle.pod.shape, cursor, ties.draw)
        if self._held and self._held.version != self._version:
            self._write_orders()
        cluster = self._cluster
        rows, taken = self._search(cycle, cursor % self._size)
        cursor = (cursor + taken) % self._size if len(rows) else cursor
        if len(rows) < 2:
            return rows.item(0) if len(rows) else -1, cursor
        cells, scratch = self._packed.cells, self._packed.scratch
        score_rows(
            rows, self._orders, cells, scratch, self._index, cluster.allocatable, cluster.requested
        )
        totals = scratch[TOTALS, : len(rows)]
        if self._other_scorers:
            cycle.add_scores(totals, rows, self._other_scorers)
        return ties.best(rows, totals), cursor

    def _search(self, cycle: Cycle, place: int) -> tuple[Ints, int]:
        """The other filters see only the nodes that the kernel passes."""
        filters = [step for step in cycle.filters if step.member not in self._own_filters]
        size, wanted, plan, cluster = self._size, self._wanted, cycle.plan, self._cluster
        packed, vector = self._packed, cluster.footprints[cycle.pod.shape].vector
        refused: list[Refused] = []
        found, passed, offered, chunk = None, 0, 0, max(plan.chunk, wanted + 1)
        while passed < size and (found is None or len(found) <= wanted):
            count, passed = find_rows(
                place, passed, chunk, self._orders, vector, self._nominations.table,
                packed.cells, packed.scratch, self._index, cluster.requested, cluster.stale,
            )  # fmt: skip
            rows, offered = packed.scratch[FOUND, :count].copy(), offered + count
            rows = cycle.filter(rows, None, refused, filters) if filters else rows
            found = rows if found is None else np.concatenate([found, rows])
            chunk *= 2
        assert found is not None
        if self._may_err and first_error(refused):
            return found[:0], 0
        # Looking at too many costs less than looking twice, so the guess shrinks slowly.
        enough = offered * (wanted + 1) // max(len(found), 1) + 8 if refused else 0
        plan.chunk = max(enough, plan.chunk * 7 // 8)
        if len(found) <= wanted:
            return found, size
        return found[:wanted], (plan.sieve.place_of(found.item(wanted)) - place) % size

    def _write_orders(self) -> None:
        """Other pods' affinity terms can give any pod new rules."""
        states, scorers = self._plan.states, self._scorers
        self._version = self._held.version if self._held else 0
        filters: list[Any] = []
        scores: list[Any] = []
        for member in self._own_filters[1:]:
            state = states[member.index]
            if type(member.plugin) is PodTopologySpread and member in self._filters.values():
                filters += orders.spread_filters(state)
            elif member in self._filters.values():
                member.plugin.catch_up(state)
                filters += orders.affinity_filters(state)
        if spread := scorers.get(PodTopologySpread):
            scores += orders.spread_scores(states[spread.index])
        affinity = scorers.get(InterPodAffinity)
        if affinity and not affinity.plugin.abstains(states[affinity.index]):
            scores += orders.affinity_scores(states[affinity.index])
        fit, even = self._filters[NodeResourcesFit], scorers.get(NodeResourcesBalancedAllocation)
        scored = states[fit.index].scored.tolist() if NodeResourcesFit in scorers else []
        exact = all(self._packed.largest[column] < EXACT_SIZE for column, _, _ in scored)
        weights = [each.weight if each else 0 for each in (fit, even, spread, affinity)]
        self._orders = orders.table(
            (self._wanted, self._priority, fit.plugin.most, exact, *weights),
            states[fit.index].needs.tolist(),
            scored,
            states[even.index].tolist() if even else [],
            filters,
            scores,
        )
