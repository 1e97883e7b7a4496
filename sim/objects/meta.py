"""What every object has, and the labels and annotations that have a meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

import msgspec

from sim.objects.decoding import NO_LABELS, Document, Labels, LenientStruct, decode
from sim.objects.values.duration import Timestamp

HOSTNAME = "kubernetes.io/hostname"
ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
GPU_MODEL = "nvidia.com/gpu.product"
TEMPLATE_HASH = "pod-template-hash"
QUEUE = "kueue.x-k8s.io/queue-name"

# Annotations for what manifests cannot otherwise say.
RUN_TIME = "schedsim.io/run-time"  # on a pod, a pod template or a Job
GPU_SHARE = "schedsim.io/gpu-share"  # on a pod or a pod template
# Put on a recording's objects. An owner makes no pods; a pod's value is when it ends, if it does.
RECORDED = "schedsim.io/recorded"
ALL_AT_ONCE = "schedsim.io/all-at-once"  # on a Job
CLUSTER = "schedsim.io/cluster"  # on any object: the member that it is in
POOL, PRICE = "schedsim.io/pool", "schedsim.io/price"  # on a node; the price is for one hour

Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class OwnerReference(LenientStruct, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    controller: bool = False


class ObjectMeta(LenientStruct, frozen=True):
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


class KubeObject(LenientStruct, frozen=True, kw_only=True):
    """An object in the store. Subclasses are named after their kind."""

    group: ClassVar[str] = ""
    namespaced: ClassVar[bool] = False
    warn_unknown_fields: ClassVar[bool] = (
        False  # whether a field that looks misspelt gets a warning
    )

    metadata: ObjectMeta = ObjectMeta()

    @classmethod
    def read(cls, document: Document) -> Self:
        """Raise InputError if the document is not a valid object of this kind."""
        return decode(document.data, cls, document)

    def check(self, find: Find) -> None:
        """Raise ValueError if other objects, which `find` looks up by key, make it invalid."""

    def check_update(self, old: Self) -> None:
        """Raise ValueError if `old` may not be changed into this."""

    def pod_templates(self, reader: Any, where: object = "") -> list[Any]:
        """For a tier's kind that makes pods: their templates, read with a TemplateReader."""
        return []

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespaced else self.name


Find = Callable[[type[KubeObject], str], Any]  # the object of a kind with a key, or None


def qualified(cluster: str, name: str) -> str:
    """Names can repeat across members, so results put the member's before them."""
    return f"{cluster}/{name}" if cluster and name else name
