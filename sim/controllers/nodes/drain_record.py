"""What the ledger keeps about the drain of one node. The field names are part of saved results."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

from sim.engine.api.store import Store
from sim.objects.values.duration import NEVER


class DrainRecord(msgspec.Struct):
    """One node of a drain or an upgrade. A time that has not come is NEVER."""

    node: str
    by: str  # This is `drain` or `upgrade`.
    asked: int  # This is the time of the event that chose the node.
    began: int = NEVER
    emptied: int = NEVER
    finished: int = NEVER  # In an upgrade, the new node must also be ready.
    # These budgets refuse to let a pod go, each since the time given.
    blocked_by: dict[str, int] = {}
    # These budgets refused for so long in all, and then gave way.
    delayed_by: dict[str, int] = {}

    @classmethod
    def added_to(cls, store: Store, node: str, by: str) -> DrainRecord:
        record = cls(store.ledger.qualified(node), by, store.clock.now)
        store.ledger.records[cls].append(record)
        return record

    def note_attempt(self, store: Store, refusing: Iterable[str]) -> None:
        """Take note of a round of evictions, and of the keys of the budgets that refused one."""
        now, before = store.clock.now, self.blocked_by
        self.began = min(self.began, now)
        self.blocked_by = {
            key: before.get(key, now) for key in map(store.ledger.qualified, refusing)
        }
        for key, since in before.items():
            if key not in self.blocked_by:
                self.delayed_by[key] = self.delayed_by.get(key, 0) + now - since

    def note_emptied(self, store: Store) -> None:
        self.note_attempt(store, ())
        self.emptied = store.clock.now
