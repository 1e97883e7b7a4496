"""The metrics of a hub's placements, and of what became of them in the members."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.results.facts import Facts
from sim.results.metrics import gauges, latency
from sim.results.metrics.plain import records
from sim.results.metrics.steps import SpanSums, Steps, changes
from sim.results.metrics.utilization import UsageTable
from sim.results.units import Data
from sim.tiers.multicluster.results.records import PLACEMENT
from sim.util.arrays import Floats, Ints, Mask, Numbers
from sim.util.text import and_more

_SKEW_STATISTICS = ("max", "mean", "final")


class MemberUsage(SpanSums):
    """This tracks what is requested and allocatable in each member over time.

    It adds up four kinds of span: a pod's time on a node, a version of a node, a replica's time
    in a member without nodes, and a version of such a member's summary.
    """

    def __init__(self, facts: Facts) -> None:
        stints, versions = facts.stints, facts.versions
        pods, summaries = facts.pods, facts.summaries
        self._facts = facts
        self._nodes = np.flatnonzero(versions.cluster != NONE)
        self._stints = np.flatnonzero(versions.cluster[stints.version] != NONE)
        self._pods = np.flatnonzero(in_summaries(facts))
        spans = (
            (versions.cluster[stints.version], stints.start, stints.end, self._stints),
            (versions.cluster, versions.start, versions.end, self._nodes),
            (pods.cluster, pods.bound, pods.ended, self._pods),
            (summaries.member, summaries.start, summaries.end, np.arange(len(summaries.member))),
        )
        member = np.concatenate([members[rows] for members, _, _, rows in spans])
        start = np.concatenate([starts[rows] for _, starts, _, rows in spans])
        end = np.concatenate([ends[rows] for _, _, ends, rows in spans])
        super().__init__(member, start, end, len(facts.names.members))

    def amounts(self, resource: str) -> tuple[Numbers, Numbers]:
        """Return the requested and the allocatable amount of a resource at each step."""
        facts, summaries = self._facts, self._facts.summaries
        of_resource = summaries.resource == facts.names.resources.index(resource)
        held, offered = facts.held(resource)[self._stints], facts.allocatable(resource)[self._nodes]
        asked, zeros = facts.requested(resource)[facts.pods.shape[self._pods]], np.zeros_like
        # Each list has one part for each of the four kinds of span.
        requested = [held, zeros(offered), asked, summaries.used * of_resource]
        allocatable = [zeros(held), offered, zeros(asked), summaries.allocatable * of_resource]
        return self.levels(np.concatenate(requested)), self.levels(np.concatenate(allocatable))


class SkewSeries(Steps):
    """This has a series for each placement and key. Its skew is NaN while nothing is placed."""

    def __init__(self, facts: Facts) -> None:
        rows = facts.cluster_skews
        super().__init__(np.cumsum(changes(rows.placement, rows.key)) - 1, rows.time)
        self.skew: Floats = np.where(rows.skew == NONE, np.nan, rows.skew)
        pairs = zip(rows.placement[self.first].tolist(), rows.key[self.first].tolist(), strict=True)
        self.names = [(facts.names.placements[p][1], facts.names.member_keys[k]) for p, k in pairs]


def in_summaries(facts: Facts) -> Mask:
    """Return which replicas count as placed only because their member has no nodes."""
    pods = facts.pods
    placed: Mask = pods.placed & (pods.cluster != NONE) & (pods.given == NEVER)
    return placed


def pending_in_members(facts: Facts, by_member: bool) -> SpanSums:
    """Count over time the pods that a member has been given and has not bound.

    With `by_member` there is a series for each member. Otherwise there is one for them all.
    """
    pods = facts.pods
    rows = np.flatnonzero(pods.given != NEVER)
    start = np.maximum(pods.given[rows], 0)
    end = np.maximum(latency.wait_ends(facts)[rows], start)
    if by_member:
        return SpanSums(pods.cluster[rows], start, end, len(facts.names.members))
    return SpanSums(np.zeros_like(pods.cluster[rows]), start, end, 1)


def clusters(facts: Facts) -> Data:
    """Return the `clusters` part of a summary."""
    preemptions = facts.displacements
    members = _members(facts) if facts.names.members else {}
    return {
        "count": len(members),
        "with_nodes": sum(row["nodes"] is not None for row in members.values()),
        "pending": latency.pending_statistics(facts, pending_in_members(facts, by_member=False))[0],
        "time_to_placement": gauges.delays(facts, PLACEMENT),
        "preemptions": {
            "victims": len(np.unique(preemptions.victim)),
            "preemptors": len(np.unique(preemptions.preemptor)),
            "replicas": int(preemptions.units.sum()),
        },
        "skew": _skew(facts),
        "members": members,
    }


def overfull(summary: Data) -> list[str]:
    """Return a warning if some member without nodes was given more than it has room for."""
    peaks = [
        (row["peak"], name, resource)
        for name, member in summary["members"].items()
        for resource, row in member["utilization"].items()
        if member["nodes"] is None and (row["peak"] or 0) > 1
    ]
    if not peaks:
        return []
    peak, name, resource = max(peaks)
    more = and_more(len({member for _, member, _ in peaks}) - 1, " ({} are over)")
    return [
        f"{name} reaches {peak:.0%} of its {resource}{more}: a member with no nodes refuses"
        " nothing, so replicas count as placed that would stay pending"
    ]


def _members(facts: Facts) -> dict[str, Data]:
    """Summarize each member. Those with the most pending pods come first, then the fullest."""
    pods, versions, names = facts.pods, facts.versions, facts.names.members

    def count_by_member(members: Ints) -> list[int]:
        return list(map(int, np.bincount(members[members != NONE], minlength=len(names))))

    usage = MemberUsage(facts)
    table = UsageTable(facts, usage)
    for resource in facts.names.resources:
        table.add(resource, *usage.amounts(resource))
    nodes = count_by_member(versions.cluster[versions.end == NEVER])
    ever_had_nodes = count_by_member(versions.cluster)
    running = count_by_member(pods.cluster[pods.placed & (pods.outcome == NONE)])
    pending = latency.pending_statistics(facts, pending_in_members(facts, by_member=True))
    fullest = [
        max(row["mean"] or 0 for row in by_resource.values()) for by_resource in table.groups
    ]
    order = sorted(
        range(len(names)),
        key=lambda i: (-pending[i]["final"], -round(pending[i]["mean"], 1), -fullest[i], names[i]),
    )
    return {
        names[i]: {
            "nodes": nodes[i] if ever_had_nodes[i] else None,
            "running": running[i],
            "pending": pending[i],
            "utilization": table.groups[i],
        }
        for i in order
    }


def _skew(facts: Facts) -> Data:
    """Summarize the skew of each placement, and the worst skew for each key."""
    skew_series, window = SkewSeries(facts), facts.about.window
    peak = skew_series.peak(skew_series.skew, window[0])
    rows = records(
        max=peak,
        mean=skew_series.mean(skew_series.skew, window),
        final=skew_series.skew[skew_series.last],
    )
    by_placement: dict[str, Data] = {}
    by_key: dict[str, Data] = {}
    for i in np.argsort(-peak, kind="stable")[: np.isfinite(peak).sum()].tolist():
        (name, key), row = skew_series.names[i], rows[i]
        by_placement.setdefault(name, {})[key] = row
        worst = by_key.setdefault(key, row | {"placement": name})
        for statistic in _SKEW_STATISTICS:
            worst[statistic] = max({worst[statistic], row[statistic]} - {None}, default=None)
    ordered = {key: by_key[key] for key in facts.names.member_keys if key in by_key}
    return {"by_key": ordered, "by_placement": by_placement}
