"""Fleet as a tier of a simulation."""

from __future__ import annotations

from typing import Any

from sim.tiers.multicluster.fleet.api.kinds import MemberCluster, SkuCapacity
from sim.tiers.multicluster.fleet.api.placements import ClusterResourcePlacement, ResourcePlacement
from sim.tiers.multicluster.fleet.api.policy import PICK_FIXED
from sim.tiers.multicluster.fleet.explain import explain
from sim.tiers.multicluster.fleet.scheduler.scheduler import PlacementState, Scheduler
from sim.tiers.multicluster.fleet.warnings import final_warnings
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.placement import Placement


class Fleet(HubTier):
    """This tier runs Fleet's scheduler on the hub."""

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
            "placements": {
                key: _describe(state) for key, state in self._scheduler.placements.items()
            }
        }

    def warnings(self) -> list[str]:
        return list(final_warnings(self.hub, self._scheduler))

    def explain_placement(self, placement: Placement) -> list[str]:
        scheduler = self._scheduler
        state = scheduler.placements[placement.name]
        return explain(state, scheduler.plugins, scheduler.snapshot(), self._clock.now)


def _describe(state: PlacementState) -> dict[str, Any]:
    """Return a placement's entry in `Simulation.state()`."""
    live = dict(sorted(state.live.items()))
    scored = {} if state.placement.policy.placement_type == PICK_FIXED else live
    scores = {
        name: {"affinity": s.affinity, "topologySpread": s.spread} for name, s in scored.items()
    }
    return {"clusters": list(live), "fulfilled": state.fulfilled, "scores": scores}
