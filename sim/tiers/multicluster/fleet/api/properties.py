"""The properties of members, which are compared as exact quantities."""

from __future__ import annotations

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from sim.objects.values.quantity import exact_quantity
from sim.tiers.multicluster.fleet.api.kinds import MemberCluster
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
    """Parse a quantity into billionths, the finest unit that Kubernetes keeps.

    Raise ValueError if the text is not a quantity.
    """
    exact = exact_quantity(text) * 10**9
    return math.ceil(exact) if exact > 0 else math.floor(exact)


class PropertyColumn:
    """This column holds one property of every member."""

    def __init__(self, name: str, members: Sequence[MemberCluster]) -> None:
        self.faults: dict[int, str] = {}  # This says, by row, why a value cannot be read.
        exact: list[int | None] = []
        for row, member in enumerate(members):
            try:
                exact.append(_value(name, member))
            except ValueError as error:
                exact.append(None)
                self.faults[row] = f"property {name} of cluster {member.name}: {error}"
        self.values = np.array(
            [math.nan if value is None else value / 10**9 for value in exact], np.float64
        )
        self.present: Mask = ~np.isnan(self.values)
        # A value can need more than 64 bits, so ranks are compared instead of values.
        self._distinct = sorted({value for value in exact if value is not None})
        self._ranks = np.array([self._rank(value or 0) for value in exact], np.int64)

    def meets(self, comparison: str, text: str) -> Mask:
        """Return which members have the property and compare as asked with the quantity `text`."""
        met: Mask = _COMPARISONS[comparison](self._ranks, self._rank(billionths(text)))
        return met & self.present

    def _rank(self, value: int) -> int:
        """Return a small number that sorts among the members' ranks as the value does."""
        return bisect_left(self._distinct, value) + bisect_right(self._distinct, value)


def _value(name: str, member: MemberCluster) -> int | None:
    """Return the member's property in billionths, or None if the member does not have it."""
    if not name.startswith(RESOURCE_PREFIX):
        reported = member.status.properties.get(name)
        return billionths(str(reported.value)) if reported else None
    amount, _, resource = name.removeprefix(RESOURCE_PREFIX).partition("-")
    if "-" in resource or amount not in USAGE_FIELDS:
        raise ValueError(
            "Fleet reads only <total|allocatable|available>-<resource without a hyphen>"
        )
    thousandths = getattr(member.status.resource_usage, USAGE_FIELDS[amount]).get(resource)
    return None if thousandths is None else int(thousandths) * 10**6
