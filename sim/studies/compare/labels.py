"""Names a comparison's metrics in plain words, with their units."""

from __future__ import annotations

from sim.objects.errors import InputError
from sim.objects.meta import ZONE
from sim.results.blocks import Summary
from sim.results.metrics import paths
from sim.results.report.job_findings import hours_of
from sim.results.report.text import duration, in_unit, money, topology
from sim.results.units import WAITS

ABOVE_MAX_SKEW = "skew.workloads_ending_above_max_skew"
UNEVEN_OVER_ZONES = paths.join(["skew", "by_key", ZONE, "workloads_ending_uneven"])
LATER_VICTIMS = "preemptions.victims_after_warm_up"
REPLICA_SKEW = "skew.replicas_max"
_NAMES = {
    REPLICA_SKEW: "largest skew of a service",
    LATER_VICTIMS: "pods preempted after the warm-up",
    "quota.timeouts": "jobs evicted by waitForPodsReady",
    "nodes": "nodes",
    "pods.never_placed": "pods never placed",
    "pods.preempted": "pods preempted",
    "jobs.never_started": "jobs never started",
    "evictions.total": "evictions other than preemptions",
    "skew.max": "largest skew",
    ABOVE_MAX_SKEW: "workloads left above their maxSkew",
    UNEVEN_OVER_ZONES: "workloads left uneven over zones (with or without a spread rule)",
    "descheduler.evictions": "evictions by the descheduler",
    "availability.min": "lowest availability",
    "availability.workloads_down": "workloads that went down",
    "availability.workloads_down_from_start": "workloads down from the start",
    "provisioned.node_hours": "node-hours",
    "provisioned.peak_nodes": "nodes at the peak",
    "provisioned.pods_waited": "pods that waited for a node",
    "provisioned.mean_wait": "mean wait for a node",
    "provisioned.total_wait": "total wait for nodes",
    "provisioned.replicas_wait": "services' total wait for nodes",
}
_COSTS = {
    "cost.per_hour": "cost",
    "cost.window": "cost",
    "provisioned.cost": "cost",
    "provisioned.unrequested_cost": "cost of unrequested room",
}
_COUNTED = ("workloads", "pods", "jobs", "nodes", "evictions")


def name_of(metric: str) -> str:
    """Name a metric in words. One that has no such name, as a user's own, keeps its path."""
    match _keys(metric):
        case ("jobs", "wait", statistic):
            return f"{statistic} wait of jobs"
        case ("jobs", "hours", resource, use):
            return f"{use} {hours_of(resource)}"
        case ("latency", statistic) if statistic in WAITS:
            return f"{statistic} wait of pods"
        case ("utilization", resource, "mean"):
            return f"mean share of {resource} requested"
        case ("utilization", resource, "unusable"):
            return f"unusable share of {resource}"
        case ("skew", "by_key", key, "final"):
            return f"{topology(key)} skew at the end"
        case ("evictions", "by_evictor", evictor):
            return f"evictions by {evictor}"
    return (_NAMES | _COSTS).get(metric, metric)


def is_cost(metric: str) -> bool:
    return metric in _COSTS


def is_useful(metric: str) -> bool:
    """Tell whether a metric counts useful hours, of which more are better."""
    return metric.startswith("jobs.") and metric.endswith(".useful")


def unit_of(summary: Summary, metric: str) -> str:
    """Give what a plain number counts, such as `USD an hour`, or no text if that is unknown."""
    if is_cost(metric):
        seconds = summary["window_seconds"]
        period = "over the run" if seconds is None else f"in {duration(seconds)}"
        return f"{summary['currency']} {'an hour' if metric == 'cost.per_hour' else period}".strip()
    match _keys(metric):
        case ("jobs", *_, "hours", resource, _):
            return hours_of(resource)
    first = name_of(metric).replace(".", " ").split()[0]
    if first in _COUNTED:
        return first
    return "pods" if metric.startswith(("pending.", "skew.")) else ""


def figure(summary: Summary, metric: str, value: float, with_unit: bool = True) -> str:
    """Write a value of a metric. A cost gets its currency and period, if asked."""
    if not is_cost(metric):
        return in_unit(value, summary["units"][metric])
    return f"{money(value)} {unit_of(summary, metric)}" if with_unit else money(value)


def row_name(summary: Summary, metric: str) -> str:
    """Head a table's row with the path that `--metric` takes, and a cost's unit."""
    return f"{metric} ({unit_of(summary, metric)})" if is_cost(metric) else metric


def _keys(metric: str) -> tuple[str, ...]:
    try:
        return paths.split(metric)
    except InputError:  # The name of a user's own metric can be any text.
        return ()
