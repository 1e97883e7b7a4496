"""Lets pending groups in."""

from __future__ import annotations

from sim.tiers.volcano.groups import Phase
from sim.tiers.volcano.session import Hold, Session
from sim.tiers.volcano.turns import Turns


def enqueue(session: Session) -> None:
    waiting = [group for group in session.groups if group.phase is Phase.PENDING]
    for _, group in Turns(session.policies, waiting).take():
        if refusal := session.policies.admit(group):
            session.holds[group] = Hold(f"not enqueued: {refusal}")
        else:
            session.enter(group)
