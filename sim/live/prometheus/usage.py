"""Reads cAdvisor's series into each workload's use: percentiles, totals and a curve."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from sim.engine.observed import ContainerUsage, Hours, Usage
from sim.inputs.recordings.usage import (
    keeps_replicas,
    size_of,
)
from sim.inputs.scenario.request_rules import STATISTICS
from sim.live.prometheus.client import Series
from sim.live.prometheus.pods import INIT_REQUESTS, REQUESTS, PodLife
from sim.live.prometheus.queries import HOUR, Period, Queries, merged
from sim.live.prometheus.scrapes import Scrapes
from sim.live.prometheus.workloads import Workloads
from sim.objects.values.quantity import CPU, MEMORY
from sim.util.arrays import Floats, Ints

CPU_SECONDS = "container_cpu_usage_seconds_total"
_QUERIES = {
    CPU: ("rate", CPU_SECONDS),
    MEMORY: ("max_over_time", "container_memory_working_set_bytes"),
}
_STEPS = (300, 600, 1200, 1800, 3600)
_STEPS_AT_ONCE = 72
_POINTS_AT_ONCE = 200_000
# A histogram's buckets grow by 1% from a tenth of a millicore, and so reach petabytes.
_LEAST, _GROWTH, _BUCKETS = 1e-4, 1.01, 4608


class _Group(NamedTuple):
    """The containers whose use is taken together."""

    workload: str
    container: str
    size: str


class _Run(NamedTuple):
    """The points of one container, and the pod that they may belong to."""

    pod: PodLife
    group: int
    request: float
    points: list[tuple[float, float]]


class _Totals:
    """What has been seen of one resource. Each group has a histogram, and keeps no samples."""

    def __init__(self, steps: int) -> None:
        self.weights = defaultdict[int, float](float)  # A key stands for a group and a bucket.
        self.sums, self.peaks = defaultdict[int, float](float), defaultdict[int, float](float)
        self.used, self.requested = defaultdict[int, float](float), defaultdict[int, float](float)
        self.curve, self.measured = np.zeros(steps), np.zeros(steps, np.bool_)


class UsageReader:
    """Collects the use of the pods' containers, a few hours at a time."""

    def __init__(
        self, queries: Queries, scrapes: Scrapes, pods: list[PodLife], workloads: Workloads
    ) -> None:
        self._queries, self._scrapes, self._workloads = queries, scrapes, workloads
        # A rate needs several samples in each step.
        self._step = next((each for each in _STEPS if each >= 4 * scrapes.interval), HOUR)
        self._first = int(scrapes.start // self._step * self._step)
        self._steps = math.ceil((scrapes.end - self._first) / self._step)
        self._by_name = defaultdict[tuple[str, str], list[PodLife]](list)
        for pod in pods:
            self._by_name[pod.namespace, pod.name].append(pod)
        self._groups: dict[_Group, int] = {}
        self._targets: dict[str, str] = {}
        self._totals = {resource: _Totals(self._steps) for resource in _QUERIES}
        self._curves: dict[str, Floats] = {}

    def read(self, day: Period) -> None:
        step = self._step
        for start in range(day[0], day[1], step * _STEPS_AT_ONCE):
            period = start, min(day[1], start + step * _STEPS_AT_ONCE)
            for resource, (function, metric) in _QUERIES.items():
                series = self._queries.series(metric, 'container!=""', 'container!="POD"')
                query = merged(f"{function}({series}[{step}s])", ("namespace", "pod", "container"))
                runs, points = list[_Run](), 0
                for each in self._queries.steps(query, period, step):
                    for run in self._runs(each, resource):
                        runs.append(run)
                        points += len(run.points)
                    if points > _POINTS_AT_ONCE:
                        self._add(runs, resource)
                        runs, points = [], 0
                if runs:
                    self._add(runs, resource)

    def usages(self) -> Iterator[tuple[str, Usage]]:
        """Yield the use of the whole cluster and of each workload, unless there was none."""
        if not self._groups:
            return
        since = self._first - self._scrapes.start
        curves = {name: self._rounded(each.curve, name) for name, each in self._totals.items()}
        yield "cluster", Usage(since=since, step=self._step, curves=curves)
        statistics = {name: dict(_statistics(each)) for name, each in self._totals.items()}
        by_workload = defaultdict[str, list[tuple[_Group, int]]](list)
        for group, number in self._groups.items():
            by_workload[group.workload].append((group, number))
        for title, groups in sorted(by_workload.items()):
            containers = [
                ContainerUsage(
                    group.container,
                    group.size,
                    {name: of[number] for name, of in statistics.items() if number in of},
                )
                for group, number in groups
            ]
            hours = {
                name: Hours(
                    sum(totals.used[number] for _, number in groups),
                    sum(totals.requested[number] for _, number in groups),
                )
                for name, totals in self._totals.items()
            }
            target, curve = self._targets[title], self._curves.get(title)
            usage = Usage(
                containers=containers,
                hours=hours,
                scale_target=target,
                scaled_on=sorted(self._workloads.scaled_on.get(target, ())),
                since=since,
                step=self._step,
                curves={} if curve is None else {CPU: self._rounded(curve, CPU)},
            )
            yield title, usage

    def _rounded(self, curve: Floats, resource: str) -> list[float | None]:
        """Turn sums over whole steps into means. A step in which nothing was measured has None."""
        edges: Floats = self._first + self._step * np.arange(self._steps + 1.0)
        shares = np.diff(np.clip(edges, self._scrapes.start, self._scrapes.end)) / self._step
        known = self._totals[resource].measured & (shares >= 0.5)
        means = np.round(curve / np.maximum(shares, 0.5), 4 if resource == CPU else 0)
        return [mean if ok else None for mean, ok in zip(means.tolist(), known, strict=True)]

    def _runs(self, series: Series, resource: str) -> Iterator[_Run]:
        labels, points = series.metric, series.values
        container = labels.get("container", "")
        for pod in self._by_name.get((labels.get("namespace", ""), labels.get("pod", "")), ()):
            if pod.bound < points[-1][0] and pod.end > points[0][0] - self._step:
                requests = {
                    fact[2]: amount
                    for fact, amount in pod.facts
                    if fact[0] in (REQUESTS, INIT_REQUESTS) and fact[1] == container
                }
                title = self._workloads.title(pod)
                if title not in self._targets:
                    self._targets[title] = self._workloads.scale_target(pod)
                group = _Group(title, container, size_of(title, requests))
                number = self._groups.setdefault(group, len(self._groups))
                yield _Run(pod, number, requests.get(resource, 0), points)

    def _add(self, runs: list[_Run], resource: str) -> None:
        totals, step, scrapes = self._totals[resource], self._step, self._scrapes
        points = chain.from_iterable(chain.from_iterable(run.points for run in runs))
        time, value = np.fromiter(points, float).reshape(-1, 2).T
        run = np.repeat(np.arange(len(runs)), [len(each.points) for each in runs])
        bound, end, request = np.array([(r.pod.bound, r.pod.end, r.request) for r in runs])[run].T
        # The pod ran for one share of each step, and for a smaller one within the period.
        since, until = np.maximum(bound, time - step), np.minimum(end, time)
        share = (until - since) / step
        counted = (np.minimum(until, scrapes.end) - np.maximum(since, scrapes.start)) / step
        kept = (counted > 0) & np.isfinite(value)
        time, value, run, request, share, counted = (
            each[kept] for each in (time, value, run, request, share, counted)
        )
        group = np.array([each.group for each in runs])[run]
        level = value / share if resource == CPU else value  # A rate is over the whole step.
        index = ((time - self._first) // step).astype(np.int64) - 1
        totals.curve += np.bincount(index, level * counted, self._steps)
        totals.measured[index] = True
        _add_up(totals.used, group, level * counted * step / HOUR)
        _add_up(totals.requested, group, request * counted * step / HOUR)
        if resource == CPU:
            self._add_to_curves(runs, run, index, level * counted)
            # The rate of a pod that ran for little of a step is too uncertain for a percentile.
            group, level, counted = (each[share >= 0.5] for each in (group, level, counted))
        bucket = np.ceil(np.log(np.maximum(level, _LEAST) / _LEAST) / math.log(_GROWTH))
        keys = group * _BUCKETS + np.minimum(bucket, _BUCKETS - 1).astype(np.int64)
        _add_up(totals.weights, keys, counted)
        _add_up(totals.sums, group, level * counted)
        groups, inverse = np.unique(group, return_inverse=True)
        peaks = np.zeros(len(groups))
        np.maximum.at(peaks, inverse, level)
        for number, peak in zip(groups.tolist(), peaks.tolist(), strict=True):
            totals.peaks[number] = max(totals.peaks[number], peak)

    def _add_to_curves(self, runs: list[_Run], run: Ints, index: Ints, cores: Floats) -> None:
        edges = np.searchsorted(run, np.arange(len(runs) + 1)).tolist()
        for each, start, stop in zip(runs, edges, edges[1:], strict=False):
            if each.pod.owner_kind == "DaemonSet":  # No HPA scales one.
                continue
            if keeps_replicas(title := self._workloads.title(each.pod)):
                if title not in self._curves:
                    self._curves[title] = np.zeros(self._steps)
                self._curves[title][index[start:stop]] += cores[start:stop]


def _add_up(totals: dict[int, float], keys: Ints, amounts: Floats) -> None:
    distinct, inverse = np.unique(keys, return_inverse=True)
    for key, amount in zip(distinct.tolist(), np.bincount(inverse, amounts).tolist(), strict=True):
        totals[key] += amount


def _statistics(totals: _Totals) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield each group's mean and percentiles. A percentile is at most 1% too high."""
    buckets = defaultdict[int, list[tuple[int, float]]](list)
    for key, weight in sorted(totals.weights.items()):
        buckets[key // _BUCKETS].append((key % _BUCKETS, weight))
    for group, rows in buckets.items():
        numbers, weights = np.array(rows).T
        below, peak = weights.cumsum(), totals.peaks[group]
        found = {"mean": totals.sums[group] / below[-1], "max": peak}
        for name in STATISTICS[1:-1]:
            bucket = numbers[below.searchsorted(below[-1] * int(name[1:]) / 100)]
            found[name] = min(peak, _LEAST * _GROWTH**bucket)
        yield group, {name: float(f"{found[name]:.10g}") for name in STATISTICS}
