"""What a Karmada plugin implements, and what it sees."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.engine.plugins import HubPlugin
from sim.objects.values.quantity import scale
from sim.tiers.multicluster.karmada.binding import Binding, ReplicaRequirements
from sim.tiers.multicluster.karmada.freed import Freed
from sim.tiers.multicluster.karmada.inventory import Inventory
from sim.tiers.multicluster.karmada.placement import ClusterAffinity
from sim.util.arrays import Ints

NO_OPINION = -1


@dataclass(frozen=True)
class ByResource:
    """An array of cores, bytes or devices for each resource."""

    counted: Callable[[str], Ints]

    def __getitem__(self, resource: str) -> NDArray[np.float64]:
        return self.counted(resource) / scale(resource)


@dataclass(slots=True)
class Clusters:
    """A read-only view of some clusters, in the order of their names."""

    inventory: Inventory
    rows: Ints
    held: Ints  # the binding's replicas in each
    term: ClusterAffinity
    freed: Freed | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, chosen: NDArray[Any]) -> Clusters:
        return Clusters(self.inventory, self.rows[chosen], self.held[chosen], self.term, self.freed)

    @property
    def names(self) -> NDArray[Any]:
        return self.inventory.columns.names[self.rows]

    @property
    def regions(self) -> NDArray[Any]:
        return self._field("region")

    @property
    def providers(self) -> NDArray[Any]:
        return self._field("provider")

    def label(self, key: str) -> NDArray[Any]:
        """Each cluster's value, or None."""
        column = self.inventory.columns.members.label(key)
        return np.array(list(column.code_of), object)[column.codes[self.rows]]

    @property
    def allocatable(self) -> ByResource:
        return ByResource(self._allocatable)

    @property
    def free(self) -> ByResource:
        """In a trial of preemption, with the room of the shares that would go."""
        return ByResource(self._free)

    def _allocatable(self, resource: str) -> Ints:
        column = self.inventory.column(resource)
        return self.inventory.allocatable[self.rows, column]

    def _free(self, resource: str) -> Ints:
        free = self.inventory.free(resource)
        return (free + self.freed.in_summary(resource) if self.freed else free)[self.rows]

    def _field(self, name: str) -> NDArray[Any]:
        column = self.inventory.columns.fields[name]
        values = [each[0] if each else None for each in column.code_of]
        return np.array(values, object)[column.codes[self.rows]]


class KarmadaPlugin(HubPlugin):
    """Override what you need. Each method answers for all the clusters at once."""

    reason = ""  # why its filter refuses a cluster

    def filter(self, binding: Binding, clusters: Clusters) -> Any:
        """True for each cluster that passes."""

    def score(self, binding: Binding, clusters: Clusters) -> Any:
        """A number for each cluster; fractions are cut off. ClusterLocality gives 0 or 100."""

    def max_replicas(self, requirements: ReplicaRequirements, clusters: Clusters) -> Any:
        """How many more replicas fit in each cluster, or -1 for no opinion. The least counts."""
