"""The TopologySpreadConstraints plugin, which judges each pick by what it does to the skew."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.plugins import trusted
from sim.scheduler.framework.interface import SKIP
from sim.tiers.multicluster.fleet.api.policy import SpreadConstraint
from sim.tiers.multicluster.fleet.interface import FleetPlugin, PlacementView
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.util.arrays import Ints, Mask
from sim.util.jit import kernel

_VIOLATED, _MANY = -1000, 2**31


class SpreadState:
    """This holds a placement's spread constraints as arrays, with one row for each constraint.

    The domains come from all members, even those that can never be picked.
    """

    def __init__(self, constraints: tuple[SpreadConstraint, ...], members: Members) -> None:
        columns = [members.columns.label(constraint.topology_key) for constraint in constraints]
        self.constraints = constraints
        self.hard: Mask = np.array(
            [constraint.when_unsatisfiable == "DoNotSchedule" for constraint in constraints]
        )
        self._domains = np.array([constraint.codes for constraint in columns])
        # Each rule holds the number of domains, the domain for having no label, and maxSkew.
        self._rules = np.array(
            [
                (len(column.code_of), column.code_of.get(None, -1), constraint.max_skew)
                for column, constraint in zip(columns, constraints, strict=True)
            ]
        )

    def scores(self, bound: Mask) -> Ints:
        """Return the score, by constraint and member, of picking that member next."""
        counts = _counts(self._domains, self._rules, bound)
        scores = np.zeros_like(counts)
        _score_domains(counts, self._rules, scores)
        return np.take_along_axis(scores, self._domains, 1)

    def picks(self, most: int, bound: Mask, passing: Mask, ranks: Ints, unit: int) -> Ints:
        """Run up to `most` cycles, and return the row and rank of each cycle's pick.

        This is right only if nothing but the spread scores changes between the cycles. `ranks`
        holds the other scores, and `unit` is what one point of spread adds to a rank.
        """
        rows = np.flatnonzero(passing > bound)
        rows = rows[np.argsort(-ranks[rows], kind="stable")]
        picks = np.zeros((min(most, len(rows)), 2), np.int64)
        spread = (self._domains, self._rules, self.hard, _counts(self._domains, self._rules, bound))
        return picks[: _pick(spread, rows, ranks, unit, picks)]


@trusted
class TopologySpreadConstraints(FleetPlugin):
    """This plugin allows one pick in a cycle, and favours the pick that lowers the skew."""

    adds_to_spread = True

    def prepare(self, placement: PlacementView, members: Members) -> Any:
        constraints = placement.policy.topology_spread_constraints
        return SpreadState(constraints, members) if constraints else SKIP

    def post_batch(self, placement: PlacementView, state: SpreadState) -> int:
        return 1

    def filter(self, placement: PlacementView, members: Members, state: SpreadState) -> Mask:
        passes: Mask = (state.scores(placement.bound)[state.hard] != _VIOLATED).all(axis=0)
        return passes

    def score(self, placement: PlacementView, members: Members, state: SpreadState) -> Ints:
        total: Ints = state.scores(placement.bound).sum(axis=0)
        return total

    def reason_for(
        self, row: int, placement: PlacementView, members: Members, state: SpreadState
    ) -> str:
        violated = state.hard & (state.scores(placement.bound)[:, row] == _VIOLATED)
        broken = state.constraints[violated.argmax()]
        return (
            f'violated doNotSchedule topology spread constraint "{broken.topology_key}" '
            f"(max skew {broken.max_skew})"
        )


@kernel
def _counts(domains: Ints, rules: Ints, bound: Mask) -> Ints:
    """Count the bound members in each domain of each constraint."""
    counts = np.zeros((len(rules), rules[:, 0].max()), np.int64)
    for row in range(len(bound)):
        if bound[row]:
            for number in range(len(rules)):
                counts[number, domains[number, row]] += 1
    return counts


@kernel
def _score_domains(counts: Ints, rules: Ints, scores: Ints) -> int:
    """Fill in each domain's score, and return the highest sum that a member could get."""
    ceiling = 0
    for number in range(len(rules)):
        size, unlabelled, max_skew = rules[number, 0], rules[number, 1], rules[number, 2]
        least, most, domains_at_least = _MANY, 0, 0
        for domain in range(size):
            if domain != unlabelled:
                count = counts[number, domain]
                domains_at_least = 1 if count < least else domains_at_least + (count == least)
                least, most = min(least, count), max(most, count)
        best = _VIOLATED
        for domain in range(size):
            count = counts[number, domain]
            change = 0
            if count == most:
                change = 1
            elif count == least and domains_at_least == 1:
                change = -1
            score = _VIOLATED if most - least + change > max_skew else -change
            scores[number, domain] = 0 if domain == unlabelled else score
            best = max(best, scores[number, domain])
        ceiling += best
    return ceiling


@kernel
def _pick(
    spread: tuple[Ints, Ints, Mask, Ints], rows: Ints, ranks: Ints, unit: int, picks: Ints
) -> int:
    """Fill `picks` with the row and rank of each cycle's pick, and return how many there are.

    `rows` holds the candidates, best rank first. A tie goes to the lowest row.
    """
    domains, rules, hard, counts = spread
    scores, taken = np.zeros_like(counts), np.zeros(len(ranks), np.bool_)
    for cycle in range(len(picks)):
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
        picks[cycle, 0], picks[cycle, 1], taken[best] = best, best_rank, True
        for number in range(len(rules)):
            counts[number, domains[number, best]] += 1
    return len(picks)
