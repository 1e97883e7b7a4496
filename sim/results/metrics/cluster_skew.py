"""A placement's skew over time: the most minus the fewest units among the domains of a label."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby

import numpy as np

from sim.engine.ledger import NONE, Ledger
from sim.objects.decoding import Labels
from sim.objects.kinds.node_columns import Column
from sim.results.metrics.facts import ClusterSkews
from sim.results.metrics.steps import changes
from sim.util.arrays import Ints, Mask

BY_CLUSTER = "cluster"
_MOST_CELLS = 2**20  # of placements times members, at once
_NOTHING = np.zeros(0, np.int64)


def measure_cluster_skew(ledger: Ledger) -> tuple[list[str], ClusterSkews]:
    """A domain counts while it has an eligible member, or one that holds something."""
    shares, eligibility = ledger.shares.columns(), ledger.eligibility.columns()
    if not len(ledger.shares):
        return [], ClusterSkews(*[_NOTHING] * 4)
    sweep, relabelled = _Sweep(ledger), defaultdict(list)
    for change in ledger.member_changes:
        relabelled[change.time].append(change)
    for time in sorted(
        {*np.unique(shares["time"]).tolist(), *eligibility["time"].tolist(), *relabelled}
    ):
        moved = [sweep.label(each.member, each.labels) for each in relabelled.get(time, ())]
        due = {*sweep.give(*_at(shares, time)), *sweep.restrict(*_at(eligibility, time))}
        sweep.measure(time, sorted(due | sweep.held.keys() if any(moved) else due))
    rows = np.hstack(sweep.found)
    rows = rows[:, np.lexsort(rows[2::-1])]
    return sweep.keys, ClusterSkews(*rows[:, changes(rows[0], rows[1], rows[3])])


def _at(table: dict[str, Ints], time: int) -> list[Ints]:
    """The other columns of this instant's rows."""
    first, stop = np.searchsorted(table["time"], [time, time + 1])
    return [column[first:stop] for name, column in table.items() if name != "time"]


def _telling_keys(ledger: Ledger) -> list[str]:
    """A label that members share, or that only repeats their names, tells nothing more."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    other = set()
    names = list(ledger.members)
    for change in ledger.member_changes:
        for key, value in (change.labels or {}).items():
            values[key].add(value)
            if value != names[change.member]:
                other.add(key)
    return sorted(key for key in other if len(values[key]) > 1)


class _Sweep:
    def __init__(self, ledger: Ledger) -> None:
        self.keys = [BY_CLUSTER, *(key for key in _telling_keys(ledger) if key != BY_CLUSTER)]
        self.held: dict[int, tuple[Ints, Ints]] = {}  # members and units, by placement
        self.found: list[Ints] = []
        self._count = len(ledger.members)
        self._labels = [Labels()] * self._count  # one that has left keeps its last
        self._present: Mask = np.zeros(self._count, np.bool_)
        self._sets = [
            np.array([ledger.members[name] for name in each if name in ledger.members], np.int64)
            for each in ledger.member_sets
        ]
        self._eligible: dict[int, int] = {}
        self._domains: list[tuple[Ints, Ints]] = []

    def give(self, placement: Ints, member: Ints, units: Ints) -> list[int]:
        order = np.argsort(placement, kind="stable")
        touched, first = np.unique(placement[order], return_index=True)
        for code, rows in zip(touched.tolist(), np.split(order, first[1:]), strict=False):
            own = np.zeros(self._count, np.int64)
            before = self.held.pop(code, (_NOTHING, _NOTHING))
            own[before[0]] = before[1]
            own[member[rows]] = units[rows]
            if len(members := np.flatnonzero(own)):
                self.held[code] = (members, own[members])
        return list(map(int, touched))

    def restrict(self, placement: Ints, members: Ints) -> list[int]:
        """Where every member is eligible, so is one that joins later."""
        for code, own in zip(placement.tolist(), members.tolist(), strict=True):
            self._eligible[code] = own
            if own == NONE or self._present[self._sets[own]].sum() == self._present.sum():
                del self._eligible[code]
        return list(map(int, placement))

    def label(self, member: int, labels: Labels | None) -> bool:
        """Return whether that changes any domain."""
        before = (self._present[member], self._labels[member])
        self._present[member] = labels is not None
        if labels is not None:
            self._labels[member] = Labels({k: labels[k] for k in self.keys[1:] if k in labels})
        if moved := before != (self._present[member], self._labels[member]):
            self._domains = []
        return moved

    def measure(self, time: int, placements: list[int]) -> None:
        self._domains = self._domains or [self._grouped(key) for key in self.keys]
        size = max(1, _MOST_CELLS // self._count)
        for _, part in groupby(enumerate(placements), lambda pair: pair[0] // size):
            self._measure(time, [code for _, code in part])

    def _grouped(self, key: str) -> tuple[Ints, Ints]:
        """The members that have the label in order of its value, and where each value starts."""
        if key == BY_CLUSTER:
            return np.arange(self._count), np.arange(self._count)
        column = Column(each.get(key) for each in self._labels)
        order = np.flatnonzero(~column.among([None]))
        order = order[np.argsort(column.codes[order], kind="stable")]
        return order, np.flatnonzero(changes(column.codes[order]))

    def _measure(self, time: int, placements: list[int]) -> None:
        units = np.zeros((len(placements), self._count), np.int64)
        counts = np.ones(units.shape, np.bool_)
        for row, code in enumerate(placements):
            if code in self.held:
                units[row, self.held[code][0]] = self.held[code][1]
            if code in self._eligible:
                counts[row] = False
                counts[row, self._sets[self._eligible[code]]] = True
        counts = counts & self._present | (units > 0)
        for key, (order, first) in enumerate(self._domains):
            skew = np.full(len(placements), NONE)
            if len(order):
                sums = np.add.reduceat(units[:, order], first, axis=1)
                there = np.logical_or.reduceat(counts[:, order], first, axis=1)
                most = sums.max(axis=1)
                skew = np.where(most, most - np.where(there, sums, most[:, None]).min(axis=1), NONE)
            self.found.append(np.array(np.broadcast_arrays(placements, key, time, skew)))
