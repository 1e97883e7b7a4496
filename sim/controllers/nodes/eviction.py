"""The Eviction API, which deletes a pod unless a PodDisruptionBudget forbids it.

It follows Kubernetes' `pkg/registry/core/pod/storage/eviction.go`.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from sim.controllers.nodes.budgets import DisruptionBudgets
from sim.engine.api.store import Store
from sim.objects.kinds.policy import PodDisruptionBudget
from sim.objects.pods.pod import Pod


class EvictionCode(Enum):
    """The ways in which a request for an eviction can end."""

    EVICTED = auto()
    NO_DISRUPTIONS_ALLOWED = auto()  # Kubernetes answers 429, and a later request may succeed.
    MULTIPLE_BUDGETS = auto()  # Kubernetes answers 500 for as long as the budgets overlap.


class EvictionResult(NamedTuple):
    """The answer to a request for an eviction. A refusal lists the keys of the budgets at fault."""

    code: EvictionCode
    budgets: tuple[str, ...] = ()

    @property
    def evicted(self) -> bool:
        return self.code is EvictionCode.EVICTED


class Evictions:
    """The eviction subresource of one cluster's pods."""

    def __init__(self, store: Store, budgets: DisruptionBudgets) -> None:
        self._store = store
        self._budgets = budgets

    def evict(self, pod: Pod, by: str, grace: int | None = None) -> EvictionResult:
        """Start the pod's termination if its budgets allow it. `by` names the evictor in results.

        No budget protects a pod that has no node or that is already leaving.
        """
        if pod.node and not (pod.terminating or pod.gone):
            budgets = self._budgets.covering(pod.shape)
            keys = tuple(budget.key for budget in budgets)
            if len(budgets) > 1:
                return EvictionResult(EvictionCode.MULTIPLE_BUDGETS, keys)
            if budgets and not self._allows(budgets[0], pod):
                return EvictionResult(EvictionCode.NO_DISRUPTIONS_ALLOWED, keys)
        self._store.evict(pod, by, grace)
        return EvictionResult(EvictionCode.EVICTED)

    def _allows(self, budget: PodDisruptionBudget, pod: Pod) -> bool:
        health = self._budgets.health(budget)
        if health.disruptions_allowed:
            return True
        if pod.ready:
            return False
        always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        return always or 0 < health.desired_healthy <= health.current_healthy
