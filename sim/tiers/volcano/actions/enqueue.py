"""The enqueue action, which moves pending groups to Inqueue if the plugins allow it."""

from __future__ import annotations

from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import Phase
from sim.tiers.volcano.session import Session, WaitReason


def enqueue(session: Session) -> None:
    waiting = [group for group in session.groups if group.phase is Phase.PENDING]
    for _, group in GroupOrder(session.policies, waiting).take():
        if refusal := session.policies.try_enqueue(group):
            session.wait_reasons[group] = WaitReason(f"not enqueued: {refusal}")
        else:
            session.enqueue(group)
