"""An autoscaler empties a node by evicting its pods, and then deletes it."""

from __future__ import annotations

from collections.abc import Callable

from sim.controllers.nodes.drain import stays_with_node
from sim.engine.clock import CONTROLLER
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.nodes.loop import Loop
from sim.tiers.nodes.provider import Provider


class Drain:
    """The removal of one node, which the caller has tainted. `Drains.start` begins it.

    As it stands, it evicts all the pods that can move, and deletes the node once they are gone.
    A subclass changes the attributes and the first three methods.
    """

    interval = 5 * SECOND  # This passes between two looks at the node.
    most_grace = NEVER  # A longer grace period is cut to this.

    def __init__(self, provider: Provider, node: str, by: str = "") -> None:
        self.provider = provider
        self.node = node
        self.by = by or provider.by
        self.clock = provider.context.store.clock
        self.began = NEVER
        self.refused: dict[Pod, tuple[str, ...]] = {}  # These budgets refused at the last look.

    def to_wait_for(self, pods: list[Pod]) -> list[Pod]:
        """Return those of the node's pods that must be gone before it is deleted."""
        return [pod for pod in pods if not stays_with_node(pod)]

    def to_evict(self, pods: list[Pod]) -> list[Pod]:
        """Return those of the pods from `to_wait_for` that may be evicted now."""
        return pods

    def gives_up_at(self) -> int:
        """Return the time at which the drain fails if the node is still there."""
        return NEVER

    def evict(self) -> bool:
        """Evict what may be evicted, and return whether the node can be deleted."""
        pods, evict = (
            self.to_wait_for(self.provider.pods_on(self.node)),
            self.provider.context.evict,
        )
        self.refused = {}
        for pod in self.to_evict(pods):
            if not pod.terminating:
                grace = min(pod.spec.termination_grace_period_seconds * SECOND, self.most_grace)
                if not (result := evict(pod, by=self.by, grace=grace)).evicted:
                    self.refused[pod] = result.budgets
        return not pods


class Drains:
    """One autoscaler's drains. Each sleeps until a pod changes, or its time runs out.

    `on_end` is given each drain that ends, and whether its node is gone.
    """

    def __init__(self, provider: Provider, on_end: Callable[[Drain, bool], None]) -> None:
        self.by_node: dict[str, Drain] = {}
        self._provider, self._on_end = provider, on_end
        self._store = store = provider.context.store
        self._loops: dict[str, Loop] = {}
        self._watch = store.watch_pods(readiness=self._changed, removed=self._changed, start=False)
        store.watch([Node], lambda old, new: None if new else self.look(old.name))

    def start(self, drain: Drain, delay: int = 0) -> None:
        """Begin a drain after a delay. It counts as under way from now on."""
        self.by_node[drain.node] = drain
        self._store.clock.at(self._store.clock.now + delay, CONTROLLER, self._begin, drain)

    def look(self, node: str, not_before: int = 0) -> None:
        """Have a node's drain, if it has begun, look at its pods again in a later turn."""
        if loop := self._loops.get(node):
            loop.request(not_before)

    def _begin(self, drain: Drain) -> None:
        drain.began = drain.clock.now
        self._watch.start()
        self._loops[drain.node] = Loop(drain.clock, drain.interval, lambda: self._step(drain))
        self.look(drain.node)

    def _changed(self, pod: Pod) -> None:
        for name, loop in self._loops.items():
            if name == pod.node or self.by_node[name].refused:
                loop.request()

    def _step(self, drain: Drain) -> None:
        name = drain.node
        if self.by_node.get(name) is not drain:
            return
        emptied = name not in self._store.all(Node) or drain.evict()
        if not emptied and drain.clock.now < drain.gives_up_at():
            self.look(name, drain.gives_up_at())
            return
        del self.by_node[name], self._loops[name]
        if not self._loops:
            self._watch.stop()
        if emptied:
            self._provider.remove(name)
        self._on_end(drain, emptied)
