"""Fleet's extension points. Built-in plugins and users' plugins implement the same ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sim.engine.plugins import HubPlugin
from sim.objects.values.duration import SECOND

if TYPE_CHECKING:
    from sim.tiers.multicluster.fleet.api.placements import AnyPlacement
    from sim.tiers.multicluster.fleet.members.columns import Members


class CycleError(Exception):
    """This error ends a cycle with nothing picked. With `retry`, the cycle is run again later."""

    def __init__(self, message: str, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


class PlacementView:
    """This is what plugins see of a placement while it is being scheduled.

    `now` is in seconds, and `bound` is True for each member that has a current binding.
    """

    def __init__(self, placement: AnyPlacement, members: Members, time: int) -> None:
        self.name = placement.name
        self.namespace = placement.namespace if placement.namespaced else None
        self.labels = placement.metadata.labels
        self.annotations = placement.metadata.annotations
        self.now = time / SECOND
        self.bound = np.zeros(len(members), np.bool_)

        # The rest is for the framework and the built-in plugins.
        self.key, self.policy, self.time = placement.key, placement.policy, time


class FleetPlugin(HubPlugin):
    """This is the base of Fleet's plugins. Override the methods that you need.

    `filter` and `score` answer for all members at once, in the order of `members.names`.
    """

    reason = ""  # This is shown for the members that `filter` refuses.
    # False promises that no answer depends on `bound`, so that one answer serves several cycles.
    reads_picks: ClassVar[bool] = True
    # True adds the score to the spread score, which counts before the affinity score.
    adds_to_spread: ClassVar[bool] = False

    def prepare(self, placement: PlacementView, members: Members) -> Any:
        """Return the `state` for this instant's cycles, or SKIP to take no part in them."""

    def post_batch(self, placement: PlacementView, state: Any) -> int | None:
        """Return the most clusters that one cycle of a PickN may pick, or None for no limit."""
        return None

    def filter(self, placement: PlacementView, members: Members, state: Any) -> Any:
        """Return True for each member that passes."""
        return True

    def score(self, placement: PlacementView, members: Members, state: Any) -> Any:
        """Return a whole number for each member. The member with the highest sum wins."""
        return 0

    def reason_for(self, row: int, placement: PlacementView, members: Members, state: Any) -> str:
        """Return why `filter` refused the member in this row."""
        return self.reason or f"cluster is refused by {self.name}"
