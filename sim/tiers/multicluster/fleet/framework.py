"""A profile's plugins, run over all members for one placement."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sim.scheduler.framework.interface import SKIP
from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.interface import FleetPlugin, Placing
from sim.tiers.multicluster.fleet.plugins.topology_spread import Spreads
from sim.tiers.multicluster.hub import guard
from sim.util.arrays import Ints, Mask

# A rank packs (spread, affinity, has an obsolete binding) into one number that sorts as they do.
_SPREAD_UNIT, _AFFINITY_UNIT = 2**33, 2
_REFUSED = np.iinfo(np.int64).min


class Scores(NamedTuple):
    spread: int = 0
    affinity: int = 0

    @staticmethod
    @lru_cache(4096)
    def of(rank: int) -> Scores:
        spread = (rank + _SPREAD_UNIT // 2) // _SPREAD_UNIT
        return Scores(spread, (rank - spread * _SPREAD_UNIT) // _AFFINITY_UNIT)


class Step(NamedTuple):
    plugin: FleetPlugin
    state: Any
    ask: Callable[[], Any]


class Framework:
    """Serves the cycles of one instant, between which only the bindings change."""

    def __init__(
        self, plugins: Iterable[FleetPlugin], placement: Placing, members: Members
    ) -> None:
        self._placement, self._members = placement, members
        self._prepared = [
            (plugin, state)
            for plugin in plugins
            if (state := guard.call(plugin, "prepare", placement.key, placement, members))
            is not SKIP
        ]
        self._limits = self._steps("post_batch", _limit)
        self._filters = self._steps("filter", guard.mask(len(members)), members)
        self._scorers = self._steps("score", guard.scores(len(members)), members)
        self._passing = np.ones(len(members), np.bool_)
        for step in self._filters:
            if not step.plugin.reads_picks:
                self._passing &= step.ask()
        self._each_time = [step.ask for step in self._filters if step.plugin.reads_picks]

    def pick(self, wanted: int, in_use: list[int]) -> tuple[int, list[Any]]:
        """How many the next cycle may pick, and the row and rank of each that it does.

        Where only the spread reads the picks, one call runs all the cycles.
        """
        steps = [s for s in (*self._filters, *self._scorers) if s.plugin.reads_picks]
        states = [step.state for step in (*self._limits, *steps)]
        if states and all(isinstance(each, Spreads) for each in states) and not in_use:
            asked = (self._placement.bound, self._passing, self._lasting_ranks, _SPREAD_UNIT)
            return wanted, states[0].picks(wanted, *asked).tolist()
        for step in self._limits:
            wanted = min(wanted, step.ask() or wanted)
        return wanted, self._best(wanted, in_use)

    def candidates(self) -> Mask:
        passing: Mask = self._passing > self._placement.bound
        for ask in self._each_time:
            passing &= ask()
        return passing

    def ranks(self) -> Ints:
        """Even numbers, which leaves room to prefer one of two equals. See `Scores.of`."""
        return self._added(self._lasting_ranks, True)

    @cached_property
    def _lasting_ranks(self) -> Ints:
        return self._added(np.zeros(len(self._members), np.int64), False)

    def _best(self, most: int, in_use: list[int]) -> list[tuple[int, int]]:
        """Of equals, one that is `in_use` wins, and then the first."""
        ranks = np.where(self.candidates(), self.ranks(), _REFUSED)
        if in_use:
            ranks[in_use] += 1
        if most == 1 and len(ranks):
            rows = [int(ranks.argmax())]
        else:
            rows = np.argsort(~ranks, kind="stable")[:most].tolist()
        return [(row, rank) for row in rows if (rank := ranks.item(row)) > _REFUSED + 1]

    def refusals(self) -> dict[int, tuple[str, str]]:
        """For each refused row that is not bound: the first plugin to refuse it, and why."""
        found: dict[int, tuple[str, str]] = {}
        placement = self._placement
        for plugin, state, ask in self._filters:
            for row in np.flatnonzero(~(ask() | placement.bound)).tolist():
                if row not in found:
                    asked = (row, placement, self._members, state)
                    why = guard.call(plugin, "reason_for", placement.key, *asked, check=str)
                    found[row] = (plugin.name, why)
        return found

    def _added(self, ranks: Ints, reads_picks: bool) -> Ints:
        for plugin, _, ask in self._scorers:
            if plugin.reads_picks == reads_picks:
                ranks = ranks + ask() * (_SPREAD_UNIT if plugin.adds_to_spread else _AFFINITY_UNIT)
        return ranks

    def _steps(self, point: str, check: Callable[[Any], Any], *more: Members) -> list[Step]:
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


def _limit(answer: Any) -> int | None:
    if answer is not None and not (isinstance(answer, Integral) and int(answer) >= 1):
        raise ValueError(f"it must return None or a whole number above 0, not {answer!r}")
    return None if answer is None else int(answer)
