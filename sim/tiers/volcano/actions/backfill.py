"""Places best-effort pods, asking no queue."""

from __future__ import annotations

from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.groups import EFFORTLESS
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement
from sim.tiers.volcano.turns import Turns


def backfill(session: Session) -> None:
    placement, policies = session.placement, session.policies
    groups = session.schedulable([group for group in session.groups if group.counts[EFFORTLESS]])
    for _, group in Turns(policies, filter(policies.ready, groups)).take():
        statement = Statement(session)
        for pod in (pod for pod in session.pending(group) if best_effort(pod.shape)):
            cycle = placement.cycle(pod)
            if len(rows := placement.feasible(cycle)):
                statement.allocate(cycle, placement.best(cycle, rows))
            else:
                session.holds[group] = session.no_node(cycle)
        statement.commit()
