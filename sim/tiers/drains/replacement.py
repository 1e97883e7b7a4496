"""An upgrade, which replaces nodes a few at a time, as a managed node group does."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial

from sim.controllers.nodes.drain import warn_unless_replaced
from sim.controllers.nodes.drain_record import DrainRecord
from sim.engine.clock import CONTROLLER
from sim.engine.timeline import ReplaceNodes
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER
from sim.tiers.base import TierContext
from sim.tiers.nodes.drain import Drain, Drains
from sim.tiers.nodes.provider import Provider
from sim.tiers.nodes.templates import NodeTemplate


class _OldNode(Drain):
    """The drain of one old node. With `surged`, its new node is started first."""

    def __init__(
        self, provider: Provider, node: Node, record: DrainRecord, timeout: int, surged: bool
    ) -> None:
        super().__init__(provider, node.name)
        self.template = NodeTemplate.copy_of(provider.context.cluster, node)
        self.record = record
        self.surged = surged
        self._timeout = timeout
        self._refused_since = NEVER

    def to_wait_for(self, pods: list[Pod]) -> list[Pod]:
        # The pods of a node that is down would never finish terminating.
        is_down = self.node in self.provider.context.controllers.kubelet.down
        return [] if is_down else super().to_wait_for(pods)

    def gives_up_at(self) -> int:
        return min(NEVER, self._refused_since + self._timeout) if self.refused else NEVER

    def evict(self) -> bool:
        store, before = self.provider.context.store, self.refused
        pods = self.to_wait_for(self.provider.pods_on(self.node))
        running = [pod for pod in pods if not pod.terminating]
        is_empty = super().evict()
        for pod in running:
            if pod not in self.refused:
                warn_unless_replaced(store, pod)
        if self.refused.keys() != before.keys():
            self._refused_since = self.clock.now
        self.record.note_attempt(store, (key for keys in self.refused.values() for key in keys))
        return is_empty


class Replacement:
    """One upgrade of a list of nodes, which begins when it is constructed.

    Up to `surge` nodes at a time get their new node before they are drained, and up to
    `max_unavailable` others get it afterwards. A node that budgets hold for the whole timeout is
    left behind, so that one run finds all the budgets that block.
    """

    def __init__(
        self, context: TierContext, by: str, action: ReplaceNodes, names: list[str]
    ) -> None:
        self._store = store = context.store
        self._lifecycle = context.controllers.lifecycle
        self._action = action
        self._provider = Provider(context, by)
        self._drains = Drains(self._provider, self._drain_ended)
        self._left = deque((name, DrainRecord.added_to(store, name, by)) for name in names)
        self._under_way: dict[str, _OldNode] = {}
        self._when_ready: dict[str, Callable[[], None]] = {}
        store.watch([Node], self._node_changed)
        self._start_more()

    def _start_more(self) -> None:
        action = self._action
        while self._left and len(self._under_way) < action.surge + action.max_unavailable:
            name, record = self._left.popleft()
            if (node := self._store.all(Node).get(name)) is None:
                record.note_emptied(self._store)
                record.finished = record.emptied
                continue
            surged = sum(each.surged for each in self._under_way.values()) < action.surge
            old = _OldNode(self._provider, node, record, action.timeout, surged)
            self._under_way[name] = old
            if surged:
                self._order(old, then=partial(self._drain, old))
            else:
                self._drain(old)

    def _order(self, old: _OldNode, then: Callable[[], None]) -> None:
        new = self._provider.order(old.template, old.template.node.pool)
        self._when_ready[new.name] = then

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and (then := self._when_ready.pop(new.name, None)):
            # The node's other watchers must hear of it before any further node changes.
            self._store.clock.at(self._store.clock.now, CONTROLLER, lambda _: then())

    def _drain(self, old: _OldNode) -> None:
        self._lifecycle.cordon(old.node, NEVER)
        self._drains.start(old)

    def _drain_ended(self, drain: Drain, emptied: bool) -> None:
        old = self._under_way[drain.node]
        if emptied:
            old.record.note_emptied(self._store)
        if old.surged:
            self._end(old)
        elif emptied:
            self._order(old, then=partial(self._end, old))
        else:
            # It has no new node, so the pool would be short of one if it stayed cordoned.
            self._lifecycle.uncordon(old.node, force=True)
            self._end(old)

    def _end(self, old: _OldNode) -> None:
        if old.record.emptied != NEVER:
            old.record.finished = self._store.clock.now
        del self._under_way[old.node]
        self._start_more()
