"""The reclaim action, which evicts pods of other queues for one that has less than it deserves."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.evicting import (
    evict_until,
    lacks_room,
    make_room_for_group,
    most_freed,
    starving,
    victims_on,
    with_room,
)
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import PodGroupInfo, QueueInfo
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement
from sim.util.arrays import Ints


def reclaim(session: Session) -> None:
    groups, failed = starving(session), set[Hashable]()
    if all(_is_hopeless(session, group) for group in groups):
        return
    order = GroupOrder(session, groups, makes_room=True)
    for queue, group in order.take(skip=session.policies.overused):
        if not _is_hopeless(session, group):
            make_room_for_group(session, group, partial(_make_room, session, queue), failed)


def _is_hopeless(session: Session, group: PodGroupInfo) -> bool:
    """Return whether sums alone show that no evictions can start the group."""
    if not ((queue := group.queue) and (need := session.need(group))):
        return False
    if session.policies.refuses_claim(queue, *need):
        return True
    freed = _most_freed(session, queue, need.pod)
    return freed is None or not session.has_room(*need, freed)


def _most_freed(session: Session, queue: QueueInfo, pod: Pod) -> Ints | None:
    return most_freed(session, "reclaimable", pod, partial(_lends_to, queue))


def _lends_to(queue: QueueInfo, other: QueueInfo | None) -> bool:
    return bool(other and other is not queue and other.exists and other.object.spec.reclaimable)


def _make_room(session: Session, queue: QueueInfo, statement: Statement, pod: Pod) -> bool:
    """Try the nodes in a random order, until evictions let the pod fit on one."""
    if session.policies.refuses_claim(queue, pod):
        return False
    if (freed := _most_freed(session, queue, pod)) is None:
        return False
    cycle = session.placement.cycle(pod)

    def fits(row: int) -> bool:
        return not lacks_room(session, cycle, row, [])

    rows = session.placement.resolvable(cycle)
    order = rows[with_room(session, cycle, rows, freed) & (freed[rows, 0] > 0)].tolist()
    session.shuffle(order)
    for row in order:
        victims = victims_on(session, "reclaimable", pod, row, lambda g: _lends_to(queue, g.queue))
        if not victims or lacks_room(session, cycle, row, victims):
            continue
        if evict_until(statement, pod, row, victims, partial(fits, row)):
            return True
    return False
