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
    most_freed,
    preemptors,
    starving,
    victims_on,
    with_room,
)
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import PLACED, PodGroupInfo, QueueInfo
from sim.tiers.volcano.holdings import holder_of
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.statement import Statement


def preempt(session: Session) -> None:
    """Preempt between the groups of each queue, and then between the pods of each group."""
    groups = [group for group in starving(session) if not group.has_topology]
    if all(_is_hopeless(session, g) and not _may_preempt_itself(session, g) for g in groups):
        return
    served, failed = [], set[Hashable]()
    for queue, group in GroupOrder(session, groups, makes_room=True).take():
        if not _is_hopeless(session, group):
            others = partial(_in_same_queue, group)
            make_room = partial(_make_room, session, queue, others, True)
            make_room_for_group(session, group, make_room, failed)
        served.append((queue, group))
    for queue, group in served:
        for pod in preemptors(session, group) if _may_preempt_itself(session, group) else ():
            statement = Statement(session)
            if not _make_room(session, queue, {group}.__contains__, False, statement, pod):
                break
            statement.commit()


def _is_hopeless(session: Session, group: PodGroupInfo) -> bool:
    """Return whether sums alone show that evicting other groups' pods cannot start this one."""
    if not ((queue := group.queue) and (need := session.need(group))):
        return False
    freed = most_freed(session, "preemptable", need.pod, {queue}.__contains__)
    if freed is None:
        return bool(session.policies.refuses_pod(queue, *need)) or not session.has_room(*need)
    if not session.has_room(*need, freed):
        return True
    if need.pod.spec.resource_claims:  # Victims also give back devices, which have no sum.
        return False
    # Each pod has the victims of only one node.
    most = np.sort(freed, 0)[-need.copies :].sum(0).tolist()
    allocated, columns = queue.allocated, session.cluster.column_of
    queue.allocated = Amounts({name: n - most[columns[name]] for name, n in allocated.items() if n})
    refusal, queue.allocated = session.policies.refuses_pod(queue, *need), allocated
    return bool(refusal)


def _may_preempt_itself(session: Session, group: PodGroupInfo) -> bool:
    """Return False if the search among the group's own pods is sure to find no node."""
    if not (group.pods[PLACED] and group.queue):
        return False
    need, policies = session.need(group), session.policies
    if not need or policies.possible_victims("preemptable", need.pod, [holder_of(group)]):
        return True
    return not policies.refuses_pod(group.queue, need.pod) and session.has_room(need.pod, 1)


def _in_same_queue(group: PodGroupInfo, other: PodGroupInfo) -> bool:
    return other.queue is group.queue and other is not group


def _make_room(
    session: Session,
    queue: QueueInfo,
    among: Callable[[PodGroupInfo], bool],
    of_others: bool,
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
    hopeful = np.ones(len(rows), np.bool_)
    if of_others:
        freed = most_freed(session, "preemptable", pod, {queue}.__contains__)
        hopeful = with_room(session, cycle, rows, freed)
        if session.policies.refuses_pod(queue, pod):
            hopeful &= False if freed is None else freed[rows, 0] > 0
    if not hopeful.any():
        return False
    totals = dict(zip(rows.tolist(), placement.totals(cycle, rows).tolist(), strict=True))
    order = rows[hopeful].tolist()
    session.shuffle(order)
    for row in sorted(order, key=lambda row: -totals[row]):
        victims = victims_on(session, "preemptable", pod, row, among)
        if lacks_room(session, cycle, row, victims):
            continue
        if evict_until(statement, pod, row, victims, partial(fits, row)):
            return True
    return False
