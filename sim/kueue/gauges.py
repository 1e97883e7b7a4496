"""What each ClusterQueue uses and lends, for the ledger."""

from __future__ import annotations

from sim.engine.job_records import FAIR_SHARE, LENT, QUOTA
from sim.engine.ledger import Ledger, Series
from sim.kueue.quota import Node, Slot

_LARGEST_SHARE = 10**12


def record(root: Node, ledger: Ledger, now: int) -> None:
    for slot in root.total:
        lent: dict[Node, float] = {}
        if root.children:
            _share_out(root, slot, 0, lent)
        for queue in root.queues:
            if slot in queue.nominal:
                key, nominal = f"{queue.name}/{slot[0]}", queue.nominal[slot]
                series = Series(QUOTA, key, slot[1])
                ledger.gauge(now, series, queue.use[slot], nominal, len(queue.line))
                if root.children:
                    series = Series(LENT, key, slot[1])
                    ledger.gauge(now, series, round(lent.get(queue, 0)), nominal, 0)
    for queue in root.queues if root.children else ():
        unweighted, share = queue.share()
        millionths = _LARGEST_SHARE if unweighted else min(round(share * 1000), _LARGEST_SHARE)
        ledger.gauge(
            now,
            Series(FAIR_SHARE, queue.name, ledger.qualified(root.name)),
            millionths,
            10**6,
            len(queue.line),
        )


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
