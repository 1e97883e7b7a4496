"""One decision of a hub's tier: which members get how much of which objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from sim.engine.causes import Cause, CauseCode
from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.tiers.multicluster.hub.objects import Key
from sim.tiers.multicluster.results.records import PLACEMENT

if TYPE_CHECKING:
    from sim.tiers.multicluster.hub.hub import Hub, HubTier


class Placement:
    """A unit is a replica if it is `divided`, and else a whole copy of all that it carries."""

    def __init__(self, hub: Hub, tier: HubTier, name: str) -> None:
        self.tier = tier
        self.name = name
        self.keys: tuple[Key, ...] = ()
        self.divided = False
        self.shares: dict[str, int] = {}
        self.since = hub.store.clock.now  # when its wait began; NEVER while it has all it wants
        self.cause, self.message = (
            Cause(tier.title.lower(), "choosing clusters", CauseCode.PLACEMENT),
            "",
        )
        self._hub = hub
        self._clock, self._ledger = hub.store.clock, hub.store.ledger
        self.number = self._ledger.placements[tier.title, name]
        self._units = self._given = 0
        self._eligible: int | None = None  # an earlier placement of this name may have had some

    @property
    def missing(self) -> int:
        return max(0, self._units - self._given)

    def ask(
        self,
        keys: Iterable[Key],
        units: int,
        divided: bool = False,
        shares: Mapping[str, int] | None = None,
    ) -> None:
        """Say what it carries, and how many units it wants at least.

        Where `divided` changes, `shares` is what it has already, counted in the new units.
        """
        if shares is not None and divided != self.divided:
            self._record(dict(shares))
        before = (self.keys, self._units, self.divided)
        self.keys, self._units, self.divided = tuple(keys), int(units), divided
        if before == (self.keys, self._units, self.divided):
            return
        for key in before[0]:
            del self._hub.delivery(key).placements[self]
        for key in self.keys:
            self._hub.delivery(key).placements[self] = None
        if self.missing and self.since == NEVER:
            self.since = self._clock.now
        for key in dict.fromkeys(before[0] + self.keys):
            self._hub.delivery(key).sync()

    def allow(self, members: Iterable[str] | None) -> None:
        """Skew is measured over these; with None, over all."""
        code = NONE if members is None else self._ledger.member_sets[tuple(members)]
        if code != self._eligible:
            self._eligible = code
            self._ledger.eligibility.add((self._clock.now, self.number, code))

    def assign(self, shares: Mapping[str, int], preemptor: Placement | None = None) -> None:
        """`shares` is the whole result, and has no zeros."""
        now, ledger = self._clock.now, self._ledger
        lost = self._record(dict(shares))
        if preemptor and lost:
            ledger.displacements.add((now, preemptor.number, self.number, lost))
            self.cause, self.message = self.cause._replace(text="preempted"), ""
        if not self.missing and self.since != NEVER:
            ledger.delay(PLACEMENT, self.name, self.since, now)
            self.since = NEVER
            self.cause, self.message = self.cause._replace(text="choosing clusters"), ""
        elif self.missing and self.since == NEVER:
            self.since = now
        for key in self.keys:
            self._hub.delivery(key).sync(preemptor)

    def wait(self, cause: str, message: str = "") -> None:
        """Say why units are missing."""
        if (cause, message) != (self.cause.text, self.message):
            self.cause, self.message = self.cause._replace(text=cause), message
            for key in self.keys:
                self._hub.delivery(key).tell()

    def remove(self) -> None:
        if self.since != NEVER:
            self._ledger.delay(PLACEMENT, self.name, self.since, NEVER)
        self._record({})
        self.ask((), 0)
        self.since = NEVER
        self._hub.placements.pop((self.tier.title, self.name), None)

    def _record(self, shares: dict[str, int]) -> int:
        """Return how many units were taken from members."""
        old, self.shares, self._given = self.shares, shares, sum(shares.values())
        now, number, members = self._clock.now, self.number, self._ledger.members
        gone = dict.fromkeys(old, 0)
        changed = {m: n for m, n in (gone | shares).items() if n != old.get(m)} if old else shares
        if changed:
            codes = np.array([members[name] for name in changed])
            self._ledger.shares.add_columns(now, number, codes, list(changed.values()))
        return sum(max(0, units - shares.get(name, 0)) for name, units in old.items())
