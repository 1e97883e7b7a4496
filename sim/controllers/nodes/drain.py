"""A drain, as `kubectl drain` does it: the cordoned nodes are emptied one after another."""

from __future__ import annotations

from collections import deque

from sim.controllers.kubelet import Kubelet
from sim.controllers.nodes.drain_record import DrainRecord
from sim.controllers.nodes.eviction import EvictionCode, Evictions
from sim.controllers.workloads.dispatch import STAY_WITH_NODE
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.wakeup import Wakeup
from sim.objects.errors import Stuck
from sim.objects.kinds.node import Node
from sim.objects.meta import MIRROR
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND

_RETRY_INTERVAL = 5 * SECOND


class Drain:
    """One drain of a list of nodes, which begins when it is constructed.

    A refused eviction is tried again every five seconds, but only if some pod has changed. kubectl
    waits like that for ever, but an eviction that ends in an error is not tried again: once the
    node's other pods have left, the drain goes on to the next node.
    """

    def __init__(
        self, store: Store, kubelet: Kubelet, evictions: Evictions, nodes: list[str], where: str
    ) -> None:
        self._store = store
        self._kubelet = kubelet
        self._evictions = evictions
        self._nodes_left = deque(nodes)
        self._records = {name: DrainRecord.added_to(store, name, "drain") for name in nodes}
        self._where = where
        self._began = store.clock.now
        self._refusal = ""  # This says why the last eviction on the present node was refused.
        # These pods of the present node cannot be evicted, since all these budgets select them.
        self._errors: dict[Pod, tuple[str, ...]] = {}
        self._warned_of_uncordon = False
        self._wakeup = Wakeup(store.clock, CONTROLLER, self._work, repeats=True)
        self._watch = store.watch_pods(readiness=self._pod_changed, removed=self._pod_changed)
        self._work()

    @property
    def problem(self) -> str | None:
        """Say why the drain has not finished, or return None if it has."""
        if not self._nodes_left:
            return None
        node = self._nodes_left[0]
        why = self._refusal or ("it is down" if node in self._kubelet.down else "time ran out")
        return self._unfinished(node, why)

    def _unfinished(self, node: str, why: str) -> str:
        return f"{self._where}: the drain of {node} did not finish: {why}"

    def _pod_changed(self, pod: Pod) -> None:
        if self._nodes_left and not self._wakeup.due:
            now = self._store.clock.now
            wait = (self._began - now) % _RETRY_INTERVAL if self._refusal else 0
            self._wakeup.request(now + wait)

    def _work(self) -> None:
        while self._nodes_left:
            node = self._store.all(Node).get(self._nodes_left[0])
            if node and node.spec.unschedulable:
                if not self._empty(node.name):
                    return
            elif node and self._movable_pods(node.name) and not self._warned_of_uncordon:
                self._warned_of_uncordon = True
                self._store.ledger.warn(str(self.problem))
            name = self._nodes_left.popleft()
            if pod := next(iter(self._errors), None):
                error = f"pod {pod.key} has more than one PodDisruptionBudget"
                self._store.ledger.warn(self._unfinished(name, error))
            elif not (node and self._movable_pods(name)):
                self._records[name].note_emptied(self._store)
                self._records[name].finished = self._store.clock.now
            self._refusal, self._errors = "", {}
        self._watch.close()

    def _movable_pods(self, node: str) -> list[Pod]:
        return [pod for pod in self._kubelet.pods_on.get(node, ()) if not stays_with_node(pod)]

    def _empty(self, node: str) -> bool:
        """Evict what can be evicted, and return whether nothing is left to wait for."""
        self._refusal = ""
        pods, refusing = self._movable_pods(node), list[str]()
        for pod in pods:
            if pod.terminating or pod in self._errors:
                continue
            result = self._evictions.evict(pod, "drain")
            if result.code is EvictionCode.MULTIPLE_BUDGETS:
                self._errors[pod] = result.budgets
            elif not result.evicted:
                refusing += result.budgets
                self._refusal = f"PodDisruptionBudget {result.budgets[0]} does not let {pod.key} go"
            else:
                warn_unless_replaced(self._store, pod)
        refusing += (key for budgets in self._errors.values() for key in budgets)
        self._records[node].note_attempt(self._store, refusing)
        return all(pod in self._errors for pod in pods)


def warn_unless_replaced(store: Store, pod: Pod) -> None:
    """Warn if nothing will make a pod in place of one that a drain has evicted."""
    if not (pod.shape.template.owner or pod.resubmits):
        store.ledger.warn(
            Stuck(
                "a drain evicted a pod that has no owner, so it does not come back: give it a"
                " controller if it should"
            ),
            pod.key,
        )


def stays_with_node(pod: Pod) -> bool:
    """Tell whether the pod is a DaemonSet's or a static one, which no drain moves."""
    owner = pod.shape.template.owner
    return (owner is not None and owner.kind in STAY_WITH_NODE) or MIRROR in pod.annotations
