"""Queueing hints say which events elsewhere in the cluster could end a pod's refusal."""

from __future__ import annotations

from collections import defaultdict

from sim.engine.plugins import is_trusted
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.shape import PodFilter, Shape
from sim.scheduler.framework.interface import Reads
from sim.scheduler.queue.equivalence_class import EquivalenceClass

Event = type | str  # It is a kind of object that changed, or one of these names.
ANY_POD, NEW_TAINT, ANYTHING = "any pod", "new taint", "anything"


class QueueingHintIndex:
    """This index finds the waiting classes that an event could help.

    It holds only those whose refusal on one node can end through a change somewhere else.
    """

    def __init__(self) -> None:
        self.classes: dict[EquivalenceClass, list[Event]] = {}  # The values are the events.
        # No pod has moved since these were tried.
        self.up_to_date: dict[EquivalenceClass, None] = {}
        self._by_event: defaultdict[Event, dict[EquivalenceClass, None]] = defaultdict(dict)
        self._by_pods: SelectorIndex[tuple[EquivalenceClass, int]] = SelectorIndex()
        self._filter_counts: dict[EquivalenceClass, int] = {}

    def add(self, pod_class: EquivalenceClass) -> None:
        self.discard(pod_class)
        events: set[Event] = {Node}
        filters: list[PodFilter] = []
        for handle, state in pod_class.refusers:
            events.update(handle.hints.watches)
            if handle.reads == Reads.ANYTHING:
                events.add(ANYTHING)
            if handle.reads >= Reads.CLUSTER:
                pods = handle.hints.pods_of_interest(state)
                if pods is None:
                    events.add(ANY_POD)
                else:
                    filters += pods
                if not is_trusted(handle.plugin) or handle.hints.depends_on_taints(state):
                    events.add(NEW_TAINT)
        self.classes[pod_class], self._filter_counts[pod_class] = list(events), len(filters)
        self.up_to_date[pod_class] = None
        for event in events:
            self._by_event[event][pod_class] = None
        for number, pod_filter in enumerate(filters):
            self._by_pods.add((pod_class, number), pod_filter)

    def discard(self, pod_class: EquivalenceClass) -> None:
        if pod_class not in self.classes:
            return
        for event in self.classes.pop(pod_class):
            del self._by_event[event][pod_class]
        for number in range(self._filter_counts.pop(pod_class, 0)):
            self._by_pods.discard((pod_class, number))
        self.up_to_date.pop(pod_class, None)

    def woken_by(self, event: Event) -> list[EquivalenceClass]:
        return [*self._by_event[event], *self._by_event[ANYTHING]]

    def woken_by_pod(self, shape: Shape, arrived: bool) -> list[EquivalenceClass]:
        interested = [pod_class for pod_class, _ in self._by_pods.candidates(shape)]
        return [
            pod_class
            for pod_class in (*self._by_event[ANY_POD], *interested)
            if any(
                handle.reads >= Reads.CLUSTER and handle.wakes(state, shape, arrived)
                for handle, state in pod_class.refusers
            )
        ]


def only_tainted(old: KubeObject | None, new: KubeObject | None) -> bool:
    """Return whether the change gives a node more taints, and at most cordons it besides."""
    if not (isinstance(old, Node) and isinstance(new, Node)):
        return False
    same = (old.metadata, old.status) == (new.metadata, new.status)
    cordoned = new.spec.unschedulable >= old.spec.unschedulable
    return same and cordoned and set(new.spec.taints) > set(old.spec.taints)
