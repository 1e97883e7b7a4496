"""A catalog's instance types as bitsets, so that a claim is matched with all of them at once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from sim.objects.catalog import aws
from sim.objects.catalog.catalog import Catalog
from sim.objects.catalog.kinds import CAPACITY_TYPE, ON_DEMAND, SPOT
from sim.objects.kinds.node import KUBELET_LABELS
from sim.objects.meta import INSTANCE_TYPE, NODE_POOL, ZONE
from sim.objects.values.quantity import CPU, MEMORY, PODS, STORAGE, ResourceList, counted
from sim.tiers.karpenter.kinds import NodeClassSpec
from sim.tiers.karpenter.planning.bitsets import Thresholds, union
from sim.tiers.karpenter.planning.requirements import OFFERING_KEYS, Requirements, Values
from sim.util.memo import Memo

Zones = Mapping[str, Mapping[str, str]]  # It has the labels that all nodes of each zone have.


class Machine(NamedTuple):
    """An instance type, as a node of one node class would have it."""

    name: str
    labels: dict[str, str]
    capacity: ResourceList
    allocatable: ResourceList


@dataclass(eq=False)
class Market:
    """The offerings of one capacity type in one zone."""

    zone: str
    capacity_type: str
    labels: dict[str, str]
    prices: list[float]  # A type that is not sold here has an infinite price.
    stocked: int = 0  # The catalog has these types in stock.
    available: int = 0  # These can be launched now.
    by_price: Thresholds = field(init=False)


class InstanceTypes:
    """The types of a catalog in the order of their names, which is that of their bits."""

    def __init__(self, catalog: Catalog, zones: Zones, node_class: NodeClassSpec) -> None:
        self.catalog = catalog
        self.machines = [_machine(catalog, name, node_class) for name in sorted(catalog.types)]
        self.number = {each.name: number for number, each in enumerate(self.machines)}
        self.all = (1 << len(self.machines)) - 1
        self.with_label: dict[str, dict[str, int]] = {}
        for number, machine in enumerate(self.machines):
            for key, value in machine.labels.items():
                by_value = self.with_label.setdefault(key, defaultdict(int))
                by_value[value] |= 1 << number
        self.well_known = frozenset([*self.with_label, *OFFERING_KEYS, NODE_POOL])
        self.markets = self._markets(catalog, zones)
        self.matching = Memo(self._matching)
        self.markets_for = Memo(self._markets_for)
        self.by_capacity = Memo(partial(self._thresholds, "capacity"))
        self._by_allocatable = Memo(partial(self._thresholds, "allocatable"))
        self._with_values = Memo(self._types_with)

    def holding(self, requests: Mapping[str, int], among: int) -> int:
        """Return those of some types on which pods can request this much."""
        for resource, amount in requests.items():
            among &= self._by_allocatable[resource].at_least(amount)
        return among

    def largest(self, resource: str, among: int) -> int:
        return int(self.by_capacity[resource].largest(among))

    def distinct(self, key: str, among: int) -> int:
        """Count the values that some types have for a label."""
        if key in OFFERING_KEYS:
            return len({m.labels.get(key) for m in self.markets if m.available & among} - {None})
        if key == INSTANCE_TYPE:
            return among.bit_count()
        return sum(bool(types & among) for types in self.with_label.get(key, {}).values())

    def cheaper_than(self, price: float, requirements: Requirements) -> int:
        """Return the types that cost less in each allowed zone, as spot if that is allowed."""
        cheaper = decided = 0
        for kind in (SPOT, ON_DEMAND):
            sold = dear = 0
            for market in self.markets_for[requirements]:
                if market.capacity_type == kind:
                    sold |= market.available
                    dear |= market.available & market.by_price.at_least(price)
            cheaper |= sold & ~dear & ~decided
            decided |= sold
        return cheaper

    def lowest_price(self, number: int, requirements: Requirements) -> float:
        markets = self.markets_for[requirements]
        return min(
            (m.prices[number] for m in markets if m.available >> number & 1), default=math.inf
        )

    def withhold(self, offerings: list[tuple[str, str, str]], zones: set[str]) -> None:
        """Make just these zones and offerings (type, zone, capacity type) unavailable."""
        for market in self.markets:
            names = [n for n, *place in offerings if place == [market.zone, market.capacity_type]]
            lacking = union(1 << self.number[name] for name in names if name in self.number)
            market.available = 0 if market.zone in zones else market.stocked & ~lacking
        self.matching.clear()

    def describes(self, key: str) -> bool:
        """Tell whether a label comes from the instance type."""
        return key in self.with_label or key.startswith(aws.LABEL)

    def _matching(self, requirements: Requirements) -> int:
        """Return the types that meet the requirements, and have an offering that does."""
        types = union(market.available for market in self.markets_for[requirements])
        for pair in requirements:
            if self.describes(pair[0]):
                types &= self._with_values[pair]
        return types

    def _markets_for(self, requirements: Requirements) -> list[Market]:
        asked = [(key, values) for key, values in requirements if key in OFFERING_KEYS]
        asked = [pair for pair in asked if pair[0] not in self.with_label]
        return [m for m in self.markets if all(v.has(m.labels.get(key)) for key, v in asked)]

    def _types_with(self, pair: tuple[str, Values]) -> int:
        by_value, values = self.with_label.get(pair[0], {}), pair[1]
        lacking = self.all & ~union(by_value.values()) if values.allows_absence else 0
        return lacking | union(types for value, types in by_value.items() if values.has(value))

    def _thresholds(self, which: str, resource: str) -> Thresholds:
        amounts = (getattr(each, which).get(resource, 0) for each in self.machines)
        return Thresholds([counted(resource, amount) for amount in amounts])

    def _markets(self, catalog: Catalog, zones: Zones) -> list[Market]:
        markets: dict[tuple[str, str], Market] = {}
        for number, machine in enumerate(self.machines):
            shortages = catalog.types[machine.name].spec.out_of_stock
            for offering in catalog.offerings(machine.name, list(zones)):
                zone, kind = place = offering.zone, offering.capacity_type
                if place not in markets:
                    labels = {**zones.get(zone, {}), ZONE: zone, CAPACITY_TYPE: kind}
                    markets[place] = Market(zone, kind, labels, [math.inf] * len(self.machines))
                markets[place].prices[number] = offering.price
                if kind in (SPOT, ON_DEMAND) and not any(each.covers(*place) for each in shortages):
                    markets[place].stocked |= 1 << number
        for market in markets.values():
            market.available, market.by_price = market.stocked, Thresholds(market.prices)
        return [markets[place] for place in sorted(markets)]


def _machine(catalog: Catalog, name: str, node_class: NodeClassSpec) -> Machine:
    labels = KUBELET_LABELS | catalog.types[name].spec.labels | {INSTANCE_TYPE: name}
    capacity, allocatable = catalog.capacity(name), catalog.allocatable(name)
    kubelet, disks = node_class.kubelet, node_class.block_device_mappings
    pods = capacity[PODS] if kubelet.max_pods is None else kubelet.max_pods * 1000
    if kubelet.pods_per_core:
        pods = min(pods, kubelet.pods_per_core * capacity.get(CPU, 0))
    if pods != capacity[PODS] or kubelet.max_pods is not None:
        capacity[PODS] = allocatable[PODS] = pods
    # Bottlerocket keeps pods' data on its second disk.
    root = next((each for each in disks if each.root_volume), disks[-1] if disks else None)
    size = int(root.ebs.volume_size or 0) if root else 0
    local = labels.get(aws.LABEL + "local-nvme", "")
    if node_class.instance_store_policy == "RAID0" and local.isdecimal():
        size = int(local) * 10**12
    if size:
        capacity[STORAGE], allocatable[STORAGE] = size, aws.allocatable_disk(size // 1000) * 1000
    evicts = {MEMORY: aws.EVICTION_MEMORY * 1000, STORAGE: capacity.get(STORAGE, 0) // 10}
    for resource in kubelet.kube_reserved.keys() & capacity.keys():
        kept = kubelet.kube_reserved[resource] + evicts.get(resource, 0)
        allocatable[resource] = capacity[resource] - kept
    for resource in kubelet.system_reserved.keys() & capacity.keys():
        allocatable[resource] -= kubelet.system_reserved[resource]
    if (threshold := kubelet.eviction_hard.memory) and MEMORY in capacity:
        allocatable[MEMORY] -= threshold.of(capacity[MEMORY]) - evicts[MEMORY]
    return Machine(
        name, labels, capacity, ResourceList({k: max(0, n) for k, n in allocatable.items()})
    )
