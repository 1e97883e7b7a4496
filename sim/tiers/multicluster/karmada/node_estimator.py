"""Room counted node by node, on the nodes that kube-scheduler's own filters pass."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from sim.cluster.state import Cluster as NodeCluster
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import PASS, SKIP, Plugin
from sim.scheduler.plugins.node_affinity import NodeAffinity
from sim.scheduler.plugins.simple import NodeUnschedulable
from sim.scheduler.plugins.taint_toleration import TaintToleration
from sim.tiers.multicluster.karmada.binding import ReplicaRequirements
from sim.tiers.multicluster.karmada.interface import NO_OPINION, Clusters, KarmadaPlugin
from sim.tiers.multicluster.karmada.inventory import Inventory, free_on_nodes
from sim.util.arrays import Ints, Mask

_MOST_CELLS = 2**24  # of the filters' remembered answers


class AllNodes:
    """The nodes of every member end to end, so that one division serves them all."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._filters: list[Plugin] = [NodeUnschedulable(), TaintToleration(), NodeAffinity()]
        for plugin in self._filters:
            plugin.configure({})
        # By the inventory's row.
        sizes = np.zeros(len(inventory.versions), np.int64)
        self._epochs, self._versions = sizes.copy(), inventory.versions.copy()
        for row, nodes in inventory.nodes.items():
            sizes[row], self._epochs[row] = len(nodes.names), nodes.epoch
        self.bounds: Ints = np.concatenate([[0], sizes.cumsum()])
        self._free: dict[str, Ints] = {}
        self._passing: dict[Hashable, tuple[Mask, Ints]] = {}  # and the epochs that it is from

    def part(self, row: int) -> slice:
        return slice(self.bounds[row], self.bounds[row + 1])

    def refresh(self) -> bool:
        """Return False if there are new nodes, which have no place here."""
        inventory = self._inventory
        if len(inventory.versions) != len(self._versions):
            return False
        changed = inventory.has_nodes & (inventory.versions != self._versions)
        for row in np.flatnonzero(changed).tolist():
            nodes, part = inventory.nodes[row], self.part(row)
            if len(nodes.names) != part.stop - part.start:
                return False
            self._versions[row], self._epochs[row] = inventory.versions[row], nodes.epoch
            for resource, free in self._free.items():
                free[part] = free_on_nodes(nodes, resource)
        return True

    def free(self, resource: str) -> Ints:
        if resource not in self._free:
            members = sorted(self._inventory.nodes.items())
            self._free[resource] = np.concatenate([free_on_nodes(n, resource) for _, n in members])
        return self._free[resource]

    def passing(self, pod: Pod) -> Mask:
        """The nodes that would take the pod if they had room."""
        rules, size = (pod.shape.node_selector, pod.spec.tolerations), int(self.bounds[-1])
        if rules not in self._passing:
            if len(self._passing) * size > _MOST_CELLS:
                self._passing.clear()
            self._passing[rules] = np.zeros(size, np.bool_), np.zeros_like(self._epochs)
        passing, epochs = self._passing[rules]
        for row in np.flatnonzero(epochs != self._epochs).tolist():
            own = passing[self.part(row)]
            own[:] = False
            own[self._filter(pod, self._inventory.nodes[row])] = True
            epochs[row] = self._epochs[row]
        return passing

    def _filter(self, pod: Pod, nodes: NodeCluster) -> Ints:
        rows = nodes.order
        for plugin in self._filters:
            state = plugin.prepare(pod)
            if state is not SKIP and len(rows):
                rows = rows[plugin.filter(pod, Nodes(nodes, rows), state) == PASS]
        return rows


@trusted
class NodeEstimator(KarmadaPlugin):
    def __init__(self) -> None:
        self._nodes: AllNodes | None = None

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Ints:
        inventory, rows, freed = clusters.inventory, clusters.rows, clusters.freed
        if not inventory.nodes:
            return np.full(len(rows), NO_OPINION)
        if not (self._nodes and self._nodes.refresh()):
            self._nodes = AllNodes(inventory)
        nodes, fits = self._nodes, []
        for resource, amount in requirements.amounts.items():
            free = nodes.free(resource).copy()
            for row, more in freed.on_nodes(resource).items() if freed else ():
                free[nodes.part(row)] += more
            fits.append(free // amount)
        on_each = np.minimum.reduce(fits).clip(0) * nodes.passing(requirements.pod)
        room = np.diff(np.concatenate([[0], on_each.cumsum()])[nodes.bounds])
        return np.where(inventory.has_nodes, room, NO_OPINION)[rows]
