"""Topology spread constraints: one pick a cycle, judged by what it does to the skew."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.jit import kernel
from sim.fleet.columns import Members
from sim.fleet.interface import FleetPlugin, Placing
from sim.fleet.policy import SpreadConstraint
from sim.objects.node_columns import Ints, Mask
from sim.scheduler.interface import SKIP

_VIOLATED = -1000


class Spreads:
    """A row for each constraint. Domains come from all members, even those never to be picked."""

    def __init__(self, constraints: tuple[SpreadConstraint, ...], members: Members) -> None:
        columns = [members.columns.label(each.topology_key) for each in constraints]
        self.constraints = constraints
        self.hard: Mask = np.array([c.when_unsatisfiable == "DoNotSchedule" for c in constraints])
        self._domains = np.array([each.codes for each in columns])
        self._rules = np.array(
            [
                (len(column.code_of), column.code_of.get(None, -1), each.max_skew)
                for column, each in zip(columns, constraints, strict=True)
            ]
        )

    def scores(self, bound: Mask) -> Ints:
        """What picking each member next would score."""
        return np.take_along_axis(_by_domain(self._domains, self._rules, bound), self._domains, 1)

    def picks(self, most: int, bound: Mask, passing: Mask, ranks: Ints, unit: int) -> Ints:
        """The row and rank of each cycle's pick, where nothing but spread changes between them."""
        rows = np.flatnonzero(passing > bound)
        found = np.zeros((min(most, len(rows)), 2), np.int64)
        spread = (self._domains, self._rules, self.hard)
        return found[: _pick(spread, bound, rows, ranks, unit, found)]


class TopologySpreadConstraints(FleetPlugin):
    adds_to_spread = True

    def prepare(self, placement: Placing, members: Members) -> Any:
        constraints = placement.policy.topology_spread_constraints
        return Spreads(constraints, members) if constraints else SKIP

    def post_batch(self, placement: Placing, state: Spreads) -> int:
        return 1

    def filter(self, placement: Placing, members: Members, state: Spreads) -> Any:
        return (state.scores(placement.bound)[state.hard] != _VIOLATED).all(axis=0)

    def score(self, placement: Placing, members: Members, state: Spreads) -> Any:
        return state.scores(placement.bound).sum(axis=0)

    def reason_for(self, row: int, placement: Placing, members: Members, state: Any) -> str:
        violated = state.hard & (state.scores(placement.bound)[:, row] == _VIOLATED)
        broken = state.constraints[violated.argmax()]
        return (
            f'violated doNotSchedule topology spread constraint "{broken.topology_key}" '
            f"(max skew {broken.max_skew})"
        )


@kernel
def _by_domain(domains: Ints, rules: Ints, bound: Mask) -> Ints:
    """A rule is the number of domains, the one that stands for no label, and maxSkew."""
    scores = np.zeros(domains.shape, np.int64)
    for number in range(len(rules)):
        size, keyless, max_skew = rules[number]
        counts = np.zeros(size, np.int64)
        for row in range(len(bound)):
            if bound[row]:
                counts[domains[number, row]] += 1
        least, most, lowest = len(bound) + 1, 0, 0
        for domain in range(size):
            if domain != keyless:
                count = counts[domain]
                lowest = 1 if count < least else lowest + (count == least)
                least, most = min(least, count), max(most, count)
        for domain in range(size):
            if domain != keyless:
                count = counts[domain]
                change = 1 if count == most else -1 if count == least and lowest == 1 else 0
                violated = most - least + change > max_skew
                scores[number, domain] = _VIOLATED if violated else -change
    return scores


@kernel
def _pick(
    spread: tuple[Ints, Ints, Mask], bound: Mask, rows: Ints, ranks: Ints, unit: int, found: Ints
) -> int:
    """Of equals, the first row wins."""
    domains, rules, hard = spread
    bound = bound.copy()
    for cycle in range(len(found)):
        scores, best, best_rank = _by_domain(domains, rules, bound), -1, 0
        for row in rows:
            passes, rank = not bound[row], ranks[row]
            for number in range(len(rules)):
                score = scores[number, domains[number, row]]
                passes &= score != _VIOLATED or not hard[number]
                rank += score * unit
            if passes and (best < 0 or rank > best_rank):
                best, best_rank = row, rank
        if best < 0:
            return cycle
        found[cycle, 0], found[cycle, 1], bound[best] = best, best_rank, True
    return len(found)
