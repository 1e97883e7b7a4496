"""Object metadata, the base class of all kinds, and the labels and annotations that are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

import msgspec

from sim.objects.decoding import NO_LABELS, Document, Labels, LenientStruct, decode_document
from sim.objects.values.duration import Timestamp

HOSTNAME = "kubernetes.io/hostname"
LEVEL_PREFIX = "topology.schedsim.io/"  # The levels of a pool's topology have these labels.
ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
BETA_INSTANCE_TYPE = "beta.kubernetes.io/instance-type"
ARCHITECTURE = "kubernetes.io/arch"
NODE_POOL = "karpenter.sh/nodepool"  # Each of Karpenter's nodes has this label.
GPU_MODEL = "nvidia.com/gpu.product"
TEMPLATE_HASH = "pod-template-hash"
MIRROR = "kubernetes.io/config.mirror"  # This annotation marks a static pod.
QUEUE = "kueue.x-k8s.io/queue-name"
POD_SET_PREFIX = "kueue.x-k8s.io/podset-"  # A pod template asks for a topology with these.

# These annotations say what manifests cannot otherwise say.
RUN_TIME = "schedsim.io/run-time"  # It goes on a pod, a pod template or a Job.
GPU_SHARE = "schedsim.io/gpu-share"  # It goes on a pod or a pod template.
# A recording's objects have this. An owner that has it makes no pods. On a pod, its value is the
# time at which the pod ends, if it does.
RECORDED = "schedsim.io/recorded"
ALL_AT_ONCE = "schedsim.io/all-at-once"  # It goes on a Job.
CLUSTER = "schedsim.io/cluster"  # It names the member cluster that any object is in.
# They go on a node. The price is for one hour.
POOL, PRICE = "schedsim.io/pool", "schedsim.io/price"

Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class OwnerReference(LenientStruct, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    controller: bool = False


class ObjectMeta(LenientStruct, frozen=True):
    """The part of an object's `metadata` that the simulator reads."""

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    @property
    def dumped(self) -> bool:
        """Whether an API server has already seen, and so admitted, the object."""
        return bool(self.uid) or self.creation_timestamp is not None

    @property
    def child_uid(self) -> str:
        """The `uid` that makes what this object creates count as dumped, if it is itself."""
        return "dumped" if self.dumped else ""


class KubeObject(LenientStruct, frozen=True, kw_only=True):
    """An object that can be kept in the store. Each subclass is named after its kind."""

    group: ClassVar[str] = ""
    namespaced: ClassVar[bool] = False
    # If this is set, a field that looks misspelt gets a warning.
    warn_unknown_fields: ClassVar[bool] = False

    metadata: ObjectMeta = ObjectMeta()

    @classmethod
    def read(cls, document: Document) -> Self:
        """Decode a document. Raise InputError if it is not a valid object of this kind."""
        return decode_document(document, cls)

    def check(self, find: Find) -> None:
        """Raise ValueError if other objects, which `find` looks up by key, make it invalid."""

    def check_update(self, old: Self) -> None:
        """Raise ValueError if the API server would not let `old` be changed into this object."""

    def pod_templates(self, reader: Any, where: object = "") -> list[Any]:
        """Return the templates of the pods that a tier's kind makes, read with a TemplateReader.

        The types are left open because templates themselves are built on this module.
        """
        return []

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> str:
        """The object's key in the store: its name, with the namespace if its kind has one."""
        return f"{self.namespace}/{self.name}" if self.namespaced else self.name


# A Find returns the object that has a kind and a key, or None.
Find = Callable[[type[KubeObject], str], Any]


def qualified(cluster: str, name: str) -> str:
    """Put a member cluster's name before a name, since names can repeat across members."""
    return f"{cluster}/{name}" if cluster and name else name


def level_name(label: str) -> str:
    """Shorten a topology's label, such as `example.com/topology-rack`, to the level's name."""
    name = label.rpartition("/")[2]
    return name.rpartition("topology-")[2] or name
