"""A group's minimum is placed together, or not at all."""

from __future__ import annotations

from collections import Counter

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.groups import EFFORTLESS, PIPELINED, Group
from sim.tiers.volcano.plugins.policy import Policy


class Gang(Policy):
    def group_order(self, group: Group) -> bool:
        return group.placed + group.counts[EFFORTLESS] >= group.min_member

    def invalid(self, group: Group) -> str:
        return group.lacks()

    def ready(self, group: Group) -> bool:
        return group.reaches_minimum()

    def pipelined(self, group: Group) -> bool:
        return group.reaches_minimum(pipelined=True)

    def starving(self, group: Group) -> bool:
        return group.placed + group.counts[PIPELINED] < group.min_member

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        taken, offered = Counter[Group](), []
        for other in candidates:
            group = self.group_of[other]
            if group.placed - taken[group] > group.min_member:
                taken[group] += 1
                offered.append(other)
        return offered

    reclaimable = preemptable
