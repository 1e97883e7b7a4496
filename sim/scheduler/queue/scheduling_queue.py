"""The scheduling queue holds every pod that waits for an attempt, and decides when it gets one.

It follows `pkg/scheduler/backend/queue/`.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Container
from itertools import count

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.engine.causes import Cause
from sim.engine.clock import CONTROLLER
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER, SECOND
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.framework.guard import SORT_KEY_LENGTH
from sim.scheduler.framework.profile import bits_of
from sim.scheduler.queue.columns import NONE
from sim.scheduler.queue.equivalence import EquivalenceClass
from sim.scheduler.queue.failed_pods import NO_NEW_POD, FailedPods, as_integers
from sim.scheduler.queue.hint_index import ANYTHING, Event
from sim.scheduler.queue.retries import NEW_POD
from sim.util.backoff import backoff

SortKey = Callable[[Pod], tuple[float, ...]]
# An entry holds a sort key, a timestamp, a sequence number and a pod.
Entry = tuple[tuple[float, ...], int, int, Pod]

_MOST_FAILED_BINDINGS = 10


class SchedulingQueue:
    """This class holds the pods that wait for the scheduler, and the rules for trying them again.

    A pod has just arrived, or is gated, or is active and has never failed, or is among the
    `FailedPods`, or backs off after a failed binding. The public attributes are there so that the
    scheduler can skip a call when there is nothing to do.
    """

    def __init__(self, cluster: Cluster, has_work: Callable[[], None]) -> None:
        """`has_work` is called whenever there may be a new pod to try."""
        self._clock = cluster.store.clock
        self._nominations = cluster.part(Nominations)
        self._has_work = has_work
        self.arrived: list[Pod] = []  # The scheduler runs PreEnqueue on these, and then adds them.
        self.gated: dict[Pod, str] = {}  # These may not enter, each for the reason given.
        self.active: list[Entry] = []
        self.sequence_numbers: dict[Pod, int] = {}  # An entry with another number is stale.
        self.failed = FailedPods(cluster)
        self.class_of = self.failed.class_of
        self.binding_failures: Counter[Pod] = Counter()
        # While this is False, `handle_event` with ANYTHING would do nothing.
        self.awaits_events = False
        self._hints = self.failed.hints
        self._sort_key: SortKey = lambda pod: (0,) * SORT_KEY_LENGTH
        self._first_backoff, self._longest_backoff = 1 * SECOND, 10 * SECOND
        self._gate_events: Container[Event] | None = ()
        self._next_sequence_number = count().__next__
        self._bindings_in_a_row: Counter[Pod] = Counter()  # Any event clears these counts.
        self._binding_backoff: dict[Pod, int] = {}  # The values say when each backoff ends.
        self._timer_at = NEVER

    def restart(
        self, sort_key: SortKey, backoffs: tuple[int, int], gate_events: Container[Event] | None
    ) -> None:
        """Take a new configuration, and have the queued and the gated pods arrive again.

        `backoffs` are the first and the longest. Gated pods are checked again after each of the
        `gate_events` or, given None, after every event.
        """
        self._sort_key, self._gate_events = sort_key, gate_events
        self._first_backoff, self._longest_backoff = backoffs
        self.failed.set_backoffs(*backoffs)
        for pod in [*self.failed.in_order(), *self.sequence_numbers, *self.gated]:
            self.requeue(pod)

    # Pods that come and go

    def requeue(self, pod: Pod) -> None:
        """Have the pod arrive again, as if it had never failed."""
        self.take_out(pod)
        self.arrived.append(pod)
        self._has_work()

    def gate(self, pod: Pod, reason: str) -> None:
        """Keep the pod out of the queue until an event has it arrive again."""
        self.gated[pod] = reason
        self.awaits_events = True

    def add(self, pod: Pod) -> None:
        """Make the pod active. Only the scheduling loop calls this, so nobody is woken."""
        if pod in self.class_of:
            self.take_out(pod)
        self.add_as(pod, None, pod.created)

    def add_as(self, pod: Pod, sort_key: tuple[float, ...] | None, timestamp: int) -> None:
        """Make a pod active at this place in the order, as when it stands for its group."""
        sequence_number = self.sequence_numbers[pod] = self._next_sequence_number()
        key = sort_key or self._sort_key(pod)
        heapq.heappush(self.active, (key, timestamp, sequence_number, pod))

    def backoff_ends(self, time: int, failures: int) -> int:
        """Return the end of the backoff after so many failures, of which the last was at `time`."""
        until = time + backoff(self._first_backoff, max(0, failures - 1), self._longest_backoff)
        return until - until % SECOND

    def next(self) -> Pod | None:
        """Return the pod to try now, having accounted for the retries that are sure to fail.

        Those take time, so if there is no pod, `has_more` says whether to come back.
        """
        active, sequence_numbers = self.active, self.sequence_numbers
        while active and sequence_numbers.get(active[0][3]) != active[0][2]:
            heapq.heappop(active)
        if self.class_of and self._has_retries(now := self._clock.now):
            new_pod = (*as_integers(active[0][0]), active[0][1]) if active else NO_NEW_POD
            found = self.failed.retry(now, max(self._clock.quiet_until, now + 1), new_pod)
            if found != NEW_POD:
                return found if isinstance(found, Pod) else None
        if not active:
            return None
        pod = heapq.heappop(active)[3]
        del sequence_numbers[pod]
        return pod

    def active_in_order(self) -> list[Pod]:
        """Return the active pods in the order in which they will be tried."""
        numbers = self.sequence_numbers
        if len(self.active) > len(numbers):
            self.active = [entry for entry in self.active if numbers.get(entry[3]) == entry[2]]
        self.active.sort()  # A sorted list is a heap too.
        return [entry[3] for entry in self.active]

    def take_first(self, count: int) -> None:
        """Remove the first pods of those that `active_in_order` has just returned."""
        for entry in self.active[:count]:
            del self.sequence_numbers[entry[3]]
        del self.active[:count]

    def has_more(self) -> bool:
        """Return whether there is a pod to try when the scheduler is free, or else set a timer."""
        if self.active or self.arrived:
            return True
        if not self.failed.untried:
            return False
        if self._has_retries(self.failed.busy_until):
            return True
        if self.failed.due < self._timer_at:
            self._timer_at = max(self.failed.due, self._clock.now)
            self._clock.at(self._timer_at, CONTROLLER, self._timer_rang, self._timer_at)
        return False

    def _has_retries(self, time: int) -> bool:
        return bool(self.failed.due <= time or self._hints.events or self._hints.node_changes)

    def _timer_rang(self, time: int) -> None:
        if time == self._timer_at:
            self._timer_at = NEVER
            if self.failed.untried:
                self._has_work()

    def catch_up(self) -> None:
        """Account for the retries that have failed since the scheduler last had a timer."""
        failed, now = self.failed, self._clock.now
        limit = max(now, self._clock.stopped_at + 1)
        if not failed.untried and failed.busy_until < limit and self._has_retries(limit - 1):
            failed.retry(limit, limit)
        failed.quiet_since = now

    def take_out(self, pod: Pod) -> None:
        """Remove the pod from the active or the failed ones."""
        self.sequence_numbers.pop(pod, None)
        if pod in self.class_of:
            self.catch_up()
            self.failed.remove(pod)

    def delete(self, pod: Pod) -> None:
        """Forget a pod that was bound or deleted, wherever it waits."""
        self.take_out(pod)
        self.gated.pop(pod, None)
        self._binding_backoff.pop(pod, None)
        self.binding_failures.pop(pod, None)

    # Failures

    def repeat_failure(self, pod: Pod, ends: int) -> EquivalenceClass | None:
        """If a new pod would fail just as its class last did, count that and return the class."""
        pod_class = self.failed.equivalence.by_shape.get(pod.shape)
        if pod_class is None or pod in self._nominations.row_of:
            return None
        if (refusers := self.failed.equivalence.repeated_failure(pod_class)) is None:
            return None
        self.failed.add(pod, pod_class, self._sort_key(pod), refusers, ends, NONE)
        return pod_class

    def add_failed(self, diagnosis: Diagnosis, cause: Cause, cycle_time: int, ends: int) -> None:
        """Take a pod whose real attempt fails at the time `ends`, and learn from the attempt."""
        failed, pod = self.failed, diagnosis.cycle.pod
        pod_class = failed.equivalence.class_for(pod, diagnosis.cycle.plugins, cycle_time)
        failed.equivalence.learn(pod_class, diagnosis, failed.changes)
        pod_class.cause, pod_class.message = cause, diagnosis.message
        self._hints.update(pod_class.group)
        self.awaits_events |= self._hints.concerns(ANYTHING)
        row = self._nominations.row_of.get(pod, NONE)
        failed.add(pod, pod_class, self._sort_key(pod), bits_of(diagnosis.refusers), ends, row)

    def check_nomination(self, pod: Pod) -> None:
        """Have a pod's next retry be a real one, unless it is waiting for its victims."""
        if not self._nominations.awaits_victims(pod):
            self.failed.must_try(pod, self._nominations.row_of.get(pod, NONE))

    def binding_failed(self, pod: Pod) -> None:
        """Have the pod arrive again after its backoff."""
        self._bindings_in_a_row[pod] += 1
        self.awaits_events = True
        self.binding_failures[pod] += 1
        now = self._clock.now
        until = max(self.backoff_ends(now, self.binding_failures[pod]), now)
        if self._bindings_in_a_row[pod] >= _MOST_FAILED_BINDINGS:
            # Upstream tries for ever. Here a run must end, so the pod waits for the next event.
            self._binding_backoff[pod] = NEVER
        else:
            self._binding_backoff[pod] = until
            self._clock.at(until, CONTROLLER, self._end_binding_backoff, pod)

    def _end_binding_backoff(self, pod: Pod) -> None:
        if self._binding_backoff.pop(pod, None) is not None:
            self.requeue(pod)

    # Events. Those about pods and nodes matter only while some pod has failed.

    def pod_counts_anew(self, shape: Shape, row: int) -> None:
        """Note that a pod was assumed or nominated, or is terminating. That wakes nobody."""
        self._pod_changed(shape, row, None)
        self._after_change()

    def pod_bound(self, shape: Shape, row: int) -> None:
        self._pod_changed(shape, row, True)
        self._after_change()

    def pod_left(self, shape: Shape, row: int, up_to: int | None = None) -> None:
        """Note that a pod has left a node. With `up_to`, pods of higher priority sleep on."""
        self._pod_changed(shape, row, False, up_to)
        self._hints.pod_left(up_to)
        self._retry_nominees(row)
        self._after_change()

    def node_changed(self, old: Node | None, new: Node | None, row: int) -> None:
        self._before_change()
        self.failed.equivalence.node_changed(old, new)
        self._hints.node_changes.append((old, new))
        self._retry_nominees(row)
        self._after_change()

    def handle_event(self, event: Event) -> None:
        """Wake the pods that a change to an object of this kind, or any event at all, can help."""
        if self.class_of and (event != ANYTHING or self._hints.concerns(event)):
            self._before_change()
            self._hints.object_changed(event)
            self._after_change()
        if self._bindings_in_a_row:
            self._bindings_in_a_row.clear()
            for pod in [pod for pod, until in self._binding_backoff.items() if until == NEVER]:
                self._end_binding_backoff(pod)
        if self.gated and (self._gate_events is None or event in self._gate_events):
            self.arrived.extend(self.gated)
            self._has_work()
        self.awaits_events = bool(self.gated) or self._hints.concerns(ANYTHING)

    def _pod_changed(
        self, shape: Shape, row: int, arrived: bool | None, up_to: int | None = None
    ) -> None:
        self._before_change()
        self.failed.equivalence.log_row(row)
        if self._hints.watching:
            self._hints.pod_changed(shape, arrived, up_to)

    def _retry_nominees(self, row: int) -> None:
        if self._nominations.row_of:
            for nominee in self._nominations.on(row):
                self.failed.must_try(nominee, row)

    def _before_change(self) -> None:
        if not self.failed.untried:
            self.catch_up()
        self.failed.note_change(self._clock.now)

    def _after_change(self) -> None:
        if self.has_more():
            self._has_work()
