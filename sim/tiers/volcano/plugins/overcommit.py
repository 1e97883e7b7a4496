"""Lets groups in while their minimums fit the cluster, with a margin."""

from __future__ import annotations

from functools import cached_property

from sim.objects.values.quantity import PODS
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import Group, Phase
from sim.tiers.volcano.plugins.policy import Policy, Snapshot
from sim.tiers.volcano.plugins.running_sum import sum_over

_FACTOR = 1.2


class Overcommit(Policy):
    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        super().__init__(option, snapshot)
        factor = option.number("overcommit-factor", _FACTOR)
        self._factor = factor if factor >= 1 else _FACTOR

    def refuses_entry(self, group: Group, least: Amounts) -> str:
        short = [r for r, amount in least.items() if amount > max(0, self._room[r]) and r != PODS]
        return f"the cluster's {short[0]} is overcommitted" if short else ""

    def entered(self, group: Group, least: Amounts) -> None:
        self._room.add(least, -1)

    @cached_property
    def _room(self) -> Amounts:
        snapshot = self.snapshot
        room = Amounts().add(snapshot.total, self._factor)
        room.add(snapshot.summed(snapshot.cluster.requested), -1)
        for queue in snapshot.queues:
            room.add(sum_over(queue, _kept_for), -1)
        return room


def _kept_for(group: Group) -> Amounts:
    least = group.min_resources or Amounts()
    if group.phase is Phase.INQUEUE:
        return least
    return least.beyond(group.allocated) if group.holds_its_minimum else Amounts()
