"""The events of a scenario that disrupt nodes or scale workloads."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping

from sim.controllers.nodes.drain import Drain
from sim.controllers.nodes.eviction import Evictions
from sim.controllers.nodes.node_lifecycle import NodeLifecycle
from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.scale import set_replicas
from sim.engine.clock import INPUT
from sim.engine.ledger import Ledger
from sim.engine.timeline import Disrupt, NodeChoice, RandomFailures, Scale
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import BETA_REGION, BETA_ZONE, CLUSTER, REGION, ZONE
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import CPU, GPU, MEMORY


def event_labels(node: Node) -> Mapping[str, str]:
    """Return the labels that an event's selector sees, with the node's member cluster as one."""
    return {**node.labels, CLUSTER: node.cluster} if node.cluster else node.labels


def matching_nodes(nodes: Iterable[Node], choice: NodeChoice) -> list[Node]:
    """List all the nodes that match an event's choice, in the order of their names."""
    names = set(choice.names)
    candidates = [
        node
        for node in nodes
        if (not names or node.name in names or node.full_name in names)
        and choice.pool in ("", node.pool)
        and choice.selector.matches(event_labels(node))
    ]
    return sorted(candidates, key=lambda node: node.full_name)


def pick_nodes(
    nodes: list[Node], choice: NodeChoice, stream: random.Random, ledger: Ledger, where: str
) -> list[Node]:
    """Pick the nodes that an event acts on from those of all clusters, by its order and count."""
    candidates = matching_nodes(nodes, choice)
    if not candidates:
        ledger.warn(
            "the event finds no node to act on, so it changes nothing: check its "
            "selector, pool or zone",
            where,
        )
    elif choice.names:
        known = {name for node in nodes for name in (node.name, node.full_name)}
        if missing := sorted(set(choice.names) - known):
            ledger.warn(
                f"there is no node {missing[0]}, so the event leaves it out: check the name",
                where,
            )
    if choice.order == "largest":
        candidates.sort(key=lambda n: [-n.allocatable.get(r, 0) for r in (GPU, CPU, MEMORY)])
    elif choice.order == "oldest" and len(candidates) > 1:
        joined = {c.now.full_name: c.time for c in reversed(ledger.node_changes) if c.now}
        candidates.sort(key=lambda n: (joined[n.full_name], n.metadata.creation_timestamp or 0))
    elif choice.order == "random":
        stream.shuffle(candidates)
    return candidates[: choice.count]


def _is_whole_zone(choice: NodeChoice) -> bool:
    keys = {each.key for each in choice.selector.requirements}
    by_place = not keys.isdisjoint((ZONE, BETA_ZONE, REGION, BETA_REGION))
    return by_place and choice.count is None and not choice.names


class Disruptions:
    """The part that carries out those events in one cluster."""

    def __init__(
        self,
        owners: Owners,
        lifecycle: NodeLifecycle,
        evictions: Evictions,
        on_failure: Callable[[], None],
    ) -> None:
        self._on_failure = on_failure
        self._owners = owners
        self._store = owners.store
        self._clock = owners.store.clock
        self._lifecycle = lifecycle
        self._evictions = evictions
        self._failed_zones: list[tuple[NodeChoice, int]] = []  # Each has the time of its end.
        self.on_zone_change: list[Callable[[], None]] = []  # They hear of each start and end.
        self.drains: list[Drain] = []

    def scale(self, action: Scale, where: str) -> None:
        """Carry out a `scale` event. `where` is the event's place in the input."""
        try:
            set_replicas(self._store, action.kind, action.key, action.replicas)
        except InputError as error:
            raise InputError(f"{where}: scale: {error}") from None

    def disrupt(self, action: Disrupt, names: list[str], where: str) -> None:
        """Fail, recover, cordon, uncordon or drain nodes, and plan the end of a timed event."""
        lifecycle, end = self._lifecycle, self._end_of(action.length)
        if action.action == "fail" and _is_whole_zone(action.nodes):
            self._set_failed_zones([*self._failed_zones, (action.nodes, end)])
            if end != NEVER:
                self._clock.at(end, INPUT, lambda _: self._recover_zones([]))
        elif action.action == "recover":
            self._recover_zones([self._store.all(Node)[name] for name in names])
        for name in names:
            if action.action == "fail":
                lifecycle.fail(name, end)
            elif action.action == "recover":
                lifecycle.recover(name, force=True)
            elif action.action == "uncordon":
                lifecycle.uncordon(name, force=True)
            else:
                lifecycle.cordon(name, end)
        if action.action == "drain":
            self.drains.append(
                Drain(self._store, self._owners.kubelet, self._evictions, names, where)
            )
        if end != NEVER:
            self._clock.at(end, INPUT, lambda _: self._undo(action, names))

    def has_failed_zone(self, node: Node) -> bool:
        """Tell whether a node, which need not exist, is in a zone or region that is down."""
        return any(matching_nodes([node], choice) for choice, _ in self._failed_zones)

    def _recover_zones(self, recovered: list[Node]) -> None:
        left = [
            (choice, end)
            for choice, end in self._failed_zones
            if end > self._clock.now and not matching_nodes(recovered, choice)
        ]
        self._set_failed_zones(left)

    def _set_failed_zones(self, zones: list[tuple[NodeChoice, int]]) -> None:
        self._failed_zones = zones
        for watcher in self.on_zone_change:
            watcher()

    def fail_at_random(self, action: RandomFailures, names: list[str], purpose: str) -> None:
        """Make nodes fail again and again. Without a `count`, that includes nodes added later.

        Each node has a random stream of its own, so that variants see the same failures.
        """

        def watch(name: str) -> None:
            if name not in watched:
                watched.add(name)
                plan_failure(name, self._owners.streams.scalars(f"{purpose}/{name}"))

        def plan_failure(name: str, stream: random.Random) -> None:
            time = self._clock.now + int(stream.expovariate(1) * action.mean_time_between)
            if time <= action.end:
                self._clock.at(time, INPUT, lambda _: fail(name, stream))

        def fail(name: str, stream: random.Random) -> None:
            if name in self._store.all(Node):
                self._on_failure()
                end = self._end_of(action.length)
                self._lifecycle.fail(name, end)
                if end != NEVER:
                    self._clock.at(end, INPUT, lambda _: recover(name, stream))

        def recover(name: str, stream: random.Random) -> None:
            self._lifecycle.recover(name, force=False)
            plan_failure(name, stream)

        def added(old: Node | None, new: Node | None) -> None:
            if new and not old and matching_nodes([new], action.nodes):
                watch(new.name)

        watched: set[str] = set()
        for name in names:
            watch(name)
        if action.nodes.count is None:
            self._store.watch([Node], added)

    def _end_of(self, length: int) -> int:
        return min(NEVER, self._clock.now + length)

    def _undo(self, action: Disrupt, names: list[str]) -> None:
        for name in names:
            if action.action == "fail":
                self._lifecycle.recover(name, force=False)
            else:
                self._lifecycle.uncordon(name, force=False)
