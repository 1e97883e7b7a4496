"""Cuts an object down to the fields that the simulator's own types name, before it is saved.

The fields to keep are derived from those types, so nothing is saved unless something reads it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import inspect

from sim.inputs.documents.manifests import metadata, section
from sim.inputs.documents.patches import merged
from sim.inputs.files.strip_fields import APPLIED_FIELDS, strip_unread_fields
from sim.inputs.recordings.lines import HISTORY_CONDITIONS
from sim.live.kept_fields import (
    is_kept_annotation,
    is_kept_text,
    is_private,
    kept_arguments,
    kept_command,
    kept_flags,
)
from sim.objects.kinds.node import Node
from sim.objects.meta import ObjectMeta
from sim.objects.pods.podspec import Container, PodSpec
from sim.objects.pods.templates import INLINE_DISKS, PodManifest
from sim.objects.storage.kinds import PersistentVolumeClaim
from sim.tiers.dra.requests import Request, RequestOption
from sim.tiers.dra.slices import DeviceSpec
from sim.tiers.volcano.config import PluginOption

# A pruner takes a JSON value, and returns the part of it that is kept.
Pruner = Callable[[Any], Any]

_REVISION = "deployment.kubernetes.io/revision"


def pruned(data: dict[str, Any], api_version: str, kind: str, model: Any) -> dict[str, Any]:
    """Return what is saved of an object. `model` is the type that the simulator reads it as."""
    header, status = {"apiVersion": api_version, "kind": kind}, section(data, "status")
    stripped = strip_unread_fields(data | header)
    kept: dict[str, Any] = header | _struct_pruner(model)(
        stripped if model is PodManifest else data
    )
    meta = kept["metadata"]
    meta["resourceVersion"] = metadata(data).get("resourceVersion")
    if generation := metadata(data).get("generation"):
        meta["generation"] = generation
    if model is PodManifest:
        kept["status"] = _with_history(kept.get("status", {}), status)
    elif model is Node:
        kept.get("status", {}).pop("conditions", None)
        if unready := _conditions(status, lambda kind, holds: kind == "Ready" and not holds):
            kept["status"]["conditions"] = unready
    elif "template" in section(kept, "spec"):
        if kind == "Deployment":
            _add_commands(kept, data)
        # A workload's counts and revisions tell which of its pods have its present template.
        scalars = {k: v for k, v in status.items() if not isinstance(v, dict | list)}
        if progress := _prune_untyped(scalars):
            kept["status"] = progress | kept.get("status", {})
        if revision := section(data, "metadata", "annotations").get(_REVISION):
            # Revisions that differ only in what is dropped must still be told apart.
            annotated = {"metadata": {"annotations": {_REVISION: revision}}}
            kept = merged(kept, {"spec": {"template": annotated}})
    if APPLIED_FIELDS in stripped:
        kept[APPLIED_FIELDS] = _within(stripped[APPLIED_FIELDS], [kept])
    return kept


def pruned_configuration(data: dict[str, Any], model: Any) -> dict[str, Any]:
    """Return what is saved of a tier's configuration file."""
    return {key: value for key, value in _struct_pruner(model)(data).items() if key != "metadata"}


def _add_commands(kept: dict[str, Any], data: dict[str, Any]) -> None:
    """Give a pruned Deployment's containers what is kept of their commands."""
    pruned_ones, originals = (
        section(each, "spec", "template", "spec").get("containers") or () for each in (kept, data)
    )
    for container, original in zip(pruned_ones, originals, strict=False):
        if args := kept_command(original):
            container["args"] = args


def _with_history(kept: dict[str, Any], status: dict[str, Any]) -> dict[str, Any]:
    """Add what tells of a pod's binding, disruption and nomination to its pruned status."""
    history = _conditions(status, lambda kind, _: kind in HISTORY_CONDITIONS)
    others = [c for c in kept.get("conditions", ()) if c.get("type") not in HISTORY_CONDITIONS]
    fields = {"conditions": others + history, "nominatedNodeName": status.get("nominatedNodeName")}
    return kept | {key: value for key, value in fields.items() if value}


def _conditions(status: dict[str, Any], wanted: Callable[[str, bool], bool]) -> list[Any]:
    """Return the conditions that are wanted, given their type and truth, without their messages."""
    fields = ("type", "status", "reason", "lastTransitionTime")
    return [
        {key: condition[key] for key in fields if condition.get(key)}
        for condition in status.get("conditions") or ()
        if wanted(condition.get("type"), condition.get("status") == "True")
    ]


def _within(names: Any, saved: list[Any]) -> Any:
    """Cut the names of a manifest's fields down to those that any of the saved values has."""
    if isinstance(names, list):
        items = [item for each in saved if isinstance(each, list) for item in each]
        return [_within(each, items) for each in names]
    if not isinstance(names, dict):
        return names
    mappings = [each for each in saved if isinstance(each, dict)]
    found = {key: [each[key] for each in mappings if key in each] for key in names}
    return {key: _within(names[key], values) for key, values in found.items() if values}


@cache
def _struct_pruner(struct: Any) -> Pruner:
    """Make a pruner that keeps the fields of this struct type, and drops nulls."""
    fields = _field_pruners(struct)

    def prune(data: Any) -> Any:
        if not isinstance(data, dict):
            return _prune_untyped(data)
        kept = {k: fields[k](v) for k, v in data.items() if k in fields and v is not None}
        return kept | kept_flags(data) if struct is Container else kept

    return prune


def _field_pruners(struct: Any) -> dict[str, Pruner]:
    """Return a pruner for each field of a struct type that is kept, by its JSON name."""
    info = inspect.type_info(struct)
    assert isinstance(info, inspect.StructType)
    fields = {field.encode_name: _type_pruner(field.type) for field in info.fields}
    if struct is ObjectMeta:
        fields["annotations"] = _prune_annotations
    elif struct is PodManifest:
        fields["spec"] = _struct_pruner(PodSpec)
    elif struct is PodSpec:
        fields |= {"volumes": _volumes_pruner(fields["volumes"]), "restartPolicy": _keep_whole}
    elif struct is Container:
        fields["name"] = _keep_whole
    elif struct is Request:  # In v1beta1, a request holds these fields itself.
        fields |= _field_pruners(RequestOption)
    elif struct is DeviceSpec:  # In v1beta1, a device's fields are under `basic`.
        fields["basic"] = lambda basic: _struct_pruner(DeviceSpec)(basic)
    elif struct is PluginOption:
        fields["arguments"] = kept_arguments
    return fields


def _type_pruner(info: inspect.Type) -> Pruner:
    match info:
        case inspect.StructType(cls=struct):
            return lambda data: _struct_pruner(struct)(data)
        case inspect.UnionType(types=types):
            compound = inspect.StructType | inspect.CollectionType | inspect.DictType
            return next((_type_pruner(t) for t in types if isinstance(t, compound)), _keep_whole)
        case inspect.Metadata(type=inner):
            return _type_pruner(inner)
        case inspect.CollectionType(item_type=inner):
            prune = _type_pruner(inner)
            return lambda data: [prune(each) for each in data] if type(data) is list else data
        case inspect.AnyType():
            return _prune_keeping_presence
        case inspect.DictType(value_type=inspect.AnyType()):
            return _prune_untyped
        case inspect.DictType(value_type=inner):
            prune = _type_pruner(inner)
            return lambda data: {key: prune(each) for key, each in data.items()}
    return _keep_whole


def _prune_keeping_presence(data: Any) -> Any:
    """Prune an untyped field, and leave True if nothing remains of a value that was set.

    Such a field is read only to warn of it, so it must not come to look unset.
    """
    if kept := _prune_untyped(data):
        return kept
    return True if data else data


def _keep_whole(value: Any) -> Any:
    return value


def _prune_annotations(given: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in given.items() if is_kept_annotation(key)}


def _volumes_pruner(prune_by_type: Pruner) -> Pruner:
    def prune(volumes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # An inline disk keeps only its type, for the warning that it is not modelled.
        pairs = zip(prune_by_type(volumes), volumes, strict=True)
        pruned_volumes = [
            volume | {key: {} for key in INLINE_DISKS.intersection(original)}
            for volume, original in pairs
        ]
        return [volume for volume in pruned_volumes if volume.keys() - {"name"}]

    return prune


@cache
def _familiar_fields() -> dict[str, tuple[type, Pruner]]:
    """Return the JSON type and the pruner of each field that operators borrow from Kubernetes."""
    of_pod, meta = _field_pruners(PodSpec), _struct_pruner(ObjectMeta)
    claim = _struct_pruner(PersistentVolumeClaim)

    def spread_rules(rules: list[Any]) -> list[Any]:  # An operator may add fields to each.
        typed = of_pod["topologySpreadConstraints"](rules)
        return [_prune_untyped(rule) | kept for rule, kept in zip(rules, typed, strict=True)]

    lists = ("containers", "initContainers", "tolerations", "volumes")
    whole = (
        "admission",
        "clusterSelector",
        "labels",
        "nodeSelector",
        "selector",
        "topologyRequest",
        "requests",
        "limits",
    )
    return {
        **{name: (list, of_pod[name]) for name in lists},
        **dict.fromkeys(whole, (dict, _keep_whole)),
        "affinity": (dict, of_pod["affinity"]),
        "annotations": (dict, _prune_annotations),
        "metadata": (dict, meta),
        "sidecars": (list, of_pod["containers"]),
        "topologySpreadConstraints": (list, spread_rules),
        "volumeClaimTemplate": (dict, claim),
        "volumeClaimTemplates": (list, lambda claims: list(map(claim, claims))),
    }


def _has_form(value: Any, form: type | None) -> bool:
    """Tell whether a value is a mapping, or a list of mappings, as `form` asks."""
    if isinstance(value, list):
        return form is list and all(isinstance(each, dict) for each in value)
    return form is dict and isinstance(value, dict)


def _prune_untyped(data: Any) -> Any:
    """Keep the structure, numbers, flags and familiar fields of data that has no type.

    Text may be private, so most of it is dropped.
    """
    if isinstance(data, list):
        return [_prune_untyped(each) for each in data if not isinstance(each, str)]
    if not isinstance(data, dict):
        return None if isinstance(data, str) else data
    # This is a pod's spec, or an operator's that has some of a pod's fields among its own.
    has_containers = isinstance(data.get("containers"), list)
    kept = _struct_pruner(PodSpec)(data) if has_containers else {}
    for key, value in data.items():
        form, prune = _familiar_fields().get(key, (None, _prune_untyped))
        if _has_form(value, form):
            kept[key] = prune(value)
        elif key in kept or is_private(str(key)):
            continue
        elif not isinstance(value, str):
            kept[key] = _prune_untyped(value)
        elif is_kept_text(str(key), value):
            kept[key] = value
    return kept
