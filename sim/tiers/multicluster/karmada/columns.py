"""What the Cluster objects alone say, for many clusters at once."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.objects.kinds.node_columns import Column
from sim.objects.values.taints import Toleration
from sim.tiers.multicluster.hub.columns import MemberColumns
from sim.tiers.multicluster.karmada.cluster import Cluster
from sim.tiers.multicluster.karmada.placement import ClusterAffinity
from sim.util.arrays import Ints, Mask

_remember = lru_cache(4096)


class ClusterColumns:
    """Every answer has one entry for each cluster, and is shared: nobody writes to it."""

    def __init__(self, clusters: Sequence[Cluster], deleted: Container[str] = ()) -> None:
        self._clusters = clusters = list(clusters)
        names = [each.name for each in clusters]
        self.names: NDArray[Any] = np.array(names, object)
        by_name = sorted(range(len(names)), key=names.__getitem__)
        self.rank: Ints = np.argsort(by_name)  # each one's place in the order of names
        self.present: Ints = np.array([i for i in by_name if names[i] not in deleted], np.int64)
        self.members = MemberColumns(
            names, [each.metadata.labels for each in clusters], [each.taints for each in clusters]
        )
        self.matching: Callable[[ClusterAffinity], Mask] = _remember(self._matching)
        self.serving: Callable[[str, str], Mask] = _remember(self._serving)
        self.tolerated_by: Callable[[tuple[Toleration, ...]], Mask] = _remember(
            self.members.tolerated_by
        )

    @cached_property
    def fields(self) -> dict[str, Column[tuple[str, ...]]]:
        """A cluster has any number of zones, and one provider and region or none."""
        specs = [each.spec for each in self._clusters]
        return {
            "provider": Column((spec.provider,) if spec.provider else () for spec in specs),
            "region": Column((spec.region,) if spec.region else () for spec in specs),
            "zone": Column(each.zones for each in self._clusters),
        }

    def _matching(self, affinity: ClusterAffinity) -> Mask:
        names = self.members.names
        met = ~names.among(affinity.exclude)
        if affinity.cluster_names:
            met &= names.among(affinity.cluster_names)
        if affinity.label_selector:
            met &= self.members.select(affinity.label_selector)
        for each in affinity.field_selector.match_expressions if affinity.field_selector else ():
            apart = self.fields[each.key].map(frozenset(each.values).isdisjoint)
            met &= apart == (each.operator == "NotIn")
        return met

    def _serving(self, api_version: str, kind: str) -> Mask:
        return np.array([each.serves(api_version, kind) for each in self._clusters], np.bool_)
