"""Dominant resource fairness among groups."""

from __future__ import annotations

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.groups import Group
from sim.tiers.volcano.plugins.policy import Policy

_TOLERANCE = 1e-6


class Drf(Policy):
    def group_order(self, group: Group) -> float:
        return self._share(group.allocated) if group.placed else 0.0

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        own = self._share(Amounts(self.group_of[pod].allocated).add(request_of(pod.shape)))
        left: dict[Group, Amounts] = {}
        offered = []
        for other in candidates:
            group = self.group_of[other]
            rest = left.setdefault(group, Amounts(group.allocated))
            if own <= self._share(rest.add(request_of(other.shape), -1)) + _TOLERANCE:
                offered.append(other)
        return offered

    def _share(self, allocated: Amounts) -> float:
        return allocated.dominant_share(self.snapshot.total)
