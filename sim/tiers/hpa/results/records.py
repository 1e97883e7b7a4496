"""What HPAs write to the ledger. Saved results hold it too."""

from __future__ import annotations

import msgspec


class Scaling(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The state of one scaled workload from a time on. A `cap` of 0 says that its HPA is gone."""

    time: int
    workload: str
    replicas: int
    wanted: int  # The metrics ask for this many replicas, before any window, policy or bound.
    cap: int
    change: int  # The HPA has just added this many replicas, or removed them.

    @property
    def shortfall(self) -> int:
        """How many more replicas there would be but for the cap."""
        return max(0, self.wanted - self.cap) if self.replicas >= self.cap else 0


class Scalings(msgspec.Struct, frozen=True):
    """All the records of a run, in order of time."""

    rows: list[Scaling] = []

    def by_workload(self) -> dict[str, list[Scaling]]:
        grouped: dict[str, list[Scaling]] = {}
        for row in self.rows:
            grouped.setdefault(row.workload, []).append(row)
        return grouped
