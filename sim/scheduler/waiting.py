"""The unschedulable pods, grouped by shape, and which of them is worth another try."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.ranking import Ranking
from sim.cluster.state import Cluster, padded
from sim.engine.jit import kernel
from sim.engine.ledger import SCHEDULING, Cause
from sim.objects.node_columns import Ints, Mask
from sim.objects.pod import Pod
from sim.scheduler.far_sighted import FarSighted
from sim.scheduler.guard import SORT_KEY_LENGTH
from sim.scheduler.interface import Reads
from sim.scheduler.plan import Sieve
from sim.scheduler.profile import Member

Entry = tuple[tuple[float, ...], int, Pod]  # sort key, ticket, pod
NO_POWER = -(2**40)

# The columns of a group.
_WOKEN, _SEEN, _SIEVE, _POWER, _BACKOFF, _NEEDS = range(6)
_NEVER_BY_OPENINGS = 2**62
_FEW_OPENINGS = 16


@dataclass(eq=False, slots=True)
class Group:
    """Pods of which one's refusal holds for all. Only the first is ever tried again."""

    key: Hashable
    slot: int
    pods: list[Entry] = field(default_factory=list)  # a heap, with stale entries below the top
    refusers: list[tuple[Member, Any]] = field(default_factory=list)  # with their states
    sieve: Sieve | None = None
    cause: Cause = SCHEDULING
    message: str = ""
    tried_at: int = 0

    @property
    def local(self) -> bool:
        """Whether only a change on some node can make that same node feasible."""
        return all(member.reads <= Reads.NODE_PODS for member, _ in self.refusers)


class WaitingPool:
    """An opening is a node that lost a pod or changed. It wakes the groups that would fit there."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.groups: dict[Hashable, Group] = {}
        self.far_sighted = FarSighted()
        self.worth_a_look = False
        self._by_slot: list[Group] = []
        self._cells: Ints = np.zeros((0, _NEEDS), np.int64)
        self._order: NDArray[np.float64] = np.zeros((0, SORT_KEY_LENGTH + 1))
        self._sieves: dict[Sieve, list[int]] = {}  # its number, and how many groups have it
        self._spare_numbers: list[int] = []
        self._top_power = NO_POWER
        self._tick = 0
        self._openings: dict[int, int] = {}  # row: tick
        self._tidy_at = _FEW_OPENINGS
        self._opening_arrays: tuple[Ints, Ints, Mask] | None = None

    def group(self, key: Hashable) -> Group:
        if key not in self.groups:
            slot = len(self._by_slot)
            if slot == len(self._cells):
                self._cells = padded(self._cells, 2 * slot + 16)
                self._order = padded(self._order, 2 * slot + 16)
            self._by_slot.append(self.groups.setdefault(key, Group(key, slot)))
        return self.groups[key]

    def put_to_sleep(
        self, group: Group, sieve: Sieve, needs: list[tuple[int, int]], power: int
    ) -> None:
        """The group has just failed on every node. It can preempt pods below its `power`."""
        width = _NEEDS + self._cluster.requested.shape[1]
        if self._cells.shape[1] < width:
            self._cells = padded(self._cells, 0, width)
        if sieve is not group.sieve:
            self._release_sieve(group)
            self._hold_sieve(group, sieve)
        cells = self._cells[group.slot]
        near = any(member.reads <= Reads.NODE_PODS for member, _ in group.refusers)
        seen = self._tick if near or not group.refusers else _NEVER_BY_OPENINGS
        cells[:_BACKOFF] = (0, seen, self._sieves[sieve][0], power)
        cells[_NEEDS:] = 0
        for column, amount in needs:
            cells[_NEEDS + column] = amount
        self._top_power = max(self._top_power, power)
        (self.far_sighted.discard if group.local else self.far_sighted.add)(group)

    def sound_asleep(self, group: Group) -> bool:
        """Whether nothing has happened since its last try that could make a difference."""
        cells = self._cells[group.slot]
        untouched = not self._openings or cells[_SEEN] == self._tick
        return untouched and not cells[_WOKEN] and group not in self.far_sighted.groups

    def set_head(self, group: Group, backoff_until: int) -> None:
        key, ticket, _ = group.pods[0]
        self._order[group.slot] = (*key, ticket)
        self._cells[group.slot, _BACKOFF] = backoff_until

    def drop(self, group: Group) -> None:
        del self.groups[group.key]
        self.far_sighted.discard(group)
        self._release_sieve(group)
        last = self._by_slot.pop()
        if last is not group:
            self._cells[group.slot] = self._cells[last.slot]
            self._order[group.slot] = self._order[last.slot]
            self._by_slot[group.slot], last.slot = last, group.slot
        if not self.groups:
            self._rest()

    def wake(self, group: Group) -> None:
        self.far_sighted.discard(group)
        self._cells[group.slot, _WOKEN] = 1
        self.worth_a_look = True

    def open(self, row: int) -> None:
        self._tick += 1
        self._openings[row] = self._tick
        self._opening_arrays = None
        self.worth_a_look = True

    def first_awake(self, now: int) -> tuple[Group, bool] | None:
        """The group to try next, and whether its first pod is still backing off."""
        cluster, ranking = self._cluster, self._cluster.part(Ranking)
        if self._opening_arrays is None:
            self._opening_arrays = self._arrays()
        preempting = bool(self._openings) and self._top_power > cluster.lowest_priority
        if preempting:
            ranking.refresh()
        count = len(self._by_slot)
        slot = _first_awake(
            self._cells[:count], self._order, now, self._tick, *self._opening_arrays,
            cluster.allocatable, cluster.requested,
            preempting, ranking.count, ranking.priority, ranking.requests,
        )  # fmt: skip
        if slot < 0:
            self._rest()
            return None
        return self._by_slot[slot], self._cells.item(slot, _BACKOFF) > now

    def _arrays(self) -> tuple[Ints, Ints, Mask]:
        if len(self._openings) > self._tidy_at:
            self._forget_seen_openings()
        rows = np.array(list(self._openings), np.int64)
        passes = np.zeros((len(self._sieves) + len(self._spare_numbers), len(rows)), np.bool_)
        for sieve, (number, _) in self._sieves.items():
            passes[number] = sieve.may_pass(rows)
        return rows, np.array(list(self._openings.values()), np.int64), passes

    def _forget_seen_openings(self) -> None:
        """Under steady load the pool never rests, and every node would stay on the list."""
        cells = self._cells[: len(self._by_slot)]
        seen = cells[cells[:, _WOKEN] == 0, _SEEN].min(initial=self._tick)
        self._openings = {row: tick for row, tick in self._openings.items() if tick > seen}
        self._tidy_at = 2 * len(self._openings) + _FEW_OPENINGS

    def _rest(self) -> None:
        self._openings.clear()
        self._opening_arrays = None
        self.worth_a_look = False

    def _hold_sieve(self, group: Group, sieve: Sieve) -> None:
        if sieve not in self._sieves:
            number = self._spare_numbers.pop() if self._spare_numbers else len(self._sieves)
            self._sieves[sieve] = [number, 0]
            self._opening_arrays = None
        self._sieves[sieve][1] += 1
        group.sieve = sieve

    def _release_sieve(self, group: Group) -> None:
        if group.sieve is not None:
            self._sieves[group.sieve][1] -= 1
            if not self._sieves[group.sieve][1]:
                self._spare_numbers.append(self._sieves.pop(group.sieve)[0])


@kernel
def _first_awake(
    cells: Ints, order: NDArray[np.float64], now: int, tick: int,
    rows: Ints, ticks: Ints, passes: Mask,
    allocatable: Ints, requested: Ints,
    preempting: bool, count: Ints, priority: Ints, requests: Ints,
) -> int:  # fmt: skip
    """Those past their backoff go first, in queue order; the others by the end of their backoff."""
    best, best_backoff = -1, 0
    for slot in range(len(cells)):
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
        for opening in range(len(rows)):
            if awake:
                break
            if ticks[opening] <= cells[slot, _SEEN] or not passes[cells[slot, _SIEVE], opening]:
                continue
            row, awake = rows[opening], True
            for column in range(cells.shape[1] - _NEEDS):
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
    return best
