"""Required and preferred terms, over labels and properties."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sim.engine.plugins import trusted
from sim.objects.values.selectors import LabelSelector
from sim.tiers.multicluster.fleet.capacity import CAPACITY, Checker
from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.interface import CycleError, FleetPlugin, Placing
from sim.tiers.multicluster.fleet.policy import Preference, PropertyRequirement, Term
from sim.util.arrays import Ints, Mask

_EVERY = LabelSelector()


def labelled(term: Term, members: Members) -> Mask:
    return members.columns.select(term.label_selector or _EVERY)


@trusted
class ClusterAffinity(FleetPlugin):
    reads_picks = False
    reason = "cluster does not match with any of the required cluster affinity terms"

    def __init__(self, checker: Callable[[], Checker | None]) -> None:
        self._checker = checker

    def filter(self, placement: Placing, members: Members, state: Any) -> Mask:
        terms = placement.policy.required
        passes = np.full(len(members), not terms)
        for term in terms:
            # A member that is settled is looked at no further, and so cannot fail the cycle.
            holds = labelled(term, members) & ~passes
            for requirement in term.requirements:
                holds &= self._meets(requirement, members, holds)
            passes |= holds
        return passes

    def score(self, placement: Placing, members: Members, state: Any) -> Ints:
        total = np.zeros(len(members), np.int64)
        for each in placement.policy.preferred:
            total += labelled(each.preference, members) * _weights(each, members)
        return total

    def reason_for(self, row: int, placement: Placing, members: Members, state: Any) -> str:
        only = np.arange(len(members)) == row
        unmet = [
            next(
                self._unmet(r) for r in term.requirements if not self._meets(r, members, only)[row]
            )
            if labelled(term, members)[row]
            else "its labels"
            for term in placement.policy.required
        ]
        return f"{self.reason} ({'; '.join(dict.fromkeys(unmet))})"

    def _unmet(self, requirement: PropertyRequirement) -> str:
        unchecked = CAPACITY.fullmatch(requirement.name) and not self._checker()
        return f"{requirement}{', with no SkuCapacity or recommender to ask' if unchecked else ''}"

    def _meets(self, requirement: PropertyRequirement, members: Members, asked: Mask) -> Mask:
        if CAPACITY.fullmatch(requirement.name) and (checker := self._checker()):
            return checker.meets(requirement, members, asked)
        column = members.exact_property(requirement.name)
        for row, fault in column.faults.items():
            if asked[row]:
                raise CycleError(fault)
        return column.meets(requirement.operator, requirement.values[0])


def _weights(preference: Preference, members: Members) -> Ints | int:
    sorter = preference.preference.property_sorter
    if sorter is None:
        return preference.weight
    column = members.exact_property(sorter.name)
    for fault in column.faults.values():
        raise CycleError(fault)
    known = column.values[column.present]
    if not known.size or (least := known.min()) == (most := known.max()):
        return 0
    share = (column.values - least) / (most - least)
    exact = (share if sorter.sort_order == "Descending" else 1 - share) * preference.weight
    # Halves go away from zero, as in Go.
    fraction, whole = np.modf(np.where(column.present, exact, 0))
    rounded: Ints = (whole + np.trunc(2 * fraction)).astype(np.int64)
    return rounded
