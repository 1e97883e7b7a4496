"""Kueue's kinds, which describe flavors and their topologies, queues, cohorts and priorities."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, StrictStruct
from sim.objects.kinds.frameworks import KUEUE
from sim.objects.meta import HOSTNAME, Int32, KubeObject
from sim.objects.names import check_label_key
from sim.objects.values.quantity import Quantity
from sim.objects.values.selectors import LabelSelector
from sim.objects.values.taints import Taint, Toleration

PRIORITY_CLASS, TIME_LIMIT = f"{KUEUE}/priority-class", f"{KUEUE}/max-exec-time-seconds"
StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
NEVER, ANY, TRY_NEXT = "Never", "Any", "TryNextFlavor"


class TopologyLevel(StrictStruct, frozen=True):
    node_label: str

    def __post_init__(self) -> None:
        check_label_key(self.node_label, "nodeLabel")


class TopologySpec(StrictStruct, frozen=True):
    levels: Annotated[tuple[TopologyLevel, ...], msgspec.Meta(min_length=1, max_length=16)]

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("levels: a nodeLabel is there twice")
        if HOSTNAME in self.labels[:-1]:
            raise ValueError(f"levels: {HOSTNAME} can only be the last")

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(level.node_label for level in self.levels)


class Topology(KubeObject, frozen=True, kw_only=True):
    """The node labels that divide a flavor's nodes into domains, from the widest level down."""

    group: ClassVar[str] = KUEUE

    spec: TopologySpec


class FlavorSpec(StrictStruct, frozen=True):
    node_labels: Labels = NO_LABELS
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""

    def __post_init__(self) -> None:
        if self.topology_name and not self.node_labels:
            raise ValueError("nodeLabels: a flavor with a topologyName needs at least one")


class ResourceFlavor(KubeObject, frozen=True):
    """A variety of nodes, such as one model of GPU, for which quota is given separately."""

    group: ClassVar[str] = KUEUE

    spec: FlavorSpec = FlavorSpec()


class ResourceQuota(StrictStruct, frozen=True):
    name: str
    nominal_quota: Quantity
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(StrictStruct, frozen=True):
    name: str
    resources: tuple[ResourceQuota, ...]


class ResourceGroup(StrictStruct, frozen=True):
    """Resources that a pod set takes from one flavor, and the flavors to try, in order."""

    covered_resources: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=64)]
    flavors: Annotated[tuple[FlavorQuotas, ...], msgspec.Meta(min_length=1, max_length=64)]

    def __post_init__(self) -> None:
        for at, flavor in enumerate(self.flavors):
            if tuple(each.name for each in flavor.resources) != self.covered_resources:
                raise ValueError(
                    f"flavors[{at}].resources: must be the coveredResources, in the same order"
                )


ResourceGroups = Annotated[tuple[ResourceGroup, ...], msgspec.Meta(max_length=16)]


def _check_groups(groups: tuple[ResourceGroup, ...], parent: str, parent_field: str) -> None:
    """Raise ValueError for a repeated resource or flavor, or for a limit that needs a cohort."""
    resources, flavors = set[str](), set[str]()
    for number, group in enumerate(groups):
        for name in group.covered_resources:
            if name in resources:
                raise ValueError(
                    f"resourceGroups[{number}].coveredResources: {name} is there twice"
                )
            resources.add(name)
        for at, flavor in enumerate(group.flavors):
            place = f"resourceGroups[{number}].flavors[{at}]"
            if flavor.name in flavors:
                raise ValueError(f"{place}.name: {flavor.name} is there twice")
            flavors.add(flavor.name)
            for i, quota in enumerate(flavor.resources):
                if quota.borrowing_limit is not None and not parent:
                    raise ValueError(
                        f"{place}.resources[{i}].borrowingLimit: needs a {parent_field}"
                    )
                if quota.lending_limit is not None and not parent:
                    raise ValueError(f"{place}.resources[{i}].lendingLimit: needs a {parent_field}")
                if (
                    parent_field == "cohortName"
                    and (quota.lending_limit or 0) > quota.nominal_quota
                ):
                    raise ValueError(f"{place}.resources[{i}].lendingLimit: is above nominalQuota")


class FairSharing(StrictStruct, frozen=True):
    weight: Quantity = Quantity(1000)


class Fungibility(StrictStruct, frozen=True):
    when_can_borrow: Literal["MayStopSearch", "Borrow", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "Preempt", "TryNextFlavor"] = "TryNextFlavor"
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None

    def __post_init__(self) -> None:
        if self.preference and {self.when_can_borrow, self.when_can_preempt} != {TRY_NEXT}:
            raise ValueError(f"preference: needs whenCanBorrow and whenCanPreempt: {TRY_NEXT}")


class BorrowWithinCohort(StrictStruct, frozen=True):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: Int32 | None = None


class Preemption(StrictStruct, frozen=True):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()

    def __post_init__(self) -> None:
        if self.while_borrowing and self.reclaim_within_cohort == NEVER:
            raise ValueError("reclaimWithinCohort: cannot be Never with borrowWithinCohort")

    @property
    def while_borrowing(self) -> bool:
        """Whether a workload may preempt in other queues even if it has to borrow."""
        return self.borrow_within_cohort.policy != NEVER


class ClusterQueueSpec(StrictStruct, frozen=True):
    resource_groups: ResourceGroups = ()
    cohort_name: str | None = None
    cohort: str = ""  # This is the field's name in v1beta1.
    namespace_selector: LabelSelector | None = None
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    stop_policy: StopPolicy = "None"
    fair_sharing: FairSharing = FairSharing()
    flavor_fungibility: Fungibility = Fungibility()
    preemption: Preemption = Preemption()
    admission_checks: Any = None
    admission_checks_strategy: Any = None
    admission_scope: Any = None
    concurrent_admission_policy: Any = None

    def __post_init__(self) -> None:
        _check_groups(self.resource_groups, self.parent, "cohortName")

    @property
    def parent(self) -> str:
        return self.cohort if self.cohort_name is None else self.cohort_name


class ClusterQueue(KubeObject, frozen=True):
    """A pool of quota, with the rules for admitting and preempting the workloads that use it."""

    group: ClassVar[str] = KUEUE

    spec: ClusterQueueSpec = ClusterQueueSpec()


class CohortSpec(StrictStruct, frozen=True):
    parent_name: str = ""
    legacy_parent: str = msgspec.field(default="", name="parent")  # This is its name in v1alpha1.
    resource_groups: ResourceGroups = ()
    fair_sharing: FairSharing = FairSharing()

    def __post_init__(self) -> None:
        _check_groups(self.resource_groups, self.parent, "parentName")

    @property
    def parent(self) -> str:
        return self.parent_name or self.legacy_parent


class Cohort(KubeObject, frozen=True):
    """A group of ClusterQueues or other cohorts that borrow each other's unused quota."""

    group: ClassVar[str] = KUEUE

    spec: CohortSpec = CohortSpec()


class LocalQueueSpec(StrictStruct, frozen=True):
    cluster_queue: str
    stop_policy: StopPolicy = "None"
    fair_sharing: Any = None


class LocalQueue(KubeObject, frozen=True, kw_only=True):
    """The name by which a namespace's jobs reach a ClusterQueue."""

    group: ClassVar[str] = KUEUE
    namespaced: ClassVar[bool] = True

    spec: LocalQueueSpec


class WorkloadPriorityClass(KubeObject, frozen=True, kw_only=True):
    """A priority for queueing and preemption in Kueue, which leaves the pods' own unchanged."""

    group: ClassVar[str] = KUEUE

    value: Int32
