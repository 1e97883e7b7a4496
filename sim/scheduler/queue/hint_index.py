"""The sleeping groups whose refusal can end through a change on some other node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING

from sim.engine.plugins import is_trusted
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.shape import PodFilter, Shape
from sim.scheduler.framework.interface import Reads

if TYPE_CHECKING:
    from sim.scheduler.queue.unschedulable import Group

# Events, beside the kinds of object that plugins watch.
ANY_POD, NEW_TAINT, ANYTHING = "any pod", "new taint", "anything"


class QueueingHintIndex:
    """Indexed by what can wake them, so that an event costs no look at the others."""

    def __init__(self) -> None:
        self.groups: dict[Group, list[Hashable]] = {}  # with the events that it is under
        self.fresh: dict[Group, None] = {}  # no pod has moved since their last try
        self._under: defaultdict[Hashable, dict[Group, None]] = defaultdict(dict)
        self._by_pods: SelectorIndex[tuple[Group, int]] = SelectorIndex()
        self._filters: dict[Group, int] = {}

    def add(self, group: Group) -> None:
        self.discard(group)
        events: set[Hashable] = {Node}
        filters: list[PodFilter] = []
        for member, state in group.refusers:
            events.update(member.hints.watches)
            if member.reads == Reads.ANYTHING:
                events.add(ANYTHING)
            if member.reads >= Reads.CLUSTER:
                pods = member.hints.pods_of_interest(state)
                events.update([ANY_POD] if pods is None else [])
                if not is_trusted(member.plugin) or member.hints.minds_taints(state):
                    events.add(NEW_TAINT)
                filters += pods or ()
        self.groups[group], self._filters[group] = list(events), len(filters)
        self.fresh[group] = None
        for event in events:
            self._under[event][group] = None
        for number, each in enumerate(filters):
            self._by_pods.add((group, number), each)

    def discard(self, group: Group) -> None:
        if group not in self.groups:
            return
        for event in self.groups.pop(group):
            del self._under[event][group]
        for number in range(self._filters.pop(group, 0)):
            self._by_pods.discard((group, number))
        self.fresh.pop(group, None)

    def woken_by(self, event: Hashable) -> list[Group]:
        return [*self._under[event], *self._under[ANYTHING]]

    def woken_by_pod(self, shape: Shape, arrived: bool) -> list[Group]:
        interested = [group for group, _ in self._by_pods.candidates(shape)]
        return [
            group
            for group in (*self._under[ANY_POD], *interested)
            if any(
                member.reads >= Reads.CLUSTER and member.wakes(state, shape, arrived)
                for member, state in group.refusers
            )
        ]


def only_tainted(old: KubeObject | None, new: KubeObject | None) -> bool:
    if not (isinstance(old, Node) and isinstance(new, Node)):
        return False
    same = (old.metadata, old.status) == (new.metadata, new.status)
    cordoned = new.spec.unschedulable >= old.spec.unschedulable
    return same and cordoned and set(new.spec.taints) > set(old.spec.taints)
