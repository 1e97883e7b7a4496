"""One member cluster, as the hub sees it."""

from __future__ import annotations

from collections.abc import Mapping

from sim.cluster.state import Cluster
from sim.engine.api.store import Store
from sim.engine.clock import Clock
from sim.engine.ledger import Ledger, MemberChange
from sim.objects.decoding import Labels


class Member:
    """A member is one cluster that the hub can send workloads to.

    `cluster` and `store` are None as long as the member has only a summary, and no nodes.
    """

    __slots__ = ("_clock", "_ledger", "_recorded", "cluster", "name", "number", "store")

    def __init__(self, name: str, clock: Clock, ledger: Ledger) -> None:
        self.name = name
        self.number = ledger.members[name]
        self.cluster: Cluster | None = None
        self.store: Store | None = None
        self._clock, self._ledger = clock, ledger
        self._recorded: MemberChange | None = None

    @property
    def known(self) -> bool:
        """This is true if the hub has ever had a MemberCluster or Cluster object for the member."""
        return self._recorded is not None

    def describe(
        self,
        labels: Mapping[str, str],
        allocatable: Mapping[str, int] | None = None,
        used: Mapping[str, int] | None = None,
    ) -> None:
        """Record the member's labels and summary in the ledger, if they have changed.

        Amounts are in counted units. `used` leaves out what this hub has placed in the member.
        """
        self._record(Labels(labels), dict(allocatable or {}), dict(used or {}))

    def leave(self) -> None:
        """Record that the hub no longer has an object for the member."""
        self._record(None, {}, {})

    def _record(
        self, labels: Labels | None, allocatable: dict[str, int], used: dict[str, int]
    ) -> None:
        change = MemberChange(self._clock.now, self.number, labels, allocatable, used)
        if self._recorded is None or self._recorded[1:] != change[1:]:
            self._recorded = change
            self._ledger.member_changes.append(change)
