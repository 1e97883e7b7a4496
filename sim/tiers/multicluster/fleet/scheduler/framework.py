"""The framework, which runs the plugins over all members for one placement.

It follows `framework.go` and `score.go` in Fleet's `pkg/scheduler/framework/`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sim.engine.plugins import Check
from sim.scheduler.framework.interface import SKIP
from sim.tiers.multicluster.fleet.interface import FleetPlugin, PlacementView
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.tiers.multicluster.fleet.scheduler.plugins.topology_spread import SpreadState
from sim.tiers.multicluster.hub import guard
from sim.util.arrays import Ints, Mask

# A rank is one number that sorts as (spread, affinity, has an obsolete binding) would.
_SPREAD_UNIT, _AFFINITY_UNIT = 2**33, 2
_REFUSED = np.iinfo(np.int64).min


class Scores(NamedTuple):
    """These are a cluster's two scores. The spread score counts before the affinity score."""

    spread: int = 0
    affinity: int = 0

    @staticmethod
    @lru_cache(4096)
    def of(rank: int) -> Scores:
        """Unpack the two scores from a rank."""
        spread = (rank + _SPREAD_UNIT // 2) // _SPREAD_UNIT
        return Scores(spread, (rank - spread * _SPREAD_UNIT) // _AFFINITY_UNIT)


class Step(NamedTuple):
    """A step is one plugin at one extension point. `call` runs it with all its arguments."""

    plugin: FleetPlugin
    state: Any
    call: Callable[[], Any]


class Framework:
    """The framework serves one placement's cycles at one instant.

    Only the picks change between those cycles. A plugin that does not read the picks is
    therefore asked once, and its answers are called fixed.
    """

    def __init__(
        self, plugins: Iterable[FleetPlugin], placement: PlacementView, members: Members
    ) -> None:
        self._placement, self._members = placement, members
        self._prepared = [
            (plugin, state)
            for plugin in plugins
            if (state := guard.call(plugin, "prepare", placement.key, placement, members))
            is not SKIP
        ]
        self._batch_limits = self._steps("post_batch", _check_batch_size)
        self._filters = self._steps("filter", guard.mask(len(members)), members)
        self._scorers = self._steps("score", guard.scores(len(members)), members)
        self._passes_fixed_filters = np.ones(len(members), np.bool_)
        for step in self._filters:
            if not step.plugin.reads_picks:
                self._passes_fixed_filters &= step.call()
        self._pick_dependent_filters = [
            step.call for step in self._filters if step.plugin.reads_picks
        ]

    def pick(self, wanted: int, obsolete_rows: list[int]) -> tuple[int, Sequence[Sequence[int]]]:
        """Run a cycle. Return how many clusters it could pick, and the row and rank of each pick.

        If topology spread is the only plugin that reads the picks, one call runs all the cycles.
        """
        steps = [step for step in (*self._filters, *self._scorers) if step.plugin.reads_picks]
        states = [step.state for step in (*self._batch_limits, *steps)]
        if states and all(isinstance(state, SpreadState) for state in states) and not obsolete_rows:
            bound, ranks = self._placement.bound, self._fixed_ranks
            picks = states[0].picks(wanted, bound, self._passes_fixed_filters, ranks, _SPREAD_UNIT)
            return wanted, picks.tolist()
        for step in self._batch_limits:
            wanted = min(wanted, step.call() or wanted)
        return wanted, self._best(wanted, obsolete_rows)

    def candidates(self) -> Mask:
        """Return which members pass every filter and are not bound yet."""
        # Between two masks, `a > b` is `a & ~b` in one step.
        passing: Mask = self._passes_fixed_filters > self._placement.bound
        for call in self._pick_dependent_filters:
            passing &= call()
        return passing

    def ranks(self) -> Ints:
        """Return each member's rank. Ranks are even, so that adding 1 can break a tie."""
        return self._with_scores(self._fixed_ranks, reads_picks=True)

    @cached_property
    def _fixed_ranks(self) -> Ints:
        return self._with_scores(np.zeros(len(self._members), np.int64), reads_picks=False)

    def _best(self, most: int, obsolete_rows: list[int]) -> list[tuple[int, int]]:
        """Return the best rows with their ranks.

        A tie goes to a member with an obsolete binding, and then to the first row.
        """
        ranks = np.where(self.candidates(), self.ranks(), _REFUSED)
        if obsolete_rows:
            ranks[obsolete_rows] += 1
        if most == 1 and len(ranks):
            rows = [int(ranks.argmax())]
        else:
            rows = np.argsort(~ranks, kind="stable")[:most].tolist()
        return [(row, rank) for row in rows if (rank := ranks.item(row)) > _REFUSED + 1]

    def refusals(self) -> dict[int, tuple[str, str]]:
        """Return, for each refused row that is not bound, the first plugin to refuse and why."""
        refusals: dict[int, tuple[str, str]] = {}
        placement = self._placement
        for plugin, state, call in self._filters:
            for row in np.flatnonzero(~(call() | placement.bound)).tolist():
                if row not in refusals:
                    arguments = (row, placement, self._members, state)
                    why = guard.call(plugin, "reason_for", placement.key, *arguments, check=str)
                    refusals[row] = (plugin.name, why)
        return refusals

    def _with_scores(self, ranks: Ints, reads_picks: bool) -> Ints:
        """Add to `ranks` the scores of the plugins that do, or do not, read the picks."""
        for plugin, _, call in self._scorers:
            if plugin.reads_picks == reads_picks:
                ranks = ranks + call() * (_SPREAD_UNIT if plugin.adds_to_spread else _AFFINITY_UNIT)
        return ranks

    def _steps(self, point: str, check: Check, *more: Members) -> list[Step]:
        """Return a step for each plugin that overrides the method named `point`."""
        placement, default = self._placement, getattr(FleetPlugin, point)
        return [
            Step(
                plugin,
                state,
                partial(
                    guard.call, plugin, point, placement.key, placement, *more, state, check=check
                ),
            )
            for plugin, state in self._prepared
            if getattr(type(plugin), point) is not default
        ]


def _check_batch_size(answer: Any) -> int | None:
    if answer is not None and not (isinstance(answer, Integral) and int(answer) >= 1):
        raise ValueError(f"it must return None or a whole number above 0, not {answer!r}")
    return None if answer is None else int(answer)
