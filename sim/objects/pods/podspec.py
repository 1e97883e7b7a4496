"""The part of a pod's spec that scheduling reads, before admission."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct, StrictStruct
from sim.objects.meta import Count, Int32, OwnerReference
from sim.objects.storage.kinds import ClaimSpec
from sim.objects.values.affinity import Affinity, TopologySpreadConstraint
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import NO_RESOURCES, ResourceList, is_extended
from sim.objects.values.taints import Toleration

DEFAULT_SCHEDULER, VOLCANO = "default-scheduler", "volcano"
MAX_RESOURCES = 50  # A refusal names the missing resources in the bits of one integer.
RESTART_ALL_CONTAINERS = "RestartAllContainersOnContainerExits"  # Nodes declare this feature.
_UNDECLARED = "is not one of the pod's resourceClaims"

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class ResourceRequirements(StrictStruct, frozen=True, gc=False):
    requests: ResourceList = NO_RESOURCES
    limits: ResourceList = NO_RESOURCES
    claims: tuple[Labels, ...] = ()


class ContainerPort(LenientStruct, frozen=True):
    container_port: Port = 0
    host_port: Port = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: Literal["", "TCP", "UDP", "SCTP"] = "TCP"


class RestartRule(LenientStruct, frozen=True):
    action: str = ""


class Probe(LenientStruct, frozen=True, gc=False):
    """The fields that say how soon a probe can pass."""

    initial_delay_seconds: Count = 0
    period_seconds: Count = 10
    success_threshold: Count = 1


class Container(LenientStruct, frozen=True, gc=False):
    image: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    name: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    startup_probe: Probe | None = None
    readiness_probe: Probe | None = None


class ClaimSource(LenientStruct, frozen=True):
    claim_name: str


class ClaimTemplate(LenientStruct, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class EphemeralSource(LenientStruct, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class LocalSource(LenientStruct, frozen=True):
    medium: str = ""  # An `emptyDir` in memory has `Memory`.


class ImageSource(LenientStruct, frozen=True):
    reference: str = ""


class Volume(LenientStruct, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: LocalSource | None = None
    host_path: LocalSource | None = None
    image: ImageSource | None = None


class Named(LenientStruct, frozen=True):
    name: str


class PodResourceClaim(StrictStruct, frozen=True):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""

    def __post_init__(self) -> None:
        if bool(self.resource_claim_name) == bool(self.resource_claim_template_name):
            raise ValueError("needs one of resourceClaimName and resourceClaimTemplateName")


class SchedulingGroup(LenientStruct, frozen=True):
    pod_group_name: str = ""  # Without a name, the group is the pods of one row of a table.


class PodSpec(LenientStruct, frozen=True, cache_hash=True, gc=False):
    """The fields of a pod's spec that bear on where and for how long it runs."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements = ResourceRequirements()
    overhead: ResourceList = NO_RESOURCES
    node_name: str = ""
    node_selector: Labels = NO_LABELS
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[Named, ...] = ()
    priority_class_name: str = ""
    priority: Int32 | None = None
    preemption_policy: Literal["PreemptLowerPriority", "Never"] | None = None
    runtime_class_name: str = ""
    host_network: bool = False
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    termination_grace_period_seconds: Count = 30
    active_deadline_seconds: Count | None = None
    scheduling_group: SchedulingGroup | None = None
    # A template keeps only claims in `volumes`, and has the images of its other volumes here.
    image_volumes: tuple[str, ...] = msgspec.field(default=(), name="schedsim.io/imageVolumes")

    @property
    def node_features(self) -> frozenset[str]:
        """The features that the pod's node must declare."""
        for container in self.containers + self.init_containers:
            for rule in container.restart_policy_rules:
                if rule.action == "RestartAllContainers":
                    return frozenset([RESTART_ALL_CONTAINERS])
        return frozenset()

    @property
    def probe_seconds(self) -> int:
        """The time until the pod is ready, if each probe passes from its first try on."""
        ready = begins = 0
        for container in self.init_containers + self.containers:
            started = begins
            if probe := container.startup_probe:
                started = begins + probe.initial_delay_seconds
            ready = max(ready, started)
            if probe := container.readiness_probe:
                first_try = max(started, begins + probe.initial_delay_seconds)
                more = max(0, probe.success_threshold - 1) * (probe.period_seconds or 10)
                ready = max(ready, first_try + more)
            if container.restart_policy == "Always":  # What follows a sidecar awaits its start.
                begins = started
        return ready

    def check(self) -> None:
        """Raise ValueError, naming the field, for resources that the API server would refuse."""
        if not self.containers:
            raise ValueError("containers: a pod needs at least one")
        names: set[str] = set()
        lists = {"containers": self.containers, "initContainers": self.init_containers}
        for field, containers in lists.items():
            for number, container in enumerate(containers):
                requests, limits = container.resources.requests, container.resources.limits
                place = f"{field}[{number}].resources"
                for claim in container.resources.claims:
                    if claim.get("name") not in [each.name for each in self.resource_claims]:
                        raise ValueError(f"{place}.claims: {claim.get('name')} {_UNDECLARED}")
                for name, amount in (limits | requests).items():
                    names.add(name)
                    if amount > limits.get(name, amount):
                        raise ValueError(f"{place}.requests: {name} is more than its limit")
                    if is_extended(name) and amount % 1000:
                        raise ValueError(f"{place}: {name} must be a whole number")
        if len(names) > MAX_RESOURCES:
            raise ValueError(f"containers: more than the limit of {MAX_RESOURCES} resources")

    def with_requests(self, thousandths: Mapping[str, int]) -> PodSpec:
        """Return a copy in which the first container's requests include these amounts."""
        first = self.containers[0]
        asked = ResourceList({**first.resources.requests, **thousandths})
        first = replace(first, resources=replace(first.resources, requests=asked))
        return replace(self, containers=(first, *self.containers[1:]))


@dataclass(slots=True, eq=False)
class PodTemplate:
    """All that the pods made from one template have in common. Admission turns it into a Shape."""

    spec: PodSpec
    namespace: str = "default"
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    owner: OwnerReference | None = None
    run_time: int = NEVER
    gpu_share: int = 0  # This is in thousandths of one GPU, on top of the containers' requests.
    # This caps the pods on one node that have all the template's labels. 0 is no cap.
    max_per_node: int = 0
    # If this is set, results group the pods under it, and not by owner or app label.
    workload: str = ""
    # A dumped template comes from a live cluster, so what it refers to may be missing here.
    dumped: bool = False
    where: Any = ""  # Errors about the template start with this.
    of_row: bool = False  # Its pods come from the rows of a table or generator, which are jobs.
    # These are its `emptyDir` and `hostPath` volumes. The spec keeps only those with claims.
    local_volumes: tuple[Volume, ...] = ()

    def with_spec(self, spec: PodSpec) -> PodTemplate:
        made = PodTemplate(*_FIELDS_OF(self))  # This is several times quicker than `replace`.
        made.spec = spec
        return made

    def run_time_or(self, default: int) -> int:
        """Return the template's run time, or `default` if it has none."""
        return default if self.run_time == NEVER else self.run_time


_FIELDS_OF = attrgetter(*(field.name for field in fields(PodTemplate)))
