"""A binding, which pairs a workload with a policy and says where its replicas are."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from sim.objects.decoding import Labels
from sim.objects.pods.pod import Amounts, Pod
from sim.objects.pods.podspec import PodSpec, PodTemplate, ResourceRequirements
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.hub.objects import HubObject
from sim.tiers.multicluster.karmada.api.placement import PlacementSpec, Strategy
from sim.tiers.multicluster.karmada.api.policy import Policy

NEVER_PREEMPTED = 1_000_000_000  # A binding with this priority or a higher one is never a victim.
_WITH_REPLICAS = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "ReplicaSet")}
_WITH_REPLICAS |= {("batch", "Job")}

# These are the reasons that a binding's Scheduled condition can give.
NO_CLUSTER_FIT, UNSCHEDULABLE, SCHEDULER_ERROR = "NoClusterFit", "Unschedulable", "SchedulerError"


class Failure(NamedTuple):
    """A failure says why a binding could not be scheduled."""

    reason: str
    cause: str  # Results group waits by these few words.
    message: str


class ReplicaRequirements:
    """This is what one replica asks for. Workloads with the same pod spec share one.

    Karmada reads the pod template as it is written, before any admission. `amounts` holds the
    requests in counted units, and one `pods`.
    """

    def __init__(
        self, given: PodSpec, gpu_share: int, priority: int, preemption_policy: str
    ) -> None:
        self.priority = priority
        self.preemption_policy = preemption_policy
        # To Karmada a sidecar is a plain init container, and pod-level resources do not count.
        init_containers = tuple(
            replace(container, restart_policy="") for container in given.init_containers
        )
        spec = replace(given, init_containers=init_containers, resources=ResourceRequirements())
        self.pod = Pod("", Shape(PodTemplate(given, gpu_share=gpu_share), spec))
        self.amounts = {name: n for name, n in self.pod.shape.requests.items() if n} | {PODS: 1}

    @property
    def requests(self) -> Amounts:
        return self.pod.requests

    @cached_property
    def key(self) -> Hashable:
        """This key is equal for replicas that every estimator treats alike."""
        shape, amounts = self.pod.shape, frozenset(self.amounts.items())
        rules = (shape.node_selector, shape.spec.tolerations)
        return (*rules, amounts, self.priority, self.preemption_policy)

    def may_preempt(self, other: Binding) -> bool:
        """Return whether a binding with these requirements may evict the other's shares.

        Duplicated and statically weighted bindings are never victims. They ignore room, so they
        would come straight back.
        """
        theirs = other.requirements
        return (
            self.preemption_policy == "PreemptLowerPriority"
            and theirs.priority < min(self.priority, NEVER_PREEMPTED)
            and len(theirs.amounts) > 1
            and other.strategy.needs_room
        )


class Binding:
    """A binding is Karmada's ResourceBinding for one workload.

    A plugin may read `name`, `namespace`, `kind`, `labels`, `replicas` and `requirements`.
    """

    def __init__(
        self, number: int, workload: HubObject, policy: Policy, requirements: ReplicaRequirements
    ) -> None:
        self.number = number  # An older binding has a lower number.
        self.key = str(workload.key)
        self.kind, self.namespace, self.name = workload.key[1:]
        # Any other kind, such as a DaemonSet, goes whole to every chosen cluster.
        self.has_replicas = workload.key[:2] in _WITH_REPLICAS
        self.update(workload, policy, requirements)
        self.shares: dict[str, int] = {}  # This is `spec.clusters`: the replicas in each cluster.
        self.finished: set[str] = set()  # Its part of a Job has ended in these clusters.
        self.applied: PlacementSpec | None = None  # The shares were worked out from this placement.
        self.term_name = ""  # This names the entry of `clusterAffinities` that last succeeded.
        self.scheduled = False
        self.failure: Failure | None = None
        self.preempted_by = ""  # This is cleared once the binding is scheduled again.
        # If it returns True, a tie in dividing replicas goes to the greater name.
        self.names_descend: Callable[[], bool] = bool

    def update(
        self, workload: HubObject, policy: Policy, requirements: ReplicaRequirements
    ) -> None:
        """Take the latest workload and policy. The shares stay until the binding is scheduled."""
        self.workload, self.policy, self.requirements = workload, policy, requirements
        self.placement = policy.spec.placement
        self.strategy = self.placement.strategy if self.has_replicas else Strategy.DUPLICATED
        self.replicas = workload.replicas if self.has_replicas else 0

    @property
    def labels(self) -> Labels:
        return Labels(self.workload.labels)

    @property
    def equivalence_key(self) -> Hashable:
        """This key is equal for bindings that would fail alike, as long as they have no shares."""
        kind = (self.workload.api_version, self.kind)
        return (*kind, self.placement, self.term_name, self.replicas, self.requirements.key)

    @property
    def running(self) -> dict[str, int]:
        """These are the shares that take up room."""
        if not self.has_replicas:
            return {}
        if not self.finished:
            return self.shares
        return {name: n for name, n in self.shares.items() if name not in self.finished}

    @property
    def complete(self) -> bool:
        """This is true once a scheduled Job has finished in all its clusters."""
        return bool(self.finished) and self.scheduled and len(self.finished) == len(self.shares)

    def __repr__(self) -> str:
        return f"<Binding {self.key}>"
