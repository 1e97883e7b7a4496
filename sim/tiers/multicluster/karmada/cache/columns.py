"""The names, labels, taints and fields of Karmada's Cluster objects, as columns."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.objects.kinds.node_columns import Column
from sim.objects.values.taints import Toleration
from sim.tiers.multicluster.hub.columns import MemberColumns
from sim.tiers.multicluster.karmada.api import cluster_kind
from sim.tiers.multicluster.karmada.api.placement import ClusterAffinity
from sim.util.arrays import Ints, Mask

_cached = lru_cache(4096)


class ClusterColumns:
    """These columns answer questions about a fixed list of clusters, for all of them at once.

    `matching`, `serving` and `tolerated_by` return cached arrays, which callers must not change.
    """

    def __init__(
        self, clusters: Sequence[cluster_kind.Cluster], deleted: Container[str] = ()
    ) -> None:
        self._clusters = clusters = list(clusters)
        names = [cluster.name for cluster in clusters]
        self.names: NDArray[Any] = np.array(names, object)
        by_name = sorted(range(len(names)), key=names.__getitem__)
        # `rank` is each row's position in the order of names. `present` lists the rows of the
        # clusters that are not deleted, in that order.
        self.rank: Ints = np.argsort(by_name)
        self.present: Ints = np.array([i for i in by_name if names[i] not in deleted], np.int64)
        self.members = MemberColumns(
            names,
            [cluster.metadata.labels for cluster in clusters],
            [cluster.taints for cluster in clusters],
        )
        self.matching: Callable[[ClusterAffinity], Mask] = _cached(self._matching)
        self.serving: Callable[[str, str], Mask] = _cached(self._serving)
        self.tolerated_by: Callable[[tuple[Toleration, ...]], Mask] = _cached(
            self.members.tolerated_by
        )

    @cached_property
    def fields(self) -> dict[str, Column[tuple[str, ...]]]:
        """These are the columns of the fields by which a policy can select and spread.

        Each value is a tuple. A cluster has any number of zones, and at most one provider and
        region.
        """
        specs = [cluster.spec for cluster in self._clusters]
        return {
            "provider": Column((spec.provider,) if spec.provider else () for spec in specs),
            "region": Column((spec.region,) if spec.region else () for spec in specs),
            "zone": Column(cluster.zones for cluster in self._clusters),
        }

    def _matching(self, affinity: ClusterAffinity) -> Mask:
        names = self.members.names
        met = ~names.among(affinity.exclude)
        if affinity.cluster_names:
            met &= names.among(affinity.cluster_names)
        if affinity.label_selector:
            met &= self.members.select(affinity.label_selector)
        if affinity.field_selector:
            for requirement in affinity.field_selector.match_expressions:
                apart = self.fields[requirement.key].map(frozenset(requirement.values).isdisjoint)
                met &= apart == (requirement.operator == "NotIn")
        return met

    def _serving(self, api_version: str, kind: str) -> Mask:
        return np.array([cluster.serves(api_version, kind) for cluster in self._clusters], np.bool_)
