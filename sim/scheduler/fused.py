"""A quicker way through a cycle that finds a node: one kernel stands for both resource plugins.

It chooses the node that `Cycle` would. It keeps no reasons, so `Cycle` repeats one that fails.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.cluster.packed import Packed
from sim.objects.node_columns import Ints
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import first_error
from sim.scheduler.guard import built_in
from sim.scheduler.plan import Plan, Refused
from sim.scheduler.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from sim.scheduler.plugins.inter_pod_affinity import InterPodAffinity
from sim.scheduler.plugins.node_resources_fit import EXACT_SIZE, NodeResourcesFit
from sim.scheduler.scan import best_of_sample, resource_totals, rows_with_room
from sim.scheduler.ties import TieBreaker

_NO_SCORE: Ints = np.zeros((0, 3), np.int64)
_NO_BALANCE: Ints = np.zeros((0, 2), np.int64)
_EXACT_AMOUNT = 2**52  # floats hold every whole number up to twice this


class Fused:
    """What the plans of one kin have in common."""

    def __init__(self, plan: Plan, fit: Any, packed: Packed) -> None:
        self._cluster, self._packed, self._fit = plan.cluster, packed, fit
        self._sieve, self.size = plan.sieve, len(plan.sieve.base)
        self._wanted = plan.profile.nodes_to_find(self.size)
        self._may_err = any(step.member.errs for step in plan.filters)
        members = {type(step.member.plugin): step.member for step in plan.scorers}
        self._scores_fit = NodeResourcesFit in members and fit.plugin.curve is None
        self._even = members.get(NodeResourcesBalancedAllocation)
        own = (fit if self._scores_fit else None, self._even)
        self._scorers = [step for step in plan.scorers if step.member not in own]
        scored = plan.states[fit.index].scored if self._scores_fit else _NO_SCORE
        exact = all(packed.largest[column] < EXACT_SIZE for column in scored[:, 0])
        balance_weight = self._even.weight if self._even else 0
        self._settings = (fit.plugin.most, fit.weight, balance_weight, exact)

    @classmethod
    def of(cls, plan: Plan) -> Fused | None:
        """A user's filter could notice that it is asked twice, or about other nodes."""
        members = [step.member for step in plan.filters]
        fit = next((each for each in members if type(each.plugin) is NodeResourcesFit), None)
        if fit is None or not all(built_in(each.plugin) for each in members):
            return None
        if plan.narrowed_by or plan.cluster.backed_by_devices or not len(plan.sieve.rows):
            return None
        packed = plan.cluster.part(Packed)
        packed.refresh()
        return cls(plan, fit, packed) if max(packed.largest) < _EXACT_AMOUNT else None

    def choose(self, cycle: Cycle, cursor: int, ties: TieBreaker) -> tuple[int, int]:
        """The row, or -1; and how many nodes the search took."""
        cluster, states = self._cluster, cycle.states
        own = states[self._fit.index]
        place, scoring = cursor % self.size, (
            self._packed.cells, self._sieve.index, cluster.allocatable, cluster.requested,
            own.scored if self._scores_fit else _NO_SCORE,
            states[self._even.index] if self._even else _NO_BALANCE, *self._settings,
        )  # fmt: skip
        if len(cycle.filters) == 1 and ties.random and not (self._scorers and self._heard(cycle)):
            return best_of_sample(
                place, self._wanted, ties.draw, cluster.stale, own.needs, *scoring
            )
        rows, taken = self._search(cycle, place, own.needs)
        if len(rows) < 2:
            return rows.item(0) if len(rows) else -1, taken
        totals = cycle.add_scores(resource_totals(rows, *scoring), rows, self._scorers)
        return ties.best(rows, totals), taken

    def _heard(self, cycle: Cycle) -> bool:
        """Whether another scorer may have a say."""
        member = self._scorers[0].member
        if len(self._scorers) > 1 or type(member.plugin) is not InterPodAffinity:
            return True
        return not member.plugin.abstains(cycle.states[member.index])

    def _search(self, cycle: Cycle, place: int, needs: Ints) -> tuple[Ints, int]:
        """The other filters see only the nodes that have room."""
        filters = [step for step in cycle.filters if step.member is not self._fit]
        size, wanted, plan = self.size, self._wanted, cycle.plan
        room = (self._packed.cells, self._sieve.index, plan.cluster.requested, plan.cluster.stale)
        refused: list[Refused] = []
        found, passed, offered, chunk = None, 0, 0, max(plan.chunk, wanted + 1)
        while passed < size and (found is None or len(found) <= wanted):
            rows, passed = rows_with_room(place, passed, chunk, *room, needs)
            offered += len(rows)
            rows = cycle.filter(rows, None, refused, filters)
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
        return found[:wanted], (self._sieve.place_of(found.item(wanted)) - place) % size
