"""The general estimator, which works out room from a cluster's summary or resource models.

It follows Karmada's `pkg/estimator/client/general.go`.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.engine.ledger_tables import Codes
from sim.engine.plugins import trusted
from sim.objects.values.quantity import PODS, counted
from sim.tiers.multicluster.karmada.api.cluster_kind import ResourceModel
from sim.tiers.multicluster.karmada.binding import ReplicaRequirements
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache, free_on_nodes
from sim.tiers.multicluster.karmada.cache.freed_room import FreedRoom
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.util.arrays import Ints

_PODS_ON_A_NODE = 110


class Grades:
    """This holds one list of resource models: the least that a node of each grade has free."""

    def __init__(self, models: tuple[ResourceModel, ...]) -> None:
        ordered = sorted(models, key=lambda model: model.grade)
        self.numbers = [model.grade for model in ordered]
        ranges = [{each.name: counted(each.name, each.min) for each in m.ranges} for m in ordered]
        self._least = {name: np.array([each[name] for each in ranges]) for name in ranges[0]}

    def replicas_on_a_node(self, amounts: Mapping[str, int]) -> Ints:
        """Return how many replicas with these requests surely fit on a node of each grade."""
        fit = np.full(len(self.numbers), _PODS_ON_A_NODE)
        for resource, amount in amounts.items():
            if resource != PODS:
                fit = np.minimum(fit, self._least.get(resource, 0) // amount)
        return fit

    def count(self, nodes: Cluster, row: int, freed: FreedRoom | None) -> Ints:
        """Return how many nodes of each grade the cluster in this row has."""
        grade = np.full(len(nodes.order), len(self.numbers) - 1)
        for resource, least in self._least.items():
            free = free_on_nodes(nodes, resource)
            if freed:
                free += freed.on_nodes(resource).get(row, 0)
            grade = np.minimum(grade, least.searchsorted(free[nodes.order], "right") - 1)
        return np.bincount(grade.clip(0), minlength=len(self.numbers))


@trusted
class GeneralEstimator(KarmadaPlugin):
    """This estimator divides a cluster's free resources by a replica's requests.

    If the cluster has resource models, it counts the replicas that fit on its nodes of each
    grade.
    """

    def __init__(self) -> None:
        self._codes: Codes[tuple[ResourceModel, ...]] = Codes()
        self._grades: list[Grades] = []
        self._changes_seen = 0
        # These arrays have one entry for each row of the cache.
        self._versions: Ints = np.zeros(0, np.int64)
        self._model: Ints = np.zeros(0, np.int64)  # This is the models' code plus 1, or 0 for none.
        self._nodes_by_grade: Ints = np.zeros((0, 0), np.int64)

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Ints:
        amounts, free = requirements.amounts, clusters.free.counted
        room = free_pods = free(PODS)
        for resource, amount in amounts.items():
            if resource != PODS:
                room = np.minimum(room, free(resource) // amount)
        self._refresh(clusters.cache)
        if self._grades and len(amounts) > 1:
            model = self._model[clusters.rows]
            for code in np.unique(model[model > 0]).tolist():
                with_model = model == code
                modelled = self._by_models(
                    self._grades[code - 1], amounts, clusters.only(with_model)
                )
                room[with_model] = np.minimum(free_pods[with_model], modelled)
        return np.maximum(room, 0)

    def _by_models(self, grades: Grades, amounts: Mapping[str, int], clusters: Clusters) -> Ints:
        """Return the room in clusters that all have these resource models."""
        cache, rows, freed = clusters.cache, clusters.rows, clusters.freed
        counts = self._nodes_by_grade[rows, : len(grades.numbers)]
        if freed:
            for position in np.flatnonzero(np.isin(rows, list(freed.on_nodes(PODS)))):
                counts[position] = grades.count(cache.nodes[rows[position]], rows[position], freed)
        # The counts that a cluster without nodes reports leave out what bindings have taken.
        taken = np.zeros(len(rows), np.int64)
        for resource, amount in amounts.items():
            if resource != PODS:
                held = cache.held[:, cache.column(resource)]
                held = held - freed.in_summary(resource) if freed else held
                taken = np.maximum(taken, -(-held[rows] // amount))
        room: Ints = counts @ grades.replicas_on_a_node(amounts)
        return room - np.where(cache.has_nodes[rows], 0, taken)

    def _refresh(self, cache: ClusterCache) -> None:
        """Count the nodes of each grade again in the clusters that have changed."""
        if self._changes_seen == cache.changes:
            return
        size, self._changes_seen = len(cache.versions), cache.changes
        self._versions, self._model = padded(self._versions, size), padded(self._model, size)
        for row in np.flatnonzero(self._versions != cache.versions).tolist():
            cluster, nodes = cache.clusters[row], cache.nodes.get(row)
            models = cluster.spec.resource_models
            reported = {
                modeling.grade: modeling.count
                for modeling in cluster.status.resource_summary.allocatable_modelings
            }
            self._versions[row], self._model[row] = cache.versions[row], 0
            if models and (nodes or reported):
                if models not in self._codes:
                    self._grades.append(Grades(models))
                code = self._codes[models]
                grades, self._model[row] = self._grades[code], code + 1
                self._nodes_by_grade = padded(self._nodes_by_grade, size, len(models))
                self._nodes_by_grade[row, : len(models)] = (
                    grades.count(nodes, row, None)
                    if nodes
                    else [reported.get(number, 0) for number in grades.numbers]
                )
