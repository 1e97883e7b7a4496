"""Reduces an HPA or a ScaledObject to one description of how its workload is scaled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sim.engine.limits import MAX_REPLICAS
from sim.objects.values.cron import Schedule
from sim.objects.values.quantity import CPU, parse_quantity
from sim.tiers.hpa.keda import Activation, CronTrigger
from sim.tiers.hpa.kinds import (
    PAUSED,
    PAUSED_REPLICAS,
    Behavior,
    HorizontalPodAutoscaler,
    MetricEntry,
    MetricValue,
    ScaledObject,
    Trigger,
)
from sim.tiers.hpa.metrics import Metric, Target

Source = HorizontalPodAutoscaler | ScaledObject
Resize = Callable[[int], int]  # It applies a scenario's `load` to a number of replicas.


@dataclass(frozen=True)
class Goal:
    """What an HPA or a ScaledObject asks for."""

    source: Source
    least: int
    most: int
    metrics: tuple[Metric, ...]
    behavior: Behavior | None
    measured_replicas: int  # The metrics' readings were taken with this many, or it is 0.
    activation: Activation | None = None  # Only a ScaledObject has this.
    paused: bool = False
    pinned: int | None = None

    @property
    def title(self) -> str:
        return f"{type(self.source).__name__} {self.source.key}"


def goal_of_hpa(hpa: HorizontalPodAutoscaler, resize: Resize) -> Goal:
    spec = hpa.spec
    least, most = _bounds(spec.min_replicas, spec.max_replicas, resize)
    measured = resize(hpa.status.current_replicas)
    return Goal(hpa, least, most, tuple(_metrics_of(hpa)), spec.behavior, measured)


def goal_of_scaled_object(
    scaled: ScaledObject, hpa: HorizontalPodAutoscaler | None, resize: Resize
) -> Goal:
    """Describe a ScaledObject. The HPA that KEDA has made for it tells where its metrics stand."""
    spec, annotations = scaled.spec, scaled.metadata.annotations
    known = list(_metrics_of(hpa)) if hpa else []
    numbered = [(number, each) for number, each in enumerate(spec.triggers) if each.type != "cron"]
    crons = tuple(
        CronTrigger(
            Schedule(given.start, given.timezone),
            Schedule(given.end, given.timezone),
            resize(int(given.desired_replicas)),
        )
        for given in (each.metadata for each in spec.triggers if each.type == "cron")
    )
    pinned = annotations.get(PAUSED_REPLICAS)
    return Goal(
        scaled,
        *_bounds(spec.min_replica_count, spec.max_replica_count, resize),
        tuple(_metric_of_trigger(number, trigger, known) for number, trigger in numbered),
        spec.advanced.horizontal_pod_autoscaler_config.behavior,
        resize(hpa.status.current_replicas) if hpa else 0,
        Activation(spec, crons),
        paused=annotations.get(PAUSED, "").lower() == "true",
        pinned=None if pinned is None else min(MAX_REPLICAS, resize(int(pinned))),
    )


def _bounds(least: int, most: int, resize: Resize) -> tuple[int, int]:
    least, most = (min(MAX_REPLICAS, resize(max(1, count))) for count in (least, most))
    return least, most


def _metrics_of(hpa: HorizontalPodAutoscaler) -> Iterator[Metric]:
    readings = {_name(each): each.source for each in hpa.status.current_metrics or ()}
    for entry in hpa.spec.metrics:
        if source := entry.source:
            status = readings.get(_name(entry))
            yield _metric(entry, source.target, status.current if status else MetricValue())
    if not hpa.spec.metrics:
        status = readings.get((CPU, ""))
        reading = status.current.average_utilization if status else hpa.status.cpu
        yield Metric((CPU, ""), Target.UTILIZATION, hpa.spec.cpu_target, reading)


def _name(entry: MetricEntry) -> tuple[str, str]:
    source = entry.source
    return (source.name or source.metric.name, source.container) if source else ("", "")


def _metric(entry: MetricEntry, target: MetricValue, current: MetricValue) -> Metric:
    name, of_pods = _name(entry), not (entry.object or entry.external)
    if target.average_utilization:
        percent = target.average_utilization
        return Metric(name, Target.UTILIZATION, percent, current.average_utilization)
    if target.value and not target.average_value:
        return Metric(name, Target.VALUE, target.value, current.value)
    kind = Target.POD_AVERAGE if of_pods else Target.AVERAGE
    if target.average_value:
        return Metric(name, kind, target.average_value, current.average_value)
    return Metric(name, kind, 1000, None)  # The first beta of the API spelt its targets otherwise.


def _metric_of_trigger(number: int, trigger: Trigger, known: list[Metric]) -> Metric:
    if not trigger.is_resource:
        # KEDA puts the trigger's number before the name of its metric.
        found = (each for each in known if each.name[0].startswith(f"s{number}-"))
        kind = Target.VALUE if trigger.metric_type == "Value" else Target.AVERAGE
        return next(found, Metric((f"s{number}-{trigger.type}", ""), kind, 1000, None))
    name = (trigger.type, trigger.metadata.container_name)
    target = parse_quantity(trigger.metadata.value)
    kind = Target.UTILIZATION if trigger.is_utilization else Target.POD_AVERAGE
    readings = (each.reading for each in known if (each.name, each.kind) == (name, kind))
    percent = -(-target // 1000)
    return Metric(name, kind, percent if trigger.is_utilization else target, next(readings, None))
