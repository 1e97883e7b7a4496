"""Karmada's kind Cluster.

Other modules write `cluster_kind.Cluster`, since a bare `Cluster` is the simulator's state of
one cluster's nodes.
"""

from __future__ import annotations

from typing import ClassVar

from sim.objects.decoding import LenientStruct
from sim.objects.meta import Count, Find
from sim.objects.values.quantity import NO_RESOURCES, Quantity, ResourceList
from sim.objects.values.taints import Taint
from sim.tiers.multicluster.hub.kinds import HubKind

NOT_READY = Taint("cluster.karmada.io/not-ready", "NoSchedule")


class ModelRange(LenientStruct, frozen=True):
    name: str
    min: Quantity = Quantity(0)


class ResourceModel(LenientStruct, frozen=True):
    """A resource model gives the least that a node must have free to be of one grade."""

    grade: Count = 0
    ranges: tuple[ModelRange, ...] = ()


class ClusterSpec(LenientStruct, frozen=True):
    provider: str = ""
    region: str = ""
    zone: str = ""
    zones: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    resource_models: tuple[ResourceModel, ...] = ()


class Modeling(LenientStruct, frozen=True):
    """A modeling counts the cluster's nodes of one grade."""

    grade: Count = 0
    count: Count = 0


class ResourceSummary(LenientStruct, frozen=True):
    allocatable: ResourceList = NO_RESOURCES
    allocated: ResourceList = NO_RESOURCES
    allocating: ResourceList = NO_RESOURCES
    allocatable_modelings: tuple[Modeling, ...] = ()


class ApiResource(LenientStruct, frozen=True):
    kind: str = ""


class ApiEnablement(LenientStruct, frozen=True):
    group_version: str = ""
    resources: tuple[ApiResource, ...] = ()


class Condition(LenientStruct, frozen=True):
    type: str
    status: str = "Unknown"


class ClusterStatus(LenientStruct, frozen=True):
    resource_summary: ResourceSummary = ResourceSummary()
    api_enablements: tuple[ApiEnablement, ...] = ()
    conditions: tuple[Condition, ...] = ()


class Cluster(HubKind, frozen=True):
    """A Cluster is Karmada's object for one member cluster."""

    group: ClassVar[str] = "cluster.karmada.io"

    spec: ClusterSpec = ClusterSpec()
    status: ClusterStatus = ClusterStatus()

    def check(self, find: Find) -> None:
        models = self.spec.resource_models
        if len({model.grade for model in models}) < len(models):
            raise ValueError("spec.resourceModels: each grade may be given only once")
        if len({frozenset(each.name for each in model.ranges) for model in models}) > 1:
            raise ValueError("spec.resourceModels: every grade must list the same resources")

    @property
    def zones(self) -> tuple[str, ...]:
        """These are the cluster's zones, from `zones` or else from the older field `zone`."""
        return self.spec.zones or ((self.spec.zone,) if self.spec.zone else ())

    @property
    def taints(self) -> tuple[Taint, ...]:
        """These are the cluster's taints, with the one that Karmada adds if it is not ready."""
        unready = any(c.type == "Ready" and c.status != "True" for c in self.status.conditions)
        return (*self.spec.taints, NOT_READY) if unready else self.spec.taints

    def serves(self, api_version: str, kind: str) -> bool:
        """Return whether the cluster has this API. One that lists no APIs has them all."""
        listed = self.status.api_enablements
        return not listed or any(
            resource.kind == kind
            for enablement in listed
            if enablement.group_version == api_version
            for resource in enablement.resources
        )
