"""Topology spread constraints: one pick a cycle, judged by what it does to the skew."""

from __future__ import annotations

from functools import reduce
from operator import add, and_
from typing import Any

import numpy as np

from sim.fleet.columns import Members
from sim.fleet.interface import FleetPlugin, Placing
from sim.fleet.policy import SpreadConstraint
from sim.objects.node_columns import Ints
from sim.scheduler.interface import SKIP

_VIOLATED = -1000


class Spread:
    """One constraint's counts. Its domains come from all members, even those never to be picked."""

    def __init__(self, constraint: SpreadConstraint, members: Members) -> None:
        column = members.columns.label(constraint.topology_key)
        self.constraint = constraint
        self.hard = constraint.when_unsatisfiable == "DoNotSchedule"
        self._codes = column.codes
        self._keyless = column.code_of.get(None)
        self._counts = {code: 0 for value, code in column.code_of.items() if value is not None}
        self._counted = -1
        self._scores = column.codes

    def scores(self, rows: list[int]) -> Ints:
        """What picking each member next would score, given the rows that are bound."""
        if self._counted != len(rows):
            for row in rows[max(self._counted, 0) :]:
                if (code := self._codes.item(row)) != self._keyless:
                    self._counts[code] += 1
            self._counted = len(rows)
            by_domain = self._by_domain(list(self._counts.values())) if self._counts else []
            if self._keyless is not None:
                by_domain.insert(self._keyless, 0)
            self._scores = np.array(by_domain, np.int64)[self._codes]
        return self._scores

    def _by_domain(self, counts: list[int]) -> list[int]:
        least, most = min(counts), max(counts)
        slack = self.constraint.max_skew - (most - least)
        widens = -1 if slack >= 1 else _VIOLATED
        keeps = 0 if slack >= 0 else _VIOLATED
        narrows = 1 if slack >= -1 else _VIOLATED
        lowest = narrows if counts.count(least) == 1 else keeps
        return [widens if n == most else lowest if n == least else keeps for n in counts]


class TopologySpreadConstraints(FleetPlugin):
    adds_to_spread = True

    def prepare(self, placement: Placing, members: Members) -> Any:
        constraints = placement.policy.topology_spread_constraints
        return [Spread(each, members) for each in constraints] or SKIP

    def post_batch(self, placement: Placing, state: list[Spread]) -> int:
        return 1

    def filter(self, placement: Placing, members: Members, state: list[Spread]) -> Any:
        passes = [each.scores(placement.rows) != _VIOLATED for each in state if each.hard]
        return reduce(and_, passes) if passes else np.ones(len(members), np.bool_)

    def score(self, placement: Placing, members: Members, state: list[Spread]) -> Ints:
        return reduce(add, [each.scores(placement.rows) for each in state])

    def reason_for(self, row: int, placement: Placing, members: Members, state: Any) -> str:
        broken = next(
            s.constraint for s in state if s.hard and s.scores(placement.rows)[row] == _VIOLATED
        )
        return (
            f'violated doNotSchedule topology spread constraint "{broken.topology_key}" '
            f"(max skew {broken.max_skew})"
        )
