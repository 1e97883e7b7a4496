"""A placement: the decision of a hub's tier on which members get how much of which objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np

from sim.engine.api.store import Store
from sim.engine.causes import Cause, CauseCode
from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER
from sim.tiers.multicluster.hub.objects import Key
from sim.tiers.multicluster.results.records import PLACEMENT


class PlacingTier(Protocol):
    """This is the tier that a placement belongs to."""

    @property
    def title(self) -> str: ...

    def explain_placement(self, placement: Placement) -> list[str]: ...


class PlacedObject(Protocol):
    """This is the part of an object's delivery that a placement uses."""

    placements: dict[Placement, None]

    def sync(self, preemptor: Placement | None = None) -> None: ...

    def record_wait(self) -> None: ...


class PlacementHub(Protocol):
    """This is the part of the hub that a placement uses."""

    store: Store
    placements: dict[tuple[str, str], Placement]

    def delivery(self, key: Key) -> PlacedObject: ...


class Placement:
    """A placement is how Fleet or Karmada tells the hub what it has decided.

    The tier calls `request` with the objects to place, and then `assign` with each member's
    share or `set_wait_cause` with why it has none. The placement records this in the ledger, and
    has the objects delivered. Shares are counted in units. A unit is a replica if the placement
    is `divided`, and otherwise a whole copy of all its objects.
    """

    def __init__(self, hub: PlacementHub, tier: PlacingTier, name: str) -> None:
        self.tier = tier
        self.name = name
        self.keys: tuple[Key, ...] = ()
        self.divided = False
        self.shares: dict[str, int] = {}  # These are the units that each member has.
        # The current wait began at this time. It is NEVER while no unit is missing.
        self.since = hub.store.clock.now
        self.cause = Cause(tier.title.lower(), "choosing clusters", CauseCode.PLACEMENT)
        self.message = ""
        self._hub = hub
        self._clock, self._ledger = hub.store.clock, hub.store.ledger
        self.number = self._ledger.placements[tier.title, name]
        self._units = self._given = 0
        # An earlier placement may have had this name, so `set_eligible` always writes a first row.
        self._eligible: int | None = None

    @property
    def missing(self) -> int:
        """This is the number of requested units that no member has."""
        return max(0, self._units - self._given)

    def request(
        self,
        keys: Iterable[Key],
        units: int,
        divided: bool = False,
        shares: Mapping[str, int] | None = None,
    ) -> None:
        """Set the objects to place, and the least number of units that is wanted.

        If `divided` changes, `shares` gives what the members already have, counted in the new
        units.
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

    def set_eligible(self, members: Iterable[str] | None) -> None:
        """Record the members over which skew is measured. None stands for all members."""
        code = NONE if members is None else self._ledger.member_sets[tuple(members)]
        if code != self._eligible:
            self._eligible = code
            self._ledger.eligibility.add((self._clock.now, self.number, code))

    def assign(self, shares: Mapping[str, int], preemptor: Placement | None = None) -> None:
        """Replace all the shares, none of which may be 0, and deliver the objects accordingly.

        Units that members lose count as preempted by `preemptor`, if one is given.
        """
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

    def set_wait_cause(self, cause: str, message: str = "") -> None:
        """Record why units are missing."""
        if (cause, message) != (self.cause.text, self.message):
            self.cause, self.message = self.cause._replace(text=cause), message
            for key in self.keys:
                self._hub.delivery(key).record_wait()

    def remove(self) -> None:
        """Take back all the copies, and remove the placement from the hub."""
        if self.since != NEVER:
            self._ledger.delay(PLACEMENT, self.name, self.since, self._clock.now, gave_up=True)
        self._record({})
        self.request((), 0)
        self.since = NEVER
        self._hub.placements.pop((self.tier.title, self.name), None)

    def _record(self, shares: dict[str, int]) -> int:
        """Store the shares and write their changes to the ledger. Return the units taken away."""
        old, self.shares, self._given = self.shares, shares, sum(shares.values())
        now, number, members = self._clock.now, self.number, self._ledger.members
        gone = dict.fromkeys(old, 0)
        changed = shares
        if old:
            changed = {name: n for name, n in (gone | shares).items() if n != old.get(name)}
        if changed:
            codes = np.array([members[name] for name in changed])
            self._ledger.shares.add_columns(now, number, codes, list(changed.values()))
        return sum(max(0, units - shares.get(name, 0)) for name, units in old.items())
