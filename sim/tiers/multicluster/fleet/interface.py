"""Fleet's extension points. Built-in plugins and users' plugins implement the same ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sim.engine.plugins import HubPlugin
from sim.objects.values.duration import SECOND

if TYPE_CHECKING:
    from sim.tiers.multicluster.fleet.columns import Members
    from sim.tiers.multicluster.fleet.placements import AnyPlacement


class CycleError(Exception):
    """The cycle picks nothing. With `retry` it is run again after a while."""

    def __init__(self, message: str, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


class Placing:
    """A placement while it is being scheduled, as plugins see it."""

    def __init__(self, placement: AnyPlacement, members: Members, time: int) -> None:
        self.name = placement.name
        self.namespace = placement.namespace if placement.namespaced else None
        self.labels = placement.metadata.labels
        self.annotations = placement.metadata.annotations
        self.now = time / SECOND
        self.bound = np.zeros(len(members), np.bool_)  # which members have a current binding

        self.key, self.policy, self.time = placement.key, placement.policy, time


class FleetPlugin(HubPlugin):
    """Override the methods that you need. Each answers for all members at once."""

    reason = ""  # for the members that `filter` refuses
    # False promises that picking a cluster changes no answer, so one serves several cycles.
    reads_picks: ClassVar[bool] = True
    adds_to_spread: ClassVar[bool] = False  # its score counts as spread, which outranks affinity

    def prepare(self, placement: Placing, members: Members) -> Any:
        """The `state` for the cycles of this instant, or SKIP to leave the placement alone."""

    def post_batch(self, placement: Placing, state: Any) -> int | None:
        """The most clusters that one cycle of a PickN may pick."""
        return None

    def filter(self, placement: Placing, members: Members, state: Any) -> Any:
        """True for each member that passes."""
        return True

    def score(self, placement: Placing, members: Members, state: Any) -> Any:
        """A whole number for each member. The highest sum wins."""
        return 0

    def reason_for(self, row: int, placement: Placing, members: Members, state: Any) -> str:
        return self.reason or f"cluster is refused by {self.name}"
