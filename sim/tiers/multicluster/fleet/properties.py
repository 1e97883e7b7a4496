"""One property of every member, as a column that compares exactly."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from sim.objects.values.quantity import exact_quantity
from sim.tiers.multicluster.fleet.kinds import MemberCluster
from sim.util.arrays import Mask

RESOURCE_PREFIX = "resources.kubernetes-fleet.io/"
USAGE_FIELDS = {"total": "capacity", "allocatable": "allocatable", "available": "available"}
_COMPARISONS = {
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Lt": operator.lt,
    "Le": operator.le,
    "Eq": operator.eq,
    "Ne": operator.ne,
}


@lru_cache(maxsize=4096)
def billionths(text: str) -> int:
    """A quantity as finely as Kubernetes keeps it. Raise ValueError if it is none."""
    exact = exact_quantity(text) * 10**9
    return math.ceil(exact) if exact > 0 else math.floor(exact)


class PropertyColumn:
    def __init__(self, name: str, members: Sequence[MemberCluster]) -> None:
        self.faults: dict[int, str] = {}  # by row: why the member's value cannot be read
        exact: list[int | None] = []
        for row, member in enumerate(members):
            try:
                exact.append(_value(name, member))
            except ValueError as error:
                exact.append(None)
                self.faults[row] = f"property {name} of cluster {member.name}: {error}"
        self.values = np.array([math.nan if v is None else v / 10**9 for v in exact], np.float64)
        self.present: Mask = ~np.isnan(self.values)
        # Values can pass 64 bits, so their ranks are compared in their place.
        self._distinct = sorted({value for value in exact if value is not None})
        self._ranks = np.array([self._rank(value or 0) for value in exact], np.int64)

    def meets(self, comparison: str, text: str) -> Mask:
        met: Mask = _COMPARISONS[comparison](self._ranks, self._rank(billionths(text)))
        return met & self.present

    def _rank(self, value: int) -> int:
        return bisect_left(self._distinct, value) + bisect_right(self._distinct, value)


def _value(name: str, member: MemberCluster) -> int | None:
    if not name.startswith(RESOURCE_PREFIX):
        found = member.status.properties.get(name)
        return billionths(str(found.value)) if found else None
    amount, _, resource = name.removeprefix(RESOURCE_PREFIX).partition("-")
    if "-" in resource or amount not in USAGE_FIELDS:
        raise ValueError(
            "Fleet reads only <total|allocatable|available>-<resource without a hyphen>"
        )
    thousandths = getattr(member.status.resource_usage, USAGE_FIELDS[amount]).get(resource)
    return None if thousandths is None else int(thousandths) * 10**6
