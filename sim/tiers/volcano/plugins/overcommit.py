"""The overcommit plugin."""

from __future__ import annotations

from functools import cached_property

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

    def refuses_enqueue(self, group: PodGroupInfo, min_resources: Amounts) -> str:
        short = [
            r for r, amount in min_resources.items() if amount > max(0, self._room[r]) and r != PODS
        ]
        if not short:
            return ""
        verb = "are" if len(short) > 1 else "is"
        behind = BEHIND if all(min_resources[r] <= self._unused[r] for r in short) else ""
        return f"the cluster's {' and '.join(sorted(short))} {verb} overcommitted{behind}"

    def enqueued(self, group: PodGroupInfo, min_resources: Amounts) -> None:
        self._room.add(min_resources, -1)

    @cached_property
    def _unused(self) -> Amounts:
        snapshot = self.snapshot
        unused = Amounts().add(snapshot.total, self._factor)
        return unused.add(snapshot.summed(snapshot.cluster.requested), -1)

    @cached_property
    def _room(self) -> Amounts:
        room = Amounts(self._unused)
        for queue in self.snapshot.queues:
            room.add(queue.sum_over(_reserved_for), -1)
        return room


def _reserved_for(group: PodGroupInfo) -> Amounts:
    """Return what an enqueued or running group still needs of its `minResources`."""
    min_resources = group.min_resources or Amounts()
    if group.phase is Phase.INQUEUE:
        return min_resources
    return min_resources.beyond(group.allocated) if group.runs_with_minimum else Amounts()
