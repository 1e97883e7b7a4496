"""Reads the short values of a scenario, such as `30/h` and `key=value:NoSchedule`."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sim.engine.limits import MAX_DEPTH
from sim.inputs.files.yaml_text import too_deep
from sim.objects.meta import CLUSTER, HOSTNAME, REGION, ZONE
from sim.objects.values.duration import HOUR, parse_duration

_TOPOLOGY = {"zone": ZONE, "region": REGION, "hostname": HOSTNAME, "node": HOSTNAME}
_TOPOLOGY["cluster"] = CLUSTER
_TAINT = re.compile(r"([\w./-]+)(?:=([\w.-]*))?(?::(\w+))?")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
HOURS_IN_MONTH = 730  # Cloud price lists count a month so.
_MONTH = HOURS_IN_MONTH * HOUR


def plain_data(data: Any, where: str, depth: int = 0) -> Any:
    """Copy data given in code, turning paths, tuples and numpy values into what YAML has."""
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
    """Return a value as a list. One item may stand for a list of one, and None for no items."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def topology_key(name: str) -> str:
    """Return the label that a short name such as `zone` stands for, or else the name itself."""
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
    """Read `amount/period` as an amount per hour. `example` tells an error what was expected."""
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
    """A number of times per hour."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(_per_hour(value, "a rate, such as 30/h, 2/s or 1/30d"))


class Price(float):
    """A price per hour."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        text = f"{value}/h" if is_number(value) else str(value).lstrip("$€£")
        return cls(_per_hour(text, "a price, such as 0.19/h or 140/month"))


class Name(str):
    """A name, which YAML may have read as a whole number."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValueError("expected text: put it in quotes")
        return cls(value)
