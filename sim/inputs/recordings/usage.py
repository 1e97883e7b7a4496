"""Defines the real use of CPU and memory that a recording may hold for each workload."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np

from sim.objects.errors import InputError
from sim.objects.values.quantity import CPU, MEMORY

if TYPE_CHECKING:
    from pandas import DataFrame

STATISTICS = ("mean", "p50", "p90", "p95", "p99", "max")
OWNERS_OF_REPLICAS = ("ReplicaSet", "StatefulSet", "DaemonSet")

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e24)]  # This is cores or bytes.

_LASTING = ("deployment", *(kind.lower() for kind in OWNERS_OF_REPLICAS))
_GENERATED_SUFFIX = re.compile(r"-([a-z]*\d[a-z\d]*|[b-df-hj-np-tv-xz]{5})$")
_REFERENCE_STEPS = 3


class _Struct(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class ContainerUsage(_Struct, frozen=True):
    """The use of one container, over all the pods of a workload."""

    name: str
    size: str = ""  # See `size_of`.
    use: dict[str, dict[str, Amount]] = {}


class Hours(_Struct, frozen=True):
    """Core-hours or byte-hours, in the time for which use was measured."""

    used: Amount
    requested: Amount


class Usage(_Struct, frozen=True):
    """The use of one workload, or with no containers that of the whole cluster."""

    containers: list[ContainerUsage] = []
    hours: dict[str, Hours] = {}
    scale_target: str = ""  # An HPA knows the workload by this name.
    scaled_on: list[str] = []
    # A curve has the mean of each step, and None if nothing was measured. Times are seconds.
    since: Annotated[float, msgspec.Meta(ge=-1e6, le=1e9)] = 0
    step: Annotated[int, msgspec.Meta(ge=1, le=10**6)] = 300
    curves: dict[str, list[Amount | None]] = {}

    def curve(self, resource: str) -> tuple[list[float], list[float]]:
        """Return the time at which each measured step starts, and its value."""
        known = [(i, v) for i, v in enumerate(self.curves.get(resource, ())) if v is not None]
        return [max(0, self.since + i * self.step) for i, _ in known], [v for _, v in known]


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
