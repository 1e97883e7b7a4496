"""The filters that read one thing of a member."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.engine.plugins import trusted
from sim.objects.values.taints import tolerated
from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.interface import FleetPlugin, Placing
from sim.util.arrays import Mask


@trusted
class ClusterEligibility(FleetPlugin):
    reads_picks = False

    def filter(self, placement: Placing, members: Members, state: Any) -> Mask:
        return members.eligible_until >= placement.time

    def reason_for(self, row: int, placement: Placing, members: Members, state: Any) -> str:
        return members.standings[row].reason


@trusted
class NamespaceAffinity(FleetPlugin):
    reads_picks = False
    reason = "target namespace does not exist on cluster"

    def filter(self, placement: Placing, members: Members, state: Any) -> Mask:
        passes = np.ones(len(members), np.bool_)
        if placement.namespace:
            passes[members.without_namespace(placement.namespace)] = False
        return passes


@trusted
class TaintToleration(FleetPlugin):
    reads_picks = False

    def filter(self, placement: Placing, members: Members, state: Any) -> Mask:
        return members.columns.tolerated_by(placement.policy.tolerations)

    def reason_for(self, row: int, placement: Placing, members: Members, state: Any) -> str:
        taints: Any = members.objects[row].spec.taints
        taint = next(each for each in taints if not tolerated(each, placement.policy.tolerations))
        return f"taint {taint.key}{'=' * bool(taint.value)}{taint.value} is not tolerated"
