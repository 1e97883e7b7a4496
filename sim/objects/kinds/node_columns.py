"""Node selectors and taints, evaluated for many nodes at once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from sim.objects.kinds.node import Node
from sim.objects.values.selectors import NodeSelector, NodeSelectorTerm, Requirement
from sim.objects.values.taints import Taint, Toleration, repels
from sim.util.arrays import Ints, Mask

H = TypeVar("H", bound=Hashable)


class Column(Generic[H]):
    """A value for each node, held as codes so that a test runs once for each distinct value."""

    def __init__(self, values: Iterable[H]) -> None:
        self.code_of: dict[H, int] = {}
        codes = [self.code_of.setdefault(value, len(self.code_of)) for value in values]
        self.codes: Ints = np.array(codes, np.int64)

    def update(self, size: int, values: Mapping[int, H]) -> None:
        """Make the column this long, and give these entries new values."""
        if size != len(self.codes):
            self.codes = np.resize(self.codes, size)
        for index, value in values.items():
            self.codes[index] = self.code_of.setdefault(value, len(self.code_of))

    def map(self, function: Callable[[H], int]) -> Ints:
        """Return the function's result for each node's value."""
        return np.array([function(value) for value in self.code_of], np.int64)[self.codes]

    def among(self, values: Iterable[H]) -> Mask:
        """Return a mask of the nodes whose value is one of these."""
        wanted = np.zeros(len(self.code_of), np.bool_)
        wanted[[self.code_of[value] for value in values if value in self.code_of]] = True
        return wanted[self.codes]


class NodeColumns:
    """The labels and taints of a list of nodes. Every answer has one entry for each node."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._labels: dict[str, Column[str | None]] = {}

    def label(self, key: str) -> Column[str | None]:
        """Return the values of a label. The value is None on a node that lacks the label."""
        if key not in self._labels:
            self._labels[key] = Column(node.metadata.labels.get(key) for node in self.nodes)
        return self._labels[key]

    @cached_property
    def names(self) -> Column[str | None]:
        return Column(node.metadata.name for node in self.nodes)

    @cached_property
    def taints(self) -> Column[tuple[Taint, ...]]:
        return Column(node.spec.taints for node in self.nodes)

    @cached_property
    def cordoned(self) -> Mask:
        return np.array([node.spec.unschedulable for node in self.nodes], np.bool_)

    def update(self, indexes: Iterable[int]) -> None:
        """Take up a change of the list of nodes. `indexes` are those of the new or changed ones."""
        size, cached = len(self.nodes), vars(self)
        changed = {index: self.nodes[index] for index in sorted(indexes) if index < size}
        for key, column in self._labels.items():
            column.update(size, {at: node.labels.get(key) for at, node in changed.items()})
        if "names" in cached:
            self.names.update(size, {at: node.name for at, node in changed.items()})
        if "taints" in cached:
            self.taints.update(size, {at: node.spec.taints for at, node in changed.items()})
        if "cordoned" in cached:
            cached["cordoned"] = np.resize(self.cordoned, size)
            self.cordoned[list(changed)] = [node.spec.unschedulable for node in changed.values()]

    def have_labels(self, keys: Iterable[str]) -> Mask:
        """Return a mask of the nodes that have all these label keys."""
        return self.match_requirements(Requirement(key, "Exists") for key in keys)

    def match_requirements(self, requirements: Iterable[Requirement]) -> Mask:
        """Return a mask of the nodes whose labels meet all the requirements."""
        met = np.ones(len(self.nodes), np.bool_)
        for requirement in requirements:
            met &= _accepted(self.label(requirement.key), requirement)
        return met

    def match_term(self, term: NodeSelectorTerm) -> Mask:
        """Return a mask of the nodes that match the term. An empty term matches none."""
        met = self.match_requirements(term.match_expressions) & bool(
            term.match_expressions or term.match_fields
        )
        for field in term.match_fields:
            met &= _accepted(self.names, field)
        return met

    def match(self, selector: NodeSelector | None) -> Mask:
        """Return a mask of the nodes that match the selector, or of all nodes if it is None."""
        met = np.full(len(self.nodes), selector is None)
        if selector:
            for term in selector.node_selector_terms:
                met |= self.match_term(term)
        return met

    def tolerated_by(self, tolerations: tuple[Toleration, ...]) -> Mask:
        """Return a mask of the nodes whose taints let a pod with these tolerations be placed."""
        tolerated: Mask = self.taints.map(lambda taints: repels(taints, tolerations)) == 0
        return tolerated


def _accepted(column: Column[str | None], requirement: Requirement) -> Mask:
    # Host names are all distinct, so the common operators avoid a call for each value.
    match requirement.operator:
        case "In":
            return column.among(requirement.values)
        case "NotIn":
            return ~column.among(requirement.values)
        case "Exists":
            return ~column.among([None])
    return column.map(requirement.accepts).astype(np.bool_)
