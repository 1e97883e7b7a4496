"""The placing of all the pod sets of one workload."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from sim.objects.pods.shape import Shape
from sim.tiers.kueue.api.topology_request import TopologyRequest
from sim.tiers.kueue.topology.demand import Demand
from sim.tiers.kueue.topology.placement import GroupPlacement, Placement
from sim.tiers.kueue.topology.places import Places, WorkloadPlaces
from sim.tiers.kueue.topology.room import Room
from sim.util.arrays import Ints

# It has a pod set's flavor, index, shape, count and request.
Asked = tuple[str, int, Shape, int, TopologyRequest]
_MOST_PLANS = 1024


class Plan:
    """A workload's demands, which can be tried on the room again and again. It changes nothing.

    They are placed in order, each on what the earlier ones left.
    """

    def __init__(self, room: Room, demands: Sequence[Demand]) -> None:
        self.room, self._demands = room, {each.pod_set: each for each in demands}
        groups: dict[object, list[Demand]] = {}
        for each in demands:
            groups.setdefault(each.request.group or each, []).append(each)
        # A step is one pod set, or workers followed by their leader.
        self._steps = [sorted(each, key=lambda d: -d.count) for each in groups.values()]
        self._only = demands[0] if len(demands) == 1 else None
        self._when_empty: tuple[int, WorkloadPlaces | None] = -1, None

    @classmethod
    def of(cls, room: Room, asked: tuple[Asked, ...]) -> Plan:
        """Return a plan that holds until a node changes or another pod comes or goes."""
        room.refresh()
        if not isinstance(plan := room.plans.get(asked), Plan):
            if len(room.plans) >= _MOST_PLANS:
                room.plans.clear()
            plan = room.plans[asked] = cls(room, [room.demand(*each) for each in asked])
        return plan

    def fits(self, when_empty: bool = False) -> bool:
        """Return whether it would get places, which for one pod set takes no choosing."""
        used = self.room.unused if when_empty else self.room.used
        if only := self._only:
            return only.count_room(used) >= only.slices
        return not self._place(used)[1]

    def may_fit_without(self, workloads: Iterable[WorkloadPlaces]) -> bool:
        """Return False only if it cannot fit, whichever of these places are given back."""
        if not (only := self._only):  # More room can mislead the choice for several pod sets.
            return True
        used = self.room.used.copy()
        for places in workloads:
            for each in places:
                each.charge(used, -1)
        return only.count_room(used) >= only.slices

    def places(self) -> WorkloadPlaces | None:
        """Return the places that the workload would get now, or None if it does not fit."""
        places, failed = self._place(self.room.used)
        return None if failed else places

    def places_when_empty(self) -> WorkloadPlaces | None:
        """Return the places that it would get if no other job had any."""
        if self._when_empty[0] != self.room.version:
            places, failed = self._place(self.room.unused)
            self._when_empty = self.room.version, None if failed else places
        return self._when_empty[1]

    def first_misfit(self, when_empty: bool) -> Sequence[Demand]:
        """Return the pod set or the group that does not fit, with its room counted."""
        return self._place(self.room.unused if when_empty else self.room.used)[1]

    def still_free(self, places: WorkloadPlaces) -> bool:
        """Return whether places that this plan gave still have room."""
        used, free = self.room.used, True
        for each in places:
            free = free and each.fit(self._demands[each.pod_set], used)
            each.charge(used, 1)
        self.room.add(places, -1)
        return free

    def _place(self, used: Ints) -> tuple[list[Places], Sequence[Demand]]:
        """Return the places of the steps before the first that fails, and that step, if any."""
        places: list[Places] = []
        failed: Sequence[Demand] = ()
        for step in self._steps:
            first, *leader = step
            found = (
                self._place_group(first, leader[0], used)
                if leader
                else self._place_set(first, used)
            )
            if not found:
                failed = step
                break
            for each in found:
                each.charge(used, 1)
            places += found
        for each in places:
            each.charge(used, -1)
        return places, failed

    def _place_set(self, demand: Demand, used: Ints) -> list[Places]:
        if demand.count_room(used) < demand.slices:
            return []
        shares = Placement(demand).choose() if demand.slices else {}
        return [] if shares is None else [self._places(demand, shares)]

    def _place_group(self, workers: Demand, leader: Demand, used: Ints) -> list[Places]:
        domains, first = workers.domains, workers.domains.leaves.start
        leader.open = workers.open  # Kueue reads only the workers' selectors and tolerations.
        leader.count_room(used)
        able = np.flatnonzero(leader.room[0, first:])
        with_leaders, (columns, amounts) = used.copy(), leader.per_pod
        with_leaders[np.ix_(domains.accounts[able], columns)] += amounts
        workers.count_room(with_leaders)
        beside = dict(
            zip((able + first).tolist(), workers.room[0, able + first].tolist(), strict=True)
        )
        workers.count_room(used)
        placement = GroupPlacement(workers, beside)
        if (shares := placement.choose()) is None:
            return []
        return [self._places(workers, shares), self._places(leader, {placement.leader: 1})]

    def _places(self, demand: Demand, shares: dict[int, int]) -> Places:
        paths = demand.domains.paths
        return Places(demand, {paths[leaf]: n for leaf, n in shares.items()}, self.room.accounts)
