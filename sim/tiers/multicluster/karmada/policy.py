"""PropagationPolicy and ClusterPropagationPolicy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.meta import Find, Int32, KubeObject
from sim.objects.values.selectors import LabelSelector
from sim.tiers.multicluster.hub.kinds import HubKind
from sim.tiers.multicluster.karmada.placement import Name, Placement


class ResourceSelector(StrictStruct, frozen=True):
    api_version: Name
    kind: Name
    namespace: str = ""
    name: str = ""
    label_selector: LabelSelector | None = None

    def rank(self, workload: KubeObject) -> int:
        """How closely it selects a workload of its kind; 0 if it does not."""
        if self.namespace not in ("", workload.namespace):
            return 0
        if self.name:
            return 3 * (self.name == workload.name)
        if self.label_selector:
            return 2 * self.label_selector.matches(workload.metadata.labels)
        return 1


class SchedulePriority(StrictStruct, frozen=True):
    priority_class_source: Literal["KubePriorityClass", "PodPriorityClass"]
    priority_class_name: str = ""

    def __post_init__(self) -> None:
        if self.priority_class_source == "KubePriorityClass" and not self.priority_class_name:
            raise ValueError("priorityClassName: is missing")


class PolicySpec(StrictStruct, frozen=True):
    resource_selectors: Annotated[tuple[ResourceSelector, ...], msgspec.Meta(min_length=1)]
    placement: Placement = Placement()
    priority: Int32 = 0
    schedule_priority: SchedulePriority | None = None
    scheduler_name: str = ""
    preemption: Literal["Never", "Always"] = "Never"
    activation_preference: Literal["", "Lazy"] = ""
    failover: Any = None
    suspension: Any = None
    association: bool = False
    propagate_deps: bool = False
    dependent_overrides: tuple[str, ...] = ()
    conflict_resolution: Literal["Abort", "Overwrite"] = "Abort"
    preserve_resources_on_deletion: bool = False


class Policy(HubKind, frozen=True):
    group: ClassVar[str] = "policy.karmada.io"

    spec: PolicySpec

    def check(self, find: Find) -> None:
        for number, selector in enumerate(self.spec.resource_selectors):
            place = f"spec.resourceSelectors[{number}]"
            if self.namespaced and selector.namespace not in ("", self.namespace):
                raise ValueError(f"{place}.namespace: must be the policy's own, {self.namespace}")
            if self.spec.preemption == "Always" and not selector.name:
                raise ValueError(f"{place}.name: is needed where preemption is Always")
        try:
            self.spec.placement.check()
        except ValueError as error:
            raise ValueError(f"spec.placement.{error}") from None

    @property
    def title(self) -> str:
        return f"{type(self).__name__} {self.key}"

    def unmodelled(self) -> Iterator[str]:
        spec = self.spec
        ignored = {
            "preemption": spec.preemption == "Always" and "no policy takes another's workload",
            "activationPreference": spec.activation_preference and "edits take effect at once",
            "failover": spec.failover and "replicas stay where they fail",
            "suspension": spec.suspension and "replicas are sent to their clusters at once",
            "preserveResourcesOnDeletion": spec.preserve_resources_on_deletion
            and "a deleted workload leaves its clusters",
            "placement.workloadAffinity": spec.placement.workload_affinity
            and "workloads are placed regardless of each other",
            "schedulerName": spec.scheduler_name not in ("", "default-scheduler")
            and "Karmada's default scheduler places its workloads",
        }
        for field, effect in ignored.items():
            if effect:
                yield f"spec.{field} is not simulated: {effect}"


class PropagationPolicy(Policy, frozen=True):
    namespaced: ClassVar[bool] = True


class ClusterPropagationPolicy(Policy, frozen=True):
    pass
