"""Which devices each node can reach, and which are in use. Nodes that are alike share a state."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from sim.cluster.state import Cluster
from sim.engine.ledger import Codes
from sim.objects.kinds.node import Node
from sim.tiers.dra.devices import Device, Identity, Offer, Pool, Traits, Use
from sim.tiers.dra.requests import Result
from sim.tiers.dra.slices import DeviceClass, DeviceTaintRule, Reach, ResourceSlice, SliceSpec
from sim.util.arrays import Ints

_MOST_STATES = 200_000
_IDENTITY = attrgetter("identity")


class Inventory:
    """`refresh` rebuilds it after a change of slices, rules, classes, or nodes' names or labels."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._store = store = cluster.store
        self._traits: dict[Hashable, Traits] = {}
        self._stale = True
        self._states: Codes[Hashable] = Codes()
        self.uses: dict[Identity, Use] = {}  # they outlast slices
        self.pools: dict[tuple[str, str, int], Pool] = {}
        self.current: dict[tuple[str, str], Pool] = {}  # the latest generation of each
        self.offers: list[list[Offer]] = []  # by row
        self.state_of: Ints = np.zeros(0, np.int64)  # by row; equal where every search ends alike
        self.idle_state_of: Ints = np.zeros(0, np.int64)  # the same, were no device in use
        self.searches: dict[Hashable, Any] = {}  # the allocator's answers for these states
        self.version = 0
        store.watch([ResourceSlice, DeviceTaintRule, DeviceClass, Node], self._changed)

    def hold(self, claim: Any, results: Iterable[Result], sign: int) -> None:
        """Take (1) or give back (-1) the devices."""
        uses, touched = self.uses, {}
        for result in results:
            if result.admin_access:
                continue
            identity = result.identity
            use = uses.get(identity) or uses.setdefault(identity, Use())
            use.whole += sign * (not result.share_id)
            for name, amount in result.consumed_capacity.items():
                use.consumed[name] += sign * amount
            (use.holders.append if sign > 0 else use.holders.remove)(claim)
            if not use.holders:
                del uses[identity]
            touched[identity[:2]] = True
        if self._stale:
            return
        pools = [pool for key in touched for pool in self._generations.get(key, ())]
        for pool in pools:
            self._pool_states[pool] = self._pool_state(pool)
        for row in pools[0].rows if len(pools) == 1 else {r for pool in pools for r in pool.rows}:
            self.state_of[row] = self._row_state(row)

    @property
    def states(self) -> int:
        """More than any entry of `state_of`."""
        return len(self._states)

    def device(self, identity: Identity) -> Device | None:
        pool = self.current.get(identity[:2])
        return pool.devices.get(identity[2]) if pool else None

    def in_reach(self, pool: Pool) -> bool:
        return bool((self._cluster.position[pool.rows] >= 0).any())

    def classes_of(self, device: Device) -> list[DeviceClass]:
        verdict = device.traits.verdict
        return [
            each
            for each in self._store.all(DeviceClass).values()
            if all(verdict(selector.cel.expression) is True for selector in each.spec.selectors)
        ]

    def sizes(self) -> Counter[DeviceClass]:
        """How many devices each class has, partitions included."""
        self.refresh()
        devices = (device for pool in self.current.values() for device in pool.devices.values())
        return Counter(each for device in devices for each in self.classes_of(device))

    def refresh(self) -> None:
        cluster = self._cluster
        if not (
            self._stale
            or len(self.offers) != len(cluster.names)
            or len(self._states) > _MOST_STATES
        ):
            return
        self._stale, self._states, self.searches = False, Codes(), {}
        self.version += 1
        self.pools = {}
        seen: list[defaultdict[Pool, list[Any]]] = [defaultdict(list) for _ in cluster.names]
        for _, each in sorted(self._store.all(ResourceSlice).items()):
            spec = each.spec
            pool, devices = self._enter(spec)
            own = [
                set(self._rows(d.reach)) if spec.per_device_node_selection else None
                for d in devices
            ]
            for row in self._rows(spec):
                reached = [
                    (d, rows is None or row in rows) for d, rows in zip(devices, own, strict=True)
                ]
                seen[row][pool].append((spec, reached))
        self._generations: defaultdict[tuple[str, str], list[Pool]] = defaultdict(list)
        for (driver, name, _), pool in sorted(self.pools.items()):
            self._generations[driver, name].append(pool)
        self.current = {key: pools[-1] for key, pools in self._generations.items()}
        self.offers = [_offers(row, slices) for row, slices in enumerate(seen)]
        self._pool_states = {pool: self._pool_state(pool) for pool in self.pools.values()}
        self.idle_state_of = np.array([self._layout(each) for each in self.offers], np.int64)
        self.state_of = np.array([self._row_state(row) for row in range(len(seen))], np.int64)

    def _changed(self, old: Any, new: Any) -> None:
        if not (isinstance(old, Node) and new and old.labels == new.labels):
            self._stale = True

    def _enter(self, spec: SliceSpec) -> tuple[Pool, list[Device]]:
        key = (spec.driver, spec.pool.name, spec.pool.generation)
        pool = self.pools.get(key) or self.pools.setdefault(key, Pool(*key[:2]))
        for counters in spec.shared_counters:
            pool.counters |= {
                (counters.name, n): int(c.value) for n, c in counters.counters.items()
            }
        rules, devices = self._store.all(DeviceTaintRule).values(), []
        for each in spec.devices:
            if each.binding_conditions:
                self._store.ledger.warn(
                    "bindingConditions are taken to be met at once", spec.driver
                )
            identity, look = (*key[:2], each.name), Traits.key(spec.driver, each)
            traits = self._traits.get(look) or self._traits.setdefault(
                look, Traits(spec.driver, each)
            )
            ruled = [
                rule.spec.taint
                for rule in rules
                if rule.spec.device_selector and rule.spec.device_selector.matches(identity)
            ]
            consumes = tuple(
                ((consumed.counter_set, name), int(counter.value))
                for consumed in each.consumes_counters
                for name, counter in consumed.counters.items()
            )
            reach = each if spec.per_device_node_selection else spec
            devices.append(Device(identity, traits, (*each.taints, *ruled), consumes, reach, pool))
            pool.devices[each.name] = devices[-1]
        return pool, devices

    def _rows(self, reach: Reach) -> list[int]:
        cluster = self._cluster
        if reach.node_name:
            return [cluster.row_of[reach.node_name]] if reach.node_name in cluster.row_of else []
        return list(np.flatnonzero(cluster.columns.match(reach.node_selector)).tolist())

    def _layout(self, offers: list[Offer]) -> int:
        described = []
        for pool, devices, complete, duplicate in offers:
            place = {name: index for index, name in enumerate(pool.devices)}
            own = tuple((place[d.identity[2]], d.traits, d.taints, ok) for d, ok in devices)
            consumes = tuple(device.consumes for device in pool.devices.values())
            described.append((own, consumes, tuple(pool.counters.items()), complete, duplicate))
        return self._states["layout", *described]

    def _pool_state(self, pool: Pool) -> int:
        uses = map(self.uses.get, map(_IDENTITY, pool.devices.values()))
        return self._states["pool", *[use and (use.whole > 0 or use.key) for use in uses]]

    def _row_state(self, row: int) -> int:
        pools = [self._pool_states[offer.pool] for offer in self.offers[row]]
        return self._states[self.idle_state_of.item(row), *pools]


def _offers(row: int, slices: dict[Pool, list[Any]]) -> list[Offer]:
    """Of each pool, the latest generation that reaches the node."""
    ranked = sorted(
        slices, key=lambda pool: (pool.driver, pool.name, slices[pool][0][0].pool.generation)
    )
    offers = []
    for pool in {(pool.driver, pool.name): pool for pool in ranked}.values():
        pool.rows.append(row)
        devices = tuple(entry for _, reached in slices[pool] for entry in reached)
        names = Counter(device.identity[2] for device, _ in devices)
        complete = len(slices[pool]) == slices[pool][0][0].pool.resource_slice_count
        offers.append(Offer(pool, devices, complete, next((n for n in names if names[n] > 1), "")))
    return offers
