"""NodeAffinity matches a pod's node selector and node affinity.

It follows `pkg/scheduler/framework/plugins/nodeaffinity/`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.kinds.node import Node
from sim.objects.kinds.node_columns import NodeColumns
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values import affinity
from sim.objects.values.selectors import NodeSelector
from sim.scheduler.framework.interface import (
    REASON,
    SKIP,
    UNRESOLVABLE,
    BuiltIn,
    Only,
    Reads,
    Refusal,
    Skip,
    comes_to_pass,
    is_new_or_relabelled,
)
from sim.scheduler.plugins.normalizing import share_of_highest
from sim.util.arrays import Ints


class _Args(StrictStruct, frozen=True):
    added_affinity: affinity.NodeAffinity = affinity.NodeAffinity()


class _State(NamedTuple):
    required: NodeSelector | None
    preferred: tuple[affinity.PreferredSchedulingTerm, ...]


@trusted
class NodeAffinity(BuiltIn[_State]):
    """This plugin filters by required terms and scores by preferred ones."""

    reads = Reads.NODE
    reasons = (
        "node(s) didn't match Pod's node affinity/selector",
        "node(s) didn't match scheduler-enforced node affinity",
    )
    idle_points = ("preScore",)

    def configure(self, args: Mapping[str, Any]) -> None:
        self._added = decode(args, _Args, "").added_affinity

    def prepare(self, pod: Pod) -> _State | Skip:
        preferred = pod.spec.affinity.node_affinity.preferred + self._added.preferred
        if pod.shape.node_selector or preferred or self._added.required:
            return _State(pod.shape.node_selector, preferred)
        return SKIP

    def cache_key(self, pod: Pod, state: _State) -> _State:
        return state

    def pre_filter(self, pod: Pod, state: _State) -> Only | Refusal | None:
        """Narrow the search to the named nodes, if every required term names some."""
        names: set[str] = set()
        terms = state.required.node_selector_terms if state.required else ()
        for term in terms:
            named = [set(field.values) for field in term.match_fields if field.operator == "In"]
            if not named:
                return None
            names |= set.intersection(*named)
        if not terms:
            return None
        return Only(frozenset(names)) if names else Refusal("pod affinity terms conflict")

    def sign(self, shape: Shape) -> Hashable:
        return shape.spec.node_selector, shape.spec.affinity.node_affinity

    def filter(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        columns = nodes.cluster.columns
        verdicts = ~columns.match(state.required)[nodes.rows] * UNRESOLVABLE
        if self._added.required:
            verdicts[~columns.match(self._added.required)[nodes.rows]] = UNRESOLVABLE + REASON
        return verdicts

    def wakes_on_node(self, state: _State, old: Node | None, new: Node | None) -> bool:
        def passes(node: Node) -> bool:
            columns = NodeColumns([node])
            return bool(columns.match(state.required)[0] and columns.match(self._added.required)[0])

        return is_new_or_relabelled(old, new) and comes_to_pass(passes, old, new)

    def node_hint_key(self, state: _State) -> NodeSelector | None:
        return state.required

    def score(self, pod: Pod, nodes: Nodes, state: _State) -> Ints:
        scores = np.zeros(len(nodes), np.int64)
        for term in state.preferred:
            scores += term.weight * nodes.cluster.columns.match_term(term.preference)[nodes.rows]
        return scores

    def normalize_score(self, pod: Pod, scores: Ints, state: _State) -> Ints:
        return share_of_highest(scores)
