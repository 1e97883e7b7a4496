"""The cloud's side of a launch: which offering a claim gets, and which ones it cannot get."""

from __future__ import annotations

from collections.abc import Callable

from sim.engine.clock import CONTROLLER
from sim.objects.catalog import aws
from sim.objects.catalog.kinds import SPOT, InstanceType
from sim.objects.decoding import Labels
from sim.objects.kinds.node import Node, NodeSpec, NodeStatus
from sim.objects.meta import CLUSTER, HOSTNAME, PRICE, ObjectMeta
from sim.objects.storage.kinds import CSINode
from sim.objects.values.duration import HOUR, MINUTE
from sim.tiers.karpenter.catalogs import Sources
from sim.tiers.karpenter.kinds import TITLE
from sim.tiers.karpenter.planning.bitsets import members
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.instance_types import InstanceTypes, Machine, Market
from sim.tiers.karpenter.planning.pools import Claim
from sim.tiers.karpenter.planning.requirements import ALIASES, OFFERING_KEYS, Values
from sim.tiers.karpenter.planning.state import State
from sim.tiers.nodes.provider import Provider
from sim.tiers.nodes.templates import NodeTemplate

_NOTICE = 2 * MINUTE
_WITHHELD = 3 * MINUTE  # An offering is left out for this long after an interruption.


class Cloud:
    """Launches claims, and takes spot nodes away."""

    def __init__(self, state: State, sources: Sources) -> None:
        self.provider = Provider(state.context, TITLE)
        self._state, self._sources, self._clock = state, sources, state.clock
        self._stream = state.context.streams.scalars("karpenter/launches")
        self._interrupted: list[tuple[str, str, str]] = []
        self._csi_nodes: dict[str, CSINode] = {}  # The keys are instance types.

    def launch(self, claim: Claim) -> Host:
        """Start a node of the cheapest offering that the claim allows."""
        pool = claim.pool
        number, market = self._offering(claim)
        machine = pool.types.machines[number]
        annotations = {k: v for k, v in pool.given.metadata.annotations.items() if k == CLUSTER}
        listed = market.prices[number]
        price = self._sources.price(pool.name, machine.name, market.capacity_type, listed)
        if price is not None:
            annotations[PRICE] = repr(price)
        labels = Labels(self._labels(claim, machine, market))
        node = Node(
            NodeSpec(taints=pool.taints),
            NodeStatus(machine.capacity, machine.allocatable),
            metadata=ObjectMeta(labels=labels, annotations=Labels(annotations)),
        )
        csi_nodes = self._csi_nodes
        csi_node = csi_nodes.get(machine.name) or next(iter(csi_nodes.values()), None)
        template = NodeTemplate(node, (csi_node,) if csi_node else ())
        return self._state.add(self.provider.order(template, pool.name), starting=True)

    def learn(self, host: Host) -> None:
        """Keep a node's CSINode, of which new nodes get a copy."""
        if csi_node := self._state.store.all(CSINode).get(host.name):
            self._csi_nodes.setdefault(host.node.instance_type, csi_node)

    def remove(self, host: Host) -> None:
        """Delete a node at once, if it is still there."""
        if self._state.hosts.get(host.name) is host:
            self.provider.remove(host.name)
            if host.starting:
                self._state.drop(host)

    def plan_interruption(self, host: Host, on_notice: Callable[[Host], None]) -> None:
        """Draw the time at which a spot node gets its notice, if its type has a rate."""
        node, clock, context = host.node, self._clock, self._state.context
        given = self._state.store.all(InstanceType).get(node.instance_type)
        if node.capacity_type != SPOT or not (given and given.spec.spot_interruptions):
            return

        def notify(_: None) -> None:
            if self._state.hosts.get(host.name) is host:
                context.controllers.watchdog.progress()
                self._interrupted.append(offering := (node.instance_type, node.zone, SPOT))
                self.withhold()
                clock.at(clock.now + _WITHHELD, CONTROLLER, self._restock, offering)
                clock.at(clock.now + _NOTICE, CONTROLLER, self.remove, host)
                on_notice(host)

        stream = context.streams.scalars(f"karpenter/interruptions/{host.name}")
        time = clock.now + stream.expovariate(given.spec.spot_interruptions) * HOUR
        if time < context.controllers.owners.horizon:
            clock.at(int(time), CONTROLLER, notify)

    def withhold(self) -> None:
        """Tell the pools' types which offerings cannot be launched just now."""
        for types in {pool.types for pool in self._state.pools.values()}:
            lost = {market.zone for market in types.markets if self._is_down(market)}
            types.withhold(self._interrupted, lost)
        self._state.rules_changed()

    def _is_down(self, market: Market) -> bool:
        return self.provider.in_failed_zone(Node(metadata=ObjectMeta(labels=Labels(market.labels))))

    def _restock(self, offering: tuple[str, str, str]) -> None:
        self._interrupted.remove(offering)
        self.withhold()

    def _offering(self, claim: Claim) -> tuple[int, Market]:
        types = claim.pool.types
        markets, allowed = types.markets_for[claim.requirements], claim.types
        if aws.labels_of_name(types.machines[next(members(allowed))].name):
            if not claim.pool.min_values:
                allowed = allowed & ~_special(types) or allowed
            spot = [m for m in markets if m.capacity_type == SPOT and m.available & allowed]
            markets = spot or markets
        offers = [(m.prices[n], n, m) for m in markets for n in members(m.available & allowed)]
        best = min(offer[:2] for offer in offers)
        return best[1], self._stream.choice([offer[2] for offer in offers if offer[:2] == best])

    def _labels(self, claim: Claim, machine: Machine, market: Market) -> dict[str, str]:
        labels = {}
        for key, values in sorted(claim.requirements.by_key.items()):
            is_own = key not in (*OFFERING_KEYS, HOSTNAME) and not claim.pool.types.describes(key)
            if is_own and (value := self._any_of(values)) is not None:
                labels[key] = value
        labels |= market.labels | machine.labels
        return labels | {alias: labels[key] for alias, key in ALIASES.items() if key in labels}

    def _any_of(self, values: Values) -> str | None:
        if not values.inverted:
            return self._stream.choice(sorted(values.listed)) if values.listed else None
        low = int(max(0, values.low))
        return str(self._stream.randint(low, int(max(low, min(values.high, low + 2**62)))))


def _special(types: InstanceTypes) -> int:
    """Return the types with GPUs or accelerators, and the bare metal ones."""
    special = 0
    for key in ("gpu-count", "gpu-name", "accelerator-count", "size"):
        for value, with_value in types.with_label.get(aws.LABEL + key, {}).items():
            if key != "size" or value.startswith("metal"):
                special |= with_value
    return special
