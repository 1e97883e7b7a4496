"""How much of each device class and model is in use, for the ledger.

Use is counted in units of hardware. A unit is a device or, where devices are partitions of a
counter set, that set. A shared device is as used as its fullest capacity, and a counter set as
its counters are on average.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from sim.engine.api.store import Store
from sim.engine.clock import RECORDER
from sim.engine.ledger import DEVICES, Series
from sim.engine.wakeup import Wakeup
from sim.objects.kinds.node import Node
from sim.tiers.dra.allocator import consumed_counters
from sim.tiers.dra.devices import Device, DeviceUse, Identity, Pool
from sim.tiers.dra.inventory import Inventory
from sim.tiers.dra.requests import Allocation, DeviceClaim, Result
from sim.tiers.dra.results.records import CLAIM, CLASS, MODEL
from sim.tiers.dra.slices import DeviceClass, ResourceSlice

_FULL = 1000  # Shares are counted in thousandths of a unit.
_Unit = Device | str  # A counter set goes by its name.


class DeviceGauges:
    """The writer of these gauges, which runs once for each instant with a change."""

    def __init__(self, store: Store, inventory: Inventory) -> None:
        self._store = store
        self._inventory = inventory
        self._version = -1
        self._units: dict[Pool, dict[_Unit, set[Series]]] = {}  # A unit counts in these series.
        self._shares: dict[tuple[Pool, _Unit], int] = {}  # These are as last counted.
        self._used: Counter[Series] = Counter()
        self._capacity: Counter[Series] = Counter()
        self._waiting_claims: Counter[str] = Counter()  # They are counted by class.
        self._classes_of: dict[Series, set[str]] = {}
        self._changed: dict[Identity, None] = {}
        self._wakeup = Wakeup(store.clock, RECORDER, self._write, repeats=True)
        store.watch([ResourceSlice, DeviceClass], lambda old, new: self.changed())
        store.watch([Node], self._node_changed)

    def changed(self, results: Iterable[Result] = ()) -> None:
        """Have the gauges written at the end of this instant, with these devices counted again."""
        for result in results:
            self._changed[result.driver, result.pool, result.device] = None
        if not self._wakeup.due:
            self._wakeup.request()

    def count_waiting(self, devices: DeviceClaim, change: int) -> None:
        """Record that a pod has begun (`change` is 1) or ceased (-1) to wait for a claim."""
        for name in _classes(devices):
            self._waiting_claims[name] += change
        self.changed()

    def allocated(self, claim: str, allocation: Allocation, since: int) -> None:
        """Record the end of a claim's wait, which began at `since`."""
        self._store.ledger.delay(CLAIM, claim, since, self._store.clock.now)
        self.changed(allocation.devices.results)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._store.all(ResourceSlice):
            self.changed()

    def _write(self) -> None:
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
                use = self._confirmed_use(device)
                self._set_share(device.pool, device, _share_of(device, use) if use else 0)
        for pool in partitioned:
            self._measure_counter_sets(pool)
        self._changed.clear()
        now, ledger = self._store.clock.now, self._store.ledger
        for series, capacity in self._capacity.items():
            waiting = sum(map(self._waiting_claims.__getitem__, self._classes_of.get(series, ())))
            ledger.gauge(now, series, self._used[series], capacity, waiting)

    def _list_units(self) -> None:
        """List the units and their series afresh, after the inventory has been rebuilt."""
        self._version = self._inventory.version
        self._capacity = Counter(dict.fromkeys(self._capacity, 0))
        self._units, self._shares, self._used, self._classes_of = {}, {}, Counter(), {}
        for pool in filter(self._inventory.is_reachable, self._inventory.current.values()):
            units = self._units[pool] = {}
            for device in pool.devices.values():
                model, series = Series(MODEL, device.traits.model, DEVICES), set()
                for device_class in self._inventory.classes_of(device):
                    series.add(class_series := Series(CLASS, device_class.name, DEVICES))
                    for served in (class_series, model):
                        self._classes_of.setdefault(served, set()).add(device_class.name)
                for unit in {key[0] for key, _ in device.consumes} or [device]:
                    # A counter set has the model of its first device.
                    units.setdefault(unit, {model}).update(series)
            for series in units.values():
                self._capacity.update(dict.fromkeys(sorted(series), _FULL))
        self._changed = dict.fromkeys(self._inventory.uses)

    def _confirmed_use(self, device: Device) -> DeviceUse | None:
        """Return the device's use, unless it is all in flight, for pods that may never be bound."""
        use = self._inventory.uses.get(device.identity)
        if use:
            for claim in use.holders:
                if claim.in_flight is None:
                    return use
        return None

    def _measure_counter_sets(self, pool: Pool) -> None:
        held = {d.identity: use for d in pool.devices.values() if (use := self._confirmed_use(d))}
        spent = consumed_counters(pool, held)
        for unit in self._units[pool]:
            if type(unit) is not Device:
                parts = [spent[k] / n for k, n in pool.counters.items() if k[0] == unit and n]
                self._set_share(
                    pool, unit, round(_FULL * min(1.0, sum(parts) / max(1, len(parts))))
                )

    def _set_share(self, pool: Pool, unit: _Unit, share: int) -> None:
        if change := share - self._shares.get((pool, unit), 0):
            self._shares[pool, unit] = share
            for series in self._units[pool][unit]:
                self._used[series] += change


@lru_cache(maxsize=1024)
def _classes(devices: DeviceClaim) -> frozenset[str]:
    return frozenset(option.device_class_name for _, option in devices.options())


def _share_of(device: Device, use: DeviceUse) -> int:
    if use.exclusive:
        return _FULL
    sizes = device.traits.capacity.items()
    shares = [use.consumed[name] / size.value for name, size in sizes if size.value]
    return round(_FULL * min(1.0, max(shares, default=1.0)))
