"""What preempt and reclaim share: making room for a starving group, and choosing victims."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import reduce

import numpy as np

from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.groups import PLACED, PodGroupInfo, QueueInfo
from sim.tiers.volcano.session import WAITING_FOR_RELEASE, Session
from sim.tiers.volcano.statement import Statement
from sim.util.arrays import Ints, Mask

_PREEMPTABLE = "volcano.sh/preemptable"


def starving(session: Session) -> list[PodGroupInfo]:
    return list(filter(session.policies.starving, session.schedulable(session.groups)))


def most_freed(
    session: Session, hook: str, pod: Pod, of_queue: Callable[[QueueInfo], bool]
) -> Ints | None:
    """Bound what the victims of a pod could free on each node. Return None if there are none."""
    holdings = session.cache.holdings()
    holders = [holder for holder in holdings if of_queue(holder.queue)]
    possible = session.policies.possible_victims(hook, pod, holders)
    return reduce(np.add, [holdings[each] for each in possible]) if possible else None


def with_room(session: Session, cycle: Cycle, rows: Ints, freed: Ints | None) -> Mask:
    """Tell which of the rows would have room for the pod with so much more on each node."""
    cluster = session.cluster
    room = cluster.allocatable - cluster.requested + cluster.terminating
    if freed is not None:
        room += freed
    fits = np.ones(len(room), np.bool_)
    for column, amount in cycle.plugins.needs:
        fits &= room[:, column] >= amount
    return fits[rows]


def make_room_for_group(
    session: Session,
    group: PodGroupInfo,
    make_room: Callable[[Statement, Pod], bool],
    failed: set[Hashable],
) -> None:
    """Call `make_room` for each pod, and evict only if the group's minimum then has a place.

    `failed` has the equivalence keys for which that came to nothing since the last eviction.
    """
    statement, policies, key = Statement(session), session.policies, session.equivalence_key(group)
    if key and key in failed:
        return
    for pod in preemptors(session, group):
        if not policies.starving(group) or (not make_room(statement, pod) and key):
            break
    if statement.steps and policies.pipelined(group):
        if any(step.preemptor for step in statement.steps):
            session.wait_reasons[group] = WAITING_FOR_RELEASE
        statement.commit()
        failed.clear()
    else:
        statement.discard()
        failed.add(key)


def preemptors(session: Session, group: PodGroupInfo) -> list[Pod]:
    return [pod for pod in session.pending(group) if pod.spec.preemption_policy != "Never"]


def victims_on(
    session: Session, hook: str, pod: Pod, row: int, among: Callable[[PodGroupInfo], bool]
) -> list[Pod]:
    """List the pods on a node that may be evicted for this one, in the order in which they go."""
    group_of, has_requests = session.cache.group_of, not best_effort(pod.shape)
    candidates = [
        other
        for other in session.cluster.pods_on[row]
        if (group := group_of.get(other))
        and other.node
        and group.status[other] is PLACED
        and among(group)
        and (has_requests or best_effort(other.shape))
        and other.annotations.get(_PREEMPTABLE, other.labels.get(_PREEMPTABLE)) != "false"
    ]
    candidates.sort(key=lambda other: other.uid)
    session.shuffle(candidates)
    return session.policies.sorted_victims(pod, session.policies.victims(hook, pod, candidates))


def lacks_room(session: Session, cycle: Cycle, row: int, victims: list[Pod]) -> bool:
    """Return whether the node would lack room for the pod even without these victims."""
    cluster = session.cluster
    room = (cluster.allocatable[row] - cluster.requested[row] + cluster.terminating[row]).tolist()
    for victim in victims:
        for column, amount in enumerate(cluster.footprints[victim.shape].vector.tolist()):
            room[column] += amount
    return any(amount > room[column] for column, amount in cycle.plugins.needs)


def evict_until(
    statement: Statement, pod: Pod, row: int, victims: list[Pod], fits: Callable[[], bool]
) -> bool:
    """Evict victims until the pod fits, and pipeline it. If that fails, leave all as it was."""
    before, others = len(statement.steps), iter(victims)
    while not (fitting := fits()) and (victim := next(others, None)):
        statement.evict(victim, pod)
    if fitting and statement.pipeline(pod, row):
        return True
    statement.discard(before)
    return False
