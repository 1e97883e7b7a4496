"""Sums of resources, in the units in which shapes count their requests."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS, ResourceList, counted

AmountMap = Mapping[str, float]
TOLERANCE = 0.1  # Volcano takes amounts that differ by less than this to be equal.


class Amounts(dict[str, float]):
    """An amount of each resource, which is 0 for one that is not there.

    The loops that run most use `get`, which is twice as fast as indexing a subclass of dict.
    """

    def __missing__(self, resource: str) -> float:
        return 0

    @classmethod
    def of(cls, quantities: ResourceList) -> Amounts:
        return cls({name: counted(name, amount) for name, amount in quantities.items()})

    def add(self, other: AmountMap, times: float = 1) -> Amounts:
        """Add a multiple of other amounts in place, and return this object."""
        for name, amount in other.items():
            self[name] = self.get(name, 0) + amount * times
        return self

    def beyond(self, other: Amounts) -> Amounts:
        """Return the excess over `other`, in the resources that have one."""
        return Amounts({r: amount - other[r] for r, amount in self.items() if amount > other[r]})

    def dominant_share(self, whole: Amounts) -> float:
        """Return the largest share of `whole` in any resource. A share of nothing counts as 1."""
        return max([n / whole[r] if whole[r] else 1.0 for r, n in self.items() if n], default=0.0)

    def within(self, other: Amounts) -> bool:
        """Return whether no resource exceeds that of `other`, with Volcano's tolerance."""
        for name, amount in self.items():  # noqa: SIM110 - this takes half the time of `all`
            if amount >= other.get(name, 0) + TOLERANCE:
                return False
        return True


@lru_cache(4096)
def request_of(shape: Shape) -> Amounts:
    """Return a pod's requests with its pod slot. The result is shared, so do not change it."""
    return Amounts({name: n for name, n in shape.requests.items() if n} | {PODS: 1})


def best_effort(shape: Shape) -> bool:
    """Return whether the shape asks for nothing but its pod slot."""
    return len(request_of(shape)) == 1
