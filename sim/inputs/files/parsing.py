"""A YAML or JSON file as plain values."""

from __future__ import annotations

import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from sim.engine.limits import MAX_DEPTH
from sim.inputs.files.contents import File
from sim.inputs.files.strip_fields import slim
from sim.inputs.files.yaml_text import check_depth, parse_yaml, too_deep
from sim.inputs.notes import Warn
from sim.objects.errors import InputError

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_LOG_START, _LOG_END = "==== START logs for ", "==== END logs for "
_SPACE = re.compile(r"\s*")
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
