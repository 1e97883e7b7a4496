"""What Fleet tells the rest of a simulation."""

from __future__ import annotations

from typing import Any

from sim.tiers.multicluster.fleet.explain import explain
from sim.tiers.multicluster.fleet.kinds import MemberCluster, SkuCapacity
from sim.tiers.multicluster.fleet.placements import ClusterResourcePlacement, ResourcePlacement
from sim.tiers.multicluster.fleet.policy import PICK_FIXED
from sim.tiers.multicluster.fleet.problems import problems
from sim.tiers.multicluster.fleet.scheduler import PlacementState, Scheduler
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.placement import Placement


class Fleet(HubTier):
    title = "Fleet"
    kinds = (MemberCluster, ClusterResourcePlacement, ResourcePlacement, SkuCapacity)
    unmodelled_groups = {
        "placement.kubernetes-fleet.io": (
            "overrides, staged updates and evictions are not simulated"
        ),
    }
    api_versions = {
        "MemberCluster": "cluster.kubernetes-fleet.io/v1",
        "ClusterResourcePlacement": "placement.kubernetes-fleet.io/v1",
        "ResourcePlacement": "placement.kubernetes-fleet.io/v1",
        "SkuCapacity": "schedsim.io/v1",
    }

    def __init__(self, hub: Hub) -> None:
        super().__init__(hub)
        self._clock = hub.store.clock
        self._scheduler = Scheduler(hub, self)

    def state(self) -> dict[str, Any]:
        return {
            "placements": {key: _state(each) for key, each in self._scheduler.placements.items()}
        }

    def warnings(self) -> list[str]:
        return list(problems(self.hub, self._scheduler))

    def explain_placement(self, placement: Placement) -> list[str]:
        scheduler = self._scheduler
        tracked = scheduler.placements[placement.name]
        return explain(tracked, scheduler.plugins, scheduler.look(), self._clock.now)


def _state(tracked: PlacementState) -> dict[str, Any]:
    live = dict(sorted(tracked.live.items()))
    scored = {} if tracked.placement.policy.placement_type == PICK_FIXED else live
    scores = {
        name: {"affinity": s.affinity, "topologySpread": s.spread} for name, s in scored.items()
    }
    return {"clusters": list(live), "fulfilled": tracked.fulfilled, "scores": scores}
