"""How much of each device class and model is in use, for the ledger.

Use is counted in units of hardware. A unit is a device or, where devices are partitions of a
counter set, that set. A shared device is as used as its fullest capacity, and a counter set as
its counters are on average.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from sim.engine.api.store import Store
from sim.engine.clock import RECORDER
from sim.engine.ledger import DEVICES, Series
from sim.objects.kinds.node import Node
from sim.tiers.dra.allocator import spent_counters
from sim.tiers.dra.devices import Device, Identity, Pool, Use
from sim.tiers.dra.inventory import Inventory
from sim.tiers.dra.requests import Allocation, DeviceClaim, Result
from sim.tiers.dra.results.records import CLAIM, CLASS, MODEL
from sim.tiers.dra.slices import DeviceClass, ResourceSlice

_UNIT = 1000


class DeviceGauges:
    """They are written once for each instant at which something changed."""

    def __init__(self, store: Store, inventory: Inventory) -> None:
        self._store = store
        self._inventory = inventory
        self._version = -1
        self._units: dict[Pool, dict[Any, set[Series]]] = {}  # by counter set's name, or device
        self._shares: dict[tuple[Pool, Any], int] = {}  # of each unit, as last counted
        self._used: Counter[Series] = Counter()
        self._capacity: Counter[Series] = Counter()
        self._wanted: Counter[str] = Counter()  # waiting claims, by class
        self._classes_of: dict[Series, set[str]] = {}
        self._changed: dict[Identity, None] = {}
        self._awake = False
        store.watch([ResourceSlice, DeviceClass], lambda old, new: self.changed())
        store.watch([Node], self._node_changed)

    def changed(self, results: Iterable[Result] = ()) -> None:
        for result in results:
            self._changed[result.driver, result.pool, result.device] = None
        if not self._awake:
            self._awake = True
            self._store.clock.at(self._store.clock.now, RECORDER, self._write)

    def wanted(self, devices: DeviceClaim, change: int) -> None:
        for name in _classes(devices):
            self._wanted[name] += change
        self.changed()

    def allocated(self, claim: str, allocation: Allocation, since: int) -> None:
        self._store.ledger.delay(CLAIM, claim, since, self._store.clock.now)
        self.changed(allocation.devices.results)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._store.all(ResourceSlice):
            self.changed()

    def _write(self, _: Any) -> None:
        self._awake = False
        self._inventory.refresh()
        if self._version != self._inventory.version:
            self._list_units()
        partitioned: dict[Pool, None] = {}
        for device in filter(None, map(self._inventory.device, self._changed)):
            if device.pool not in self._units:
                continue
            if device.consumes:
                partitioned[device.pool] = None
            else:
                use = self._settled_use(device)
                share = 0 if use is None else _UNIT if use.whole else _share_of(device, use)
                self._set_share(device.pool, device, share)
        for pool in partitioned:
            self._count_sets(pool)
        self._changed.clear()
        now, ledger = self._store.clock.now, self._store.ledger
        for series, capacity in self._capacity.items():
            wanted = sum(map(self._wanted.__getitem__, self._classes_of.get(series, ())))
            ledger.gauge(now, series, self._used[series], capacity, wanted)

    def _list_units(self) -> None:
        self._version = self._inventory.version
        self._capacity = Counter(dict.fromkeys(self._capacity, 0))
        self._units, self._shares, self._used, self._classes_of = {}, {}, Counter(), {}
        for pool in filter(self._inventory.in_reach, self._inventory.current.values()):
            units = self._units[pool] = {}
            for device in pool.devices.values():
                model, series = Series(MODEL, device.traits.model, DEVICES), set()
                for each in self._inventory.classes_of(device):
                    series.add(own := Series(CLASS, each.name, DEVICES))
                    for served in (own, model):
                        self._classes_of.setdefault(served, set()).add(each.name)
                for unit in {key[0] for key, _ in device.consumes} or [device]:
                    # A counter set has the model of its first device.
                    units.setdefault(unit, {model}).update(series)
            for series in units.values():
                self._capacity.update(dict.fromkeys(sorted(series), _UNIT))
        self._changed = dict.fromkeys(self._inventory.uses)

    def _settled_use(self, device: Device) -> Use | None:
        """Devices in flight are not in use yet: their pod may never be bound."""
        use = self._inventory.uses.get(device.identity)
        for claim in use.holders if use else ():
            if claim.in_flight is None:
                return use
        return None

    def _count_sets(self, pool: Pool) -> None:
        held = {d.identity: use for d in pool.devices.values() if (use := self._settled_use(d))}
        spent = spent_counters(pool, held)
        for unit in self._units[pool]:
            if type(unit) is not Device:
                parts = [spent[k] / n for k, n in pool.counters.items() if k[0] == unit and n]
                self._set_share(
                    pool, unit, round(_UNIT * min(1.0, sum(parts) / max(1, len(parts))))
                )

    def _set_share(self, pool: Pool, unit: Any, share: int) -> None:
        if change := share - self._shares.get((pool, unit), 0):
            self._shares[pool, unit] = share
            for series in self._units[pool][unit]:
                self._used[series] += change


@lru_cache(maxsize=1024)
def _classes(devices: DeviceClaim) -> frozenset[str]:
    return frozenset(option.device_class_name for _, option in devices.options())


def _share_of(device: Device, use: Use) -> int:
    sizes = device.traits.capacity.items()
    shares = [use.consumed[name] / each.value for name, each in sizes if each.value]
    return round(_UNIT * min(1.0, max(shares, default=1.0)))
