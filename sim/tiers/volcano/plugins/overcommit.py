"""The overcommit plugin."""

from __future__ import annotations

from functools import lru_cache

from sim.objects.values.quantity import PODS
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import Phase, PodGroupInfo
from sim.tiers.volcano.plugins.policy import BEHIND, Policy, Snapshot

_FACTOR = 1.2


class Overcommit(Policy):
    """This enqueues groups while their minimums fit in the cluster's size times a factor."""

    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        super().__init__(option, snapshot)
        factor = option.number("overcommit-factor", _FACTOR)
        self._factor = factor if factor >= 1 else _FACTOR

    def open(self) -> None:
        self._sums: tuple[Amounts, Amounts] | None = None

    def refuses_enqueue(self, group: PodGroupInfo, min_resources: Amounts) -> str:
        unused, room = self._sums or self._add_up()
        short, behind = [], True
        for name, amount in min_resources.items():
            if amount > room.get(name, 0) and amount and name != PODS:
                short.append(name)
                behind = behind and amount <= unused.get(name, 0)
        return _refusal(behind, *short) if short else ""

    def enqueued(self, group: PodGroupInfo, min_resources: Amounts) -> None:
        _, room = self._sums or self._add_up()
        room.add(min_resources, -1)

    def _add_up(self) -> tuple[Amounts, Amounts]:
        """Return what is unused, and what is left of that for groups that are not enqueued yet."""
        snapshot = self.snapshot
        unused = Amounts().add(snapshot.total, self._factor)
        room = Amounts(unused.add(snapshot.summed(snapshot.cluster.requested), -1))
        for queue in snapshot.cache.queues.values():
            if queue.exists and queue.groups:
                room.add(queue.sum_over(_reserved_for), -1)
        self._sums = unused, room
        return self._sums


@lru_cache(256)
def _refusal(behind: bool, *short: str) -> str:
    verb = "are" if len(short) > 1 else "is"
    return f"the cluster's {' and '.join(sorted(short))} {verb} overcommitted{BEHIND * behind}"


def _reserved_for(group: PodGroupInfo) -> Amounts:
    """Return what an enqueued or running group still needs of its `minResources`."""
    min_resources = group.min_resources or Amounts()
    if group.phase is Phase.INQUEUE:
        return min_resources
    return min_resources.beyond(group.allocated) if group.runs_with_minimum else Amounts()
