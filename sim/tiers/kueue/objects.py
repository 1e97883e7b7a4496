"""Kueue's objects in a store, as a policy and trees of queues."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sim.engine.api.store import Store
from sim.objects.kinds.policy import Namespace
from sim.objects.meta import Find, KubeObject
from sim.tiers.kueue import config
from sim.tiers.kueue.config import Configuration, Policy
from sim.tiers.kueue.kinds import (
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    WorkloadPriorityClass,
)
from sim.tiers.kueue.operator import FirstKueue, Kueue
from sim.tiers.kueue.quota import Queue, build_trees

CONFIGURATIONS: tuple[Any, ...] = (Kueue, FirstKueue, Configuration)  # the first that is there wins
KINDS = (*CONFIGURATIONS, ResourceFlavor, ClusterQueue, Cohort, LocalQueue, WorkloadPriorityClass)


def policy_in(find: Find) -> Policy:
    found = (find(kind, config.NAME) for kind in CONFIGURATIONS)
    return next((each.policy() for each in found if each), Policy())


def namespace_labels(name: str, find: Find) -> dict[str, str]:
    found = find(Namespace, name)
    return {**(found.metadata.labels if found else {}), "kubernetes.io/metadata.name": name}


class Objects:
    """It is read again after any change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.policy = Policy()
        self.queues: dict[str, Queue] = {}
        self.local = store.all(LocalQueue)
        self._managed: dict[str, bool] = {}  # by namespace

    def find(self, kind: type[KubeObject], key: str) -> Any:
        return self._store.all(kind).get(key)

    def read(self) -> None:
        store = self._store
        self.policy, self._managed = policy_in(self.find), {}
        flavors = {name: each.spec for name, each in store.all(ResourceFlavor).items()}
        queues = {n: Queue(n, each.spec, flavors) for n, each in store.all(ClusterQueue).items()}
        for name, old in self.queues.items():
            if old.admitted and name not in queues:  # a finalizer keeps it until its jobs end
                queues[name] = Queue(name, old.spec, flavors)
                queues[name].fault = "is being deleted"
        self.queues = queues
        build_trees(queues, {name: each.spec for name, each in store.all(Cohort).items()})
        for text, where in self._unmodelled():
            store.ledger.warn(text, where)

    def manages(self, namespace: str) -> bool:
        if namespace not in self._managed:
            labels = namespace_labels(namespace, self.find)
            self._managed[namespace] = self.policy.namespaces.matches(labels)
        return self._managed[namespace]

    def takes_from(self, queue: Queue, namespace: str) -> bool:
        selector = queue.spec.namespace_selector
        return selector is not None and (
            selector.empty or selector.matches(namespace_labels(namespace, self.find))
        )

    def _unmodelled(self) -> Iterable[tuple[str, str]]:
        store = self._store
        if sum(bool(store.all(kind)) for kind in CONFIGURATIONS) > 1:
            yield "Kueue is configured twice: the operator's newest Kueue object is used", ""
        for field in self.policy.unmodelled:
            yield f"{field} in Kueue's configuration is not modelled", ""
        for name, flavor in store.all(ResourceFlavor).items():
            if flavor.spec.topology_name:
                text = "topology-aware scheduling is not modelled: quota alone admits a job"
                yield text, f"ResourceFlavor {name}"
        for name, queue in self.queues.items():
            spec, where = queue.spec, f"ClusterQueue {name}"
            if spec.admission_checks or spec.admission_checks_strategy:
                yield (
                    "admission checks, MultiKueue's too, are not modelled: they pass at once",
                    where,
                )
            if spec.admission_scope:
                yield "admissionScope is not modelled: jobs go by priority and age", where
            if queue.weight != 1 and not self.policy.strategies:
                yield "fairSharing.weight has no effect: Kueue is configured without it", where
            if spec.concurrent_admission_policy:
                yield "concurrentAdmissionPolicy is not modelled", where
