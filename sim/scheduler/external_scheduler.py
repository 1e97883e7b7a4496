"""A user's own code can act as a scheduler, and bind pods between steps of a simulation."""

from __future__ import annotations

from typing import TypeVar

from sim.cluster.state import Cluster
from sim.cluster.view import NodeInfo, Nodes
from sim.engine.streams import Streams
from sim.objects.errors import InputError
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.context import Context
from sim.scheduler.framework.interface import Plugin

P = TypeVar("P", bound=Plugin)


class OwnScheduler:
    """A scheduler with no queue and no loop: between steps, you look at pods and bind them."""

    def __init__(self, name: str, cluster: Cluster, streams: Streams) -> None:
        self._name = name
        self._cluster = cluster
        self._streams = streams

    def start(self, plugin: P) -> P:
        """Connect a plugin to this cluster, so that you can call its extension points."""
        random = self._streams.arrays(f"plugin/{self._name}/{plugin.name}")
        plugin.context = Context(self._cluster, random)
        plugin.start()
        return plugin

    def pending(self) -> list[Pod]:
        """Return the pods that name this scheduler and have no node, oldest first."""
        pods = self._cluster.store.pods.values()
        return [pod for pod in pods if not pod.node and pod.spec.scheduler_name == self._name]

    def nodes(self) -> Nodes:
        """Return a view of all nodes, as a plugin would see them."""
        return Nodes(self._cluster, self._cluster.order)

    def bind(self, pod: Pod, node: NodeInfo) -> None:
        """Bind the pod now. Raise InputError if it is not waiting, or the node lacks room."""
        cluster = self._cluster
        if pod.node or pod.gone or pod.spec.scheduler_name != self._name:
            raise InputError(f"pod {pod.key} is not waiting for the scheduler {self._name}")
        for name, amount in (pod.shape.requests | {"pods": 1}).items():
            cell = node.row, cluster.column(name)
            through_devices = name in cluster.backed_by_devices and not cluster.allocatable[cell]
            if amount > cluster.allocatable[cell] - cluster.requested[cell] and not through_devices:
                raise InputError(f"pod {pod.key} does not fit on {node.name}: too little {name}")
        cluster.store.bind(pod, node.name)
