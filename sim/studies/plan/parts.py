"""The nodes, cost and limiting resource of each pool, each zone, and each pool in a zone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data
from sim.results.metrics.utilization import utilization_of_nodes

Place = tuple[str | None, str | None]  # a pool and a zone; None stands for all


def parts(facts: Facts, models: Iterable[tuple[str, str]], devices: Data) -> list[Data]:
    """Of one run. Nodes and cost are those at its start."""
    if not len(facts.versions.node):
        return []
    ways = ((True, True), (True, False), (False, True))
    rows = [row for by_pool, by_zone in ways for row in _parts(facts, by_pool, by_zone)]
    # The use of a device model is known only for the cluster as a whole.
    for pool, model in models:
        zones = {row["zone"] for row in rows if row["pool"] == pool} - {None}
        for row in rows:
            if row["pool"] == pool or (row["pool"] is None and row["zone"] in zones):
                row["use"] += _use({model: devices[model]} if model in devices else {})
    return rows


def _use(statistics: Data) -> list[list[Any]]:
    return [[u["peak"], u["mean"] or 0, name] for name, u in statistics.items() if u["peak"]]


def _parts(facts: Facts, by_pool: bool, by_zone: bool) -> Iterator[Data]:
    versions, names = facts.versions, facts.names
    places = versions.pool * by_pool * len(names.zones) + versions.zone * by_zone
    codes, part = np.unique(places, return_inverse=True)
    for i, use in enumerate(utilization_of_nodes(facts, part, len(codes))):
        pool, zone = divmod(int(codes[i]), len(names.zones))
        prices = versions.price[(part == i) & (versions.start == 0)]
        yield {
            "pool": names.pools[pool] if by_pool else None,
            "zone": names.zones[zone] if by_zone else None,
            "nodes": len(prices),
            "cost_per_hour": total_cost(None if np.isnan(p) else p for p in prices.tolist()),
            "use": _use(use),
        }


def fullest(readings: list[Data]) -> dict[Place, Data]:
    """Over all the runs of one size. The limiting resource has the highest peak, and then mean."""
    rows: dict[Place, list[Data]] = defaultdict(list)
    for row in (row for reading in readings for row in reading["parts"]):
        rows[row["pool"], row["zone"]].append(row)
    found = {}
    for place, own in rows.items():
        peak, _, resource = max((use for row in own for use in row["use"]), default=[None] * 3)
        found[place] = {name: own[0][name] for name in ("nodes", "cost_per_hour")}
        found[place] |= {"limiting_resource": resource, "peak": peak}
    return found


def total_cost(costs: Iterable[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return round(sum(known), 9) if known else None
