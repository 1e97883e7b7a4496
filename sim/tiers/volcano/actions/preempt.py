"""The preempt action, which evicts pods of the same queue for groups that are starving."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.evicting import (
    evict_until,
    lacks_room,
    make_room_for_group,
    preemptors,
    starving,
    victims_on,
)
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import PLACED, PodGroupInfo, QueueInfo
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement


def preempt(session: Session) -> None:
    """Preempt between the groups of each queue, and then between the pods of each group."""
    served, failed = [], set[Hashable]()
    groups = (group for group in starving(session) if not group.has_topology)
    for queue, group in GroupOrder(session.policies, groups).take():
        others = partial(_in_same_queue, group)
        make_room_for_group(session, group, partial(_make_room, session, queue, others), failed)
        served.append((queue, group))
    for queue, group in served:
        if not group.pods[PLACED]:
            continue
        for pod in preemptors(session, group):
            statement = Statement(session)
            if not _make_room(session, queue, {group}.__contains__, statement, pod):
                break
            statement.commit()


def _in_same_queue(group: PodGroupInfo, other: PodGroupInfo) -> bool:
    return other.queue is group.queue and other is not group


def _make_room(
    session: Session,
    queue: QueueInfo,
    among: Callable[[PodGroupInfo], bool],
    statement: Statement,
    pod: Pod,
) -> bool:
    """Try the nodes from the best score down, until evictions let the pod fit on one."""
    placement = session.placement

    def fits(row: int) -> bool:
        refused = session.policies.refuses_pod(queue, pod)
        return not refused and placement.passes(placement.cycle(pod), row)

    cycle = placement.cycle(pod)
    rows = placement.resolvable(cycle)
    order = rows.tolist()
    session.shuffle(order)
    rows = np.array(order, np.int64)
    for row in rows[np.argsort(-placement.totals(cycle, rows), kind="stable")].tolist():
        victims = victims_on(session, "preemptable", pod, row, among)
        if lacks_room(session, cycle, row, victims):
            continue
        if evict_until(statement, pod, row, victims, partial(fits, row)):
            return True
    return False
