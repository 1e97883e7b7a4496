"""Topology spread constraints: one pick a cycle, judged by what it does to the skew."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.plugins import trusted
from sim.scheduler.framework.interface import SKIP
from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.interface import FleetPlugin, Placing
from sim.tiers.multicluster.fleet.policy import SpreadConstraint
from sim.util.arrays import Ints, Mask
from sim.util.jit import kernel

_VIOLATED, _MANY = -1000, 2**31


class Spreads:
    """A row for each constraint. Domains come from all members, even those never to be picked."""

    def __init__(self, constraints: tuple[SpreadConstraint, ...], members: Members) -> None:
        columns = [members.columns.label(each.topology_key) for each in constraints]
        self.constraints = constraints
        self.hard: Mask = np.array([c.when_unsatisfiable == "DoNotSchedule" for c in constraints])
        self._domains = np.array([each.codes for each in columns])
        # The number of domains, the one that stands for having no label, and maxSkew.
        self._rules = np.array(
            [
                (len(column.code_of), column.code_of.get(None, -1), each.max_skew)
                for column, each in zip(columns, constraints, strict=True)
            ]
        )

    def scores(self, bound: Mask) -> Ints:
        """What picking each member next would score."""
        counts = _counts(self._domains, self._rules, bound)
        scores = np.zeros_like(counts)
        _score_domains(counts, self._rules, scores)
        return np.take_along_axis(scores, self._domains, 1)

    def picks(self, most: int, bound: Mask, passing: Mask, ranks: Ints, unit: int) -> Ints:
        """The row and rank of each cycle's pick, where nothing but spread changes between them."""
        rows = np.flatnonzero(passing > bound)
        rows = rows[np.argsort(-ranks[rows], kind="stable")]
        found = np.zeros((min(most, len(rows)), 2), np.int64)
        spread = (self._domains, self._rules, self.hard, _counts(self._domains, self._rules, bound))
        return found[: _pick(spread, rows, ranks, unit, found)]


@trusted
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
def _counts(domains: Ints, rules: Ints, bound: Mask) -> Ints:
    counts = np.zeros((len(rules), rules[:, 0].max()), np.int64)
    for row in range(len(bound)):
        for number in range(len(rules) if bound[row] else 0):
            counts[number, domains[number, row]] += 1
    return counts


@kernel
def _score_domains(counts: Ints, rules: Ints, scores: Ints) -> int:
    """Fill in `scores`, and return the most that a member can get from them all."""
    ceiling = 0
    for number in range(len(rules)):
        size, keyless, max_skew = rules[number, 0], rules[number, 1], rules[number, 2]
        least, most, lowest = _MANY, 0, 0
        for domain in range(size):
            if domain != keyless:
                count = counts[number, domain]
                lowest = 1 if count < least else lowest + (count == least)
                least, most = min(least, count), max(most, count)
        best = _VIOLATED
        for domain in range(size):
            count = counts[number, domain]
            change = 1 if count == most else -1 if count == least and lowest == 1 else 0
            score = _VIOLATED if most - least + change > max_skew else -change
            scores[number, domain] = 0 if domain == keyless else score
            best = max(best, scores[number, domain])
        ceiling += best
    return ceiling


@kernel
def _pick(
    spread: tuple[Ints, Ints, Mask, Ints], rows: Ints, ranks: Ints, unit: int, found: Ints
) -> int:
    """`rows` are the candidates, best rank first. Of equals, the least row wins."""
    domains, rules, hard, counts = spread
    scores, taken = np.zeros_like(counts), np.zeros(len(ranks), np.bool_)
    for cycle in range(len(found)):
        ceiling = _score_domains(counts, rules, scores) * unit
        best, best_rank = -1, 0
        for row in rows:
            passes, rank = not taken[row], ranks[row]
            if best >= 0 and (rank + ceiling, -row) < (best_rank, -best):
                break
            for number in range(len(rules)):
                score = scores[number, domains[number, row]]
                passes &= score != _VIOLATED or not hard[number]
                rank += score * unit
            if passes and (best < 0 or (rank, -row) > (best_rank, -best)):
                best, best_rank = row, rank
        if best < 0:
            return cycle
        found[cycle, 0], found[cycle, 1], taken[best] = best, best_rank, True
        for number in range(len(rules)):
            counts[number, domains[number, best]] += 1
    return len(found)
