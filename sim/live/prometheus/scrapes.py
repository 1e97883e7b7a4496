"""Finds when kube-state-metrics was scraped: from when, until when, how often, and the gaps."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from sim.live.prometheus.queries import HOUR, Period, Queries, days
from sim.objects.errors import InputError
from sim.objects.values.duration import format_duration
from sim.util.text import counted, first_few

ALLOCATABLE = "kube_node_status_allocatable"
_STEP = 300
_MARGIN = 600  # A little more than was asked for is read, to tell what was still there at the end.
_CLUSTER_LABELS = (
    *("cluster", "cluster_name", "cluster_id"),
    *("k8s_cluster", "k8s_cluster_name", "kubernetes_cluster"),
)


@dataclass(frozen=True)
class Scrapes:
    """The period to import, and how it was scraped. All is in seconds."""

    start: float
    end: float
    last: float  # This is the last scrape that is read, which may be after the end.
    interval: float
    gaps: list[tuple[float, float]]  # Each goes from one scrape to the next.

    @property
    def days(self) -> list[Period]:
        return days(self.start, self.last)

    def gone_at(self, last_seen: float) -> float:
        """Guess when an object went: halfway to the first scrape without it, or never."""
        if last_seen > self.last - 0.9 * self.interval:
            return float("inf")
        return (last_seen + self.next_after(last_seen)) / 2

    def next_after(self, scrape: float) -> float:
        """Return about when the next scrape was."""
        slack = 0.9 * self.interval
        ends = (end for start, end in self.gaps if start - slack < scrape < end - slack)
        return next(ends, scrape + self.interval)


def find_scrapes(
    queries: Queries, start: float, end: float, warn: Callable[[str], None]
) -> Scrapes:
    """Raise InputError if the period has no data, or has that of several clusters."""
    series = queries.series(ALLOCATABLE, 'resource="cpu"')
    query = f"count by ({','.join(_CLUSTER_LABELS)}) (count_over_time({series}[{_STEP}s]))"
    covered, clusters = set[int](), defaultdict[str, set[str]](set)
    for day in days(start, end + _MARGIN):
        for each in queries.steps(query, day, _STEP):
            covered.update(int(time) for time, _ in each.values)
            for label, value in each.metric.items():
                clusters[label].add(value)
    _refuse_several_clusters(clusters, queries.server)
    steps = sorted(covered)
    if not steps or steps[-1] <= start or steps[0] - _STEP >= end:
        period = f"between {date(start)} and {date(end)}"
        hint = "check the selector" if queries.selector else "is kube-state-metrics 2 scraped?"
        raise InputError(f"{queries.server}: has no series {series} {period}; {hint}")
    early = _scrape_times(queries, series, (steps[0] - _STEP, steps[0] + HOUR // 4))
    late = _scrape_times(queries, series, (steps[-1] - HOUR // 3, steps[-1]))
    first, last = min(each[0] for each in early), max(each[-1] for each in late)
    interval = max(_interval(early), _interval(late)) or _STEP
    gaps = [
        (
            max(each[-1] for each in _scrape_times(queries, series, (before - _STEP, before))),
            min(each[0] for each in _scrape_times(queries, series, (after - _STEP, after))),
        )
        for before, after in pairwise(steps)
        if after - _STEP - before >= max(_STEP, 2 * interval)
    ]
    scrapes = Scrapes(max(start, first), min(end, last), last, interval, gaps)
    if scrapes.start >= scrapes.end:
        raise InputError(f"{queries.server}: has too few samples of {series} in that period")
    if first > start + _MARGIN:
        length = format_duration(scrapes.end - scrapes.start)
        warn(f"the server has nothing before {date(first)}, so the history is {length} long")
    if last < end - _MARGIN:
        warn(f"the server has nothing after {date(last)}, so the history ends there")
    if gaps:
        total = format_duration(sum(until - since for since, until in gaps))
        warn(
            f"nothing was scraped for {total} ({counted(len(gaps), 'gap')}, the first at "
            f"{date(gaps[0][0])}): pods that came and went within a gap are missing"
        )
    return scrapes


def date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _refuse_several_clusters(values: dict[str, set[str]], server: str) -> None:
    for label, names in values.items():
        if len(names) > 1:
            listed = f"{counted(len(names), 'cluster')} ({first_few(sorted(names), 10)})"
            remedy = f"choose one, as in --selector '{label}=\"{min(names)}\"'"
            raise InputError(f"{server}: holds {listed}; {remedy}")


def _scrape_times(queries: Queries, series: str, period: Period) -> list[list[float]]:
    return [[time for time, _ in each.values] for each in queries.samples(series, period)]


def _interval(times: Iterable[list[float]]) -> float:
    distances = [b - a for of_series in times for a, b in pairwise(of_series)]
    return statistics.median(distances) if distances else 0
