"""The controller of ReplicaSets and ReplicationControllers.

It follows Kubernetes' `pkg/controller/replicaset/replica_set.go`.
"""

from __future__ import annotations

from sim.controllers.workloads.controller import SetController
from sim.controllers.workloads.deletion_order import DeletionOrder
from sim.controllers.workloads.owners import Owners
from sim.engine.ledger import DELETED
from sim.objects.kinds.workloads import Deployment, ReplicaSet, ReplicationController
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.revision import revision


class ReplicaSetParent(SetController[Deployment]):
    """The part of a Deployment's controller that its ReplicaSets use."""

    def __init__(self, owners: Owners, workload: Deployment) -> None:
        super().__init__(owners, workload)
        self.sets: list[ReplicaSetController] = []  # The oldest comes first.
        self.revision = ""

    @property
    def scale(self) -> int:
        return self.object.spec.replicas


class ReplicaSetController(SetController[ReplicaSet | ReplicationController]):
    """The controller that keeps `replicas` pods of one template."""

    def __init__(self, owners: Owners, workload: ReplicaSet | ReplicationController) -> None:
        super().__init__(owners, workload)
        self.replicas = 0  # A Deployment sets this, and leaves the object as it is.
        self.parent: ReplicaSetParent | None = None
        self.template: PodTemplate | None = None
        self.revision = ""
        self._order: DeletionOrder | None = None

    def update(self, workload: ReplicaSet | ReplicationController) -> None:
        super().update(workload)
        self.replicas = workload.spec.replicas
        self.revision = revision(workload.spec.template)
        if workload.spec.template.spec:  # A set that was rebuilt from its pods is given theirs.
            self.template = self.read_template(workload)
        self.owners.enqueue(self.parent)

    def resize(self, replicas: int) -> bool:
        """Set the replicas and sync at once. Return whether the number changed."""
        changed, self.replicas = replicas != self.replicas, replicas
        if changed:
            self.sync()
        return changed

    def sync(self) -> None:
        self.adopt_orphans()
        active = self.pods.active
        if len(active) < self.replicas:
            self.owners.slow_start.add(self)
        if len(active) > self.replicas:
            order = self._order or DeletionOrder(self)
            related = [sibling.pods for sibling in self._related if sibling.pods.active]
            for pod in order.take(len(active) - self.replicas, related):
                self.store.terminate(pod, DELETED)
            rolling_out = self.parent and self.parent.revision != self.revision and active
            self._order = order if rolling_out else None
        if self.parent is None:
            self.report(len(self.pods.ready), self.replicas)

    def create_next(self) -> bool:
        lacks_pods = self.exists and len(self.pods.active) < self.replicas
        return bool(lacks_pods and self.template and self.create(self.template))

    def delete(self) -> None:
        super().delete()
        if self.parent:
            self.parent.sets.remove(self)
            self.owners.enqueue(self.parent)

    def pod_added(self, pod: Pod) -> None:
        if self._order:
            self._order.touch(pod)

    def pod_bound(self, pod: Pod) -> None:
        for sibling in self._related:
            sibling.pod_added(pod)

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        if self.parent:
            self.owners.enqueue(self.parent)
        if not (pod.terminating or pod.gone):
            self.pod_added(pod)

    @property
    def min_ready(self) -> int:
        """In a Deployment's newest set, this includes the time for the news of a pod to reach it.

        In that time the scheduler places the other pods of the same step of the rollout.
        """
        if self.parent and self.parent.revision == self.revision:
            return self.parent.min_ready + self.owners.rollout_step
        return super().min_ready

    def sync_at(self, time: int) -> None:
        if self.parent:
            self.parent.sync_at(time)

    @property
    def scale(self) -> int:
        return self.parent.scale if self.parent else self.replicas

    @property
    def _related(self) -> list[ReplicaSetController]:
        """The sets with the same owner. As in Kubernetes, a set with no owner has none at all."""
        if self.parent:
            return self.parent.sets
        rebuilt = not self.object.spec.template.spec  # Such a set is most likely a Deployment's.
        return [self] if rebuilt or self.object.metadata.controller else []
