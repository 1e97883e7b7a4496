"""Reads the names and fields of documents that have not been validated yet."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from sim.objects.decoding import Document
from sim.objects.meta import CLUSTER, qualified
from sim.tiers.registry import TIERS

SCHEDULER_CONFIGURATION = "KubeSchedulerConfiguration"
_CLUSTER_SCOPED = frozenset(
    {
        "CSINode",
        "Framework",
        "InstanceType",
        "Namespace",
        "Node",
        "PersistentVolume",
        "PriceList",
        "PriorityClass",
        "StorageClass",
    }
    | {
        kind.__name__
        for tier in TIERS
        for kind in tier.kinds
        if not kind.namespaced and kind is not tier.configuration_kind
    }
)


def section(data: Any, *path: str) -> dict[str, Any]:
    """Return the mapping at a path of keys, or an empty one if there is none.

    A malformed value is no error here. It is refused later, when the document is decoded.
    """
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def metadata(data: dict[str, Any]) -> dict[str, Any]:
    meta = data.get("metadata")
    return meta if isinstance(meta, dict) else {}


def name_of(document: Document) -> str:
    return str(metadata(document.data).get("name") or "")


def namespace_of(document: Document) -> str:
    """Return the object's namespace, or no text if its kind is cluster-scoped."""
    if document.kind in _CLUSTER_SCOPED:
        return ""
    return str(metadata(document.data).get("namespace") or "default")


def cluster_of(document: Document) -> str:
    """Return the member cluster that the object is in, or no text if it names none."""
    annotations = metadata(document.data).get("annotations")
    return str(annotations.get(CLUSTER) or "") if isinstance(annotations, dict) else ""


def full_name(document: Document) -> str:
    """Return the object's name, after that of its member cluster if it is in one."""
    return qualified(cluster_of(document), name_of(document))


def pod_key(document: Document) -> str:
    """Return the name by which results know a pod."""
    return qualified(cluster_of(document), f"{namespace_of(document)}/{name_of(document)}")


def in_cluster(document: Document, cluster: str) -> Document:
    """Return the document annotated with a member cluster, unless `cluster` is empty."""
    if not cluster:
        return document
    meta = metadata(document.data)
    annotated = meta | {"annotations": section(meta, "annotations") | {CLUSTER: cluster}}
    return Document(document.data | {"metadata": annotated}, document.source)


def is_core(document: Document, kind: str) -> bool:
    """Tell whether the object is of this kind, in the core API group."""
    return document.kind == kind and not document.group


def identity(document: Document) -> Hashable:
    """Return a key that is equal for two documents of the same object.

    A cluster has only one scheduler configuration, whatever its name.
    """
    kind, name = document.kind, full_name(document)
    if kind == SCHEDULER_CONFIGURATION:
        return kind, cluster_of(document)
    # An object without a name is like no other.
    return (document.group, kind, namespace_of(document), name) if name else object()
