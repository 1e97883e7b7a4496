"""The HyperNodes of a cluster as a tree, with the rows of the nodes that each one holds."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.values.selectors import NodeSelector, NodeSelectorTerm, equalities
from sim.tiers.volcano.topology.kinds import HyperNode, MemberSelector, NetworkTopology
from sim.util.arrays import Ints
from sim.util.jit import kernel

NOWHERE = -1


class Tree:
    """A HyperNode is known by its index here. The last is `top`, which holds all the nodes.

    A tree holds for as long as the nodes' names and labels do.
    """

    def __init__(self, cluster: Cluster, hypernodes: Iterable[HyperNode]) -> None:
        self._cluster = cluster
        given = sorted(hypernodes, key=lambda each: (each.spec.tier, each.name))
        self.top = len(given)
        self.names = [*(each.name for each in given), ""]
        self.index = {name: index for index, name in enumerate(self.names)}
        self.tiers = [each.spec.tier for each in given]
        self.tiers.append(max(self.tiers, default=0) + 1)
        self.tier_of_name = {h.spec.tier_name: h.spec.tier for h in given if h.spec.tier_name}
        self.problem = ""  # While there is one, Volcano places no group that has a topology.
        self._parents = dict.fromkeys(range(self.top), self.top)
        own_rows = [self._read_members(index, each) for index, each in enumerate(given)]
        # Each path leads from a HyperNode up to the top.
        self.paths = [self._path(index) for index in range(self.top + 1)]
        held: list[set[int]] = [set() for _ in self.paths]
        self._below: list[dict[int, list[int]]] = [{} for _ in self.paths]
        for index, rows in enumerate([*own_rows, cluster.order.tolist()]):
            for ancestor in self.paths[index]:
                held[ancestor].update(rows)
                self._below[ancestor].setdefault(self.tiers[index], []).append(index)
        position = cluster.position.tolist()
        self.rows = [np.array(sorted(rows, key=position.__getitem__), np.int64) for rows in held]
        self._all_rows = np.concatenate(self.rows)
        self._starts = np.cumsum([0, *map(len, self.rows)])
        # For each tier, this has the HyperNode of that tier that holds each row.
        self.holders = {tier: np.full(len(position), NOWHERE) for tier in self.tiers}
        for index, held_rows in enumerate(self.rows):
            self.holders[self.tiers[index]][held_rows] = index
        self.leaves = self.holders[self.tiers[0]]
        self._levels: dict[tuple[int, int], list[Ints]] = {}

    def sums(self, by_row: Ints) -> Ints:
        """Add up a matrix with a line for each node into one with a line for each HyperNode."""
        return _sums(by_row, self._all_rows, self._starts)

    def limit(self, topology: NetworkTopology | None, soft: int) -> int | None:
        """Return the highest tier that a topology allows, if it names one or is soft."""
        if topology is None:
            return None
        if topology.mode == "soft":
            return soft
        return self.tier_of_name.get(topology.highest_tier_name, topology.highest_tier_allowed)

    def levels(self, within: int, limit: int, holding: int) -> list[Ints]:
        """List the HyperNodes to try inside `within`, tier by tier from the lowest up to `limit`.

        If `holding` has some of the pods already, the others must share an allowed ancestor of it.
        """
        if holding != NOWHERE:
            allowed = [each for each in self.paths[holding] if self.tiers[each] <= limit]
            if allowed and within in self.paths[allowed[-1]]:
                within = allowed[-1]
            elif not allowed or allowed[-1] not in self.paths[within]:
                return []
        if (within, limit) not in self._levels:
            by_tier = self._below[within]
            self._levels[within, limit] = [np.array(by_tier[t]) for t in by_tier if t <= limit]
        return self._levels[within, limit]

    def common_ancestor(self, one: int, other: int) -> int:
        """Return the lowest HyperNode that holds both. One that is `NOWHERE` does not count."""
        if NOWHERE in (one, other):
            return max(one, other)
        return next(each for each in self.paths[one] if each in self.paths[other])

    def lowest_holding(self, rows: Iterable[int]) -> int:
        """Return the lowest HyperNode that holds all these rows, or `NOWHERE` for no rows."""
        if wanted := list(rows):
            for holders in self.holders.values():
                if len(found := set(holders[wanted].tolist())) == 1 and NOWHERE not in found:
                    return int(found.pop())
        return NOWHERE

    def describe_tier(self, tier: int) -> str:
        """Name a HyperNode of a tier for a message, by the tier's own name if it has one."""
        names = (name for name, each in self.tier_of_name.items() if each == tier)
        return next(names, f"HyperNode up to tier {tier}")

    def _read_members(self, index: int, hypernode: HyperNode) -> list[int]:
        """Link a HyperNode's children to it, and return the rows of the nodes that it names."""
        rows = []
        for member in hypernode.spec.members:
            if member.type == "Node":
                rows += self._select(member.selector)
            elif (match := member.selector.exact_match) and match.name in self.index:
                if self._parents.get(child := self.index[match.name]) not in (self.top, index):
                    self.problem = f"HyperNode {match.name} has two parents"
                else:
                    self._parents[child] = index
        return [row for row in rows if self._cluster.position[row] >= 0]

    def _select(self, selector: MemberSelector) -> list[int]:
        cluster = self._cluster
        if exact := selector.exact_match:
            return [cluster.row_of[exact.name]] if exact.name in cluster.row_of else []
        if regex := selector.regex_match:
            search = re.compile(regex.pattern).search
            return [row for row, name in enumerate(cluster.names) if search(name)]
        assert selector.label_match is not None
        labels = selector.label_match
        rules = equalities(labels.match_labels) + labels.match_expressions
        node_selector = NodeSelector((NodeSelectorTerm(rules),)) if rules else None
        return list(np.flatnonzero(cluster.columns.match(node_selector)).tolist())

    def _path(self, index: int) -> list[int]:
        path = [index]
        while path[-1] != self.top:
            if (parent := self._parents[path[-1]]) in path:
                self.problem = f"HyperNode {self.names[parent]} is a member of itself"
                parent = self.top
            path.append(parent)
        return path


@kernel
def _sums(by_row: Ints, rows: Ints, starts: Ints) -> Ints:
    """Add up the lines of each slice of `rows`. A sum stops growing before it would overflow."""
    sums = np.zeros((len(starts) - 1, by_row.shape[1]), np.int64)
    for index in range(len(sums)):
        for at in range(starts[index], starts[index + 1]):
            for column in range(by_row.shape[1]):
                sums[index, column] = min(sums[index, column] + by_row[rows[at], column], 2**61)
    return sums
