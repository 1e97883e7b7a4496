"""Which of a node's pods would have to move, and which keep it from being removed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sim.controllers.manager import Controllers
from sim.controllers.nodes.drain import stays_with_node
from sim.controllers.workloads.owners import owner_of
from sim.engine.clock import Clock
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.autoscaler.kinds import PREFIX

SAFE_TO_EVICT = f"{PREFIX}safe-to-evict"
_SAFE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
_SETS = ("ReplicaSet", "ReplicationController")
_KNOWN_CONTROLLERS = (*_SETS, "StatefulSet", "Job")


class Blocker(NamedTuple):
    """A pod that keeps its node, and the rest of a sentence about it that says why."""

    pod: Pod
    reason: str
    until: int = NEVER  # At this time it stops doing so by itself.


def overdue_at(pod: Pod) -> int:
    """Return the time after which a terminating pod is no longer waited for."""
    return pod.leaves + (pod.spec.termination_grace_period_seconds + 30) * SECOND


class Blockers:
    def __init__(self, controllers: Controllers, clock: Clock, flags: Flags) -> None:
        self._owners, self._budgets = controllers.owners, controllers.budgets
        self._clock, self._flags = clock, flags

    def to_move(self, pods: Iterable[Pod]) -> list[Pod]:
        """Leave out the pods that go with their node."""
        cutoff, now = self._flags.expendable_pods_priority_cutoff, self._clock.now
        return [
            pod
            for pod in pods
            if not (stays_with_node(pod) or pod.shape.priority < cutoff)
            and not (pod.terminating and overdue_at(pod) < now)
        ]

    def first(self, pods: Iterable[Pod], charged: Counter[str]) -> Blocker | None:
        """Find a pod that may not be moved. `charged` has the disruptions already counted on."""
        return next(filter(None, (self._check(pod, charged) for pod in pods)), None)

    def budgets_of(self, pods: Iterable[Pod]) -> Counter[str]:
        return Counter(each.key for pod in pods for each in self._budgets.covering(pod.shape))

    def _check(self, pod: Pod, charged: Counter[str]) -> Blocker | None:
        flags, shape, annotations = self._flags, pod.shape, pod.annotations
        identity = owner_of(shape)
        kind = identity[0] if identity else ""
        if identity and kind in _SETS and flags.min_replica_count:
            controller = self._owners.find(*identity)
            if controller and (controller.scale or 0) < flags.min_replica_count:
                return Blocker(pod, f"is of a {kind} below --min-replica-count")
        safe = annotations.get(SAFE_TO_EVICT)
        if safe in ("true", "on-completion"):
            return None
        # A row of a table stands for a Job, unless it is a pod of a recording.
        if not (identity or (shape.template.of_row and not shape.template.dumped)):
            return Blocker(pod, "has no controller")
        if kind and kind not in _KNOWN_CONTROLLERS and flags.skip_nodes_with_custom_controller_pods:
            return Blocker(pod, f"has a custom controller ({kind})")
        budgets = self._budgets.covering(shape)
        if shape.namespace == "kube-system" and flags.skip_nodes_with_system_pods and not budgets:
            until = min(pod.created + flags.blocking_system_pod_distruption_timeout, NEVER)
            if self._clock.now <= until:
                return Blocker(pod, "is in kube-system, and has no PodDisruptionBudget", until)
        if safe == "false":
            return Blocker(pod, f'is annotated {SAFE_TO_EVICT}: "false"')
        if shape.template.local_volumes and flags.skip_nodes_with_local_storage:
            listed = annotations.get(_SAFE_VOLUMES, "").split(",")
            for volume in shape.template.local_volumes:
                in_memory = volume.empty_dir is not None and volume.empty_dir.medium == "Memory"
                if not (in_memory or volume.name in listed):
                    return Blocker(pod, f"has local storage (the volume {volume.name})")
        for budget in budgets:
            if (budget.status.disruptions_allowed if budget.status else 0) <= charged[budget.key]:
                return Blocker(pod, f"has no disruption left in the budget {budget.key}")
        return None
