"""Paths into a summary, such as `latency.p99` and `utilization[nvidia.com/gpu].mean`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError

Unit = Literal["seconds", "share", "number"]

_ANY = "*"
_WAITS = dict.fromkeys(("mean", "p50", "p90", "p95", "p99", "max"), "seconds")
_LATENCY = _WAITS | {"pods": "number", "never_placed": "number"}
_SHARES = dict.fromkeys(("mean", "peak", "final"), "share")
_USE = _SHARES | {"allocatable": "number", "hours": "number"}
_COST = dict.fromkeys(("per_hour", "window", "total"), "number")
_PART = {_ANY: {"nodes": "number", "cost": _COST, "utilization": {_ANY: _USE}}}
_SKEW = dict.fromkeys(("max", "mean", "final"), "number") | {"seconds_above_max_skew": "seconds"}
_AVAILABLE = dict.fromkeys(("min", "mean", "final"), "share")
_DEVICES = {_ANY: _USE | {"stranded": "share"}}
_DELAYS = _WAITS | {"placed": "number", "never_placed": "number"}
_QUEUE = dict.fromkeys(("allocated", "deserved", "pending"), "number") | {"share": "share"}
_JOBS = dict.fromkeys(
    ("workloads", "never_admitted", "finished", "evictions", "timeouts"), "number"
)
_ADMISSIONS = _JOBS | {
    "work_lost_seconds": "seconds",
    "time_to_admission": _WAITS,
    "time_to_running": _WAITS,
}
_QUOTA = dict.fromkeys(("nominal", "used", "peak", "borrowed", "lent"), "number") | {
    "share": "share"
}
_CLUSTER_QUEUE = _ADMISSIONS | {"fair_share": "number", "flavors": {_ANY: {_ANY: _QUOTA}}}
_PENDING = dict.fromkeys(("mean", "peak", "final"), "number")
_ACROSS = {_ANY: dict.fromkeys(("max", "mean", "final"), "number")}
_PODS = ("submitted", "placed", "never_placed", "withdrawn", "waiting", "unplaceable", "preempted")

# Every number that a summary can hold, so that a path can be refused before there is one.
_UNITS: dict[str, Any] = {
    "nodes": "number",
    "simulated_seconds": "seconds",
    "window": {"start": "seconds", "end": "seconds"},
    "pods": dict.fromkeys(_PODS, "number"),
    "pending": _PENDING,
    "utilization": {_ANY: _USE | {"unusable": "share", "imbalance": "share"}},
    "pools": _PART,
    "zones": _PART,
    "cost": _COST,
    "latency": _LATENCY
    | {
        "by_priority": {_ANY: _LATENCY},
        "by_namespace": {_ANY: _LATENCY},
        "by_cause": {_ANY: {"mean": "seconds", "share": "share"}},
        "by_tier": {_ANY: {"mean": "seconds", "share": "share"}},
    },
    "recorded_waits": {
        "pods": "number",
        "never_placed": "number",
        "recorded": _WAITS,
        "simulated": _WAITS,
    },
    "skew": _SKEW
    | {
        "workloads_ending_above_max_skew": "number",
        "by_key": {_ANY: _SKEW},
        "by_workload": {_ANY: {_ANY: _SKEW | {"max_skew": "number"}}},
    },
    "availability": _AVAILABLE,
    "available": {_ANY: _AVAILABLE},
    "preemptions": {
        "victims": "number",
        "preemptors": "number",
        "work_lost_seconds": "seconds",
        "work_lost_hours": {_ANY: "number"},
    },
    "devices": {"by_class": _DEVICES, "by_model": _DEVICES, "time_to_allocate": _DELAYS},
    "gangs": _DELAYS,
    "queues": {_ANY: {_ANY: _QUEUE}},
    "quota": _ADMISSIONS | {"fairness": {_ANY: "number"}, "queues": {_ANY: _CLUSTER_QUEUE}},
    "clusters": {
        "count": "number",
        "with_nodes": "number",
        "pending": _PENDING,
        "time_to_placement": _DELAYS,
        "preemptions": dict.fromkeys(("victims", "preemptors", "replicas"), "number"),
        "skew": {"by_key": _ACROSS, "by_placement": {_ANY: _ACROSS}},
        "members": {
            _ANY: dict.fromkeys(("nodes", "running"), "number")
            | {"pending": _PENDING, "utilization": {_ANY: _USE}}
        },
    },
    "cases": {
        _ANY: dict.fromkeys(("requirements_missed", "never_placed", "preempted"), "number")
        | {"latency_p99": "seconds", "available_min": "share"}
    },
    "passed_over": {_ANY: "number"},
}

_WORD = r"[\w-]+"
_KEY = re.compile(rf"(?:^|\.)({_WORD})|\[([^\]]+)\]")


def split(path: str) -> tuple[str, ...]:
    text = path.strip()
    if not text or _KEY.sub("", text):
        raise InputError(
            f"{path[:80]!r} is not a metric, such as latency.p99 or"
            " utilization[nvidia.com/gpu].mean"
        )
    return tuple(word or name.strip().strip("'\"") for word, name in _KEY.findall(text))


def join(keys: Sequence[str]) -> str:
    return "".join(f".{k}" if re.fullmatch(_WORD, k) else f"[{k}]" for k in keys).lstrip(".")


def unit_of(path: str) -> Unit:
    """Raise InputError unless some summary could have this metric."""
    unit: Unit = _follow(_UNITS, path, _ANY)
    return unit


def lookup(summary: Mapping[str, Any], path: str) -> float | None:
    """The number at `path`, or None for a statistic of nothing. Raise InputError if it has none."""
    unit_of(path)
    value: float | None = _follow(summary, path, None)
    return value


def numbers(summary: Mapping[str, Any]) -> dict[str, float | None]:
    """Every metric of a summary, by its path."""
    return dict(_leaves(summary, _UNITS, ()))


def _leaves(data: Any, units: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, float | None]]:
    if isinstance(units, str):
        yield join(keys), data
        return
    for key, value in data.items():
        if below := units.get(key, units.get(_ANY)):
            yield from _leaves(value, below, (*keys, key))


def _follow(data: Any, path: str, wildcard: str | None) -> Any:
    keys = split(path)
    for depth, key in enumerate(keys):
        if not isinstance(data, Mapping):
            raise InputError(f"{path}: {join(keys[:depth])} is a number, and has no {key}")
        if key not in data and wildcard not in data:
            place = join(keys[:depth]) or "a summary"
            hint = suggestion(key, data) or _choices(data)
            raise InputError(f"{path}: {place} has no {key}{hint}")
        data = data[key if key in data else wildcard]
    if isinstance(data, Mapping):
        hint = " (add a name in brackets)" if _ANY in data else _choices(data)
        raise InputError(f"{path}: not a single number{hint}")
    return data


def _choices(data: Mapping[str, Any]) -> str:
    names = list(data)
    more = ", ..." if len(names) > 16 else ""
    return f" (it has {', '.join(names[:16])}{more})" if names else " (it is empty)"
