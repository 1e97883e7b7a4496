"""The three small filters: ClusterEligibility, NamespaceAffinity and TaintToleration."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.plugins import trusted
from sim.tiers.multicluster.fleet.interface import FleetPlugin, PlacementView
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.util.arrays import Mask


@trusted
class ClusterEligibility(FleetPlugin):
    """This plugin refuses members that have left, are not connected or are unhealthy."""

    reads_picks = False

    def filter(self, placement: PlacementView, members: Members, state: Any) -> Mask:
        return members.eligible_until >= placement.time

    def reason_for(self, row: int, placement: PlacementView, members: Members, state: Any) -> str:
        return members.eligibilities[row].reason


@trusted
class NamespaceAffinity(FleetPlugin):
    """This plugin refuses members that are known to lack a ResourcePlacement's namespace."""

    reads_picks = False
    reason = "target namespace does not exist on cluster"

    def filter(self, placement: PlacementView, members: Members, state: Any) -> Mask:
        passes = np.ones(len(members), np.bool_)
        if placement.namespace:
            passes[members.without_namespace(placement.namespace)] = False
        return passes


@trusted
class TaintToleration(FleetPlugin):
    """This plugin refuses members with a taint that the placement does not tolerate."""

    reads_picks = False

    def filter(self, placement: PlacementView, members: Members, state: Any) -> Mask:
        return members.columns.tolerated_by(placement.policy.tolerations)

    def reason_for(self, row: int, placement: PlacementView, members: Members, state: Any) -> str:
        tolerations = placement.policy.tolerations
        taint = next(
            taint
            for taint in members.objects[row].spec.taints
            if not any(toleration.tolerates(taint) for toleration in tolerations)
        )
        shown = f"{taint.key}={taint.value}" if taint.value else taint.key
        return f"taint {shown} is not tolerated"
