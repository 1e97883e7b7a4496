"""Defines what a recording tells of the real cluster, such as its real use of CPU and memory."""

from __future__ import annotations

from typing import Annotated

import msgspec

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e24)]  # This is cores or bytes.


class _Struct(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class ContainerUsage(_Struct, frozen=True):
    """The use of one container, over all the pods of a workload."""

    name: str
    size: str = ""  # A job's containers are kept apart by their requests, which this names.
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


class Level(msgspec.Struct, frozen=True):
    """Values that each hold from their time until the next. The first time is 0."""

    time: list[int] = []
    value: list[float] = []


class WorkloadUse(msgspec.Struct, frozen=True):
    """A workload's mean use and requests over the whole recording, in cores or GiB."""

    workload: str
    resource: str
    used: float
    requested: float


class Observed(msgspec.Struct, frozen=True):
    """The real cluster over time. A run without a recording has one with no length."""

    length: int = 0
    nodes: Level = Level()
    pending: Level = Level()
    used: dict[str, Level] = {}  # These are cores and GiB, by resource.
    workloads: list[WorkloadUse] = []
