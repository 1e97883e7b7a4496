"""The order in which controllers create pods: in growing batches, and several side by side.

It follows `slowStartBatch` in Kubernetes' `pkg/controller/replicaset/replica_set.go`, which the
other workload controllers also have in some form.
"""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass
from typing import ClassVar, Protocol


class Creator(Protocol):
    """A workload's controller, as far as creating pods goes."""

    workers: ClassVar[int]  # This many workloads of its kind are synced at a time.
    burst: ClassVar[int]  # One sync creates at most this many pods.

    def create_next(self) -> bool:
        """Create one missing pod. Return False if none is missing, or if it was refused."""


@dataclass(slots=True)
class _Sync:
    """One workload's turn with a worker."""

    creator: Creator
    created: int = 0

    def create_batch(self) -> bool:
        """Create twice as many pods as the last time, and return whether all of them were made."""
        size = min(self.created + 1, self.creator.burst - self.created)
        self.created += size
        return all(self.creator.create_next() for _ in range(size))


class SlowStart:
    """The workloads that lack pods.

    Every batch takes one round trip to the API server, whatever its size, so the workloads that
    have a worker advance by one batch each in turn. That decides the order in which the scheduler
    sees their pods. The round trips themselves take no simulated time.
    """

    def __init__(self) -> None:
        self._lacking: dict[Creator, None] = {}

    def add(self, creator: Creator) -> None:
        self._lacking[creator] = None

    def run(self) -> None:
        """Create all the pods that the workloads lack."""
        if not self._lacking:
            return
        lacking, self._lacking = self._lacking, {}
        busy: Counter[type] = Counter()
        syncs: deque[_Sync] = deque()
        queued: dict[type, deque[Creator]] = {}
        for creator in lacking:
            kind = type(creator)
            if busy[kind] < creator.workers:
                busy[kind] += 1
                syncs.append(_Sync(creator))
            else:
                queued.setdefault(kind, deque()).append(creator)
        while syncs:
            sync = syncs.popleft()
            creator, lacks_more = sync.creator, sync.create_batch()
            if lacks_more and sync.created < creator.burst:
                syncs.append(sync)
                continue
            queue = queued.setdefault(type(creator), deque())
            if lacks_more:
                queue.append(creator)
            if queue:
                syncs.append(_Sync(queue.popleft()))
