"""The ClusterAffinity plugin, which matches terms against the labels and properties of members."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sim.engine.plugins import trusted
from sim.objects.values.selectors import LabelSelector
from sim.tiers.multicluster.fleet.api.policy import Preference, PropertyRequirement, Term
from sim.tiers.multicluster.fleet.capacity import CAPACITY, CapacityChecker
from sim.tiers.multicluster.fleet.interface import CycleError, FleetPlugin, PlacementView
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.util.arrays import Ints, Mask

_ANY_LABELS = LabelSelector()


def labelled(term: Term, members: Members) -> Mask:
    """Return which members match the term's label selector."""
    return members.columns.select(term.label_selector or _ANY_LABELS)


@trusted
class ClusterAffinity(FleetPlugin):
    """This plugin filters by the required terms, and scores by the preferred ones."""

    reads_picks = False
    reason = "cluster does not match with any of the required cluster affinity terms"

    def __init__(self, checker: Callable[[], CapacityChecker | None]) -> None:
        self._checker = checker

    def filter(self, placement: PlacementView, members: Members, state: Any) -> Mask:
        terms = placement.policy.required
        passes = np.full(len(members), not terms)
        for term in terms:
            # A member that has passed or lost is not checked further, so it cannot fail the cycle.
            holds = labelled(term, members) & ~passes
            for requirement in term.requirements:
                holds &= self._meets(requirement, members, holds)
            passes |= holds
        return passes

    def score(self, placement: PlacementView, members: Members, state: Any) -> Ints:
        total = np.zeros(len(members), np.int64)
        for preference in placement.policy.preferred:
            total += labelled(preference.preference, members) * _weights(preference, members)
        return total

    def reason_for(self, row: int, placement: PlacementView, members: Members, state: Any) -> str:
        unmet = [self._first_unmet(term, members, row) for term in placement.policy.required]
        return f"{self.reason} ({'; '.join(dict.fromkeys(unmet))})"

    def _first_unmet(self, term: Term, members: Members, row: int) -> str:
        """Name the first part of a term that the member in this row does not meet."""
        if not labelled(term, members)[row]:
            return "its labels"
        only = np.arange(len(members)) == row
        unmet = next(r for r in term.requirements if not self._meets(r, members, only)[row])
        if CAPACITY.fullmatch(unmet.name) and not self._checker():
            return f"{unmet}, with no SkuCapacity or recommender to ask"
        return str(unmet)

    def _meets(self, requirement: PropertyRequirement, members: Members, asked: Mask) -> Mask:
        """Return which members meet the requirement. Only those in `asked` can fail the cycle."""
        if CAPACITY.fullmatch(requirement.name) and (checker := self._checker()):
            return checker.meets(requirement, members, asked)
        column = members.exact_property(requirement.name)
        for row, fault in column.faults.items():
            if asked[row]:
                raise CycleError(fault)
        return column.meets(requirement.operator, requirement.values[0])


def _weights(preference: Preference, members: Members) -> Ints | int:
    """Return what a preference adds to the score of each member that matches its labels.

    With a property sorter, a member gets a part of the weight that depends on where its value
    lies between the least and the greatest.
    """
    sorter = preference.preference.property_sorter
    if sorter is None:
        return preference.weight
    column = members.exact_property(sorter.name)
    if column.faults:
        raise CycleError(next(iter(column.faults.values())))
    known = column.values[column.present]
    if not known.size or (least := known.min()) == (most := known.max()):
        return 0
    share = (column.values - least) / (most - least)
    exact = (share if sorter.sort_order == "Descending" else 1 - share) * preference.weight
    # Halves are rounded away from zero, as in Go.
    fraction, whole = np.modf(np.where(column.present, exact, 0))
    rounded: Ints = (whole + np.trunc(2 * fraction)).astype(np.int64)
    return rounded
