"""Cuts an object down to the fields that the simulator's own types name, before it is saved.

The fields to keep are derived from those types, so nothing is saved unless something reads it.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import inspect

from sim.inputs.documents.manifests import metadata, section
from sim.inputs.documents.patches import merged
from sim.objects.meta import ObjectMeta
from sim.objects.pods.podspec import Container, PodSpec
from sim.objects.pods.templates import INLINE_DISKS, PodManifest
from sim.objects.storage.kinds import BIND_COMPLETED, SELECTED_NODE
from sim.objects.validation.unmodelled import EXCLUSIVE_TOPOLOGY, NAMESPACE_RULES
from sim.tiers.dra.requests import Request, RequestOption
from sim.tiers.dra.slices import DeviceSpec
from sim.tiers.registry import TIERS
from sim.tiers.volcano.config import PluginOption

# A pruner takes a JSON value, and returns the part of it that is kept.
Pruner = Callable[[Any], Any]

_ANNOTATIONS = frozenset(
    {
        BIND_COMPLETED,
        SELECTED_NODE,
        *EXCLUSIVE_TOPOLOGY,
        *NAMESPACE_RULES,
        *(key for tier in TIERS for key in tier.annotations),
        "batch.kubernetes.io/job-completion-index",
        "controller.kubernetes.io/pod-deletion-cost",
        "kubernetes.io/config.mirror",
        "storageclass.kubernetes.io/is-default-class",
        "volume.beta.kubernetes.io/storage-class",
    }
)
_ANNOTATION_PREFIXES = ("schedsim.io/", *(key for key in _ANNOTATIONS if key.endswith("/")))
_REVISION = "deployment.kubernetes.io/revision"
# Where the simulator has no type, as in operators' jobs, these are the only texts that are kept.
_KEPT_TEXT_FIELDS = frozenset(
    "apiVersion groupName jobDeploymentStatus kind lastTransitionTime managedBy name path phase "  # noqa: SIM905
    "priorityClass priorityClassName queueName startupPolicyOrder status submissionMode "
    "type".split()
)
_KEPT_WHOLE = frozenset({"admission", "clusterSelector", "topologyRequest"})
_DROPPED_WHOLE = frozenset(
    {"data", "stringData", "binaryData", "env", "envFrom", "args", "command"}
)
_PRIVATE = re.compile("password|secret|token|credential", re.IGNORECASE)
_NUMBER_OR_SWITCH = re.compile(r"-?[\d.]+|true|false", re.IGNORECASE)


def pruned(data: dict[str, Any], api_version: str, kind: str, model: Any) -> dict[str, Any]:
    """Return what is saved of an object. `model` is the type that the simulator reads it as."""
    kept: dict[str, Any] = {"apiVersion": api_version, "kind": kind} | _struct_pruner(model)(data)
    kept["metadata"]["resourceVersion"] = metadata(data).get("resourceVersion")
    status = section(data, "status")
    revision = section(data, "metadata", "annotations").get(_REVISION)
    if model is PodManifest:
        kept["status"] = kept.get("status", {}) | _pod_history(status)
    elif kind in ("StatefulSet", "DaemonSet") and "observedGeneration" in status:
        kept["status"]["observedGeneration"] = status["observedGeneration"]
    elif revision and "template" in kept["spec"]:
        # Revisions that differ only in what is dropped must still be told apart.
        annotated = {"metadata": {"annotations": {_REVISION: revision}}}
        kept = merged(kept, {"spec": {"template": annotated}})
    return kept


def pruned_configuration(data: dict[str, Any], model: Any) -> dict[str, Any]:
    """Return what is saved of a tier's configuration file."""
    return {key: value for key, value in _struct_pruner(model)(data).items() if key != "metadata"}


def _pod_history(status: dict[str, Any]) -> dict[str, Any]:
    """Return the parts of a pod's status that tell of its binding, disruption and nomination."""
    conditions = [
        {
            key: condition[key]
            for key in ("type", "status", "lastTransitionTime")
            if condition.get(key)
        }
        for condition in status.get("conditions") or ()
        if condition.get("type") in ("PodScheduled", "DisruptionTarget")
    ]
    fields = {"conditions": conditions, "nominatedNodeName": status.get("nominatedNodeName")}
    return {key: value for key, value in fields.items() if value}


@cache
def _struct_pruner(struct: Any) -> Pruner:
    """Make a pruner that keeps the fields of this struct type, and drops nulls."""
    fields = _field_pruners(struct)

    def prune(data: Any) -> Any:
        if not isinstance(data, dict):
            return _prune_untyped(data)
        return {k: fields[k](v) for k, v in data.items() if k in fields and v is not None}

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
        fields["arguments"] = _prune_arguments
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
    return {
        key: text
        for key, text in given.items()
        if key in _ANNOTATIONS or key.startswith(_ANNOTATION_PREFIXES)
    }


def _prune_arguments(given: Any) -> Any:
    """Keep a Volcano plugin's numbers, switches and lists of resources, and the others' names."""
    if not isinstance(given, dict):
        return None

    def is_kept(key: str, value: Any) -> bool:
        plain = key.endswith(".resources") or _NUMBER_OR_SWITCH.fullmatch(str(value))
        return bool(plain) and not _PRIVATE.search(key)

    return {key: value if is_kept(str(key), value) else "" for key, value in given.items()}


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


def _prune_untyped(data: Any) -> Any:
    """Keep only the structure, numbers, flags and pod templates of data that has no type.

    Text may be private, so it is dropped unless its field is listed above.
    """
    if isinstance(data, list):
        return [_prune_untyped(each) for each in data if not isinstance(each, str)]
    if not isinstance(data, dict):
        return None if isinstance(data, str) else data
    if isinstance(data.get("containers"), list):
        return _struct_pruner(PodSpec)(data)
    kept = {}
    for key, value in data.items():
        if _PRIVATE.search(str(key)):  # Even a number can be a password.
            continue
        if key == "metadata":
            kept[key] = _struct_pruner(ObjectMeta)(value)
        elif key in _KEPT_WHOLE or (key in _KEPT_TEXT_FIELDS and isinstance(value, str)):
            kept[key] = value
        elif key not in _DROPPED_WHOLE and not isinstance(value, str):
            kept[key] = _prune_untyped(value)
    return kept
