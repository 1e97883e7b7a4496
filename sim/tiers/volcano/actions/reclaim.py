"""Evicts pods of other queues for a queue that has less than it deserves."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.evicting import evict_until, serve, shortfall, starving, victims_on
from sim.tiers.volcano.groups import Group, QueueState
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement
from sim.tiers.volcano.turns import Turns


def reclaim(session: Session) -> None:
    turns, failed = Turns(session.policies, starving(session)), set[Hashable]()
    for queue, group in turns.take(skip=session.policies.overused):
        serve(session, group, partial(_make_room, session, queue), failed)


def _make_room(session: Session, queue: QueueState, statement: Statement, pod: Pod) -> bool:
    if session.policies.refuses_pod(queue, pod):
        return False
    cycle = session.placement.cycle(pod)

    def lends(other: Group) -> bool:
        theirs = other.queue
        if theirs is None or theirs is queue:
            return False
        return theirs.exists and theirs.object.spec.reclaimable

    def fits(row: int) -> bool:
        return not shortfall(session, cycle, row, [])

    rows = session.placement.resolvable(cycle).tolist()
    session.shuffle(rows)
    for row in rows:
        victims = victims_on(session, "reclaimable", pod, row, lends)
        if not victims or shortfall(session, cycle, row, victims):
            continue
        if evict_until(statement, pod, row, victims, partial(fits, row)):
            return True
    return False
