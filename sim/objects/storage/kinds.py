"""The kinds of persistent storage: volumes, claims, classes and CSI objects."""

from __future__ import annotations

from typing import ClassVar, Literal

from sim.objects.decoding import LenientStruct
from sim.objects.meta import BETA_ZONE, ZONE, Count, KubeObject
from sim.objects.values.quantity import NO_RESOURCES, Quantity, ResourceList
from sim.objects.values.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_GROUP = "storage.k8s.io"
# These CSI drivers serve the volumes of the in-tree plugins.
_EBS, _PERSISTENT_DISK = "ebs.csi.aws.com", "pd.csi.storage.gke.io"
_AZURE_DISK, _CINDER = "disk.csi.azure.com", "cinder.csi.openstack.org"
_MIGRATED = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _PERSISTENT_DISK,
    "kubernetes.io/azure-disk": _AZURE_DISK,
    "kubernetes.io/cinder": _CINDER,
}

Attachment = tuple[str, str]  # It holds the driver, and the driver's name for the volume.


class VolumeResources(LenientStruct, frozen=True):
    requests: ResourceList = NO_RESOURCES


class ClaimSpec(LenientStruct, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class Phase(LenientStruct, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True):
    """A request for storage, which pods name in their volumes."""

    namespaced: ClassVar[bool] = True

    spec: ClaimSpec = ClaimSpec()
    status: Phase = Phase()

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_BETA_CLASS, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        return self.spec.resources.requests.get("storage", 0)


class ClaimRef(LenientStruct, frozen=True):
    name: str = ""
    namespace: str = "default"


class CSISource(LenientStruct, frozen=True):
    driver: str
    volume_handle: str = ""


class VolumeNodeAffinity(LenientStruct, frozen=True):
    required: NodeSelector | None = None

    @property
    def nodes(self) -> NodeSelector | None:
        """The selector of the nodes that can use the volume, or None if all can.

        The scheduler matches a volume against a node's labels alone, so `matchFields` always
        pass.
        """
        terms = self.required.node_selector_terms if self.required else ()
        if not any(term.match_fields for term in terms):
            return self.required
        if any(term.match_fields and not term.match_expressions for term in terms):
            return None
        return NodeSelector(tuple(NodeSelectorTerm(term.match_expressions) for term in terms))


class VolumeSpec(LenientStruct, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = NO_RESOURCES
    claim_ref: ClaimRef | None = None
    csi: CSISource | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    aws_elastic_block_store: LenientStruct | None = None
    gce_persistent_disk: LenientStruct | None = None
    azure_disk: LenientStruct | None = None
    cinder: LenientStruct | None = None


class PersistentVolume(KubeObject, frozen=True):
    """A piece of storage that one claim can be bound to."""

    spec: VolumeSpec = VolumeSpec()
    status: Phase = Phase()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return self.spec.capacity.get("storage", 0)

    @property
    def claim_key(self) -> str | None:
        claim = self.spec.claim_ref
        return f"{claim.namespace}/{claim.name}" if claim else None

    @property
    def attachment(self) -> Attachment | None:
        """What the volume counts as against a node's attach limit, or None if it does not count."""
        spec = self.spec
        if spec.csi:
            return spec.csi.driver, spec.csi.volume_handle
        in_tree = (
            (_EBS, spec.aws_elastic_block_store),
            (_PERSISTENT_DISK, spec.gce_persistent_disk and self._in_one_region),
            (_AZURE_DISK, spec.azure_disk),
            (_CINDER, spec.cinder),
        )
        return next(((driver, f"volume {self.name}") for driver, disk in in_tree if disk), None)

    @property
    def _in_one_region(self) -> bool:
        """Whether the volume's zones are in one region. If not, a GCE disk has no CSI form."""
        labels = self.metadata.labels
        zones = (labels.get(BETA_ZONE) or labels.get(ZONE, "")).split("__")
        regions = {zone.rpartition("-")[0] for zone in zones}
        return len(zones) == 1 or (len(regions) == 1 and regions.pop().count("-") == 1)


class TopologyLabel(LenientStruct, frozen=True):
    key: str
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.values:
            raise ValueError("values: needs at least one")


class TopologyTerm(LenientStruct, frozen=True):
    match_label_expressions: tuple[TopologyLabel, ...] = ()


class StorageClass(KubeObject, frozen=True):
    """A class of volumes, which says how and where a claim's volume is provisioned."""

    group: ClassVar[str] = _GROUP

    provisioner: str = ""
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def is_default(self) -> bool:
        return self.metadata.annotations.get(_DEFAULT_CLASS) == "true"

    @property
    def driver(self) -> str:
        return _MIGRATED.get(self.provisioner, self.provisioner)

    @property
    def waits(self) -> bool:
        """Whether a claim is bound only once its first pod has a node."""
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        """Whether volumes of this class are made on demand."""
        return self.provisioner not in ("", NO_PROVISIONER)

    @property
    def allowed_nodes(self) -> NodeSelector | None:
        """The `allowedTopologies` as a selector, or None if every node is allowed."""
        terms = tuple(
            NodeSelectorTerm(
                tuple(
                    Requirement(each.key, "In", each.values) for each in t.match_label_expressions
                )
            )
            for t in self.allowed_topologies
        )
        return NodeSelector(terms) if terms else None


class VolumeCount(LenientStruct, frozen=True):
    count: Count | None = None


class CSINodeDriver(LenientStruct, frozen=True):
    name: str
    allocatable: VolumeCount = VolumeCount()
    topology_keys: tuple[str, ...] = ()


class CSINodeSpec(LenientStruct, frozen=True):
    drivers: tuple[CSINodeDriver, ...] = ()


class CSINode(KubeObject, frozen=True):
    """The CSI drivers of one node, with their attach limits and topology keys."""

    group: ClassVar[str] = _GROUP

    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(LenientStruct, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(KubeObject, frozen=True):
    """A CSI driver, which says whether scheduling must check its storage capacity."""

    group: ClassVar[str] = _GROUP

    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(KubeObject, frozen=True):
    """The room that a storage class has left in one part of the topology."""

    group: ClassVar[str] = _GROUP
    namespaced: ClassVar[bool] = True

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


STORAGE_KINDS: tuple[type[KubeObject], ...] = (
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CSINode,
    CSIDriver,
    CSIStorageCapacity,
)
