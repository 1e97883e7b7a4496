"""The node-by-node estimator, which counts the replicas that fit on each node.

It follows Karmada's `pkg/estimator/server/framework/plugins/noderesource/`.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from sim.cluster.state import Cluster
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import PASS, SKIP, Plugin
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.simple import NodeUnschedulable
from sim.scheduler.plugins.taint_toleration import TaintToleration
from sim.tiers.multicluster.karmada.binding import ReplicaRequirements
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache, free_on_nodes
from sim.tiers.multicluster.karmada.interface import NO_OPINION, Clusters, KarmadaPlugin
from sim.util.arrays import Ints, Mask

_MOST_CELLS = 2**24  # The cache of the filters' answers is emptied when it passes this size.
_UNLIMITED = 2**62


class AllNodes:
    """This lays the nodes of all members end to end, so that one array operation serves all."""

    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self._filters: list[Plugin] = [NodeUnschedulable(), TaintToleration(), NodeAffinity()]
        for plugin in self._filters:
            plugin.configure({})
        # These arrays have one entry for each row of the cache.
        sizes = np.zeros(len(cache.versions), np.int64)
        self._epochs, self._versions = sizes.copy(), cache.versions.copy()
        for row, nodes in cache.nodes.items():
            sizes[row], self._epochs[row] = len(nodes.names), nodes.epoch
        self.bounds: Ints = np.concatenate([[0], sizes.cumsum()])
        self._free: dict[str, Ints] = {}
        # Each mask is kept with the epoch of each member at which it was worked out.
        self._passing: dict[Hashable, tuple[Mask, Ints]] = {}

    def span(self, row: int) -> slice:
        """Return the slice that holds the nodes of the cluster in this row."""
        return slice(self.bounds[row], self.bounds[row + 1])

    def refresh(self) -> bool:
        """Update the changed members. Return False if new nodes call for a new `AllNodes`."""
        cache = self._cache
        if len(cache.versions) != len(self._versions):
            return False
        changed = cache.has_nodes & (cache.versions != self._versions)
        for row in changed.nonzero()[0].tolist():
            nodes, span = cache.nodes[row], self.span(row)
            if len(nodes.names) != span.stop - span.start:
                return False
            self._versions[row], self._epochs[row] = cache.versions[row], nodes.epoch
            for resource, free in self._free.items():
                free[span] = free_on_nodes(nodes, resource)
        return True

    def free(self, resource: str) -> Ints:
        """Return how much of the resource is free on each node. Callers must not change it."""
        if resource not in self._free:
            members = sorted(self._cache.nodes.items())
            self._free[resource] = np.concatenate([free_on_nodes(n, resource) for _, n in members])
        return self._free[resource]

    def passing(self, pod: Pod) -> Mask:
        """Return which nodes would take the pod if they had room."""
        rules, size = (pod.shape.node_selector, pod.spec.tolerations), int(self.bounds[-1])
        if rules not in self._passing:
            if len(self._passing) * size > _MOST_CELLS:
                self._passing.clear()
            self._passing[rules] = np.zeros(size, np.bool_), np.zeros_like(self._epochs)
        passing, epochs = self._passing[rules]
        for row in (epochs != self._epochs).nonzero()[0].tolist():
            of_member = passing[self.span(row)]
            of_member[:] = False
            of_member[self._filter(pod, self._cache.nodes[row])] = True
            epochs[row] = self._epochs[row]
        return passing

    def _filter(self, pod: Pod, nodes: Cluster) -> Ints:
        rows = nodes.order
        for plugin in self._filters:
            state = plugin.prepare(pod)
            if state is not SKIP and len(rows):
                rows = rows[plugin.filter(pod, Nodes(nodes, rows), state) == PASS]
        return rows


@trusted
class NodeEstimator(KarmadaPlugin):
    """This estimator adds up what fits on the nodes that kube-scheduler's filters pass.

    It has no opinion on a member without nodes.
    """

    def __init__(self) -> None:
        self._nodes: AllNodes | None = None

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Ints:
        cache, rows, freed = clusters.cache, clusters.rows, clusters.freed
        if not cache.nodes:
            return np.full(len(rows), NO_OPINION)
        if not (self._nodes and self._nodes.refresh()):
            self._nodes = AllNodes(cache)
        nodes = self._nodes
        fits = nodes.passing(requirements.pod) * _UNLIMITED
        for resource, amount in requirements.amounts.items():
            free = nodes.free(resource)
            if freed:
                free = free.copy()
                for row, more in freed.on_nodes(resource).items():
                    free[nodes.span(row)] += more
            np.minimum(fits, free // amount, out=fits)
        before = np.zeros(len(fits) + 1, np.int64)  # This is what fits on the nodes before each.
        np.maximum(fits, 0).cumsum(out=before[1:])
        room = before[nodes.bounds[rows + 1]] - before[nodes.bounds[rows]]
        return np.where(cache.has_nodes[rows], room, NO_OPINION)
