"""Misspelt and misplaced fields in kinds of which only a part is read, so none can be refused."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, get_args

import msgspec

from sim.objects.decoding import Closed, Open

_HEADER = frozenset({"apiVersion", "kind", "metadata", "status"})
_ALIKE = 0.82  # real fields that are not read come as close as 0.8 to ones that are


def slips(data: dict[str, Any], kind: type[Open]) -> Iterator[str]:
    for key in sorted(map(str, data.keys() - _HEADER - _fields(kind).keys())):
        yield _slip(key, _homes(kind).get(key) or _closest(key, kind))
    for key, inner in _parts(kind).items():
        yield from _slips_in(data.get(key), inner, key, _homes(kind))


def _slips_in(data: Any, kind: type[Open], at: str, homes: dict[str, str]) -> Iterator[str]:
    """`homes` has where else a field could belong."""
    if isinstance(data, list):
        for item in data:
            yield from _slips_in(item, kind, f"{at}[]", {})
    elif isinstance(data, dict) and not issubclass(kind, Closed):
        for key in sorted(map(str, data.keys() - _fields(kind).keys())):
            if meant := homes.get(key) or _closest(key, kind):
                yield _slip(f"{at}.{key}", meant)
        for key, inner in _parts(kind).items():
            yield from _slips_in(data.get(key), inner, f"{at}.{key}", {})


def _slip(path: str, meant: str | None) -> str:
    hint = f" (did you mean {meant}?)" if meant else ""
    return f"{path[:80]} is not a field, and is passed over{hint}"


@lru_cache(1024)
def _closest(key: str, kind: type[Open]) -> str | None:
    return next(iter(difflib.get_close_matches(key[:80], _fields(kind), 1, _ALIKE)), None)


@cache
def _fields(kind: type[Open]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}


@cache
def _parts(kind: type[Open]) -> dict[str, type[Open]]:
    """The fields that hold a structure, or a list of them."""
    return {
        name: inner
        for name, held in _fields(kind).items()
        for inner in _structures(held)
        if name not in ("metadata", "template")
    }


def _structures(held: Any) -> Iterator[type[Open]]:
    if isinstance(held, type) and issubclass(held, Open):
        yield held
    for inner in get_args(held):
        yield from _structures(inner)


@cache
def _homes(kind: type[Open]) -> dict[str, str]:
    """The paths of the fields below it, outside lists. Of two with one name, the nearer."""
    homes: dict[str, str] = {}
    plain = {name: inner for name, inner in _parts(kind).items() if inner is _fields(kind)[name]}
    for name, inner in reversed(plain.items()):
        homes |= {field: f"{name}.{path}" for field, path in _homes(inner).items()}
    for name, inner in reversed(plain.items()):
        homes |= {field: f"{name}.{field}" for field in _fields(inner)}
    return homes
