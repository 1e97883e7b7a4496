"""Measures a placement's skew across member clusters, over time.

It is the most minus the fewest units among the domains of a label, or among the members.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from sim.engine.ledger import NONE, Ledger
from sim.objects.decoding import Labels
from sim.objects.kinds.node_columns import Column
from sim.results.facts import ClusterSkews
from sim.results.metrics.steps import changes
from sim.util.arrays import Ints, Mask

BY_CLUSTER = "cluster"
_MOST_CELLS = 2**20  # This bounds the placements times members that are measured at once.
_NOTHING = np.zeros(0, np.int64)


def measure_cluster_skew(ledger: Ledger) -> tuple[list[str], ClusterSkews]:
    """Return the keys by which skew is measured, and each placement's skew by each of them.

    A domain counts while it has an eligible member, or a member that has some of the placement.
    """
    shares, eligibility = ledger.shares.columns(), ledger.eligibility.columns()
    if not len(ledger.shares):
        return [], ClusterSkews(*[_NOTHING] * 4)
    replay, relabelled = _Replay(ledger), defaultdict(list)
    for change in ledger.member_changes:
        relabelled[change.time].append(change)
    for time in sorted(
        {*np.unique(shares["time"]).tolist(), *eligibility["time"].tolist(), *relabelled}
    ):
        domains_changed = [
            replay.set_labels(each.member, each.labels) for each in relabelled.get(time, ())
        ]
        due = {
            *replay.set_shares(*_rows_at(shares, time)),
            *replay.set_eligible(*_rows_at(eligibility, time)),
        }
        if any(domains_changed):
            due.update(replay.shares)
        replay.measure(time, sorted(due))
    replay.flush()
    # The four rows of this array are the placement, key, time and skew.
    rows = np.hstack(replay.measurements)
    rows = rows[:, np.lexsort(rows[2::-1])]
    return replay.keys, ClusterSkews(*rows[:, changes(rows[0], rows[1], rows[3])])


def _rows_at(table: dict[str, Ints], time: int) -> list[Ints]:
    """Return the rows of one instant, as all columns but that of time."""
    first, stop = np.searchsorted(table["time"], [time, time + 1])
    return [column[first:stop] for name, column in table.items() if name != "time"]


def _distinguishing_keys(ledger: Ledger) -> list[str]:
    """List the members' label keys, but not those with one value or that repeat their names."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    beyond_names = set()
    names = list(ledger.members)
    for change in ledger.member_changes:
        for key, value in (change.labels or {}).items():
            values[key].add(value)
            if value != names[change.member]:
                beyond_names.add(key)
    return sorted(key for key in beyond_names if len(values[key]) > 1)


class _Replay:
    """The members and placements at one instant, brought up to date as the ledger is replayed."""

    def __init__(self, ledger: Ledger) -> None:
        self.keys = [
            BY_CLUSTER,
            *(key for key in _distinguishing_keys(ledger) if key != BY_CLUSTER),
        ]
        # For each placement, these are the members that have some of it, and their units.
        self.shares: dict[int, tuple[Ints, Ints]] = {}
        self.measurements: list[Ints] = []
        self._member_count = len(ledger.members)
        self._labels = [Labels()] * self._member_count  # A member that left keeps its last.
        self._present: Mask = np.zeros(self._member_count, np.bool_)
        self._member_sets = [
            np.array([ledger.members[name] for name in each if name in ledger.members], np.int64)
            for each in ledger.member_sets
        ]
        self._eligible: dict[int, int] = {}  # This has the member set of each restricted placement.
        self._domains: list[tuple[Ints, Ints]] = []
        # Each has a time, a placement, its shares and its member set, and is yet to be measured.
        self._batch: list[tuple[int, int, tuple[Ints, Ints] | None, int]] = []

    def set_shares(self, placement: Ints, member: Ints, units: Ints) -> list[int]:
        """Take in what members now have of placements, and return the placements concerned."""
        order = np.argsort(placement, kind="stable")
        touched, first = np.unique(placement[order], return_index=True)
        for code, rows in zip(touched.tolist(), np.split(order, first[1:]), strict=False):
            by_member = np.zeros(self._member_count, np.int64)
            before = self.shares.pop(code, (_NOTHING, _NOTHING))
            by_member[before[0]] = before[1]
            by_member[member[rows]] = units[rows]
            if len(members := np.flatnonzero(by_member)):
                self.shares[code] = (members, by_member[members])
        return list(map(int, touched))

    def set_eligible(self, placement: Ints, members: Ints) -> list[int]:
        """Take in the eligible members of placements, and return the placements concerned.

        Where every member is eligible, so is one that joins later.
        """
        for code, member_set in zip(placement.tolist(), members.tolist(), strict=True):
            self._eligible[code] = member_set
            if (
                member_set == NONE
                or self._present[self._member_sets[member_set]].sum() == self._present.sum()
            ):
                del self._eligible[code]
        return list(map(int, placement))

    def set_labels(self, member: int, labels: Labels | None) -> bool:
        """Take in a member's labels, or None if it left. Return whether any domain changed."""
        self.flush()
        before = (self._present[member], self._labels[member])
        self._present[member] = labels is not None
        if labels is not None:
            self._labels[member] = Labels({k: labels[k] for k in self.keys[1:] if k in labels})
        if changed := before != (self._present[member], self._labels[member]):
            self._domains = []
        return changed

    def measure(self, time: int, placements: list[int]) -> None:
        """Have the present skew of these placements measured, by the next `flush`."""
        for code in placements:
            self._batch.append((time, code, self.shares.get(code), self._eligible.get(code, NONE)))
            if len(self._batch) * self._member_count >= _MOST_CELLS:
                self.flush()

    def _domains_of(self, key: str) -> tuple[Ints, Ints]:
        """Return the members that have a label, sorted by value, and where each value starts."""
        if key == BY_CLUSTER:
            return np.arange(self._member_count), np.arange(self._member_count)
        column = Column(each.get(key) for each in self._labels)
        order = np.flatnonzero(~column.among([None]))
        order = order[np.argsort(column.codes[order], kind="stable")]
        return order, np.flatnonzero(changes(column.codes[order]))

    def flush(self) -> None:
        """Add the skews of the batch, by every key, to `measurements`."""
        if not self._batch:
            return
        (times, placements, shares, member_sets), self._batch = zip(*self._batch, strict=True), []
        self._domains = self._domains or [self._domains_of(key) for key in self.keys]
        units = np.zeros((len(placements), self._member_count), np.int64)
        included = np.ones(units.shape, np.bool_)
        for row, (held, member_set) in enumerate(zip(shares, member_sets, strict=True)):
            if held:
                units[row, held[0]] = held[1]
            if member_set != NONE:
                included[row] = False
                included[row, self._member_sets[member_set]] = True
        included = included & self._present | (units > 0)
        for key, (order, first) in enumerate(self._domains):
            skew = np.full(len(placements), NONE)
            if len(order):
                sums = np.add.reduceat(units[:, order], first, axis=1)
                domain_included = np.logical_or.reduceat(included[:, order], first, axis=1)
                most = sums.max(axis=1)
                skew = np.where(
                    most, most - np.where(domain_included, sums, most[:, None]).min(axis=1), NONE
                )
            self.measurements.append(np.array(np.broadcast_arrays(placements, key, times, skew)))
