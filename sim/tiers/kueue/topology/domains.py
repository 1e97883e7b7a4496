"""The nodes of one flavor, as a tree of the domains that its Topology's levels define."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.meta import HOSTNAME
from sim.objects.values.selectors import NodeSelector, equalities
from sim.objects.values.taints import Toleration
from sim.tiers.kueue.api.kinds import FlavorSpec
from sim.util.arrays import Ints, Mask

Path = tuple[str, ...]  # A domain is known by its value at each level, from the widest down.


def account_key(flavor: str, levels: tuple[str, ...], path: Path) -> Hashable:
    """Return the key under which a leaf's use is kept. Flavors share only that of a single node."""
    return path[-1] if levels[-1] == HOSTNAME else (flavor, path)


class Domains:
    """The tree, which holds until a node's labels change. It includes nodes that are not ready.

    Domains are numbered level by level from the widest, and by path within a level. A leaf is a
    domain of the lowest level. Arrays about leaves start at the first leaf.
    """

    def __init__(
        self,
        cluster: Cluster,
        flavor: str,
        spec: FlavorSpec,
        levels: tuple[str, ...],
        accounts: Mapping[Hashable, int],
    ) -> None:
        self._cluster, self.flavor, self.spec, self.levels = cluster, flavor, spec, levels
        columns = cluster.columns
        member = columns.match_requirements(equalities(spec.node_labels))
        member &= columns.have_labels(levels) & (cluster.position >= 0)
        nodes = sorted(
            (tuple([cluster.nodes[row].labels[key] for key in levels]), row)
            for row in np.flatnonzero(member).tolist()
        )
        self.rows: Ints = np.array([row for _, row in nodes], np.int64)
        self.paths: list[Path] = []
        self.of_level: list[range] = []
        for depth in range(1, len(levels) + 1):
            start = len(self.paths)
            self.paths += dict.fromkeys(path[:depth] for path, _ in nodes)
            self.of_level.append(range(start, len(self.paths)))
        self.number = {path: number for number, path in enumerate(self.paths)}
        parents = [self.number.get(path[:-1], -1) for path in self.paths]
        self.parents: Ints = np.array(parents, np.int64)
        self.children = [
            range(bisect_left(parents, each), bisect_left(parents, each + 1))
            for each in range(self.leaves.start)
        ]
        leaves = self.paths[self.leaves.start :]
        self._first_nodes = np.array([bisect_left(nodes, (path,)) for path in leaves], np.int64)
        self.accounts: Ints = np.array(
            [accounts[account_key(flavor, levels, path)] for path in leaves], np.int64
        )
        # For each leaf, this is what is free while no job is placed. `Room` keeps it current.
        self.capacity: Ints = np.zeros((0, 0), np.int64)

    @property
    def leaves(self) -> range:
        return self.of_level[-1]

    def set_capacity(self, free: Ints) -> None:
        """Add up, for each leaf, what its nodes have free. `free` has a row for each node."""
        self.capacity = np.add.reduceat(free[self.rows], self._first_nodes)

    def open_to(self, selector: NodeSelector | None, tolerations: tuple[Toleration, ...]) -> Mask:
        """Return a flag for each leaf that such a pod may use. Only single nodes are ruled out."""
        if self.levels[-1] != HOSTNAME:
            return np.ones(len(self.leaves), np.bool_)
        cluster = self._cluster

        def work_out() -> Mask:
            tolerated = cluster.columns.tolerated_by(tolerations)
            nodes = cluster.matching(selector) & tolerated
            return np.logical_or.reduceat(nodes[self.rows], self._first_nodes)

        return cluster.derived((self, selector, tolerations), work_out)

    def leaf_with(self, labels: Mapping[str, str]) -> Path | None:
        """Return the leaf that these labels of a node or a node selector name, if there is one."""
        if self.levels[-1] == HOSTNAME:
            return self._by_host.get(labels.get(HOSTNAME, ""))
        path = tuple([labels.get(key, "") for key in self.levels])
        return path if path in self.number else None

    @cached_property
    def _by_host(self) -> dict[str, Path]:
        return {path[-1]: path for path in self.paths[self.leaves.start :]}

    def leaves_in(self, prefix: Path) -> Mask:
        """Return a flag for each leaf that says whether it is within the domain of this path."""
        leaves = self.paths[self.leaves.start :]
        return np.array([path[: len(prefix)] == prefix for path in leaves], np.bool_)
