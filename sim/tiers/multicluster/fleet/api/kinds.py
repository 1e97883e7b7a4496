"""The kinds MemberCluster and SkuCapacity."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct, StrictStruct
from sim.objects.meta import Count, Find
from sim.objects.values.duration import Timestamp
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.tiers.multicluster.hub.kinds import HubKind

MEMBER_NAME = "kubernetes-fleet.io/member-name"


class Taint(StrictStruct, frozen=True):
    key: Annotated[str, msgspec.Meta(min_length=1)]
    effect: Literal["NoSchedule"]
    value: str = ""


class MemberSpec(LenientStruct, frozen=True):
    taints: tuple[Taint, ...] = ()
    heartbeat_period_seconds: Annotated[int, msgspec.Meta(ge=1, le=600)] = 60


# A condition without a time dates from when it is applied, so applying it again is a change.
# That is why no two conditions are equal.
class Condition(LenientStruct, frozen=True, eq=False):
    type: str
    status: Literal["True", "False", "Unknown"]
    last_transition_time: Timestamp | None = None


class AgentStatus(LenientStruct, frozen=True):
    type: str
    conditions: tuple[Condition, ...] = ()
    last_received_heartbeat: Timestamp | None = None

    def condition(self, name: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == name), None)


class PropertyValue(LenientStruct, frozen=True):
    value: str | int | float


class ResourceUsage(LenientStruct, frozen=True):
    capacity: ResourceList = NO_RESOURCES
    allocatable: ResourceList = NO_RESOURCES
    available: ResourceList = NO_RESOURCES


class MemberStatus(LenientStruct, frozen=True):
    properties: dict[str, PropertyValue] = {}  # noqa: RUF012 - msgspec copies it
    resource_usage: ResourceUsage = ResourceUsage()
    agent_status: tuple[AgentStatus, ...] = ()
    conditions: tuple[Condition, ...] = ()
    namespaces: Labels = NO_LABELS


class MemberCluster(HubKind, frozen=True):
    """A MemberCluster is Fleet's object for one member cluster."""

    group: ClassVar[str] = "cluster.kubernetes-fleet.io"

    spec: MemberSpec = MemberSpec()
    status: MemberStatus = MemberStatus()

    def check(self, find: Find) -> None:
        for number, taint in enumerate(self.spec.taints):
            if taint in self.spec.taints[:number]:
                raise ValueError(f"spec.taints[{number}]: is there twice")

    @property
    def labels(self) -> dict[str, str]:
        """These are the member's labels, with the one that Fleet adds for its name."""
        return self.metadata.labels | {MEMBER_NAME: self.name}

    @property
    def leaving(self) -> bool:
        return self.metadata.deletion_timestamp is not None


class SkuCapacitySpec(StrictStruct, frozen=True):
    regions: dict[str, dict[str, Count]] = {}  # noqa: RUF012
    errors: dict[str, Annotated[int, msgspec.Meta(ge=300, le=599)]] = {}  # noqa: RUF012


class SkuCapacity(HubKind, frozen=True):
    """A SkuCapacity says how many more VMs of each size each region has to offer."""

    group: ClassVar[str] = "schedsim.io"

    api_version: Literal["schedsim.io/v1"] = "schedsim.io/v1"
    spec: SkuCapacitySpec = SkuCapacitySpec()

    def check(self, find: Find) -> None:
        for region, sizes in self.spec.regions.items():
            if len({size.lower() for size in sizes}) < len(sizes):
                raise ValueError(f"spec.regions.{region}: has a size twice; case does not count")
