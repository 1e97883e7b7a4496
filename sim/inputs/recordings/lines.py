"""A recording's lines, as changes to objects on a clock that starts at 0."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sim.engine.limits import MAX_DEPTH
from sim.inputs.documents.manifests import is_core, metadata, name_of, namespace_of, section
from sim.inputs.files.contents import File
from sim.inputs.files.interning import Interner
from sim.inputs.files.strip_fields import strip_unread_fields
from sim.inputs.files.yaml_text import check_depth, too_deep
from sim.inputs.notes import Warn
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.values.duration import LONGEST, SECOND, Timestamp
from sim.util.garbage_collection import no_collections

FORMAT = 1
HEADER = {"apiVersion": "schedsim.io/v1", "kind": "Recording", "metadata": {"name": "recording"}}
ADDED, MODIFIED, DELETED = "ADDED", "MODIFIED", "DELETED"
# kube-scheduler-simulator's recorder spells them its own way.
_TYPES = {"Add": ADDED, "Update": MODIFIED, "Delete": DELETED}
_TYPES |= {each: each for each in _TYPES.values()}
_BOM = b"\xef\xbb\xbf"
_LATEST = 4 * 10**9  # seconds; Unix times in milliseconds are far beyond it

Identity = tuple[str, str, str, str]  # group, kind, namespace and name


class Change(NamedTuple):
    time: int
    type: str
    document: Document

    @property
    def identity(self) -> Identity:
        each = self.document
        return each.group, each.kind, namespace_of(each), name_of(each)

    @property
    def of_pod(self) -> bool:
        return is_core(self.document, "Pod")


@dataclass(frozen=True)
class Recording:
    source: str
    changes: list[Change]  # in order of time; what was there at the start has time 0
    length: int
    origin: int | None  # time 0 since 1970, if the lines say
    own: bool  # written by `schedsim record`


def is_recording(file: File) -> bool:
    head = file.data[: 2**22].removeprefix(_BOM).lstrip()
    try:
        first = msgspec.json.decode(head.partition(b"\n")[0], type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return {"type", "object"} <= first.keys() or {"event", "resource"} <= first.keys()


@no_collections()
def read_recording(file: File, warn: Warn) -> Recording:
    changes, dated, interner = [], set(), Interner(deep=True)
    for where, line in _values(file, warn):
        if line.get("type") != "BOOKMARK":
            changes.append(_change(line, file.source, where, interner))
            dated.add(changes[-1].time > LONGEST // 10)
            if len(dated) > 1:
                raise InputError(f"{where}: time: seconds from 0 and dates cannot be mixed")
    changes.sort(key=lambda change: change.time)
    first, last = (changes[0].time, changes[-1].time) if changes else (0, 0)
    headers = [each.document.data for each in changes if _is_header(each.document)]
    for header in headers:
        _check_header(header, file.source, warn)
    changes = [each for each in changes if not _is_header(each.document)]
    origin = first if True in dated else None
    opening = set() if headers else _opening(changes, origin)
    changes = [
        Change(0 if index in opening else time - first, verb, document)
        for index, (time, verb, document) in enumerate(changes)
    ]
    changes.sort(key=lambda change: change.time)
    return Recording(file.source, changes, last - first, origin, bool(headers))


def moment(text: Any) -> int | None:
    """A time in an object, since 1970, if it is one."""
    try:
        return int(Timestamp.parse(text))
    except (ValueError, OverflowError):
        return None


def _values(file: File, warn: Warn) -> Iterator[tuple[str, dict[str, Any]]]:
    stream = io.BytesIO(file.data)
    for number, text in enumerate(stream, 1):
        text, where = text.removeprefix(_BOM).strip(), f"{file.source}: line {number}"
        if not text:
            continue
        try:
            line = msgspec.json.decode(text)
        except RecursionError:
            raise too_deep(where) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if stream.read().strip(b"\0 \t\r\n"):
                problem = "not UTF-8" if isinstance(error, UnicodeDecodeError) else "not valid JSON"
                raise InputError(f"{where}: {problem}") from None
            warn("the last line is cut short, and is left out", where)
            return
        if not isinstance(line, dict):
            raise InputError(f"{where}: expected time, type and object")
        if text.count(b"{") + text.count(b"[") > MAX_DEPTH:
            check_depth(line, where)
        yield where, line


def _change(line: dict[str, Any], source: str, where: str, interner: Interner) -> Change:
    verb, noun = ("event", "resource") if "resource" in line else ("type", "object")
    said, data = line.get(verb), line.get(noun)
    if not isinstance(said, str) or said not in _TYPES:
        known = "Add, Update or Delete" if verb == "event" else "ADDED, MODIFIED or DELETED"
        raise InputError(f"{where}: {verb}: expected {known}")
    if not isinstance(data, dict) or not data.get("kind") or not isinstance(data["kind"], str):
        raise InputError(f"{where}: {noun}: expected a Kubernetes object with a kind")
    if not metadata(data).get("name") or not isinstance(metadata(data)["name"], str):
        raise InputError(f"{where}: {noun}.metadata.name: is missing")
    kept = strip_unread_fields(data)
    if conditions := _conditions(data):
        kept["status"] = kept["status"] | {"conditions": conditions}
    for field, part in kept.items():
        if field == "metadata":
            # The resource version makes the metadata as a whole differ from line to line.
            interner.intern_fields(part)
        else:
            kept[field] = interner.intern(part)
    document = Document(kept, source)
    return Change(_time(line.get("time"), where), _TYPES[said], document)


def _conditions(data: dict[str, Any]) -> list[Any]:
    """Those that tell when a pod was bound, and that it did not end of its own accord."""
    given = section(data, "status").get("conditions") if data["kind"] == "Pod" else None
    return [
        each
        for each in (given if isinstance(given, list) else ())
        if isinstance(each, dict)
        and each.get("type") in ("PodScheduled", "DisruptionTarget")
        and each.get("status") == "True"
    ]


def _time(given: Any, where: str) -> int:
    try:
        seconds = math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if 0 <= seconds < _LATEST:
        return round(seconds * 10**6) * 1000
    found = moment(given)
    if found is None or not 0 <= found < _LATEST * SECOND:
        raise InputError(f"{where}: time: expected seconds, or a time such as 2026-01-01T00:00:00Z")
    return found


def _is_header(document: Document) -> bool:
    return document.kind == HEADER["kind"] and document.group == "schedsim.io"


def _check_header(header: dict[str, Any], source: str, warn: Warn) -> None:
    if header.get("format") != FORMAT:
        found = repr(header.get("format"))[:20]
        raise InputError(f"{source}: has format {found}, and this version reads format {FORMAT}")
    notes = header.get("warnings")
    for text in notes if isinstance(notes, list) else ():
        warn(f"while recording: {text}", source)


def _opening(changes: list[Change], origin: int | None) -> set[int]:
    """Other recorders stamp each object of their first lists as they come to it."""
    found: set[int] = set()
    last = changes[0].time if changes else 0
    for index, change in enumerate(changes):
        if change.time - last > 60 * SECOND or (change.of_pod and change.type != ADDED):
            break
        data = change.document.data
        if change.type != ADDED or (change.of_pod and not section(data, "spec").get("nodeName")):
            continue
        created = moment(metadata(data).get("creationTimestamp"))
        by_date = created is not None and origin is not None
        if created < origin if by_date else change.time - last < SECOND // 2:  # type: ignore[operator]
            found.add(index)
            last = change.time
    return found
