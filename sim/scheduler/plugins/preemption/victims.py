"""The pods that a preemptor would have to evict are worked out for many nodes at once."""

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
    """`Budgets` is an index of the cluster's PodDisruptionBudgets, by the pods that they cover."""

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

    def violations(self, node_of: Ints, pods: NDArray[Any]) -> Mask:
        """Flag the pods whose eviction breaks a budget, if each node's pods are evicted in turn."""
        violating = np.zeros(len(pods), np.bool_)
        if not self.exist:
            return violating
        spent: dict[tuple[int, str], int] = {}
        for entry, node in enumerate(node_of.tolist()):
            pod: Pod = pods[entry]
            for key in self._of[pod.shape]:
                status = self._all[key].status or _NO_STATUS
                if pod.name not in status.disrupted_pods:
                    spent[node, key] = spent.get((node, key), 0) + 1
                    violating[entry] |= spent[node, key] > status.disruptions_allowed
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
    """The nodes on which preemption would work, with their costs and their victims."""

    rows: Ints
    # A candidate's costs are violations, top priority, sum of priorities, victims, and minus the
    # earliest start among the victims of top priority. The least wins, in that order.
    costs: Ints
    victim_rows: Ints
    victims: NDArray[Any]

    def joined(self, other: Candidates) -> Candidates:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Candidates(*(np.concatenate(pair) for pair in pairs))

    def first(self, count: int) -> Candidates:
        return Candidates(self.rows[:count], self.costs[:count], self.victim_rows, self.victims)

    def best(self) -> tuple[Ints, Ints]:
        """Return the rows, and beside them a 1 for each that costs least and a 0 for the others."""
        least = self.costs[np.lexsort(self.costs.T[::-1])[0]]
        return self.rows, (self.costs == least).all(axis=1).astype(np.int64)

    def victims_on(self, row: int) -> list[Pod]:
        return list(self.victims[self.victim_rows == row])


class VictimSearch:
    """A search that takes all lower pods off each node, and puts back those that still fit."""

    def __init__(self, cycle: Cycle, rows: Ints, budgets: Budgets) -> None:
        cluster = cycle.plugins.cluster
        by_priority = cluster.part(PodsByPriority)
        self._cycle, self._rows, self._budgets = cycle, rows, budgets
        self._size = len(cluster.names)
        self._node_of, places = by_priority.below(cycle.pod.priority, rows)
        cells = rows[self._node_of], places
        self._priority, self._started = by_priority.priority[cells], by_priority.started[cells]
        pods = np.fromiter(by_priority.pods_at(cells[0].tolist(), places.tolist()), object)
        self._entries = entries = Entries(cells[0], pods, by_priority.requests[cells])
        self._signs = np.full(len(places), -1, np.int64)
        if cycle.nominated_pods:
            entries = entries.joined(cycle.nominated_pods.entries)
        self._what_if = WhatIf(cluster.requested, entries, self._signs)

    def run(self, refused: list[Refused]) -> Candidates:
        """Return the candidates. Add to `refused` the nodes that fail even with the pods gone."""
        entries, signs = self._entries, self._signs
        feasible = self._passing(self._rows, refused)[entries.rows]
        violating = self._budgets.violations(self._node_of, entries.pods)
        turns = _turns(self._node_of, violating, feasible)
        for turn in range(turns.max(initial=-1) + 1):
            back = np.flatnonzero(turns == turn)
            rows = entries.rows[back]
            signs[back] = 0
            signs[back[~self._passing(rows, [])[rows]]] = -1
        victims = feasible & (signs < 0)
        costs = _costs(
            len(self._rows), self._node_of, victims, violating, self._priority, self._started
        )
        has_victims = costs[:, 3] > 0
        return Candidates(
            self._rows[has_victims],
            costs[has_victims],
            entries.rows[victims],
            entries.pods[victims],
        )

    def _passing(self, rows: Ints, refused: list[Refused]) -> Mask:
        cycle, signs = self._cycle, self._signs
        if cycle.nominated_pods:
            with_them = np.concatenate([signs, cycle.nominated_pods.signs])
            rows = cycle.filter(rows, self._what_if.with_signs(with_them), refused)
            signs = np.concatenate([signs, np.zeros_like(cycle.nominated_pods.signs)])
        passing = np.zeros(self._size, np.bool_)
        passing[cycle.filter(rows, self._what_if.with_signs(signs), refused)] = True
        return passing


@kernel
def _turns(node_of: Ints, violating: Mask, feasible: Mask) -> Ints:
    """Number the turns in which each node's pods are put back.

    Those that would violate a budget come first, and within each kind the most important.
    """
    turns = np.full(len(node_of), -1, np.int64)
    taken = np.zeros(node_of[-1] + 1, np.int64)
    for violators in (True, False):
        for entry in range(len(node_of)):
            if feasible[entry] and violating[entry] == violators:
                turns[entry] = taken[node_of[entry]]
                taken[node_of[entry]] += 1
    return turns


@kernel
def _costs(
    count: int, node_of: Ints, victims: Mask, violating: Mask, priority: Ints, started: Ints
) -> Ints:
    costs = np.zeros((count, 5), np.int64)
    for entry in range(len(node_of)):
        if victims[entry]:
            node = node_of[entry]
            if not costs[node, 3]:  # Entries come by importance, so this is the top one.
                costs[node, 1], costs[node, 4] = priority[entry], -started[entry]
            costs[node, 0] += violating[entry]
            costs[node, 2] += priority[entry] + 2**31
            costs[node, 3] += 1
    return costs
