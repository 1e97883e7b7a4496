"""NodeDeclaredFeatures keeps a pod off the nodes whose kubelets lack a feature that it uses.

It follows `pkg/scheduler/framework/plugins/nodedeclaredfeatures/`.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.framework.interface import (
    SKIP,
    UNRESOLVABLE,
    BuiltIn,
    Reads,
    Skip,
    comes_to_pass,
)
from sim.util.arrays import Ints


@trusted
class NodeDeclaredFeatures(BuiltIn[frozenset[str]]):
    """This plugin compares the features that a pod needs with `status.declaredFeatures`."""

    reads = Reads.NODE
    reasons = ("node(s) didn't match Pod's required features",)
    idle_points = ("preFilter",)

    def prepare(self, pod: Pod) -> frozenset[str] | Skip:
        return pod.spec.node_features or SKIP

    def cache_key(self, pod: Pod, state: frozenset[str]) -> frozenset[str]:
        return state

    def sign(self, shape: Shape) -> Hashable:
        return shape.spec.node_features

    def filter(self, pod: Pod, nodes: Nodes, state: frozenset[str]) -> Ints:
        declared = (nodes.cluster.nodes[row].status.declared_features for row in nodes.rows)
        return np.array([not state.issubset(each) for each in declared], np.int64) * UNRESOLVABLE

    def wakes_on_node(self, state: frozenset[str], old: Node | None, new: Node | None) -> bool:
        return comes_to_pass(lambda node: state.issubset(node.status.declared_features), old, new)
