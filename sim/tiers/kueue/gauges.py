"""What each ClusterQueue uses and lends, for the ledger."""

from __future__ import annotations

from collections.abc import Iterable

from sim.engine.ledger import Ledger, Series
from sim.tiers.kueue.quota import Node, Queue, Slot
from sim.tiers.kueue.results.records import FAIR_SHARE, LENT, QUOTA

_LARGEST_SHARE = 10**12


class Gauges:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._quotas: dict[Node, dict[Slot, list[tuple[Queue, Series, Series]]]] = {}  # by root
        self._shares: dict[Queue, Series] = {}
        self._live: dict[Series, None] = {}

    def start_over(self, roots: Iterable[Node], now: int) -> None:
        """With new trees. What they no longer have reads 0 from now on."""
        before, self._live, self._quotas, self._shares = self._live, {}, {}, {}
        for root in roots:
            slots = self._quotas[root] = {slot: [] for slot in root.total}
            for queue in root.queues:
                for slot in queue.nominal:
                    key = f"{queue.name}/{slot[0]}"
                    used, lent = Series(QUOTA, key, slot[1]), Series(LENT, key, slot[1])
                    slots[slot].append((queue, used, lent))
                    self._live |= dict.fromkeys((used, lent) if root.children else (used,))
                if root.children:
                    share = Series(FAIR_SHARE, queue.name, self._ledger.qualified(root.name))
                    self._shares[queue], self._live[share] = share, None
        for series in before:
            if series not in self._live:
                self._ledger.gauge(now, series, 0, 0, 0)

    def record(self, root: Node, now: int) -> None:
        gauge = self._ledger.gauge
        for slot, queues in self._quotas[root].items():
            lent: dict[Node, float] = {}
            if root.children:
                _share_out(root, slot, 0, lent)
            for queue, of_use, of_lending in queues:
                gauge(now, of_use, queue.use[slot], queue.nominal[slot], len(queue.line))
                if root.children:
                    gauge(now, of_lending, round(lent[queue]), queue.nominal[slot], 0)
        for queue in root.queues if root.children else ():
            unweighted, share = queue.share()
            millionths = _LARGEST_SHARE if unweighted else min(round(share * 1000), _LARGEST_SHARE)
            gauge(now, self._shares[queue], millionths, 10**6, len(queue.line))


def _share_out(cohort: Node, slot: Slot, outwards: float, lent: dict[Node, float]) -> None:
    """Quota is pooled, so what is borrowed is set against the idle in proportion to their room."""
    borrowed, idle = outwards, {}
    for child in cohort.children:
        room = child.total[slot] - child.use[slot]
        if room < 0:
            borrowed -= room
        else:
            idle[child] = room - child.spare(slot)
    offered = cohort.nominal[slot] + sum(idle.values())
    part = min(1, borrowed / offered) if offered else 0
    for child in cohort.children:
        lent[child] = idle.get(child, 0) * part
        if child.children:
            _share_out(child, slot, lent[child], lent)
