"""Gives each workload object its controller, and ties children to their parents."""

from __future__ import annotations

import dataclasses

from sim.controllers.workloads.cron_job import CronJobController
from sim.controllers.workloads.daemon_set import DaemonSetController
from sim.controllers.workloads.deployment import DeploymentController
from sim.controllers.workloads.job import JobController
from sim.controllers.workloads.owners import AnyController, OwnedPods, Owners
from sim.controllers.workloads.replica_set import ReplicaSetController
from sim.controllers.workloads.stateful_set import StatefulSetController
from sim.engine.api.kinds import has_tier_owner
from sim.engine.ledger import DELETED, EVICTED
from sim.objects.kinds.node import Node
from sim.objects.kinds.policy import Namespace
from sim.objects.kinds.workloads import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    SetSpec,
    StatefulSet,
    Workload,
)
from sim.objects.meta import RECORDED, TEMPLATE_HASH, KubeObject, ObjectMeta
from sim.objects.pods.templates import PodManifest
from sim.objects.values.selectors import LabelSelector

_CONTROLLERS: dict[type[KubeObject], type[AnyController]] = {
    ReplicaSet: ReplicaSetController,
    ReplicationController: ReplicaSetController,
    Deployment: DeploymentController,
    StatefulSet: StatefulSetController,
    DaemonSet: DaemonSetController,
    Job: JobController,
    CronJob: CronJobController,
}
STAY_WITH_NODE = ("DaemonSet", "Node")  # the second owns static pods


class Workloads:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._store = store = owners.store
        self._daemons: list[DaemonSetController] = []
        self._unlinked: list[
            AnyController
        ] = []  # ReplicaSets and Jobs whose parent has not been seen
        self._new_parents = False
        owners.before_syncing = self._link
        store.watch(_CONTROLLERS, self._changed)
        store.watch([Node], self._node_changed)
        store.watch([Namespace], self._namespace_changed)

    def _changed(self, old: Workload | None, new: Workload | None) -> None:
        either = new or old
        assert either is not None
        if RECORDED in either.metadata.annotations:  # the recording has its pods
            return
        owner = self._owners.find(type(either).__name__, either.namespace, either.name)
        if new is None:
            assert owner is not None
            owner.delete()
            return
        if owner is None:
            owner = _CONTROLLERS[type(new)](self._owners, new)
            if isinstance(owner, DaemonSetController):
                self._daemons.append(owner)
            elif isinstance(new, Deployment | CronJob):
                self._new_parents = True
            elif isinstance(new, ReplicaSet | Job) and not self._find_parent(owner):
                self._unlinked.append(owner)
                self._new_parents = True
        owner.update(new)

    def _link(self) -> None:
        """Runs once all the objects of an instant are there, so their order does not matter."""
        ownerless, self._owners.ownerless = self._owners.ownerless, {}
        for owned in ownerless:
            if owned.controller is None and owned.active:
                self._stand_in(owned)
        if self._new_parents:
            self._new_parents = False
            self._unlinked = [each for each in self._unlinked if not self._find_parent(each, True)]

    def _find_parent(self, child: AnyController, by_name: bool = False) -> bool:
        """Return whether the search is over."""
        reference, parent = child.object.metadata.controller, None
        if reference:
            parent = self._owners.find(reference.kind, child.namespace, reference.name)
        elif by_name and isinstance(child, ReplicaSetController):
            hashed = child.object.spec.template.metadata.labels.get(TEMPLATE_HASH, "")
            name = child.name.removesuffix(f"-{hashed}")
            parent = self._owners.find("Deployment", child.namespace, name) if hashed else None
        if isinstance(parent, CronJobController) and isinstance(child, JobController):
            parent.take(child)
        elif isinstance(parent, DeploymentController) and isinstance(child, ReplicaSetController):
            rebuilt = not child.object.spec.template.spec
            if rebuilt and all(each.revision != parent.revision for each in parent.sets):
                child.revision = parent.revision
            parent.take(child)
        elif isinstance(child, ReplicaSetController) and (
            pod := next(iter(child.pods.active), None)
        ):
            child.title = pod.shape.workload
        return parent is not None or (isinstance(child, JobController) and not reference)

    def _stand_in(self, owned: OwnedPods) -> None:
        """Dumped pods whose owner was not dumped."""
        kind, namespace, name = owned.identity
        pods, warn = list(owned.active), self._store.ledger.warn
        bare_kind = kind.partition(".")[0]
        if bare_kind == "DaemonSet":
            warn(
                "the DaemonSet is not in the input, so new nodes get no pod of it",
                f"{namespace}/{name}",
            )
        if bare_kind in STAY_WITH_NODE or has_tier_owner(self._store, pods[0]):
            return
        if kind != "ReplicaSet":
            warn(
                f"a pod's {kind} is not in the input: assuming that it would replace the pod",
                pods[0].key,
            )
            for pod in pods:
                pod.resubmits = True
            return
        warn(
            "a pod's ReplicaSet is not in the input: assuming one that keeps as many pods",
            pods[0].key,
        )
        labels = pods[0].labels
        spec = SetSpec(
            template=PodManifest(ObjectMeta(labels=labels)),
            selector=LabelSelector(labels),
            replicas=len(pods),
        )
        self._store.put(ReplicaSet(spec, metadata=ObjectMeta(name, namespace=namespace)))
        assert isinstance(owned.controller, ReplicaSetController)
        owned.controller.template = dataclasses.replace(pods[0].shape.template)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        name = new.name if new else old.name if old else ""
        self._daemons = [each for each in self._daemons if each.pods.controller is each]
        for daemon in self._daemons:
            daemon.node_changed(name)
        if new is None:
            self._owners.kubelet.down.discard(name)
            for pod in list(self._owners.kubelet.pods_on.get(name, ())):
                self._store.remove_pod(pod, pod.outcome or EVICTED)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new or not old:
            return
        store = self._store
        for kind in store.kinds():
            for key, each in list(store.all(kind).items()):
                if kind.namespaced and each.namespace == old.name:
                    store.remove(kind, key)
        for pod in [pod for pod in store.pods.values() if pod.namespace == old.name]:
            store.terminate(pod, DELETED)
