"""One placement's bindings, and the scheduling cycles that change them.

It follows Fleet's `pkg/scheduler/framework/framework.go`.
"""

from __future__ import annotations

from collections.abc import Sequence

from sim.tiers.multicluster.fleet.api.placements import AnyPlacement
from sim.tiers.multicluster.fleet.api.policy import PICK_ALL, PICK_FIXED
from sim.tiers.multicluster.fleet.interface import FleetPlugin, PlacementView
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.tiers.multicluster.fleet.scheduler.framework import Framework, Scores

_UNSCORED = Scores()


class Bindings:
    """This holds the clusters that one placement is bound to. Fleet calls each a binding."""

    def __init__(self, placement: AnyPlacement) -> None:
        self.placement = placement
        # These are the picked clusters in the order of picking, with the scores that they had then.
        self.current: dict[str, Scores] = {}
        # These were picked under an earlier version of the policy.
        self.obsolete: dict[str, Scores] = {}
        self.fulfilled = False

    @property
    def live(self) -> dict[str, Scores]:
        """These are all the bindings that have a copy, whether current or obsolete."""
        return self.obsolete | self.current

    @property
    def wanted(self) -> int:
        """This is the number of clusters that the policy asks for, which is 0 for PickAll."""
        policy = self.placement.policy
        return policy.number_of_clusters or len(policy.cluster_names)

    def update(self, placement: AnyPlacement) -> None:
        """Take a new version of the placement. A changed policy makes all bindings obsolete."""
        if placement.policy.version != self.placement.policy.version:
            self.obsolete, self.current = self.live, {}
        if placement.spec != self.placement.spec:
            self.fulfilled = False
        self.placement = placement

    def drop_departed(self, members: Members) -> None:
        """Remove the bindings to members that have left the fleet or are leaving it."""
        for bindings in (self.current, self.obsolete):
            for name in bindings.keys() - members.staying:
                del bindings[name]

    def view(self, members: Members, time: int, without: str = "") -> PlacementView:
        """Return the placement as plugins see it. The cluster `without` is shown as not bound."""
        view, row_of = PlacementView(self.placement, members, time), members.columns.row_of
        rows = [row_of[name] for name in self.current if name != without and name in row_of]
        view.bound[rows] = True
        return view

    def schedule(self, plugins: Sequence[FleetPlugin], members: Members, time: int) -> None:
        """Run cycles until the placement is fulfilled or no more can be picked.

        Raise CycleError if a cycle fails.
        """
        placement_type = self.placement.policy.placement_type
        if placement_type == PICK_FIXED:
            self._pick_fixed(members, time)
        elif placement_type == PICK_ALL:
            passing = Framework(plugins, self.view(members, time), members).candidates()
            self.current |= dict.fromkeys(members.names[passing].tolist(), _UNSCORED)
            self.obsolete, self.fulfilled = {}, True
        elif self.wanted <= len(self.current):
            ranked = sorted(self.current, key=lambda name: (self.current[name], name))
            for name in ranked[: len(ranked) - self.wanted]:
                del self.current[name]
            self.obsolete, self.fulfilled = {}, True
        else:
            self._pick_more(plugins, members, time)

    def _pick_fixed(self, members: Members, time: int) -> None:
        if names := self.placement.policy.cluster_names:
            eligible = [name for name in names if not members.why_ineligible(name, time)]
            self.current |= dict.fromkeys(eligible, _UNSCORED)
            self.obsolete, self.fulfilled = {}, len(eligible) == len(names)

    def _pick_more(self, plugins: Sequence[FleetPlugin], members: Members, time: int) -> None:
        """Run the cycles of a PickN placement that has too few clusters."""
        view, missing = self.view(members, time), self.wanted - len(self.current)
        framework = Framework(plugins, view, members)
        obsolete_rows = [members.columns.row_of[name] for name in self.obsolete]
        while missing:
            batch_size, picks = framework.pick(missing, obsolete_rows)
            view.bound[[row for row, _ in picks]] = True
            self.current |= {members.names[row]: Scores.of(rank) for row, rank in picks}
            self.obsolete, obsolete_rows = {}, []
            missing -= len(picks)
            if len(picks) < batch_size:
                break
        self.fulfilled = not missing
