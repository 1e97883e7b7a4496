"""A group's turn in the scheduling loop: bind its pods, or preempt for them, or let them wait."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from sim.engine.causes import PREEMPTING, Cause, CauseCode
from sim.engine.ledger import DELETED
from sim.objects.pods.pod import Pod
from sim.objects.settings import Settings
from sim.scheduler.cycle import Cycle
from sim.scheduler.framework.interface import Nomination
from sim.scheduler.groups.attempt import Attempt, GroupPlacer
from sim.scheduler.groups.members import Group
from sim.scheduler.groups.preemption import preempt
from sim.scheduler.groups.waiting import WaitingGroups


class Actions(NamedTuple):
    """What the scheduler does for a single pod, and does likewise for each pod of a group."""

    begin_binding: Callable[[Cycle, int, int], None]
    nominate: Callable[[Pod, Nomination], None]
    drop_nomination: Callable[[Pod, bool], None]
    evict: Callable[[Pod, Sequence[Pod]], None]


class GroupScheduling:
    """The part of the scheduler that carries out the attempt of a group whose turn has come."""

    def __init__(
        self, groups: WaitingGroups, placer: GroupPlacer, actions: Actions, settings: Settings
    ) -> None:
        self._groups, self._placer, self._actions = groups, placer, actions
        self._settings, self._store = settings, placer.cluster.store
        # Until the next change, a group with the same shapes and need fails in the same way.
        self._failures: dict[Hashable, Attempt] = {}
        self._failures_hold_for = -1, -1

    def attempt(self, group: Group) -> int:
        """Try the group's waiting pods, and return the simulated time that took."""
        groups, now, needed = self._groups, self._store.clock.now, group.needed
        pods = sorted(group.waiting, key=lambda pod: (pod.created, pod.uid))
        if self._failures_hold_for != (state := (groups.changes, self._placer.holding)):
            self._failures, self._failures_hold_for = {}, state
        key = self._key(pods, needed)
        known = self._failures.get(key)
        attempt = known or self._placer.attempt(pods, needed)
        timed = [pod for pod in pods[: attempt.tried] if not (pod.initial and now == pod.created)]
        ends = now + sum([self._settings.latency.of_cycle(pod.shape) for pod in timed])
        for pod, row in attempt.rows.items():
            cycle = self._placer.cycle(pod)
            cycle.passes_on(row)  # Reserve needs what the filters work out.
            groups.placed(pod, group)
            self._actions.begin_binding(cycle, row, ends)
        if not group.waiting:
            return ends - now
        cause, victims = Cause("scheduler", attempt.cause, CauseCode.REFUSED), list[Pod]()
        if not (attempt.rows or known):
            is_waiting = any(map(self._placer.nominations.awaits_victims, pods))
            if is_waiting or (victims := self._nominate(pods, needed)):
                cause = PREEMPTING
            elif key:
                self._failures[key] = attempt
        groups.failed(group, ends, cause, attempt.message)
        self._actions.evict(pods[0], victims)
        if self._settings.unschedulable == "drop" and cause is not PREEMPTING:
            for pod in [pod for pod in group.waiting if pod.resubmits]:
                self._store.remove_pod(pod, DELETED)
        return ends - now

    def _key(self, pods: list[Pod], needed: int) -> Hashable:
        """Return what decides the outcome of an attempt, or None if each pod counts for itself."""
        shapes = {pod.shape: pod for pod in pods}
        if not self._placer.nominations.row_of.keys().isdisjoint(pods):
            return None
        if not all(self._placer.plugins_for(pod).alike for pod in shapes.values()):
            return None
        return needed, *[pod.shape for pod in pods]

    def _nominate(self, pods: list[Pod], needed: int) -> list[Pod]:
        """Nominate the pods to the nodes that preemption would free, and return the victims."""
        placer, actions, first = self._placer, self._actions, pods[0]
        rows, victims = dict[Pod, int](), list[Pod]()
        may_preempt = all(pod.spec.preemption_policy != "Never" for pod in pods)
        has_lower = placer.cluster.lowest_priority < first.priority
        if may_preempt and has_lower and placer.plugins_for(first).preempts:
            rows, victims = preempt(placer, pods, needed, self._groups.of)
        for pod in pods:
            if victims and pod in rows:
                if placer.nominations.row_of.get(pod) != rows[pod]:
                    actions.nominate(pod, Nomination(placer.cluster.names[rows[pod]], ()))
            elif pod in placer.nominations.row_of:
                actions.drop_nomination(pod, True)
        return victims
