"""Decides which nodes each line of the heat map stands for."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sim.objects.values.duration import NEVER
from sim.results.report.style import label
from sim.util.arrays import Ints

_LINES, _MOST_NAMED, _MOST_BANDS = 300, 24, 20
_LEAST_LINES = 14  # A band has at least this many lines, so that its name has room.
_OTHER = "other pools"


class HeatMapNode(NamedTuple):
    """A node to be shown. Nodes sort by pool, then zone, then code."""

    pool: str
    zone: str
    code: int
    name: str
    load: float  # This is its mean utilization.
    start: int
    end: int


class Layout(NamedTuple):
    """The plan of a heat map. Nodes are averaged into rows, and a row takes one line or more."""

    row_of: dict[int, int]  # This maps the code of each node to its row.
    lines: Ints  # This has the row that each line shows.
    bands: list[tuple[str, int]]  # Each has a name and a number of lines, from the top down.
    grouped: bool  # The bands are groups of nodes, and not single ones.


def lay_out(nodes: Sequence[HeatMapNode]) -> Layout:
    """Give each node a band of its own if there are few, and else one to each pool and zone."""
    if len(nodes) <= _MOST_NAMED:
        ordered = sorted(nodes)
        rows = {node.code: row for row, node in enumerate(ordered)}
        return Layout(
            rows, np.arange(len(rows)), [(label(node.name), 1) for node in ordered], False
        )
    groups = {name: places(group) for name, group in _groups(nodes).items()}
    total = sum(map(len, groups.values()))
    spare = _LINES - _LEAST_LINES * len(groups)
    row_of: dict[int, int] = {}
    lines: list[int] = []
    bands = []
    for name, group in groups.items():
        size = len(group)
        height = _LEAST_LINES + round(spare * size / total)
        first = lines[-1] + 1 if lines else 0
        row_count = min(size, height)
        # Full and empty nodes in one row would all look half full.
        for i, place in enumerate(sorted(group, key=lambda p: -fmean(node.load for node in p))):
            row_of |= {node.code: first + i * row_count // size for node in place}
        lines += [first + i * row_count // height for i in range(height)]
        bands.append((f"{label(name)} ({'up to ' * come_and_go(chain(*group))}{size:,})", height))
    return Layout(row_of, np.array(lines), bands, True)


def places(nodes: Sequence[HeatMapNode]) -> list[list[HeatMapNode]]:
    """Give each node the place of one that has gone, so there are as many as at the peak."""
    taken: list[list[HeatMapNode]] = []
    free_from: list[tuple[int, int]] = []
    for node in sorted(nodes, key=lambda node: node.start):
        if free_from and free_from[0][0] <= node.start:
            place = heapq.heappop(free_from)[1]
        else:
            place = len(taken)
            taken.append([])
        taken[place].append(node)
        heapq.heappush(free_from, (node.end, place))
    return taken


def come_and_go(nodes: Iterable[HeatMapNode]) -> bool:
    """Tell whether some of the nodes are there for only a part of the run."""
    return any(node.start or node.end != NEVER for node in nodes)


def _groups(nodes: Sequence[HeatMapNode]) -> dict[str, list[HeatMapNode]]:
    """Group nodes by pool and zone, or by pool alone, or by the largest pools, whichever fits."""
    nodes = sorted(nodes)
    names = [", ".join(filter(None, (node.pool, node.zone))) for node in nodes]
    if len(set(names)) > _MOST_BANDS:
        names = [node.pool for node in nodes]
    if len(sizes := Counter(names)) > _MOST_BANDS:
        largest = dict(sizes.most_common(_MOST_BANDS - 1))
        names = [name if name in largest else _OTHER for name in names]
    groups: dict[str, list[HeatMapNode]] = {}
    for name, node in sorted(zip(names, nodes, strict=True), key=lambda pair: pair[0] == _OTHER):
        groups.setdefault(name, []).append(node)
    return groups
