"""The groups that wait. Each is one entry in the scheduling queue, for which one pod stands."""

from __future__ import annotations

import math
from collections.abc import Callable

from sim.engine.api.store import Store
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.objects.errors import Assumption
from sim.objects.kinds.pod_group import PodGroup
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import SECOND
from sim.scheduler.groups.members import Group, GroupKey, key_of
from sim.scheduler.queue.scheduling_queue import SchedulingQueue

_HELD = Cause("scheduler", "held by GangScheduling", CauseCode.HELD)


class WaitingGroups:
    """All groups, each of which is put in the queue whenever it is due for an attempt.

    A group that fails sleeps until `wake`. `has_work` is called when one has entered the queue.
    """

    def __init__(self, store: Store, queue: SchedulingQueue, has_work: Callable[[], None]) -> None:
        self._store, self._queue, self._has_work = store, queue, has_work
        self._groups: dict[GroupKey, Group] = {}
        self._sleeping: dict[Group, None] = {}
        self.reasons: dict[Pod, str] = {}  # This says why each pod of a group still waits.
        self._causes: dict[Pod, Cause] = {}
        self.changes = 0  # This grows with all that could alter the outcome of an attempt.
        store.watch_pods(
            created=self._created,
            bound=self._bound,
            reshaped=self._reshaped,
            terminating=self._count_change,
            removed=self._removed,
            start=lambda shape: shape.spec.scheduling_group is not None,
        )
        store.watch([PodGroup], self._declaration_changed)

    def of(self, pod: Pod) -> Group | None:
        return self._groups.get(key) if (key := key_of(pod)) else None

    def take(self, pod: Pod) -> bool:
        """Take a pod that has passed PreEnqueue, and return whether it has a group."""
        if (group := self.of(pod)) is None:
            return False
        if not group.waiting:
            group.timestamp, group.failures = pod.created, 0
        group.waiting[pod], leader = None, group.leader
        if not (leader and leader in self._queue.sequence_numbers and leader.shape is pod.shape):
            self._activate(group)
        return True

    def placed(self, pod: Pod, group: Group) -> None:
        """Note that a pod of the group has been given its node."""
        self._note_wait(pod, SCHEDULING, "")
        self._stop_waiting(pod, group)
        group.failures = 0
        self.changes += 1

    def failed(self, group: Group, time: int, cause: Cause, message: str) -> None:
        """Let a group sleep whose attempt ends at this time with pods left over."""
        group.timestamp, group.failures = time, group.failures + 1
        self._sleeping[group] = None
        for pod in group.waiting:
            self._note_wait(pod, cause, message)

    def wake(self) -> None:
        """Have every sleeping group tried again, since there may be room for it."""
        self.changes += 1
        for group in list(self._sleeping):
            self._activate(group)

    def _note_wait(self, pod: Pod, cause: Cause, message: str) -> None:
        self.reasons[pod] = message
        if self._causes.get(pod, SCHEDULING) != cause:
            self._causes[pod] = cause
            self._store.ledger.wait(self._store.clock.now, pod, cause, message)

    def _activate(self, group: Group) -> None:
        queue = self._queue
        self._sleeping.pop(group, None)
        if obstacle := group.waiting and group.obstacle():
            if group.leader:
                queue.take_out(group.leader)
            for pod in group.waiting:
                if self.reasons.get(pod) != obstacle:
                    self._note_wait(pod, _HELD, obstacle)
        elif group.waiting and group.leader not in queue.sequence_numbers:
            group.leader = next(iter(group.waiting))
            backoff_ends = queue.backoff_ends(group.timestamp, group.failures)
            # A group that is backing off goes after all others, but does not keep a scheduler idle.
            key = (math.inf, backoff_ends // SECOND, -group.leader.priority)
            is_backing_off = group.failures and backoff_ends > self._store.clock.now
            queue.add_as(group.leader, key if is_backing_off else None, group.timestamp)
            self._has_work()

    def _stop_waiting(self, pod: Pod, group: Group) -> None:
        group.waiting.pop(pod, None)
        self.reasons.pop(pod, None)
        self._causes.pop(pod, None)
        if not group.waiting:
            self._sleeping.pop(group, None)

    def _created(self, pod: Pod) -> None:
        if key := key_of(pod):
            if key not in self._groups:
                self._groups[key] = Group(self._store, key)
            self._groups[key].pods[pod] = None

    def _count_change(self, pod: Pod) -> None:
        self.changes += 1

    def _bound(self, pod: Pod) -> None:
        self.changes += 1
        if (own := self.of(pod)) and pod in own.waiting:  # Someone else has bound it.
            self._stop_waiting(pod, own)
            self._activate(own)
        for group in [each for each in self._sleeping if _reads_other_pods(each)]:
            self._activate(group)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        self.wake()

    def _removed(self, pod: Pod) -> None:
        if (group := self.of(pod)) and pod in group.pods:
            del group.pods[pod]
            self._stop_waiting(pod, group)
            if not group.pods:
                del self._groups[group.key]
            elif group not in self._sleeping:
                self._activate(group)
        if pod.node:
            self.wake()

    def _declaration_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed, warn = new or old, self._store.ledger.warn
        assert isinstance(changed, PodGroup)
        where = f"PodGroup {changed.key}"
        if not self._store.release.pod_groups:
            warn(
                Assumption("PodGroups are scheduled as in Kubernetes 1.37, whatever the release"),
                where,
            )
        if changed.spec.scheduling_constraints or changed.spec.resource_claims:
            warn(
                Assumption(
                    "a PodGroup's schedulingConstraints and resourceClaims are not modelled, so"
                    " its pods may go anywhere"
                ),
                where,
            )
        if group := self._groups.get(changed.key):
            self._activate(group)


def _reads_other_pods(group: Group) -> bool:
    return any(pod.shape.spread or pod.shape.affinity for pod in group.waiting)
