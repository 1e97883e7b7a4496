"""Devices as units of hardware, and how much of each unit is in use or can still be had.

A unit is a device or, where devices are partitions of a counter set, that set. Amounts are
thousandths. A class is counted in its own devices, or in the smallest if they differ in size.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from sim.tiers.dra.devices import COMPUTE, Device, DeviceTraits, DeviceUse, Identity, Pool
from sim.tiers.dra.inventory import Inventory
from sim.tiers.dra.requests import Result
from sim.util.memo import Memo

FULL = 1000
_MIG_PROFILE, _COMPUTE_SLICES = re.compile(r"([1-7])g\.\d+gb"), 7
_Held = tuple[tuple[int, int], ...]  # Each pair is a part's index, and how much of it is taken.


class _Part(NamedTuple):
    """One device of a unit."""

    classes: tuple[str, ...]
    consumes: tuple[tuple[str, int], ...]


class Reading(NamedTuple):
    """The state of a unit."""

    share: int  # This much of the whole unit is in use.
    used: dict[str, int]  # These two are by class.
    free: dict[str, int]


class Layout:
    """What alike units have in common. `gpus` is how much of a GPU one unit is, if any."""

    def __init__(
        self, counters: Mapping[str, int], parts: tuple[_Part, ...], first: DeviceTraits
    ) -> None:
        self._counters, self._parts = counters, parts
        self.model = first.model
        self.gpus = Fraction(1) if counters else _size_of_fixed_partition(first)
        self.gpus *= first.driver.startswith("gpu.")
        self.sizes = [_size(dict(part.consumes), counters) for part in parts]
        self.gpu_shares = [int(FULL * size * self.gpus) for size in self.sizes]
        self.smallest: dict[str, Fraction] = {}
        for part, size in zip(parts, self.sizes, strict=True):
            for name in part.classes:
                self.smallest[name] = min(size, self.smallest.get(name, size))
        self.readings: Memo[_Held, Reading] = Memo(self._reading)
        self.capacity = self.readings[()].free

    def _reading(self, held: _Held) -> Reading:
        left, taken = Counter(self._counters), dict(held)
        for index in taken:
            left.subtract(dict(self._parts[index].consumes))
        used, free = {}, {}
        for name, smallest in self.smallest.items():
            own = [index for index, part in enumerate(self._parts) if name in part.classes]
            used[name] = round(sum(self.sizes[i] * taken.get(i, 0) for i in own) / smallest)
            free[name] = round(self._obtainable(own, taken, left.copy()) / smallest)
        share = sum(self.sizes[index] * amount for index, amount in held)
        return Reading(min(FULL, round(share)), used, free)

    def _obtainable(self, own: list[int], taken: dict[int, int], left: Counter[str]) -> Fraction:
        """Add up how much of the unit these parts could still take together, the largest first."""
        total = Fraction(0)
        for index in sorted(own, key=lambda index: -self.sizes[index]):
            consumes = self._parts[index].consumes
            if index not in taken:
                if any(left[counter] < amount for counter, amount in consumes):
                    continue
                left.subtract(dict(consumes))
            total += self.sizes[index] * (FULL - taken.get(index, 0))
        return total


@dataclass(eq=False, slots=True)
class Unit:
    """One piece of hardware. Its devices are in the order of its layout's parts."""

    devices: list[Device]
    layout: Layout

    def read(self, use_of: Callable[[Identity], DeviceUse | None]) -> Reading:
        held = [
            (index, FULL if use.exclusive else _share(device, use.consumed))
            for index, device in enumerate(self.devices)
            if (use := use_of(device.identity))
        ]
        return self.layout.readings[tuple(held)]


class Hardware:
    """The units of one cluster. Call `refresh` before reading them."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.version = -1
        self.units: dict[Pool, list[Unit]] = {}
        # A device can draw on several counter sets. It has an index in each of those units.
        self.places: defaultdict[Identity, list[tuple[Unit, int]]] = defaultdict(list)
        self.layouts: dict[Hashable, Layout] = {}

    def refresh(self) -> None:
        inventory = self.inventory
        inventory.refresh()
        if self.version == inventory.version:
            return
        self.version, self.places, self.layouts = inventory.version, defaultdict(list), {}
        classes: dict[DeviceTraits, tuple[str, ...]] = {}
        for pool in inventory.pools.values():
            for device in pool.devices.values():
                if device.traits not in classes:
                    classes[device.traits] = tuple(c.name for c in inventory.classes_of(device))
        reachable = filter(inventory.is_reachable, inventory.current.values())
        self.units = {pool: self._units_of(pool, classes) for pool in reachable}

    def gpus_in(self, results: Iterable[Result]) -> int:
        """Return how much of a GPU these allocated devices are."""
        total = 0
        for result in results:
            for unit, index in () if result.admin_access else self.places.get(result.identity, ()):
                share = unit.layout.gpu_shares[index]
                if result.share_id:
                    share = share * _share(unit.devices[index], result.consumed_capacity) // FULL
                total += share
        return total

    def _units_of(self, pool: Pool, classes: Mapping[DeviceTraits, tuple[str, ...]]) -> list[Unit]:
        members: defaultdict[Device | str, list[Device]] = defaultdict(list)
        for device in pool.devices.values():
            for name in dict.fromkeys(key[0] for key, _ in device.consumes) or [device]:
                members[name].append(device)
        units = []
        for name, devices in members.items():
            counters = {key[1]: n for key, n in pool.counters.items() if key[0] == name}
            parts = tuple(
                _Part(classes[d.traits], tuple((k[1], n) for k, n in d.consumes if k[0] == name))
                for d in devices
            )
            first = devices[0].traits
            key = (*counters.items(), parts, first.driver, first.model, first.profile)
            if key not in self.layouts:
                self.layouts[key] = Layout(counters, parts, first)
            units.append(Unit(devices, self.layouts[key]))
            for index, device in enumerate(devices):
                self.places[device.identity].append((units[-1], index))
        return units


def _size(consumes: Mapping[str, int], counters: Mapping[str, int]) -> Fraction:
    """Return a device's part of its unit: of the compute if that is stated, else on average."""
    names = [COMPUTE] if counters.get(COMPUTE) and consumes.get(COMPUTE) else list(counters)
    parts = [Fraction(consumes.get(name, 0), counters[name]) for name in names if counters[name]]
    return sum(parts, Fraction(0)) / len(parts) if any(parts) else Fraction(1)


def _size_of_fixed_partition(traits: DeviceTraits) -> Fraction:
    """Return the part of a GPU that a device without counters is, which its MIG profile tells."""
    match = _MIG_PROFILE.match(traits.profile)
    return Fraction(int(match[1]), _COMPUTE_SLICES) if match else Fraction(1)


def _share(device: Device, consumed: Mapping[str, int]) -> int:
    """Return how full a shared device's fullest capacity is."""
    sizes = device.traits.capacity.items()
    shares = [consumed.get(name, 0) / size.value for name, size in sizes if size.value]
    return round(FULL * min(1.0, max(shares, default=1.0)))
