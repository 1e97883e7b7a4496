"""`kubectl drain`: cordon all the nodes, then empty them one after another."""

from __future__ import annotations

from typing import Any

from sim.controllers.budgets import DisruptionBudgets
from sim.controllers.owners import Owners
from sim.controllers.workloads import STAY_WITH_NODE
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import EVICTED
from sim.objects.duration import SECOND
from sim.objects.node import Node
from sim.objects.pod import Pod

_RETRY = 5 * SECOND


class Drain:
    """A refused eviction is tried again every five seconds, but only if something has changed."""

    def __init__(self, owners: Owners, budgets: DisruptionBudgets, nodes: list[str], where: str):
        self._store = store = owners.store
        self._pods_on = owners.kubelet.pods_on
        self._budgets = budgets
        self._left = nodes
        self._where = where
        self._began = store.clock.now
        self._blocker = ""
        self._awake = False
        for watchers in (store.on_readiness, store.on_removed):
            watchers.append(self._changed)
        self._work(None)

    @property
    def problem(self) -> str | None:
        if not (self._left and self._blocker):
            return None
        return f"{self._where}: the drain of {self._left[0]} did not finish: {self._blocker}"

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
            elif problem := self.problem:  # it was uncordoned first
                self._store.ledger.warn(problem)
            self._left, self._blocker = self._left[1:], ""

    def _empty(self, node: str) -> bool:
        """Evict what can be evicted, and return whether the node is empty."""
        self._blocker = ""
        pods = [pod for pod in self._pods_on.get(node, ()) if not _stays(pod)]
        for pod in pods:
            if not pod.terminating and self._may_evict(pod):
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
