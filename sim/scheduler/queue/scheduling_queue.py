"""The scheduling queue holds every pod that waits for an attempt, and decides when it gets one.

It follows `pkg/scheduler/backend/queue/`.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Container, Hashable
from itertools import count

from sim.cluster.state import Cluster
from sim.engine.causes import Cause
from sim.engine.clock import CONTROLLER
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import MINUTE, NEVER, SECOND
from sim.scheduler.framework.guard import SORT_KEY_LENGTH
from sim.scheduler.framework.shape_plugins import ShapePlugins
from sim.scheduler.queue.equivalence_class import Entry, EquivalenceClass, Refusers
from sim.scheduler.queue.hint_index import ANYTHING, Event
from sim.scheduler.queue.unschedulable import UnschedulablePods
from sim.util.backoff import backoff

SortKey = Callable[[Pod], tuple[float, ...]]

_FLUSH_PERIOD, _FLUSH_AGE = 30 * SECOND, 5 * MINUTE
_MOST_FAILED_BINDINGS = 10


class SchedulingQueue:
    """This class holds the pods that wait for the scheduler, and the rules for trying them again.

    A pod has just arrived, or is gated, active, unschedulable, or backing off after a failed
    binding. Pods with equal sort keys go by sequence number, which a pod gets anew on arrival
    and after each failure. The public attributes are there so that the scheduler can skip a call
    when there is nothing to do.
    """

    def __init__(self, cluster: Cluster, has_work: Callable[[], None]) -> None:
        """`has_work` is called whenever there may be a new pod to try."""
        self._clock = cluster.store.clock
        self._has_work = has_work
        self.arrived: list[Pod] = []  # The scheduler runs PreEnqueue on these, and then adds them.
        self.gated: dict[Pod, str] = {}  # These may not enter, each for the reason given.
        self.active: list[Entry] = []
        self.unschedulable = UnschedulablePods(cluster)
        self.class_of: dict[Pod, EquivalenceClass] = {}
        self.sequence_numbers: dict[Pod, int] = {}
        # For each pod, this holds how often it has failed and when its backoff ends.
        self.failures: dict[Pod, tuple[int, int]] = {}
        # While this is False, `handle_event`, `pod_moved` and `pod_deleted` would do nothing.
        self.awaits_events = False
        self.still_failing = self.unschedulable.still_failing
        self._hints = self.unschedulable.hint_index
        self._sort_key: SortKey = lambda pod: (0,) * SORT_KEY_LENGTH
        self._first_backoff, self._longest_backoff = 1 * SECOND, 10 * SECOND
        self._gate_events: Container[Event] | None = ()
        self._next_sequence_number = count().__next__
        self._failed_bindings: Counter[Pod] = Counter()  # Any event clears these counts.
        self._binding_backoff: dict[Pod, int] = {}  # The values say when each backoff ends.
        self._flush_at = NEVER

    def restart(
        self, sort_key: SortKey, backoffs: tuple[int, int], gate_events: Container[Event] | None
    ) -> None:
        """Take a new configuration, and have the queued and the gated pods arrive again.

        `backoffs` are the first and the longest. Gated pods are checked again after each of the
        `gate_events` or, given None, after every event.
        """
        self._sort_key, self._gate_events = sort_key, gate_events
        self._first_backoff, self._longest_backoff = backoffs
        queued = sorted(self.sequence_numbers, key=self.sequence_numbers.__getitem__)
        for pod in [*queued, *self.gated]:
            self.requeue(pod)

    # Pods that come and go

    def requeue(self, pod: Pod) -> None:
        """Have the pod arrive again, as if it were new."""
        self.take_out(pod)
        self.arrived.append(pod)
        self._has_work()

    def gate(self, pod: Pod, reason: str) -> None:
        """Keep the pod out of the queue until an event has it arrive again."""
        self.gated[pod] = reason
        self.awaits_events = True

    def add(self, pod: Pod) -> None:
        """Make the pod active. Only the scheduling loop calls this, so nobody is woken."""
        if pod in self.sequence_numbers:
            self.take_out(pod)
        sequence_number = self.sequence_numbers[pod] = self._next_sequence_number()
        heapq.heappush(self.active, (self._sort_key(pod), sequence_number, pod))

    def next(self) -> Pod | None:
        """Return the pod to try. An unschedulable one stays in its class until it is taken out."""
        active, sequence_numbers = self.active, self.sequence_numbers
        while active and sequence_numbers.get(active[0][2]) != active[0][1]:
            heapq.heappop(active)
        unschedulable = self.unschedulable
        if unschedulable.has_candidates and (best := unschedulable.next_class(self._clock.now)):
            pod_class, backing_off = best
            # An idle scheduler takes pods from the backoff queue early.
            if not active or (not backing_off and pod_class.pods[0] < active[0]):
                return pod_class.pods[0][2]
        if not active:
            return None
        pod = heapq.heappop(active)[2]
        del sequence_numbers[pod]
        return pod

    def take_out(self, pod: Pod) -> None:
        """Remove the pod from the active or the unschedulable ones, but remember its failures."""
        was_queued = self.sequence_numbers.pop(pod, None) is not None
        if was_queued and (pod_class := self.class_of.pop(pod, None)):
            self._update_head(pod_class)

    def forget(self, pod: Pod) -> None:
        """Take the pod out, and forget its failures too."""
        if pod in self.sequence_numbers:
            self.take_out(pod)
        if self.failures:
            self.failures.pop(pod, None)

    def delete(self, pod: Pod) -> None:
        """Forget a pod that was deleted before it had a node, wherever it waits."""
        self.forget(pod)
        self.gated.pop(pod, None)
        self._binding_backoff.pop(pod, None)

    # Failures

    def add_unschedulable(
        self, pod: Pod, key: Hashable, cause: Cause, message: str
    ) -> EquivalenceClass:
        """Count a failure of the pod, and put it in the class that has this key."""
        self._count_failure(pod)
        self.take_out(pod)
        pod_class = self.class_of[pod] = self.unschedulable.class_for(key)
        pod_class.cause, pod_class.message = cause, message
        sequence_number = self.sequence_numbers[pod] = self._next_sequence_number()
        heapq.heappush(pod_class.pods, (self._sort_key(pod), sequence_number, pod))
        if pod_class.pods[0][2] is pod:
            self._update_head(pod_class)
        return pod_class

    def record_attempt(
        self,
        pod_class: EquivalenceClass,
        refusers: Refusers,
        plugins: ShapePlugins,
        preempts_below: int | None,
    ) -> None:
        """Note that the class has just failed. It can evict pods below the given priority."""
        pod_class.refusers, pod_class.tried_at = refusers, self._clock.now
        self.unschedulable.record_attempt(
            pod_class, plugins.candidates, plugins.needs, preempts_below
        )
        if self._hints.classes:
            self.awaits_events = True

    def binding_failed(self, pod: Pod) -> None:
        """Have the pod arrive again after its backoff."""
        self._failed_bindings[pod] += 1
        self.awaits_events = True
        until = max(self._count_failure(pod), self._clock.now)
        if self._failed_bindings[pod] >= _MOST_FAILED_BINDINGS:
            # Upstream tries for ever. Here a run must end, so the pod waits for the next event.
            self._binding_backoff[pod] = NEVER
        else:
            self._binding_backoff[pod] = until
            self._clock.at(until, CONTROLLER, self._end_binding_backoff, pod)

    def _count_failure(self, pod: Pod) -> int:
        """Count one more failure of the pod, and return when its backoff ends."""
        earlier = self.failures.get(pod, (0, 0))[0]
        until = self._clock.now + backoff(self._first_backoff, earlier, self._longest_backoff)
        until -= until % SECOND
        self.failures[pod] = earlier + 1, until
        return until

    def _end_binding_backoff(self, pod: Pod) -> None:
        if self._binding_backoff.pop(pod, None) is not None:
            self.requeue(pod)

    # Events

    def activate(self, pod: Pod) -> None:
        """Have the pod's class tried again, if the pod is unschedulable."""
        if pod_class := self.class_of.get(pod):
            self._activate(pod_class)

    def node_freed(self, row: int) -> None:
        """Note that a node has lost a pod or has changed, so that a waiting pod may fit there."""
        if self.unschedulable.classes:
            self.unschedulable.node_freed(row)
            self._has_work()

    def pod_moved(self, shape: Shape, arrived: bool) -> None:
        """Note that a pod of this shape was bound, or has left its node."""
        hints = self._hints
        if hints.classes:
            for pod_class in hints.woken_by_pod(shape, arrived):
                self._activate(pod_class)
            for pod_class in hints.up_to_date:
                self._schedule_flush(pod_class)
            hints.up_to_date.clear()

    def pod_deleted(self) -> None:
        """Note that some pod is gone. It counts as an event if a gate or a binding awaits one."""
        if self.gated or self._failed_bindings:
            self.handle_event(ANYTHING)

    def handle_event(self, event: Event) -> None:
        """Retry the pods that this event could help."""
        for pod_class in self._hints.woken_by(event):
            self._activate(pod_class)
        if self._failed_bindings:
            self._failed_bindings.clear()
            for pod in [pod for pod, until in self._binding_backoff.items() if until == NEVER]:
                self._end_binding_backoff(pod)
        if self.gated and (self._gate_events is None or event in self._gate_events):
            self.arrived.extend(self.gated)
            self._has_work()
        self.awaits_events = bool(self._hints.classes or self.gated)

    def _activate(self, pod_class: EquivalenceClass) -> None:
        self.unschedulable.activate(pod_class)
        self._has_work()

    def _update_head(self, pod_class: EquivalenceClass) -> None:
        """Drop stale entries from the top of the class's heap, and the class if it is empty."""
        pods = pod_class.pods
        while pods and self.sequence_numbers.get(pods[0][2]) != pods[0][1]:
            heapq.heappop(pods)
        if pods:
            self.unschedulable.set_head(pod_class, self.failures.get(pods[0][2], (0, 0))[1])
        else:
            self.unschedulable.drop(pod_class)

    def _schedule_flush(self, pod_class: EquivalenceClass) -> None:
        """Schedule the periodic flush, which runs only if a pod has moved since a class's try."""
        due = max(self._clock.now, pod_class.tried_at + _FLUSH_AGE)
        due += -due % _FLUSH_PERIOD
        if due < self._flush_at:
            self._flush_at = due
            self._clock.at(due, CONTROLLER, self._flush, due)

    def _flush(self, due: int) -> None:
        if due != self._flush_at:
            return
        self._flush_at = NEVER
        hints = self._hints
        for pod_class in [each for each in hints.classes if each not in hints.up_to_date]:
            if pod_class.tried_at + _FLUSH_AGE <= due:
                self._activate(pod_class)
            else:
                self._schedule_flush(pod_class)
