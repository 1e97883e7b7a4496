"""Bounds on what removing some nodes could save, which rule out most sets without a plan.

They only save work. A bound that is too loose costs time, and one that is too tight is a fault.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sim.tiers.karpenter.planning.bitsets import members, union
from sim.tiers.karpenter.planning.hosts import Host, NodeRule
from sim.tiers.karpenter.planning.pools import Pool
from sim.tiers.karpenter.planning.state import State
from sim.util.memo import Memo


class Load(NamedTuple):
    """What the pods of a host ask for."""

    total: Counter[str]
    least: tuple[tuple[str, int], ...]  # Each of them asks for at least this.
    rules: frozenset[NodeRule]  # Each of them needs a node that meets one of these.


class Loads:
    """The loads of the hosts, each kept until the host or the rules change."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[Host, tuple[int, Load]] = {}
        state.on_node.append(self._forget)

    def of(self, host: Host) -> Load:
        state, known = self._state, self._known.get(host)
        if known and known[0] >= host.version and known[0] >= state.rules_version:
            return known[1]
        needs, total = Counter(map(state.needs.of, host.movable)), Counter[str]()
        for need, count in needs.items():
            for name, amount in need.requests.items():
                total[name] += amount * count
        least = tuple((name, min([each.requests.get(name, 0) for each in needs])) for name in total)
        rules = frozenset(attempt.nodes for need in needs for attempt in need.attempts)
        self._known[host] = state.version, (load := Load(total, least, rules))
        return load

    def _forget(self, host: Host) -> None:
        self._known.pop(host, None)


class Bounds:
    """The bounds for one search. They hold for as long as nothing changes."""

    def __init__(self, state: State, loads: Loads) -> None:
        self._state, self._loads, self._layout = state, loads, state.layout
        self.cheaper = Memo(self._cheaper)
        self._takers = Memo(self._hosts_taking)
        self._pools = Memo(self._pools_taking)
        self._free = Memo(self._free_on)

    def may_save(self, hosts: Sequence[Host], price: float) -> bool:
        """Return False only if the other hosts and one node below this price lack the room."""
        loads = [self._loads.of(host) for host in hosts]
        takers = union([self._takers[load.least, load.rules] for load in loads])
        lacking = {}
        for name, amount in _sum(load.total for load in loads).items():
            own = sum([max(0, host.free.get(name, 0)) for host in hosts if host.bit & takers])
            if (amount := amount + own - self._free[takers, name]) > 0:
                lacking[name] = amount
        if not lacking:
            return True
        for pool in {pool for load in loads for pool in self._pools[load.rules]}:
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

    def _hosts_taking(self, key: tuple[tuple[tuple[str, int], ...], frozenset[NodeRule]]) -> int:
        (least, rules), layout = key, self._layout
        meeting = union(layout.meeting[rule] for rule in rules)
        asked = {name: amount for name, amount in least if amount}
        return layout.holding(asked, meeting & layout.staying & layout.started)

    def _pools_taking(self, rules: frozenset[NodeRule]) -> list[Pool]:
        pools = self._state.pools.values()
        return [p for p in pools if not all(rule.first_untolerated(p.taints) for rule in rules)]

    def _free_on(self, key: tuple[int, str]) -> int:
        (hosts, name), order = key, self._layout.order
        return sum([max(0, order[number].free.get(name, 0)) for number in members(hosts)])


def _sum(amounts: Iterable[Counter[str]]) -> Counter[str]:
    first, *others = amounts
    return sum(others, first)
