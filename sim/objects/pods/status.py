"""What is read of a dumped pod's status: its readiness, its nomination and a resize."""

from __future__ import annotations

from msgspec.structs import replace

from sim.objects.decoding import LenientStruct
from sim.objects.pods.podspec import Container, PodSpec, ResourceRequirements
from sim.objects.values.duration import Timestamp
from sim.objects.values.quantity import NO_RESOURCES, ResourceList


class ClaimName(LenientStruct, frozen=True):
    name: str
    resource_claim_name: str = ""


class Condition(LenientStruct, frozen=True):
    type: str = ""
    status: str | bool = "True"  # YAML reads an unquoted True as a truth value.
    reason: str = ""

    @property
    def holds(self) -> bool:
        return str(self.status) == "True"


class ActualResources(LenientStruct, frozen=True):
    requests: ResourceList = NO_RESOURCES


class Termination(LenientStruct, frozen=True):
    finished_at: Timestamp | None = None


class ContainerState(LenientStruct, frozen=True):
    """The state from which a finished pod's run time is learned."""

    terminated: Termination | None = None


class ContainerStatus(LenientStruct, frozen=True):
    name: str = ""
    state: ContainerState | None = None
    allocated_resources: ResourceList = NO_RESOURCES
    resources: ActualResources | None = None


class PodStatus(LenientStruct, frozen=True):
    phase: str = ""
    start_time: Timestamp | None = None
    resource_claim_statuses: tuple[ClaimName, ...] = ()
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    allocated_resources: ResourceList = NO_RESOURCES
    resources: ActualResources | None = None
    resize: str = ""  # Releases before 1.33 have this in place of the condition PodResizePending.

    @property
    def unready(self) -> bool:
        """Whether a bound pod is known not to be Ready. One that says nothing counts as Ready."""
        for condition in self.conditions:
            if condition.type == "Ready":
                return not condition.holds
        return self.phase == "Pending"

    @property
    def preempted(self) -> bool:
        return self._has("DisruptionTarget", "PreemptionByScheduler")

    def _has(self, condition: str, reason: str) -> bool:
        return any(c.type == condition and c.reason == reason and c.holds for c in self.conditions)

    def resized(self, spec: PodSpec, pod_level: bool) -> PodSpec:
        """Return the spec with the requests that the scheduler counts during a resize.

        Each is the greatest of what the spec asks, the node has allocated and the container has.
        The spec does not count if the resize is infeasible. With `pod_level`, the same holds for
        the requests of the pod as a whole.
        """
        statuses = {c.name: c for c in self.container_statuses + self.init_container_statuses}
        infeasible = self.resize == "Infeasible" or self._has("PodResizePending", "Infeasible")

        def counted(container: Container) -> Container:
            if (status := statuses.get(container.name)) is None:
                return container
            return replace(container, resources=_counted(container.resources, status, infeasible))

        resources = spec.resources
        if pod_level and resources.requests:
            # The status also has the totals of resources that only the containers name.
            amounts = _counted(resources, self, infeasible).requests
            requests = {name: amounts[name] for name in resources.requests}
            resources = replace(resources, requests=ResourceList(requests))
        return replace(
            spec,
            resources=resources,
            containers=tuple(map(counted, spec.containers)),
            init_containers=tuple(
                [counted(c) if c.restart_policy == "Always" else c for c in spec.init_containers]
            ),
        )


def _counted(
    given: ResourceRequirements, status: ContainerStatus | PodStatus, infeasible: bool
) -> ResourceRequirements:
    if status.resources is None:
        return given
    asked = given.limits | given.requests
    amounts = dict.fromkeys(asked, 0) if infeasible else dict(asked)
    for name, amount in (*status.resources.requests.items(), *status.allocated_resources.items()):
        amounts[name] = max(amount, amounts.get(name, 0))
    return given if amounts == asked else replace(given, requests=ResourceList(amounts))
