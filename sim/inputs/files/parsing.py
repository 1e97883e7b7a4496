"""Parses a YAML or JSON file into plain values, without the fields that are never read."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from sim.engine.limits import MAX_DEPTH
from sim.inputs.files.contents import File
from sim.inputs.files.interning import Interner
from sim.inputs.files.strip_fields import strip_unread_fields
from sim.inputs.files.yaml_text import check_depth, parse_yaml, too_deep
from sim.inputs.input_warnings import Warn
from sim.objects.errors import InputError
from sim.util.garbage_collection import no_collections

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_LOG_START, _LOG_END = "==== START logs for ", "==== END logs for "
_SPACE = re.compile(r"\s*")


@no_collections()
def parse(file: File, warn: Warn) -> list[Any]:
    """Return the top-level values of the file, one for each YAML document or JSON value."""
    if not file.data or file.data.isspace():
        warn("is empty", file.source)
    try:
        starts_as_json = _JSON_START.match(file.data)
        if starts_as_json and (values := _json_list(file)):
            return values
        text = _without_logs(file.text())
        if starts_as_json and "\n---" not in text:  # Only YAML separates documents with `---`.
            return _json_values(text, file.source)
        return [strip_unread_fields(value) for value in parse_yaml(text, file.source, warn)]
    except RecursionError:
        raise too_deep(file.source) from None


class _RawList(msgspec.Struct, rename="camel"):
    """A Kubernetes list whose items have not been decoded yet."""

    kind: str
    items: list[msgspec.Raw]
    api_version: str = ""


def _json_list(file: File) -> list[Any] | None:
    """Read a file that is one JSON list, or return None if it is anything else.

    Each item is stripped as soon as it is decoded, so the full list is never in memory.
    """
    try:
        whole = msgspec.json.decode(file.data, type=_RawList)
        if not whole.kind.endswith("List"):
            return None
        items = []
        interner = Interner(deep=False)
        for raw in whole.items:
            text = bytes(raw)
            item = strip_unread_fields(msgspec.json.decode(text), whole.kind.removesuffix("List"))
            if text.count(b"{") + text.count(b"[") > MAX_DEPTH:
                check_depth(item, file.source)
            if isinstance(item, dict):
                for part in item.values():
                    if isinstance(part, dict):
                        interner.intern_fields(part)
            items.append(item)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None  # The general reader will take the file, or name the line that is wrong.
    return [{"kind": whole.kind, "apiVersion": whole.api_version, "items": items}]


def _json_values(text: str, source: str) -> list[Any]:
    """Read JSON values that follow one another in the text."""
    decoder, values, position = json.JSONDecoder(), [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
            raise InputError(f"{source}: line {error.lineno}: not valid JSON: {problem}") from None
        except ValueError:
            raise InputError(f"{source}: not valid JSON: a number is too long") from None
        values.append(strip_unread_fields(value))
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
