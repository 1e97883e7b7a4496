"""The link between the store's workload objects and their controllers."""

from __future__ import annotations

import dataclasses

from sim.controllers.workloads.controller import AnyController
from sim.controllers.workloads.cron_job import CronJobController
from sim.controllers.workloads.daemon_set import DaemonSetController
from sim.controllers.workloads.deployment import DeploymentController
from sim.controllers.workloads.job import JobController
from sim.controllers.workloads.owners import OwnedPods, Owners
from sim.controllers.workloads.replica_set import ReplicaSetController
from sim.controllers.workloads.stateful_set import StatefulSetController
from sim.engine.api.kinds import has_tier_owner
from sim.engine.ledger import DELETED, EVICTED
from sim.objects.errors import Assumption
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
STAY_WITH_NODE = ("DaemonSet", "Node")  # A Node is the owner of static pods.


class Workloads:
    """The registry that gives each workload its controller, and ties children to their parents.

    It also deletes the pods of a deleted node, and the contents of a deleted namespace.
    """

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._store = store = owners.store
        self._daemon_sets: list[DaemonSetController] = []
        # The parents of these ReplicaSets and Jobs have not been seen yet.
        self._unlinked: list[AnyController] = []
        self._links_may_change = False
        owners.before_syncing = self._link_to_parents
        store.watch(_CONTROLLERS, self._changed)
        store.watch([Node], self._node_changed)
        store.watch([Namespace], self._namespace_changed)

    def _changed(self, old: Workload | None, new: Workload | None) -> None:
        workload = new or old
        assert workload is not None
        if RECORDED in workload.metadata.annotations:  # The recording has its pods already.
            return
        controller = self._owners.find(type(workload).__name__, workload.namespace, workload.name)
        if new is None:
            if controller:  # An operator's stand-in may have taken the place of its controller.
                controller.delete()
            return
        if controller is None:
            controller = _CONTROLLERS[type(new)](self._owners, new)
            if isinstance(controller, DaemonSetController):
                self._daemon_sets.append(controller)
            elif isinstance(new, Deployment | CronJob):
                self._links_may_change = True
            elif isinstance(new, ReplicaSet | Job) and not self._find_parent(controller):
                self._unlinked.append(controller)
                self._links_may_change = True
        controller.update(new)

    def _link_to_parents(self) -> None:
        """Look for missing owners, once the instant's objects are all there in whatever order."""
        ownerless, self._owners.ownerless = self._owners.ownerless, {}
        for owned in ownerless:
            if owned.controller is None and owned.active:
                self._replace_missing_owner(owned)
        if self._links_may_change:
            self._links_may_change = False
            self._unlinked = [
                each for each in self._unlinked if not self._find_parent(each, by_name=True)
            ]

    def _find_parent(self, child: AnyController, by_name: bool = False) -> bool:
        """Tie a Job to its CronJob, or a ReplicaSet to its Deployment.

        With `by_name`, a ReplicaSet that names no owner is matched by its own name less the
        template's hash. Return whether the search is over.
        """
        reference, parent = child.object.metadata.controller, None
        if reference:
            parent = self._owners.find(reference.kind, child.namespace, reference.name)
        elif by_name and isinstance(child, ReplicaSetController):
            template_hash = child.object.spec.template.metadata.labels.get(TEMPLATE_HASH, "")
            name = child.name.removesuffix(f"-{template_hash}")
            parent = (
                self._owners.find("Deployment", child.namespace, name) if template_hash else None
            )
        if isinstance(parent, CronJobController) and isinstance(child, JobController):
            parent.adopt(child)
        elif isinstance(parent, DeploymentController) and isinstance(child, ReplicaSetController):
            rebuilt = not child.object.spec.template.spec
            if rebuilt and all(each.revision != parent.revision for each in parent.sets):
                child.revision = parent.revision
            parent.adopt(child)
        elif isinstance(child, ReplicaSetController) and (
            pod := next(iter(child.pods.active), None)
        ):
            child.title = pod.shape.workload
        return parent is not None or (isinstance(child, JobController) and not reference)

    def _replace_missing_owner(self, owned: OwnedPods) -> None:
        """Stand in for the owner of dumped pods that was not dumped itself, with a warning."""
        kind, namespace, name = owned.identity
        pods, warn = list(owned.active), self._store.ledger.warn
        bare_kind = kind.partition(".")[0]
        if bare_kind == "DaemonSet":
            warn(
                "the DaemonSet is not in the input, so new nodes get no pod of it: add "
                "DaemonSets to the dump",
                f"{namespace}/{name}",
            )
        if bare_kind in STAY_WITH_NODE or has_tier_owner(self._store, pods[0]):
            return
        if kind != "ReplicaSet":
            warn(
                Assumption(
                    f"a pod's {kind} is not in the input: assuming that it would replace the pod;"
                    " add it to the dump if it would not"
                ),
                pods[0].key,
            )
            for pod in pods:
                pod.resubmits = True
            return
        warn(
            Assumption(
                "a pod's ReplicaSet is not in the input: assuming one that keeps as many pods; add"
                " ReplicaSets to the dump"
            ),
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
        node = new or old
        assert node is not None
        name = node.name
        self._daemon_sets = [each for each in self._daemon_sets if each.pods.controller is each]
        for daemon_set in self._daemon_sets:
            daemon_set.node_changed(name)
        if new is None:
            self._owners.kubelet.down.discard(name)
            for pod in list(self._owners.kubelet.pods_on.get(name, ())):
                self._store.ledger.evict(self._store.clock.now, pod, "node deletion")
                self._store.remove_pod(pod, pod.outcome or EVICTED)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if new or not old:
            return
        store = self._store
        for kind in store.kinds():
            for key, stored in list(store.all(kind).items()):
                if kind.namespaced and stored.namespace == old.name:
                    store.remove(kind, key)
        for pod in [pod for pod in store.pods.values() if pod.namespace == old.name]:
            store.terminate(pod, DELETED)
