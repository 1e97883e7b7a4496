"""Karmada's built-in filters and its one score plugin.

They follow Karmada's `pkg/scheduler/framework/plugins/`.
"""

from __future__ import annotations

import numpy as np

from sim.engine.plugins import trusted
from sim.tiers.multicluster.karmada.api.placement import with_overflow
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.util.arrays import Ints, Mask


@trusted
class APIEnablement(KarmadaPlugin):
    """This plugin refuses clusters that lack the workload's API, unless it is already there."""

    reason = "cluster(s) did not have the API resource"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        serving = clusters.cache.columns.serving(binding.workload.api_version, binding.kind)
        return serving[clusters.rows] | (clusters.held > 0)


@trusted
class TaintToleration(KarmadaPlugin):
    """This plugin refuses clusters with an untolerated taint, unless the workload is there."""

    reason = "cluster(s) had untolerated taint"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        tolerated = clusters.cache.columns.tolerated_by(binding.placement.cluster_tolerations)
        return tolerated[clusters.rows] | (clusters.held > 0)


@trusted
class ClusterAffinity(KarmadaPlugin):
    """This plugin passes the clusters that match the term or one of its overflow affinities."""

    reason = "cluster(s) did not match the placement cluster affinity constraint"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        met = np.zeros(len(clusters), np.bool_)
        for affinity in with_overflow(clusters.term):
            met |= clusters.cache.columns.matching(affinity)[clusters.rows]
        return met


@trusted
class SpreadConstraint(KarmadaPlugin):
    """This plugin refuses clusters that lack a field by which the placement spreads."""

    reason = "cluster(s) did not have the region, zone or provider to spread by"

    def filter(self, binding: Binding, clusters: Clusters) -> Mask:
        met, fields = np.ones(len(clusters), np.bool_), clusters.cache.columns.fields
        for constraint in binding.placement.spread_constraints:
            if constraint.field in fields:
                met &= ~fields[constraint.field].among([()])[clusters.rows]
        return met


@trusted
class ClusterLocality(KarmadaPlugin):
    """This plugin favours the clusters in which the binding already has replicas."""

    def score(self, binding: Binding, clusters: Clusters) -> Ints:
        return np.where(clusters.held > 0, 100, 0)


BUILT_IN = (APIEnablement, TaintToleration, ClusterAffinity, SpreadConstraint, ClusterLocality)
