"""The recording of what each ClusterQueue uses and lends."""

from __future__ import annotations

from collections.abc import Iterable

from sim.engine.ledger import Ledger, Series
from sim.tiers.kueue.cache.quota import FlavorResource, QuotaNode
from sim.tiers.kueue.cache.state import ClusterQueueState, CohortTree
from sim.tiers.kueue.results.records import FAIR_SHARE, LENT, QUOTA

_LARGEST_SHARE = 10**12


class Gauges:
    """The ledger's series of each ClusterQueue's usage, lending and fair share."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._quotas: dict[
            CohortTree, dict[FlavorResource, list[tuple[ClusterQueueState, Series, Series]]]
        ] = {}
        self._shares: dict[ClusterQueueState, Series] = {}
        self._live: dict[Series, None] = {}

    def reset(self, trees: Iterable[CohortTree], now: int) -> None:
        """Set up the series for newly built trees. A series that they no longer have drops to 0."""
        before, self._live, self._quotas, self._shares = self._live, {}, {}, {}
        for tree in trees:
            root = tree.root
            by_resource = self._quotas[tree] = {fr: [] for fr in root.subtree_quota}
            for queue in tree.queues:
                for fr in queue.nominal:
                    key = f"{queue.name}/{fr[0]}"
                    used, lent = Series(QUOTA, key, fr[1]), Series(LENT, key, fr[1])
                    by_resource[fr].append((queue, used, lent))
                    self._live |= dict.fromkeys((used, lent) if root.children else (used,))
                if root.children:
                    share = Series(FAIR_SHARE, queue.name, self._ledger.qualified(root.name))
                    self._shares[queue], self._live[share] = share, None
        for series in before:
            if series not in self._live:
                self._ledger.gauge(now, series, 0, 0, 0)

    def record(self, tree: CohortTree, now: int) -> None:
        """Write the current values of one tree to the ledger."""
        gauge, root = self._ledger.gauge, tree.root
        for fr, queues in self._quotas[tree].items():
            lent: dict[QuotaNode, float] = {}
            if root.children:
                _attribute_lending(root, fr, 0, lent)
            for queue, of_use, of_lending in queues:
                gauge(now, of_use, queue.usage[fr], queue.nominal[fr], len(queue.pending))
                if root.children:
                    gauge(now, of_lending, round(lent[queue]), queue.nominal[fr], 0)
        if not root.children:
            return
        for queue in tree.queues:
            unweighted, share = queue.share()
            millionths = _LARGEST_SHARE if unweighted else min(round(share * 1000), _LARGEST_SHARE)
            gauge(now, self._shares[queue], millionths, 10**6, len(queue.pending))


def _attribute_lending(
    cohort: QuotaNode, fr: FlavorResource, lent_outside: float, lent: dict[QuotaNode, float]
) -> None:
    """Fill `lent` with what each node below the cohort lends.

    Quota is pooled, so what is borrowed is attributed to the idle nodes in proportion to their
    room.
    """
    borrowed, idle = lent_outside, {}
    for child in cohort.children:
        room = child.subtree_quota[fr] - child.usage[fr]
        if room < 0:
            borrowed -= room
        else:
            idle[child] = room - child.local_available(fr)
    offered = cohort.nominal[fr] + sum(idle.values())
    part = min(1, borrowed / offered) if offered else 0
    for child in cohort.children:
        lent[child] = idle.get(child, 0) * part
        if child.children:
            _attribute_lending(child, fr, lent[child], lent)
