"""Groups pods into the workloads whose real use a recording holds, and makes traffic of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sim.engine.observed import Usage
from sim.objects.errors import InputError
from sim.objects.values.quantity import CPU, MEMORY

if TYPE_CHECKING:
    from pandas import DataFrame

OWNERS_OF_REPLICAS = ("ReplicaSet", "StatefulSet", "DaemonSet")

_LASTING = ("deployment", *(kind.lower() for kind in OWNERS_OF_REPLICAS))
_GENERATED_SUFFIX = re.compile(r"-([a-z]*\d[a-z\d]*|[b-df-hj-np-tv-xz]{5})$")
_REFERENCE_STEPS = 3


def workload_of(namespace: str, kind: str, name: str, revision: str) -> str:
    """Name the workload of a pod with this owner. Jobs that differ only in a suffix are one."""
    if not kind:
        return f"pods/{namespace}"
    if kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
        kind, name = "Deployment", name.removesuffix(f"-{revision}")
    if kind.lower() not in _LASTING:
        name = _GENERATED_SUFFIX.sub("-*", name)
    return f"{kind.lower()}/{namespace}/{name}"


def keeps_replicas(workload: str) -> bool:
    return workload.partition("/")[0] in _LASTING


def size_of(workload: str, requests: Mapping[str, float]) -> str:
    """Name a job's requests, in cores and bytes. Jobs of different sizes do different work."""
    if keeps_replicas(workload):
        return ""
    return f"{round(requests.get(CPU, 0) * 1000)}m/{round(requests.get(MEMORY, 0))}"


def traffic_table(usages: Mapping[str, Usage], source: str) -> DataFrame:
    """Return each workload's use of CPU over time, as a factor on that at the end."""
    import pandas as pd

    columns = {}
    for usage in usages.values():
        times, cores = usage.curve(CPU)
        # A workload that had stopped by the end has no use for a factor to multiply.
        if usage.scale_target and cores and (reference := np.mean(cores[-_REFERENCE_STEPS:])):
            columns[usage.scale_target] = pd.Series(np.round(np.array(cores) / reference, 4), times)
    if not columns:
        raise InputError(f"{source}: has no use of CPU; `schedsim history` takes it from cAdvisor")
    return pd.DataFrame(columns).rename_axis("time").reset_index()
