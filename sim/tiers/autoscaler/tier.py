"""What Cluster Autoscaler tells the rest of a simulation."""

from __future__ import annotations

from typing import Any

from sim.objects.errors import Stuck
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.tiers.autoscaler import explain
from sim.tiers.autoscaler.autoscaler import TITLE, ClusterAutoscalerLoop
from sim.tiers.autoscaler.groups import Group
from sim.tiers.autoscaler.kinds import (
    KINDS,
    PREFIX,
    PRIORITIES_MAP,
    STATUS_MAP,
    ClusterAutoscaler,
    ClusterAutoscalerStatus,
    NodeGroup,
)
from sim.tiers.base import ClusterTier, TierContext


class Autoscaler(ClusterTier):
    """The loop is made when the first of its objects appears."""

    title = TITLE
    kinds = KINDS
    node_sources = (NodeGroup, ClusterAutoscaler, ClusterAutoscalerStatus)
    config_maps = (STATUS_MAP, PRIORITIES_MAP)
    annotations = (PREFIX,)

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._loop: ClusterAutoscalerLoop | None = None
        context.store.watch(KINDS, self._start)

    def state(self) -> dict[str, Any]:
        if not self._loop:
            return {}
        pools = {name: {"nodes": len(g.nodes)} for name, g in self._loop.groups.by_name.items()}
        return {"pools": pools}

    def warnings(self) -> list[str]:
        loop, store = self._loop, self.context.store
        if loop and not loop.is_on and store.all(NodeGroup):
            return ["NodeGroups have no effect without a ClusterAutoscaler: add one"]
        if not (loop and loop.is_on):
            return []
        if not (loop.groups.by_name or store.all(ClusterAutoscalerStatus)):
            return [
                f"{TITLE} has no groups, so it adds and removes no node: give a pool `autoscale`"
            ]
        return [
            Stuck(
                f"{TITLE}'s group {group.name} ends at its maximum of {group.spec.max_size:,}, with"
                " pods that wait for a node of it: raise the maximum"
            )
            for group in loop.groups.by_name.values()
            if group.may_grow and not group.room and self._lacks_nodes(loop, group)
        ]

    def explain(self, pod: Pod) -> list[str]:
        if pod.node or not (self._loop and self._loop.is_on and self._loop.groups.by_name):
            return []
        return list(explain.about_pod(self._loop, pod))

    def explain_node(self, name: str) -> list[str]:
        node = self.context.store.all(Node).get(name)
        if not (node and self._loop and self._loop.is_on):
            return []
        return list(explain.about_node(self._loop, node))

    def _lacks_nodes(self, loop: ClusterAutoscalerLoop, group: Group) -> bool:
        pods = [pod for pod in loop.pending() if pod not in loop.unschedulable.expecting]
        pods = list({pod.shape: pod for pod in pods if not pod.node}.values())
        templates = loop.groups.templates(group)
        return any(None in loop.scale_up.refusals_of(each, pods) for each in templates)

    def _start(self, *_: object) -> None:
        self._loop = self._loop or ClusterAutoscalerLoop(self.context)
