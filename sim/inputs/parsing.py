"""A YAML or JSON file as plain values, without what a dump holds and scheduling never reads."""

from __future__ import annotations

import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from sim.inputs.files import File
from sim.inputs.limits import MAX_DEPTH
from sim.inputs.notes import Warn
from sim.inputs.yaml_text import check_depth, parse_yaml, too_deep
from sim.objects.errors import InputError

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_LOG_START, _LOG_END = "==== START logs for ", "==== END logs for "
_SPACE = re.compile(r"\s*")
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
_MOST_SHARED = 50_000


@contextmanager
def uncollected() -> Iterator[None]:
    """The collector would scan millions of new objects, over and over, in vain."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@uncollected()
def parse(file: File, warn: Warn) -> list[Any]:
    """The values at the top of the file."""
    if not file.data or file.data.isspace():
        warn("is empty", file.source)
    try:
        starts_as_json = _JSON_START.match(file.data)
        if starts_as_json and (listed := _one_list(file)):
            return listed
        text = _without_logs(file.text())
        if starts_as_json and "\n---" not in text:  # only YAML separates documents so
            return _json_values(text, file.source)
        return [slim(each) for each in parse_yaml(text, file.source, warn)]
    except RecursionError:
        raise too_deep(file.source) from None


class _List(msgspec.Struct, rename="camel"):
    kind: str
    items: list[msgspec.Raw]
    api_version: str = ""


def _one_list(file: File) -> list[Any] | None:
    """Read a file that is one JSON list item by item, so that it is never in memory whole."""
    try:
        whole = msgspec.json.decode(file.data, type=_List)
        if not whole.kind.endswith("List"):
            return None
        items = []
        seen: dict[bytes, Any] = {}
        for raw in whole.items:
            text = bytes(raw)
            items.append(slim(msgspec.json.decode(text), whole.kind.removesuffix("List")))
            if text.count(b"{") + text.count(b"[") > MAX_DEPTH:
                check_depth(items[-1], file.source)
            _share_parts(items[-1], seen)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # the general reader takes it, or names the line that is wrong
    return [{"kind": whole.kind, "apiVersion": whole.api_version, "items": items}]


def _share_parts(item: Any, seen: dict[bytes, Any]) -> None:
    """Replicas repeat their labels, containers and so on: keep one copy of each."""
    if len(seen) > _MOST_SHARED:
        seen.clear()
    for part in item.values() if isinstance(item, dict) else ():
        for field, value in part.items() if isinstance(part, dict) else ():
            if type(value) is dict or type(value) is list:
                part[field] = seen.setdefault(msgspec.json.encode(value), value)


def _json_values(text: str, source: str) -> list[Any]:
    decoder, values, position = json.JSONDecoder(), [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
            raise InputError(f"{source}: line {error.lineno}: not valid JSON: {problem}") from None
        except ValueError:
            raise InputError(f"{source}: not valid JSON: a number is too long") from None
        values.append(slim(value))
        check_depth(values[-1], source)
    return values


def _without_logs(text: str) -> str:
    """Blank the logs that `kubectl cluster-info dump` puts among its lists."""
    kept, position = [], 0
    while (start := text.find("\n" + _LOG_START, position)) >= 0:
        # A log need not end with a newline, so its closing mark may not start a line.
        end = text.find(_LOG_END, start)
        end = text.find("\n", end) if end >= 0 else -1
        end = len(text) if end < 0 else end
        kept += [text[position:start], "\n" * text.count("\n", start, end)]
        position = end
    return "".join([*kept, text[position:]])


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
