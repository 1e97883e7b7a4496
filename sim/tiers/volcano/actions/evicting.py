"""What preempt and reclaim share: serving starving groups, and choosing victims on a node."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.groups import PLACED, Group
from sim.tiers.volcano.session import LEAVING, Session
from sim.tiers.volcano.statement import Statement

_PREEMPTABLE = "volcano.sh/preemptable"


def starving(session: Session) -> list[Group]:
    return [group for group in session.schedulable() if session.policies.starving(group)]


def serve(
    session: Session,
    group: Group,
    make_room: Callable[[Statement, Pod], bool],
    failed: set[Hashable],
) -> None:
    """Nothing is evicted unless the group's whole minimum then has a place.

    `failed` has the needs of the groups for which that came to nothing, as things stand.
    """
    statement, policies, need = Statement(session), session.policies, session.need(group)
    if need and need in failed:
        return
    for pod in preemptors(session, group):
        if not policies.starving(group) or (not make_room(statement, pod) and need):
            break
    if statement.steps and policies.pipelined(group):
        statement.commit()
        session.holds[group] = LEAVING
        failed.clear()
    else:
        statement.discard()
        failed.add(need)


def preemptors(session: Session, group: Group) -> list[Pod]:
    return [pod for pod in session.pending(group) if pod.spec.preemption_policy != "Never"]


def victims_on(
    session: Session, hook: str, pod: Pod, row: int, among: Callable[[Group], bool]
) -> list[Pod]:
    """In the order in which they go."""
    group_of, needy = session.cache.group_of, not best_effort(pod.shape)
    candidates = [
        other
        for other in session.cluster.pods_on[row]
        if (group := group_of.get(other))
        and other.node
        and group.status[other] is PLACED
        and among(group)
        and (needy or best_effort(other.shape))
        and other.annotations.get(_PREEMPTABLE, other.labels.get(_PREEMPTABLE)) != "false"
    ]
    candidates.sort(key=lambda other: other.uid)
    session.shuffle(candidates)
    return session.policies.last_first(session.policies.victims(hook, pod, candidates))


def shortfall(session: Session, cycle: Cycle, row: int, victims: list[Pod]) -> bool:
    """Whether the node would lack room for the pod even without these."""
    cluster = session.cluster
    room = (cluster.allocatable[row] - cluster.requested[row] + cluster.terminating[row]).tolist()
    for victim in victims:
        for column, amount in enumerate(cluster.footprints[victim.shape].vector.tolist()):
            room[column] += amount
    return any(amount > room[column] for column, amount in cycle.plan.needs)


def evict_until(
    statement: Statement, pod: Pod, row: int, victims: list[Pod], fits: Callable[[], bool]
) -> bool:
    """Pipeline the pod on the node, or leave all as it was."""
    before, others = len(statement.steps), iter(victims)
    while not (fitting := fits()) and (victim := next(others, None)):
        statement.evict(victim, pod)
    if fitting and statement.pipeline(pod, row):
        return True
    statement.discard(before)
    return False
