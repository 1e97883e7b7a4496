"""Writes to the ledger the use of each device class and model, and the GPUs of pods and nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from sim.cluster.state import Cluster
from sim.engine.clock import RECORDER
from sim.engine.ledger import DEVICES, NONE, Series
from sim.engine.wakeup import Wakeup
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.tiers.dra.devices import Claim, DeviceUse, Identity
from sim.tiers.dra.hardware import FULL, Hardware, Reading, Unit
from sim.tiers.dra.requests import Allocation, DeviceClaim, Result
from sim.tiers.dra.results.records import CLAIM, CLASS, MODEL, TAKEN
from sim.tiers.dra.slices import DeviceClass, ResourceSlice


class DeviceGauges:
    """The writer of these facts, which runs once for each instant with a change."""

    def __init__(self, cluster: Cluster, hardware: Hardware) -> None:
        self._cluster, self._hardware = cluster, hardware
        self._store = store = cluster.store
        self._version = -1
        self._readings: dict[Unit, Reading] = {}  # These are as last counted.
        # These three are by dimension and key.
        self._used: Counter[tuple[str, str]] = Counter()
        self._capacity: Counter[tuple[str, str]] = Counter()
        self._classes_of: dict[tuple[str, str], set[str]] = {}
        self._waiting_claims: Counter[str] = Counter()  # They are counted by class.
        self._changed: dict[Identity, None] = {}
        self._holders: list[tuple[int, int, Allocation]] = []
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

    def holds(self, pod: Pod, claim: Claim) -> None:
        """Record the GPUs of a bound pod's claim."""
        if claim.allocation:
            ledger = self._store.ledger
            shared = NONE if claim.owner else ledger.shared_claims[ledger.qualified(claim.key)]
            self._holders.append((pod.uid, shared, claim.allocation))
            self.changed()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._store.all(ResourceSlice):
            self.changed()

    def _write(self) -> None:
        hardware, ledger = self._hardware, self._store.ledger
        hardware.refresh()
        if self._version != hardware.version:
            self._count_capacity()
        places = (place for device in self._changed for place in hardware.places.get(device, ()))
        for unit in dict.fromkeys(unit for unit, _ in places):
            self._count_use(unit)
        self._changed.clear()
        for key, capacity in self._capacity.items():
            waiting = sum(map(self._waiting_claims.__getitem__, self._classes_of.get(key, ())))
            series = Series(*key, DEVICES)
            ledger.gauge(self._store.clock.now, series, self._used[key], capacity, waiting)
        for pod, shared, allocation in self._holders:
            if amount := hardware.gpus_in(allocation.devices.results):
                ledger.claimed_gpus.add((pod, shared, amount))
        self._holders.clear()

    def _count_capacity(self) -> None:
        """Count all units afresh, after the inventory has been rebuilt."""
        hardware, ledger = self._hardware, self._store.ledger
        self._version = hardware.version
        self._capacity = Counter(dict.fromkeys(self._capacity, 0))
        self._readings, self._used, self._classes_of = {}, Counter(), {}
        gpus: Counter[int] = Counter()
        for pool, units in hardware.units.items():
            # GPUs that several nodes can reach are counted on the first.
            row = next(row for row in pool.rows if self._cluster.position[row] >= 0)
            node = ledger.node_names[self._cluster.names[row]]
            for layout, count in Counter(unit.layout for unit in units).items():
                self._capacity[MODEL, layout.model] += FULL * count
                self._classes_of.setdefault((MODEL, layout.model), set()).update(layout.capacity)
                for name, amount in sorted(layout.capacity.items()):
                    for key in (CLASS, name), (TAKEN, name):
                        self._capacity[key] += amount * count
                        self._classes_of[key] = {name}
                gpus[node] += count * int(FULL * layout.gpus)
        for node, amount in (+gpus).items():
            ledger.node_gpus[node] = max(amount, ledger.node_gpus.get(node, 0))
        self._changed = dict.fromkeys(hardware.inventory.uses)

    def _count_use(self, unit: Unit) -> None:
        layout, used = unit.layout, self._used
        old = self._readings.get(unit) or layout.readings[()]
        new = self._readings[unit] = unit.read(self._confirmed_use)
        used[MODEL, layout.model] += new.share - old.share
        for name in layout.capacity:
            used[CLASS, name] += new.used[name] - old.used[name]
            used[TAKEN, name] -= new.free[name] - old.free[name]

    def _confirmed_use(self, device: Identity) -> DeviceUse | None:
        """Return the device's use, unless it is all in flight, for pods that may never be bound."""
        use = self._hardware.inventory.uses.get(device)
        if use:
            for claim in use.holders:
                if claim.in_flight is None:
                    return use
        return None


@lru_cache(maxsize=1024)
def _classes(devices: DeviceClaim) -> frozenset[str]:
    return frozenset(option.device_class_name for _, option in devices.options())
