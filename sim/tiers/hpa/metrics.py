"""Works out the replicas that one metric asks for.

The rules are those of Kubernetes' `pkg/controller/podautoscaler/replica_calculator.go`. A
workload's usage is shared equally by its ready pods, and is measured without lag.
"""

from __future__ import annotations

import math
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from sim.objects.pods.shape import Shape

_NOISE = 1e-7  # This keeps a product such as 0.57 * 100 from being rounded down to 56.


class Target(Enum):
    """What a metric's target is compared with."""

    UTILIZATION = auto()  # The pods' usage is taken as a percentage of their requests.
    POD_AVERAGE = auto()  # Each pod has a value, of which the mean is taken.
    AVERAGE = auto()  # One value from elsewhere is divided by the replicas.
    VALUE = auto()  # One value from elsewhere is taken as it is.


class Metric(NamedTuple):
    """One metric of an HPA. Its numbers are percentages, or else thousandths."""

    name: tuple[str, str]  # This has the resource or the metric, and the container if any.
    kind: Target
    target: int
    reading: int | None  # The HPA's status has this value, if it has one.

    @property
    def is_of_pods(self) -> bool:
        return self.kind in (Target.UTILIZATION, Target.POD_AVERAGE)


class PodGroup(NamedTuple):
    """Some alike pods of a workload, less those that are terminating."""

    shape: Shape | None  # With None, each pod requests one unit of everything.
    ready: int
    unready: int = 0  # These are pending or starting.
    missing: int = 0  # These report nothing, since their node is down.


class Tolerance(NamedTuple):
    """The ratios of a metric to its target between which nothing is done."""

    low: float
    high: float


@lru_cache(maxsize=4096)
def request_of(shape: Shape | None, name: tuple[str, str]) -> int:
    """Return the request that a utilization is relative to, or 0 if a container lacks it."""
    if shape is None:
        return 1
    (resource, container), spec = name, shape.spec
    if not container and resource in spec.resources.requests:
        return spec.resources.requests[resource]
    sidecars = [each for each in spec.init_containers if each.restart_policy == "Always"]
    amounts = [
        each.resources.requests.get(resource)
        for each in (*spec.containers, *sidecars)
        if container in ("", each.name)
    ]
    return 0 if None in amounts else sum(filter(None, amounts))


def proposal(
    metric: Metric, usage: float, pods: list[PodGroup], current: int, tolerance: Tolerance
) -> int | None:
    """Return the replicas that a metric asks for, or None if it cannot be read.

    `usage` is the sum over all pods, in the unit of the metric. For a utilization, that is a
    hundredth of the unit of requests.
    """
    if metric.is_of_pods:
        return _from_pods(metric, usage, pods, current, tolerance)
    ready = sum(group.ready for group in pods)
    sharing = ready
    if metric.kind is Target.AVERAGE:
        sharing += sum(group.unready + group.missing for group in pods)
    elif not ready:
        return None
    needed = usage / metric.target
    if sharing and tolerance.low <= needed / sharing <= tolerance.high:
        return sharing if metric.kind is Target.AVERAGE else current
    return math.ceil(needed - _NOISE)


def _from_pods(
    metric: Metric, usage: float, pods: list[PodGroup], current: int, tolerance: Tolerance
) -> int | None:
    relative, target = metric.kind is Target.UTILIZATION, metric.target
    ready = unready = missing = of_ready = of_unready = of_missing = 0
    for group in pods:
        weight = request_of(group.shape, metric.name) if relative else 1
        if not weight:
            return None
        ready, of_ready = ready + group.ready, of_ready + weight * group.ready
        unready, of_unready = unready + group.unready, of_unready + weight * group.unready
        missing, of_missing = missing + group.missing, of_missing + weight * group.missing
    if not ready:
        return None
    ratio = int(usage / of_ready + _NOISE) / target
    if not (missing or (unready and ratio > 1)):
        return current if tolerance.low <= ratio <= tolerance.high else math.ceil(ratio * ready)
    # Pods without a sample are given the usage that speaks most against a change.
    counted, weight = ready + missing, of_ready + of_missing
    if ratio > 1:
        counted, weight = counted + unready, weight + of_unready
    elif ratio < 1:
        usage += of_missing * (max(100, target) if relative else target)
    else:
        return current
    cautious = int(usage / weight + _NOISE) / target
    if tolerance.low <= cautious <= tolerance.high or (cautious > 1) != (ratio > 1):
        return current
    return (max if ratio > 1 else min)(current, math.ceil(cautious * counted))
