"""What the kinds of a hub's tiers share: being read with an eye for slips of the hand."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Self

import msgspec

from sim.inputs.values import strict
from sim.objects.decoding import Closed, Document, Open, decode
from sim.objects.errors import InputError
from sim.objects.meta import KubeObject

_HEADER = frozenset({"apiVersion", "kind", "metadata", "status"})
_ALIKE = 0.82  # real fields that are not read come as close as 0.8 to ones that are


class HubKind(KubeObject, frozen=True, kw_only=True):
    @classmethod
    def read(cls, document: Document) -> Self:
        try:
            return decode(document.data, cls, document)
        except InputError:
            return strict(document.data, cls, document)  # slower, but it suggests a spelling

    @classmethod
    def slips(cls, data: dict[str, Any]) -> Iterator[str]:
        """Most fields of a member are not read, so a misspelt one cannot be refused."""
        parts = _parts(cls)
        homes = {name: f"{part}.{name}" for part in parts for name in _fields(parts[part])}
        for key in sorted(map(str, data.keys() - _HEADER - parts.keys())):
            yield _slip(key, homes.get(key))
        for part, kind in parts.items():
            yield from _slips_in(data.get(part), kind, part, homes)


def _slips_in(data: Any, kind: type[Open], at: str, homes: dict[str, str]) -> Iterator[str]:
    if issubclass(kind, Closed) or not isinstance(data, dict):
        return
    for key in sorted(map(str, data.keys() - _fields(kind))):
        if meant := homes.get(key) or _closest(key, kind):
            yield _slip(f"{at}.{key}", meant)
    for key, inner in _parts(kind).items():
        yield from _slips_in(data.get(key), inner, f"{at}.{key}", {})


def _slip(path: str, meant: str | None) -> str:
    return f"{path[:80]} is not a field, and is passed over" + f" (did you mean {meant}?)" * bool(
        meant
    )


@lru_cache(1024)
def _closest(key: str, kind: type[Open]) -> str | None:
    return next(iter(difflib.get_close_matches(key[:80], _fields(kind), 1, _ALIKE)), None)


@cache
def _fields(kind: type[Open]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}


@cache
def _parts(kind: type[Open]) -> dict[str, type[Open]]:
    return {
        name: inner
        for name, inner in _fields(kind).items()
        if name != "metadata" and isinstance(inner, type) and issubclass(inner, Open)
    }
