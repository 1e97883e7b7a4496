"""What a hub's placements did, and what became of them in the members."""

from __future__ import annotations

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.results.metrics import gauges, latency
from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data, records
from sim.results.metrics.steps import Steps, Tally, changes
from sim.results.metrics.utilization import UsageTable
from sim.tiers.multicluster.results.records import PLACEMENT
from sim.util.arrays import Floats, Ints, Mask, Numbers

_SKEW_STATISTICS = ("max", "mean", "final")


class MemberUsage(Tally):
    """What is requested and allocatable in each member, over time.

    The spans are the stints, the versions of nodes, the replicas in summaries, and the summaries.
    """

    def __init__(self, facts: Facts) -> None:
        stints, versions, pods, summaries = (
            facts.stints,
            facts.versions,
            facts.pods,
            facts.summaries,
        )
        self._facts = facts
        self._nodes = np.flatnonzero(versions.cluster != NONE)
        self._stints = np.flatnonzero(versions.cluster[stints.version] != NONE)
        self._pods = np.flatnonzero(in_summaries(facts))
        spans = (
            (versions.cluster[stints.version], stints.start, stints.end, self._stints),
            (versions.cluster, versions.start, versions.end, self._nodes),
            (pods.cluster, pods.bound, pods.ended, self._pods),
            (summaries.member, summaries.start, summaries.end, slice(None)),
        )
        member, start, end = (np.concatenate([s[i][s[3]] for s in spans]) for i in range(3))  # type: ignore[index]
        super().__init__(member, start, end, len(facts.names.members))

    def amounts(self, resource: str) -> tuple[Numbers, Numbers]:
        """Requested and allocatable."""
        facts, summaries = self._facts, self._facts.summaries
        own = summaries.resource == facts.names.resources.index(resource)
        held, offered = facts.held(resource)[self._stints], facts.offered(resource)[self._nodes]
        asked, nothing = facts.asked(resource)[facts.pods.shape[self._pods]], np.zeros_like
        return (
            self.levels(np.concatenate([held, nothing(offered), asked, summaries.used * own])),
            self.levels(
                np.concatenate(
                    [nothing(held), offered, nothing(asked), summaries.allocatable * own]
                )
            ),
        )


class Spread(Steps):
    """A series for each placement and label. Its skew is NaN while nothing is placed."""

    def __init__(self, facts: Facts) -> None:
        rows = facts.cluster_skews
        super().__init__(np.cumsum(changes(rows.placement, rows.key)) - 1, rows.time)
        self.skew: Floats = np.where(rows.skew == NONE, np.nan, rows.skew)
        pairs = zip(rows.placement[self.first].tolist(), rows.key[self.first].tolist(), strict=True)
        self.names = [(facts.names.placements[p][1], facts.names.member_keys[k]) for p, k in pairs]


def in_summaries(facts: Facts) -> Mask:
    """The replicas that count as placed because their member has only a summary."""
    return facts.pods.placed & (facts.pods.cluster != NONE) & (facts.pods.given == NEVER)


def pending_in_members(facts: Facts, apart: bool) -> Tally:
    """Its `counts` are the pods that a member has, and that are on none of its nodes."""
    pods = facts.pods
    rows = np.flatnonzero(pods.given != NEVER)
    start = np.maximum(pods.given[rows], 0)
    end = np.maximum(latency.wait_ends(facts)[rows], start)
    return Tally(pods.cluster[rows] * apart, start, end, len(facts.names.members) if apart else 1)


def clusters(facts: Facts) -> Data:
    moves = facts.displacements
    members = _members(facts) if facts.names.members else {}
    return {
        "count": len(members),
        "with_nodes": sum(row["nodes"] is not None for row in members.values()),
        "pending": latency.pending_statistics(facts, pending_in_members(facts, apart=False))[0],
        "time_to_placement": gauges.delays(facts, PLACEMENT),
        "preemptions": {
            "victims": len(np.unique(moves.victim)),
            "preemptors": len(np.unique(moves.preemptor)),
            "replicas": int(moves.units.sum()),
        },
        "skew": _skew(facts),
        "members": members,
    }


def overfull(found: Data) -> list[str]:
    """A warning about the summaries in which more counts as running than there is room for."""
    worst = [
        (row["peak"], name, resource)
        for name, member in found["members"].items()
        for resource, row in member["utilization"].items()
        if member["nodes"] is None and (row["peak"] or 0) > 1
    ]
    if not worst:
        return []
    peak, name, resource = max(worst)
    others = len({each[1] for each in worst}) - 1
    more = f" (and {others:,} more are over)" * bool(others)
    return [
        f"{name} reaches {peak:.0%} of its {resource}{more}: a member with no nodes refuses"
        " nothing, so replicas count as placed that would stay pending"
    ]


def _members(facts: Facts) -> dict[str, Data]:
    """Those in which most is pending come first, and then the fullest."""
    pods, versions, names = facts.pods, facts.versions, facts.names.members

    def tally(members: Ints) -> list[int]:
        return list(map(int, np.bincount(members[members != NONE], minlength=len(names))))

    usage = MemberUsage(facts)
    table = UsageTable(facts, usage)
    for resource in facts.names.resources:
        table.add(resource, *usage.amounts(resource))
    nodes, ever = tally(versions.cluster[versions.end == NEVER]), tally(versions.cluster)
    running = tally(pods.cluster[pods.placed & (pods.outcome == NONE)])
    pending = latency.pending_statistics(facts, pending_in_members(facts, apart=True))
    fullest = [max(row["mean"] or 0 for row in each.values()) for each in table.groups]
    order = sorted(
        range(len(names)),
        key=lambda i: (-pending[i]["final"], -round(pending[i]["mean"], 1), -fullest[i], names[i]),
    )
    return {
        names[i]: {
            "nodes": nodes[i] if ever[i] else None,
            "running": running[i],
            "pending": pending[i],
            "utilization": table.groups[i],
        }
        for i in order
    }


def _skew(facts: Facts) -> Data:
    spread, window = Spread(facts), facts.about.window
    peak = spread.peak(spread.skew, window[0])
    rows = records(max=peak, mean=spread.mean(spread.skew, window), final=spread.skew[spread.last])
    by_placement: dict[str, Data] = {}
    by_key: dict[str, Data] = {}
    for i in np.argsort(-peak, kind="stable")[: np.isfinite(peak).sum()].tolist():
        (name, key), row = spread.names[i], rows[i]
        by_placement.setdefault(name, {})[key] = row
        worst = by_key.setdefault(key, row | {"placement": name})
        for each in _SKEW_STATISTICS:
            worst[each] = max({worst[each], row[each]} - {None}, default=None)
    ordered = {key: by_key[key] for key in facts.names.member_keys if key in by_key}
    return {"by_key": ordered, "by_placement": by_placement}
