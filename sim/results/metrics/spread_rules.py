"""Decides which pods a workload's skew counts, and on which nodes.

A node here is one version of a node, and pods are told apart only by their `Traits`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import NONE, Traits
from sim.engine.ledger_tables import Codes
from sim.objects.kinds.node import Node
from sim.objects.kinds.node_columns import Column, NodeColumns
from sim.objects.meta import HOSTNAME, TEMPLATE_HASH, ZONE, qualified
from sim.objects.values.affinity import TopologySpreadConstraint
from sim.objects.values.selectors import LabelSelector, NodeSelector, Requirement
from sim.objects.values.taints import Toleration, repels
from sim.util.arrays import Ints, Mask

# Skew is a matter of the whole workload, though the scheduler may look at one revision at a time.
_REVISION_LABELS = (TEMPLATE_HASH, "controller-revision-hash")
# These taints mark failures, cordons and pressure, which leave a node's domain eligible.
_CONDITION_TAINT_PREFIX = "node.kubernetes.io/"


class SkewRule(NamedTuple):
    """One way to measure a workload's skew. It has several if its pods differ in their nodes."""

    workload: str
    nodes: int  # This is an index into `SkewRules.eligible`.
    # This namespace and selector say which pods count. With None, the workload's own do.
    selection: tuple[str, LabelSelector] | None
    max_skew: int  # This is NONE if the workload has no constraint on the key.


class SkewRules:
    """The rules of all workloads.

    `by_key` maps each topology key to its rules, and each rule to the codes of the traits that
    have it. `eligible` has a row of packed bits for each set of nodes, with a bit for each
    version.
    """

    def __init__(self, traits: list[Traits], submitted: Ints, nodes: list[Node]) -> None:
        self._traits = traits
        self._columns = NodeColumns(nodes)
        self._clusters = Column(node.cluster for node in nodes)
        self._masks: Codes[bytes] = Codes()
        self._by_label: dict[str, dict[tuple[str, str | None], list[int]]] = {}
        self.by_key: dict[str, dict[SkewRule, list[int]]] = defaultdict(lambda: defaultdict(list))

        sizes: Counter[str] = Counter()
        for pod_traits, count in zip(traits, submitted.tolist(), strict=True):
            sizes[pod_traits.workload] += count
        default_keys = [ZONE, HOSTNAME] if any(node.zone for node in nodes) else [HOSTNAME]
        default_nodes = cache(self._default_nodes)
        constrained_nodes = cache(self._constrained_nodes)
        for code, pod_traits in enumerate(traits):
            workload, cluster, spread = pod_traits.workload, pod_traits.cluster, pod_traits.spread
            if workload.startswith("daemonset/"):
                continue
            if nodes and cluster not in self._clusters.code_of:  # This cluster has no nodes.
                continue
            placement = (cluster, pod_traits.node_selector, pod_traits.tolerations)
            for constraint in spread:
                node_set = constrained_nodes(*placement, constraint, spread)
                selection = _selection(pod_traits, constraint)
                rule = SkewRule(workload, node_set, selection, constraint.max_skew)
                self.by_key[constraint.topology_key][rule].append(code)
            if sizes[workload] > 1:
                rule = SkewRule(workload, default_nodes(*placement), None, NONE)
                for key in default_keys:
                    if all(constraint.topology_key != key for constraint in spread):
                        self.by_key[key][rule].append(code)
        # There may be thousands of both node sets and versions, so each pair takes one bit.
        packed = np.frombuffer(b"".join(self._masks), np.uint8)
        self.eligible = packed.reshape(len(self._masks), -(-len(nodes) // 8))

    def domains(self, key: str) -> Ints:
        """Return a code for each node's domain of a topology key, or NONE if it has none."""
        nodes = self._columns.nodes
        column = self._columns.label(key)
        if key == HOSTNAME:
            column = Column(node.labels.get(key, node.name) for node in nodes)
        elif key == ZONE:
            column = Column(node.zone or None for node in nodes)
        return np.where(column.among([None]), NONE, column.codes)

    def selected(self, namespace: str, selector: LabelSelector) -> list[int]:
        """List the codes of the traits that a selector matches in a namespace."""
        in_requirements = [each for each in selector.requirements if each.operator == "In"]
        lists = [self._with_label(namespace, each.key, each.values) for each in in_requirements]
        candidates = min(lists, key=_size) if lists else self._with_label(namespace, "", (None,))
        traits = self._traits
        return [
            code for codes in candidates for code in codes if selector.matches(traits[code].labels)
        ]

    def _with_label(
        self, namespace: str, key: str, values: tuple[str | None, ...]
    ) -> list[list[int]]:
        """For each of a label's values, list the traits in a namespace that have it."""
        if key not in self._by_label:
            index = self._by_label[key] = defaultdict(list)
            for code, each in enumerate(self._traits):
                index[qualified(each.cluster, each.namespace), each.labels.get(key)].append(code)
        return [self._by_label[key].get((namespace, value), []) for value in dict.fromkeys(values)]

    def _default_nodes(
        self, cluster: str, selector: NodeSelector | None, tolerations: tuple[Toleration, ...]
    ) -> int:
        """Return the set of eligible nodes for a key on which a pod has no constraint."""
        repelled = self._columns.taints.map(
            lambda taints: repels(
                (taint for taint in taints if not taint.key.startswith(_CONDITION_TAINT_PREFIX)),
                tolerations,
            )
        )
        return self._node_set(cluster, self._columns.match(selector) & (repelled == 0))

    def _constrained_nodes(
        self,
        cluster: str,
        selector: NodeSelector | None,
        tolerations: tuple[Toleration, ...],
        constraint: TopologySpreadConstraint,
        spread: tuple[TopologySpreadConstraint, ...],
    ) -> int:
        """Return the set of eligible nodes for one of a pod's spread constraints."""
        # Like the scheduler, pass over a node that lacks the key of any constraint of this kind.
        mask = self._columns.have_labels(
            each.topology_key for each in spread if each.hard == constraint.hard
        )
        if constraint.node_affinity_policy == "Honor":
            mask &= self._columns.match(selector)
        if constraint.node_taints_policy == "Honor":
            mask &= self._columns.tolerated_by(tolerations)
        return self._node_set(cluster, mask)

    def _node_set(self, cluster: str, mask: Mask) -> int:
        """Return the row of `eligible` for the marked nodes of one cluster."""
        mask = mask & self._clusters.among([cluster])
        return self._masks[np.packbits(mask, bitorder="little").tobytes()]


def _selection(
    traits: Traits, constraint: TopologySpreadConstraint
) -> tuple[str, LabelSelector] | None:
    """Return the namespace and selector of a constraint, or None if its selector is empty."""
    requirements = tuple(_requirements(traits, constraint))
    if not requirements:
        return None
    namespace = qualified(traits.cluster, traits.namespace)
    return namespace, LabelSelector(match_expressions=requirements)


def _requirements(traits: Traits, constraint: TopologySpreadConstraint) -> Iterator[Requirement]:
    """Yield a constraint's label requirements, leaving out any that pick one revision."""
    if constraint.label_selector is None:
        return
    # An API server may have written matchLabelKeys into the selector already.
    for each in constraint.label_selector.requirements:
        if each.key not in constraint.match_label_keys:
            yield each
    for key in constraint.match_label_keys:
        if key in traits.labels and key not in _REVISION_LABELS:
            yield Requirement(key, "In", (traits.labels[key],))


def _size(lists: list[list[int]]) -> int:
    return sum(map(len, lists))
