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
        self._uses: dict[ClusterQueueState, dict[FlavorResource, Series]] = {}
        self._loans: dict[CohortTree, dict[FlavorResource, dict[QuotaNode, Series]]] = {}
        self._shares: dict[ClusterQueueState, Series] = {}
        self._live: dict[Series, None] = {}
        # These spare the work for a queue that has not changed, and for quota that nobody lends.
        self._recorded: dict[ClusterQueueState, tuple[int, int]] = {}
        self._borrowed: dict[CohortTree, set[str]] = {}

    def reset(self, trees: Iterable[CohortTree], now: int) -> None:
        """Set up the series for newly built trees. A series that they no longer have drops to 0."""
        before, self._live, self._uses, self._loans, self._shares = self._live, {}, {}, {}, {}
        self._recorded, self._borrowed = {}, {}
        for tree in trees:
            root = tree.root
            loans = self._loans[tree] = {fr: {} for fr in root.subtree_quota}
            self._borrowed[tree] = {resource for _, resource in loans}
            for queue in tree.queues:
                uses = self._uses[queue] = {}
                for fr in queue.nominal:
                    key = f"{queue.name}/{fr[0]}"
                    uses[fr] = Series(QUOTA, key, fr[1])
                    self._live[uses[fr]] = None
                    if root.children:
                        loans[fr][queue] = Series(LENT, key, fr[1])
                        self._live[loans[fr][queue]] = None
                if root.children:
                    share = Series(FAIR_SHARE, queue.name, self._ledger.qualified(root.name))
                    self._shares[queue], self._live[share] = share, None
        for series in before:
            if series not in self._live:
                self._ledger.gauge(now, series, 0, 0, 0)

    def record(self, tree: CohortTree, now: int) -> None:
        """Write the current values of one tree to the ledger."""
        gauge, usage_changed = self._ledger.gauge, False
        for queue in tree.queues:
            waiting, last = len(queue.pending), self._recorded.get(queue, (-1, -1))
            if (queue.version, waiting) == last:
                continue
            self._recorded[queue] = queue.version, waiting
            usage_changed |= queue.version != last[0]
            for fr, series in self._uses[queue].items():
                gauge(now, series, queue.usage[fr], queue.nominal[fr], waiting)
            if queue.parent:
                unweighted, share = queue.share()
                millionths = min(_LARGEST_SHARE if unweighted else share * 1000, _LARGEST_SHARE)
                gauge(now, self._shares[queue], round(millionths), 10**6, waiting)
        if usage_changed and tree.root.children:
            self._record_lending(tree, now)

    def _record_lending(self, tree: CohortTree, now: int) -> None:
        before = self._borrowed[tree]
        borrowed = {resource for queue in tree.borrowers() for _, resource in queue.excess()}
        self._borrowed[tree] = borrowed
        for fr, lenders in self._loans[tree].items():
            if fr[1] in borrowed or fr[1] in before:
                lent: dict[QuotaNode, float] = {}
                _attribute_lending(tree.root, fr, 0, lent)
                for queue, series in lenders.items():
                    self._ledger.gauge(now, series, round(lent[queue]), queue.nominal[fr], 0)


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
