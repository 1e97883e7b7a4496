"""Cuts a dumped pod's status down to what is read, which for a healthy pod is next to nothing."""

from __future__ import annotations

from typing import Any

_UNREAD = frozenset({"conditions", "hostIP", "hostIPs", "podIP", "podIPs"})
_CONTAINERS_OF = {"containerStatuses": "containers", "initContainerStatuses": "initContainers"}


def stripped_status(status: Any, spec: dict[str, Any]) -> Any:
    """Keep only the conditions that tell of trouble, and the containers that are being resized.

    Of a pod that succeeded, keep when its containers ended, which tells its Job's run time.
    """
    if not isinstance(status, dict):
        return status
    kept = {k: v for k, v in status.items() if k not in _UNREAD and k not in _CONTAINERS_OF}
    if not spec.get("resources"):
        kept.pop("resources", None)
        kept.pop("allocatedResources", None)
    conditions = [c for c in _mappings(status.get("conditions")) if _is_read(c, status)]
    if conditions:
        kept["conditions"] = [_only(each, "type", "status", "reason") for each in conditions]
    for field, containers in _CONTAINERS_OF.items():
        resized = [
            _only(each, "name", "resources", "allocatedResources")
            for each in _mappings(status.get(field))
            if _is_resized(each, spec.get(containers))
        ]
        if resized:
            kept[field] = resized
    if status.get("phase") == "Succeeded":
        kept["containerStatuses"] = list(map(_end, _mappings(status.get("containerStatuses"))))
    return kept


def _end(container: dict[str, Any]) -> dict[str, Any]:
    state = container.get("state")
    ended = state.get("terminated") if isinstance(state, dict) else None
    return {"state": {"terminated": _only(ended, "finishedAt")}} if isinstance(ended, dict) else {}


def _is_read(condition: dict[str, Any], status: dict[str, Any]) -> bool:
    if condition.get("type") == "Ready":
        return str(condition.get("status")) != "True" or status.get("phase") == "Pending"
    return condition.get("type") in ("PodResizePending", "DisruptionTarget")


def _is_resized(status: dict[str, Any], containers: Any) -> bool:
    """Tell whether a container's status has other requests than its spec."""
    if "resources" not in status:
        return False
    for container in _mappings(containers):
        if container.get("name") == status.get("name"):
            asked = _requests(container)
            return [_requests(status), status.get("allocatedResources", asked)] != [asked, asked]
    return False


def _requests(holder: dict[str, Any]) -> Any:
    resources = holder.get("resources")
    return resources.get("requests") if isinstance(resources, dict) else None


def _mappings(items: Any) -> list[dict[str, Any]]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def _only(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: data[key] for key in keys if key in data}
