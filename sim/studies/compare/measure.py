"""What a comparison reads from each run. It is read on the worker, so that little travels back."""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from sim.engine.plugins import plugin_error
from sim.objects.errors import InputError, PluginError
from sim.results.metrics import paths
from sim.results.metrics.jobs.groups import Grouping, check_grouping, pod_groups
from sim.results.section import SECTIONS
from sim.results.units import Data
from sim.runtime.result import Result
from sim.studies.compare.background import background, causes

Metric = str | Callable[..., Any]

# These grow with the input. Unless asked for, they are compared only while they are short.
LONG_LISTS = (
    "available",
    "skew.by_workload",
    "latency.by_namespace",
    "latency.by_priority",
    "latency.by_queue",
    "jobs.by_namespace",
    "jobs.by_priority",
    "jobs.by_queue",
    "jobs.by_size",
    *(path for section in SECTIONS for path in section.long_lists),
)
EVICTORS = "evictions.by_evictor"  # One that a run does not list there made no evictions.
# The statistics of waits whose paths start like this lack the whole waits of those.
LEFT_OUT = {"jobs.wait.": "jobs.never_started", "latency.": "pods.never_placed"}
_SHORT = 20
_NOT_COMPARED = ("window", "cases", "passed_over", "latency.by_cause")
_COLUMNS = ("variant", "seed", "error", *get_args(Grouping))


@dataclass(frozen=True)
class Measure:
    """The `measure` of a comparison's sweep, which reads the chosen metrics from a result."""

    metrics: dict[str, Metric]  # If it is empty, the whole summary is compared.
    by: Grouping | None

    @classmethod
    def of(cls, given: Metric | Iterable[Metric] | Mapping[str, Metric], by: Any) -> Measure:
        """Check and name the metrics that the user gave. Raise InputError for a bad one."""
        if by is not None:
            check_grouping(by)
        if isinstance(given, Mapping):
            pairs = [(str(name), _checked(each)) for name, each in given.items()]
        else:
            listed = (
                given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            )
            pairs = [(_name(metric), metric) for metric in map(_checked, listed)]
        metrics: dict[str, Metric] = {}
        for name, metric in pairs:
            if metrics.setdefault(name, metric) != metric or name in _COLUMNS:
                raise InputError(
                    f'metrics: the name {name} is taken: name each, as in {{"idle": function}}'
                )
        return cls(metrics, by)

    def unit(self, name: str) -> paths.Unit:
        metric = self.metrics.get(name, name)
        if isinstance(metric, str):
            return paths.unit_of(metric)
        return "seconds" if name.endswith("_seconds") else "number"

    def covering(self) -> list[Measure]:
        """List the measures whose readings hold this one's, so that comparisons share their runs.

        The first reads least.
        """
        usual = all(map(_is_always_read, self.metrics.values()))
        splits = (self.by,) if self.by else (None, *get_args(Grouping))
        return [Measure({} if usual else self.metrics, by) for by in splits]

    def narrowed(self, reading: Data, read_by: Measure) -> Data:
        """Cut the reading of a covering measure down to what this one would have read."""
        if not self.by:
            reading = reading | {"groups": {}, "left_out": {}, "sizes": {}, "causes": {}}
        if read_by.metrics == self.metrics:
            return reading
        unknown: dict[str, str] = {}
        return reading | {
            "values": self._paths(_nested(reading["values"]), None, unknown),
            "groups": {
                group: self._paths(_nested(values), group, {})
                for group, values in reading["groups"].items()
            },
            "unknown": unknown,
        }

    def __call__(self, result: Result) -> Data:
        summary, facts = result.summary(full=True), result._facts
        cut = [path for path in LONG_LISTS if len(_at(summary, path)) > _SHORT]
        unknown: dict[str, str] = {}
        groups = result.summary(by=self.by) if self.by else {}
        return {
            "values": self._values(result, summary, None, unknown)
            or without(paths.numbers(summary), (*cut, *_NOT_COMPARED)),
            "groups": {
                name: self._values(result, part, name, {}) if self.metrics else paths.numbers(part)
                for name, part in groups.items()
            },
            "left_out": {
                name: {path: paths.lookup(part, path) for path in LEFT_OUT.values()}
                for name, part in groups.items()
            },
            "sizes": {name: part["pods"]["submitted"] for name, part in groups.items()},
            "causes": causes(facts, self.by) if self.by else {},
            "unknown": unknown,
            "cut": cut,
            **background(facts, summary),
        }

    def _values(
        self, result: Result, summary: Data, group: str | None, unknown: dict[str, str]
    ) -> dict[str, float | None]:
        """Read the metrics of a group, or of the whole run. Add missing paths to `unknown`."""
        values = self._paths(summary, group, unknown)
        for name, metric in self.metrics.items():
            if isinstance(metric, str):
                continue
            if _takes_pods(metric):
                pods = result.pods
                if self.by and group is not None:
                    names, of_pod = pod_groups(result._facts, self.by)
                    pods = pods[of_pod == names.index(group)]
                values[name] = _called(name, metric, result, pods)
            elif group is None:
                values[name] = _called(name, metric, result)
        return values

    def _paths(
        self, summary: Data, group: str | None, unknown: dict[str, str]
    ) -> dict[str, float | None]:
        """Read those of the metrics that are paths."""
        values: dict[str, float | None] = {}
        for name, metric in self.metrics.items():
            if isinstance(metric, str):
                try:
                    values[name] = paths.lookup(summary, metric)
                except InputError as error:
                    unknown[name] = str(error)
                    if group is None:  # A cause that no pod waited for took no time.
                        is_zero = metric.startswith(("latency.by_cause", EVICTORS))
                        values[name] = 0 if is_zero else None
        return values


def _is_always_read(metric: Metric) -> bool:
    if not isinstance(metric, str):
        return False
    return bool(without({paths.join(paths.split(metric)): 0}, (*LONG_LISTS, *_NOT_COMPARED)))


def _nested(values: Mapping[str, Any]) -> Data:
    """Turn metrics by path back into a summary."""
    summary: Data = {}
    for path, value in values.items():
        *keys, last = paths.split(path)
        part = summary
        for key in keys:
            part = part.setdefault(key, {})
        part[last] = value
    return summary


def without(values: Mapping[str, Any], lists: Iterable[str]) -> dict[str, Any]:
    """Drop the metrics whose paths lie under one of these lists."""
    starts = tuple(path + mark for path in lists for mark in ".[")
    return {path: value for path, value in values.items() if not path.startswith(starts)}


def _at(summary: Data, path: str) -> Any:
    for key in paths.split(path):
        summary = summary[key]
    return summary


def _checked(metric: Metric) -> Metric:
    if isinstance(metric, str):
        paths.unit_of(metric)  # It raises for a path that no summary has.
    elif not callable(metric):
        raise InputError(f"metrics: expected a path such as latency.p99, or a function: {metric!r}")
    return metric


def _name(metric: Metric) -> str:
    if isinstance(metric, str):
        return metric.strip()
    return str(getattr(getattr(metric, "func", metric), "__name__", type(metric).__name__))


def _takes_pods(function: Callable[..., Any]) -> bool:
    return list(inspect.signature(function).parameters)[1:2] == ["pods"]


def _called(name: str, function: Callable[..., Any], *arguments: Any) -> float | None:
    """Call a user's metric. Raise PluginError unless it gives a finite number, NaN or None."""
    try:
        value = function(*arguments)
    except Exception as error:
        raise plugin_error(f"metric {name}", error) from error
    if value is None:
        return None
    if not isinstance(value, numbers.Real | np.bool_):
        raise PluginError(f"metric {name} must return a number or None, not {type(value).__name__}")
    if math.isinf(value):
        raise PluginError(f"metric {name} is infinite, which has no mean")
    return None if math.isnan(value) else float(value)
