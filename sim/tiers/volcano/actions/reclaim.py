"""The reclaim action, which evicts pods of other queues for one that has less than it deserves."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.evicting import (
    evict_until,
    lacks_room,
    make_room_for_group,
    starving,
    victims_on,
)
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import PodGroupInfo, QueueInfo
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement


def reclaim(session: Session) -> None:
    order, failed = GroupOrder(session.policies, starving(session)), set[Hashable]()
    for queue, group in order.take(skip=session.policies.overused):
        make_room_for_group(session, group, partial(_make_room, session, queue), failed)


def _make_room(session: Session, queue: QueueInfo, statement: Statement, pod: Pod) -> bool:
    """Try the nodes in a random order, until evictions let the pod fit on one."""
    if session.policies.refuses_claim(queue, pod):
        return False
    cycle = session.placement.cycle(pod)

    def is_reclaimable(other: PodGroupInfo) -> bool:
        other_queue = other.queue
        if other_queue is None or other_queue is queue:
            return False
        return other_queue.exists and other_queue.object.spec.reclaimable

    def fits(row: int) -> bool:
        return not lacks_room(session, cycle, row, [])

    rows = session.placement.resolvable(cycle).tolist()
    session.shuffle(rows)
    for row in rows:
        victims = victims_on(session, "reclaimable", pod, row, is_reclaimable)
        if not victims or lacks_room(session, cycle, row, victims):
            continue
        if evict_until(statement, pod, row, victims, partial(fits, row)):
            return True
    return False
