"""TaintToleration keeps pods off nodes whose taints they do not tolerate.

It follows `pkg/scheduler/framework/plugins/tainttoleration/`.
"""

from __future__ import annotations

from collections.abc import Hashable

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.taints import Taint, Toleration, repels, tolerated
from sim.scheduler.framework.interface import MAX_SCORE, UNRESOLVABLE, BuiltIn, Reads, comes_to_pass
from sim.scheduler.plugins.normalizing import share_of_highest
from sim.util.arrays import Ints

Tolerations = tuple[Toleration, ...]


@trusted
class TaintToleration(BuiltIn[Tolerations]):
    """This plugin filters by NoSchedule and NoExecute, and scores by PreferNoSchedule."""

    reads = Reads.NODE
    reasons = ("node(s) had untolerated taint(s)",)
    follows_taints = True
    idle_points = ("preScore",)

    def prepare(self, pod: Pod) -> Tolerations:
        return pod.spec.tolerations

    def cache_key(self, pod: Pod, state: Tolerations) -> Tolerations:
        return state

    def sign(self, shape: Shape) -> Hashable:
        return frozenset(shape.spec.tolerations)

    def filter(self, pod: Pod, nodes: Nodes, state: Tolerations) -> Ints:
        return ~nodes.cluster.columns.tolerated_by(state)[nodes.rows] * UNRESOLVABLE

    def wakes_on_node(self, state: Tolerations, old: Node | None, new: Node | None) -> bool:
        return comes_to_pass(lambda node: not repels(node.spec.taints, state), old, new)

    def node_hint_key(self, state: Tolerations) -> Tolerations:
        return state

    def score(self, pod: Pod, nodes: Nodes, state: Tolerations) -> Ints:
        def count_untolerated(taints: tuple[Taint, ...]) -> int:
            return sum(t.effect == "PreferNoSchedule" and not tolerated(t, state) for t in taints)

        return nodes.cluster.columns.taints.map(count_untolerated)[nodes.rows]

    def normalize_score(self, pod: Pod, scores: Ints, state: Tolerations) -> Ints:
        return MAX_SCORE - share_of_highest(scores)
