"""The backfill action, which places best-effort pods without regard to their queue's share."""

from __future__ import annotations

from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import BEST_EFFORT
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement


def backfill(session: Session) -> None:
    placement, policies = session.placement, session.policies
    groups = session.schedulable([group for group in session.groups if group.counts[BEST_EFFORT]])
    for _, group in GroupOrder(session, filter(policies.ready, groups)).take():
        statement = Statement(session)
        for pod in (pod for pod in session.pending(group) if best_effort(pod.shape)):
            cycle = placement.cycle(pod)
            if len(rows := placement.feasible(cycle)):
                statement.allocate(cycle, placement.best(cycle, rows))
            else:
                session.wait_reasons[group] = session.no_node_reason(cycle)
        statement.commit()
