"""Which nodes each line of the heat map stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.results.report.style import label
from sim.util.arrays import Ints

_LINES, _MOST_NAMED, _MOST_BANDS = 300, 24, 20
_LEAST_LINES = 14  # of a band, so that its name has room
_OTHER = "other pools"


class Place(NamedTuple):
    pool: str
    zone: str
    node: int
    name: str
    load: float


class Layout(NamedTuple):
    """Nodes are averaged into rows, and a row is drawn as one line or more."""

    row_of: dict[int, int]  # by node
    lines: Ints  # the row on each
    bands: list[tuple[str, int]]  # a name and a number of lines, from the top
    grouped: bool


def lay_out(places: Sequence[Place]) -> Layout:
    """A band for each node if there are few, and else for each pool and zone."""
    if len(places) <= _MOST_NAMED:
        ordered = sorted(places)
        rows = {place.node: row for row, place in enumerate(ordered)}
        return Layout(rows, np.arange(len(rows)), [(label(p.name), 1) for p in ordered], False)
    groups = _groups(places)
    spare = _LINES - _LEAST_LINES * len(groups)
    row_of: dict[int, int] = {}
    lines: list[int] = []
    bands = []
    for name, members in groups.items():
        size = len(members)
        height = _LEAST_LINES + round(spare * size / len(places))
        first, shared = lines[-1] + 1 if lines else 0, min(size, height)
        # Full and empty nodes in one row would all look half full.
        for i, place in enumerate(sorted(members, key=lambda place: -place.load)):
            row_of[place.node] = first + i * shared // size
        lines += [first + i * shared // height for i in range(height)]
        bands.append((f"{label(name)} ({size:,})", height))
    return Layout(row_of, np.array(lines), bands, True)


def _groups(places: Sequence[Place]) -> dict[str, list[Place]]:
    places = sorted(places)
    names = [", ".join(filter(None, (place.pool, place.zone))) for place in places]
    if len(set(names)) > _MOST_BANDS:
        names = [place.pool for place in places]
    if len(sizes := Counter(names)) > _MOST_BANDS:
        largest = dict(sizes.most_common(_MOST_BANDS - 1))
        names = [name if name in largest else _OTHER for name in names]
    groups: dict[str, list[Place]] = {}
    for name, place in sorted(zip(names, places, strict=True), key=lambda pair: pair[0] == _OTHER):
        groups.setdefault(name, []).append(place)
    return groups
