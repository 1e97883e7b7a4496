"""The allocate action, which places a group's minimum in one go, and then its other pods singly."""

from __future__ import annotations

from collections.abc import Hashable

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import BEST_EFFORT, PIPELINED, Phase, PodGroupInfo, QueueInfo, role_of
from sim.tiers.volcano.session import WAITING_FOR_RELEASE, Session, WaitReason
from sim.tiers.volcano.statement import Statement


def allocate(session: Session) -> None:
    """Run the action. If the enqueue action is not configured, enqueue every group first."""
    if "enqueue" not in session.config.action_names:
        for group in session.groups:
            if group.phase is Phase.PENDING:
                session.enqueue(group)
    _Allocation(session).run()


class _Allocation:
    """The state of one run of the action."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._policies = session.policies
        self._pods_left: dict[PodGroupInfo, list[Pod]] = {}  # The next pod is the last of its list.
        self._failed_roles: set[tuple[PodGroupInfo, str]] = set()
        # Room only shrinks here, so what has failed once would fail again.
        self._failed_groups: dict[Hashable, WaitReason | None] = {}
        self._failed_shapes: dict[Shape, WaitReason] = {}

    def run(self) -> None:
        groups = list(self._session.schedulable())
        order = GroupOrder(self._policies, groups)
        for queue, group in order.take(skip=self._policies.overused):
            if self._fails_like_another(group):
                continue
            statement = Statement(self._session)
            self._place_pods(statement, queue, group)
            if self._policies.ready(group):
                statement.commit()
                if self._pods_left[group]:
                    order.put_back(queue, group)
            elif self._policies.pipelined(group):
                statement.keep()
            else:
                statement.discard()
                if key := self._session.equivalence_key(group):
                    self._failed_groups[key] = self._session.wait_reasons.get(group)
        for group in groups:
            if group.queue and group not in self._pods_left:
                self._session.wait_reasons[group] = WaitReason(
                    f"queue {group.queue.name} has all its share"
                )

    def _fails_like_another(self, group: PodGroupInfo) -> bool:
        """If an equivalent group has failed, give this one the same reason and return True."""
        reason = self._failed_groups and self._failed_groups.get(
            self._session.equivalence_key(group)
        )
        if reason:
            self._pods_left[group], self._session.wait_reasons[group] = [], reason
        return bool(reason)

    def _place_pods(self, statement: Statement, queue: QueueInfo, group: PodGroupInfo) -> None:
        """Place the group's next pods until it is ready, or until it cannot become so."""
        session = self._session
        if group not in self._pods_left:
            pods = reversed(session.pending(group))
            self._pods_left[group] = [pod for pod in pods if not best_effort(pod.shape)]
        pods_left = self._pods_left[group]
        while pods_left:
            pod = pods_left.pop()
            if self._failed_roles and (group, role_of(pod)) in self._failed_roles:
                continue
            if refusal := self._policies.refuses_pod(queue, pod):
                reason: WaitReason | None = WaitReason(refusal)
            elif (reason := self._place(statement, pod)) and role_of(pod):
                self._failed_roles.add((group, role_of(pod)))
            if reason is None and self._policies.ready(group):
                return
            if reason:
                placeable = group.placed + group.counts[PIPELINED] + group.counts[BEST_EFFORT]
                session.wait_reasons[group] = _with_gang_progress(group, placeable, reason)
                if placeable + len(pods_left) < group.min_member and not self._policies.ready(
                    group
                ):
                    return

    def _place(self, statement: Statement, pod: Pod) -> WaitReason | None:
        """Allocate or pipeline the pod, or else return why it must wait."""
        session, placement = self._session, self._session.placement
        if known := self._failed_shapes.get(pod.shape):
            return known
        cycle = placement.cycle(pod)
        rows = session.nominated_row(cycle)
        if not len(rows):
            rows = placement.feasible(cycle)
        if not len(rows):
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


def _with_gang_progress(group: PodGroupInfo, placeable: int, reason: WaitReason) -> WaitReason:
    """Add to the reason how much of the group's minimum could be placed."""
    if placeable >= group.min_member or group.min_member < 2:
        return reason
    gang = f"{placeable} of its minimum of {group.min_member} pods could be placed"
    return WaitReason(reason.cause, f"{gang}; for the next, {reason.text}")
