"""Finds the objects in parsed values: in lists, in exports and inside ConfigMaps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from sim.engine.limits import MAX_DEPTH
from sim.inputs.documents.aws_cli import aws_documents
from sim.inputs.documents.cluster_autoscaler import autoscaler_objects
from sim.inputs.documents.manifests import (
    SCHEDULER_CONFIGURATION,
    cluster_of,
    in_cluster,
    metadata,
    name_of,
    section,
)
from sim.inputs.files.yaml_text import parse_yaml, too_deep
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import is_scenario
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.tiers.base import KindlessConfiguration
from sim.tiers.registry import TIERS

_CONFIGURATION_APIS = tuple(f"{t.configuration_group}/" for t in TIERS if t.configuration_group)
_CONFIGURATION_TEXT = re.compile(
    "|".join(
        [
            rf"""kind["']?\s*:\s*["']?{SCHEDULER_CONFIGURATION}\b""",
            *(rf"""apiVersion["']?\s*:\s*["']?{re.escape(api)}""" for api in _CONFIGURATION_APIS),
        ]
    )
)
_NAMES = {t.configuration_group: t.configuration_name for t in TIERS if t.configuration_name}
_KINDLESS = [tier.kindless_configuration for tier in TIERS if tier.kindless_configuration]
# These are the fields of a kube-scheduler-simulator export, with the API version and kind of each.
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
    """Raised for well-formed data that is not a manifest. In a folder, such a file is skipped."""


def unwrap(data: Any, source: str, warn: Warn, depth: int = 0) -> Iterator[Document]:
    """Yield the objects in a parsed value. A scenario comes out as a document of kind Scenario."""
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
        yield from unwrap(
            _with_list_kind(data.get("items"), *header, source), source, warn, depth + 1
        )
    elif kind == "ResourcePatch":
        raise _unsupported_recording(source)
    else:
        document = Document(data, source)
        if kind == "ConfigMap":
            yield from _config_map(document, warn)
        else:
            yield _named(document, {})
        yield from autoscaler_objects(document, warn)


def _kindless(data: dict[str, Any], source: str, warn: Warn, depth: int) -> Iterator[Document]:
    """Read a mapping that has no kind: an export, a tier's configuration or a scenario."""
    if {"type", "object"} <= data.keys() or {"event", "resource"} <= data.keys():
        raise _unsupported_recording(source)
    exported = isinstance(data.get("nodes"), list) or isinstance(data.get("pods"), list)
    if data.keys() <= _EXPORTED.keys() and (exported or "schedulerConfig" in data):
        for field, header in _EXPORTED.items():
            items = [data[field]] if isinstance(data.get(field), dict) else data.get(field)
            yield from unwrap(_with_list_kind(items, *header, source), source, warn, depth + 1)
    elif form := next((form for form in _KINDLESS if data.keys() >= {*form.fields}), None):
        yield _configuration(data, form, source)
    elif (catalog := aws_documents(data, source)) is not None:
        yield from catalog
    elif is_scenario(data):
        yield Document(data | {"kind": "Scenario"}, source)
    elif "metadata" in data or "spec" in data:
        raise InputError(f"{source}: {_object_name(data)} has no kind")
    else:
        raise NotKubernetesError(f"{source}: has no kind, and none of a scenario's fields")


def _object_name(data: dict[str, Any]) -> str:
    name = metadata(data).get("name")
    return f"the object {name}" if isinstance(name, str) else "an object"


def _unsupported_recording(source: str) -> InputError:
    form = "a file with one JSON object of time, type and object on each line"
    return InputError(f"{source}: recordings are supported only as {form}")


def _with_list_kind(items: Any, api_version: str, kind: str, source: str) -> list[Any]:
    """Give the kind of a typed list, such as a PodList, to those of its items that have none."""
    if not isinstance(items or [], list):
        raise InputError(f"{source}: {kind}List: items: expected a list")
    header = {"apiVersion": api_version, "kind": kind}
    return [
        item | header if kind and isinstance(item, dict) and not item.get("kind") else item
        for item in items or []
    ]


def _configuration(data: Any, form: KindlessConfiguration, source: str) -> Document:
    """Make a document of a tier's configuration, whose own format has no kind."""
    if not isinstance(data, dict):
        raise InputError(f"{source}: expected {' and '.join(form.fields)}")
    return Document({**data, **form.header}, source)


def _config_map(config_map: Document, warn: Warn) -> Iterator[Document]:
    """Yield a ConfigMap, and the configurations of schedulers and tiers that it holds.

    A map that holds a configuration without a kind yields only that configuration.
    """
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
                    held = _named(Document(value, source), metadata(config_map.data))
                    yield in_cluster(held, cluster)


def _named(document: Document, holder: dict[str, Any]) -> Document:
    """Name a configuration file, which has no metadata. `holder` is that of its ConfigMap."""
    name = _NAMES.get(document.group)
    if not name or metadata(document.data).get("name"):
        return document
    inherited = {key: holder[key] for key in ("name", "namespace", "uid") if holder.get(key)}
    meta = {"name": name} | inherited | metadata(document.data)
    return Document(document.data | {"metadata": meta}, document.source)
