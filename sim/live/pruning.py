"""What is kept of an object: the fields that the simulator's own types name, and no others."""

from __future__ import annotations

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
from sim.tiers.dra.requests import Option, Request
from sim.tiers.dra.slices import DeviceSpec
from sim.tiers.registry import TIERS

Keep = Callable[[Any], Any]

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
_ANNOTATION_FAMILIES = ("schedsim.io/", *(key for key in _ANNOTATIONS if key.endswith("/")))
_REVISION = "deployment.kubernetes.io/revision"
# Where the simulator has no type, as in operators' jobs, these are the only texts that are kept.
_TEXTS = frozenset(
    "apiVersion groupName jobDeploymentStatus kind lastTransitionTime managedBy name path phase "  # noqa: SIM905
    "priorityClass priorityClassName queueName startupPolicyOrder status submissionMode "
    "type".split()
)
_KEPT_WHOLE = frozenset({"admission", "clusterSelector", "topologyRequest"})
_NEVER_ENTERED = frozenset(
    {"data", "stringData", "binaryData", "env", "envFrom", "args", "command"}
)


def pruned(data: dict[str, Any], api_version: str, kind: str, model: Any) -> dict[str, Any]:
    """`model` is the type that the simulator reads this kind as."""
    kept = {"apiVersion": api_version, "kind": kind} | _keeper(model)(data)
    kept["metadata"]["resourceVersion"] = metadata(data).get("resourceVersion")
    status = section(data, "status")
    if model is PodManifest:
        kept["status"] = kept.get("status", {}) | _pod_history(status)
    elif kind in ("StatefulSet", "DaemonSet") and "observedGeneration" in status:
        kept["status"]["observedGeneration"] = status["observedGeneration"]
    elif revision := section(data, "metadata", "annotations").get(_REVISION):
        # Revisions that differ only in what is dropped must still be told apart.
        own = {"metadata": {"annotations": {_REVISION: revision}}}
        kept = merged(kept, {"spec": {"template": own}} if "template" in kept["spec"] else {})
    return kept


def _pod_history(status: dict[str, Any]) -> dict[str, Any]:
    conditions = [
        {key: each[key] for key in ("type", "status", "lastTransitionTime") if each.get(key)}
        for each in status.get("conditions") or ()
        if each.get("type") in ("PodScheduled", "DisruptionTarget")
    ]
    found = {"conditions": conditions, "nominatedNodeName": status.get("nominatedNodeName")}
    return {key: value for key, value in found.items() if value}


@cache
def _keeper(struct: Any) -> Keep:
    fields = _fields(struct)

    def keep(data: Any) -> Any:
        if not isinstance(data, dict):
            return _untyped(data)
        return {k: fields[k](v) for k, v in data.items() if k in fields and v is not None}

    return keep


def _fields(struct: Any) -> dict[str, Keep]:
    info = inspect.type_info(struct)
    assert isinstance(info, inspect.StructType)
    fields = {field.encode_name: _by_type(field.type) for field in info.fields}
    if struct is ObjectMeta:
        fields["annotations"] = _annotations
    elif struct is PodManifest:
        fields["spec"] = _keeper(PodSpec)
    elif struct is PodSpec:
        fields |= {"volumes": _volumes(fields["volumes"]), "restartPolicy": _whole}
    elif struct is Container:
        fields["name"] = _whole
    elif struct is Request:  # as v1beta1 spells it
        fields |= _fields(Option)
    elif struct is DeviceSpec:  # likewise
        fields["basic"] = lambda basic: _keeper(DeviceSpec)(basic)
    return fields


def _by_type(info: inspect.Type) -> Keep:
    match info:
        case inspect.StructType(cls=struct):
            return lambda data: _keeper(struct)(data)
        case inspect.UnionType(types=types):
            compound = inspect.StructType | inspect.CollectionType | inspect.DictType
            return next((_by_type(t) for t in types if isinstance(t, compound)), _whole)
        case inspect.Metadata(type=inner):
            return _by_type(inner)
        case inspect.CollectionType(item_type=inner):
            keep = _by_type(inner)
            return lambda data: [keep(each) for each in data] if type(data) is list else data
        case inspect.AnyType():
            return _emptied_to_true
        case inspect.DictType(value_type=inspect.AnyType()):
            return _untyped
        case inspect.DictType(value_type=inner):
            keep = _by_type(inner)
            return lambda data: {key: keep(each) for key, each in data.items()}
    return _whole


def _emptied_to_true(data: Any) -> Any:
    """A field that is read only to be warned of must not come to look unset."""
    return _untyped(data) or (data and True)


def _whole(value: Any) -> Any:
    return value


def _annotations(given: dict[str, str]) -> dict[str, str]:
    return {
        key: text
        for key, text in given.items()
        if key in _ANNOTATIONS or key.startswith(_ANNOTATION_FAMILIES)
    }


def _volumes(keep: Keep) -> Keep:
    def kept(volumes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # An inline disk keeps only its type, for the warning that it is not modelled.
        pairs = zip(keep(volumes), volumes, strict=True)
        found = [own | {key: {} for key in INLINE_DISKS.intersection(all_)} for own, all_ in pairs]
        return [each for each in found if each.keys() - {"name"}]

    return kept


def _untyped(data: Any) -> Any:
    """Structure, numbers, flags and pod templates."""
    if isinstance(data, list):
        return [_untyped(each) for each in data if not isinstance(each, str)]
    if not isinstance(data, dict):
        return None if isinstance(data, str) else data
    if isinstance(data.get("containers"), list):
        return _keeper(PodSpec)(data)
    kept = {}
    for key, value in data.items():
        if key == "metadata":
            kept[key] = _keeper(ObjectMeta)(value)
        elif key in _KEPT_WHOLE or (key in _TEXTS and isinstance(value, str)):
            kept[key] = value
        elif key not in _NEVER_ENTERED and not isinstance(value, str):
            kept[key] = _untyped(value)
    return kept
