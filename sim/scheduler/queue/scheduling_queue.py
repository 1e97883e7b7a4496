"""The scheduling queue: active, backing off or unschedulable, and what moves a pod between them."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any

from sim.cluster.state import Cluster
from sim.engine.clock import CONTROLLER
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import MINUTE, NEVER, SECOND
from sim.scheduler.framework.guard import SORT_KEY_LENGTH
from sim.scheduler.queue.unschedulable import Entry, Group, UnschedulablePods

_FLUSH_PERIOD, _FLUSH_AGE = 30 * SECOND, 5 * MINUTE


class SchedulingQueue:
    """A pod's ticket is its place in time: it gets a new one on arrival and after each failure."""

    def __init__(self, cluster: Cluster, has_work: Callable[[], None]) -> None:
        self._clock = cluster.store.clock
        self._has_work = has_work
        self.pool = UnschedulablePods(cluster)
        self.sort_key: Callable[[Pod], Any] = lambda pod: (0,) * SORT_KEY_LENGTH
        self.backoff = (1 * SECOND, 10 * SECOND)  # the first and the longest
        self.active: list[Entry] = []
        self.group_of: dict[Pod, Group] = {}
        self._next_sequence_number = count().__next__
        self.sequence_numbers: dict[Pod, int] = {}
        self.failures: dict[Pod, tuple[int, int]] = {}  # how many, and when its backoff ends
        self._flush_at = NEVER

    def add(self, pod: Pod) -> None:
        """Only the scheduling loop adds pods, so it need not be woken."""
        if pod in self.sequence_numbers:
            self.take_out(pod)
        sequence_number = self.sequence_numbers[pod] = self._next_sequence_number()
        heapq.heappush(self.active, (self.sort_key(pod), sequence_number, pod))

    def pods(self) -> list[Pod]:
        return sorted(self.sequence_numbers, key=self.sequence_numbers.__getitem__)

    def next(self) -> Pod | None:
        """The pod to try. One that is in a group stays there until it is taken out."""
        active, sequence_numbers = self.active, self.sequence_numbers
        while active and sequence_numbers.get(active[0][2]) != active[0][1]:
            heapq.heappop(active)
        if self.pool.worth_a_look and (awake := self.pool.first_awake(self._clock.now)):
            group, backing_off = awake
            # An idle scheduler takes pods from the backoff queue early.
            if not active or (not backing_off and group.pods[0] < active[0]):
                return group.pods[0][2]
        if not active:
            return None
        pod = heapq.heappop(active)[2]
        del sequence_numbers[pod]
        return pod

    def take_out(self, pod: Pod) -> None:
        if self.sequence_numbers.pop(pod, None) is not None and (
            group := self.group_of.pop(pod, None)
        ):
            self._settle(group)

    def forget(self, pod: Pod) -> None:
        if pod in self.sequence_numbers:
            self.take_out(pod)
        if self.failures:
            self.failures.pop(pod, None)

    def count_failure(self, pod: Pod) -> tuple[int, int]:
        """Return how often it has failed, and when its backoff ends."""
        failures = self.failures.get(pod, (0, 0))[0] + 1
        first, longest = self.backoff
        until = self._clock.now + min(first << min(failures - 1, 40), longest)
        self.failures[pod] = failures, until - until % SECOND
        return self.failures[pod]

    def park(self, pod: Pod, key: Hashable) -> Group:
        self.take_out(pod)
        group = self.group_of[pod] = self.pool.group(key)
        sequence_number = self.sequence_numbers[pod] = self._next_sequence_number()
        heapq.heappush(group.pods, (self.sort_key(pod), sequence_number, pod))
        if group.pods[0][2] is pod:
            self._settle(group)
        return group

    def wake(self, pod: Pod) -> None:
        if group := self.group_of.get(pod):
            self._wake(group)

    def room_freed(self, row: int) -> None:
        if self.pool.groups:
            self.pool.open(row)
            self._has_work()

    def pod_moved(self, shape: Shape, arrived: bool) -> None:
        """A pod of this shape was bound, or left its node."""
        sleepers = self.pool.far_sighted
        if sleepers.groups:
            for group in sleepers.woken_by_pod(shape, arrived):
                self._wake(group)
            for group in sleepers.fresh:
                self._plan_flush(group)
            sleepers.fresh.clear()

    def happened(self, event: Hashable) -> None:
        """A kind of object changed, or one of the events in `far_sighted` came about."""
        for group in self.pool.far_sighted.woken_by(event):
            self._wake(group)

    def _wake(self, group: Group) -> None:
        self.pool.wake(group)
        self._has_work()

    def _settle(self, group: Group) -> None:
        pods = group.pods
        while pods and self.sequence_numbers.get(pods[0][2]) != pods[0][1]:
            heapq.heappop(pods)
        if pods:
            self.pool.set_head(group, self.failures.get(pods[0][2], (0, 0))[1])
        else:
            self.pool.drop(group)

    def _plan_flush(self, group: Group) -> None:
        """The periodic flush sleeps unless something has changed since a group's last try."""
        due = max(self._clock.now, group.tried_at + _FLUSH_AGE)
        due += -due % _FLUSH_PERIOD
        if due < self._flush_at:
            self._flush_at = due
            self._clock.at(due, CONTROLLER, self._flush, due)

    def _flush(self, due: int) -> None:
        if due != self._flush_at:
            return
        self._flush_at = NEVER
        sleepers = self.pool.far_sighted
        for group in [group for group in sleepers.groups if group not in sleepers.fresh]:
            if group.tried_at + _FLUSH_AGE <= due:
                self._wake(group)
            else:
                self._plan_flush(group)
