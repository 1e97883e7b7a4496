"""The status of PodDisruptionBudgets, worked out from their specs.

It follows Kubernetes' `pkg/controller/disruption/disruption.go`.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from sim.controllers.workloads.owners import Identity, Owners, owner_of
from sim.controllers.workloads.replica_set import ReplicaSetController
from sim.engine.clock import CONTROLLER
from sim.objects.kinds.policy import BudgetStatus, PodDisruptionBudget
from sim.objects.pods.label_index import PodIndex, SelectorIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.util.memo import Memo


class Health(NamedTuple):
    """The counts of a budget's status, under Kubernetes' names."""

    current_healthy: int
    desired_healthy: int
    disruptions_allowed: int
    expected_pods: int


class _CoveredPods:
    """The pods that one budget selects."""

    def __init__(self) -> None:
        self.healthy: set[Pod] = set()
        self.by_owner: Counter[Identity | None] = Counter()
        self.bare: set[Pod] = set()  # Nothing would replace these pods.

    def count(self, pod: Pod, shape: Shape, change: int) -> None:
        """Record that the pod came (`change` is 1), changed (0) or went (-1)."""
        identity = owner_of(shape)
        self.by_owner[identity] += change
        if not self.by_owner[identity]:
            del self.by_owner[identity]
        if change > 0 and not (identity or pod.resubmits):
            self.bare.add(pod)
        elif change < 0:
            self.bare.discard(pod)
        if pod.ready and change >= 0:
            self.healthy.add(pod)
        else:
            self.healthy.discard(pod)


class DisruptionBudgets:
    """The disruption controller, which keeps each budget's status up to date.

    A status that a manifest gives is left as it is, unless it comes from a dump.
    """

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._store = store = owners.store
        self._budgets = store.all(PodDisruptionBudget)
        self._index: SelectorIndex[str] = SelectorIndex()
        self._keys_covering = Memo(self._find_covering)
        self._pods: PodIndex | None = None
        self._covered: dict[str, _CoveredPods] = {}
        self._computed: set[str] = set()  # The status of these budgets is written here.
        self._due: dict[str, None] = {}
        self._writing = False
        store.watch([PodDisruptionBudget], self._changed)

    def covering(self, shape: Shape) -> list[PodDisruptionBudget]:
        """List the budgets that select pods of this shape."""
        return [self._budgets[key] for key in self._keys_covering[shape]]

    def _find_covering(self, shape: Shape) -> list[str]:
        candidates = self._index.candidates(shape)
        return [key for key in candidates if self._budgets[key].pods.picks(shape, {})]

    def health(self, budget: PodDisruptionBudget) -> Health:
        """Work out a budget's counts from its spec and its pods, whatever its status says."""
        covered, spec = self._covered[budget.key], budget.spec
        if spec.max_unavailable is not None:
            expected = self._expected_pods(covered)
            needed = max(0, expected - spec.max_unavailable.of(expected, round_up=True))
        elif spec.min_available is not None:
            is_percentage = "%" in spec.min_available
            expected = self._expected_pods(covered) if is_percentage else covered.by_owner.total()
            needed = spec.min_available.of(expected, round_up=True)
        else:
            expected = needed = 0
        healthy = len(covered.healthy)
        return Health(healthy, needed, max(0, healthy - needed) if expected else 0, expected)

    def remedy(self, key: str) -> str:
        """Say what would make a budget allow an eviction."""
        health = self.health(self._budgets[key]) if key in self._budgets else None
        if health and health.current_healthy < health.expected_pods > health.desired_healthy:
            return "find out why that workload lacks ready replicas"
        return "loosen the budget"

    def _expected_pods(self, covered: _CoveredPods) -> int:
        """Add up the replicas of the pods' owners.

        As in Kubernetes, a pod with no owner adds nothing, and the sum is 0 if any owner has no
        replicas, as a Job has none.
        """
        scales: dict[Identity | None, int] = {}
        for identity, pods in covered.by_owner.items():
            controller = self._owners.find(*identity) if identity else None
            scale = controller.scale if controller else pods
            if scale is None:
                return 0
            if isinstance(controller, ReplicaSetController) and controller.parent:
                identity = controller.parent.pods.identity
            scales[identity] = scale
        return sum(scales.values()) - len(covered.bare)

    def _changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if self._writing:
            return
        self._keys_covering.clear()
        if old:
            self._index.discard(old.key)
            self._computed.discard(old.key)
            del self._covered[old.key]
        if new:
            index = self._pods = self._pods or self._follow_pods()
            self._index.add(new.key, new.pods)
            covered = self._covered[new.key] = _CoveredPods()
            for shape in index.candidates(new.pods):
                if new.pods.picks(shape, {}):
                    for pod in index.pods_of[shape]:
                        covered.count(pod, shape, 1)
            if new.status is None or new.status.blank or new.metadata.dumped:
                self._computed.add(new.key)
                self._enqueue(new.key)

    def _follow_pods(self) -> PodIndex:
        """Start to index and watch pods. A run without budgets never calls this."""
        store = self._store
        pods = PodIndex(store.pods.values())

        def created(pod: Pod) -> None:
            pods.add(pod, pod.shape)
            self._count(pod, pod.shape, 1)

        def removed(pod: Pod, shape: Shape | None = None) -> None:
            pods.remove(pod, shape or pod.shape)
            self._count(pod, shape or pod.shape, -1)

        def reshaped(pod: Pod, old: Shape) -> None:
            removed(pod, old)
            created(pod)

        def changed(pod: Pod) -> None:
            self._count(pod, pod.shape, 0)

        store.watch_pods(
            created=created,
            readiness=changed,
            reshaped=reshaped,
            terminating=changed,
            removed=removed,
        )
        return pods

    def _count(self, pod: Pod, shape: Shape, change: int) -> None:
        for budget in self.covering(shape):
            self._covered[budget.key].count(pod, shape, change)
            self._enqueue(budget.key)

    def _enqueue(self, key: str) -> None:
        if not self._due:
            self._store.clock.at(self._store.clock.now, CONTROLLER, self._write_statuses)
        self._due[key] = None

    def _write_statuses(self, _: None) -> None:
        due, self._due, self._writing = self._due, {}, True
        for budget in [self._budgets[key] for key in due if key in self._computed]:
            self._store.put(
                replace(budget, status=BudgetStatus(self.health(budget).disruptions_allowed))
            )
        self._writing = False
