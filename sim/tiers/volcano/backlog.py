"""The groups that wait, in lines of those that must succeed or fail alike.

A session looks at the first group of each line, and at the next one only if that succeeded. So its
cost follows the number of different groups, and not the length of the backlog.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import attrgetter

from sim.tiers.volcano.groups import Age, PodGroupInfo

_AGE = attrgetter("age")


@dataclass(eq=False)
class Line:
    """Groups that differ only in their age, from the oldest. None of their pods is placed."""

    key: Hashable
    groups: list[PodGroupInfo] = field(default_factory=list)

    def after(self, age: Age) -> PodGroupInfo | None:
        """Return the oldest of the groups that are younger than this."""
        at = bisect_right(self.groups, age, key=_AGE)
        return self.groups[at] if at < len(self.groups) else None


class Backlog:
    """The groups that have pods to place, or a phase to check."""

    def __init__(self) -> None:
        self.groups: dict[PodGroupInfo, None] = {}
        self.line_of: dict[PodGroupInfo, Line] = {}
        self._singles: dict[PodGroupInfo, None] = {}  # These are in no line.
        self._lines: dict[Hashable, Line] = {}

    def firsts(self) -> list[PodGroupInfo]:
        """List the groups that are in no line, and the first of each line."""
        return [*self._singles, *[line.groups[0] for line in self._lines.values()]]

    def add(self, group: PodGroupInfo) -> None:
        """Have the next session look at the group itself."""
        self.groups[group] = self._singles[group] = None
        if line := self.line_of.pop(group, None):
            at = bisect_left(line.groups, group.age, key=_AGE)
            if line.groups[at : at + 1] == [group]:
                del line.groups[at]
            else:  # Its age has changed.
                line.groups.remove(group)
            if not line.groups:
                del self._lines[line.key]

    def line_up(self, group: PodGroupInfo, key: Hashable) -> None:
        """Put a group that is in no line into that of its key."""
        line = self._lines.get(key) or self._lines.setdefault(key, Line(key))
        insort(line.groups, group, key=_AGE)
        self.line_of[group] = line
        del self._singles[group]

    def remove(self, group: PodGroupInfo) -> None:
        """Take out a group that is in no line."""
        del self.groups[group], self._singles[group]

    def break_up_lines(self) -> None:
        """Have the next session look at every group, since what makes them alike has changed."""
        self._singles, self.line_of, self._lines = dict(self.groups), {}, {}
