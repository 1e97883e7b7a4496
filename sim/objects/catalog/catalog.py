"""A catalog puts instance types together with the price lists that add to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sim.objects.catalog.kinds import ON_DEMAND, SPOT, InstanceType, Offering, PriceList
from sim.objects.values.quantity import PODS, ResourceList

_DEFAULT_PODS = {PODS: 110_000}


class Catalog:
    """Instance types by name. A price list overrides a type's own price, and an earlier list's."""

    def __init__(self, types: Iterable[InstanceType], lists: Iterable[PriceList] = ()) -> None:
        self.types = {each.name: each for each in types}
        self._lists = [each.spec for each in lists]
        self._prices: dict[str, dict[tuple[str, str], float]] = {}

    @property
    def zones(self) -> set[str]:
        """The zones that the catalog names."""
        priced = {zone for name in self.types for zone, _ in self._prices_of(name)}
        listed = {z for each in self._lists for zones in each.zones.values() for z in zones}
        return (priced | listed) - {""}

    def allocatable(self, name: str) -> ResourceList:
        """Return what the pods on a node of this type can request in all."""
        spec = self.types[name].spec
        return ResourceList(_DEFAULT_PODS | spec.capacity | spec.allocatable)

    def capacity(self, name: str) -> ResourceList:
        return ResourceList(self.allocatable(name) | self.types[name].spec.capacity)

    def price(self, name: str, zone: str = "", capacity_type: str = ON_DEMAND) -> float | None:
        """Return the price of one hour, or None if the catalog has none for this capacity type.

        In a zone that has no price, it is the lowest of the other zones' prices.
        """
        prices = self._prices_of(name)
        for key in ((zone, capacity_type), ("", capacity_type)):
            if key in prices:
                return prices[key]
        return min((p for (_, kind), p in prices.items() if kind == capacity_type), default=None)

    def offerings(self, name: str, zones: Sequence[str]) -> list[Offering]:
        """List how a type is sold, in stock or not. A price without a zone holds in `zones`."""
        prices = self._prices_of(name)
        anywhere = {
            (zone, kind): price for (z, kind), price in prices.items() if not z for zone in zones
        }
        limits = [each.zones for each in self._lists if each.zones]
        return [
            Offering(price, zone, kind)  # type: ignore[arg-type]
            for (zone, kind), price in (anywhere | prices).items()
            if zone and (not limits or any(zone in limit.get(name, ()) for limit in limits))
        ]

    def _prices_of(self, name: str) -> dict[tuple[str, str], float]:
        """Return a type's prices by zone and capacity type."""
        if name not in self._prices:
            spec = self.types[name].spec if name in self.types else None
            given = [*(spec.offerings if spec else ())]
            given += [one for each in self._lists for one in each.offerings.get(name, ())]
            prices: dict[tuple[str, str], float] = {
                (each.zone, each.capacity_type): each.price for each in given
            }
            if spec and spec.spot_discount is not None and all(k != SPOT for _, k in prices):
                prices |= {
                    (zone, SPOT): round(price * (1 - spec.spot_discount), 9)
                    for (zone, kind), price in prices.items()
                    if kind == ON_DEMAND
                }
            self._prices[name] = prices
        return self._prices[name]
