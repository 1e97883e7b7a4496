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
from sim.inputs.files.tool_output import without_messages
from sim.inputs.files.yaml_text import check_depth, parse_yaml, too_deep
from sim.inputs.input_warnings import Warn
from sim.objects.errors import InputError
from sim.util.garbage_collection import no_collections

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_KUBECTL_JSON = re.compile(r'\n(?=\{\r?\n +"(apiVersion|kind)")')
_SPACE = re.compile(r"\s*")


@no_collections()
def parse(file: File, warn: Warn) -> list[Any]:
    """Return the top-level values of the file, one for each YAML document or JSON value."""
    if not file.data or file.data.isspace():
        warn("is empty, so it adds nothing: check the command that wrote it", file.source)
    try:
        if _JSON_START.match(file.head) and (values := _json_list(file)):
            return values
        # Each of several files that were joined may have brought a byte order mark.
        text = without_messages(file.data.decode().replace("\n\ufeff", "\n"), file.source, warn)
        # Only YAML separates documents with `---`.
        if _JSON_START.match(text) and "\n---" not in text:
            return _json_values(text, file.source, warn)
        return _yaml_values(text, file.source, warn)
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
    except msgspec.DecodeError:
        return None  # The general reader will take the file, or name the line that is wrong.
    return [{"kind": whole.kind, "apiVersion": whole.api_version, "items": items}]


def _yaml_values(text: str, source: str, warn: Warn) -> list[Any]:
    """Read YAML documents, and any JSON output of kubectl that was appended to them."""
    text = _KUBECTL_JSON.sub("\n--- ", text)
    return [strip_unread_fields(value) for value in parse_yaml(text, source, warn)]


def _json_values(text: str, source: str, warn: Warn) -> list[Any]:
    """Read JSON values that follow one another, and any YAML output that was appended to them."""
    values: list[Any] = []
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        if text.startswith("apiVersion:", space.end()):
            blank_lines = "\n" * text.count("\n", 0, space.end())
            return values + _yaml_values(blank_lines + text[space.end() :], source, warn)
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
