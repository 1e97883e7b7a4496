"""Karmada's own filters and score."""

from __future__ import annotations

import numpy as np

from sim.engine.plugins import trusted
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.tiers.multicluster.karmada.placement import tiers_of
from sim.util.arrays import Ints, Mask


@trusted
class APIEnablement(KarmadaPlugin):
    reason = "cluster(s) did not have the API resource"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        serving = clusters.inventory.columns.serving(binding.workload.api_version, binding.kind)
        return serving[clusters.rows] | (clusters.held > 0)


@trusted
class TaintToleration(KarmadaPlugin):
    reason = "cluster(s) had untolerated taint"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        tolerated = clusters.inventory.columns.tolerated_by(binding.placement.cluster_tolerations)
        return tolerated[clusters.rows] | (clusters.held > 0)


@trusted
class ClusterAffinity(KarmadaPlugin):
    reason = "cluster(s) did not match the placement cluster affinity constraint"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        met = np.zeros(len(clusters), np.bool_)
        for affinity in tiers_of(clusters.term):
            met |= clusters.inventory.columns.matching(affinity)[clusters.rows]
        return met


@trusted
class SpreadConstraint(KarmadaPlugin):
    reason = "cluster(s) did not have the region, zone or provider to spread by"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        met, fields = np.ones(len(clusters), np.bool_), clusters.inventory.columns.fields
        for constraint in binding.placement.spread_constraints:
            if constraint.field in fields:
                met &= ~fields[constraint.field].among([()])[clusters.rows]
        return met


@trusted
class ClusterLocality(KarmadaPlugin):
    def score(self, binding: Binding, clusters: Clusters) -> Ints:
        return np.where(clusters.held > 0, 100, 0)


BUILT_IN = (APIEnablement, TaintToleration, ClusterAffinity, SpreadConstraint, ClusterLocality)
