"""The members as the hub sees them at one moment, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.objects.kinds.node_columns import Column
from sim.objects.values.taints import Taint
from sim.tiers.multicluster.fleet.eligibility import Standing
from sim.tiers.multicluster.fleet.kinds import MemberCluster
from sim.tiers.multicluster.fleet.properties import PropertyColumn
from sim.tiers.multicluster.hub.columns import MemberColumns
from sim.util.arrays import Ints


class Members:
    """Plugins read `names`, `label` and `property`. The greatest name is first: it wins ties."""

    def __init__(self, objects: Sequence[MemberCluster], standings: Sequence[Standing]) -> None:
        self.objects, self.standings = objects, standings
        names = [each.name for each in objects]
        self.names: NDArray[Any] = np.array(names, object)
        self.names.flags.writeable = False
        taints = [tuple(Taint(t.key, t.effect, t.value) for t in m.spec.taints) for m in objects]
        self.columns = MemberColumns(names, [each.labels for each in objects], taints)
        self.eligible_until: Ints = np.array([each.until for each in standings], np.int64)
        self.staying = {each.name for each in objects if not each.leaving}
        self._properties: dict[str, PropertyColumn] = {}
        self._label_groups: dict[tuple[str, ...], Column[tuple[str, ...]]] = {}

    def __len__(self) -> int:
        return len(self.names)

    def label(self, key: str) -> Any:
        """Each member's value, or None."""
        column = self.columns.label(key)
        return np.array(list(column.code_of), object)[column.codes]

    def property(self, name: str) -> Any:
        """Each member's value, or NaN."""
        return self.exact_property(name).values.copy()

    def exact_property(self, name: str) -> PropertyColumn:
        if name not in self._properties:
            self._properties[name] = PropertyColumn(name, self.objects)
        return self._properties[name]

    def why_ineligible(self, name: str, time: int) -> str:
        """Empty if it is eligible."""
        row = self.columns.row_of.get(name)
        if row is None:
            return "cluster is not a member of the fleet"
        return self.standings[row].reason if self.standings[row].until < time else ""

    def grouped_by(self, *keys: str) -> Column[tuple[str, ...]]:
        """The values of these labels together; one that is missing is empty."""
        if keys not in self._label_groups:
            labels = (each.metadata.labels for each in self.objects)
            self._label_groups[keys] = Column(tuple(m.get(key, "") for key in keys) for m in labels)
        return self._label_groups[keys]

    def without_namespace(self, namespace: str) -> list[int]:
        """The rows of those that report their namespaces, and not this one."""
        return [row for row, reported in self._reported if namespace not in reported]

    @cached_property
    def _reported(self) -> list[tuple[int, dict[str, str]]]:
        return [
            (row, each.status.namespaces)
            for row, each in enumerate(self.objects)
            if any(c.type == "NamespaceCollectionSucceeded" for c in each.status.conditions)
        ]
