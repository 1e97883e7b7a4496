"""Whom a pod would have to evict, worked out for many nodes at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.pods_by_priority import PodsByPriority
from sim.cluster.state import Cluster
from sim.cluster.what_if import Entries, WhatIf
from sim.objects.kinds.policy import BudgetStatus, PodDisruptionBudget
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.scheduler.cycle import Cycle
from sim.scheduler.framework.shape_plugins import Refused
from sim.util.arrays import Ints, Mask
from sim.util.jit import kernel
from sim.util.memo import Memo

_NO_STATUS = BudgetStatus()


class Budgets:
    def __init__(self, cluster: Cluster) -> None:
        self._all = cluster.store.all(PodDisruptionBudget)
        self._index: SelectorIndex[str] = SelectorIndex()
        self._of = Memo(self._covering)
        for budget in self._all.values():
            self._changed(None, budget)
        cluster.store.watch([PodDisruptionBudget], self._changed)

    @property
    def exist(self) -> bool:
        return len(self._index) > 0

    def violations(self, owners: Ints, pods: NDArray[Any]) -> Mask:
        """Which pods break a budget, if each node's are evicted in turn."""
        violating = np.zeros(len(pods), np.bool_)
        spent: dict[tuple[int, str], int] = {}
        for entry, owner in enumerate(owners.tolist() if self.exist else ()):
            pod: Pod = pods[entry]
            for key in self._of[pod.shape]:
                status = self._all[key].status or _NO_STATUS
                if pod.name not in status.disrupted_pods:
                    spent[owner, key] = spent.get((owner, key), 0) + 1
                    violating[entry] |= spent[owner, key] > status.disruptions_allowed
        return violating

    def _covering(self, shape: Shape) -> list[str]:
        keys = self._index.candidates(shape) if shape.labels else []
        return [key for key in keys if self._all[key].pods.picks(shape, {})]

    def _changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if old and new and old.spec == new.spec:
            return
        self._of.clear()
        if old:
            self._index.discard(old.key)
        if new and new.spec.selector and not new.spec.selector.empty:
            self._index.add(new.key, new.pods)


@dataclass
class Candidates:
    rows: Ints
    # [candidate]: violations, top priority, sum of priorities, victims, and minus the earliest
    # start among the victims of top priority. The least wins, in that order.
    costs: Ints
    victim_rows: Ints
    victims: NDArray[Any]

    def joined(self, other: Candidates) -> Candidates:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Candidates(*(np.concatenate(pair) for pair in pairs))

    def first(self, count: int) -> Candidates:
        return Candidates(self.rows[:count], self.costs[:count], self.victim_rows, self.victims)

    def best(self) -> tuple[Ints, Ints]:
        """The rows, and a 1 for those that cost least."""
        least = self.costs[np.lexsort(self.costs.T[::-1])[0]]
        return self.rows, (self.costs == least).all(axis=1).astype(np.int64)

    def victims_on(self, row: int) -> list[Pod]:
        return list(self.victims[self.victim_rows == row])


class DryRun:
    """Take every lower pod off each node, then put back as many as the filters allow."""

    def __init__(self, cycle: Cycle, rows: Ints, budgets: Budgets) -> None:
        cluster = cycle.plan.cluster
        ranking = cluster.part(PodsByPriority)
        self._cycle, self._rows, self._budgets = cycle, rows, budgets
        self._size = len(cluster.names)
        self._owners, places = ranking.below(cycle.pod.priority, rows)
        cells = rows[self._owners], places
        self._priority, self._started = ranking.priority[cells], ranking.started[cells]
        pods = np.fromiter(ranking.pods_at(cells[0].tolist(), places.tolist()), object)
        self._entries = entries = Entries(cells[0], pods, ranking.requests[cells])
        self._signs = np.full(len(places), -1, np.int64)
        if cycle.ahead:
            entries = entries.joined(cycle.ahead.entries)
        self._what_if = WhatIf(cluster.requested, entries, self._signs)

    def run(self, refused: list[Refused]) -> Candidates:
        entries, signs = self._entries, self._signs
        alive = self._passing(self._rows, refused)[entries.rows]
        violating = self._budgets.violations(self._owners, entries.pods)
        turns = _turns(self._owners, violating, alive)
        for turn in range(turns.max(initial=-1) + 1):
            back = np.flatnonzero(turns == turn)
            rows = entries.rows[back]
            signs[back] = 0
            signs[back[~self._passing(rows, [])[rows]]] = -1
        victims = alive & (signs < 0)
        costs = _costs(
            len(self._rows), self._owners, victims, violating, self._priority, self._started
        )
        found = costs[:, 3] > 0
        return Candidates(
            self._rows[found], costs[found], entries.rows[victims], entries.pods[victims]
        )

    def _passing(self, rows: Ints, refused: list[Refused]) -> Mask:
        cycle, signs = self._cycle, self._signs
        if cycle.ahead:
            with_them = np.concatenate([signs, cycle.ahead.signs])
            rows = cycle.filter(rows, self._what_if.with_signs(with_them), refused)
            signs = np.concatenate([signs, np.zeros_like(cycle.ahead.signs)])
        passing = np.zeros(self._size, np.bool_)
        passing[cycle.filter(rows, self._what_if.with_signs(signs), refused)] = True
        return passing


@kernel
def _turns(owners: Ints, violating: Mask, alive: Mask) -> Ints:
    """When each pod is put back on its node: violating ones first, each sort by importance."""
    turns = np.full(len(owners), -1, np.int64)
    taken = np.zeros(owners[-1] + 1, np.int64)
    for sort in (True, False):
        for entry in range(len(owners)):
            if alive[entry] and violating[entry] == sort:
                turns[entry] = taken[owners[entry]]
                taken[owners[entry]] += 1
    return turns


@kernel
def _costs(
    count: int, owners: Ints, victims: Mask, violating: Mask, priority: Ints, started: Ints
) -> Ints:
    costs = np.zeros((count, 5), np.int64)
    for entry in range(len(owners)):
        if victims[entry]:
            owner = owners[entry]
            if not costs[owner, 3]:  # entries come by importance, so this is the top one
                costs[owner, 1], costs[owner, 4] = priority[entry], -started[entry]
            costs[owner, 0] += violating[entry]
            costs[owner, 2] += priority[entry] + 2**31
            costs[owner, 3] += 1
    return costs
