"""The member clusters at one moment, as columns that plugins read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.objects.kinds.node_columns import Column
from sim.objects.values.taints import Taint
from sim.tiers.multicluster.fleet.api.kinds import MemberCluster
from sim.tiers.multicluster.fleet.api.properties import PropertyColumn
from sim.tiers.multicluster.fleet.members.eligibility import Eligibility
from sim.tiers.multicluster.hub.columns import MemberColumns
from sim.util.arrays import Floats, Ints


class Members:
    """This is a snapshot of all members, with one row for each.

    Users' plugins read `names`, `label` and `property`. The rows are in descending order of
    name, because Fleet gives a tie to the greater name.
    """

    def __init__(
        self, objects: Sequence[MemberCluster], eligibilities: Sequence[Eligibility]
    ) -> None:
        self.objects, self.eligibilities = objects, eligibilities
        names = [member.name for member in objects]
        self.names: NDArray[Any] = np.array(names, object)
        self.names.flags.writeable = False
        taints = [tuple(Taint(t.key, t.effect, t.value) for t in m.spec.taints) for m in objects]
        self.columns = MemberColumns(names, [member.labels for member in objects], taints)
        self.eligible_until: Ints = np.array([each.until for each in eligibilities], np.int64)
        self.staying = {member.name for member in objects if not member.leaving}
        self._properties: dict[str, PropertyColumn] = {}
        self._label_groups: dict[tuple[str, ...], Column[tuple[str, ...]]] = {}

    def __len__(self) -> int:
        return len(self.names)

    def label(self, key: str) -> NDArray[Any]:
        """Return each member's value of the label, or None where it has none."""
        column = self.columns.label(key)
        return np.array(list(column.code_of), object)[column.codes]

    def property(self, name: str) -> Floats:
        """Return each member's value of the property, or NaN where it has none."""
        return self.exact_property(name).values.copy()

    def exact_property(self, name: str) -> PropertyColumn:
        """Return the property as a column whose comparisons do not round."""
        if name not in self._properties:
            self._properties[name] = PropertyColumn(name, self.objects)
        return self._properties[name]

    def why_ineligible(self, name: str, time: int) -> str:
        """Return why the member cannot be picked at this time, or no text if it can."""
        row = self.columns.row_of.get(name)
        if row is None:
            return "cluster is not a member of the fleet"
        return self.eligibilities[row].reason if self.eligibilities[row].until < time else ""

    def grouped_by(self, *keys: str) -> Column[tuple[str, ...]]:
        """Return a column of the values of these labels. A missing label has an empty value."""
        if keys not in self._label_groups:
            labels = (member.metadata.labels for member in self.objects)
            self._label_groups[keys] = Column(tuple(m.get(key, "") for key in keys) for m in labels)
        return self._label_groups[keys]

    def without_namespace(self, namespace: str) -> list[int]:
        """Return the rows of the members that report their namespaces and lack this one."""
        return [row for row, reported in self._reported_namespaces if namespace not in reported]

    @cached_property
    def _reported_namespaces(self) -> list[tuple[int, dict[str, str]]]:
        return [
            (row, member.status.namespaces)
            for row, member in enumerate(self.objects)
            if any(c.type == "NamespaceCollectionSucceeded" for c in member.status.conditions)
        ]
