"""Divides the cluster among the queues by weight."""

from __future__ import annotations

from functools import cached_property

from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import PODS
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import Group, Phase, QueueState
from sim.tiers.volcano.plugins.policy import Policy, Snapshot
from sim.tiers.volcano.plugins.running_sum import sum_over

_MOST_ROUNDS = 1000  # they converge geometrically, so floats settle long before


class Proportion(Policy):
    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        super().__init__(option, snapshot)
        self._guarantees = {
            queue: Amounts.of(queue.object.spec.guarantee.resource)
            for queue in snapshot.cache.queues.values()
        }
        guaranteed = Amounts()
        for each in self._guarantees.values():
            guaranteed.add(each)
        self._open_to_all = snapshot.total.beyond(guaranteed)
        self._limits = {queue: self._limit(queue) for queue in snapshot.queues}
        self.deserved = self._divide()

    def queue_order(self, queue: QueueState) -> tuple[int, float]:
        return -queue.object.spec.priority, queue.allocated.dominant_share(self.deserved[queue])

    def overused(self, queue: QueueState) -> bool:
        return self.deserved[queue].within(queue.allocated)

    def refuses_pod(self, queue: QueueState, pod: Pod) -> str:
        if not queue.object.open:
            return f"queue {queue.name} is not open"
        deserved, allocated = self.deserved[queue], queue.allocated
        for name, amount in request_of(pod.shape).items():
            if allocated[name] + amount > deserved[name] and name != PODS:
                return f"queue {queue.name} is at its share of {name}"
        return ""

    def refuses_entry(self, group: Group, least: Amounts) -> str:
        queue = group.queue
        assert queue is not None
        if not queue.object.open:
            return f"queue {queue.name} is not open"
        limit, promised = self._limits[queue], self._promised[queue]
        short = [r for r, n in least.items() if n and n + promised[r] > limit[r] and r != PODS]
        return f"queue {queue.name} is at its limit of {short[0]}" if short else ""

    def entered(self, group: Group, least: Amounts) -> None:
        assert group.queue is not None
        self._promised[group.queue].add(least.beyond(group.allocated))

    def reclaimable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        left: dict[QueueState, Amounts] = {}
        offered = []
        for other in candidates:
            queue = self.group_of[other].queue
            assert queue is not None
            rest = left.setdefault(queue, Amounts(queue.allocated))
            if not rest.within(self.deserved[queue]):
                rest.add(request_of(other.shape), -1)
                offered.append(other)
        return offered

    @cached_property
    def _promised(self) -> dict[QueueState, Amounts]:
        return {queue: sum_over(queue, _promised_to) for queue in self.snapshot.queues}

    def _limit(self, queue: QueueState) -> Amounts:
        limit = Amounts(self._open_to_all).add(self._guarantees[queue])
        for name, cap in Amounts.of(queue.object.spec.capability).items():
            limit[name] = min(limit[name], cap)
        return limit

    def _divide(self) -> dict[QueueState, Amounts]:
        deserved = {queue: Amounts() for queue in self.snapshot.queues}
        requests = {queue: Amounts(queue.allocated).add(queue.pending) for queue in deserved}
        remaining, unsettled = Amounts(self.snapshot.total), list(deserved)
        for _ in range(_MOST_ROUNDS):
            weights, grown = sum(queue.object.spec.weight for queue in unsettled), Amounts()
            for queue in list(unsettled):
                before, request, limit = deserved[queue], requests[queue], self._limits[queue]
                part = queue.object.spec.weight / weights
                now = deserved[queue] = Amounts(self._guarantees[queue])
                for r, asked in request.items():
                    now[r] = max(now[r], min(before[r] + remaining[r] * part, limit[r], asked))
                grown.add(now).add(before, -1)
                if request.within(now) or now == before:
                    unsettled.remove(queue)
            left = remaining.beyond(grown)
            if not unsettled or left.within(Amounts()) or left == remaining:
                break
            remaining = left
        return deserved


def _promised_to(group: Group) -> Amounts:
    """What it has or was let in with, less what it could do without."""
    least = group.min_resources or Amounts()
    if group.holds_its_minimum or group.phase is Phase.INQUEUE:
        return least
    return Amounts(group.allocated).add(group.allocated.beyond(least), -1)
