"""The enqueue action, which moves pending groups to Inqueue if the plugins allow it."""

from __future__ import annotations

from functools import lru_cache

from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import Phase, PodGroupInfo, WaitReason
from sim.tiers.volcano.session import Session


def enqueue(session: Session) -> None:
    # Room only shrinks here, so a group that is refused at the start needs no place in the order.
    pending = Phase.PENDING
    if hopeful := [g for g in session.groups if g.phase is pending and not _is_refused(session, g)]:
        for _, group in GroupOrder(session, hopeful).take():
            if not _is_refused(session, group):
                session.policies.enqueued(group)
                session.enqueue(group)


def _is_refused(session: Session, group: PodGroupInfo) -> bool:
    if refusal := session.policies.refuses_enqueue(group):
        session.wait_reasons[group] = _reason(refusal)
    return bool(refusal)


@lru_cache(1024)
def _reason(refusal: str) -> WaitReason:
    return WaitReason(f"not enqueued: {refusal}")
