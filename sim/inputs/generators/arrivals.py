"""Draws the times at which a generated workload's jobs arrive."""

from __future__ import annotations

import math

import numpy as np

from sim.engine.limits import MAX_PODS, check_count
from sim.inputs.documents.scaling import scaled, warn_of_rounding
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import ArrivalSpec, Daily
from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, HOUR, LONGEST
from sim.util.arrays import Ints, Numbers


def arrival_times(
    spec: ArrivalSpec,
    load: float,
    until: int | None,
    rng: np.random.Generator,
    where: str,
    warn: Warn,
) -> Ints:
    """Return each job's arrival time. A longer run has the arrivals of a shorter one, then more."""
    repeats = spec.rate is not None or spec.every is not None
    if repeats and spec.end is None and spec.count is None and until is None:
        raise InputError(f"{where}: never end; give them an end or a count, or the run an `until`")
    end = min(time for time in (spec.end, until, LONGEST) if time is not None)
    span = max(0, end - spec.start)
    max_jobs = math.inf if spec.count is None else scaled(spec.count, load)
    # Load makes scheduled bursts larger, and anything else more frequent.
    bursts_grow = spec.burst is not None and spec.rate is None
    burst_size = spec.burst or 1
    growth, pace = (load, 1.0) if bursts_grow else (1.0, load)
    if spec.rate is not None:
        gap = HOUR / (spec.rate * pace) if spec.rate else math.inf
    else:
        gap = spec.every / pace if spec.every else max(span, 1)
    # This limits the number of jobs before load enlarges the bursts.
    max_unscaled = spec.count if bursts_grow and spec.count is not None else max_jobs
    check_count(
        min(max_unscaled, max(span / gap, 1) * burst_size) * max(growth, 1),
        MAX_PODS,
        "arrivals",
        where,
    )
    if spec.rate is None:
        offsets = np.arange(math.ceil(min(span / gap, max_unscaled / burst_size))) * float(gap)
    elif spec.daily:
        # Arrivals are drawn at a constant rate, on a clock that runs faster near the daily peak.
        ends = _to_steady_time(spec.daily, np.array([spec.start, spec.start + span]))
        steady_times = ends[0] + _poisson(gap, ends[1] - ends[0], max_jobs / burst_size, rng)
        offsets = np.maximum(_to_clock_time(spec.daily, steady_times) - spec.start, 0)
    else:
        offsets = _poisson(gap, span, max_jobs / burst_size, rng)
    times = spec.start + np.rint(offsets).astype(np.int64)
    times = times[times < end]
    # Rounding the running total carries each burst's remainder to the next.
    unscaled_totals = np.minimum(np.arange(1, len(times) + 1) * float(burst_size), max_unscaled)
    totals = np.floor(unscaled_totals * growth + 0.5).clip(1, max_jobs).astype(np.int64)
    times = np.repeat(times, np.diff(totals, prepend=0))
    if bursts_grow and len(times):
        warn_of_rounding("jobs", int(unscaled_totals[-1]), len(times), load, where, warn)
    elif spec.count and len(times) == max_jobs:
        warn_of_rounding("jobs", spec.count, len(times), load, where, warn)
    return times


def _poisson(gap: float, span: float, most: float, rng: np.random.Generator) -> Numbers:
    """Draw the times of a Poisson process with this mean gap, up to `span`.

    The draws may stop early, once there are at least `most` of them.
    """
    if math.isinf(gap):
        return np.empty(0)
    expected = min(span / gap, most)
    # With ten standard deviations to spare, the draws do not run out.
    times = np.cumsum(rng.standard_exponential(int(expected + 10 * expected**0.5 + 50))) * gap
    return times[times < span]


def _one_day(daily: Daily) -> tuple[Numbers, Numbers]:
    """Return each minute of a day, and its steady time.

    A moment's steady time is how long the mean rate would take to bring as many arrivals.
    """
    clock = np.linspace(0, DAY, 1441)
    wave = np.sin(2 * np.pi * (clock - daily.peak) / DAY)
    return clock, clock + daily.amplitude * DAY / (2 * np.pi) * (wave - wave[0])


def _to_steady_time(daily: Daily, times: Numbers) -> Numbers:
    clock, steady = _one_day(daily)
    converted: Numbers = times // DAY * DAY + np.interp(times % DAY, clock, steady)
    return converted


def _to_clock_time(daily: Daily, times: Numbers) -> Numbers:
    clock, steady = _one_day(daily)
    converted: Numbers = times // DAY * DAY + np.interp(times % DAY, steady, clock)
    return converted
