"""The inventory of devices: which ones each node can reach, and which are in use."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from operator import attrgetter

import numpy as np

from sim.cluster.state import Cluster
from sim.engine.ledger_tables import Codes
from sim.objects.errors import Assumption
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.tiers.dra.allocator import ChosenDevice
from sim.tiers.dra.devices import (
    Claim,
    Device,
    DeviceTraits,
    DeviceUse,
    Identity,
    Pool,
    VisiblePool,
)
from sim.tiers.dra.requests import Result
from sim.tiers.dra.slices import (
    DeviceClass,
    DeviceTaintRule,
    NodeSelection,
    ResourceSlice,
    SliceSpec,
)
from sim.util.arrays import Ints

_MOST_STATES = 200_000
_IDENTITY = attrgetter("identity")
# This is a slice as one node sees it. Each device comes with whether the node can reach it.
_VisibleSlice = tuple[SliceSpec, list[tuple[Device, bool]]]


class SearchResults:
    """The allocator's answers for one set of claims, indexed by a node's state."""

    def __init__(self) -> None:
        self.picks: dict[int, list[ChosenDevice] | None] = {}
        self.verdicts: Ints = np.full(64, -1)  # -1 marks a state that has not been searched.
        self.scores: Ints = np.zeros(64, np.int64)


class Inventory:
    """The devices of one cluster. Call `refresh` before reading it.

    Each node has a state, which is a number. Nodes on which every search would end alike have
    the same one, so that they can share their searches.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._store = store = cluster.store
        self._traits: dict[Hashable, DeviceTraits] = {}
        self._stale = True
        self._states: Codes[Hashable] = Codes()
        self.uses: dict[Identity, DeviceUse] = {}  # A use outlasts the slice of its device.
        self.pools: dict[tuple[str, str, int], Pool] = {}
        self.current: dict[tuple[str, str], Pool] = {}  # It has each pool's latest generation.
        # The next three are indexed by a node's row.
        self.visible_pools: list[list[VisiblePool]] = []
        self.state_of: Ints = np.zeros(0, np.int64)
        self.idle_state_of: Ints = np.zeros(0, np.int64)  # It ignores the devices' uses.
        self.searches: dict[Hashable, SearchResults] = {}
        self.version = 0
        store.watch([ResourceSlice, DeviceTaintRule, DeviceClass, Node], self._changed)
        cluster.on_trial_node.append(self._changed)

    def hold(self, claim: Claim, results: Iterable[Result], sign: int) -> None:
        """Record that a claim takes (`sign` is 1) or gives back (-1) these devices."""
        uses, touched = self.uses, {}
        for result in results:
            if result.admin_access:
                continue
            identity = result.identity
            use = uses.get(identity) or uses.setdefault(identity, DeviceUse())
            if not result.share_id:
                use.exclusive += sign
            for name, amount in result.consumed_capacity.items():
                use.consumed[name] += sign * amount
            if sign > 0:
                use.holders.append(claim)
            else:
                use.holders.remove(claim)
            if not use.holders:
                del uses[identity]
            touched[identity[:2]] = True
        if self._stale:
            return
        pools = [pool for key in touched for pool in self._generations.get(key, ())]
        for pool in pools:
            self._pool_states[pool] = self._pool_state(pool)
        rows = pools[0].rows if len(pools) == 1 else {row for pool in pools for row in pool.rows}
        for row in rows:
            self.state_of[row] = self._row_state(row)

    @property
    def state_count(self) -> int:
        """A number that is greater than any entry of `state_of`."""
        return len(self._states)

    def device(self, identity: Identity) -> Device | None:
        pool = self.current.get(identity[:2])
        return pool.devices.get(identity[2]) if pool else None

    def is_reachable(self, pool: Pool) -> bool:
        """Return whether any node that still exists sees the pool."""
        return bool((self._cluster.position[pool.rows] >= 0).any())

    def classes_of(self, device: Device) -> list[DeviceClass]:
        verdict = device.traits.verdict
        return [
            each
            for each in self._store.all(DeviceClass).values()
            if all(verdict(selector.cel.expression) is True for selector in each.spec.selectors)
        ]

    def sizes(self) -> Counter[DeviceClass]:
        """Count the devices of each class, including partitions."""
        self.refresh()
        devices = (device for pool in self.current.values() for device in pool.devices.values())
        return Counter(each for device in devices for each in self.classes_of(device))

    def count(self, device_class: DeviceClass, rows: Ints) -> tuple[Ints, Ints]:
        """Count, for each row, the devices of a class that reach it, and those that are held."""
        self.refresh()
        states, first, inverse = np.unique(self.state_of[rows], True, True)
        counts = np.zeros((len(states), 2), np.int64)
        for at, state in enumerate(states.tolist()):
            if (key := (device_class.name, state)) not in self._counts:
                held = [
                    device.identity in self.uses
                    for visible in self.visible_pools[rows[first[at]]]
                    for device, reachable in visible.devices
                    if reachable and device_class in self.classes_of(device)
                ]
                self._counts[key] = len(held), sum(held)
            counts[at] = self._counts[key]
        return counts[inverse, 0], counts[inverse, 1]

    def refresh(self) -> None:
        """Rebuild the inventory if slices, rules, classes, or nodes' names or labels changed."""
        cluster = self._cluster
        if not (
            self._stale
            or len(self.visible_pools) != len(cluster.names)
            or len(self._states) > _MOST_STATES
        ):
            return
        self._stale, self._states, self.searches = False, Codes(), {}
        self._counts: dict[
            tuple[str, int], tuple[int, int]
        ] = {}  # The key has a class and a state.
        self.version += 1
        self.pools = {}
        slices_by_row: list[defaultdict[Pool, list[_VisibleSlice]]] = [
            defaultdict(list) for _ in cluster.names
        ]
        for _, resource_slice in sorted(self._cluster.objects(ResourceSlice).items()):
            spec = resource_slice.spec
            pool, devices = self._add_slice(spec)
            device_rows = [
                set(self._rows(d.node_selection)) if spec.per_device_node_selection else None
                for d in devices
            ]
            for row in self._rows(spec):
                reached = [
                    (d, rows is None or row in rows)
                    for d, rows in zip(devices, device_rows, strict=True)
                ]
                slices_by_row[row][pool].append((spec, reached))
        self._generations: defaultdict[tuple[str, str], list[Pool]] = defaultdict(list)
        for (driver, name, _), pool in sorted(self.pools.items()):
            self._generations[driver, name].append(pool)
        self.current = {key: pools[-1] for key, pools in self._generations.items()}
        self.visible_pools = [
            _visible_pools(row, slices, self.current) for row, slices in enumerate(slices_by_row)
        ]
        self._pool_states = {pool: self._pool_state(pool) for pool in self.pools.values()}
        self.idle_state_of = np.array(
            [self._idle_state(each) for each in self.visible_pools], np.int64
        )
        self.state_of = np.array(
            [self._row_state(row) for row in range(len(slices_by_row))], np.int64
        )

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if not (isinstance(old, Node) and isinstance(new, Node) and old.labels == new.labels):
            self._stale = True

    def _add_slice(self, spec: SliceSpec) -> tuple[Pool, list[Device]]:
        key = (spec.driver, spec.pool.name, spec.pool.generation)
        pool = self.pools.get(key) or self.pools.setdefault(key, Pool(*key[:2]))
        pool.slices += 1
        for counters in spec.shared_counters:
            pool.counters |= {
                (counters.name, n): int(c.value) for n, c in counters.counters.items()
            }
        rules, devices = self._store.all(DeviceTaintRule).values(), []
        for device in spec.devices:
            if device.binding_conditions:
                self._store.ledger.warn(
                    Assumption(
                        "bindingConditions are taken to be met at once, so waits for those devices"
                        " are too short"
                    ),
                    spec.driver,
                )
            identity, traits_key = (
                (*key[:2], device.name),
                DeviceTraits.key(spec.driver, device),
            )
            traits = self._traits.get(traits_key) or self._traits.setdefault(
                traits_key, DeviceTraits(spec.driver, device)
            )
            rule_taints = [
                rule.spec.taint
                for rule in rules
                if rule.spec.device_selector and rule.spec.device_selector.matches(identity)
            ]
            consumes = tuple(
                ((consumed.counter_set, name), int(counter.value))
                for consumed in device.consumes_counters
                for name, counter in consumed.counters.items()
            )
            node_selection = device if spec.per_device_node_selection else spec
            devices.append(
                Device(
                    identity,
                    traits,
                    (*device.taints, *rule_taints),
                    consumes,
                    node_selection,
                    pool,
                )
            )
            pool.devices[device.name] = devices[-1]
        return pool, devices

    def _rows(self, node_selection: NodeSelection) -> list[int]:
        cluster = self._cluster
        if node_selection.node_name:
            return (
                [cluster.row_of[node_selection.node_name]]
                if node_selection.node_name in cluster.row_of
                else []
            )
        return list(np.flatnonzero(cluster.columns.match(node_selection.node_selector)).tolist())

    def _idle_state(self, visible_pools: list[VisiblePool]) -> int:
        """Return the state of a node that sees these pools, as if no device were in use."""
        described = []
        for pool, devices, *flags in visible_pools:
            place = {name: index for index, name in enumerate(pool.devices)}
            listed = tuple(
                (place[d.identity[2]], d.traits, d.taints, reachable) for d, reachable in devices
            )
            consumes = tuple(device.consumes for device in pool.devices.values())
            described.append((listed, consumes, tuple(pool.counters.items()), *flags))
        return self._states["layout", *described]

    def _pool_state(self, pool: Pool) -> int:
        uses = map(self.uses.get, map(_IDENTITY, pool.devices.values()))
        return self._states["pool", *[use and (use.exclusive > 0 or use.key) for use in uses]]

    def _row_state(self, row: int) -> int:
        pools = [self._pool_states[visible.pool] for visible in self.visible_pools[row]]
        return self._states[self.idle_state_of.item(row), *pools]


def _visible_pools(
    row: int, slices: dict[Pool, list[_VisibleSlice]], current: dict[tuple[str, str], Pool]
) -> list[VisiblePool]:
    """List the latest generation of each pool that reaches a node, and add the node to it."""
    ranked = sorted(
        slices, key=lambda pool: (pool.driver, pool.name, slices[pool][0][0].pool.generation)
    )
    visible_pools = []
    for pool in {(pool.driver, pool.name): pool for pool in ranked}.values():
        pool.rows.append(row)
        devices = tuple(entry for _, reached in slices[pool] for entry in reached)
        names = Counter(device.identity[2] for device, _ in devices)
        count = slices[pool][0][0].pool.resource_slice_count
        complete, duplicate = (
            len(slices[pool]) == count,
            next((n for n in names if names[n] > 1), ""),
        )
        outdated = not complete and current[pool.driver, pool.name] is not pool
        visible_pools.append(
            VisiblePool(pool, devices, complete, duplicate, pool.slices == count, outdated)
        )
    # A pool whose devices must be prepared before the binding is tried last.
    return sorted(
        visible_pools,
        key=lambda visible: any(
            device.binding_conditions for spec, _ in slices[visible.pool] for device in spec.devices
        ),
    )
