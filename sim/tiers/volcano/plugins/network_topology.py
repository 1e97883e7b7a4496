"""The network-topology-aware plugin, which scores HyperNodes, and nodes by their HyperNodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import MAX_SCORE, BuiltIn, Reads
from sim.tiers.volcano.amounts import AmountMap
from sim.tiers.volcano.config import NETWORK_TOPOLOGY, PluginOption
from sim.tiers.volcano.plugins.binpack import fullness, resource_weights, weighted_requests
from sim.tiers.volcano.topology.tree import NOWHERE, Tree
from sim.util.arrays import Ints

Floats = NDArray[np.float64]


class Neighbours(NamedTuple):
    """The pods that a pod with a topology wants to be near."""

    holding: int  # This is the HyperNode that holds those that are placed.
    pods: list[Pod]


@trusted
class NetworkTopologyAware(BuiltIn):
    """A score that keeps a group's pods together, and packs other pods into few HyperNodes."""

    name = NETWORK_TOPOLOGY
    reads = Reads.ANYTHING
    neighbours: Neighbours | None = None  # This is set while a group with a topology is placed.

    def __init__(self, option: PluginOption, tree: Callable[[], Tree]) -> None:
        self._tree = tree
        self._weights = resource_weights(option, "hypernode.binpack")
        self._packs = option.switch("hypernode.binpack.normal-pod.enable")
        self._fading = option.number("hypernode.binpack.normal-pod.fading", 0.8)
        self.weight = int(option.number("weight", 1))

    def fullness(self, request: AmountMap) -> Floats:
        """Return how full each HyperNode would be with a request, or 0 where it would not fit."""
        cluster, tree = self.context.cluster, self._tree()
        asked = weighted_requests(cluster, request, self._weights)
        sizes = tree.sums(cluster.allocatable)
        return fullness(tree.sums(cluster.requested), sizes, np.arange(len(sizes)), asked)

    def score(self, pod: Pod, nodes: Nodes, state: Any) -> Any:
        if self.neighbours:
            return self._closeness(self.neighbours, nodes.rows) * MAX_SCORE
        return self._packing(pod, nodes.rows) * MAX_SCORE

    def _packing(self, pod: Pod, rows: Ints) -> Floats:
        """Return the mean fullness of each row's HyperNodes, in which lower tiers weigh more."""
        tree, total = self._tree(), np.zeros(len(rows))
        lowest, highest = tree.tiers[0], tree.tiers[-1]
        if not self._packs or lowest == highest:
            return total
        # A node counts as full at a tier at which it has no HyperNode, which `NOWHERE` picks.
        full = np.append(self.fullness(pod.shape.requests), 1.0)
        fading, tiers = self._fading, highest - lowest + 1
        weights = tiers if fading == 1 else (1 - fading**tiers) / (1 - fading)
        for tier, holders in tree.holders.items():
            total += fading ** (tier - lowest) * (full[holders[rows]] - 1)
        return 1 + total / weights

    def _closeness(self, neighbours: Neighbours, rows: Ints) -> Floats:
        """Score rows by the tier at which they meet the placed pods, and then by those pods."""
        tree, (holding, pods) = self._tree(), neighbours
        if holding == NOWHERE:
            return np.zeros(len(rows))
        lowest, highest = tree.tiers[0], tree.tiers[-1]
        leaves = tree.leaves[rows].tolist()
        of_leaf = {NOWHERE: 0.0, holding: 1.0}
        for leaf in set(leaves).difference(of_leaf):
            tier = tree.tiers[tree.common_ancestor(leaf, holding)]
            of_leaf[leaf] = (highest - tier) / (highest - lowest)
        best = max(map(of_leaf.__getitem__, leaves))
        tied = {leaf for leaf in leaves if of_leaf[leaf] == best} - {NOWHERE}
        if sum(of_leaf[leaf] == best for leaf in leaves) > 1:
            for pod in pods:
                if pod.row >= 0 and (leaf := tree.leaves.item(pod.row)) in tied:
                    of_leaf[leaf] += 1 / len(pods)
        return np.array([of_leaf[leaf] for leaf in leaves])
