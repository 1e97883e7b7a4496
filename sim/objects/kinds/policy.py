"""The small kinds that steer admission, spreading and eviction."""

from __future__ import annotations

import re
from typing import Any, ClassVar, Literal, Self

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct
from sim.objects.meta import Int32, KubeObject
from sim.objects.pods.shape import PodFilter
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.objects.values.selectors import LabelSelector
from sim.objects.values.taints import Toleration


class Portion(str):
    """A number of pods, written as a count or as a percentage of some total."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        if not re.fullmatch(r"[0-9]{1,10}%?", str(value)):
            raise ValueError("expected a whole number, or a percentage such as 25%")
        return cls(value)

    def of(self, total: int, round_up: bool) -> int:
        """Return the number of pods, given the total that a percentage refers to."""
        if not self.endswith("%"):
            return int(self)
        return (int(self[:-1]) * total + (99 if round_up else 0)) // 100


class Namespace(KubeObject, frozen=True):
    """A namespace, whose labels selectors can match."""

    pass


class ServiceSpec(LenientStruct, frozen=True):
    selector: Labels = NO_LABELS


class Service(KubeObject, frozen=True):
    """A Service, whose selector default topology spreading reads."""

    namespaced: ClassVar[bool] = True

    spec: ServiceSpec = ServiceSpec()


class PriorityClass(KubeObject, frozen=True):
    """A named priority, which admission gives to the pods that ask for it."""

    group: ClassVar[str] = "scheduling.k8s.io"

    value: Int32 = 0
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class Overhead(LenientStruct, frozen=True):
    pod_fixed: ResourceList = NO_RESOURCES


class Scheduling(LenientStruct, frozen=True):
    node_selector: Labels = NO_LABELS
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(KubeObject, frozen=True):
    """A container runtime, whose overhead and constraints admission adds to its pods."""

    group: ClassVar[str] = "node.k8s.io"

    overhead: Overhead = Overhead()
    scheduling: Scheduling = Scheduling()


class LimitRangeItem(LenientStruct, frozen=True):
    type: str
    max: ResourceList = NO_RESOURCES
    min: ResourceList = NO_RESOURCES
    default: ResourceList = NO_RESOURCES
    default_request: ResourceList = NO_RESOURCES


class LimitRangeSpec(LenientStruct, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(KubeObject, frozen=True):
    """The default and permitted requests and limits of a namespace's containers."""

    namespaced: ClassVar[bool] = True

    spec: LimitRangeSpec = LimitRangeSpec()


class BudgetSpec(LenientStruct, frozen=True):
    selector: LabelSelector | None = None
    min_available: Portion | None = None
    max_unavailable: Portion | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"

    def __post_init__(self) -> None:
        if self.min_available is not None and self.max_unavailable is not None:
            raise ValueError("minAvailable and maxUnavailable cannot both be set")


class BudgetStatus(LenientStruct, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: Labels = NO_LABELS
    expected_pods: int | None = None

    @property
    def blank(self) -> bool:
        """Whether this is the status of zeros that `kubectl create --dry-run` prints."""
        return self.expected_pods == 0 and not self.disruptions_allowed


class PodDisruptionBudget(KubeObject, frozen=True):
    """A limit on how many of the selected pods may be evicted at once."""

    group: ClassVar[str] = "policy"
    namespaced: ClassVar[bool] = True

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus | None = None

    @property
    def pods(self) -> PodFilter:
        return PodFilter(self.spec.selector, (self.namespace,))
