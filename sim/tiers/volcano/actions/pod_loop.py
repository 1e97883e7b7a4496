"""The loop of the allocate action that places a group's pods one after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.volcano.groups import (
    BEST_EFFORT,
    PIPELINED,
    PLACED,
    SUCCEEDED,
    PodGroupInfo,
    WaitReason,
    role_of,
)
from sim.tiers.volcano.session import WAITING_FOR_RELEASE, Session
from sim.tiers.volcano.statement import Statement
from sim.util.arrays import Ints


class Goal(NamedTuple):
    """What one run of the loop has to reach, for a whole group or for a sub-group."""

    ready: Callable[[], bool]
    counts: list[int]  # These are the live counts of its pods by status.
    minimum: int
    failed_roles: set[str]  # A pod of each of these roles found no node.
    rows: Ints | None = None  # The pods must go to these nodes, if any are given.
    no_room: WaitReason | None = None  # This is the reason if those nodes have no room.
    placed: Callable[[Pod], None] | None = None  # It is told of each pod that got a node.


class PodLoop:
    """The loop, with what it has learnt in one run of the action."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # Room only shrinks during the action, so what has failed once would fail again.
        self._failed_shapes: dict[Shape, WaitReason] = {}

    def run(self, statement: Statement, group: PodGroupInfo, pods: list[Pod], goal: Goal) -> None:
        """Place pods from the end of the list until the goal is reached or is out of reach."""
        session, counts = self._session, goal.counts
        assert group.queue is not None
        while pods:
            pod = pods.pop()
            if goal.failed_roles and role_of(pod) in goal.failed_roles:
                continue
            if refusal := session.policies.refuses_pod(group.queue, pod):
                reason: WaitReason | None = WaitReason(refusal, by_queue=True)
            elif (reason := self._place(statement, pod, goal)) and role_of(pod):
                goal.failed_roles.add(role_of(pod))
            if reason is None:
                if goal.placed and pod.row >= 0:
                    goal.placed(pod)
                if goal.ready():
                    return
                continue
            placeable = counts[PLACED] + counts[SUCCEEDED] + counts[PIPELINED] + counts[BEST_EFFORT]
            session.wait_reasons[group] = _with_progress(placeable, goal.minimum, reason)
            if placeable + len(pods) < goal.minimum and not goal.ready():
                return

    def _place(self, statement: Statement, pod: Pod, goal: Goal) -> WaitReason | None:
        """Allocate or pipeline the pod, or else return why it must wait."""
        session, placement = self._session, self._session.placement
        if known := self._failed_shapes.get(pod.shape):
            return known
        cycle = placement.cycle(pod)
        rows = session.nominated_row(cycle)
        if not len(rows) or (goal.rows is not None and rows[0] not in goal.rows):
            rows = placement.feasible(cycle, goal.rows)
        if not len(rows):
            if goal.no_room:
                return goal.no_room
            reason = session.no_node_reason(cycle)
            if not statement.steps and session.only_needs_room(pod):
                self._failed_shapes[pod.shape] = reason
            return reason
        if len(idle := session.idle_rows(pod, rows)):
            done = statement.allocate(cycle, placement.best(cycle, idle))
            return None if done else WaitReason("its devices or volumes could not be reserved")
        statement.pipeline(pod, placement.best(cycle, rows))
        session.wait_reasons[session.cache.group_of[pod]] = WAITING_FOR_RELEASE
        return None


def _with_progress(placeable: int, minimum: int, reason: WaitReason) -> WaitReason:
    """Add to the reason how much of a gang's minimum could be placed."""
    if placeable >= minimum or minimum < 2:
        return reason
    gang = f"{placeable} of its minimum of {minimum} pods could be placed"
    return reason._replace(detail=f"{gang}; for the next, {reason.text}")
