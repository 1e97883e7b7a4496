"""The tier that runs Karpenter in each cluster that has a NodePool."""

from __future__ import annotations

from typing import Any, ClassVar

from sim.engine.clock import ADMISSION
from sim.engine.wakeup import Wakeup
from sim.objects.pods.pod import Pod
from sim.tiers.base import ClusterTier, TierContext
from sim.tiers.karpenter.autoscaler import Autoscaler
from sim.tiers.karpenter.explain import explain_host, explain_waiting
from sim.tiers.karpenter.kinds import (
    DO_NOT_DISRUPT,
    TITLE,
    EC2NodeClass,
    KarpenterSettings,
    NodeClaim,
    NodePool,
)


class Karpenter(ClusterTier):
    """Karpenter 1.13, with the choices of its AWS provider."""

    title = TITLE
    kinds = (NodePool, NodeClaim, EC2NodeClass, KarpenterSettings)
    node_sources = (NodePool,)
    annotations = (DO_NOT_DISRUPT,)
    unmodelled_groups: ClassVar = {"karpenter.sh": "of Karpenter's kinds, only NodePools are read"}

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._karpenter: Autoscaler | None = None
        # Its turn comes after that of the controllers, whose DaemonSets it reads.
        start = Wakeup(context.store.clock, ADMISSION, self._start)
        context.store.watch([NodePool], lambda old, new: start.request())

    def state(self) -> dict[str, Any]:
        if not (karpenter := self._karpenter):
            return {}
        pools = {}
        for name in self.context.store.all(NodePool):
            nodes = [h.node for h in karpenter.state.layout.of_pool[name] if not h.starting]
            types = sorted(f"{n.instance_type}/{n.zone}/{n.capacity_type}" for n in nodes)
            pools[name] = {"nodes": len(nodes), "types": types}
        return {"pools": pools}

    def explain(self, pod: Pod) -> list[str]:
        return explain_waiting(self._karpenter, pod) if self._karpenter and not pod.node else []

    def explain_node(self, name: str) -> list[str]:
        host = self._karpenter.state.hosts.get(name) if self._karpenter else None
        if not (self._karpenter and host and host.origin):
            return []
        is_ours = host.removal or host.pool in self._karpenter.state.pools
        return explain_host(self._karpenter, host) if is_ours else []

    def _start(self) -> None:
        self._karpenter = self._karpenter or Autoscaler(self.context)
