"""Changes to a cluster's documents: more replicas, pods taken off nodes, jobs taken out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sim.engine.limits import MAX_REPLICAS, check_count
from sim.inputs.documents.manifests import (
    cluster_of,
    full_name,
    is_core,
    metadata,
    namespace_of,
    section,
)
from sim.inputs.documents.patches import patched
from sim.inputs.generators.arrivals import scaled, warn_of_rounding
from sim.inputs.notes import Warn
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.kinds.frameworks import BY_KIND, Framework, custom_kind, frameworks_in
from sim.objects.meta import qualified
from sim.util.text import counted

SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
_MIRROR = "kubernetes.io/config.mirror"
Key = tuple[str, str, str]  # kind, namespace and name


def key_of(document: Document) -> Key:
    return document.kind, namespace_of(document), full_name(document)


def owner_of(document: Document) -> Key | None:
    for owner in as_list(metadata(document.data).get("ownerReferences")):
        if isinstance(owner, dict) and owner.get("controller"):
            name = qualified(cluster_of(document), str(owner.get("name")))
            return str(owner.get("kind")), namespace_of(document), name
    return None


def is_dumped(document: Document) -> bool:
    meta = metadata(document.data)
    return bool(meta.get("uid") or meta.get("creationTimestamp"))


def is_scalable(document: Document) -> bool:
    return document.kind in SCALABLE and document.group in ("", "apps", "extensions")


def is_finished(pod: Document) -> bool:
    return section(pod.data, "status").get("phase") in ("Succeeded", "Failed")


def belongs_to_node(pod: Document) -> bool:
    """Whether it is a DaemonSet's or a static pod, which can run nowhere else."""
    owner = owner_of(pod)
    mirror = _MIRROR in section(pod.data, "metadata", "annotations")
    return mirror or (owner is not None and owner[0] in ("DaemonSet", "Node"))


def node_of(pod: Document) -> str:
    return qualified(cluster_of(pod), str(section(pod.data, "spec").get("nodeName") or ""))


def _pinned_to(pod: Document) -> str:
    """The node that a DaemonSet's pending pod waits for."""
    affinity = section(pod.data, "spec", "affinity", "nodeAffinity")
    try:
        required = affinity["requiredDuringSchedulingIgnoredDuringExecution"]
        name = required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        return qualified(cluster_of(pod), str(name))
    except (LookupError, TypeError):
        return ""


def repacked(documents: Iterable[Document]) -> list[Document]:
    return _unbound(documents, lambda pod: bool(node_of(pod)) and not belongs_to_node(pod))


def without_nodes(documents: Iterable[Document], names: set[str]) -> list[Document]:
    def goes(document: Document) -> bool:
        if document.kind in ("Node", "CSINode"):
            return full_name(document) in names
        own = is_core(document, "Pod") and belongs_to_node(document)
        return own and (node_of(document) or _pinned_to(document)) in names

    return _unbound((d for d in documents if not goes(d)), lambda pod: node_of(pod) in names)


def _unbound(documents: Iterable[Document], moves: Callable[[Document], bool]) -> list[Document]:
    result = []
    for document in documents:
        if not (is_core(document, "Pod") and moves(document)) or is_finished(document):
            result.append(document)
        elif not metadata(document.data).get("deletionTimestamp"):
            spec = {k: v for k, v in document.data["spec"].items() if k != "nodeName"}
            data = document.data | {"spec": spec, "status": {"phase": "Pending"}}
            result.append(Document(data, document.source))
    return result


def without_kinds(
    documents: list[Document], kinds: Iterable[str], where: str, warn: Warn
) -> list[Document]:
    """Take out the objects of these kinds, and all that they own."""
    gone = {kind.lower() for kind in kinds}
    # A CronJob's future Jobs are in the table too.
    gone |= {"cronjob"} if "job" in gone else set()
    kept = _without_lines(documents, lambda key: key[0].lower() in gone)
    if len(kept) == len(documents):
        warn(f"replaces: the files hold no {' or '.join(kinds)}", where)
    return kept


def without_dependants(documents: Sequence[Document], gone: list[Document]) -> list[Document]:
    """Take out these objects, all that they own, and the pods' ties to those that are nodes."""
    kept = _without_lines(documents, {key_of(each) for each in gone}.__contains__)
    return without_nodes(kept, {full_name(each) for each in gone if each.kind == "Node"} - {""})


def _without_lines(documents: Sequence[Document], goes: Callable[[Key], bool]) -> list[Document]:
    owners = {key_of(each): owner_of(each) for each in documents if each.kind != "Pod"}

    def line(document: Document) -> list[Key]:
        keys, owner = [key_of(document)], owner_of(document)
        while owner is not None and len(keys) < 10:  # owners may form a loop
            keys.append(owner)
            owner = owners.get(owner)
        return keys

    return [document for document in documents if not any(map(goes, line(document)))]


def replicas_of(document: Document) -> Any:
    replicas = section(document.data, "spec").get("replicas")
    return 1 if replicas is None else replicas


def with_load(documents: Iterable[Document], load: float, warn: Warn) -> list[Document]:
    """Scale the workloads that no other workload here scales."""
    result = list(documents)
    present = {key_of(each) for each in result if is_scalable(each)}
    before = after = 0
    for index, document in enumerate(result):
        replicas = replicas_of(document) if is_scalable(document) else None
        if type(replicas) is int and replicas > 0 and owner_of(document) not in present:
            check_count(replicas, MAX_REPLICAS, "replicas", document)
            count = scaled(replicas, load)
            check_count(count, MAX_REPLICAS, f"replicas at load {load:g}", document)
            result[index] = patched(document, {"spec": {"replicas": count}})
            before, after = before + replicas, after + count
    warn_of_rounding("replicas", before, after, load, "", warn)
    if fixed := _unscaled(result, present):
        kinds = ", ".join(counted(count, kind) for kind, count in sorted(fixed.items()))
        warn(f"load leaves {counted(fixed.total(), 'object')} unscaled: {kinds}", "")
    return result


def _unscaled(documents: list[Document], scalable: set[Key]) -> Counter[str]:
    """By kind, all else that makes pods, unless its owner answers for it."""
    taught = frameworks_in(documents)
    makers = [each for each in documents if each.kind != "Pod" and _makes_pods(each, taught)]
    owners = scalable | {key_of(each) for each in makers}
    pods = [
        each
        for each in documents
        if is_core(each, "Pod")
        and owner_of(each) not in owners
        and not (is_finished(each) or belongs_to_node(each))
    ]
    return Counter(each.kind for each in (*makers, *pods) if owner_of(each) not in owners)


def _makes_pods(document: Document, taught: list[Framework]) -> bool:
    if document.kind in ("Job", "CronJob", "DaemonSet"):
        return True
    if document.kind == "Workload" and metadata(document.data).get("ownerReferences"):
        return False  # Kueue's record of another job or pod
    kind = BY_KIND.get(document.kind)
    kind = kind if kind and kind.group == document.group else custom_kind(document, taught)
    return bool(kind and kind.rules)
