"""The Node kind."""

from __future__ import annotations

import math
import re

from sim.objects.decoding import Labels, LenientStruct
from sim.objects.meta import (
    ARCHITECTURE,
    BETA_INSTANCE_TYPE,
    BETA_ZONE,
    CLUSTER,
    HOSTNAME,
    INSTANCE_TYPE,
    NODE_POOL,
    POOL,
    PRICE,
    ZONE,
    KubeObject,
    qualified,
)
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.objects.values.taints import NOT_READY, UNREACHABLE, Taint

KUBELET_LABELS = {"kubernetes.io/os": "linux", ARCHITECTURE: "amd64"}
# The common providers record a node's pool in these labels.
POOL_LABELS = (
    POOL,
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    NODE_POOL,
    INSTANCE_TYPE,
)
# These taints tell of one node's health or removal, and not of its type.
_TRANSIENT_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)
# A label whose value is the node's name is that node's alone, unless its key is like one of these.
_SHARED_LABEL = re.compile("zone|region|pool|group|type|role|class", re.IGNORECASE)
# The common providers mark a spot node with one of these labels and values.
_SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}


class NodeSpec(LenientStruct, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class ContainerImage(LenientStruct, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeInfo(LenientStruct, frozen=True):
    kubelet_version: str = ""


class NodeCondition(LenientStruct, frozen=True):
    type: str = ""
    status: str | bool = ""


class NodeStatus(LenientStruct, frozen=True):
    capacity: ResourceList = NO_RESOURCES
    allocatable: ResourceList = NO_RESOURCES
    images: tuple[ContainerImage, ...] = ()
    node_info: NodeInfo = NodeInfo()
    conditions: tuple[NodeCondition, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(KubeObject, frozen=True):
    """A node as its manifest describes it. What runs on it is kept in `sim.cluster`."""

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    def __post_init__(self) -> None:
        try:
            valid = self.price is None or 0 <= self.price < math.inf
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(f"metadata.annotations[{PRICE}]: expected the price of one hour")

    @property
    def labels(self) -> Labels:
        return self.metadata.labels

    @property
    def allocatable(self) -> dict[str, int]:
        """What pods can request in all, in the counted units of `quantity.scale`."""
        return (self.status.allocatable or self.status.capacity).counted()

    @property
    def ready(self) -> bool:
        """Whether the node is Ready, which it is unless a condition or a taint says otherwise."""
        return not any(each.key in (NOT_READY, UNREACHABLE) for each in self.spec.taints) and all(
            str(each.status) == "True" for each in self.status.conditions if each.type == "Ready"
        )

    @property
    def zone(self) -> str:
        return self.labels.get(ZONE) or self.labels.get(BETA_ZONE, "")

    @property
    def instance_type(self) -> str:
        return self.labels.get(INSTANCE_TYPE) or self.labels.get(BETA_INSTANCE_TYPE, "")

    @property
    def capacity_type(self) -> str:
        """How the node is bought, in Karpenter's words: `on-demand`, `spot` or `reserved`."""
        if any(self.labels.get(key) == value for key, value in _SPOT_LABELS.items()):
            return "spot"
        return self.labels.get("karpenter.sh/capacity-type", "on-demand")

    @property
    def permanent_taints(self) -> tuple[Taint, ...]:
        """The taints that another node of its type would have too."""
        return tuple(t for t in self.spec.taints if not t.key.startswith(_TRANSIENT_TAINTS))

    @property
    def shared_labels(self) -> dict[str, str]:
        """The labels that another node of its type would have too."""
        own_names = {self.name, self.labels.get(HOSTNAME)} - {"", None}
        return {
            k: v for k, v in self.labels.items() if v not in own_names or _SHARED_LABEL.search(k)
        }

    @property
    def pool(self) -> str:
        """The name of the node's pool, from its annotation or else from a provider's label."""
        labelled = (self.labels[key] for key in POOL_LABELS if key in self.labels)
        annotated = self.metadata.annotations.get(POOL)
        return annotated or qualified(self.cluster, next(labelled, "default"))

    @property
    def cluster(self) -> str:
        """The name of the member cluster that the node is in, which is empty without members."""
        return self.metadata.annotations.get(CLUSTER, "")

    @property
    def full_name(self) -> str:
        return qualified(self.cluster, self.name)

    @property
    def price(self) -> float | None:
        """The price of one hour, if the node has one."""
        text = self.metadata.annotations.get(PRICE)
        return None if text is None else float(text)
