"""Kueue's objects in a store, read into a policy and trees of ClusterQueues."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from sim.engine.api.store import Store
from sim.objects.kinds.policy import Namespace
from sim.objects.meta import Find, KubeObject
from sim.tiers.kueue.api import config
from sim.tiers.kueue.api.config import Configuration, Policy
from sim.tiers.kueue.api.kinds import (
    ClusterQueue,
    Cohort,
    LocalQueue,
    ResourceFlavor,
    Topology,
    WorkloadPriorityClass,
)
from sim.tiers.kueue.api.operator import Kueue, LegacyKueue
from sim.tiers.kueue.cache.state import ClusterQueueState, build_trees
from sim.tiers.kueue.topology.room import Room

# The first of these kinds that is in the input counts.
CONFIGURATIONS: tuple[type[KubeObject], ...] = (Kueue, LegacyKueue, Configuration)
KINDS: tuple[type[KubeObject], ...] = (
    *CONFIGURATIONS,
    Topology,
    ResourceFlavor,
    ClusterQueue,
    Cohort,
    LocalQueue,
    WorkloadPriorityClass,
)

K = TypeVar("K", bound=KubeObject)


def policy_in(find: Find) -> Policy:
    """Return the policy of the configuration that counts, or the default one."""
    configurations = (find(kind, config.NAME) for kind in CONFIGURATIONS)
    return next((each.policy() for each in configurations if each), Policy())


def namespace_labels(name: str, find: Find) -> dict[str, str]:
    """Return a namespace's labels, with the one that the API server adds for its name."""
    namespace = find(Namespace, name)
    return {**(namespace.metadata.labels if namespace else {}), "kubernetes.io/metadata.name": name}


class Cache:
    """The policy and the ClusterQueues that Kueue's objects describe."""

    def __init__(self, store: Store, room: Room) -> None:
        self._store, self.room = store, room
        self.policy = Policy()
        self.queues: dict[str, ClusterQueueState] = {}
        self.local_queues = store.all(LocalQueue)
        self._managed: dict[str, bool] = {}  # The keys are namespaces.

    def find(self, kind: type[K], key: str) -> K | None:
        return self._store.all(kind).get(key)

    def read(self) -> None:
        """Build everything again from the store. The new ClusterQueues have no workloads yet."""
        store = self._store
        self.policy, self._managed = policy_in(self.find), {}
        flavors = {name: each.spec for name, each in store.all(ResourceFlavor).items()}
        topologies = store.all(Topology)
        levels = {
            name: topologies[each.topology_name].spec.labels
            for name, each in flavors.items()
            if each.topology_name in topologies
        }
        self.room.configure(flavors, levels)
        queues = {
            n: ClusterQueueState(n, each.spec, flavors, self.room)
            for n, each in store.all(ClusterQueue).items()
        }
        for name, old in self.queues.items():
            # A finalizer keeps a deleted queue until its jobs end.
            if old.admitted and name not in queues:
                queues[name] = ClusterQueueState(name, old.spec, flavors, self.room)
                queues[name].inactive_reason = "is being deleted"
        self.queues = queues
        build_trees(queues, {name: each.spec for name, each in store.all(Cohort).items()})
        for text, where in self._unmodelled():
            store.ledger.warn(text, where)

    def manages(self, namespace: str) -> bool:
        """Return whether the configuration lets Kueue manage the jobs of this namespace."""
        if namespace not in self._managed:
            labels = namespace_labels(namespace, self.find)
            self._managed[namespace] = self.policy.namespaces.matches(labels)
        return self._managed[namespace]

    def selects_namespace(self, queue: ClusterQueueState, namespace: str) -> bool:
        selector = queue.spec.namespace_selector
        return selector is not None and (
            selector.empty or selector.matches(namespace_labels(namespace, self.find))
        )

    def _unmodelled(self) -> Iterable[tuple[str, str]]:
        """Yield a warning, and the place that it is about, for each setting that is ignored."""
        store = self._store
        if sum(bool(store.all(kind)) for kind in CONFIGURATIONS) > 1:
            yield "Kueue is configured twice: the operator's newest Kueue object is used", ""
        for field in self.policy.unmodelled:
            yield f"{field} in Kueue's configuration is not modelled", ""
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
