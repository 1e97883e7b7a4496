"""Pairs the series of the real cluster with those of the run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim.engine.observed import Level, Observed
from sim.objects.values.quantity import unit_size
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.steps import SpanSums, Steps
from sim.results.metrics.utilization import Usage
from sim.results.units import Data
from sim.util.arrays import Ints, Numbers


class Series(NamedTuple):
    time: Ints
    values: Numbers


# A pair has the real cluster's series, and then the run's.
Pair = tuple[Series, Series]


def counts(facts: Facts) -> dict[str, Pair]:
    """Return the numbers of nodes and of pending pods."""
    observed, versions = facts.table(Observed), facts.versions
    nodes = SpanSums(np.zeros_like(versions.node), versions.start, versions.end, 1)
    pending = latency.pending(facts)
    return {
        "nodes": (_series(observed.nodes), Series(nodes.time, nodes.counts())),
        "pending": (_series(observed.pending), Series(pending.time, pending.counts())),
    }


def uses(facts: Facts) -> dict[str, Pair]:
    """Return what was really used of each resource, and what the run's pods request of it."""
    used = {k: v for k, v in facts.table(Observed).used.items() if k in facts.names.resources}
    if not used:
        return {}
    usage = Usage(facts)
    return {
        name: (_series(level), Series(usage.time, usage.requested(name) / unit_size(name)))
        for name, level in used.items()
    }


def history(facts: Facts) -> Data:
    """Return the means and peaks over the part of the window that the recording covers."""
    length, (start, end) = facts.table(Observed).length, facts.about.window
    if start >= min(end, length):
        unknown = {side: {"mean": None, "peak": None} for side in ("recorded", "simulated")}
        return {"nodes": unknown, "pending": dict(unknown), "use": {}}

    def statistics(pair: Pair, *sides: str) -> Data:
        window = start, min(end, length)
        return {side: _statistics(each, window) for side, each in zip(sides, pair, strict=True)}

    return {
        **{name: statistics(p, "recorded", "simulated") for name, p in counts(facts).items()},
        "use": {name: statistics(p, "used", "requested") for name, p in uses(facts).items()},
    }


def _series(level: Level) -> Series:
    return Series(np.array(level.time, np.int64), np.array(level.value))


def _statistics(series: Series, window: tuple[int, int]) -> Data:
    time, values = (each[series.time < window[1]] for each in series)
    steps = Steps(np.zeros_like(time), time)
    mean, peak = steps.mean(values, window), steps.peak(values, window[0])
    return {"mean": float(mean[0]), "peak": float(peak[0])}
