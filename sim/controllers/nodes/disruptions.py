"""A scenario's events on nodes and replicas."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sim.controllers.nodes.drain import Drain
from sim.controllers.nodes.eviction import Evictions
from sim.controllers.nodes.node_lifecycle import NodeLifecycle
from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.scale import set_replicas
from sim.engine.clock import INPUT
from sim.engine.timeline import Disrupt, NodeChoice, RandomFailures, Scale
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import CLUSTER
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import CPU, GPU, MEMORY


def event_labels(node: Node) -> Mapping[str, str]:
    """To an event, a node's member is one more label."""
    return {**node.labels, CLUSTER: node.cluster} if node.cluster else node.labels


def chosen(nodes: Iterable[Node], choice: NodeChoice) -> list[Node]:
    """All that the choice could take, by name."""
    names = set(choice.names)
    found = [
        node
        for node in nodes
        if (not names or node.name in names or node.full_name in names)
        and choice.pool in ("", node.pool)
        and choice.selector.matches(event_labels(node))
    ]
    return sorted(found, key=lambda node: node.full_name)


def taken(
    nodes: list[Node], choice: NodeChoice, lots: random.Random, warn: Callable[[str], None]
) -> list[Node]:
    """Those that an event acts on, among the nodes of all clusters."""
    found = chosen(nodes, choice)
    known = {name for node in nodes for name in (node.name, node.full_name)} if choice.names else ()
    if not found:
        warn("the event finds no node to act on")
    elif missing := sorted(set(choice.names).difference(known)):
        warn(f"there is no node {missing[0]}")
    if choice.order == "largest":
        found.sort(key=lambda n: [-n.allocatable.get(r, 0) for r in (GPU, CPU, MEMORY)])
    elif choice.order == "random":
        lots.shuffle(found)
    return found[: choice.count]


class Disruptions:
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
        self.drains: list[Drain] = []

    def scale(self, action: Scale, where: str) -> None:
        """Carry out a `scale` event. `where` is the event's place in the input."""
        try:
            set_replicas(self._store, action.kind, action.key, action.replicas)
        except InputError as error:
            raise InputError(f"{where}: scale: {error}") from None

    def disrupt(self, action: Disrupt, names: list[str], where: str) -> None:
        lifecycle, end = self._lifecycle, self._after(action.length)
        for name in names:
            if action.action == "fail":
                lifecycle.fail(name, end)
            elif action.action == "recover":
                lifecycle.recover(name, wholly=True)
            elif action.action == "uncordon":
                lifecycle.uncordon(name, wholly=True)
            else:
                lifecycle.cordon(name, end)
        if action.action == "drain":
            self.drains.append(
                Drain(self._store, self._owners.kubelet, self._evictions, names, where)
            )
        if end != NEVER:
            self._clock.at(end, INPUT, self._undo, (action, names))

    def fail_at_random(self, action: RandomFailures, names: list[str], purpose: str) -> None:
        """Each node has a stream of its own, so that variants see the same failures."""

        def watch(name: str) -> None:
            if name not in watched:
                watched.add(name)
                plan(name, self._owners.streams.scalars(f"{purpose}/{name}"))

        def plan(name: str, stream: Any) -> None:
            time = self._clock.now + int(stream.expovariate(1) * action.mean_time_between)
            if time <= action.end:
                self._clock.at(time, INPUT, fail, (name, stream))

        def fail(which: tuple[str, Any]) -> None:
            if which[0] in self._store.all(Node):
                self._on_failure()
                self._lifecycle.fail(which[0], end := self._after(action.length))
                if end != NEVER:
                    self._clock.at(end, INPUT, recover, which)

        def recover(which: tuple[str, Any]) -> None:
            self._lifecycle.recover(which[0], wholly=False)
            plan(*which)

        def added(old: Node | None, new: Node | None) -> None:
            if new and not old and chosen([new], action.nodes):
                watch(new.name)

        watched: set[str] = set()
        for name in names:
            watch(name)
        if action.nodes.count is None:
            self._store.watch([Node], added)

    def _after(self, length: int) -> int:
        return min(NEVER, self._clock.now + length)

    def _undo(self, what: tuple[Disrupt, list[str]]) -> None:
        action, names = what
        for name in names:
            if action.action == "fail":
                self._lifecycle.recover(name, wholly=False)
            else:
                self._lifecycle.uncordon(name, wholly=False)
