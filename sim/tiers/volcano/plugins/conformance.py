"""The conformance plugin."""

from __future__ import annotations

from sim.objects.pods.pod import Pod
from sim.tiers.volcano.plugins.policy import Policy

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Policy):
    """This keeps critical pods and those of `kube-system` from being victims."""

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        return [
            other
            for other in candidates
            if other.namespace != "kube-system" and other.spec.priority_class_name not in _CRITICAL
        ]

    reclaimable = preemptable
