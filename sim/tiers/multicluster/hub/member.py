"""One member cluster, as the hub sees it."""

from __future__ import annotations

from collections.abc import Mapping

from sim.cluster.state import Cluster
from sim.engine.api.store import Store
from sim.engine.clock import Clock
from sim.engine.ledger import Ledger, MemberChange
from sim.objects.decoding import Labels


class Member:
    """`cluster` and `store` are None while it has only a summary, and no nodes."""

    __slots__ = ("_clock", "_ledger", "_said", "cluster", "name", "number", "store")

    def __init__(self, name: str, clock: Clock, ledger: Ledger) -> None:
        self.name = name
        self.number = ledger.members[name]
        self.cluster: Cluster | None = None
        self.store: Store | None = None
        self._clock, self._ledger = clock, ledger
        self._said: MemberChange | None = None

    @property
    def known(self) -> bool:
        """Whether the hub has ever had an object for it."""
        return self._said is not None

    def describe(
        self,
        labels: Mapping[str, str],
        allocatable: Mapping[str, int] | None = None,
        used: Mapping[str, int] | None = None,
    ) -> None:
        """Amounts are counted units, and `used` leaves out what this hub has placed there."""
        self._say(Labels(labels), dict(allocatable or {}), dict(used or {}))

    def leave(self) -> None:
        self._say(None, {}, {})

    def _say(
        self, labels: Labels | None, allocatable: dict[str, int], used: dict[str, int]
    ) -> None:
        change = MemberChange(self._clock.now, self.number, labels, allocatable, used)
        if self._said is None or self._said[1:] != change[1:]:
            self._said = change
            self._ledger.member_changes.append(change)
