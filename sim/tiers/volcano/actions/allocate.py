"""Places each group's minimum in one go, and then its other pods one a turn."""

from __future__ import annotations

from collections.abc import Hashable

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.groups import EFFORTLESS, PIPELINED, Group, Phase, QueueState, role_of
from sim.tiers.volcano.session import LEAVING, Hold, Session
from sim.tiers.volcano.statement import Statement
from sim.tiers.volcano.turns import Turns


def allocate(session: Session) -> None:
    if "enqueue" not in session.config.action_names:
        for group in session.groups:
            if group.phase is Phase.PENDING:
                session.enter(group)
    _Allocation(session).run()


class _Allocation:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._policies = session.policies
        self._left: dict[Group, list[Pod]] = {}  # last first
        self._failed_roles: set[tuple[Group, str]] = set()
        # Room only shrinks here, so what has failed once would fail again.
        self._failed: dict[Hashable, Hold | None] = {}
        self._no_node: dict[Shape, Hold] = {}

    def run(self) -> None:
        groups = list(self._session.schedulable())
        turns = Turns(self._policies, groups)
        for queue, group in turns.take(skip=self._policies.overused):
            if self._fails_like_another(group):
                continue
            statement = Statement(self._session)
            self._take_turn(statement, queue, group)
            if self._policies.ready(group):
                statement.commit()
                if self._left[group]:
                    turns.put_back(queue, group)
            elif self._policies.pipelined(group):
                statement.keep()
            else:
                statement.discard()
                if need := self._session.need(group):
                    self._failed[need] = self._session.holds.get(group)
        for group in groups:
            if group.queue and group not in self._left:
                self._session.holds[group] = Hold(f"queue {group.queue.name} has all its share")

    def _fails_like_another(self, group: Group) -> bool:
        hold = self._failed and self._failed.get(self._session.need(group))
        if hold:
            self._left[group], self._session.holds[group] = [], hold
        return bool(hold)

    def _take_turn(self, statement: Statement, queue: QueueState, group: Group) -> None:
        session = self._session
        if group not in self._left:
            pods = reversed(session.pending(group))
            self._left[group] = [pod for pod in pods if not best_effort(pod.shape)]
        left = self._left[group]
        while left:
            pod = left.pop()
            if self._failed_roles and (group, role_of(pod)) in self._failed_roles:
                continue
            if refusal := self._policies.refuses_pod(queue, pod):
                hold: Hold | None = Hold(refusal)
            elif (hold := self._place(statement, pod)) and role_of(pod):
                self._failed_roles.add((group, role_of(pod)))
            if hold is None and self._policies.ready(group):
                return
            if hold:
                found = group.placed + group.counts[PIPELINED] + group.counts[EFFORTLESS]
                session.holds[group] = _short_of(group, found, hold)
                if found + len(left) < group.min_member and not self._policies.ready(group):
                    return

    def _place(self, statement: Statement, pod: Pod) -> Hold | None:
        session, placement = self._session, self._session.placement
        if known := self._no_node.get(pod.shape):
            return known
        cycle = placement.cycle(pod)
        rows = session.nominated_row(cycle)
        if not len(rows):
            rows = placement.feasible(cycle)
        if not len(rows):
            hold = session.no_node(cycle)
            if not statement.steps and session.only_needs_room(pod):
                self._no_node[pod.shape] = hold
            return hold
        if len(idle := session.idle(pod, rows)):
            done = statement.allocate(cycle, placement.best(cycle, idle))
            return None if done else Hold("its devices or volumes could not be reserved")
        statement.pipeline(pod, placement.best(cycle, rows))
        session.holds[session.cache.group_of[pod]] = LEAVING
        return None


def _short_of(group: Group, found: int, hold: Hold) -> Hold:
    if found >= group.min_member or group.min_member < 2:
        return hold
    gang = f"{found} of its minimum of {group.min_member} pods could be placed"
    return Hold(hold.cause, f"{gang}; for the next, {hold.text}")
