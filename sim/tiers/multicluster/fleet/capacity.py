"""The property checker: whether a member's region has VMs of a size to offer."""

from __future__ import annotations

import re
from typing import NamedTuple, Protocol

import numpy as np

from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.interface import CycleError
from sim.tiers.multicluster.fleet.kinds import SkuCapacity
from sim.tiers.multicluster.fleet.policy import PropertyRequirement
from sim.util.arrays import Mask

LOCATION, SUBSCRIPTION = "fleet.azure.com/location", "fleet.azure.com/subscription-id"
CAPACITY = re.compile(r"kubernetes\.azure\.com/vm-sizes/([^/]+)/capacity")
_MOST = 200
_RETRIED = (429, 500, 502, 503, 504)


class Question(NamedTuple):
    subscription: str
    location: str
    size: str
    target: int


class Service(Protocol):
    def offers(self, question: Question) -> bool:
        """Raise CycleError if there is no answer, which is not the same as no capacity."""


def outage(question: Question, what: str, retry: bool = True) -> CycleError:
    return CycleError(f"the VM size recommender, asked about {question.location}, {what}", retry)


def bad_status(question: Question, status: int) -> CycleError:
    return outage(question, f"answered with HTTP status {status}", status in _RETRIED)


class CapacityTable:
    def __init__(self, table: SkuCapacity) -> None:
        self._errors = table.spec.errors
        self._counts = {
            (region, size.lower()): count
            for region, sizes in table.spec.regions.items()
            for size, count in sizes.items()
        }

    def offers(self, question: Question) -> bool:
        if status := self._errors.get(question.location):
            raise bad_status(question, status)
        return self._counts.get((question.location, question.size.lower()), 0) >= question.target


class Checker:
    """It puts each question once, so make a new one for each instant."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._answers: dict[Question, bool | CycleError] = {}

    def meets(self, requirement: PropertyRequirement, members: Members, asked: Mask) -> Mask:
        """Only the members in `asked` are put to the service."""
        size = requirement.name.split("/")[2]
        places = members.grouped_by(SUBSCRIPTION, LOCATION)
        needed = np.bincount(places.codes[asked], minlength=len(places.code_of)).tolist()
        offered = np.zeros(len(needed), np.bool_)
        count = _count(requirement) if any(needed) else 0
        for (subscription, location), code in places.code_of.items():
            if not needed[code]:
                continue
            if not (subscription and location):
                name = members.names[np.argmax(asked & (places.codes == code))]
                label = SUBSCRIPTION if location else LOCATION
                raise CycleError(f"cluster {name} lacks the label {label}, needed for VM capacity")
            offered[code] = self._offers(Question(subscription, location, size, count))
        return offered[places.codes]

    def _offers(self, question: Question) -> bool:
        if question not in self._answers:
            try:
                self._answers[question] = self._service.offers(question)
            except CycleError as error:
                self._answers[question] = error
        answer = self._answers[question]
        if isinstance(answer, CycleError):
            raise answer.with_traceback(None)
        return answer


def _count(requirement: PropertyRequirement) -> int:
    text = requirement.values[0]
    if requirement.operator not in ("Ge", "Gt") or not text.isdigit():
        raise CycleError(f"{requirement}: VM capacity takes Ge or Gt, and plain digits")
    count = int(text) + (requirement.operator == "Gt")
    if not 1 <= count <= _MOST:
        raise CycleError(f"{requirement}: VM capacity can be asked for 1 to {_MOST} VMs")
    return count
