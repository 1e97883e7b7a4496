"""Repeats, drops and moves the rows of a trace, for load, compress, resampleDays and fill."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from sim.engine.limits import MAX_PODS, check_count
from sim.engine.rows import UNKNOWN, PodRows, unique_names
from sim.objects.errors import InputError
from sim.objects.pods.requests import pod_requests
from sim.objects.values.duration import DAY, LONGEST, NEVER, SECOND
from sim.objects.values.quantity import GPU
from sim.util.arrays import Floats, Ints


def with_load(rows: PodRows, load: float, rng: np.random.Generator) -> PodRows:
    """Repeat or drop random rows at their own times, so demand scales alike at every moment."""
    check_count(int(rows.pods.sum()) * load, MAX_PODS, f"pods at load {load:g}", rows.source)
    copies = np.full(len(rows), math.floor(load))
    # One order serves every load, so that a higher load holds all the rows of a lower one.
    copies[rng.permutation(len(rows))[: round(load % 1 * len(rows))]] += 1
    return _chosen(rows, np.repeat(np.arange(len(rows)), copies))


def compressed(rows: PodRows, factor: float) -> PodRows:
    """Divide the arrival times by a factor. The run times stay as they are."""
    if int(rows.arrival.max(initial=0)) / factor > LONGEST:
        raise InputError(f"{rows.source}: compress: the trace would last over 100 years")
    return rows.arriving_at(np.rint(rows.arrival / factor).astype(np.int64))


def by_day(rows: PodRows, days: int, rng: np.random.Generator) -> PodRows:
    """Make a trace of this many days, each a copy of a whole day drawn from the rows."""
    later = np.flatnonzero(~rows.initial)
    times = rows.arrival[later]
    first = int(times[0]) if len(times) else 0
    # A last day that is cut short would pass for a quiet one.
    whole_days = (int(times.max(initial=0)) - first + DAY // 10) // DAY
    if not whole_days:
        raise InputError(f"{rows.source}: resampleDays: the trace is shorter than a day")
    edges = np.searchsorted(times, first + DAY * np.arange(whole_days + 1))
    drawn = rng.integers(whole_days, size=days)
    sizes = np.diff(edges)[drawn]
    check_count(sizes.sum(), MAX_PODS, "rows", rows.source)
    initial = np.flatnonzero(rows.initial)
    picked = np.concatenate([initial, *(later[edges[day] : edges[day + 1]] for day in drawn)])
    shifts = np.repeat((np.arange(days) - drawn) * DAY, sizes)
    chosen = _chosen(rows, picked)
    return chosen.arriving_at(chosen.arrival + np.concatenate([np.zeros_like(initial), shifts]))


def filled(rows: PodRows, resource: str, target: float, rng: np.random.Generator) -> PodRows:
    """Draw rows until they ask for `target` in all, as in Weng et al. (USENIX ATC 2023).

    The rows arrive a second apart, in random order, and never finish.
    """
    demand = _demand(rows, resource)
    if not demand.any():
        raise InputError(f"{rows.source}: fill: no row asks for {resource}")
    check_count(target / demand.mean() * rows.pods.mean(), MAX_PODS, "pods", f"{rows.source}: fill")
    order = rng.permutation(len(rows))
    totals = np.cumsum(demand[order])
    parts, total = [order[totals <= target]], totals[-1]
    # The paper's test for stopping counts only one GPU of a pod, so the last pod can overshoot.
    tested = np.minimum(demand, 1000) if resource == GPU else demand
    while total < target:
        drawn = rng.integers(len(rows), size=4096)
        after = total + np.cumsum(demand[drawn])
        stops = after - demand[drawn] + tested[drawn] > target
        parts.append(drawn[: stops.argmax()] if stops.any() else drawn)
        total = math.inf if stops.any() else after[-1]
    chosen = _chosen(rows, np.concatenate(parts))
    count = len(chosen)
    return dataclasses.replace(
        chosen,
        arrival=np.arange(count) * SECOND,
        run_time=np.full(count, NEVER),
        deadline=np.full(count, NEVER),
        initial=np.zeros(count, bool),
        recorded_wait=np.full(count, UNKNOWN),
    )


def pod_amounts(rows: PodRows, resource: str) -> Ints:
    """Return what one pod of each row asks for, with all its containers, in counted units."""
    column = rows.resources.index(resource) if resource in rows.resources else None
    given = np.full(len(rows), UNKNOWN) if column is None else rows.requests[:, column]
    amounts, kinds = np.unique(given, return_inverse=True)
    pairs, codes = np.unique(rows.template * len(amounts) + kinds, return_inverse=True)
    totals = []
    for index, kind in zip(*np.divmod(pairs, len(amounts)), strict=True):
        asked = [int(amounts[kind]) if name == resource else UNKNOWN for name in rows.resources]
        template = rows.template_with(index, asked)
        share = template.gpu_share if resource == GPU else 0
        totals.append(pod_requests(template.spec, {}, True).get(resource, 0) + share)
    return np.array(totals, np.int64)[codes]


def _demand(rows: PodRows, resource: str) -> Floats:
    demand: Floats = pod_amounts(rows, resource) * rows.pods.astype(float)
    return demand


def _chosen(rows: PodRows, picked: Ints) -> PodRows:
    """Take these rows. A row that is taken again gets a new name and no recorded wait."""
    chosen = rows.take(picked)
    original = np.zeros(len(picked), bool)
    original[np.unique(picked, return_index=True)[1]] = True
    waits = np.where(original, chosen.recorded_wait, UNKNOWN)
    return dataclasses.replace(chosen, names=unique_names(chosen.names), recorded_wait=waits)
