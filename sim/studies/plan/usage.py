"""The nodes, cost and limiting resource of each pool, each zone, and each pool in a zone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.results.facts import Facts
from sim.results.metrics.utilization import utilization_of_nodes
from sim.results.units import Data
from sim.tiers.nodes.results.metrics import over_time
from sim.tiers.nodes.results.records import NodeTypes
from sim.util.arrays import Mask

Number = int | float  # The union keeps a whole number whole when a reading is decoded.
Place = tuple[str | None, str | None]  # This is a pool and a zone, where None stands for all.


class Utilization(NamedTuple):
    """The use of one resource. The limiting resource has the largest of these tuples."""

    peak: Number
    mean: Number
    resource: str


@dataclass(frozen=True)
class Usage:
    """How one run used the nodes of one place. Nodes and cost are those of `_paid_for`."""

    pool: str | None
    zone: str | None
    nodes: int
    cost_per_hour: float | None
    resources: list[Utilization]


def usage_of(facts: Facts, models: Iterable[tuple[str, str]], devices: Data) -> list[Usage]:
    """Give the usage of every place in a run. `devices` has the statistics of each device model."""
    if not len(facts.versions.node):
        return []
    counted = _paid_for(facts)
    rows = [
        *_grouped(facts, counted, by_pool=True, by_zone=True),
        *_grouped(facts, counted, by_pool=True, by_zone=False),
        *_grouped(facts, counted, by_pool=False, by_zone=True),
    ]
    # The use of a device model is known only for the cluster as a whole.
    for pool, model in models:
        if model not in devices:
            continue
        zones = {row.zone for row in rows if row.pool == pool} - {None}
        for row in rows:
            if row.pool == pool or (row.pool is None and row.zone in zones):
                row.resources.extend(_used({model: devices[model]}))
    return rows


def summarize_usage(usage: Iterable[Usage]) -> dict[Place, Data]:
    """Combine the usage of all the runs of one size into a row of the summary for each place.

    Nodes and cost are those of the first run.
    """
    by_place: dict[Place, list[Usage]] = defaultdict(list)
    for row in usage:
        by_place[row.pool, row.zone].append(row)
    summary: dict[Place, Data] = {}
    for place, rows in by_place.items():
        limiting = max((use for row in rows for use in row.resources), default=None)
        peaks = {use.resource: use.peak for use in sorted(u for row in rows for u in row.resources)}
        summary[place] = {
            "nodes": rows[0].nodes,
            "cost_per_hour": rows[0].cost_per_hour,
            "limiting_resource": limiting.resource if limiting else None,
            "peak": limiting.peak if limiting else None,
            "unused": {name: 1 - peak for name, peak in reversed(peaks.items())},
        }
    return summary


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Add up the costs that are known. Return None if none is."""
    known = [cost for cost in costs if cost is not None]
    return round(sum(known), 9) if known else None


def _used(statistics: Data) -> list[Utilization]:
    return [
        Utilization(row["peak"], row["mean"] or 0, resource)
        for resource, row in statistics.items()
        if row["peak"]
    ]


def is_ordered(facts: Facts) -> Mask:
    """Mark the versions of the nodes that an autoscaler added."""
    return np.isin(facts.versions.node, facts.table(NodeTypes).ordered)


def _paid_for(facts: Facts) -> Mask:
    """Mark the versions of nodes that count: those of the start, or of an autoscaler's peak.

    Otherwise a plan would seem to save what the autoscaler then spends in another pool.
    """
    versions = facts.versions
    is_scaled = np.isin(versions.pool, versions.pool[is_ordered(facts)])
    peak = 0
    if is_scaled.any():
        steps, nodes, cost = over_time(facts, (~is_scaled).astype(np.int64), 2)
        rows = np.flatnonzero(steps.series == 0)
        peak = steps.time[rows[np.lexsort((nodes[rows], np.nan_to_num(cost[rows])))[-1]]]
    at_peak = (versions.start <= peak) & (peak < versions.end)
    return np.where(is_scaled, at_peak, versions.start == 0)


def _grouped(facts: Facts, counted: Mask, by_pool: bool, by_zone: bool) -> Iterator[Usage]:
    versions, names = facts.versions, facts.names
    places = np.zeros_like(versions.pool)
    if by_pool:
        places += versions.pool * len(names.zones)
    if by_zone:
        places += versions.zone
    codes, group = np.unique(places, return_inverse=True)
    # Failed nodes are set apart, so that the peak is that of the nodes that are up.
    of_groups = utilization_of_nodes(
        facts, np.where(versions.failed, len(codes), group), len(codes) + 1
    )
    for i, statistics in enumerate(list(of_groups)[:-1]):
        pool, zone = divmod(int(codes[i]), len(names.zones))
        prices = versions.price[(group == i) & counted]
        yield Usage(
            pool=names.pools[pool] if by_pool else None,
            zone=names.zones[zone] if by_zone else None,
            nodes=len(prices),
            cost_per_hour=total_cost(None if np.isnan(p) else p for p in prices.tolist()),
            resources=_used(statistics),
        )
