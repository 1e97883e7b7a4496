"""Unschedulable pods are tried again only when something has happened that could help them."""

from __future__ import annotations

from collections.abc import Hashable
from operator import itemgetter

import numpy as np

from sim.cluster.pods_by_priority import PodsByPriority
from sim.cluster.state import Cluster, padded
from sim.scheduler.framework.guard import SORT_KEY_LENGTH
from sim.scheduler.framework.interface import Reads
from sim.scheduler.framework.shape_plugins import CandidateNodes
from sim.scheduler.queue.equivalence_class import EquivalenceClass
from sim.scheduler.queue.hint_index import QueueingHintIndex
from sim.util.array_table import ArrayTable, flags_at
from sim.util.arrays import Floats, Ints
from sim.util.jit import lean_kernel

_NEVER_PREEMPTS = -(2**40)  # No pod has a priority below this.

# These are the columns of a class's row. _SEEN is the tick of the last freed node that is known
# not to help it. _CANDIDATES refers to a flag for each row that passed the node-only filters at
# _EPOCH, and _ROWS is how many flags there are. From _NEEDS on come the amounts that must be free.
_BACKOFF, _WOKEN, _SEEN, _PREEMPTS_BELOW, _CANDIDATES, _ROWS, _EPOCH, _NEEDS = range(8)
_IGNORES_FREED_NODES = 2**62
_SPARE_ROWS = 64


class UnschedulablePods:
    """The classes of unschedulable pods are kept here, in a table that one kernel searches.

    A class gets another try if it is activated, or if it would fit a *freed* node, which is one
    that has lost a pod or has changed. Each freeing has a serial number, its *tick*.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.classes: dict[Hashable, EquivalenceClass] = {}
        self.hint_index = QueueingHintIndex()
        self.has_candidates = False  # While this is False, no class needs another try.
        self._by_slot: list[EquivalenceClass] = []
        self._table = ArrayTable(np.zeros((0, _NEEDS), np.int64))
        self._order: Floats = np.zeros((0, SORT_KEY_LENGTH + 1))
        self._highest_preemptor = _NEVER_PREEMPTS
        self._tick = 0
        # The first `_freed_count` entries hold a freed node's row and its tick, oldest first.
        self._freed: Ints = np.zeros((_SPARE_ROWS, 2), np.int64)
        self._freed_count = 0
        self._by_priority = cluster.part(PodsByPriority)

    def class_for(self, key: Hashable) -> EquivalenceClass:
        if key not in self.classes:
            slot = len(self._by_slot)
            if slot == len(self._table.cells):
                self._table.cells = padded(self._table.cells, 2 * slot + 16)
                self._order = padded(self._order, 2 * slot + 16)
            self._by_slot.append(self.classes.setdefault(key, EquivalenceClass(key, slot)))
        return self.classes[key]

    def record_attempt(
        self,
        pod_class: EquivalenceClass,
        candidates: CandidateNodes,
        needs: list[tuple[int, int]],
        preempts_below: int | None,
    ) -> None:
        """Note that the class has just failed on every node, and what a node must offer it."""
        table, width = self._table, _NEEDS + self._cluster.requested.shape[1]
        if table.cells.shape[1] < width:
            table.cells = padded(table.cells, 0, width)
        local = any(handle.reads <= Reads.NODE_PODS for handle, _ in pod_class.refusers)
        seen = self._tick if local or not pod_class.refusers else _IGNORES_FREED_NODES
        below = _NEVER_PREEMPTS if preempts_below is None else preempts_below
        amounts = [0] * (width - _NEEDS)
        for column, amount in needs:
            amounts[column] = amount
        passes = candidates.passes
        cells = (0, seen, below, 0, len(passes), candidates.epoch, *amounts)
        table.cells[pod_class.slot, _WOKEN:] = cells
        table.refer(pod_class.slot, _CANDIDATES, passes)
        self._highest_preemptor = max(self._highest_preemptor, below)
        if pod_class.node_local:
            self.hint_index.discard(pod_class)
        else:
            self.hint_index.add(pod_class)

    def still_failing(self, key: Hashable) -> EquivalenceClass | None:
        """Return the class of this key, unless something since its last try could help it."""
        pod_class = self.classes.get(key)
        if pod_class is None or pod_class in self.hint_index.classes:
            return None
        cells = self._table.cells[pod_class.slot]
        if cells[_WOKEN] or (self._freed_count and cells[_SEEN] != self._tick):
            return None
        return pod_class

    def set_head(self, pod_class: EquivalenceClass, backoff_until: int) -> None:
        """Copy the sort key and the backoff of the class's first pod into the table."""
        key, sequence_number, _ = pod_class.pods[0]
        self._order[pod_class.slot] = (*key, sequence_number)
        self._table.cells[pod_class.slot, _BACKOFF] = backoff_until

    def drop(self, pod_class: EquivalenceClass) -> None:
        del self.classes[pod_class.key]
        self.hint_index.discard(pod_class)
        last = self._by_slot.pop()
        if last is pod_class:
            self._table.clear_row(pod_class.slot)
        else:
            self._table.move_row(last.slot, pod_class.slot)
            self._order[pod_class.slot] = self._order[last.slot]
            self._by_slot[pod_class.slot], last.slot = last, pod_class.slot
        if not self.classes:
            self._clear_candidates()

    def activate(self, pod_class: EquivalenceClass) -> None:
        self.hint_index.discard(pod_class)
        self._table.cells[pod_class.slot, _WOKEN] = 1
        self.has_candidates = True

    def node_freed(self, row: int) -> None:
        if self._freed_count == len(self._freed):
            self._forget_seen_nodes()
        self._tick += 1
        self._freed[self._freed_count, 0], self._freed[self._freed_count, 1] = row, self._tick
        self._freed_count += 1
        self.has_candidates = True

    def next_class(self, now: int) -> tuple[EquivalenceClass, bool] | None:
        """Return the class to try next, and whether its first pod is still backing off."""
        cluster, by_priority = self._cluster, self._by_priority
        preempting = self._freed_count > 0 and self._highest_preemptor > cluster.lowest_priority
        if preempting:
            by_priority.refresh()
        slot, backing_off = _next_class(
            self._table.cells, len(self._by_slot), self._order, now, self._tick,
            self._freed, self._freed_count, cluster.node_epochs,
            cluster.allocatable, cluster.requested,
            preempting, by_priority.count, by_priority.priority, by_priority.requests,
        )  # fmt: skip
        if slot < 0:
            self._clear_candidates()
            return None
        return self._by_slot[slot], backing_off

    def _forget_seen_nodes(self) -> None:
        """Drop the freed nodes that every class has seen, or steady load would pile them up."""
        cells = self._table.cells[: len(self._by_slot)]
        seen = cells[cells[:, _WOKEN] == 0, _SEEN].min(initial=self._tick)
        latest = dict(self._freed[self._freed[:, 1] > seen].tolist())
        self._freed_count = len(latest)
        self._freed = np.zeros((2 * self._freed_count + _SPARE_ROWS, 2), np.int64)
        if latest:
            self._freed[: self._freed_count] = sorted(latest.items(), key=itemgetter(1))

    def _clear_candidates(self) -> None:
        self._freed_count = 0
        self.has_candidates = False


@lean_kernel
def _next_class(
    cells: Ints, classes: int, order: Floats, now: int, tick: int,
    freed: Ints, freed_count: int, node_epochs: Ints, allocatable: Ints, requested: Ints,
    preempting: bool, count: Ints, priority: Ints, requests: Ints,
) -> tuple[int, bool]:  # fmt: skip
    """Return the slot of the first class that may fit, or -1, and whether it is backing off.

    Classes past their backoff go first, in queue order. The others go by the end of their
    backoff.
    """
    best, best_backoff = -1, 0
    for slot in range(classes):
        backoff = cells[slot, _BACKOFF] if cells[slot, _BACKOFF] > now else 0
        if best >= 0:
            earlier = backoff < best_backoff
            if backoff == best_backoff:
                for part in range(order.shape[1]):
                    if order[slot, part] != order[best, part]:
                        earlier = order[slot, part] < order[best, part]
                        break
            if not earlier:
                continue
        may_fit = cells[slot, _WOKEN] != 0
        passes = flags_at(cells[slot, _CANDIDATES], cells[slot, _ROWS])
        epoch = cells[slot, _EPOCH]
        for entry in range(freed_count - 1, -1, -1):
            if may_fit or freed[entry, 1] <= cells[slot, _SEEN]:
                break
            row = freed[entry, 0]
            may_fit = (row < len(passes) and passes[row]) or node_epochs[row] > epoch
            if not may_fit:
                continue
            for column in range(cells.shape[1] - _NEEDS):
                need = cells[slot, _NEEDS + column]
                short = need - allocatable[row, column] + requested[row, column]
                if need and short > 0:
                    place = count[row] - 1 if preempting else -1
                    while place >= 0 and priority[row, place] < cells[slot, _PREEMPTS_BELOW]:
                        short -= requests[row, place, column]
                        place -= 1
                    if short > 0:
                        may_fit = False
                        break
        if may_fit:
            best, best_backoff = slot, backoff
        else:
            cells[slot, _SEEN] = max(cells[slot, _SEEN], tick)
    return best, best_backoff > 0
