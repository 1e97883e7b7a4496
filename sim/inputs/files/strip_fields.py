"""Dropping what a dump holds and scheduling never reads."""

from __future__ import annotations

from typing import Any

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_UNREAD_IN_CONTAINERS = frozenset(
    "args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe "  # noqa: SIM905
    "securityContext startupProbe terminationMessagePath terminationMessagePolicy "
    "volumeMounts".split()
)
_UNREAD_VOLUMES = frozenset({"configMap", "downwardAPI", "emptyDir", "projected", "secret"})
_UNREAD_IN_STATUS = frozenset(
    "conditions containerStatuses hostIP hostIPs initContainerStatuses podIP podIPs".split()  # noqa: SIM905
)


def slim(data: Any, kind: str = "") -> Any:
    """A dump shrinks to a quarter, and secrets go no further than this."""
    if not isinstance(data, dict):
        return data
    kind = str(data.get("kind") or kind)
    if kind.endswith("List") and isinstance(data.get("items"), list):
        return data | {"items": [slim(item, kind.removesuffix("List")) for item in data["items"]]}
    kept = _without(data, frozenset({"data", "stringData"} if kind == "Secret" else ()))
    if kind and isinstance(data.get("metadata"), dict):
        meta = kept["metadata"] = _without(data["metadata"], frozenset({"managedFields"}))
        if "annotations" in meta:
            meta["annotations"] = _without(meta["annotations"], frozenset({_LAST_APPLIED}))
    if kind == "Pod" and isinstance(data.get("spec"), dict):
        kept["spec"] = _slim_pod_spec(data["spec"])
        if "status" in data:
            kept["status"] = _without(data["status"], _UNREAD_IN_STATUS)
    spec, status = data.get("spec"), data.get("status")
    revised = kind in ("StatefulSet", "DaemonSet") and isinstance(spec, dict)
    if revised and isinstance(status, dict) and status.get("observedGeneration"):
        # Their pods do not tell what they were made from, so a patch would go unnoticed.
        kept["status"] = status | {"dumpedTemplate": data["spec"].get("template")}
    return kept


def _slim_pod_spec(whole: dict[str, Any]) -> dict[str, Any]:
    spec = dict(whole)
    for field in ("containers", "initContainers"):
        if isinstance(spec.get(field), list):
            spec[field] = [_without(each, _UNREAD_IN_CONTAINERS) for each in spec[field]]
    if isinstance(spec.get("volumes"), list):
        spec["volumes"] = [
            each
            for each in spec["volumes"]
            if not isinstance(each, dict) or _UNREAD_VOLUMES.isdisjoint(each)
        ]
    return spec


def _without(data: Any, keys: frozenset[str]) -> Any:
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if key not in keys}
