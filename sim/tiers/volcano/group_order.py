"""The order in which an action takes queues and their groups."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator

from sim.tiers.volcano.groups import PodGroupInfo, QueueInfo
from sim.tiers.volcano.policies import Policies


class GroupOrder:
    """A heap of groups for each queue. Queues are compared anew for each group that is taken.

    A group is ranked only when it is put in.
    """

    def __init__(self, policies: Policies, groups: Iterable[PodGroupInfo]) -> None:
        self._policies = policies
        self._groups: dict[QueueInfo, list[tuple[object, PodGroupInfo]]] = {}
        for group in groups:
            assert group.queue is not None
            self._groups.setdefault(group.queue, []).append((policies.group_key(group), group))
        for heap in self._groups.values():
            heapq.heapify(heap)

    def take(
        self, skip: Callable[[QueueInfo], bool] = lambda queue: False
    ) -> Iterator[tuple[QueueInfo, PodGroupInfo]]:
        """Keep yielding the first group of the first queue. A queue to `skip` is dropped."""
        while self._groups:
            queue = min(self._groups, key=self._policies.queue_key)
            if self._groups[queue] and not skip(queue):
                yield queue, heapq.heappop(self._groups[queue])[1]
            else:
                del self._groups[queue]

    def put_back(self, queue: QueueInfo, group: PodGroupInfo) -> None:
        heapq.heappush(self._groups[queue], (self._policies.group_key(group), group))
