"""Evicts pods of the same queue for groups that are starving."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.evicting import (
    evict_until,
    preemptors,
    serve,
    shortfall,
    starving,
    victims_on,
)
from sim.tiers.volcano.groups import PLACED, Group, QueueState
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement
from sim.tiers.volcano.turns import Turns


def preempt(session: Session) -> None:
    served, failed = [], set[Hashable]()
    for queue, group in Turns(session.policies, starving(session)).take():
        others = partial(_beside, group)
        serve(session, group, partial(_make_room, session, queue, others), failed)
        served.append((queue, group))
    for queue, group in served:
        for pod in preemptors(session, group) if group.pods[PLACED] else ():
            statement = Statement(session)
            if not _make_room(session, queue, {group}.__contains__, statement, pod):
                break
            statement.commit()


def _beside(group: Group, other: Group) -> bool:
    return other.queue is group.queue and other is not group


def _make_room(
    session: Session,
    queue: QueueState,
    among: Callable[[Group], bool],
    statement: Statement,
    pod: Pod,
) -> bool:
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
        if shortfall(session, cycle, row, victims):
            continue
        if evict_until(statement, pod, row, victims, partial(fits, row)):
            return True
    return False
