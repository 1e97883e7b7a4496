"""The parked groups of one line, as columns: in a long line of unlike jobs, most cannot start."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from sim.tiers.kueue.line import Group

Reach = Callable[[int, str], int]  # the most that a priority could get of a resource


class Shelf:
    """A group that is awake is yet to be looked at, since quota was last freed."""

    def __init__(self) -> None:
        self.rows: dict[Group, int] = {}
        self.stirring = False  # some may be awake
        self._groups: list[Any] = []
        self._spare: list[int] = []
        self._families: dict[Hashable, int] = {}
        self._awake = np.zeros(0, np.bool_)
        self._priority, self._time, self._turn, self._family = np.zeros((4, 0), np.int64)
        self._needs: dict[str, Any] = {}
        self._changed: dict[Group, None] = {}  # written only if the columns come to be read

    def put(self, group: Group) -> None:
        """Or note that its first has changed."""
        if group not in self.rows:
            if not self._spare:
                self._grow()
            row = self.rows[group] = self._spare.pop()
            self._groups[row] = group
        self._changed[group] = None

    def take(self, group: Group) -> None:
        row = self.rows.pop(group)
        self._awake[row], self._groups[row] = False, None
        self._changed.pop(group, None)
        self._spare.append(row)

    def wake(self) -> None:
        self._awake[:] = self.stirring = True
        self._awake[self._spare] = False

    def first(self, reach: Reach) -> Group | None:
        """The foremost that is awake and might start. Those ahead of it go back to sleep."""
        self._write()
        rows = np.flatnonzero(self._awake)
        while len(rows):
            priorities = self._priority[rows]
            top = int(priorities.max())
            own, rows = rows[priorities == top], rows[priorities != top]
            self._awake[own] = False
            for resource, needs in self._needs.items():
                own = own[needs[own] <= float(reach(top, resource))]
            if len(own):
                self._awake[own] = True
                own = own[self._time[own] == self._time[own].min()]
                return self._groups[own[self._turn[own].argmin()]]
        self.stirring = False
        return None

    def lull(self, failed: Group, ceilings: Mapping[str, float]) -> None:
        """Those that differ from it only in asking for more, up to the ceilings, would fail too."""
        self._write()
        worse = self._family == self._family[self.rows[failed]]
        for resource, least in failed.least.items():
            needs = self._needs[resource]
            worse &= (needs >= float(least)) & (needs <= float(ceilings[resource]))
        self._awake &= ~worse

    def _write(self) -> None:
        for group in self._changed:
            row, families = self.rows[group], self._families
            self._priority[row] = group.priority
            self._time[row], self._turn[row] = group.first.place
            self._family[row] = families.setdefault(group.family, len(families))
            for resource in group.least:
                if resource not in self._needs:
                    self._needs[resource] = np.zeros(len(self._groups))
            for resource, needs in self._needs.items():
                needs[row] = group.least.get(resource, 0)
        self._changed.clear()

    def _grow(self) -> None:
        size = len(self._groups)
        more = max(size, 8)
        self._groups += [None] * more
        self._spare += range(size, size + more)
        self._awake = np.pad(self._awake, (0, more))
        self._priority, self._time, self._turn, self._family = (
            np.pad(each, (0, more))
            for each in (self._priority, self._time, self._turn, self._family)
        )
        self._needs = {name: np.pad(each, (0, more)) for name, each in self._needs.items()}
