"""The order in which an action takes queues and their groups."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sim.tiers.volcano.backlog import Line
from sim.tiers.volcano.groups import PENDING, PodGroupInfo, QueueInfo
from sim.tiers.volcano.session import Session

_Key = tuple[Any, ...]


class GroupOrder:
    """A heap of groups for each queue. Queues are compared anew for each group that is taken.

    A group is ranked only when it is put in. The next of its line follows if it got anywhere.
    In an action that `makes_room`, the lines that have failed in its queue then go on too.
    """

    def __init__(
        self, session: Session, groups: Iterable[PodGroupInfo], makes_room: bool = False
    ) -> None:
        self._session, self._policies, self._makes_room = session, session.policies, makes_room
        self._heaps: dict[QueueInfo, list[tuple[_Key, PodGroupInfo]]] = {}
        self._ranked: set[PodGroupInfo] = set()
        for group in groups:
            self.put(group)

    def take(
        self, skip: Callable[[QueueInfo], bool] = lambda queue: False
    ) -> Iterator[tuple[QueueInfo, PodGroupInfo]]:
        """Keep yielding the first group of the first queue. A queue to `skip` is dropped."""
        heaps, backlog = self._heaps, self._session.cache.backlog
        failed: list[tuple[Line, _Key]] = []
        queue = None
        while heaps:
            if queue is None:  # A failure leaves the order of the queues as it was.
                queue = (
                    min(heaps, key=self._policies.queue_key)
                    if len(heaps) > 1
                    else next(iter(heaps))
                )
            if not heaps[queue] or skip(queue):
                del heaps[queue]
                queue, failed = None, []
                continue
            key, group = heapq.heappop(heaps[queue])
            line, before = backlog.line_of.get(group), (group.phase, group.counts[PENDING])
            yield queue, group
            if before == (group.phase, group.counts[PENDING]):
                if line and self._makes_room:
                    failed.append((line, key))
                continue
            if line:
                backlog.add(group)
                failed.append((line, key))
            # Lines whose groups all come before this one have had their turn.
            for line in [line for line, other in failed if other[:-1] == key[:-1]]:
                if (following := line.after(group.age)) and following not in self._ranked:
                    self._session.groups[following] = None
                    self.put(following)
            queue, failed = None, []

    def put(self, group: PodGroupInfo) -> None:
        assert group.queue is not None
        self._ranked.add(group)
        heap = self._heaps.setdefault(group.queue, [])
        heapq.heappush(heap, (self._policies.group_key(group), group))
