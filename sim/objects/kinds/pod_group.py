"""Kubernetes' own PodGroup, whose pods kube-scheduler places together."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import msgspec

from sim.objects.decoding import LenientStruct, StrictStruct
from sim.objects.meta import Int32, KubeObject


class GangPolicy(StrictStruct, frozen=True):
    min_count: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class SchedulingPolicy(StrictStruct, frozen=True):
    gang: GangPolicy | None = None
    basic: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if (self.gang is None) == (self.basic is None):
            raise ValueError("give either gang or basic")


class PodGroupSpec(LenientStruct, frozen=True):
    scheduling_policy: SchedulingPolicy
    # 1.36 has the words Pod and PodGroup, and 1.37 a mapping with the key single or all.
    disruption_mode: str | dict[str, Any] = "Pod"
    priority_class_name: str = ""
    priority: Int32 | None = None
    scheduling_constraints: Any = None
    resource_claims: Any = None

    def __post_init__(self) -> None:
        if self.disruption_mode not in ("Pod", "PodGroup", {"single": {}}, {"all": {}}):
            raise ValueError("disruptionMode: expected {single: {}} or {all: {}}")


class PodGroup(KubeObject, frozen=True, kw_only=True):
    """A group that pods name in `spec.schedulingGroup`. Volcano has a kind of the same name."""

    group: ClassVar[str] = "scheduling.k8s.io"
    namespaced: ClassVar[bool] = True
    warn_unknown_fields: ClassVar[bool] = True

    spec: PodGroupSpec

    @property
    def min_count(self) -> int:
        gang = self.spec.scheduling_policy.gang
        return gang.min_count if gang else 1

    @property
    def is_evicted_whole(self) -> bool:
        return self.spec.disruption_mode in ("PodGroup", {"all": {}})
