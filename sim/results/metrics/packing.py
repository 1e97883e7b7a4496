"""How well the load is packed: imbalance across nodes, and capacity that is free but unusable."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import GPU, scale
from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data, records
from sim.results.metrics.steps import Tally, changes, ratio, seconds_within
from sim.util.arrays import Floats, Ints, Mask, Numbers
from sim.util.jit import kernel, lean_kernel

SAMPLE = 48
_WHOLE_GPU = scale(GPU)
# Shares in whole steps of this size add up exactly, so an even load has no imbalance at all.
_GRAIN = 2.0**20


def packing(facts: Facts) -> dict[str, Data]:
    """`unusable` and `imbalance`, for each resource."""
    stints, versions, resources = facts.stints, facts.versions, facts.names.resources
    count = len(versions.node)
    # Empty spans give each version a row where it starts and where it ends.
    marks = np.concatenate([versions.start, versions.end])
    tally = Tally(
        np.concatenate([stints.version, np.tile(np.arange(count), 2)]),
        np.concatenate([stints.start, marks]),
        np.concatenate([stints.end, marks]),
        count,
    )
    there = (tally.time >= versions.start[tally.series]) & (tally.time < versions.end[tally.series])
    rows = records(
        unusable=_unusable(facts, tally, there), imbalance=_imbalance(facts, tally, there)
    )
    return dict(zip(resources, rows, strict=True))


def _imbalance(facts: Facts, tally: Tally, there: Mask) -> Floats:
    """The mean over time of the standard deviation of the nodes' utilization."""
    if not len(there):
        return np.full(len(facts.names.resources), np.nan)
    order = np.argsort(tally.time)
    time, version, there = tally.time[order], tally.series[order].astype(np.int32), there[order]
    padding, means = np.zeros(2 * len(tally.first), np.int64), []
    for resource in facts.names.resources:
        asked = np.concatenate([facts.asked(resource)[facts.stints.shape], padding])
        used = tally.levels(asked).astype(np.float64)[order]
        shares = np.full(len(tally.first), np.nan)
        offered = facts.offered(resource).astype(np.float64)
        means.append(
            _mean_deviation(time, version, there, used, offered, shares, *facts.about.window)
        )
    return (np.array(means) / _GRAIN).round(6)


@lean_kernel
def _mean_deviation(
    time: Ints, version: Numbers, there: Mask, used: Floats, offered: Floats, shares: Floats,
    start: int, end: int,
) -> float:  # fmt: skip
    """The rows are in time order. The final value stands in where the window has no length."""
    nodes = total = squares = area = span = 0.0
    deviation = np.nan
    for row in range(len(time)):
        node = version[row]
        old = shares[node]
        if not np.isnan(old):
            nodes, total, squares = nodes - 1, total - old, squares - old * old
        shares[node] = np.nan
        if there[row] and offered[node] > 0:
            shares[node] = new = np.rint(used[row] / offered[node] * _GRAIN)
            nodes, total, squares = nodes + 1, total + new, squares + new * new
        until = time[row + 1] if row + 1 < len(time) else NEVER
        deviation = np.sqrt(max(squares / nodes - (total / nodes) ** 2, 0.0)) if nodes else np.nan
        if nodes and min(until, end) > max(time[row], start):
            length = float(min(until, end) - max(time[row], start))
            area, span = area + deviation * length, span + length
    return area / span if span else deviation


def _unusable(facts: Facts, tally: Tally, there: Mask) -> Floats:
    resources, stints, versions = facts.names.resources, facts.stints, facts.versions
    if not len(there):  # spares a run without nodes the loading of any kernel
        return np.full(len(resources), np.nan)
    asked = np.stack([facts.asked(name) for name in resources], axis=1)
    offered = np.stack([facts.offered(name) for name in resources], axis=1)
    needs, chances = _sample(asked, np.bincount(facts.pods.shape, minlength=len(asked)))
    start, end = facts.about.window
    if start < end:
        weights = tally.seconds(start, end) * there
        presence = seconds_within(versions.start, versions.end, start, end)
    else:
        weights = ((tally.until == NEVER) & there).astype(np.float64)
        presence = (versions.end == NEVER).astype(np.float64)

    device = facts.pods.device[stints.pod]
    lost = np.zeros((len(resources), needs.shape[1]))
    _sweep(
        (tally.settled, tally.span, tally.sign, tally.series.astype(np.int64), weights),
        (stints.shape, device, asked),
        (offered, versions.cordoned | versions.failed),
        resources.index(GPU) if GPU in resources else NONE,
        needs,
        np.zeros(len(resources), np.int64),
        np.zeros(int(device.max(initial=NONE)) + 1, np.int64),
        np.zeros(needs.shape[1]),
        lost,
    )
    shares = ratio((lost * chances).sum(axis=1), (offered * presence[:, None]).sum(axis=0))
    return np.where(chances.any(axis=1), shares, np.nan)


def _sample(asked: Ints, pods: Ints) -> tuple[Floats, Floats]:
    """Requests as [resource, kind], and each kind's chance among pods that ask for a resource."""
    # Several shapes can ask for the same, and their order must not sway the sample.
    order = np.lexsort(asked.T)
    first = np.flatnonzero(changes(*asked[order].T))
    asked, pods = asked[order[first]], np.add.reduceat(pods[order], first)
    drawn = []
    for amounts in asked.T:
        shapes = np.flatnonzero((amounts > 0) & (pods > 0))
        weights = pods[shapes]
        if len(shapes) > SAMPLE:
            shapes = shapes[np.argsort(amounts[shapes], kind="stable")]
            upto = np.cumsum(pods[shapes])
            places = (np.arange(SAMPLE) + 0.5) / SAMPLE * upto[-1]
            shapes, weights = shapes[np.searchsorted(upto, places)], np.ones(SAMPLE, np.int64)
        drawn.append((shapes, weights / max(weights.sum(), 1)))
    shapes, weights = map(np.concatenate, zip(*drawn, strict=True))
    needs, kind = np.unique(asked[shapes], axis=0, return_inverse=True)
    chances = np.zeros((len(drawn), len(needs)))
    resource = np.repeat(np.arange(len(drawn)), [len(each) for each, _ in drawn])
    np.add.at(chances, (resource, kind.ravel()), weights)
    return np.ascontiguousarray(needs.T, np.float64), chances


@kernel
def _sweep(
    rows: tuple[Ints, Ints, Numbers, Ints, Floats],
    pods: tuple[Ints, Ints, Ints],
    nodes: tuple[Ints, Mask],
    gpu: int,
    needs: Floats,
    used: Ints,
    shares: Ints,
    misfit: Floats,
    lost: Floats,
) -> None:
    """Add up, as `lost[resource, kind]`, what is free on a node while that kind would not fit."""
    settled, span, sign, version, weights = rows
    shape, device, asked = pods
    offered, closed = nodes
    event = 0
    for row in range(len(settled)):
        while event <= settled[row]:
            stint = span[event]
            if sign[event] != 0 and stint < len(shape):
                for r in range(len(used)):
                    used[r] += sign[event] * asked[shape[stint], r]
                if gpu != NONE and device[stint] != NONE:
                    shares[device[stint]] += sign[event] * asked[shape[stint], gpu]
            event += 1
        if weights[row] == 0:
            continue
        node = version[row]
        for kind in range(len(misfit)):
            misfit[kind] = 1.0 if closed[node] else 0.0
        for r in range(len(used)):
            room = offered[node, r] - used[r]
            if r == gpu:
                # What is left of a shared GPU serves only a share, and only one GPU at a time.
                widest = 0
                for taken in shares:
                    if taken > 0:
                        room -= _WHOLE_GPU - taken
                        widest = max(widest, _WHOLE_GPU - taken)
                room = max(room, widest)
            limit = float(max(room, 0))
            for kind in range(len(misfit)):
                misfit[kind] = 1.0 if needs[r, kind] > limit else misfit[kind]
        for r in range(len(used)):
            free = max(offered[node, r] - used[r], 0) * weights[row]
            for kind in range(len(misfit)):
                lost[r, kind] += free * misfit[kind]
