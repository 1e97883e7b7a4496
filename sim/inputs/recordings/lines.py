"""Reads the lines of a recording as changes to objects, on a clock that starts at 0."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from sim.engine.limits import MAX_DEPTH
from sim.engine.observed import Usage
from sim.inputs.documents.manifests import is_core, metadata, name_of, namespace_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.documents.unwrapping import unwrap
from sim.inputs.files.contents import File
from sim.inputs.files.interning import Interner
from sim.inputs.files.strip_fields import strip_unread_fields
from sim.inputs.files.yaml_text import check_depth, too_deep
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError, Remark
from sim.objects.meta import RECORDED
from sim.objects.values.duration import LONGEST, SECOND, Timestamp
from sim.util.garbage_collection import no_collections

FORMAT = 1  # `record` needs no more than this one.
HEADER = {"apiVersion": "schedsim.io/v1", "kind": "Recording", "metadata": {"name": "recording"}}
# Format 2 adds these: a header that says that the file was imported, and objects with real use.
IMPORTED = {"format": 2, "imported": True}
USAGE = {"apiVersion": "schedsim.io/v1", "kind": "Usage"}
ENDS_HERE = "endsHere"  # If a header has this field, the lines with later times do not count.
ADDED, MODIFIED, DELETED = "ADDED", "MODIFIED", "DELETED"
# kube-scheduler-simulator's recorder spells them its own way.
_TYPES = {"Add": ADDED, "Update": MODIFIED, "Delete": DELETED}
_TYPES |= {each: each for each in _TYPES.values()}
# These conditions tell when a pod was bound, and whether it was disrupted.
HISTORY_CONDITIONS = ("PodScheduled", "DisruptionTarget")
_LATEST = 4 * 10**9  # This is in seconds. A Unix time in milliseconds is far beyond it.

Identity = tuple[str, str, str, str]  # An identity holds a group, a kind, a namespace and a name.


class Change(NamedTuple):
    """One watch event: an object that was added, modified or deleted."""

    time: int
    type: str
    document: Document

    @property
    def identity(self) -> Identity:
        document = self.document
        return document.group, document.kind, namespace_of(document), name_of(document)

    @property
    def of_pod(self) -> bool:
        return is_core(self.document, "Pod")


@dataclass(frozen=True)
class Recording:
    """All the changes in a recording, in order of time."""

    source: str
    changes: list[Change]  # The objects that were there at the start have time 0.
    length: int
    origin: int | None  # This is time 0 in nanoseconds since 1970, if the lines have dates.
    by_schedsim: bool  # This is true if `schedsim record` wrote the file.
    imported: bool = False  # It was made from metrics, so its times and objects are not exact.
    usage: Mapping[str, Usage] = field(default_factory=dict)  # The keys name workloads.


def is_recording(file: File) -> bool:
    """Tell by its first line whether a file is a recording."""
    head = file.data[: 2**22].lstrip()
    try:
        first = msgspec.json.decode(head.partition(b"\n")[0], type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return False
    return {"type", "object"} <= first.keys() or {"event", "resource"} <= first.keys()


@no_collections()
def read_recording(file: File, warn: Warn) -> Recording:
    """Read a recording. Raise InputError for a bad line, unless it is a torn last one."""
    changes, dated, interner = [], set(), Interner(deep=True)
    usage = {}
    for where, line in _json_lines(file, warn):
        if (data := section(line, "object")).get(
            "kind"
        ) == "Usage" and USAGE.items() <= data.items():
            usage[str(metadata(data).get("name"))] = decode(data, Usage, where, "object")
        elif line.get("type") != "BOOKMARK":
            changes.append(_change(line, file.source, where, interner))
            dated.add(changes[-1].time > LONGEST // 10)
            if len(dated) > 1:
                raise InputError(f"{where}: time: seconds from 0 and dates cannot be mixed")
    changes.sort(key=lambda change: change.time)
    first, last = (changes[0].time, changes[-1].time) if changes else (0, 0)
    headers = [change for change in changes if _is_header(change.document)]
    for header in headers:
        _check_header(header.document.data, file.source, warn)
        if header.document.data.get(ENDS_HERE):
            last = min(last, header.time)
    changes = [
        unwrapped
        for change in changes
        if change.time <= last and not _is_header(change.document)
        for unwrapped in _unwrapped(change, warn)
    ]
    origin = first if True in dated else None
    initial = set() if headers else _initial_listing(changes, origin)
    changes = [
        Change(0 if index in initial else time - first, verb, document)
        for index, (time, verb, document) in enumerate(changes)
    ]
    changes.sort(key=lambda change: change.time)
    imported = any(header.document.data.get("imported") for header in headers)
    return Recording(file.source, changes, last - first, origin, bool(headers), imported, usage)


def parse_timestamp(text: Any) -> int | None:
    """Return a Kubernetes timestamp in nanoseconds since 1970, or None if it is not one."""
    try:
        return int(Timestamp.parse(text))
    except (ValueError, OverflowError):
        return None


def _json_lines(file: File, warn: Warn) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the place and the value of each line that is not blank."""
    stream = io.BytesIO(file.data)
    for number, text in enumerate(stream, 1):
        text, where = text.strip(), f"{file.source}: line {number}"
        if not text:
            continue
        try:
            line = msgspec.json.decode(text)
        except RecursionError:
            raise too_deep(where) from None
        except msgspec.DecodeError:
            if stream.read().strip(b"\0 \t\r\n"):
                raise InputError(f"{where}: not valid JSON") from None
            warn(Remark("the last line is cut short, and is left out"), where)
            return
        if not isinstance(line, dict):
            raise InputError(f"{where}: expected time, type and object")
        if text.count(b"{") + text.count(b"[") > MAX_DEPTH:
            check_depth(line, where)
        yield where, line


def _change(line: dict[str, Any], source: str, where: str, interner: Interner) -> Change:
    """Read one line, in this project's spelling or in kube-scheduler-simulator's."""
    type_field, object_field = ("event", "resource") if "resource" in line else ("type", "object")
    given_type, data = line.get(type_field), line.get(object_field)
    if not isinstance(given_type, str) or given_type not in _TYPES:
        known = "Add, Update or Delete" if type_field == "event" else "ADDED, MODIFIED or DELETED"
        raise InputError(f"{where}: {type_field}: expected {known}")
    if not isinstance(data, dict) or not data.get("kind") or not isinstance(data["kind"], str):
        raise InputError(f"{where}: {object_field}: expected a Kubernetes object with a kind")
    if not metadata(data).get("name") or not isinstance(metadata(data)["name"], str):
        raise InputError(f"{where}: {object_field}.metadata.name: is missing")
    kept = strip_unread_fields(data)
    if history := _conditions(data):
        others = as_list(kept["status"].get("conditions"))
        others = [
            c for c in others if isinstance(c, dict) and c.get("type") not in HISTORY_CONDITIONS
        ]
        kept["status"] = kept["status"] | {"conditions": others + history}
    for name, part in kept.items():
        if name == "metadata":
            # The resource version makes the metadata as a whole differ from line to line.
            interner.intern_fields(part)
        else:
            kept[name] = interner.intern(part)
    document = Document(kept, source)
    return Change(_time(line.get("time"), where), _TYPES[given_type], document)


def _unwrapped(change: Change, warn: Warn) -> list[Change]:
    """Turn a change to a ConfigMap into changes to the configurations that it holds."""
    document = change.document
    if document.kind != "ConfigMap":
        return [change]
    if change.type == DELETED:  # A program keeps the configuration that it has read.
        return []
    held = unwrap(document.data, document.source, warn)
    # An audit orders the changes by their resource versions.
    version = {"metadata": {"resourceVersion": metadata(document.data).get("resourceVersion")}}
    # The descheduler's evictions are in the recording, so it must not make them again.
    spent = {"metadata": version["metadata"] | {"annotations": {RECORDED: ""}}}
    return [
        change._replace(document=patched(d, spent if d.kind == "DeschedulerPolicy" else version))
        for d in held
        if d.kind != "ConfigMap"
    ]


def _conditions(data: dict[str, Any]) -> list[Any]:
    """Return those of a pod's conditions that hold, and tell its history."""
    if data["kind"] != "Pod":
        return []
    conditions = section(data, "status").get("conditions")
    if not isinstance(conditions, list):
        return []
    return [
        condition
        for condition in conditions
        if isinstance(condition, dict)
        and condition.get("type") in HISTORY_CONDITIONS
        and condition.get("status") == "True"
    ]


def _time(given: Any, where: str) -> int:
    try:
        seconds = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if 0 <= seconds < _LATEST:
        return round(seconds * 10**6) * 1000
    time = parse_timestamp(given)
    if time is None or not 0 <= time < _LATEST * SECOND:
        raise InputError(f"{where}: time: expected seconds, or a time such as 2026-01-01T00:00:00Z")
    return time


def _is_header(document: Document) -> bool:
    return document.kind == HEADER["kind"] and document.group == "schedsim.io"


def _check_header(header: dict[str, Any], source: str, warn: Warn) -> None:
    if header.get("format") not in (FORMAT, IMPORTED["format"]):
        version = repr(header.get("format"))[:20]
        raise InputError(f"{source}: has format {version}, and this version reads formats 1 and 2")
    warnings = header.get("warnings")
    if isinstance(warnings, list):
        for text in warnings:
            warn(str(text) if header.get("imported") else f"while recording: {text}", source)


def _initial_listing(changes: list[Change], origin: int | None) -> set[int]:
    """Return the indices of the changes that only list what was there at the start.

    Other recorders stamp each object of their first lists with the time at which they reach it,
    so that it looks like an arrival. Its creation time tells it from one. Without dates, it must
    follow the last such object within half a second.
    """
    indices: set[int] = set()
    last = changes[0].time if changes else 0
    for index, change in enumerate(changes):
        if change.time - last > 60 * SECOND or (change.of_pod and change.type != ADDED):
            break
        data = change.document.data
        if change.type != ADDED or (change.of_pod and not section(data, "spec").get("nodeName")):
            continue
        created = parse_timestamp(metadata(data).get("creationTimestamp"))
        if created is not None and origin is not None:
            was_there = created < origin
        else:
            was_there = change.time - last < SECOND // 2
        if was_there:
            indices.add(index)
            last = change.time
    return indices
