"""Node-hours, costs and evictions. Those about nodes cover the window."""

from __future__ import annotations

from collections import Counter

import numpy as np

from sim.engine.causes import CauseCode
from sim.engine.ledger_tables import Codes
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.plain import records
from sim.results.metrics.steps import SpanSums, changes, ratio, seconds_within
from sim.results.metrics.utilization import costs
from sim.results.units import Data
from sim.tiers.nodes.results.records import Evictions, NodeTypes
from sim.util.arrays import Floats, Ints, Numbers

GROUPINGS = ("pool", "type", "capacity_type")

_WITHOUT_NODE = (CauseCode.REFUSED, CauseCode.PREEMPTING, CauseCode.NODE)
# No node could have ended a wait for one of these.
_BEFORE_SCHEDULING = (
    CauseCode.QUOTA,
    CauseCode.ADMISSION,
    CauseCode.PLACEMENT,
    CauseCode.CONTROLLER,
    CauseCode.HELD,
)


def groups(facts: Facts, by: str) -> tuple[list[str], Ints]:
    """Return the names of one of `GROUPINGS`, and the group of each version of a node."""
    if by == "pool":
        return facts.names.pools, facts.versions.pool
    codes = Codes[str]()
    of_node = getattr(facts.table(NodeTypes), by) or [""] * len(facts.names.nodes)
    of_version = np.array([codes[of_node[node]] for node in facts.versions.node.tolist()], np.int64)
    return list(codes), of_version


def over_time(facts: Facts, of_version: Ints, count: int) -> tuple[SpanSums, Numbers, Floats]:
    """Return each group's steps, and its nodes and hourly cost at each. No price gives NaN."""
    versions = facts.versions
    steps = SpanSums(of_version, versions.start, versions.end, count)
    priced = np.bincount(of_version, ~np.isnan(versions.price), count) > 0
    millionths = steps.levels((np.nan_to_num(versions.price) * 1e6).round())
    return steps, steps.counts(), np.where(priced[steps.series], millionths / 1e6, np.nan)


def provisioned(facts: Facts) -> Data:
    """Return the `provisioned` of a summary."""
    unrequested = _unrequested_costs(facts)
    whole = _rows(facts, np.zeros_like(facts.versions.node), 1, unrequested)[0]
    whole |= _waits_for_nodes(facts)
    for by in GROUPINGS:
        names, of_version = groups(facts, by)
        rows = _rows(facts, of_version, len(names), unrequested) if any(names) else []
        whole[f"by_{by}"] = {name: rows[names.index(name)] for name in sorted(names) if name}
    return whole


def evictions(facts: Facts) -> Data:
    """Return the `evictions` of a summary, which leave out the warm-up."""
    table, start = facts.table(Evictions), facts.about.window[0]
    pairs = zip(table.time, table.evictor, strict=True)
    counts = Counter(table.evictors[evictor] for time, evictor in pairs if time >= start)
    return {"total": counts.total(), "by_evictor": dict(counts.most_common())}


def _rows(facts: Facts, of_version: Ints, count: int, unrequested: Floats) -> list[Data]:
    versions, window = facts.versions, facts.about.window
    steps = SpanSums(of_version, versions.start, versions.end, count)
    hours = seconds_within(versions.start, versions.end, *window) / 3600
    cost = np.array([row["window"] for row in costs(facts, of_version, count)], np.float64)
    # A version that does not follow straight on another of its node is the start of a node's life.
    first = changes(versions.node) | (versions.start != np.roll(versions.end, 1))
    # A node that is ordered at time 0 offers nothing yet, unlike those that the run starts with.
    is_new = (versions.start > 0) | ~np.isin(np.arange(len(first)), facts.capacities.version)
    added = first & is_new & (versions.start >= window[0])
    removed = np.roll(first, -1) & (versions.end != NEVER) & (versions.end >= window[0])
    return records(
        node_hours=np.bincount(of_version, hours, count).round(9),
        mean_nodes=steps.mean(steps.counts(), window),
        peak_nodes=steps.peak(steps.counts(), window[0]).astype(np.int64),
        added=np.bincount(of_version[added], minlength=count),
        removed=np.bincount(of_version[removed], minlength=count),
        cost=cost,
        unrequested_cost=np.where(
            np.isnan(cost), cost, np.bincount(of_version, unrequested, count).round(9)
        ),
    )


def _unrequested_costs(facts: Facts) -> Floats:
    """Return, for each version of a node, the part of its cost that no request accounts for.

    A node's requested share is that of its GPUs if it has any, and else the larger of those of its
    CPU and its memory. Each is a mean over the node's time in the window.
    """
    versions, stints, window = facts.versions, facts.stints, facts.about.window
    seconds = seconds_within(versions.start, versions.end, *window)
    cost = np.nan_to_num(versions.price) * seconds / 3600
    if not cost.any():
        return cost
    held, nodes = seconds_within(stints.start, stints.end, *window), len(facts.names.nodes)

    def share(resource: str) -> Floats:
        used = np.bincount(versions.node[stints.version], facts.held(resource) * held, nodes)
        return ratio(used, np.bincount(versions.node, facts.allocatable(resource) * seconds, nodes))

    requested = np.fmax(share(CPU), share(MEMORY))
    if GPU in facts.names.resources:
        of_gpus = share(GPU)
        requested = np.where(np.isnan(of_gpus), requested, of_gpus)
    was_ready = np.isin(np.arange(len(cost)), facts.capacities.version)
    unrequested: Floats = cost * (
        1 - np.minimum(np.nan_to_num(requested), 1)[versions.node] * was_ready
    )
    return unrequested


def _waits_for_nodes(facts: Facts) -> Data:
    """Count the pods that found no node, and give their waits for the scheduler.

    An unplaceable pod is left out, since its wait is only the length of the run.
    """
    found_none = np.array([code in _WITHOUT_NODE for code in facts.names.cause_codes])
    periods = latency.wait_periods(facts)
    waited = np.zeros(len(facts.pods.shape), np.bool_)
    waited[periods.pod[found_none[periods.cause]]] = True
    waited[facts.unplaced.pod[facts.unplaced.unplaceable]] = False
    waited &= latency.after_warm_up(facts)
    counts = np.array([code not in _BEFORE_SCHEDULING for code in facts.names.cause_codes])
    lengths = (periods.end - periods.start) * counts[periods.cause] / SECOND
    seconds = np.bincount(periods.pod, lengths, len(waited)) * waited
    count, total = int(waited.sum()), float(seconds.sum())
    return {
        "pods_waited": count,
        "mean_wait": total / count if count else 0,
        "total_wait": total,
        "replicas_wait": float(seconds[latency.is_replica(facts)].sum()),
    }
