"""A requirement is a set of values for one label. Two on the same label combine by intersection."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from sim.objects.catalog.aws import LABEL
from sim.objects.catalog.kinds import CAPACITY_TYPE
from sim.objects.meta import BETA_REGION, BETA_ZONE, INSTANCE_TYPE, REGION, ZONE
from sim.objects.values.selectors import Requirement
from sim.tiers.karpenter.kinds import PoolRequirement

ZONE_ID = "topology.k8s.aws/zone-id"
# These labels come from the offering that is launched, and not from its type.
OFFERING_KEYS = (ZONE, REGION, ZONE_ID, CAPACITY_TYPE)
# Karpenter reads each of these labels as the other.
ALIASES = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "topology.ebs.csi.aws.com/zone": ZONE,
}
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


class Values(NamedTuple):
    """Either the listed values, or with `inverted` all others that are within the bounds."""

    listed: frozenset[str] = frozenset()
    inverted: bool = False
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, given: Requirement | PoolRequirement) -> Values:
        operator = given.operator
        if operator in ("In", "NotIn"):
            return cls(frozenset(given.values), operator == "NotIn")
        if operator in ("Exists", "DoesNotExist"):
            return cls(inverted=operator == "Exists")
        bound = int(given.values[0]) if _INTEGER.fullmatch(given.values[0]) else 0
        if operator.startswith("G"):
            return cls(inverted=True, low=bound + (operator == "Gt"))
        return cls(inverted=True, high=bound - (operator == "Lt"))

    @property
    def allows_absence(self) -> bool:
        """Whether it is a `NotIn` or a `DoesNotExist`."""
        return self.inverted == bool(self.listed)

    def has(self, value: str | None) -> bool:
        """Tell whether a label's value is in the set. None stands for an absent label."""
        if value is None:
            return self.allows_absence
        if (value in self.listed) == self.inverted:
            return False
        if self.low == -math.inf and self.high == math.inf:
            return True
        return bool(_INTEGER.fullmatch(value)) and self.low <= int(value) <= self.high

    def intersection(self, other: Values) -> Values:
        if not (self.inverted and other.inverted):
            finite, rest = (other, self) if self.inverted else (self, other)
            return Values(frozenset(filter(rest.has, finite.listed)))
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Values(self.listed | other.listed, True, low, high) if low <= high else NOTHING


ANY, NOTHING = Values(inverted=True), Values()


class Requirements(frozenset[tuple[str, Values]]):
    """The values that each label may have. Make them with the functions of this module."""

    by_key: dict[str, Values]

    def get(self, key: str) -> Values:
        return self.by_key.get(key, ANY)

    def first_unmet(self, labels: Mapping[str, str]) -> str | None:
        """Return the first key on which these labels fail, if there is one."""
        return next((k for k, each in self.by_key.items() if not each.has(labels.get(k))), None)


def combined(pairs: Iterable[tuple[str, Values]]) -> Requirements:
    by_key: dict[str, Values] = {}
    for given, values in pairs:
        key = ALIASES.get(given, given)
        by_key[key] = by_key[key].intersection(values) if key in by_key else values
    made = Requirements(by_key.items())
    made.by_key = by_key
    return _shared(made)


@lru_cache(8192)
def _shared(requirements: Requirements) -> Requirements:
    """Return the first instance of equal requirements, since caches compare those quickest."""
    return requirements


def requirements_of(expressions: Iterable[Requirement | PoolRequirement]) -> Requirements:
    return combined((each.key, Values.of(each)) for each in expressions)


@lru_cache(8192)
def one_of(key: str, *values: str) -> Requirements:
    return combined([(key, Values(frozenset(values)))])


def conflict(claim: Requirements, pod: Requirements, well_known: frozenset[str]) -> str | None:
    """Return the first key on which a claim cannot give a pod what it asks for."""
    for key, asked in pod.by_key.items():
        offered = claim.by_key.get(key)
        if offered is None:
            if not (asked.allows_absence or key in well_known or key.startswith(LABEL)):
                return key
        elif offered.intersection(asked) == NOTHING and not (
            offered.allows_absence and asked.allows_absence
        ):
            return key
    return None


@lru_cache(8192)
def narrowed(
    claim: Requirements, pod: Requirements, well_known: frozenset[str]
) -> Requirements | None:
    """Return a claim's requirements with a pod's added, or None if they are in conflict."""
    if conflict(claim, pod, well_known):
        return None
    return combined([*claim.by_key.items(), *pod.by_key.items()])


def normalized(labels: Mapping[str, str]) -> dict[str, str]:
    """Return a node's labels, with the usual key added for each alias."""
    return {ALIASES[key]: labels[key] for key in ALIASES if key in labels} | dict(labels)
