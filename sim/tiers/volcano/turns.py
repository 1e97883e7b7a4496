"""The order in which an action takes queues and their groups."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator

from sim.tiers.volcano.groups import Group, QueueState
from sim.tiers.volcano.policies import Policies


class Turns:
    """Queues are compared anew at each turn, and a group when it is put in."""

    def __init__(self, policies: Policies, groups: Iterable[Group]) -> None:
        self._policies = policies
        self._groups: dict[QueueState, list[tuple[object, Group]]] = {}
        for group in groups:
            assert group.queue is not None
            self._groups.setdefault(group.queue, []).append((policies.group_key(group), group))
        for heap in self._groups.values():
            heapq.heapify(heap)

    def take(
        self, skip: Callable[[QueueState], bool] = lambda queue: False
    ) -> Iterator[tuple[QueueState, Group]]:
        """The first group of the first queue, each time. A queue to `skip` is dropped."""
        while self._groups:
            queue = min(self._groups, key=self._policies.queue_key)
            if self._groups[queue] and not skip(queue):
                yield queue, heapq.heappop(self._groups[queue])[1]
            else:
                del self._groups[queue]

    def put_back(self, queue: QueueState, group: Group) -> None:
        heapq.heappush(self._groups[queue], (self._policies.group_key(group), group))
