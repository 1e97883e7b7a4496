"""Plain values as Kubernetes documents: lists unwrapped, and each object counted once."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from sim.engine.limits import MAX_DEPTH
from sim.inputs.files.yaml_text import parse_yaml, too_deep
from sim.inputs.notes import Warn
from sim.inputs.scenario.fields import is_scenario
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.meta import CLUSTER, qualified
from sim.tiers.base import KindlessConfiguration
from sim.tiers.registry import TIERS

SCHEDULER_CONFIGURATION = "KubeSchedulerConfiguration"
_CONFIGURATION_APIS = tuple(f"{t.configuration_group}/" for t in TIERS if t.configuration_group)
_CONFIGURATION_TEXT = re.compile(
    "|".join(
        [
            rf"""kind["']?\s*:\s*["']?{SCHEDULER_CONFIGURATION}\b""",
            *map(re.escape, _CONFIGURATION_APIS),
        ]
    )
)
_KINDLESS = [tier.kindless_configuration for tier in TIERS if tier.kindless_configuration]
_CLUSTER_SCOPED = frozenset(
    {
        "CSINode",
        "Framework",
        "Namespace",
        "Node",
        "PersistentVolume",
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
# The fields of a kube-scheduler-simulator export.
_EXPORTED = {
    "namespaces": ("v1", "Namespace"),
    "priorityClasses": ("scheduling.k8s.io/v1", "PriorityClass"),
    "storageClasses": ("storage.k8s.io/v1", "StorageClass"),
    "pvs": ("v1", "PersistentVolume"),
    "pvcs": ("v1", "PersistentVolumeClaim"),
    "nodes": ("v1", "Node"),
    "pods": ("v1", "Pod"),
    "schedulerConfig": ("kubescheduler.config.k8s.io/v1", SCHEDULER_CONFIGURATION),
}


class NotKubernetesError(InputError):
    """Well-formed data that is no manifest. In a folder, such a file is passed over."""


def unwrap(data: Any, source: str, warn: Warn, depth: int = 0) -> Iterator[Document]:
    """The objects in one value. A scenario comes out as a document of kind Scenario."""
    if depth > MAX_DEPTH:
        raise too_deep(source)
    if isinstance(data, list):
        for item in data:
            if item is not None:
                yield from unwrap(item, source, warn, depth + 1)
        return
    if not isinstance(data, dict):
        raise NotKubernetesError(f"{source}: expected Kubernetes objects, a scenario or a table")
    kind = data.get("kind")
    if isinstance(data.get("items"), list) and not metadata(data).get("name"):
        kind = kind if isinstance(kind, str) and kind.endswith("List") else "List"
    if not kind or not isinstance(kind, str):
        yield from _kindless(data, source, warn, depth)
    elif kind == "List" or (kind.endswith("List") and "items" in data):
        header = str(data.get("apiVersion") or "v1"), kind.removesuffix("List")
        yield from unwrap(_typed(data.get("items"), *header, source), source, warn, depth + 1)
    elif kind == "ResourcePatch":
        raise _recording(source)
    else:
        document = Document(data, source)
        if kind == "ConfigMap":
            yield from _config_map(document, warn)
        else:
            yield document


def _kindless(data: dict[str, Any], source: str, warn: Warn, depth: int) -> Iterator[Document]:
    if {"type", "object"} <= data.keys() or {"event", "resource"} <= data.keys():
        raise _recording(source)
    exported = isinstance(data.get("nodes"), list) or isinstance(data.get("pods"), list)
    if data.keys() <= _EXPORTED.keys() and (exported or "schedulerConfig" in data):
        for field, header in _EXPORTED.items():
            items = [data[field]] if isinstance(data.get(field), dict) else data.get(field)
            yield from unwrap(_typed(items, *header, source), source, warn, depth + 1)
    elif form := next((form for form in _KINDLESS if data.keys() >= {*form.fields}), None):
        yield _configuration(data, form, source)
    elif is_scenario(data):
        yield Document(data | {"kind": "Scenario"}, source)
    elif "metadata" in data or "spec" in data:
        raise InputError(f"{source}: {_named(data)} has no kind")
    else:
        raise NotKubernetesError(f"{source}: has no kind, and none of a scenario's fields")


def _named(data: dict[str, Any]) -> str:
    name = metadata(data).get("name")
    return f"the object {name}" if isinstance(name, str) else "an object"


def _recording(source: str) -> InputError:
    form = "a file with one JSON object of time, type and object on each line"
    return InputError(f"{source}: recordings are supported only as {form}")


def _typed(items: Any, api_version: str, kind: str, source: str) -> list[Any]:
    """Items of a typed list take their kind from it."""
    if not isinstance(items or [], list):
        raise InputError(f"{source}: {kind}List: items: expected a list")
    header = {"apiVersion": api_version, "kind": kind}
    return [
        item | header if kind and isinstance(item, dict) and not item.get("kind") else item
        for item in items or []
    ]


def _configuration(data: Any, form: KindlessConfiguration, source: str) -> Document:
    if not isinstance(data, dict):
        raise InputError(f"{source}: expected {' and '.join(form.fields)}")
    return Document({**data, **form.header}, source)


def _config_map(config_map: Document, warn: Warn) -> Iterator[Document]:
    """The map, and the configurations of schedulers and tiers in it."""
    texts = section(config_map.data, "data")
    cluster = cluster_of(config_map)
    for form in _KINDLESS:
        if form.key in texts or name_of(config_map) == form.config_map:
            source = f"{config_map}: {form.key}"
            values = parse_yaml(str(texts.get(form.key) or "{}"), source, warn)
            yield in_cluster(_configuration(next(iter(values), {}), form, source), cluster)
            return
    yield config_map
    for key, text in texts.items():
        if isinstance(text, str) and _CONFIGURATION_TEXT.search(text):
            source = f"{config_map}: {key}"
            for value in parse_yaml(text, source, warn):
                if isinstance(value, dict) and (
                    value.get("kind") == SCHEDULER_CONFIGURATION
                    or str(value.get("apiVersion")).startswith(_CONFIGURATION_APIS)
                ):
                    yield in_cluster(Document(value, source), cluster)


def section(data: Any, *path: str) -> dict[str, Any]:
    """The mapping at a path, or an empty one. What is malformed is refused when it is decoded."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def metadata(data: dict[str, Any]) -> dict[str, Any]:
    meta = data.get("metadata")
    return meta if isinstance(meta, dict) else {}


def name_of(document: Document) -> str:
    return str(metadata(document.data).get("name") or "")


def namespace_of(document: Document) -> str:
    if document.kind in _CLUSTER_SCOPED:
        return ""
    return str(metadata(document.data).get("namespace") or "default")


def cluster_of(document: Document) -> str:
    annotations = metadata(document.data).get("annotations")
    return str(annotations.get(CLUSTER) or "") if isinstance(annotations, dict) else ""


def full_name(document: Document) -> str:
    return qualified(cluster_of(document), name_of(document))


def pod_key(document: Document) -> str:
    """As results name a pod."""
    return qualified(cluster_of(document), f"{namespace_of(document)}/{name_of(document)}")


def in_cluster(document: Document, cluster: str) -> Document:
    meta = metadata(document.data)
    own = meta | {"annotations": section(meta, "annotations") | {CLUSTER: cluster}}
    return Document(document.data | {"metadata": own}, document.source) if cluster else document


def is_core(document: Document, kind: str) -> bool:
    return document.data["kind"] == kind and not document.group


def identity(document: Document) -> Hashable:
    kind, name = document.kind, full_name(document)
    if kind == SCHEDULER_CONFIGURATION:
        return kind, cluster_of(document)
    # An object without a name is like no other.
    return (document.group, kind, namespace_of(document), name) if name else object()


def once_each(documents: Iterable[Document], warn: Warn) -> list[Document]:
    """Of the documents for one object the last counts, in the place of the first."""
    kept: dict[Hashable, Document] = {}
    replaced: dict[tuple[str, str], list[Document]] = {}
    for document in documents:
        key = identity(document)
        earlier = kept.get(key)
        if earlier is not None and earlier.data != document.data:
            replaced.setdefault((earlier.source, document.source), []).append(document)
        kept[key] = document
    for (source, _), (first, *others) in replaced.items():
        more = f" (as do {len(others):,} more objects)" if others else ""
        warn(f"replaces a different one of that name in {source}{more}", str(first))
    return list(kept.values())
