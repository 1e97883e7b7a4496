"""Bounds on what removing some nodes could save, which rule out most sets without a plan.

They only save work. A bound that is too loose costs time, and one that is too tight is a fault.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from sim.tiers.karpenter.planning.bitsets import mask_of, union
from sim.tiers.karpenter.planning.hosts import Host, NodeRule
from sim.tiers.karpenter.planning.needs import Entry
from sim.tiers.karpenter.planning.pools import Pool
from sim.tiers.karpenter.planning.state import State
from sim.util.arrays import Ints
from sim.util.memo import Memo

Size = tuple[tuple[str, int], ...]  # It has one pod's requests.


class Load(NamedTuple):
    """What a host costs, and what its pods ask for."""

    price: float
    entries: list[Entry]
    total: Counter[str]
    sizes: frozenset[Size]
    rules: frozenset[NodeRule]  # Each pod needs a node that meets one of these.


class Ranges(NamedTuple):
    """What some pods ask of each resource, in columns with a row for each name."""

    names: tuple[str, ...]
    least: Ints  # It is 0 if some pod does not ask for the resource.
    largest: Ints
    step: Ints  # Every amount is a multiple of this.

    @classmethod
    def of(cls, sizes: frozenset[Size]) -> Ranges:
        asked = defaultdict[str, list[int]](list)
        for name, amount in chain.from_iterable(sizes):
            asked[name].append(amount)
        names = tuple(sorted(asked))
        rows = [
            (min(each) * (len(each) == len(sizes)), max(each), math.gcd(*each))
            for each in map(asked.__getitem__, names)
        ]
        return cls(names, *np.array(rows, np.int64).T[:, :, None])


class Loads:
    """The loads of the hosts, each kept until the host or the rules change."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[Host, tuple[int, Load]] = {}
        self.ranges = Memo(Ranges.of)
        state.on_node.append(self._forget)

    def of(self, host: Host) -> Load:
        state, known = self._state, self._known.get(host)
        if known and known[0] >= host.version and known[0] >= state.rules_version:
            return known[1]
        entries = state.needs.entries(host.movable)
        needs, total = Counter([entry[-1] for entry in entries]), Counter[str]()
        for need, count in needs.items():
            for name, amount in need.requests.items():
                total[name] += amount * count
        sizes = frozenset(tuple(need.requests.items()) for need in needs)
        rules = frozenset(attempt.nodes for need in needs for attempt in need.attempts)
        load = Load(self._price(host), entries, total, sizes, rules)
        self._known[host] = state.version, load
        return load

    def _price(self, host: Host) -> float:
        """Return the catalog's price of a node's offering, or else the node's own."""
        node, types = host.node, self._state.pools[host.pool].types
        price = types.catalog.price(node.instance_type, node.zone, node.capacity_type)
        return (node.price or 0.0) if price is None else price

    def _forget(self, host: Host) -> None:
        self._known.pop(host, None)


class Bounds:
    """The bounds for one search. They hold for as long as nothing changes."""

    def __init__(self, state: State, loads: Loads) -> None:
        self._state, self._loads, self._layout = state, loads, state.layout
        self.cheaper = Memo(self._cheaper)
        self._free = Memo(self._free_of)
        self._room = Memo(self._room_for)
        self._pools = Memo(self._pools_taking)

    def may_save(self, hosts: Sequence[Host], price: float) -> bool:
        """Return False only if the other hosts and one node below this price lack the room."""
        _, _, total, sizes, rules = self._loads.of(hosts[0])
        for other in map(self._loads.of, hosts[1:]):
            total, sizes, rules = total + other.total, sizes | other.sizes, rules | other.rules
        lacking, own = {}, [host.bit.bit_length() - 1 for host in hosts]
        for name, (on_all, on_each) in self._room[sizes, rules].items():
            if (amount := total[name] - on_all + sum([on_each[number] for number in own])) > 0:
                lacking[name] = amount
        if not lacking:
            return True
        for pool in self._pools[rules]:
            requests = {name: amount + pool.overhead[name] for name, amount in lacking.items()}
            if pool.types.holding(requests, self.cheaper[pool, price]):
                return True
        return False

    def _cheaper(self, key: tuple[Pool, float]) -> int:
        """Return the types that some claim of the pool could get for less than the price."""
        pool, price = key
        markets = pool.types.markets_for[pool.widest]
        cheap = union(each.available & ~each.by_price.at_least(price) for each in markets)
        return cheap & pool.types.matching[pool.widest]

    def _room_for(
        self, key: tuple[frozenset[Size], frozenset[NodeRule]]
    ) -> dict[str, tuple[int, list[int]]]:
        """Return the most of each resource that such pods could take on all hosts, and on each."""
        (sizes, rules), layout = key, self._layout
        names, least, largest, step = self._loads.ranges[sizes]
        meeting = union(layout.meeting[rule] for rule in rules) & layout.staying & layout.started
        free = self._free[names]
        # A resource that some of the pods do not ask for sets no limit to their number.
        limits = free[least[:, 0] > 0] // least[least[:, 0] > 0]
        pods = limits.min(axis=0) * mask_of(meeting, len(layout.order))
        # The product could overflow, so it is used only where it is the smaller.
        fits = np.where(pods <= free // largest, pods * largest, free // step * step).tolist()
        return {name: (sum(row), row) for name, row in zip(names, fits, strict=True)}

    def _free_of(self, names: tuple[str, ...]) -> Ints:
        free: Ints = np.maximum([self._layout.free(name) for name in names], 0)
        return free

    def _pools_taking(self, rules: frozenset[NodeRule]) -> list[Pool]:
        pools = self._state.pools.values()
        return [p for p in pools if not all(rule.first_untolerated(p.taints) for rule in rules)]
