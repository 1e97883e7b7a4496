"""Room counted node by node, by kube-scheduler's own filters."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from sim.cluster.state import Cluster as NodeCluster
from sim.cluster.state import padded
from sim.cluster.view import Nodes
from sim.karmada.binding import ReplicaRequirements
from sim.karmada.freed import Freed
from sim.karmada.interface import NO_OPINION, Clusters, KarmadaPlugin
from sim.objects.node_columns import Ints
from sim.objects.pod import Pod
from sim.scheduler.context import Context
from sim.scheduler.interface import PASS, SKIP, Plugin
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.node_resources_fit import NodeResourcesFit
from sim.scheduler.plugins.simple import NodeUnschedulable
from sim.scheduler.plugins.taint_toleration import TaintToleration

_MOST_CELLS = 2**22  # of remembered answers


def free_on_nodes(nodes: NodeCluster, column: int, row: int, freed: Freed | None) -> Ints:
    """By node, in the member of this row of the inventory."""
    free: Ints = nodes.allocatable[:, column] - nodes.requested[:, column]
    return free + freed.on_nodes(row, column) if freed else free


class _Member:
    """The plugins that the estimator holds in one member."""

    def __init__(self, nodes: NodeCluster) -> None:
        self._nodes = nodes
        self._filters: list[Plugin] = [NodeUnschedulable(), TaintToleration(), NodeAffinity()]
        self._fit = NodeResourcesFit()
        for plugin in (*self._filters, self._fit):
            plugin.configure({})
            plugin.context = Context(nodes)

    def max_replicas(self, requirements: ReplicaRequirements, row: int, freed: Freed | None) -> int:
        nodes, pod = self._nodes, requirements.pod
        rows, needs = nodes.derived((_Member, requirements.key), lambda: self._prepare(pod))
        fits = [free_on_nodes(nodes, column, row, freed)[rows] // n for column, n in needs]
        return int(np.maximum(np.minimum.reduce(fits), 0).sum())

    def _prepare(self, pod: Pod) -> tuple[Ints, list[tuple[int, int]]]:
        """The nodes that would take the pod if they had room, and the room that it needs."""
        rows = self._nodes.order
        for plugin in self._filters:
            state = plugin.prepare(pod)
            if state is not SKIP and len(rows):
                rows = rows[plugin.filter(pod, Nodes(self._nodes, rows), state) == PASS]
        return rows, self._fit.needs(self._fit.prepare(pod))


class NodeEstimator(KarmadaPlugin):
    def __init__(self) -> None:
        self._known: dict[Hashable, Ints] = {}  # [row]: its version, and the answer then

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Ints:
        inventory, rows, freed = clusters.inventory, clusters.rows, clusters.freed
        with_nodes, size = inventory.has_nodes[rows], len(inventory.versions)
        if not with_nodes.any():
            return np.full(len(rows), NO_OPINION)

        def count(row: int, freed: Freed | None) -> int:
            return inventory.nodes[row].part(_Member).max_replicas(requirements, row, freed)

        if len(self._known) * size > _MOST_CELLS:
            self._known.clear()
        known = self._known.get(requirements.key, np.zeros((0, 2), np.int64))
        known = self._known[requirements.key] = padded(known, size)
        for row in rows[with_nodes & (known[rows, 0] != inventory.versions[rows])].tolist():
            known[row] = inventory.versions[row], count(row, None)
        room = np.where(with_nodes, known[rows, 1], NO_OPINION)
        for at in np.flatnonzero(np.isin(rows, freed.members_with_nodes)) if freed else ():
            room[at] = count(rows[at], freed)
        return room
