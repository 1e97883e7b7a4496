"""One ClusterQueue's inadmissible workloads, kept as columns so that many are tested at once."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Generic

import numpy as np

from sim.tiers.kueue.queue.equivalence import (
    EquivalenceClass,
    MaxAvailable,
    W,
)
from sim.util.arrays import Floats


class InadmissibleWorkloads(Generic[W]):
    """The equivalence classes that failed to start, with a row for each.

    A class is a candidate if it has not been looked at since quota was last freed.
    """

    def __init__(self) -> None:
        self.rows: dict[EquivalenceClass[W], int] = {}
        self.has_candidates = False
        self._classes: list[EquivalenceClass[W] | None] = []
        self._free_rows: list[int] = []
        self._families: dict[Hashable, int] = {}
        self._candidate = np.zeros(0, np.bool_)
        self._priority, self._time, self._sequence, self._family = np.zeros((4, 0), np.int64)
        self._min_requests: dict[str, Floats] = {}
        # Their rows are written only when the columns are read.
        self._changed: dict[EquivalenceClass[W], None] = {}

    def add_or_refresh(self, alike: EquivalenceClass[W]) -> None:
        """Add the class, or refresh its row if its first workload has changed."""
        if alike not in self.rows:
            if not self._free_rows:
                self._grow()
            row = self.rows[alike] = self._free_rows.pop()
            self._classes[row] = alike
        self._changed[alike] = None

    def remove(self, alike: EquivalenceClass[W]) -> None:
        row = self.rows.pop(alike)
        self._candidate[row], self._classes[row] = False, None
        self._changed.pop(alike, None)
        self._free_rows.append(row)

    def requeue_waiting(self) -> None:
        """Make every class a candidate."""
        self._candidate[:] = self.has_candidates = True
        self._candidate[self._free_rows] = False

    def first(self, max_available: MaxAvailable) -> EquivalenceClass[W] | None:
        """Return the first candidate that might start. Those ahead of it stop being candidates."""
        self._write_changed_rows()
        rows = np.flatnonzero(self._candidate)
        while len(rows):
            priorities = self._priority[rows]
            top = int(priorities.max())
            best, rows = rows[priorities == top], rows[priorities != top]
            self._candidate[best] = False
            for resource, needs in self._min_requests.items():
                best = best[needs[best] <= float(max_available(top, resource))]
            if len(best):
                self._candidate[best] = True
                best = best[self._time[best] == self._time[best].min()]
                return self._classes[int(best[self._sequence[best].argmin()])]
        self.has_candidates = False
        return None

    def skip_dominated(self, failed: EquivalenceClass[W], ceilings: Mapping[str, float]) -> None:
        """Rule out the candidates that are like `failed` but ask for more, up to the ceilings."""
        self._write_changed_rows()
        dominated = self._family == self._family[self.rows[failed]]
        for resource, least in failed.min_requests.items():
            needs = self._min_requests[resource]
            dominated &= (needs >= float(least)) & (needs <= float(ceilings[resource]))
        self._candidate &= ~dominated

    def _write_changed_rows(self) -> None:
        for alike in self._changed:
            row, families = self.rows[alike], self._families
            self._priority[row] = alike.priority
            self._time[row], self._sequence[row] = alike.first.timestamp
            self._family[row] = families.setdefault(alike.family, len(families))
            for resource in alike.min_requests:
                if resource not in self._min_requests:
                    self._min_requests[resource] = np.zeros(len(self._classes))
            for resource, needs in self._min_requests.items():
                needs[row] = alike.min_requests.get(resource, 0)
        self._changed.clear()

    def _grow(self) -> None:
        size = len(self._classes)
        more = max(size, 8)
        self._classes += [None] * more
        self._free_rows += range(size, size + more)
        self._candidate = np.pad(self._candidate, (0, more))
        self._priority, self._time, self._sequence, self._family = (
            np.pad(each, (0, more))
            for each in (self._priority, self._time, self._sequence, self._family)
        )
        self._min_requests = {
            name: np.pad(each, (0, more)) for name, each in self._min_requests.items()
        }
