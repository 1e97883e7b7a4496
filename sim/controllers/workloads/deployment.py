"""Deployment: rolling updates, Recreate, and scaling."""

from __future__ import annotations

from msgspec.structs import replace

from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.replica_set import ReplicaSetController, ReplicaSetParent
from sim.objects.decoding import Labels
from sim.objects.kinds.policy import Portion
from sim.objects.kinds.workloads import Deployment, ReplicaSet, SetSpec
from sim.objects.meta import TEMPLATE_HASH, ObjectMeta, OwnerReference
from sim.objects.pods.revision import revision
from sim.objects.values.selectors import LabelSelector

_DEFAULT_PORTION = Portion("25%")
_HISTORY = 10  # the default revisionHistoryLimit


class DeploymentController(ReplicaSetParent):
    turn = 1  # before its ReplicaSets, which would otherwise act on a count that it is changing

    def __init__(self, owners: Owners, workload: Deployment) -> None:
        super().__init__(owners, workload)
        self._scaled_for: tuple[int, int] | None = None  # replicas, and the most with the surge

    def update(self, workload: Deployment) -> None:
        super().update(workload)
        self.revision = revision(workload.spec.template)

    def take(self, replica_set: ReplicaSetController) -> None:
        replica_set.parent = self
        self.sets.append(replica_set)
        self.sets.sort(key=lambda each: each.object.metadata.creation_timestamp or 2**63)
        self.owners.enqueue(self)

    def delete(self) -> None:
        super().delete()
        for each in list(self.sets):
            self.store.remove(ReplicaSet, each.object.key)

    @property
    def problem(self) -> str | None:
        if not self._old_pods or self.object.spec.paused:
            return None
        return f"{self.title}: the rollout is stuck, with {self._old_pods} old pod(s) left"

    @property
    def _old_pods(self) -> int:
        return sum(each.replicas for each in self.sets if each.revision != self.revision)

    def sync(self) -> None:
        spec = self.object.spec
        self._follow_replicas()
        if not spec.paused:
            step = self._recreate if spec.strategy.type == "Recreate" else self._roll
            while step():
                pass
        self.report(sum(len(each.pods.ready) for each in self.sets), spec.replicas)

    def _limits(self) -> tuple[int, int]:
        """How many pods there may be beyond the replicas, and how many may be unavailable."""
        spec = self.object.spec
        if spec.strategy.type == "Recreate":
            return 0, 0
        given = spec.strategy.rolling_update
        surge = (given.max_surge or _DEFAULT_PORTION).of(spec.replicas, round_up=True)
        unavailable = (given.max_unavailable or _DEFAULT_PORTION).of(spec.replicas, round_up=False)
        return surge, min(spec.replicas, unavailable if surge or unavailable else 1)

    def _follow_replicas(self) -> None:
        """A change of replicas during a rollout is shared among the sets in proportion."""
        replicas = self.object.spec.replicas
        most = replicas + self._limits()[0] if replicas else 0
        before, self._scaled_for = self._scaled_for, (replicas, most)
        active = [each for each in self.sets if each.replicas]
        if before and before[0] == replicas:
            return
        if len(active) == 1:
            active[0].resize(replicas)
        elif self.sets and not active and self.object.spec.paused:
            self.sets[-1].resize(replicas)
        elif active and before:
            active.sort(key=lambda each: -each.replicas)
            sizes = [int(each.replicas * most / max(before[1], 1) + 0.5) for each in active]
            sizes[0] = max(0, sizes[0] + most - sum(sizes))
            for each, size in zip(active, sizes, strict=True):
                each.resize(size)

    def _roll(self) -> bool:
        """Take one step, and return whether anything changed."""
        replicas, (surge, unavailable) = self.object.spec.replicas, self._limits()
        new = self._new_set()
        total = sum(each.replicas for each in self.sets)
        if new.resize(min(replicas, new.replicas + max(0, replicas + surge - total))):
            return True
        old = [each for each in self.sets if each is not new and each.replicas]
        if not old:
            return False
        needed = replicas - unavailable
        spare = total - needed - (new.replicas - new.available_count)
        if spare <= 0:
            return False
        changed = False
        for each in old:  # those that are not available anyway go first
            unhealthy = min(spare, max(0, each.replicas - each.available_count))
            changed |= each.resize(each.replicas - unhealthy)
            spare -= unhealthy
        spare = sum(each.available_count for each in self.sets) - needed
        for each in old:
            going = max(0, min(spare, each.replicas))
            changed |= each.resize(each.replicas - going)
            spare -= going
        return changed

    def _recreate(self) -> bool:
        old = [each for each in self.sets if each.revision != self.revision]
        for each in old:
            each.resize(0)
        if any(each.pods.active or each.pods.terminating for each in old):
            return False
        return self._new_set().resize(self.object.spec.replicas)

    def _new_set(self) -> ReplicaSetController:
        for each in self.sets:
            if each.revision == self.revision:
                return each
        for each in self.sets[:-_HISTORY]:
            if not (each.replicas or each.pods.active or each.pods.terminating):
                self.store.remove(ReplicaSet, each.object.key)
        spec, own = self.object.spec, {TEMPLATE_HASH: self.revision}
        meta = spec.template.metadata
        selector = spec.selector or LabelSelector(meta.labels)
        name = f"{self.name}-{self.revision}"
        made = ReplicaSet(
            SetSpec(
                template=replace(
                    spec.template, metadata=replace(meta, labels=Labels(meta.labels | own))
                ),
                selector=replace(selector, match_labels=Labels(selector.match_labels | own)),
                replicas=0,
                min_ready_seconds=spec.min_ready_seconds,
            ),
            metadata=ObjectMeta(
                name,
                namespace=self.namespace,
                uid=self.object.metadata.uid,
                owner_references=(OwnerReference(self.kind, self.name, controller=True),),
            ),
        )
        self.store.put(made)
        new = self.owners.find("ReplicaSet", self.namespace, name)
        assert isinstance(new, ReplicaSetController)
        if new.parent is not self:
            self.take(new)
        return new
