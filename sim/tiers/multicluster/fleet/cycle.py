"""One placement's bindings, and the scheduling cycles that change them."""

from __future__ import annotations

from collections.abc import Sequence

from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.framework import Framework, Scores
from sim.tiers.multicluster.fleet.interface import FleetPlugin, Placing
from sim.tiers.multicluster.fleet.placements import AnyPlacement
from sim.tiers.multicluster.fleet.policy import PICK_ALL, PICK_FIXED

_UNSCORED = Scores()


class Bindings:
    def __init__(self, placement: AnyPlacement) -> None:
        self.placement = placement
        # By cluster, in the order of picking, with the scores of that moment.
        self.current: dict[str, Scores] = {}
        self.obsolete: dict[str, Scores] = {}  # picked under an earlier version of the policy
        self.fulfilled = False

    @property
    def live(self) -> dict[str, Scores]:
        return self.obsolete | self.current

    @property
    def wanted(self) -> int:
        """0 for PickAll."""
        policy = self.placement.policy
        return policy.number_of_clusters or len(policy.cluster_names)

    def update(self, placement: AnyPlacement) -> None:
        if placement.policy.version != self.placement.policy.version:
            self.obsolete, self.current = self.live, {}
        if placement.spec != self.placement.spec:
            self.fulfilled = False
        self.placement = placement

    def drop_departed(self, members: Members) -> None:
        for bindings in (self.current, self.obsolete):
            for name in bindings.keys() - members.staying:
                del bindings[name]

    def placing(self, members: Members, time: int, without: str = "") -> Placing:
        placing, row_of = Placing(self.placement, members, time), members.columns.row_of
        placing.bound[[row_of[n] for n in self.current if n != without and n in row_of]] = True
        return placing

    def schedule(self, plugins: Sequence[FleetPlugin], members: Members, time: int) -> None:
        """Run cycles until one does not ask to go again. A failing one raises CycleError."""
        kind = self.placement.policy.placement_type
        if kind == PICK_FIXED:
            self._pick_fixed(members, time)
        elif kind == PICK_ALL:
            passing = Framework(plugins, self.placing(members, time), members).candidates()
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
            found = [name for name in names if not members.why_ineligible(name, time)]
            self.current |= dict.fromkeys(found, _UNSCORED)
            self.obsolete, self.fulfilled = {}, len(found) == len(names)

    def _pick_more(self, plugins: Sequence[FleetPlugin], members: Members, time: int) -> None:
        placing, missing = self.placing(members, time), self.wanted - len(self.current)
        framework = Framework(plugins, placing, members)
        in_use = [members.columns.row_of[name] for name in self.obsolete]
        while missing:
            batch, picks = framework.pick(missing, in_use)
            placing.bound[[row for row, _ in picks]] = True
            self.current |= {members.names[row]: Scores.of(rank) for row, rank in picks}
            self.obsolete, in_use = {}, []
            missing -= len(picks)
            if len(picks) < batch:
                break
        self.fulfilled = not missing
