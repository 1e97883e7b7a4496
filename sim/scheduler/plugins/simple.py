"""These built-in plugins take only a few lines each."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from sim.cluster.view import NodeInfo, Nodes
from sim.engine.plugins import trusted
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.taints import CORDON, tolerated
from sim.scheduler.framework.interface import (
    SKIP,
    UNRESOLVABLE,
    BuiltIn,
    Reads,
    Refusal,
    Skip,
    comes_to_pass,
)
from sim.util.arrays import Ints


@lru_cache(maxsize=1024)
def _key_of(priority: int) -> tuple[int, int, int]:
    """Return one shared tuple for each priority, since identical objects compare fastest."""
    return -priority, 0, 0


@trusted
class PrioritySort(BuiltIn):
    """This plugin puts pods of higher priority first in the queue."""

    reads = Reads.NODE

    def sort_key(self, pod: Pod) -> tuple[int, int, int]:
        return _key_of(pod.shape.priority)


@trusted
class SchedulingGates(BuiltIn):
    """This plugin keeps a pod out of the queue while the pod has scheduling gates."""

    reads = Reads.NODE

    def prepare(self, pod: Pod) -> Any:
        return pod.spec.scheduling_gates or SKIP

    def pre_enqueue(self, pod: Pod, state: Any) -> Refusal:
        return Refusal(f"waiting for scheduling gates: [{' '.join(gate.name for gate in state)}]")


@trusted
class NodeName(BuiltIn):
    """A pod that names its node is bound when it is created, so this has nothing to refuse."""

    reads = Reads.NODE
    idle_points = ("filter",)


@trusted
class NodeUnschedulable(BuiltIn):
    """This plugin refuses cordoned nodes, unless the pod tolerates the cordon's taint."""

    reads = Reads.NODE
    reasons = ("node(s) were unschedulable",)

    def prepare(self, pod: Pod) -> Skip | None:
        return SKIP if tolerated(CORDON, pod.spec.tolerations) else None

    def cache_key(self, pod: Pod, state: None) -> None:
        return None

    def wakes_on_node(self, state: None, old: Node | None, new: Node | None) -> bool:
        return comes_to_pass(lambda node: not node.spec.unschedulable, old, new)

    def sign(self, shape: Shape) -> Hashable:
        return frozenset(shape.spec.tolerations)

    def filter(self, pod: Pod, nodes: Nodes, state: None) -> Ints:
        return nodes.cluster.columns.cordoned[nodes.rows] * UNRESOLVABLE


@trusted
class DefaultBinder(BuiltIn[None]):
    """This plugin agrees to every binding, which the `Binder` then writes to the store."""

    reads = Reads.NODE

    def bind(self, pod: Pod, node: NodeInfo, state: None) -> None:
        return None
