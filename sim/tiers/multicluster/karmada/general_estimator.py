"""Room by a cluster's resource summary, or by its resource models."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sim.cluster.state import Cluster as NodeCluster
from sim.cluster.state import padded
from sim.engine.ledger import Codes
from sim.engine.plugins import trusted
from sim.objects.values.quantity import PODS, counted
from sim.tiers.multicluster.karmada.binding import ReplicaRequirements
from sim.tiers.multicluster.karmada.cluster import ResourceModel
from sim.tiers.multicluster.karmada.freed import Freed
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.tiers.multicluster.karmada.inventory import Inventory, free_on_nodes
from sim.util.arrays import Ints

_PODS_ON_A_NODE = 110


class Grades:
    """One list of resource models: the least that a node of each grade has free."""

    def __init__(self, models: tuple[ResourceModel, ...]) -> None:
        ordered = sorted(models, key=lambda model: model.grade)
        self.numbers = [model.grade for model in ordered]
        ranges = [{each.name: counted(each.name, each.min) for each in m.ranges} for m in ordered]
        self._least = {name: np.array([each[name] for each in ranges]) for name in ranges[0]}

    def replicas_on_a_node(self, amounts: Mapping[str, int]) -> Ints:
        fit = np.full(len(self.numbers), _PODS_ON_A_NODE)
        for resource, amount in amounts.items():
            if resource != PODS:
                fit = np.minimum(fit, self._least.get(resource, 0) // amount)
        return fit

    def count(self, nodes: NodeCluster, row: int, freed: Freed | None) -> Ints:
        """The nodes of each grade."""
        grade = np.full(len(nodes.order), len(self.numbers) - 1)
        for resource, least in self._least.items():
            free = free_on_nodes(nodes, resource)
            free += freed.on_nodes(resource).get(row, 0) if freed else 0
            grade = np.minimum(grade, least.searchsorted(free[nodes.order], "right") - 1)
        return np.bincount(grade.clip(0), minlength=len(self.numbers))


@trusted
class GeneralEstimator(KarmadaPlugin):
    def __init__(self) -> None:
        self._codes: Codes[tuple[ResourceModel, ...]] = Codes()
        self._grades: list[Grades] = []
        self._seen = 0
        # By the inventory's row.
        self._versions: Ints = np.zeros(0, np.int64)
        self._model: Ints = np.zeros(0, np.int64)  # 1 + its code, or 0 for none
        self._counts: Ints = np.zeros((0, 0), np.int64)

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Ints:
        amounts, free = requirements.amounts, clusters.free.counted
        room = slots = free(PODS)
        for resource, amount in amounts.items():
            if resource != PODS:
                room = np.minimum(room, free(resource) // amount)
        self._refresh(clusters.inventory)
        if self._grades and len(amounts) > 1:
            model = self._model[clusters.rows]
            for code in np.unique(model[model > 0]).tolist():
                at = model == code
                modelled = self._by_models(self._grades[code - 1], amounts, clusters.only(at))
                room[at] = np.minimum(slots[at], modelled)
        return np.maximum(room, 0)

    def _by_models(self, grades: Grades, amounts: Mapping[str, int], clusters: Clusters) -> Ints:
        inventory, rows, freed = clusters.inventory, clusters.rows, clusters.freed
        counts = self._counts[rows, : len(grades.numbers)]
        for at in np.flatnonzero(np.isin(rows, list(freed.on_nodes(PODS)))) if freed else ():
            counts[at] = grades.count(inventory.nodes[rows[at]], rows[at], freed)
        # Reported counts know nothing of what bindings have taken since.
        taken = np.zeros(len(rows), np.int64)
        for resource, amount in amounts.items():
            if resource != PODS:
                held = inventory.held[:, inventory.column(resource)]
                held = held - freed.in_summary(resource) if freed else held
                taken = np.maximum(taken, -(-held[rows] // amount))
        room: Ints = counts @ grades.replicas_on_a_node(amounts)
        return room - np.where(inventory.has_nodes[rows], 0, taken)

    def _refresh(self, inventory: Inventory) -> None:
        if self._seen == inventory.changes:
            return
        size, self._seen = len(inventory.versions), inventory.changes
        self._versions, self._model = padded(self._versions, size), padded(self._model, size)
        for row in np.flatnonzero(self._versions != inventory.versions).tolist():
            cluster, nodes = inventory.clusters[row], inventory.nodes.get(row)
            models = cluster.spec.resource_models
            given = {
                m.grade: m.count for m in cluster.status.resource_summary.allocatable_modelings
            }
            self._versions[row], self._model[row] = inventory.versions[row], 0
            if models and (nodes or given):
                if models not in self._codes:
                    self._grades.append(Grades(models))
                code = self._codes[models]
                grades, self._model[row] = self._grades[code], code + 1
                self._counts = padded(self._counts, size, len(models))
                self._counts[row, : len(models)] = (
                    grades.count(nodes, row, None)
                    if nodes
                    else [given.get(number, 0) for number in grades.numbers]
                )
