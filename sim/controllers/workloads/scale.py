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


def set_replicas(store: Store, kind: str, key: str, replicas: int) -> None:
    """Write a workload's `spec.replicas`. Raise InputError if it has none or does not exist."""
    of_operators = [
        each
        for each in (*store.kinds(), *OPERATOR_WORKLOAD_KINDS)
        if issubclass(each, OperatorWorkload) and each.__name__ == kind
        if each.rule.like != "DaemonSet"
    ]
    if kind not in _KINDS and not of_operators:
        raise InputError(f"a {kind} has no replicas")
    if not 0 <= replicas <= MAX_REPLICAS:
        raise InputError(f"replicas: {replicas:,} is not between 0 and {MAX_REPLICAS:,}")
    for each in of_operators:
        if source := store.all(each).get(key):
            store.put(source.with_replicas(replicas))
            return
    workloads: dict[str, Scalable] = store.all(_KINDS[kind]) if kind in _KINDS else {}
    if key not in workloads:
        raise InputError(f"there is no {kind} {key}{suggestion(key, workloads)}")
    workload = workloads[key]
    store.put(replace(workload, spec=replace(workload.spec, replicas=replicas)))
