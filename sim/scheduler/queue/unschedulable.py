"""The unschedulable pods, grouped by shape, and which of them is worth another try."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.pods_by_priority import PodsByPriority
from sim.cluster.state import Cluster, padded
from sim.engine.causes import SCHEDULING, Cause
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.guard import SORT_KEY_LENGTH
from sim.scheduler.framework.interface import Reads
from sim.scheduler.framework.profile import PluginHandle
from sim.scheduler.framework.shape_plugins import CandidateNodes
from sim.scheduler.queue.hint_index import QueueingHintIndex
from sim.util.arrays import Ints
from sim.util.jit import flags_at, lean_kernel

Entry = tuple[tuple[float, ...], int, Pod]  # sort key, ticket, pod
NO_POWER = -(2**40)

# The columns of a group.
_BACKOFF, _WOKEN, _SEEN, _POWER, _SIEVE = range(5)
_NEEDS = _SIEVE + 3  # after `Sieve.summary`
_NEVER_BY_OPENINGS = 2**62
_FEW_OPENINGS = 64


@dataclass(eq=False, slots=True)
class Group:
    """Pods of which one's refusal holds for all. Only the first is ever tried again."""

    key: Hashable
    slot: int
    pods: list[Entry] = field(default_factory=list)  # a heap, with stale entries below the top
    refusers: list[tuple[PluginHandle, Any]] = field(default_factory=list)  # with their states
    sieve: CandidateNodes | None = None
    cause: Cause = SCHEDULING
    message: str = ""
    tried_at: int = 0

    @property
    def local(self) -> bool:
        """Whether only a change on some node can make that same node feasible."""
        return all(member.reads <= Reads.NODE_PODS for member, _ in self.refusers)


class UnschedulablePods:
    """An opening is a node that lost a pod or changed. It wakes the groups that would fit there."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.groups: dict[Hashable, Group] = {}
        self.far_sighted = QueueingHintIndex()
        self.worth_a_look = False
        self._by_slot: list[Group] = []
        self._cells: Ints = np.zeros((0, _NEEDS), np.int64)
        self._order: NDArray[np.float64] = np.zeros((0, SORT_KEY_LENGTH + 1))
        self._top_power = NO_POWER
        self._tick = 0
        self._openings: Ints = np.zeros((_FEW_OPENINGS, 2), np.int64)  # row and tick, by tick
        self._opened = 0  # how many of those count
        self._ranking = cluster.part(PodsByPriority)

    def group(self, key: Hashable) -> Group:
        if key not in self.groups:
            slot = len(self._by_slot)
            if slot == len(self._cells):
                self._cells = padded(self._cells, 2 * slot + 16)
                self._order = padded(self._order, 2 * slot + 16)
            self._by_slot.append(self.groups.setdefault(key, Group(key, slot)))
        return self.groups[key]

    def put_to_sleep(
        self, group: Group, sieve: CandidateNodes, needs: list[tuple[int, int]], power: int
    ) -> None:
        """The group has just failed on every node. It can preempt pods below its `power`."""
        width = _NEEDS + self._cluster.requested.shape[1]
        if self._cells.shape[1] < width:
            self._cells = padded(self._cells, 0, width)
        group.sieve = sieve  # the kernel reads its array
        near = any(member.reads <= Reads.NODE_PODS for member, _ in group.refusers)
        seen = self._tick if near or not group.refusers else _NEVER_BY_OPENINGS
        amounts = [0] * (width - _NEEDS)
        for column, amount in needs:
            amounts[column] = amount
        self._cells[group.slot, _WOKEN:] = (0, seen, power, *sieve.summary, *amounts)
        self._top_power = max(self._top_power, power)
        (self.far_sighted.discard if group.local else self.far_sighted.add)(group)

    def sound_asleep(self, group: Group) -> bool:
        """Whether nothing has happened since its last try that could make a difference."""
        cells = self._cells[group.slot]
        untouched = not self._opened or cells[_SEEN] == self._tick
        return untouched and not cells[_WOKEN] and group not in self.far_sighted.groups

    def set_head(self, group: Group, backoff_until: int) -> None:
        key, sequence_number, _ = group.pods[0]
        self._order[group.slot] = (*key, sequence_number)
        self._cells[group.slot, _BACKOFF] = backoff_until

    def drop(self, group: Group) -> None:
        del self.groups[group.key]
        self.far_sighted.discard(group)
        last = self._by_slot.pop()
        if last is not group:
            self._cells[group.slot] = self._cells[last.slot]
            self._order[group.slot] = self._order[last.slot]
            self._by_slot[group.slot], last.slot = last, group.slot
        self._cells[len(self._by_slot)] = 0  # its sieve may be freed now
        if not self.groups:
            self._rest()

    def wake(self, group: Group) -> None:
        self.far_sighted.discard(group)
        self._cells[group.slot, _WOKEN] = 1
        self.worth_a_look = True

    def open(self, row: int) -> None:
        if self._opened == len(self._openings):
            self._forget_seen_openings()
        self._tick += 1
        self._openings[self._opened, 0], self._openings[self._opened, 1] = row, self._tick
        self._opened += 1
        self.worth_a_look = True

    def first_awake(self, now: int) -> tuple[Group, bool] | None:
        """The group to try next, and whether its first pod is still backing off."""
        cluster, ranking = self._cluster, self._ranking
        preempting = self._opened > 0 and self._top_power > cluster.lowest_priority
        if preempting:
            ranking.refresh()
        slot, backing_off = _first_awake(
            self._cells, len(self._by_slot), self._order, now, self._tick,
            self._openings, self._opened, cluster.node_epochs,
            cluster.allocatable, cluster.requested,
            preempting, ranking.count, ranking.priority, ranking.requests,
        )  # fmt: skip
        if slot < 0:
            self._rest()
            return None
        return self._by_slot[slot], backing_off

    def _forget_seen_openings(self) -> None:
        """Under steady load the pool never rests, and the list would grow for ever."""
        cells = self._cells[: len(self._by_slot)]
        seen = cells[cells[:, _WOKEN] == 0, _SEEN].min(initial=self._tick)
        latest = dict(self._openings[self._openings[:, 1] > seen].tolist())
        self._opened = len(latest)
        self._openings = np.zeros((2 * self._opened + _FEW_OPENINGS, 2), np.int64)
        if latest:
            self._openings[: self._opened] = sorted(latest.items(), key=itemgetter(1))

    def _rest(self) -> None:
        self._opened = 0
        self.worth_a_look = False


@lean_kernel
def _first_awake(
    cells: Ints, groups: int, order: NDArray[np.float64], now: int, tick: int,
    openings: Ints, opened: int, node_epochs: Ints, allocatable: Ints, requested: Ints,
    preempting: bool, count: Ints, priority: Ints, requests: Ints,
) -> tuple[int, bool]:  # fmt: skip
    """Those past their backoff go first, in queue order; the others by the end of their backoff."""
    best, best_backoff = -1, 0
    for slot in range(groups):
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
        awake = cells[slot, _WOKEN] != 0
        passes = flags_at(cells[slot, _SIEVE], cells[slot, _SIEVE + 1])
        epoch = cells[slot, _SIEVE + 2]
        for opening in range(opened - 1, -1, -1):
            if awake or openings[opening, 1] <= cells[slot, _SEEN]:
                break
            row = openings[opening, 0]
            awake = (row < len(passes) and passes[row]) or node_epochs[row] > epoch
            for column in range(cells.shape[1] - _NEEDS if awake else 0):
                need = cells[slot, _NEEDS + column]
                short = need - allocatable[row, column] + requested[row, column]
                if need and short > 0:
                    place = count[row] - 1 if preempting else -1
                    while place >= 0 and priority[row, place] < cells[slot, _POWER]:
                        short -= requests[row, place, column]
                        place -= 1
                    if short > 0:
                        awake = False
                        break
        if awake:
            best, best_backoff = slot, backoff
        else:
            cells[slot, _SEEN] = max(cells[slot, _SEEN], tick)
    return best, best_backoff > 0
