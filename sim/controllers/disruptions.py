"""A scenario's events on nodes and replicas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from sim.controllers.budgets import DisruptionBudgets
from sim.controllers.drain import Drain
from sim.controllers.node_lifecycle import NodeLifecycle
from sim.controllers.owners import Owners
from sim.engine.batch import KINDS
from sim.engine.clock import INPUT
from sim.inputs.timeline import Disrupt, NodeChoice, RandomFailures, Scale
from sim.objects.decoding import suggestion
from sim.objects.duration import NEVER
from sim.objects.errors import InputError
from sim.objects.node import Node
from sim.objects.quantity import CPU, GPU, MEMORY


def chosen(nodes: dict[str, Node], choice: NodeChoice) -> list[Node]:
    """All that the choice could take, by name."""
    names = sorted(nodes.keys() & choice.names if choice.names else nodes)
    return [
        node
        for node in map(nodes.__getitem__, names)
        if choice.pool in ("", node.pool) and choice.selector.matches(node.labels)
    ]


class Disruptions:
    def __init__(
        self,
        owners: Owners,
        lifecycle: NodeLifecycle,
        budgets: DisruptionBudgets,
        on_failure: Callable[[], None],
    ) -> None:
        self._on_failure = on_failure
        self._owners = owners
        self._store = owners.store
        self._clock = owners.store.clock
        self._lifecycle = lifecycle
        self._budgets = budgets
        self.drains: list[Drain] = []

    def scale(self, action: Scale, where: str) -> None:
        workloads: dict[str, Any] = self._store.all(KINDS[action.kind])
        if action.key not in workloads:
            close = suggestion(action.key, workloads)
            raise InputError(f"{where}: scale: there is no {action.kind} {action.key}{close}")
        old = workloads[action.key]
        self._store.put(replace(old, spec=replace(old.spec, replicas=action.replicas)))

    def disrupt(self, action: Disrupt, where: str, purpose: str) -> None:
        lifecycle, names = self._lifecycle, self._names(action.nodes, where, purpose)
        for name in names:
            if action.action == "fail":
                lifecycle.fail(name)
            elif action.action == "recover":
                lifecycle.recover(name, wholly=True)
            else:
                lifecycle.cordon(name, action.action != "uncordon")
        if action.action == "drain":
            self.drains.append(Drain(self._owners, self._budgets, names, where))
        if action.length != NEVER:
            self._clock.at(self._clock.now + action.length, INPUT, self._undo, (action, names))

    def fail_at_random(self, action: RandomFailures, where: str, purpose: str) -> None:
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
                self._lifecycle.fail(which[0])
                if action.length != NEVER:
                    self._clock.at(self._clock.now + action.length, INPUT, recover, which)

        def recover(which: tuple[str, Any]) -> None:
            self._lifecycle.recover(which[0], wholly=False)
            plan(*which)

        def added(old: Node | None, new: Node | None) -> None:
            if new and not old and chosen({new.name: new}, action.nodes):
                watch(new.name)

        watched: set[str] = set()
        for name in self._names(action.nodes, where, purpose):
            watch(name)
        if action.nodes.count is None:
            self._store.watch([Node], added)

    def _undo(self, what: tuple[Disrupt, list[str]]) -> None:
        action, names = what
        for name in names:
            if action.action == "fail":
                self._lifecycle.recover(name, wholly=False)
            else:
                self._lifecycle.cordon(name, False)

    def _names(self, choice: NodeChoice, where: str, purpose: str) -> list[str]:
        nodes = chosen(self._store.all(Node), choice)
        if not nodes:
            self._store.ledger.warn("the event finds no node to act on", where)
        elif missing := sorted(set(choice.names) - self._store.all(Node).keys()):
            self._store.ledger.warn(f"there is no node {missing[0]}", where)
        if choice.order == "largest":
            nodes.sort(key=lambda n: [-n.allocatable.get(r, 0) for r in (GPU, CPU, MEMORY)])
        elif choice.order == "random":
            self._owners.streams.scalars(purpose).shuffle(nodes)
        return [node.name for node in nodes[: choice.count]]
