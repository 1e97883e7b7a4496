"""The kinds that Karpenter reads, and the labels and annotations that it knows."""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct, StrictStruct
from sim.objects.kinds.policy import Portion
from sim.objects.meta import NODE_POOL, Count, KubeObject
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import HOUR, NEVER, SECOND, Duration, parse_duration
from sim.objects.values.quantity import NO_RESOURCES, Quantity, ResourceList, parse_quantity
from sim.objects.values.taints import Taint

TITLE = "Karpenter"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")

Reason = Literal["Empty", "Drifted", "Underutilized"]
_BOUNDS = ("Gt", "Lt", "Gte", "Lte")


class Lifetime(int):
    """A duration in nanoseconds, which may be written as `Never`."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(NEVER if value == "Never" else parse_duration(value))


class PoolRequirement(StrictStruct, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: tuple[str, ...] = ()
    min_values: Annotated[int, msgspec.Meta(ge=1, le=50)] | None = None

    def __post_init__(self) -> None:
        values = self.values
        if self.operator == "In" and len(values) < (self.min_values or 1):
            raise ValueError(f"values: In needs at least {self.min_values or 'one'}")
        if self.operator in _BOUNDS and not (len(values) == 1 and values[0].isdecimal()):
            raise ValueError(f"values: {self.operator} takes exactly one whole number")
        if self.key in (NODE_POOL, "kubernetes.io/hostname"):
            raise ValueError(f"key: {self.key} is restricted")


class NodeClassRef(LenientStruct, frozen=True):
    name: str = ""


class ClaimSpec(StrictStruct, frozen=True):
    requirements: tuple[PoolRequirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    expire_after: Lifetime = Lifetime(720 * HOUR)
    termination_grace_period: Lifetime = Lifetime(NEVER)
    node_class_ref: NodeClassRef = NodeClassRef()


class ClaimMeta(LenientStruct, frozen=True):
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS


class ClaimTemplate(StrictStruct, frozen=True):
    metadata: ClaimMeta = ClaimMeta()
    spec: ClaimSpec = ClaimSpec()


@lru_cache(256)
def _schedule(text: str) -> Schedule:
    return Schedule(text, "UTC")


class Budget(StrictStruct, frozen=True):
    nodes: Portion = Portion("10%")
    reasons: tuple[Reason, ...] | None = None
    schedule: str = ""
    duration: Duration | None = None

    def __post_init__(self) -> None:
        if bool(self.schedule) != (self.duration is not None):
            raise ValueError("schedule and duration must be given together")
        if self.schedule:
            _schedule(self.schedule)

    def activity(self, date: int) -> tuple[bool, int]:
        """Return whether the budget is active at a date, and the date at which that may change."""
        if self.duration is None:
            return True, NEVER
        hit = _schedule(self.schedule).after(date - self.duration)
        return (True, hit + self.duration) if hit <= date else (False, hit)


class Disruption(StrictStruct, frozen=True):
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized"] = (
        "WhenEmptyOrUnderutilized"
    )
    consolidate_after: Lifetime = Lifetime(0)
    budgets: tuple[Budget, ...] = (Budget(),)


class NodePoolSpec(StrictStruct, frozen=True):
    template: ClaimTemplate
    weight: Annotated[int, msgspec.Meta(ge=1, le=100)] | None = None
    limits: ResourceList = NO_RESOURCES
    disruption: Disruption = Disruption()
    replicas: Count | None = None


class NodePool(KubeObject, frozen=True, kw_only=True):
    """The nodes that Karpenter may launch, and when it may remove them."""

    group: ClassVar[str] = "karpenter.sh"

    spec: NodePoolSpec


class NodeClaim(KubeObject, frozen=True):
    """Karpenter's record of one node. The Node has all that is needed of it."""

    group: ClassVar[str] = "karpenter.sh"


class Threshold(str):
    """An amount that the kubelet keeps free, written as a quantity or as a percentage."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        parse_quantity(str(value).removesuffix("%"))
        return cls(value)

    def of(self, capacity: int) -> int:
        """Return the amount in thousandths, like the capacity."""
        amount = parse_quantity(self.removesuffix("%"))
        return capacity * amount // 100_000 if self.endswith("%") else amount


class EvictionHard(LenientStruct, frozen=True):
    memory: Threshold | None = msgspec.field(default=None, name="memory.available")


class Kubelet(LenientStruct, frozen=True):
    max_pods: Count | None = None
    pods_per_core: Count = 0
    kube_reserved: ResourceList = NO_RESOURCES
    system_reserved: ResourceList = NO_RESOURCES
    eviction_hard: EvictionHard = EvictionHard()


class Ebs(LenientStruct, frozen=True):
    volume_size: Quantity | None = None


class BlockDevice(LenientStruct, frozen=True):
    ebs: Ebs = Ebs()
    root_volume: bool = False


class ImageTerm(LenientStruct, frozen=True):
    alias: str = ""
    id: str = ""
    name: str = ""


class NodeClassSpec(LenientStruct, frozen=True):
    kubelet: Kubelet = Kubelet()
    block_device_mappings: tuple[BlockDevice, ...] = ()
    ami_selector_terms: tuple[ImageTerm, ...] = ()
    instance_store_policy: str = ""


class EC2NodeClass(KubeObject, frozen=True):
    """The settings of a pool's machines on AWS, of which some change what is allocatable."""

    group: ClassVar[str] = "karpenter.k8s.aws"

    spec: NodeClassSpec = NodeClassSpec()


class Options(StrictStruct, frozen=True):
    batch_idle_duration: Duration = Duration(SECOND)
    batch_max_duration: Duration = Duration(10 * SECOND)
    preference_policy: Literal["Respect", "Ignore"] = "Respect"
    spot_to_spot_consolidation: bool = False


class KarpenterSettings(KubeObject, frozen=True):
    """What the real program takes as flags."""

    group: ClassVar[str] = "schedsim.io"

    spec: Options = Options()
