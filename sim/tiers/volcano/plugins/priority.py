"""The priority plugin."""

from __future__ import annotations

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.groups import PENDING, RELEASING, PodGroupInfo
from sim.tiers.volcano.holdings import Holder
from sim.tiers.volcano.plugins.policy import Policy

_OVERRIDE = "volcano.sh/task-priority"


class Priority(Policy):
    """Higher priorities go first, and may preempt lower ones."""

    def group_order(self, group: PodGroupInfo) -> int:
        return -group.priority

    def pod_order(self, pod: Pod) -> int:
        return -_priority(pod)

    def starving(self, group: PodGroupInfo) -> bool:
        return group.counts[PENDING] + group.counts[RELEASING] > 0

    def may_offer(self, pod: Pod, holder: Holder) -> bool:
        return holder.priority < self.group_of[pod].priority

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        own_group = self.group_of[pod]
        return [
            other
            for other in candidates
            if (
                _priority(other) < _priority(pod)
                if self.group_of[other] is own_group
                else self.group_of[other].priority < own_group.priority
            )
        ]


def _priority(pod: Pod) -> int:
    text = pod.annotations.get(_OVERRIDE, "")
    return int(text) if text.removeprefix("-").isdecimal() else pod.shape.priority
