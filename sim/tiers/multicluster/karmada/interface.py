"""Karmada's extension points, and the view of the clusters that a plugin is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.plugins import HubPlugin
from sim.objects.values.quantity import scale
from sim.tiers.multicluster.karmada.api.placement import ClusterAffinity
from sim.tiers.multicluster.karmada.binding import Binding, ReplicaRequirements
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache
from sim.tiers.multicluster.karmada.cache.freed_room import FreedRoom
from sim.util.arrays import Ints

NO_OPINION = -1


@dataclass(frozen=True)
class ByResource:
    """Indexing this by a resource gives each cluster's amount in cores, bytes or devices."""

    counted: Callable[[str], Ints]

    def __getitem__(self, resource: str) -> NDArray[np.float64]:
        return self.counted(resource) / scale(resource)


@dataclass(slots=True)
class Clusters:
    """This is a read-only view of some clusters, in the order of their names."""

    cache: ClusterCache
    rows: Ints
    held: Ints  # This is the number of the binding's replicas in each cluster.
    term: ClusterAffinity  # This is the affinity term that is being tried.
    freed: FreedRoom | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, chosen: NDArray[Any]) -> Clusters:
        """Return a view of the clusters that a mask or an array of positions picks."""
        return Clusters(self.cache, self.rows[chosen], self.held[chosen], self.term, self.freed)

    @property
    def names(self) -> NDArray[Any]:
        return self.cache.columns.names[self.rows]

    @property
    def regions(self) -> NDArray[Any]:
        return self._field("region")

    @property
    def providers(self) -> NDArray[Any]:
        return self._field("provider")

    def label(self, key: str) -> NDArray[Any]:
        """Return each cluster's value of the label, or None where it has none."""
        column = self.cache.columns.members.label(key)
        return np.array(list(column.code_of), object)[column.codes[self.rows]]

    @property
    def allocatable(self) -> ByResource:
        return ByResource(self._allocatable)

    @property
    def free(self) -> ByResource:
        """This is what is free. In a trial of preemption, it includes the victims' room."""
        return ByResource(self._free)

    def _allocatable(self, resource: str) -> Ints:
        column = self.cache.column(resource)
        allocatable: Ints = self.cache.allocatable[self.rows, column]
        return allocatable

    def _free(self, resource: str) -> Ints:
        free = self.cache.free(resource)
        if self.freed:
            free = free + self.freed.in_summary(resource)
        return free[self.rows]

    def _field(self, name: str) -> NDArray[Any]:
        column = self.cache.columns.fields[name]
        values = [each[0] if each else None for each in column.code_of]
        return np.array(values, object)[column.codes[self.rows]]


class KarmadaPlugin(HubPlugin):
    """This is the base of Karmada's plugins. Override the methods that you need.

    Each method answers for all the clusters at once, in the order of `clusters.names`.
    """

    reason = ""  # This is shown for the clusters that `filter` refuses.

    def filter(self, binding: Binding, clusters: Clusters) -> Any:
        """Return True for each cluster that passes."""

    def score(self, binding: Binding, clusters: Clusters) -> Any:
        """Return a number for each cluster. Fractions are cut off.

        For scale, the built-in ClusterLocality gives 0 or 100.
        """

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Any:
        """Return how many more replicas fit in each cluster, or -1 for no opinion.

        The least of all the estimators' answers counts.
        """
