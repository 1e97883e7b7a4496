"""Queueing hints say which failed pods an event wakes.

A pod is woken only by a plugin that refused it. So an event marks, for each class or group, the
plugins whose hints agree, and a kernel later compares those bits with each pod's refusers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.kinds.node import Node
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.shape import Shape
from sim.scheduler.framework.interface import Reads
from sim.scheduler.queue import columns as col
from sim.scheduler.queue.equivalence import Equivalence, Group
from sim.scheduler.queue.retries import DEPARTURE, HINTS
from sim.util.arrays import Ints

Event = type | str  # It is a kind of object that changed, or one of these names.
ANY_POD, ANYTHING = "any pod", "anything"


class QueueingHintIndex:
    """This index finds the groups that an event concerns, and asks their plugins' hints."""

    def __init__(self, cluster: Cluster, equivalence: Equivalence) -> None:
        self._cluster, self._equivalence = cluster, equivalence
        self.events = 0  # These bits tell `retry_until` what kinds of event have come.
        # Each watching group has its events, and the numbers of its filters and plugins.
        self.watching: dict[Group, tuple[list[Event], int, int]] = {}
        self._by_event: defaultdict[Event, dict[Group, None]] = defaultdict(dict)
        self._by_pods: SelectorIndex[tuple[Group, int]] = SelectorIndex()
        self.node_changes: list[tuple[Node | None, Node | None]] = []

    def update(self, group: Group) -> None:
        """Index the group by what its watched plugins read."""
        if len(group.watched) == self.watching.get(group, ((), 0, 0))[2]:
            return
        self.discard(group)
        events: dict[Event, None] = {}
        number = 0
        for handle, state in group.watched.items():
            events |= dict.fromkeys(handle.hints.watches)
            if handle.reads == Reads.ANYTHING:
                events[ANYTHING] = None
            if (filters := handle.hints.pods_of_interest(state)) is None:
                events[ANY_POD] = None
            for pod_filter in filters or ():
                self._by_pods.add((group, number), pod_filter)
                number += 1
        self.watching[group] = list(events), number, len(group.watched)
        for event in events:
            self._by_event[event][group] = None

    def discard(self, group: Group) -> None:
        events, filters, _ = self.watching.pop(group, ([], 0, 0))
        for event in events:
            del self._by_event[event][group]
        for number in range(filters):
            self._by_pods.discard((group, number))

    def concerns(self, event: Event) -> bool:
        return bool(self._by_event[event])

    def pod_changed(self, shape: Shape, arrived: bool | None, up_to: int | None = None) -> None:
        """Handle a pod that was bound or has left. With None it wakes nobody, but counts anew.

        With `up_to`, only pods of at most this priority are woken.
        """
        interested = [group for group, _ in self._by_pods.candidates(shape)]
        for group in (*self._by_event[ANY_POD], *interested):
            cells = self._equivalence.groups.cells
            wakes = arrived is not None and (
                up_to is None or cells[group.index, col.PRIORITY] <= up_to
            )
            for handle, state in group.watched.items():
                if handle.hints.depends_on(state, shape):
                    self._equivalence.forget_verdicts(group, handle)
                    if (
                        wakes
                        and not handle.wakes_on_departure
                        and handle.wakes(state, shape, arrived)
                    ):
                        self._wake(group, handle.bit)

    def pod_left(self, up_to: int | None) -> None:
        """Wake the pods that wait for any pod to leave, or those of at most this priority."""
        if up_to is None:
            self.events |= DEPARTURE
            return
        cells = self._equivalence.groups.cells
        cells[:, col.GROUP_WOKEN] |= cells[:, col.DEPARTURE_BITS] * (
            cells[:, col.PRIORITY] <= up_to
        )
        self.events |= HINTS

    def object_changed(self, event: Event) -> None:
        for group in (*self._by_event[event], *self._by_event[ANYTHING]):
            for handle in group.watched:
                watches = event in handle.hints.watches
                if watches or handle.reads == Reads.ANYTHING:
                    self._equivalence.forget_verdicts(group, handle)
                    if handle.hints.wakes_on_watches:
                        self._wake(group, handle.bit)

    def judge_node_changes(self) -> None:
        """Ask the hints about the nodes that have changed. A zone's nodes often change at once."""
        changes, self.node_changes = self.node_changes, []
        agreed: dict[Hashable, bool] = {}
        for group in self._equivalence.by_key.values():
            for handle, state in group.refusers.items():
                if handle.is_fit:
                    continue
                key = handle, handle.hints.node_hint_key(state)
                if (wakes := agreed.get(key)) is None:
                    wakes = any(handle.hints.wakes_on_node(state, *each) for each in changes)
                    agreed[key] = wakes
                if wakes:
                    self._wake(group, handle.bit)
        sizes = {
            (self._size(old), self._size(new), old is None)
            for old, new in changes
            if new and not (old and old.allocatable == new.allocatable)
        }
        for old_size, new_size, added in sizes:
            self._wake_fitting(np.array(old_size), np.array(new_size), added)

    def _size(self, node: Node | None) -> tuple[int, ...]:
        allocatable = node.allocatable if node else {}
        width = self._equivalence.classes.shape[1] - col.CLASS_NEEDS
        return tuple([allocatable.get(name, 0) for name in self._cluster.column_of][:width])

    def _wake_fitting(self, old: Ints, new: Ints, added: bool) -> None:
        """Wake the classes that the node could hold if empty, if it grew in what they request."""
        classes = self._equivalence.classes
        groups, needs = (
            self._equivalence.groups.cells[classes[:, col.GROUP]],
            classes[:, col.CLASS_NEEDS :],
        )
        backed = (groups[:, col.BACKED, None] >> np.arange(len(new)) & 1 == 1) & (new == 0)
        fits = ((needs <= new) | backed).all(axis=1)
        grew = added | ((needs > 0) & (new > old)).any(axis=1)
        classes[:, col.CLASS_WOKEN] |= groups[:, col.FIT_BIT] * (fits & grew)
        self.events |= HINTS

    def _wake(self, group: Group, bit: int) -> None:
        self._equivalence.groups.cells[group.index, col.GROUP_WOKEN] |= bit
        self.events |= HINTS
