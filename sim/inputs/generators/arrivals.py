"""When a generated workload's jobs arrive."""

from __future__ import annotations

import math

import numpy as np

from sim.engine.limits import MAX_PODS, check_count
from sim.inputs.notes import Warn
from sim.inputs.scenario.fields import ArrivalSpec, Daily
from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, HOUR, LONGEST
from sim.util.arrays import Ints


def scaled(count: int, load: float) -> int:
    """To the nearest whole number, but never from some to none."""
    return max(min(count, 1), math.floor(count * load + 0.5))


def warn_of_rounding(
    what: str, before: int, after: int, load: float, where: str, warn: Warn
) -> None:
    if abs(after - before * load) > 0.05 * before * load:
        change = f"{before:,} {what} become {after:,}"
        warn(f"{what} are whole numbers, so at load {load:g} {change}", where)


def arrival_times(
    spec: ArrivalSpec,
    load: float,
    until: int | None,
    rng: np.random.Generator,
    where: str,
    warn: Warn,
) -> Ints:
    """A longer run has the same arrivals as a shorter one, and then more."""
    repeats = spec.rate is not None or spec.every is not None
    if repeats and spec.end is None and spec.count is None and until is None:
        raise InputError(f"{where}: never end; give them an end or a count, or the run an `until`")
    end = min(limit for limit in (spec.end, until, LONGEST) if limit is not None)
    span = max(0, end - spec.start)
    most = math.inf if spec.count is None else scaled(spec.count, load)
    # Load makes scheduled bursts larger, and anything else more frequent.
    larger = spec.burst is not None and spec.rate is None
    size = spec.burst or 1
    growth, pace = (load, 1.0) if larger else (1.0, load)
    if spec.rate is not None:
        gap = HOUR / (spec.rate * pace) if spec.rate else math.inf
    else:
        gap = spec.every / pace if spec.every else max(span, 1)
    # How many there may be before the bursts grow.
    limit = spec.count if larger and spec.count is not None else most
    check_count(min(limit, max(span / gap, 1) * size) * max(growth, 1), MAX_PODS, "arrivals", where)
    if spec.rate is None:
        offsets = np.arange(math.ceil(min(span / gap, limit / size))) * float(gap)
    elif spec.daily:
        before = _busy_time(spec.daily, np.array([spec.start, spec.start + span]))
        busy = before[0] + _poisson(gap, before[1] - before[0], most / size, rng)
        offsets = np.maximum(_clock_time(spec.daily, busy) - spec.start, 0)
    else:
        offsets = _poisson(gap, span, most / size, rng)
    times = spec.start + np.rint(offsets).astype(np.int64)
    times = times[times < end]
    # Rounding the running total carries each burst's remainder to the next.
    plain = np.minimum(np.arange(1, len(times) + 1) * float(size), limit)
    totals = np.floor(plain * growth + 0.5).clip(1, most).astype(np.int64)
    times = np.repeat(times, np.diff(totals, prepend=0))
    if larger and len(times):
        warn_of_rounding("jobs", int(plain[-1]), len(times), load, where, warn)
    elif spec.count and len(times) == most:
        warn_of_rounding("jobs", spec.count, len(times), load, where, warn)
    return times


def _poisson(gap: float, span: float, most: float, rng: np.random.Generator) -> np.ndarray:
    if math.isinf(gap):
        return np.empty(0)
    expected = min(span / gap, most)
    # Ten standard deviations to spare: the draws never run out.
    times = np.cumsum(rng.standard_exponential(int(expected + 10 * expected**0.5 + 50))) * gap
    return times[times < span]


def _one_day(daily: Daily) -> tuple[np.ndarray, np.ndarray]:
    """Times of day, and how long the mean rate would take to bring the arrivals up to each."""
    clock = np.linspace(0, DAY, 1441)
    wave = np.sin(2 * np.pi * (clock - daily.peak) / DAY)
    return clock, clock + daily.amplitude * DAY / (2 * np.pi) * (wave - wave[0])


def _busy_time(daily: Daily, times: np.ndarray) -> np.ndarray:
    clock, busy = _one_day(daily)
    return times // DAY * DAY + np.interp(times % DAY, clock, busy)


def _clock_time(daily: Daily, times: np.ndarray) -> np.ndarray:
    clock, busy = _one_day(daily)
    return times // DAY * DAY + np.interp(times % DAY, busy, clock)
