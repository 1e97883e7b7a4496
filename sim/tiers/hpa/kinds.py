"""The HorizontalPodAutoscaler, in `autoscaling/v1` and `v2`, and KEDA's ScaledObject."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

import msgspec

from sim.engine.limits import MAX_REPLICAS
from sim.objects.decoding import LenientStruct
from sim.objects.meta import Count, KubeObject
from sim.objects.values.cron import Schedule
from sim.objects.values.quantity import Quantity, parse_quantity

PAUSED, PAUSED_REPLICAS = "autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas"

Positive = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]


class Reading(int):
    """A metric's value in thousandths. Unlike other quantities it may be negative, which is 0."""

    @classmethod
    def parse(cls, value: object) -> Reading:
        return cls(0 if str(value).startswith("-") else parse_quantity(value))


class TargetRef(LenientStruct, frozen=True):
    name: str
    kind: str = "Deployment"


class MetricValue(LenientStruct, frozen=True):
    """A metric's target, or its present value."""

    average_utilization: Count | None = None
    average_value: Reading | None = None
    value: Reading | None = None


class MetricName(LenientStruct, frozen=True):
    name: str = ""


class MetricSource(LenientStruct, frozen=True):
    """The fields of any type of metric. A spec has `target`, and a status has `current`."""

    name: str = ""
    container: str = ""
    metric: MetricName = MetricName()
    target: MetricValue = MetricValue()
    current: MetricValue = MetricValue()


class MetricEntry(LenientStruct, frozen=True):
    """An entry of `spec.metrics` or of `status.currentMetrics`."""

    resource: MetricSource | None = None
    container_resource: MetricSource | None = None
    pods: MetricSource | None = None
    object: MetricSource | None = None
    external: MetricSource | None = None

    @property
    def source(self) -> MetricSource | None:
        return self.resource or self.container_resource or self.pods or self.object or self.external


class ScalingPolicy(LenientStruct, frozen=True):
    type: Literal["Pods", "Percent"]
    value: Positive
    period_seconds: Annotated[int, msgspec.Meta(gt=0, le=1800)]


class ScalingRules(LenientStruct, frozen=True):
    stabilization_window_seconds: Annotated[int, msgspec.Meta(ge=0, le=3600)] | None = None
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    policies: tuple[ScalingPolicy, ...] = ()
    tolerance: Quantity | None = None


class Behavior(LenientStruct, frozen=True):
    scale_up: ScalingRules = ScalingRules()
    scale_down: ScalingRules = ScalingRules()


class HpaSpec(LenientStruct, frozen=True):
    scale_target_ref: TargetRef
    max_replicas: Positive
    min_replicas: Count = 1
    metrics: tuple[MetricEntry, ...] = ()
    behavior: Behavior | None = None
    cpu_target: Positive = msgspec.field(default=80, name="targetCPUUtilizationPercentage")

    def __post_init__(self) -> None:
        if self.min_replicas > self.max_replicas:
            raise ValueError("minReplicas: is more than maxReplicas")
        for number, entry in enumerate(self.metrics):
            if entry.source and 0 in msgspec.structs.astuple(entry.source.target):
                raise ValueError(f"metrics[{number}]: the target must be more than 0")


class HpaStatus(LenientStruct, frozen=True):
    current_replicas: Count = 0
    current_metrics: tuple[MetricEntry, ...] | None = None
    cpu: Count | None = msgspec.field(default=None, name="currentCPUUtilizationPercentage")


class HorizontalPodAutoscaler(KubeObject, frozen=True, kw_only=True):
    group: ClassVar[str] = "autoscaling"
    namespaced: ClassVar[bool] = True
    spec: HpaSpec
    status: HpaStatus = HpaStatus()


class TriggerMetadata(LenientStruct, frozen=True):
    """The settings of `cron`, `cpu` and `memory` triggers. Those of others may hold secrets."""

    timezone: str = ""
    start: str = ""
    end: str = ""
    desired_replicas: str | int = ""
    value: str | float = ""
    container_name: str = ""
    type: str = ""


class Trigger(LenientStruct, frozen=True):
    type: str
    metric_type: str = ""
    metadata: TriggerMetadata = TriggerMetadata()

    def __post_init__(self) -> None:
        given = self.metadata
        if self.type == "cron":
            _check_replicas(given.desired_replicas, "metadata.desiredReplicas")
            for schedule in (given.start, given.end):
                Schedule(schedule, given.timezone)
        elif self.is_resource and not parse_quantity(given.value):
            raise ValueError("metadata.value: must be more than 0")

    @property
    def is_resource(self) -> bool:
        return self.type in ("cpu", "memory")

    @property
    def is_utilization(self) -> bool:
        return (self.metric_type or self.metadata.type) == "Utilization"


class HpaConfig(LenientStruct, frozen=True):
    name: str = ""
    behavior: Behavior | None = None


class ScalingModifiers(LenientStruct, frozen=True):
    target: str | float = ""


class Advanced(LenientStruct, frozen=True):
    horizontal_pod_autoscaler_config: HpaConfig = HpaConfig()
    scaling_modifiers: ScalingModifiers = ScalingModifiers()


class ScaledObjectSpec(LenientStruct, frozen=True):
    scale_target_ref: TargetRef
    triggers: tuple[Trigger, ...] = ()
    min_replica_count: Count = 0
    max_replica_count: Count = 100
    idle_replica_count: Count | None = None
    polling_interval: Positive = 30
    cooldown_period: Count = 300
    initial_cooldown_period: Count = 0
    advanced: Advanced = Advanced()

    def __post_init__(self) -> None:
        if self.min_replica_count > self.max_replica_count:
            raise ValueError("minReplicaCount: is more than maxReplicaCount")


class ScaledObject(KubeObject, frozen=True, kw_only=True):
    group: ClassVar[str] = "keda.sh"
    namespaced: ClassVar[bool] = True
    spec: ScaledObjectSpec

    def __post_init__(self) -> None:
        if PAUSED_REPLICAS in self.metadata.annotations:
            _check_replicas(self.metadata.annotations[PAUSED_REPLICAS], PAUSED_REPLICAS)

    @property
    def hpa_key(self) -> str:
        """The key of the HorizontalPodAutoscaler that KEDA makes for it."""
        name = self.spec.advanced.horizontal_pod_autoscaler_config.name
        return f"{self.namespace}/{name or f'keda-hpa-{self.name}'}"


def _check_replicas(given: str | int, field: str) -> None:
    text = str(given)
    if not (text.isdecimal() and len(text) < 10 and int(text) <= MAX_REPLICAS):
        raise ValueError(f"{field}: expected a whole number from 0 to {MAX_REPLICAS:,}")
