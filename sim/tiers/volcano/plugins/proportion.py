"""The proportion plugin."""

from __future__ import annotations

from functools import cached_property

from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import PODS
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import Phase, PodGroupInfo, QueueInfo
from sim.tiers.volcano.plugins.policy import BEHIND, Policy, Snapshot

_MOST_ROUNDS = 1000  # The shares converge geometrically, and settle long before this.


class Proportion(Policy):
    """This divides the cluster among the queues by weight, and holds each to its share."""

    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        super().__init__(option, snapshot)
        self._guarantees = {
            queue: Amounts.of(queue.object.spec.guarantee.resource)
            for queue in snapshot.cache.queues.values()
        }
        guaranteed = Amounts()
        for guarantee in self._guarantees.values():
            guaranteed.add(guarantee)
        self._open_to_all = snapshot.total.beyond(guaranteed)
        self._limits = {queue: self._limit(queue) for queue in snapshot.queues}
        self.deserved = self._divide()

    def queue_order(self, queue: QueueInfo) -> tuple[int, float]:
        return -queue.object.spec.priority, queue.allocated.dominant_share(self.deserved[queue])

    def overused(self, queue: QueueInfo) -> bool:
        return self.deserved[queue].within(queue.allocated)

    def refuses_pod(self, queue: QueueInfo, pod: Pod) -> str:
        if not queue.object.open:
            return f"queue {queue.name} is not open"
        deserved, allocated = self.deserved[queue], queue.allocated
        asked = request_of(pod.shape)
        if not (short := _over(asked, allocated, deserved)):
            return ""
        # A share that the other queues' weights hold down is not the queue's own limit.
        bound = "limit" if _over(asked, allocated, self._limits[queue]) == short else "share"
        return f"queue {queue.name} is at its {bound} of {short}"

    def refuses_enqueue(self, group: PodGroupInfo, min_resources: Amounts) -> str:
        queue = group.queue
        assert queue is not None
        if not queue.object.open:
            return f"queue {queue.name} is not open"
        limit, promised = self._limits[queue], self._promised[queue]
        if not (short := _over(min_resources, promised, limit)):
            return ""
        behind = "" if _over(min_resources, queue.allocated, limit) else BEHIND
        return f"queue {queue.name} is at its limit of {short}{behind}"

    def enqueued(self, group: PodGroupInfo, min_resources: Amounts) -> None:
        assert group.queue is not None
        self._promised[group.queue].add(min_resources.beyond(group.allocated))

    def reclaimable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        left: dict[QueueInfo, Amounts] = {}
        offered = []
        for other in candidates:
            queue = self.group_of[other].queue
            assert queue is not None
            remaining = left.setdefault(queue, Amounts(queue.allocated))
            if not remaining.within(self.deserved[queue]):
                remaining.add(request_of(other.shape), -1)
                offered.append(other)
        return offered

    @cached_property
    def _promised(self) -> dict[QueueInfo, Amounts]:
        return {queue: queue.sum_over(_promised_to) for queue in self.snapshot.queues}

    def _limit(self, queue: QueueInfo) -> Amounts:
        """Return the most that a queue can get, given its capability and others' guarantees."""
        limit = Amounts(self._open_to_all).add(self._guarantees[queue])
        for name, cap in Amounts.of(queue.object.spec.capability).items():
            limit[name] = min(limit[name], cap)
        return limit

    def _divide(self) -> dict[QueueInfo, Amounts]:
        """Share out the cluster in rounds, each of which passes on what satisfied queues left."""
        deserved = {queue: Amounts() for queue in self.snapshot.queues}
        requests = {queue: Amounts(queue.allocated).add(queue.pending) for queue in deserved}
        remaining, unsatisfied = Amounts(self.snapshot.total), list(deserved)
        for _ in range(_MOST_ROUNDS):
            weights, grown = sum(queue.object.spec.weight for queue in unsatisfied), Amounts()
            for queue in list(unsatisfied):
                before, request, limit = deserved[queue], requests[queue], self._limits[queue]
                part = queue.object.spec.weight / weights
                after = deserved[queue] = Amounts(self._guarantees[queue])
                for r, asked in request.items():
                    after[r] = max(after[r], min(before[r] + remaining[r] * part, limit[r], asked))
                grown.add(after).add(before, -1)
                if request.within(after) or after == before:
                    unsatisfied.remove(queue)
            left = remaining.beyond(grown)
            if not unsatisfied or left.within(Amounts()) or left == remaining:
                break
            remaining = left
        return deserved


def _over(asked: Amounts, used: Amounts, bound: Amounts) -> str:
    """Name the resources in which what is asked for does not fit beside what is used."""
    short = [r for r, n in asked.items() if n and n + used[r] > bound[r] and r != PODS]
    return " and ".join(sorted(short))


def _promised_to(group: PodGroupInfo) -> Amounts:
    """Return what a group has or was enqueued with, less what it has beyond its minimum."""
    min_resources = group.min_resources or Amounts()
    if group.runs_with_minimum or group.phase is Phase.INQUEUE:
        return min_resources
    return Amounts(group.allocated).add(group.allocated.beyond(min_resources), -1)
