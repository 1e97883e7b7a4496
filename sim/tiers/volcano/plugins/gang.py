"""The gang plugin."""

from __future__ import annotations

from collections import Counter

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.groups import BEST_EFFORT, PIPELINED, PodGroupInfo, SubGroupKey, reaches
from sim.tiers.volcano.holdings import Holder
from sim.tiers.volcano.plugins.policy import Policy


class GangPolicy(Policy):
    """A group's minimum is placed together or not at all, and is never evicted."""

    def group_order(self, group: PodGroupInfo) -> bool:
        return group.placed + group.counts[BEST_EFFORT] >= group.min_member

    def invalid(self, group: PodGroupInfo) -> str:
        return group.describe_missing_pods()

    def ready(self, group: PodGroupInfo) -> bool:
        return group.reaches_minimum()

    def pipelined(self, group: PodGroupInfo) -> bool:
        return group.reaches_minimum(pipelined=True)

    def sub_group_ready(self, group: PodGroupInfo, key: SubGroupKey, pipelined: bool) -> bool:
        return reaches(*group.sub_group_minimum(key), pipelined)

    def starving(self, group: PodGroupInfo) -> bool:
        return group.placed + group.counts[PIPELINED] < group.min_member

    def may_offer(self, pod: Pod, holder: Holder) -> bool:
        return holder.elastic

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        taken, offered = Counter[PodGroupInfo](), []
        for other in candidates:
            group = self.group_of[other]
            if group.placed - taken[group] > group.min_member:
                taken[group] += 1
                offered.append(other)
        return offered

    reclaimable = preemptable
