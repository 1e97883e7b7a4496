"""The enqueue action, which moves pending groups to Inqueue if the plugins allow it."""

from __future__ import annotations

from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import Phase, PodGroupInfo, WaitReason
from sim.tiers.volcano.session import Session


def enqueue(session: Session) -> None:
    # Room only shrinks here, so a group that is refused at the start needs no place in the order.
    pending = (group for group in session.groups if group.phase is Phase.PENDING)
    if hopeful := [group for group in pending if not _is_refused(session, group)]:
        for _, group in GroupOrder(session, hopeful).take():
            if not _is_refused(session, group):
                session.policies.enqueued(group)
                session.enqueue(group)


def _is_refused(session: Session, group: PodGroupInfo) -> bool:
    if refusal := session.policies.refuses_enqueue(group):
        session.wait_reasons[group] = WaitReason(f"not enqueued: {refusal}")
    return bool(refusal)
