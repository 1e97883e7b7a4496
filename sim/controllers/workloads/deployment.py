"""The Deployment controller: rolling updates, Recreate, and scaling.

It follows Kubernetes' `pkg/controller/deployment/{sync,rolling,recreate}.go`.
"""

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
_REVISION_HISTORY_LIMIT = 10  # This is Kubernetes' default.


class DeploymentController(ReplicaSetParent):
    """The controller that moves a Deployment's replicas to a ReplicaSet of its template."""

    # It goes before its ReplicaSets, which would otherwise act on a count that it is changing.
    sync_order = 1
    # While it is paused, it shares out its replicas at every sync, and not only when they change.
    shares_out_while_paused = True

    def __init__(self, owners: Owners, workload: Deployment) -> None:
        super().__init__(owners, workload)
        self._last_scale: tuple[int, int] | None = None  # It has the replicas, then with the surge.

    def update(self, workload: Deployment) -> None:
        super().update(workload)
        self.revision = revision(workload.spec.template)

    def adopt(self, replica_set: ReplicaSetController) -> None:
        """Become the parent of a ReplicaSet."""
        replica_set.parent = self
        self.sets.append(replica_set)
        self.sets.sort(key=lambda rs: rs.object.metadata.creation_timestamp or 2**63)
        self.owners.enqueue(self)

    def delete(self) -> None:
        super().delete()
        for rs in list(self.sets):
            self.store.remove(ReplicaSet, rs.object.key)

    @property
    def problem(self) -> str | None:
        if not self._old_pods or self.object.spec.paused:
            return None
        return f"{self.title}: the rollout is stuck, with {self._old_pods} old pod(s) left"

    @property
    def _old_pods(self) -> int:
        return sum(rs.replicas for rs in self.sets if rs.revision != self.revision)

    def sync(self) -> None:
        spec = self.object.spec
        self._scale_sets()
        if not spec.paused:
            step = self._recreate_step if spec.strategy.type == "Recreate" else self._rolling_step
            while step():
                pass
        self.report(sum(len(rs.pods.ready) for rs in self.sets), spec.replicas)

    def _limits(self) -> tuple[int, int]:
        """Return `maxSurge` and `maxUnavailable` as numbers of pods."""
        spec = self.object.spec
        if spec.strategy.type == "Recreate":
            return 0, 0
        rolling = spec.strategy.rolling_update
        surge = (rolling.max_surge or _DEFAULT_PORTION).of(spec.replicas, round_up=True)
        unavailable = (rolling.max_unavailable or _DEFAULT_PORTION).of(
            spec.replicas, round_up=False
        )
        return surge, min(spec.replicas, unavailable if surge or unavailable else 1)

    def _scale_sets(self) -> None:
        """Pass on a change of replicas. During a rollout the sets share it in proportion."""
        replicas = self.object.spec.replicas
        most = replicas + self._limits()[0] if replicas else 0
        before, self._last_scale = self._last_scale, (replicas, most)
        active = [rs for rs in self.sets if rs.replicas]
        paused = self.object.spec.paused
        if before and before[0] == replicas and not (paused and self.shares_out_while_paused):
            return
        current = next((rs for rs in self.sets if rs.revision == self.revision), None)
        if len(active) == 1:
            active[0].resize(replicas)
        elif self.sets and not active and paused:
            (current or self.sets[-1]).resize(replicas)
        elif paused and current and current.replicas == current.available_count == replicas:
            for rs in active:
                rs.resize(replicas if rs is current else 0)
        elif active and before and self.object.spec.strategy.type != "Recreate":
            _share_out(active, most, before[1])

    def _rolling_step(self) -> bool:
        """Grow the new set or else shrink the old ones, and return whether anything changed."""
        replicas, (surge, unavailable) = self.object.spec.replicas, self._limits()
        new = self._new_set()
        total = sum(rs.replicas for rs in self.sets)
        if new.resize(min(replicas, new.replicas + max(0, replicas + surge - total))):
            return True
        old = [rs for rs in self.sets if rs is not new and rs.replicas]
        if not old:
            return False
        needed = replicas - unavailable
        spare = total - needed - (new.replicas - new.available_count)
        if spare <= 0:
            return False
        changed = False
        for rs in old:  # Pods that are not available anyway go first.
            unhealthy = min(spare, max(0, rs.replicas - rs.available_count))
            changed |= rs.resize(rs.replicas - unhealthy)
            spare -= unhealthy
        spare = sum(rs.available_count for rs in self.sets) - needed
        for rs in old:
            removed = max(0, min(spare, rs.replicas))
            changed |= rs.resize(rs.replicas - removed)
            spare -= removed
        return changed

    def _recreate_step(self) -> bool:
        """Empty the old sets, then fill the new one. Return whether the new one changed."""
        old = [rs for rs in self.sets if rs.revision != self.revision]
        for rs in old:
            rs.resize(0)
        if any(rs.pods.active or rs.pods.terminating for rs in old):
            return False
        return self._new_set().resize(self.object.spec.replicas)

    def _new_set(self) -> ReplicaSetController:
        """Return the set of the present template, or else prune the history and make it."""
        for rs in self.sets:
            if rs.revision == self.revision:
                return rs
        for rs in self.sets[:-_REVISION_HISTORY_LIMIT]:
            if not (rs.replicas or rs.pods.active or rs.pods.terminating):
                self.store.remove(ReplicaSet, rs.object.key)
        spec, hash_label = self.object.spec, {TEMPLATE_HASH: self.revision}
        meta = spec.template.metadata
        selector = spec.selector or LabelSelector(meta.labels)
        name = f"{self.name}-{self.revision}"
        replica_set = ReplicaSet(
            SetSpec(
                template=replace(
                    spec.template, metadata=replace(meta, labels=Labels(meta.labels | hash_label))
                ),
                selector=replace(selector, match_labels=Labels(selector.match_labels | hash_label)),
                replicas=0,
                min_ready_seconds=spec.min_ready_seconds,
            ),
            metadata=ObjectMeta(
                name,
                namespace=self.namespace,
                uid=self.object.metadata.child_uid,
                owner_references=(OwnerReference(self.kind, self.name, controller=True),),
            ),
        )
        self.store.put(replica_set)
        new = self.owners.find("ReplicaSet", self.namespace, name)
        assert isinstance(new, ReplicaSetController)
        if new.parent is not self:
            self.adopt(new)
        return new


def _share_out(sets: list[ReplicaSetController], total: int, total_before: int) -> None:
    """Resize the sets, given oldest first, in proportion until they have `total` replicas in all.

    The largest set goes first, and also takes what is left by rounding. Among equals, the newer
    one grows first and the older one shrinks first.
    """
    left = total - sum(rs.replicas for rs in sets)
    limit = min if left > 0 else max
    sets = sorted(reversed(sets) if left > 0 else sets, key=lambda rs: -rs.replicas)
    sizes = []
    for rs in sets:
        share = int(rs.replicas * total / max(total_before, 1) + 0.5)
        change = limit(share - rs.replicas, left) if left else 0
        sizes.append(rs.replicas + change)
        left -= change
    sizes[0] = max(0, sizes[0] + left)
    for rs, size in zip(sets, sizes, strict=True):
        rs.resize(size)
