"""Sums of requests, in counted units."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS, ResourceList, counted

Reading = Mapping[str, float]


class Amounts(dict[str, float]):
    """0 for a resource that is not there."""

    def __missing__(self, resource: str) -> float:
        return 0

    @classmethod
    def of(cls, quantities: ResourceList) -> Amounts:
        return cls({name: counted(name, amount) for name, amount in quantities.items()})

    def add(self, other: Reading, times: float = 1) -> Amounts:
        for name, amount in other.items():
            self[name] += amount * times
        return self

    def beyond(self, other: Amounts) -> Amounts:
        """What it has more of."""
        return Amounts({r: amount - other[r] for r, amount in self.items() if amount > other[r]})

    def dominant_share(self, whole: Amounts) -> float:
        """Something of nothing counts as all of it."""
        return max([n / whole[r] if whole[r] else 1.0 for r, n in self.items() if n], default=0.0)

    def within(self, other: Amounts) -> bool:
        """In every resource, with Volcano's tolerance."""
        return all(amount < other[name] + 0.1 for name, amount in self.items())


@lru_cache(4096)
def request_of(shape: Shape) -> Amounts:
    """Shared: do not change it."""
    return Amounts({name: n for name, n in shape.requests.items() if n} | {PODS: 1})


def best_effort(shape: Shape) -> bool:
    return len(request_of(shape)) == 1
