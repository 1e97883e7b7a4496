"""The allocate action, which places a group's minimum in one go, and then its other pods singly."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.actions.hypernode_search import HyperNodeSearch
from sim.tiers.volcano.actions.pod_loop import Goal, PodLoop
from sim.tiers.volcano.amounts import best_effort
from sim.tiers.volcano.group_order import GroupOrder
from sim.tiers.volcano.groups import Phase, PodGroupInfo, QueueInfo, WaitReason
from sim.tiers.volcano.session import WAITING_FOR_RELEASE, Session
from sim.tiers.volcano.statement import Statement


def allocate(session: Session) -> None:
    """Run the action. If the enqueue action is not configured, enqueue every group first."""
    if "enqueue" not in session.config.action_names:
        for group in session.groups:
            if group.phase is Phase.PENDING:
                session.enqueue(group)
    _Allocation(session).run()


def _overused(queue: QueueInfo) -> WaitReason:
    return WaitReason(f"queue {queue.name} has all its share")


class _Allocation:
    """The state of one run of the action."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._policies = session.policies
        self._pods_left: dict[PodGroupInfo, list[Pod]] = {}  # The next pod is the last of its list.
        self._failed_roles: dict[PodGroupInfo, set[str]] = {}
        self._loop = PodLoop(session)
        self._search: HyperNodeSearch | None = None
        # Room only shrinks here, so what has failed once would fail again.
        self._failed_groups: dict[Hashable, WaitReason | None] = {}

    def run(self) -> None:
        session = self._session
        groups = [g for g in session.schedulable(session.groups) if not self._is_hopeless(g)]
        if not groups:
            return
        if any(group.topology or group.sub_group_policies for group in groups):
            self._search = HyperNodeSearch(self._session, self._loop)
        order = GroupOrder(self._session, groups)
        for _, group in order.take(skip=self._policies.overused):
            if self._fails_like_another(group):
                continue
            statement = Statement(self._session)
            self._place_pods(statement, group)
            if self._policies.ready(group):
                statement.commit()
                if self._pods_left[group]:
                    order.put(group)
            elif self._policies.pipelined(group):
                statement.keep()
            else:
                statement.discard()
                if key := self._session.equivalence_key(group):
                    self._failed_groups[key] = self._session.wait_reasons.get(group)
            reason = session.wait_reasons.get(group)
            if reason and not reason.by_queue and reason is not WAITING_FOR_RELEASE:
                group.no_room = reason
        for group in groups:
            if group.queue and group not in self._pods_left:
                session.wait_reasons[group] = _overused(group.queue)

    def _is_hopeless(self, group: PodGroupInfo) -> bool:
        """If sums alone show that a group must fail again, give it its reason."""
        session, queue, reason = self._session, group.queue, group.reason
        if not (queue and reason and (need := session.need(group))):
            return False
        if self._policies.overused(queue):
            reason = _overused(queue)
        elif refusal := self._policies.refuses_pod(queue, *need):
            if reason.cause != refusal:
                reason = WaitReason(refusal, by_queue=True)
        elif group.no_room and not session.has_room(*need):
            reason = group.no_room
        else:
            return False
        session.wait_reasons[group] = reason
        return True

    def _fails_like_another(self, group: PodGroupInfo) -> bool:
        """If an equivalent group has failed, give this one the same reason and return True."""
        reason = self._failed_groups and self._failed_groups.get(
            self._session.equivalence_key(group)
        )
        if reason:
            self._pods_left[group], self._session.wait_reasons[group] = [], reason
        return bool(reason)

    def _place_pods(self, statement: Statement, group: PodGroupInfo) -> None:
        """Place the group's next pods until it is ready, or until it cannot become so."""
        session = self._session
        if group not in self._pods_left:
            pods = reversed(session.pending(group))
            self._pods_left[group] = [pod for pod in pods if not best_effort(pod.shape)]
        if self._search and (group.topology or group.sub_group_policies):
            self._search.place(statement, group, self._pods_left[group])
            return
        failed_roles = self._failed_roles.setdefault(group, set())
        goal = Goal(
            partial(self._policies.ready, group), group.counts, group.min_member, failed_roles
        )
        self._loop.run(statement, group, self._pods_left[group], goal)
