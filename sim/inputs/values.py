"""The short values of a scenario, such as `30/h`, and decoding that points out misspellings."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Self, TypeVar

import msgspec
import numpy as np

from sim.inputs.limits import MAX_DEPTH
from sim.inputs.yaml_text import too_deep
from sim.objects.decoding import decode, suggestion
from sim.objects.duration import HOUR, parse_duration
from sim.objects.errors import InputError
from sim.objects.meta import CLUSTER, HOSTNAME, REGION, ZONE

T = TypeVar("T")
_TOPOLOGY = {"zone": ZONE, "region": REGION, "hostname": HOSTNAME, "node": HOSTNAME}
_TOPOLOGY["cluster"] = CLUSTER
_TAINT = re.compile(r"([\w./-]+)(?:=([\w.-]*))?(?::(\w+))?")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_MONTH = 730 * HOUR  # as cloud price lists count it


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


def plain_data(data: Any, where: str, depth: int = 0) -> Any:
    """A copy as YAML would give it. In code, people write paths, tuples and numpy's numbers."""
    if depth > MAX_DEPTH:
        raise too_deep(where)
    if isinstance(data, Mapping):
        return {str(key): plain_data(value, where, depth + 1) for key, value in data.items()}
    if isinstance(data, list | tuple | np.ndarray):
        return [plain_data(item, where, depth + 1) for item in data]
    if isinstance(data, np.generic):
        return data.item()
    return os.fspath(data) if isinstance(data, os.PathLike) else data


def as_list(value: Any) -> list[Any]:
    """Where a list is expected, one item may stand alone."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def topology_key(name: str) -> str:
    return _TOPOLOGY.get(name, name)


def taint_fields(value: Any, needs_effect: bool) -> dict[str, Any]:
    """Read `key=value:Effect`, as `kubectl taint` does, or a mapping as in a manifest."""
    if isinstance(value, dict):
        return value
    match = _TAINT.fullmatch(value) if isinstance(value, str) else None
    if not match or not (match[3] in _EFFECTS or (match[3] is None and not needs_effect)):
        raise ValueError(f"expected key=value:Effect, with one of {', '.join(_EFFECTS)}")
    fields = dict(zip(("key", "value", "effect"), match.groups(), strict=True))
    return {field: text for field, text in fields.items() if text}


def _per_hour(value: Any, example: str) -> float:
    amount, _, period = str(value).replace(" ", "").partition("/")
    try:
        if period in ("mo", "month"):
            length = _MONTH
        else:
            length = parse_duration(period if period[:1].isdigit() else f"1{period or '?'}")
        result = float(amount) * HOUR / length if length != HOUR else float(amount)
    except (ValueError, ZeroDivisionError):
        result = math.nan
    if not 0 <= result < math.inf:
        raise ValueError(f"{str(value)[:40]!r} is not {example}")
    return result


class Rate(float):
    """Times an hour."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(_per_hour(value, "a rate, such as 30/h, 2/s or 1/30d"))


class Price(float):
    """For one hour."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        text = f"{value}/h" if is_number(value) else str(value).lstrip("$€£")
        return cls(_per_hour(text, "a price, such as 0.19/h or 140/month"))


class Name(str):
    """Text that YAML may have taken for a whole number."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValueError("expected text: put it in quotes")
        return cls(value)
