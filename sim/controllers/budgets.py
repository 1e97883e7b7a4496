"""The status of PodDisruptionBudgets, worked out from their specs."""

from __future__ import annotations

from typing import Any, NamedTuple

from msgspec.structs import replace

from sim.controllers.owners import Owners, owner_of
from sim.engine.clock import CONTROLLER
from sim.objects.label_index import PodIndex, SelectorIndex
from sim.objects.pod import Pod
from sim.objects.policy import BudgetStatus, PodDisruptionBudget
from sim.objects.shape import Shape


class Health(NamedTuple):
    healthy: int
    needed: int
    allowed: int


class DisruptionBudgets:
    """A status that a manifest gives is left as it is, unless it comes from a dump."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._store = store = owners.store
        self._all = store.all(PodDisruptionBudget)
        self._index: SelectorIndex[str] = SelectorIndex()
        self._pods: PodIndex | None = None
        self._kept: set[str] = set()
        self._due: dict[str, None] = {}
        self._writing = False
        store.watch([PodDisruptionBudget], self._changed)

    def covering(self, shape: Shape) -> list[PodDisruptionBudget]:
        budgets = (self._all[key] for key in self._index.candidates(shape))
        return [budget for budget in budgets if budget.pods.picks(shape, {})]

    def health(self, budget: PodDisruptionBudget) -> Health:
        index, spec = self._pods or PodIndex(), budget.spec
        shapes = [shape for shape in index.candidates(budget.pods) if budget.pods.picks(shape, {})]
        pods = [pod for shape in shapes for pod in index.pods_of[shape]]
        if spec.max_unavailable is not None:
            expected = self._scale(shapes, index)
            needed = max(0, expected - spec.max_unavailable.of(expected, round_up=True))
        elif spec.min_available is not None:
            expected = self._scale(shapes, index) if "%" in spec.min_available else len(pods)
            needed = spec.min_available.of(expected, round_up=True)
        else:
            expected = needed = 0
        healthy = sum(pod.ready for pod in pods)
        return Health(healthy, needed, max(0, healthy - needed) if expected else 0)

    def _scale(self, shapes: list[Shape], index: PodIndex) -> int:
        """The replicas of the pods' owners. As upstream, a bare pod adds none."""
        owners: dict[Any, int] = {}
        for shape in shapes:
            identity = owner_of(shape)
            if owner := identity and self._owners.find(*identity):
                owners[getattr(owner, "parent", None) or owner] = owner.scale
            else:
                owners[shape] = sum(pod.resubmits for pod in index.pods_of[shape])
        return sum(owners.values())

    def _changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if self._writing:
            return
        if old:
            self._index.discard(old.key)
            self._kept.discard(old.key)
        if new:
            self._follow_pods()
            self._index.add(new.key, new.pods)
            if new.status is None or new.metadata.dumped:
                self._kept.add(new.key)
                self._note(new.key)

    def _follow_pods(self) -> None:
        """Runs without budgets do not pay for this."""
        if self._pods is not None:
            return
        store = self._store
        pods = self._pods = PodIndex(store.pods.values())

        def created(pod: Pod) -> None:
            pods.add(pod, pod.shape)
            self._touch(pod.shape)

        def removed(pod: Pod, shape: Shape | None = None) -> None:
            pods.remove(pod, shape or pod.shape)
            self._touch(shape or pod.shape)

        def reshaped(pod: Pod, old: Shape) -> None:
            removed(pod, old)
            created(pod)

        store.on_created.append(created)
        store.on_removed.append(removed)
        store.on_reshaped.append(reshaped)
        for watchers in (store.on_readiness, store.on_terminating):
            watchers.append(lambda pod: self._touch(pod.shape))

    def _touch(self, shape: Shape) -> None:
        for budget in self.covering(shape):
            self._note(budget.key)

    def _note(self, key: str) -> None:
        if not self._due:
            self._store.clock.at(self._store.clock.now, CONTROLLER, self._write)
        self._due[key] = None

    def _write(self, _: Any) -> None:
        due, self._due, self._writing = self._due, {}, True
        for budget in [self._all[key] for key in due if key in self._kept]:
            self._store.put(replace(budget, status=BudgetStatus(self.health(budget).allowed)))
        self._writing = False
