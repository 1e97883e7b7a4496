"""The scale subresource, which sets the replicas of a workload."""

from __future__ import annotations

from msgspec.structs import replace

from sim.engine.api.store import Store
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.operators.replicated import OPERATOR_WORKLOAD_KINDS, OperatorWorkload
from sim.objects.kinds.workloads import (
    MAX_REPLICAS,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
)

Scalable = Deployment | ReplicaSet | ReplicationController | StatefulSet
_KINDS: dict[str, type[Scalable]] = {
    "Deployment": Deployment,
    "ReplicaSet": ReplicaSet,
    "ReplicationController": ReplicationController,
    "StatefulSet": StatefulSet,
}


def find_scalable(store: Store, kind: str, key: str) -> Scalable | OperatorWorkload | None:
    """Return a workload that has replicas. An operator's goes before a built-in one of its name."""
    for each in _operators_kinds(store, kind):
        if source := store.all(each).get(key):
            return source
    workloads: dict[str, Scalable] = store.all(_KINDS[kind]) if kind in _KINDS else {}
    return workloads.get(key)


def replicas_of(workload: Scalable | OperatorWorkload) -> int:
    return workload.replicas if isinstance(workload, OperatorWorkload) else workload.spec.replicas


def set_replicas(store: Store, kind: str, key: str, replicas: int) -> None:
    """Write a workload's `spec.replicas`. Raise InputError if it has none or does not exist."""
    if kind not in _KINDS and not _operators_kinds(store, kind):
        raise InputError(f"a {kind} has no replicas")
    if not 0 <= replicas <= MAX_REPLICAS:
        raise InputError(f"replicas: {replicas:,} is not between 0 and {MAX_REPLICAS:,}")
    workload = find_scalable(store, kind, key)
    if workload is None:
        known = store.all(_KINDS[kind]) if kind in _KINDS else ()
        raise InputError(f"there is no {kind} {key}{suggestion(key, known)}")
    if isinstance(workload, OperatorWorkload):
        store.put(workload.with_replicas(replicas))
    else:
        store.put(replace(workload, spec=replace(workload.spec, replicas=replicas)))


def _operators_kinds(store: Store, kind: str) -> list[type[OperatorWorkload]]:
    return [
        each
        for each in (*store.kinds(), *OPERATOR_WORKLOAD_KINDS)
        if each.__name__ == kind and issubclass(each, OperatorWorkload)
        if each.rule.like != "DaemonSet"
    ]
