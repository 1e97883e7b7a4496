"""Drops the fields of a dumped object that scheduling never reads."""

from __future__ import annotations

import contextlib
from typing import Any

import msgspec

from sim.engine.api.kinds import kind_of
from sim.inputs.files.pod_status import stripped_status
from sim.objects.decoding import Document
from sim.objects.kinds.operators.replicated import DUMPED_SPEC, OperatorWorkload

# A workload has the names of the fields that its last manifest set under this key.
APPLIED_FIELDS = "schedsim.io/applied-fields"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_UNREAD_IN_CONTAINERS = frozenset(
    "args command env envFrom imagePullPolicy lifecycle livenessProbe securityContext "  # noqa: SIM905
    "terminationMessagePath terminationMessagePolicy volumeMounts".split()
)
_UNREAD_IN_PROBES = frozenset({"exec", "grpc", "httpGet", "tcpSocket"})
APPLIED_KINDS = ("CronJob", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
_UNREAD_VOLUMES = frozenset({"configMap", "downwardAPI", "projected", "secret"})
# These identify the items of a list, and hold nothing private.
_ITEM_KEYS = frozenset({"name", "containerPort", "mountPath", "topologyKey"})


def strip_unread_fields(data: Any, kind: str = "") -> Any:
    """Return a copy of an object, or of a list of objects, without the fields that are not read.

    A dump shrinks to a quarter of its size, and secrets go no further than this. `kind` is for
    the items of a typed list, which need not state their own.
    """
    if isinstance(data, list):
        return [strip_unread_fields(item) if isinstance(item, dict) else item for item in data]
    if not isinstance(data, dict):
        return data
    kind = str(data.get("kind") or kind)
    if kind.endswith("List") and isinstance(data.get("items"), list):
        return data | {
            "items": [
                strip_unread_fields(item, kind.removesuffix("List")) for item in data["items"]
            ]
        }
    kept = _without(data, frozenset({"data", "stringData"} if kind == "Secret" else ()))
    if kind and isinstance(data.get("metadata"), dict):
        meta = kept["metadata"] = _without(data["metadata"], frozenset({"managedFields"}))
        if "annotations" in meta:
            if kind in APPLIED_KINDS and isinstance(meta["annotations"], dict):
                with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
                    manifest = msgspec.json.decode(meta["annotations"][_LAST_APPLIED])
                    kept[APPLIED_FIELDS] = _without_values(manifest)
            meta["annotations"] = _without(meta["annotations"], frozenset({_LAST_APPLIED}))
    if kind == "Pod" and isinstance(data.get("spec"), dict):
        kept["spec"] = _strip_pod_spec(data["spec"])
        if "status" in data:
            kept["status"] = stripped_status(data["status"], data["spec"])
    spec, status = data.get("spec"), data.get("status")
    has_revisions = kind in ("StatefulSet", "DaemonSet") and isinstance(spec, dict)
    if has_revisions and isinstance(status, dict) and status.get("observedGeneration"):
        # Their pods do not say which template they were made from. Without this copy, a later patch
        # to the template would go unnoticed.
        kept["status"] = status | {"dumpedTemplate": data["spec"].get("template")}
    if _may_be_of_operator(data, kind):
        # The same goes for the workloads that an operator has made of its object.
        known = kept["status"] if isinstance(kept.get("status"), dict) else {}
        kept["status"] = known | {DUMPED_SPEC: spec}
    return kept


def _may_be_of_operator(data: dict[str, Any], kind: str) -> bool:
    """Tell whether this is a dumped object of a custom kind that may keep replicas."""
    if "." not in str(data.get("apiVersion", "")) or not isinstance(data.get("spec"), dict):
        return False
    meta, known = data.get("metadata"), kind_of(Document(data | {"kind": kind}, ""))
    dumped = isinstance(meta, dict) and bool(meta.get("uid") or meta.get("creationTimestamp"))
    return dumped and (known is None or issubclass(known, OperatorWorkload))


def _strip_pod_spec(original: dict[str, Any]) -> dict[str, Any]:
    spec = dict(original)
    for field in ("containers", "initContainers"):
        if isinstance(spec.get(field), list):
            spec[field] = [_strip_container(container) for container in spec[field]]
    if isinstance(spec.get("volumes"), list):
        spec["volumes"] = [
            volume
            for volume in spec["volumes"]
            if not isinstance(volume, dict) or _UNREAD_VOLUMES.isdisjoint(volume)
        ]
    return spec


def _strip_container(original: Any) -> Any:
    container = _without(original, _UNREAD_IN_CONTAINERS)
    for probe in ("readinessProbe", "startupProbe") if isinstance(container, dict) else ():
        if probe in container:
            container[probe] = _without(container[probe], _UNREAD_IN_PROBES)
    return container


def _without_values(data: Any, key: str = "") -> Any:
    """Keep only the names of a manifest's fields, and what identifies the items of its lists."""
    if isinstance(data, dict):
        return {name: _without_values(value, name) for name, value in data.items()}
    if isinstance(data, list):
        return [_without_values(item) for item in data]
    return data if key in _ITEM_KEYS else None


def _without(data: Any, keys: frozenset[str]) -> Any:
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if key not in keys}
