"""A workload paired with a policy, and where its replicas are."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from sim.objects.decoding import Labels
from sim.objects.pods.pod import Amounts, Pod
from sim.objects.pods.podspec import PodTemplate, ResourceRequirements
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.tiers.multicluster.hub.objects import HubObject
from sim.tiers.multicluster.karmada.placement import Placement, Strategy
from sim.tiers.multicluster.karmada.policy import Policy

NEVER_PREEMPTED = 1_000_000_000  # and any priority above it
_WITH_REPLICAS = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "ReplicaSet")}
_WITH_REPLICAS |= {("batch", "Job")}

# The reasons of the Scheduled condition.
NO_CLUSTER_FIT, UNSCHEDULABLE, SCHEDULER_ERROR = "NoClusterFit", "Unschedulable", "SchedulerError"


class Failure(NamedTuple):
    reason: str
    cause: str  # a few words to group by
    message: str


class ReplicaRequirements:
    """What one replica asks for. Karmada reads the template as written, before any admission."""

    def __init__(self, template: PodTemplate, priority: int, preemption_policy: str) -> None:
        self.priority = priority
        self.preemption_policy = preemption_policy
        # To Karmada a sidecar is a plain init container, and pod-level resources do not count.
        inits = tuple(replace(each, restart_policy="") for each in template.spec.init_containers)
        spec = replace(template.spec, init_containers=inits, resources=ResourceRequirements())
        self.pod = Pod("", Shape(template, spec))
        self.amounts = {name: n for name, n in self.pod.shape.requests.items() if n} | {PODS: 1}

    @property
    def requests(self) -> Amounts:
        return self.pod.requests

    @cached_property
    def key(self) -> Hashable:
        """Equal for replicas that every estimator treats alike."""
        shape, amounts = self.pod.shape, frozenset(self.amounts.items())
        rules = (shape.node_selector, shape.spec.tolerations)
        return (*rules, amounts, self.priority, self.preemption_policy)

    def may_preempt(self, other: Binding) -> bool:
        """Duplicated and static shares ignore room, so they would come straight back."""
        theirs = other.requirements
        return (
            self.preemption_policy == "PreemptLowerPriority"
            and theirs.priority < min(self.priority, NEVER_PREEMPTED)
            and len(theirs.amounts) > 1
            and other.strategy.needs_room
        )


class Binding:
    """A plugin may read `name`, `namespace`, `kind`, `labels`, `replicas` and `requirements`."""

    def __init__(
        self, number: int, workload: HubObject, policy: Policy, requirements: ReplicaRequirements
    ) -> None:
        self.number = number  # older ones are lower
        self.key = str(workload.key)
        self.kind, self.namespace, self.name = workload.key[1:]
        # Any other kind, such as a DaemonSet, goes whole to every chosen cluster.
        self.has_replicas = workload.key[:2] in _WITH_REPLICAS
        self.update(workload, policy, requirements)
        self.shares: dict[str, int] = {}  # `spec.clusters`
        self.finished: set[str] = set()  # the clusters in which its part of a Job has ended
        self.applied: Placement | None = None  # the placement that the shares come from
        self.term_name = ""  # of the entry of `clusterAffinities` that last succeeded
        self.scheduled = False
        self.failure: Failure | None = None
        self.preempted_by = ""  # until it is whole again
        self.names_descend = False  # the last tie-break in dividing replicas

    def update(
        self, workload: HubObject, policy: Policy, requirements: ReplicaRequirements
    ) -> None:
        self.workload, self.policy, self.requirements = workload, policy, requirements
        self.placement = policy.spec.placement
        self.strategy = self.placement.strategy if self.has_replicas else Strategy.DUPLICATED
        self.replicas = workload.replicas if self.has_replicas else 0

    @property
    def labels(self) -> Labels:
        return Labels(self.workload.labels)

    @property
    def request(self) -> Hashable:
        """Equal for bindings that, holding nothing, would fail alike."""
        kind = (self.workload.api_version, self.kind)
        return (*kind, self.placement, self.term_name, self.replicas, self.requirements.key)

    @property
    def running(self) -> dict[str, int]:
        """The shares that take up room."""
        if not self.has_replicas:
            return {}
        if not self.finished:
            return self.shares
        return {name: n for name, n in self.shares.items() if name not in self.finished}

    @property
    def complete(self) -> bool:
        return bool(self.finished) and self.scheduled and len(self.finished) == len(self.shares)

    def __repr__(self) -> str:
        return f"<Binding {self.key}>"
