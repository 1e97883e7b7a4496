"""Paths into a summary, such as `latency.p99` and `utilization[nvidia.com/gpu].mean`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.section import SECTIONS
from sim.results.units import (
    ANY,
    NUMBER,
    PENDING,
    SECONDS,
    SHARE,
    SIZE,
    SKEW,
    USE,
    WAITS,
    Metric,
    Schema,
    Unit,
    all_of,
)

_LATENCY = WAITS | all_of(NUMBER, "pods", "never_placed")
_NODE_USE = USE | all_of(Metric("share", "falls"), "mean", "peak", "final")
_COST = all_of(SIZE, "per_hour", "window", "total")
_NODE_GROUP: Schema = {ANY: {"nodes": SIZE, "cost": _COST, "utilization": {ANY: _NODE_USE}}}
_SKEW = SKEW | {"seconds_above_max_skew": SECONDS}
_AVAILABLE = all_of(SHARE, "min", "mean", "final")
_LATENCY_PARTS: Schema = {ANY: {"mean": SECONDS, "share": SHARE}}
_JOBS: Schema = {
    **all_of(NUMBER, "submitted", "never_started", "started_after_window"),
    "wait": WAITS,
    "hours": {ANY: all_of(NUMBER, "useful", "idle", "lost")},
}
_GROUPS = ("by_priority", "by_namespace", "by_queue")
_PODS = ("submitted", "placed", "never_placed", "withdrawn", "waiting", "unplaceable", "preempted")

_CORE: Schema = {
    "nodes": SIZE,
    **all_of(NUMBER, "failed_nodes", "cut_off"),
    "simulated_seconds": SECONDS,
    "window": all_of(SECONDS, "start", "end"),
    "pods": all_of(NUMBER, *_PODS),
    "pending": PENDING,
    "utilization": {ANY: _NODE_USE | all_of(SHARE, "unusable", "imbalance")},
    "pools": _NODE_GROUP,
    "zones": _NODE_GROUP,
    "cost": _COST,
    "latency": {
        **_LATENCY,
        **all_of({ANY: _LATENCY}, *_GROUPS),
        **all_of(_LATENCY_PARTS, "by_cause", "by_tier"),
    },
    "jobs": {**_JOBS, "without_run_time": NUMBER, **all_of({ANY: _JOBS}, *_GROUPS, "by_size")},
    "recorded_waits": all_of(NUMBER, "pods", "never_placed")
    | all_of(WAITS, "recorded", "simulated"),
    "skew": {
        **_SKEW,
        **all_of(NUMBER, "workloads_ending_above_max_skew", "replicas_max"),
        "by_key": {ANY: _SKEW | {"workloads_ending_uneven": NUMBER}},
        "by_workload": {ANY: {ANY: _SKEW | {"max_skew": NUMBER}}},
    },
    "availability": _AVAILABLE
    | all_of(NUMBER, "workloads_down", "workloads_down_from_start", "workloads_ending_short"),
    "available": {
        ANY: _AVAILABLE | all_of(SECONDS, "down_seconds", "outage_seconds") | {"fell_to": SHARE}
    },
    "preemptions": {
        **all_of(NUMBER, "victims", "victims_after_warm_up", "preemptors"),
        "work_lost_seconds": SECONDS,
        "work_lost_hours": {ANY: NUMBER},
    },
}
_AFTER_TIERS: Schema = {
    "cases": {
        ANY: {
            **all_of(NUMBER, "requirements_missed", "never_placed", "preempted"),
            "latency_p99": SECONDS,
            "available_min": SHARE,
        }
    },
    "passed_over": {ANY: NUMBER},
}

EVERY = "*"
_WORD = r"[\w-]+"
# A name in brackets is a JSON string, or else any text in which square brackets come in pairs.
_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_BARE = r"(?:\[[^\[\]]*+\]|[^\[\]])++"
NAME = rf"{_QUOTED}|{_BARE}"
_KEY = re.compile(rf"(?:^|\.)({_WORD})|\[(?:({_QUOTED})|({_BARE}))\]")


def split(path: str) -> tuple[str, ...]:
    """Split a path into its keys. Raise InputError if the text is not a path."""
    text = path.strip()
    if not text or _KEY.sub("", text):
        raise InputError(
            f"{path[:80]!r} is not a metric, such as latency.p99 or"
            " utilization[nvidia.com/gpu].mean"
        )
    return tuple(
        word or (json.loads(quoted) if quoted else _trimmed(bare))
        for word, quoted, bare in _KEY.findall(text)
    )


def join(keys: Sequence[str]) -> str:
    """Write keys as a path, with brackets round those that are not plain words."""
    return "".join(map(_written, keys)).removeprefix(".")


def _written(key: str) -> str:
    if re.fullmatch(_WORD, key):
        return f".{key}"
    reads_back = re.fullmatch(_BARE, key) and _trimmed(key) == key
    return f"[{key if reads_back else json.dumps(key, ensure_ascii=False)}]"


def _trimmed(name: str) -> str:
    return name.strip().strip("'\"")


def schema() -> Schema:
    """Describe every number that a summary can hold, so that a path can be refused before a run."""
    tier_metrics = {key: part for section in SECTIONS for key, part in section.metrics.items()}
    return {**_CORE, **tier_metrics, **_AFTER_TIERS}


def metric_at(path: str) -> Metric:
    """Describe the number at a path. Raise InputError unless some summary could have it."""
    metric: Metric = _follow(schema(), path, ANY)
    return metric


def unit_of(path: str) -> Unit:
    """Return the unit of the number at a path. Raise InputError if no summary could have it."""
    return metric_at(path).unit


def lookup(summary: Mapping[str, Any], path: str) -> float | None:
    """Return the number at a path, or None for a statistic of nothing.

    Raise InputError if this summary has no such path.
    """
    unit_of(path)
    value: float | None = _follow(summary, path, None)
    return value


def expanded(summary: Mapping[str, Any], path: str) -> dict[str, str]:
    """Give the path for each name that the first `[*]` stands for, and that has such a metric."""
    keys = split(path)
    if EVERY not in keys:
        return {}
    at, part = keys.index(EVERY), summary
    for key in keys[:at]:
        part = part.get(key) or {}
    found = {}
    for name in part if EVERY not in part else ():
        with suppress(InputError):
            lookup(summary, each := join((*keys[:at], name, *keys[at + 1 :])))
            found[name] = each
    return found


def numbers(summary: Mapping[str, Any]) -> dict[str, float | None]:
    """Return every metric of a summary, by its path."""
    return dict(_leaves(summary, schema(), ()))


def _leaves(
    data: Any, described: Metric | Schema, keys: tuple[str, ...]
) -> Iterator[tuple[str, float | None]]:
    if isinstance(described, Metric):
        yield join(keys), data
        return
    for key, value in data.items():
        if child := described.get(key, described.get(ANY)):
            yield from _leaves(value, child, (*keys, key))


def _follow(data: Any, path: str, wildcard: str | None) -> Any:
    """Follow a path through a summary or a schema, in which `wildcard` matches any key."""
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
        hint = " (add a name in brackets)" if ANY in data else _choices(data)
        raise InputError(f"{path}: not a single number{hint}")
    return data


def _choices(data: Mapping[str, Any]) -> str:
    names = list(data)
    more = ", ..." if len(names) > 16 else ""
    return f" (it has {', '.join(names[:16])}{more})" if names else " (it is empty)"
