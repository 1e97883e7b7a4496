"""`kubectl drain`: cordon all the nodes, then empty them one after another."""

from __future__ import annotations

from collections import deque
from typing import Any

from sim.controllers.nodes.budgets import DisruptionBudgets
from sim.controllers.workloads.dispatch import STAY_WITH_NODE
from sim.controllers.workloads.owners import Owners
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND

_RETRY = 5 * SECOND


class Drain:
    """A refused eviction is tried again every five seconds, but only if something has changed."""

    def __init__(self, owners: Owners, budgets: DisruptionBudgets, nodes: list[str], where: str):
        self._store = store = owners.store
        self._pods_on = owners.kubelet.pods_on
        self._budgets = budgets
        self._left = deque(nodes)
        self._down = owners.kubelet.down
        self._where = where
        self._began = store.clock.now
        self._blocker = ""
        self._awake = self._cut_short = False
        store.watch_pods(readiness=self._changed, removed=self._changed)
        self._work(None)

    @property
    def problem(self) -> str | None:
        if not self._left:
            return None
        node = self._left[0]
        why = self._blocker or ("it is down" if node in self._down else "time ran out")
        return f"{self._where}: the drain of {node} did not finish: {why}"

    def _changed(self, pod: Pod) -> None:
        if self._left and not self._awake:
            self._awake = True
            now = self._store.clock.now
            wait = (self._began - now) % _RETRY if self._blocker else 0
            self._store.clock.at(now + wait, CONTROLLER, self._work)

    def _work(self, _: Any) -> None:
        self._awake = False
        while self._left:
            node = self._store.all(Node).get(self._left[0])
            if node and node.spec.unschedulable:
                if not self._empty(node.name):
                    return
            elif node and self._movable(node.name) and not self._cut_short:
                self._cut_short = True  # the node was uncordoned first
                self._store.ledger.warn(str(self.problem))
            self._left.popleft()
            self._blocker = ""

    def _movable(self, node: str) -> list[Pod]:
        return [pod for pod in self._pods_on.get(node, ()) if not _stays(pod)]

    def _empty(self, node: str) -> bool:
        """Evict what can be evicted, and return whether the node is empty."""
        self._blocker = ""
        pods = self._movable(node)
        for pod in pods:
            if not pod.terminating and self._may_evict(pod):
                if not (pod.shape.template.owner or pod.resubmits):
                    text = "a drain evicted a pod that has no owner, so it does not come back"
                    self._store.ledger.warn(text, pod.key)
                self._store.terminate(pod, EVICTED)
        return not pods

    def _may_evict(self, pod: Pod) -> bool:
        budgets = self._budgets.covering(pod.shape)
        if len(budgets) > 1:
            self._blocker = f"pod {pod.key} has more than one PodDisruptionBudget"
            return False
        for budget in budgets:
            health = self._budgets.health(budget)
            lenient = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            harmless = not pod.ready and (lenient or 0 < health.needed <= health.healthy)
            if not (health.allowed or harmless):
                self._blocker = f"PodDisruptionBudget {budget.key} does not let {pod.key} go"
                return False
        return True


def _stays(pod: Pod) -> bool:
    owner = pod.shape.template.owner
    return owner is not None and owner.kind in STAY_WITH_NODE
