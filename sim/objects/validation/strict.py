"""Decoding that refuses an unknown field, and suggests the known one that it is closest to."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from sim.objects.decoding import decode, suggestion
from sim.objects.errors import InputError

T = TypeVar("T")


def strict(data: Any, into: type[T], where: object = "", field: str = "") -> T:
    """Like `decode`, but an unknown field comes with the known one that it is closest to."""
    _check_fields(data, _type_info(into), where, field)
    return decode(data, into, where, field)


_type_info: Callable[[Any], Any] = cache(msgspec.inspect.type_info)


def _check_fields(data: Any, info: Any, where: object, path: str) -> None:
    if isinstance(info, msgspec.inspect.StructType) and isinstance(data, dict):
        known = {field.encode_name: field.type for field in info.fields}
        for key, value in data.items():
            place = f"{path}.{key}".lstrip(".")
            if isinstance(inner := known.get(key), msgspec.inspect.LiteralType):
                _check_choice(value, inner.values, f"{where}: {place}".removeprefix(": "))
            elif inner:
                _check_fields(value, inner, where, place)
            elif info.forbid_unknown_fields:
                hint = suggestion(str(key), known) or f" (the fields are {', '.join(known)})"
                raise InputError(f"{where}: {place}: unknown field{hint}".removeprefix(": "))
    elif isinstance(info, msgspec.inspect.UnionType):
        for each in info.types:
            _check_fields(data, each, where, path)
    elif isinstance(info, msgspec.inspect.VarTupleType) and isinstance(data, list):
        for number, item in enumerate(data):
            _check_fields(item, info.item_type, where, f"{path}[{number}]")


def _check_choice(value: Any, choices: tuple[Any, ...], place: str) -> None:
    if isinstance(value, str) and value not in choices:
        listed = ", ".join(str(each) for each in choices if each != "")
        raise InputError(f"{place}: unsupported value {value[:80]!r} (the choices are {listed})")
