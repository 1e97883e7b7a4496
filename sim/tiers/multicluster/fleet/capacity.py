"""The property checker, which finds out whether a member's region has VMs of some size to offer.

It follows Fleet's `pkg/propertychecker/azure/checker.go`.
"""

from __future__ import annotations

import re
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from sim.tiers.multicluster.fleet.api.kinds import SkuCapacity
from sim.tiers.multicluster.fleet.api.policy import PropertyRequirement
from sim.tiers.multicluster.fleet.interface import CycleError
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.util.arrays import Mask

LOCATION, SUBSCRIPTION = "fleet.azure.com/location", "fleet.azure.com/subscription-id"
CAPACITY = re.compile(r"kubernetes\.azure\.com/vm-sizes/([^/]+)/capacity")
_MOST_VMS = 200
_RETRIED_STATUSES = (429, 500, 502, 503, 504)


class CapacityQuery(NamedTuple):
    """A query asks whether `target` VMs of one size are to be had in a subscription's region."""

    subscription: str
    location: str
    size: str
    target: int


@runtime_checkable
class CapacityService(Protocol):
    """A capacity service answers queries, from a table or from a recommender."""

    def offers(self, query: CapacityQuery) -> bool:
        """Return whether the VMs are to be had. Raise CycleError if there is no answer."""


def outage(query: CapacityQuery, what: str, retry: bool = True) -> CycleError:
    """Make the error for a query that got no answer. `what` says what happened instead."""
    return CycleError(f"the VM size recommender, asked about {query.location}, {what}", retry)


def bad_status(query: CapacityQuery, status: int) -> CycleError:
    """Make the error for a query that was answered with a failing HTTP status."""
    return outage(query, f"answered with HTTP status {status}", status in _RETRIED_STATUSES)


class CapacityTable:
    """This capacity service answers from a SkuCapacity object."""

    def __init__(self, table: SkuCapacity) -> None:
        self._errors = table.spec.errors
        self._counts = {
            (region, size.lower()): count
            for region, sizes in table.spec.regions.items()
            for size, count in sizes.items()
        }

    def offers(self, query: CapacityQuery) -> bool:
        if status := self._errors.get(query.location):
            raise bad_status(query, status)
        return self._counts.get((query.location, query.size.lower()), 0) >= query.target


class CapacityChecker:
    """The checker evaluates requirements on VM capacity by asking a capacity service.

    It remembers every answer and outage, so a new checker is needed for each instant.
    """

    def __init__(self, service: CapacityService) -> None:
        self._service = service
        self._answers: dict[CapacityQuery, bool | CycleError] = {}

    def meets(self, requirement: PropertyRequirement, members: Members, asked: Mask) -> Mask:
        """Return which members meet the requirement. Only those in `asked` cause a query."""
        size = requirement.name.split("/")[2]
        locations = members.grouped_by(SUBSCRIPTION, LOCATION)
        members_asked = np.bincount(
            locations.codes[asked], minlength=len(locations.code_of)
        ).tolist()
        offered = np.zeros(len(members_asked), np.bool_)
        count = _vms_wanted(requirement) if any(members_asked) else 0
        for (subscription, location), code in locations.code_of.items():
            if not members_asked[code]:
                continue
            if not (subscription and location):
                name = members.names[np.argmax(asked & (locations.codes == code))]
                label = SUBSCRIPTION if location else LOCATION
                raise CycleError(f"cluster {name} lacks the label {label}, needed for VM capacity")
            offered[code] = self._offers(CapacityQuery(subscription, location, size, count))
        return offered[locations.codes]

    def _offers(self, query: CapacityQuery) -> bool:
        if query not in self._answers:
            try:
                self._answers[query] = self._service.offers(query)
            except CycleError as error:
                self._answers[query] = error
        answer = self._answers[query]
        if isinstance(answer, CycleError):
            raise answer.with_traceback(None)
        return answer


def _vms_wanted(requirement: PropertyRequirement) -> int:
    """Return the least number of VMs that meets the requirement."""
    text = requirement.values[0]
    if requirement.operator not in ("Ge", "Gt") or not text.isdigit():
        raise CycleError(f"{requirement}: VM capacity takes Ge or Gt, and plain digits")
    count = int(text) + (requirement.operator == "Gt")
    if not 1 <= count <= _MOST_VMS:
        raise CycleError(f"{requirement}: VM capacity can be asked for 1 to {_MOST_VMS} VMs")
    return count
