"""Follows owners and nodes among a cluster's documents, and takes objects or nodes out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sim.inputs.documents.manifests import (
    cluster_of,
    full_name,
    is_core,
    metadata,
    namespace_of,
    section,
)
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.meta import MIRROR, qualified
from sim.util.reuse import reused

SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
Key = tuple[str, str, str]  # A key holds a kind, a namespace and a full name.


@reused
def key_of(document: Document) -> Key:
    return document.kind, namespace_of(document), full_name(document)


@reused
def owner_of(document: Document) -> Key | None:
    """Return the key of the object's controller, if it has one."""
    owners = metadata(document.data).get("ownerReferences")
    for owner in as_list(owners) if owners else ():
        if isinstance(owner, dict) and owner.get("controller"):
            name = qualified(cluster_of(document), str(owner.get("name")))
            return str(owner.get("kind")), namespace_of(document), name
    return None


def is_dumped(document: Document) -> bool:
    """Tell whether the object came from an API server, and was not written by hand."""
    meta = metadata(document.data)
    return bool(meta.get("uid") or meta.get("creationTimestamp"))


def is_scalable(document: Document) -> bool:
    return document.kind in SCALABLE and document.group in ("", "apps", "extensions")


def is_finished(pod: Document) -> bool:
    return section(pod.data, "status").get("phase") in ("Succeeded", "Failed")


def belongs_to_node(pod: Document) -> bool:
    """Tell whether the pod is a DaemonSet's or a static pod, which can run on no other node."""
    owner = owner_of(pod)
    mirror = MIRROR in section(pod.data, "metadata", "annotations")
    return mirror or (owner is not None and owner[0] in ("DaemonSet", "Node"))


def node_of(pod: Document) -> str:
    """Return the full name of the node that the pod is bound to, or no text if it is not bound."""
    return qualified(cluster_of(pod), str(section(pod.data, "spec").get("nodeName") or ""))


def _pinned_to(pod: Document) -> str:
    """Return the node that a DaemonSet's pending pod waits for, or else no text."""
    affinity = section(pod.data, "spec", "affinity", "nodeAffinity")
    try:
        required = affinity["requiredDuringSchedulingIgnoredDuringExecution"]
        name = required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        return qualified(cluster_of(pod), str(name))
    except (LookupError, TypeError):
        return ""


def repacked(documents: Iterable[Document]) -> list[Document]:
    """Make every bound pod pending, except for those that belong to their node."""
    return _unbound(documents, lambda pod: bool(node_of(pod)) and not belongs_to_node(pod))


def without_nodes(documents: Iterable[Document], names: set[str]) -> list[Document]:
    """Remove these nodes and the pods that belong to them. Their other pods become pending."""

    def is_removed(document: Document) -> bool:
        if document.kind in ("Node", "CSINode"):
            return full_name(document) in names
        if not (is_core(document, "Pod") and belongs_to_node(document)):
            return False
        return (node_of(document) or _pinned_to(document)) in names

    return _unbound((d for d in documents if not is_removed(d)), lambda pod: node_of(pod) in names)


def _unbound(
    documents: Iterable[Document], should_unbind: Callable[[Document], bool]
) -> list[Document]:
    """Make the chosen pods pending. Finished pods stay as they are, and terminating ones go."""
    result = []
    for document in documents:
        if not (is_core(document, "Pod") and should_unbind(document)) or is_finished(document):
            result.append(document)
        elif not metadata(document.data).get("deletionTimestamp"):
            spec = {k: v for k, v in document.data["spec"].items() if k != "nodeName"}
            data = document.data | {"spec": spec, "status": {"phase": "Pending"}}
            result.append(Document(data, document.source))
    return result


def without_kinds(
    documents: list[Document], kinds: Iterable[str], where: str, warn: Warn
) -> list[Document]:
    """Remove the objects of these kinds, and all that they own."""
    gone = {kind.lower() for kind in kinds}
    if "job" in gone:
        gone.add("cronjob")  # A table that replaces Jobs holds a CronJob's future Jobs too.
    kept = _without_owned(documents, lambda key: key[0].lower() in gone)
    if len(kept) == len(documents):
        warn(
            f"replaces: the files hold no {' or '.join(kinds)}, so nothing is replaced: check the"
            " kinds",
            where,
        )
    return kept


def without_dependants(documents: Sequence[Document], gone: list[Document]) -> list[Document]:
    """Remove these objects and all that they own. The pods of a removed node become pending."""
    kept = _without_owned(documents, {key_of(each) for each in gone}.__contains__)
    return without_nodes(kept, {full_name(each) for each in gone if each.kind == "Node"} - {""})


def _without_owned(
    documents: Sequence[Document], is_removed: Callable[[Key], bool]
) -> list[Document]:
    """Remove each object if `is_removed` is true of its key, or of any of its owners' keys."""
    owners = {key_of(each): owner_of(each) for each in documents if each.kind != "Pod"}

    def key_and_owners(document: Document) -> list[Key]:
        keys, owner = [key_of(document)], owner_of(document)
        while owner is not None and len(keys) < 10:  # Owners may form a loop.
            keys.append(owner)
            owner = owners.get(owner)
        return keys

    return [
        document for document in documents if not any(map(is_removed, key_and_owners(document)))
    ]


def replicas_of(document: Document) -> Any:
    """Return a workload's `spec.replicas`, which defaults to 1 and has not been validated."""
    replicas = section(document.data, "spec").get("replicas")
    return 1 if replicas is None else replicas
