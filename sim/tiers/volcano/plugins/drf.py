"""The drf plugin: dominant resource fairness among groups."""

from __future__ import annotations

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.groups import PodGroupInfo
from sim.tiers.volcano.plugins.policy import Policy

_TOLERANCE = 1e-6


class Drf(Policy):
    """The group with the smallest dominant share of the cluster goes first."""

    def group_order(self, group: PodGroupInfo) -> float:
        return self._share(group.allocated) if group.placed else 0.0

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        """Offer the pods without which their group's share is still at least the preemptor's."""
        own_share = self._share(Amounts(self.group_of[pod].allocated).add(request_of(pod.shape)))
        allocated_of: dict[PodGroupInfo, Amounts] = {}
        offered = []
        for other in candidates:
            group = self.group_of[other]
            remaining = allocated_of.setdefault(group, Amounts(group.allocated))
            if own_share <= self._share(remaining.add(request_of(other.shape), -1)) + _TOLERANCE:
                offered.append(other)
        return offered

    def _share(self, allocated: Amounts) -> float:
        return allocated.dominant_share(self.snapshot.total)
