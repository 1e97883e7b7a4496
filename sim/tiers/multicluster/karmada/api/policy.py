"""The kinds PropagationPolicy and ClusterPropagationPolicy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.meta import Find, Int32, KubeObject
from sim.objects.values.selectors import LabelSelector
from sim.tiers.multicluster.hub.kinds import HubKind
from sim.tiers.multicluster.karmada.api.placement import Name, PlacementSpec


class ResourceSelector(StrictStruct, frozen=True):
    """A resource selector picks workloads by kind, and by namespace, name or labels."""

    api_version: Name
    kind: Name
    namespace: str = ""
    name: str = ""
    label_selector: LabelSelector | None = None

    def rank(self, workload: KubeObject) -> int:
        """Return how specifically this selects a workload of its kind, or 0 if it does not.

        A match by name ranks highest, then one by labels, and then one by kind alone.
        """
        if self.namespace not in ("", workload.namespace):
            return 0
        if self.name:
            return 3 if self.name == workload.name else 0
        if self.label_selector:
            return 2 if self.label_selector.matches(workload.metadata.labels) else 0
        return 1


class SchedulePriority(StrictStruct, frozen=True):
    priority_class_source: Literal["KubePriorityClass", "PodPriorityClass"]
    priority_class_name: str = ""

    def __post_init__(self) -> None:
        if self.priority_class_source == "KubePriorityClass" and not self.priority_class_name:
            raise ValueError("priorityClassName: is missing")


class PolicySpec(StrictStruct, frozen=True):
    resource_selectors: Annotated[tuple[ResourceSelector, ...], msgspec.Meta(min_length=1)]
    placement: PlacementSpec = PlacementSpec()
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
    """This is the base of both kinds of policy, which differ only in their scope."""

    group: ClassVar[str] = "policy.karmada.io"

    spec: PolicySpec

    def check(self, find: Find) -> None:
        for number, selector in enumerate(self.spec.resource_selectors):
            path = f"spec.resourceSelectors[{number}]"
            if self.namespaced and selector.namespace not in ("", self.namespace):
                raise ValueError(f"{path}.namespace: must be the policy's own, {self.namespace}")
            if self.spec.preemption == "Always" and not selector.name:
                raise ValueError(f"{path}.name: is needed where preemption is Always")
        try:
            self.spec.placement.check()
        except ValueError as error:
            raise ValueError(f"spec.placement.{error}") from None

    @property
    def title(self) -> str:
        """This is the policy's kind and key, which identify it among both kinds."""
        return f"{type(self).__name__} {self.key}"

    def unmodelled(self) -> Iterator[str]:
        """Yield a warning for each field that is set and has no effect in the simulator."""
        spec = self.spec
        for field, is_set, effect in (
            ("preemption", spec.preemption == "Always", "no policy takes another's workload"),
            ("activationPreference", spec.activation_preference, "edits take effect at once"),
            ("failover", spec.failover, "replicas stay where they fail"),
            ("suspension", spec.suspension, "replicas are sent to their clusters at once"),
            (
                "preserveResourcesOnDeletion",
                spec.preserve_resources_on_deletion,
                "a deleted workload leaves its clusters",
            ),
            (
                "placement.workloadAffinity",
                spec.placement.workload_affinity,
                "workloads are placed regardless of each other",
            ),
            (
                "schedulerName",
                spec.scheduler_name not in ("", "default-scheduler"),
                "Karmada's default scheduler places its workloads",
            ),
        ):
            if is_set:
                yield f"spec.{field} is not simulated: {effect}"


class PropagationPolicy(Policy, frozen=True):
    """This policy selects workloads in its own namespace."""

    namespaced: ClassVar[bool] = True


class ClusterPropagationPolicy(Policy, frozen=True):
    """This policy selects workloads in any namespace."""
