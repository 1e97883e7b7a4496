"""Which pods a workload's skew counts, and on which nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import NONE, Codes, Traits
from sim.objects.kinds.node import Node
from sim.objects.kinds.node_columns import Column, NodeColumns
from sim.objects.meta import HOSTNAME, TEMPLATE_HASH, ZONE, qualified
from sim.objects.values.affinity import TopologySpreadConstraint
from sim.objects.values.selectors import LabelSelector, NodeSelector, Requirement
from sim.objects.values.taints import Toleration, repels
from sim.util.arrays import Ints, Mask

# Skew is a matter of the whole workload, though the scheduler may look at one revision at a time.
_REVISION_LABELS = (TEMPLATE_HASH, "controller-revision-hash")
# Failures, cordons and pressure: the domain is still one that the workload should be in.
_PASSING_TAINTS = "node.kubernetes.io/"


class Rule(NamedTuple):
    """One way to count a workload. It has several if its pods differ in where they may go."""

    workload: str
    nodes: int  # an index into `Rules.eligible`
    picks: tuple[str, LabelSelector] | None  # a namespace and selector; None: its own pods
    max_skew: int


class Rules:
    """For each topology key, the rules and the traits that have each."""

    def __init__(self, traits: list[Traits], submitted: Ints, nodes: list[Node]) -> None:
        self._traits = traits
        self._columns = NodeColumns(nodes)
        self._clusters = Column(node.cluster for node in nodes)
        self._masks: Codes[bytes] = Codes()
        self._by_label: dict[str, dict[tuple[str, str | None], list[int]]] = {}
        self.by_key: dict[str, dict[Rule, list[int]]] = defaultdict(lambda: defaultdict(list))

        sizes: Counter[str] = Counter()
        for each, count in zip(traits, submitted.tolist(), strict=True):
            sizes[each.workload] += count
        usual = [ZONE, HOSTNAME] if any(node.zone for node in nodes) else [HOSTNAME]
        usual_nodes, constrained_nodes = cache(self._usual_nodes), cache(self._constrained_nodes)
        for code, each in enumerate(traits):
            if each.workload.startswith("daemonset/"):
                continue
            if nodes and each.cluster not in self._clusters.code_of:  # its pods have no nodes
                continue
            place = (each.cluster, each.node_selector, each.tolerations)
            for given in each.spread:
                where = constrained_nodes(*place, given, each.spread)
                rule = Rule(each.workload, where, _picks(each, given), given.max_skew)
                self.by_key[given.topology_key][rule].append(code)
            if sizes[each.workload] > 1:
                where = usual_nodes(*place)
                for key in usual:
                    if all(given.topology_key != key for given in each.spread):
                        self.by_key[key][Rule(each.workload, where, None, NONE)].append(code)
        # [set of nodes, version], a bit for each: there may be thousands of both.
        packed = np.frombuffer(b"".join(self._masks), np.uint8)
        self.eligible = packed.reshape(len(self._masks), -(-len(nodes) // 8))

    def domains(self, key: str) -> Ints:
        """Each node's domain, or NONE."""
        nodes = self._columns.nodes
        column = self._columns.label(key)
        if key == HOSTNAME:
            column = Column(node.labels.get(key, node.name) for node in nodes)
        elif key == ZONE:
            column = Column(node.zone or None for node in nodes)
        return np.where(column.among([None]), NONE, column.codes)

    def picked(self, namespace: str, selector: LabelSelector) -> list[int]:
        """The traits that a selector picks."""
        narrowing = [each for each in selector.requirements if each.operator == "In"]
        lists = [self._having(namespace, each.key, each.values) for each in narrowing]
        candidates = min(lists, key=_size) if lists else self._having(namespace, "", (None,))
        traits = self._traits
        return [c for codes in candidates for c in codes if selector.matches(traits[c].labels)]

    def _having(self, namespace: str, key: str, values: tuple[str | None, ...]) -> list[list[int]]:
        if key not in self._by_label:
            index = self._by_label[key] = defaultdict(list)
            for code, each in enumerate(self._traits):
                index[qualified(each.cluster, each.namespace), each.labels.get(key)].append(code)
        return [self._by_label[key].get((namespace, value), []) for value in dict.fromkeys(values)]

    def _usual_nodes(
        self, cluster: str, selector: NodeSelector | None, tolerations: tuple[Toleration, ...]
    ) -> int:
        repelled = self._columns.taints.map(
            lambda taints: repels(
                (taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)),
                tolerations,
            )
        )
        return self._code(cluster, self._columns.match(selector) & (repelled == 0))

    def _constrained_nodes(
        self,
        cluster: str,
        selector: NodeSelector | None,
        tolerations: tuple[Toleration, ...],
        given: TopologySpreadConstraint,
        spread: tuple[TopologySpreadConstraint, ...],
    ) -> int:
        # Like the scheduler, pass over a node that lacks the key of any constraint of this kind.
        mask = self._columns.have(each.topology_key for each in spread if each.hard == given.hard)
        if given.node_affinity_policy == "Honor":
            mask &= self._columns.match(selector)
        if given.node_taints_policy == "Honor":
            mask &= self._columns.tolerated_by(tolerations)
        return self._code(cluster, mask)

    def _code(self, cluster: str, mask: Mask) -> int:
        mask = mask & self._clusters.among([cluster])
        return self._masks[np.packbits(mask, bitorder="little").tobytes()]


def _picks(traits: Traits, given: TopologySpreadConstraint) -> tuple[str, LabelSelector] | None:
    """A selector that could tell the scheduler nothing leaves the workload's own pods to count."""
    requirements = tuple(_requirements(traits, given))
    if not requirements:
        return None
    return qualified(traits.cluster, traits.namespace), LabelSelector(
        match_expressions=requirements
    )


def _requirements(traits: Traits, given: TopologySpreadConstraint) -> Iterator[Requirement]:
    if given.label_selector is None:
        return
    # An API server may have written matchLabelKeys into the selector already.
    for each in given.label_selector.requirements:
        if each.key not in given.match_label_keys:
            yield each
    for key in given.match_label_keys:
        if key in traits.labels and key not in _REVISION_LABELS:
            yield Requirement(key, "In", (traits.labels[key],))


def _size(lists: list[list[int]]) -> int:
    return sum(map(len, lists))
