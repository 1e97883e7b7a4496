"""How well the load is packed: imbalance across nodes, and capacity that is free but unusable.

Both come from a `SpanSums` with a series for each version of a node. `present` marks the rows
during which that version is there.
"""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import GPU, scale
from sim.results.facts import Facts
from sim.results.metrics.plain import records
from sim.results.metrics.steps import SpanSums, changes, ratio, seconds_within
from sim.results.units import Data
from sim.util.arrays import Floats, Ints, Mask, Numbers
from sim.util.jit import kernel, lean_kernel

_SAMPLE_SIZE = 48
_WHOLE_GPU = scale(GPU)
# A node's utilization is rounded to one of this many steps. Whole numbers add up exactly, so an
# even load has no imbalance at all.
_SHARE_STEPS = 2.0**20


def packing(facts: Facts) -> dict[str, Data]:
    """Return `unusable` and `imbalance` for each resource."""
    stints, versions, resources = facts.stints, facts.versions, facts.names.resources
    count = len(versions.node)
    # Empty spans give each version a row where it starts and where it ends.
    boundaries = np.concatenate([versions.start, versions.end])
    spans = SpanSums(
        np.concatenate([stints.version, np.tile(np.arange(count), 2)]),
        np.concatenate([stints.start, boundaries]),
        np.concatenate([stints.end, boundaries]),
        count,
    )
    version = spans.series
    present = (spans.time >= versions.start[version]) & (spans.time < versions.end[version])
    rows = records(
        unusable=_unusable(facts, spans, present), imbalance=_imbalance(facts, spans, present)
    )
    return dict(zip(resources, rows, strict=True))


def _imbalance(facts: Facts, spans: SpanSums, present: Mask) -> Floats:
    """Return each resource's standard deviation of utilization across nodes, averaged over time."""
    if not len(present):
        return np.full(len(facts.names.resources), np.nan)
    order = np.argsort(spans.time)
    time, version, present = spans.time[order], spans.series[order].astype(np.int32), present[order]
    padding, means = np.zeros(2 * len(spans.first), np.int64), []
    for resource in facts.names.resources:
        asked = np.concatenate([facts.requested(resource)[facts.stints.shape], padding])
        used = spans.levels(asked).astype(np.float64)[order]
        shares = np.full(len(spans.first), np.nan)
        offered = facts.allocatable(resource).astype(np.float64)
        means.append(
            _mean_deviation(time, version, present, used, offered, shares, *facts.about.window)
        )
    return np.round(np.array(means, np.float64) / _SHARE_STEPS, 6)


@lean_kernel
def _mean_deviation(
    time: Ints, version: Numbers, present: Mask, used: Floats, offered: Floats, shares: Floats,
    start: int, end: int,
) -> float:  # fmt: skip
    """Average the standard deviation over a window, or return the final one if no time counts.

    The rows are in time order. `shares` is scratch space for each version's utilization.
    """
    nodes = total = squares = area = span = 0.0
    deviation = np.nan
    for row in range(len(time)):
        node = version[row]
        old = shares[node]
        if not np.isnan(old):
            nodes, total, squares = nodes - 1, total - old, squares - old * old
        shares[node] = np.nan
        if present[row] and offered[node] > 0:
            shares[node] = new = np.rint(used[row] / offered[node] * _SHARE_STEPS)
            nodes, total, squares = nodes + 1, total + new, squares + new * new
        until = time[row + 1] if row + 1 < len(time) else NEVER
        deviation = np.sqrt(max(squares / nodes - (total / nodes) ** 2, 0.0)) if nodes else np.nan
        if nodes and min(until, end) > max(time[row], start):
            length = float(min(until, end) - max(time[row], start))
            area, span = area + deviation * length, span + length
    return area / span if span else deviation


def _unusable(facts: Facts, spans: SpanSums, present: Mask) -> Floats:
    """Return the share of each resource that is free on nodes where a random pod would not fit."""
    resources, stints, versions = facts.names.resources, facts.stints, facts.versions
    if not len(present):  # A run without nodes need not load any kernel.
        return np.full(len(resources), np.nan)
    asked = np.stack([facts.requested(name) for name in resources], axis=1)
    offered = np.stack([facts.allocatable(name) for name in resources], axis=1)
    needs, chances = _sample_requests(asked, np.bincount(facts.pods.shape, minlength=len(asked)))
    start, end = facts.about.window
    if start < end:
        weights = spans.seconds(start, end) * present
        presence = seconds_within(versions.start, versions.end, start, end)
    else:
        weights = ((spans.until == NEVER) & present).astype(np.float64)
        presence = (versions.end == NEVER).astype(np.float64)

    device = facts.pods.device[stints.pod]
    unusable = np.zeros((len(resources), needs.shape[1]))
    _add_unusable(
        (spans.last_event, spans.span, spans.sign, spans.series.astype(np.int64), weights),
        (stints.shape, device, asked),
        (offered, versions.cordoned | versions.failed),
        resources.index(GPU) if GPU in resources else NONE,
        needs,
        np.zeros(len(resources), np.int64),
        np.zeros(int(device.max(initial=NONE)) + 1, np.int64),
        np.zeros(needs.shape[1]),
        unusable,
    )
    shares = ratio((unusable * chances).sum(axis=1), (offered * presence[:, None]).sum(axis=0))
    return np.where(chances.any(axis=1), shares, np.nan)


def _sample_requests(asked: Ints, pods: Ints) -> tuple[Floats, Floats]:
    """Choose the kinds of request that stand for the run's pods.

    Return two arrays indexed by [resource, kind]: what the kind requests, and its chance among
    the pods that request the resource.
    """
    # Several shapes can ask for the same, and their order must not sway the sample.
    order = np.lexsort(asked.T)
    first = np.flatnonzero(changes(*asked[order].T))
    asked, pods = asked[order[first]], np.add.reduceat(pods[order], first)
    drawn = []
    for amounts in asked.T:
        shapes = np.flatnonzero((amounts > 0) & (pods > 0))
        weights = pods[shapes]
        if len(shapes) > _SAMPLE_SIZE:
            shapes = shapes[np.argsort(amounts[shapes], kind="stable")]
            cumulative = np.cumsum(pods[shapes])
            positions = (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE * cumulative[-1]
            shapes = shapes[np.searchsorted(cumulative, positions)]
            weights = np.ones(_SAMPLE_SIZE, np.int64)
        drawn.append((shapes, weights / max(weights.sum(), 1)))
    shapes, weights = map(np.concatenate, zip(*drawn, strict=True))
    needs, kind = np.unique(asked[shapes], axis=0, return_inverse=True)
    chances = np.zeros((len(drawn), len(needs)))
    resource = np.repeat(np.arange(len(drawn)), [len(sample) for sample, _ in drawn])
    np.add.at(chances, (resource, kind.ravel()), weights)
    return np.ascontiguousarray(needs.T, np.float64), chances


@kernel
def _add_unusable(
    rows: tuple[Ints, Ints, Numbers, Ints, Floats],
    pods: tuple[Ints, Ints, Ints],
    nodes: tuple[Ints, Mask],
    gpu: int,
    needs: Floats,
    used: Ints,
    gpu_shares: Ints,
    misfit: Floats,
    unusable: Floats,
) -> None:
    """Add up, in `unusable[resource, kind]`, what is free on a node while that kind would not fit.

    Each row counts by its weight. `used`, `gpu_shares` and `misfit` are scratch space.
    """
    last_event, span, sign, version, weights = rows
    shape, device, asked = pods
    offered, unschedulable = nodes
    event = 0
    for row in range(len(last_event)):
        while event <= last_event[row]:
            stint = span[event]
            if sign[event] != 0 and stint < len(shape):
                for r in range(len(used)):
                    used[r] += sign[event] * asked[shape[stint], r]
                if gpu != NONE and device[stint] != NONE:
                    gpu_shares[device[stint]] += sign[event] * asked[shape[stint], gpu]
            event += 1
        if weights[row] == 0:
            continue
        node = version[row]
        for kind in range(len(misfit)):
            misfit[kind] = 1.0 if unschedulable[node] else 0.0
        for r in range(len(used)):
            room = offered[node, r] - used[r]
            if r == gpu:
                # What is left of a shared GPU serves only a share, and only one GPU at a time.
                largest_remainder = 0
                for taken in gpu_shares:
                    if taken > 0:
                        room -= _WHOLE_GPU - taken
                        largest_remainder = max(largest_remainder, _WHOLE_GPU - taken)
                room = max(room, largest_remainder)
            limit = float(max(room, 0))
            for kind in range(len(misfit)):
                misfit[kind] = 1.0 if needs[r, kind] > limit else misfit[kind]
        for r in range(len(used)):
            free = max(offered[node, r] - used[r], 0) * weights[row]
            for kind in range(len(misfit)):
                unusable[r, kind] += free * misfit[kind]
