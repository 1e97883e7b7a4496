"""When cycles run, and what the members are given after them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from sim.engine.clock import SCHEDULER
from sim.engine.plugins import HubPlugin
from sim.objects.values.duration import MILLISECOND, SECOND
from sim.tiers.multicluster.fleet.capacity import CapacityTable, Checker, Service
from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.cycle import Bindings
from sim.tiers.multicluster.fleet.interface import CycleError, FleetPlugin
from sim.tiers.multicluster.fleet.kinds import MemberCluster, SkuCapacity
from sim.tiers.multicluster.fleet.placements import (
    AnyPlacement,
    ClusterResourcePlacement,
    ResourcePlacement,
)
from sim.tiers.multicluster.fleet.plugins.cluster_affinity import ClusterAffinity, labelled
from sim.tiers.multicluster.fleet.plugins.simple import (
    ClusterEligibility,
    NamespaceAffinity,
    TaintToleration,
)
from sim.tiers.multicluster.fleet.plugins.topology_spread import TopologySpreadConstraints
from sim.tiers.multicluster.fleet.policy import PICK_ALL
from sim.tiers.multicluster.fleet.roster import MemberCache
from sim.tiers.multicluster.fleet.selection import Catalogue, Selection, index_keys
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.objects import HubObject, Key

_FIRST_RETRY, _LONGEST_RETRY = 5 * MILLISECOND, 1000 * SECOND


class PlacementState(Bindings):
    """A placement, with all that the scheduler remembers about it."""

    def __init__(self, placement: AnyPlacement) -> None:
        super().__init__(placement)
        self.selection = Selection([], "", set())
        self.error = ""  # of the last cycle
        self.failures = 0  # in a row, of the kind that is retried
        self.retry_due = False

    @property
    def message(self) -> str:
        if fault := self.selection.fault or self.error:
            return fault
        found = f"as specified by the scheduling policy, found {len(self.current)} cluster(s)"
        if self.fulfilled:
            return f"found all cluster needed {found}"
        return f"could not find all clusters needed {found} instead"


class Scheduler:
    def __init__(self, hub: Hub, tier: HubTier) -> None:
        self._hub, self._tier, self._clock = hub, tier, hub.store.clock
        self.placements: dict[str, PlacementState] = {}
        self.roster = MemberCache(hub, self._members_changed)
        self._catalogue = Catalogue()
        self._readers: defaultdict[Key, dict[PlacementState, None]] = defaultdict(dict)
        self._to_select: dict[PlacementState, None] = {}
        self._to_schedule: dict[PlacementState, None] = {}
        self._parked: dict[PlacementState, int] = {}  # when each is due to be retried
        self._due = self._may_help = self._departed = False

        self._table: Service | None = None
        self._client: Any = next((p for p in hub.plugins(HubPlugin) if hasattr(p, "offers")), None)
        self._checker: Checker | None = None
        built_in = (
            ClusterAffinity(lambda: self._checker),
            ClusterEligibility(),
            NamespaceAffinity(),
            TaintToleration(),
            TopologySpreadConstraints(),
        )
        own = hub.plugins(FleetPlugin, "post_batch", "filter", "score")
        by_name = {each.name: each for each in (*built_in, *own)}
        self.plugins: list[FleetPlugin] = list(by_name.values())

        hub.store.watch([ClusterResourcePlacement, ResourcePlacement], self._placement_changed)
        hub.store.watch([SkuCapacity], self._table_changed)
        hub.store.watch([MemberCluster], self._unpark)
        hub.on_object.append(self._object_changed)

    @property
    def checks_capacity(self) -> bool:
        return bool(self._client or self._table)

    def look(self) -> Members:
        """Begin an instant: earlier answers about capacity are forgotten."""
        service = self._client or self._table
        self._checker = Checker(service) if service else None
        return self.roster.members()

    def _placement_changed(self, old: AnyPlacement | None, new: AnyPlacement | None) -> None:
        if new is None:
            assert old
            tracked = self.placements.pop(old.key)
            self._follow(tracked, Selection([], "", set()))
            for waiting in (self._to_select, self._to_schedule, self._parked):
                waiting.pop(tracked, None)
            self._hub.placement(self._tier, old.key).remove()
            return
        if old is None:
            self.placements[new.key] = PlacementState(new)
        tracked = self.placements[new.key]
        tracked.update(new)
        if old is None or old.spec != new.spec:
            self._to_select[tracked] = self._to_schedule[tracked] = None
            self._wake()

    def _object_changed(self, old: HubObject | None, new: HubObject | None) -> None:
        either = new or old
        assert either
        self._catalogue.update(either.key, new)
        for shelf in index_keys(either.key):
            if readers := self._readers.get(shelf):
                self._to_select |= readers
                self._wake()

    def _table_changed(self, _: SkuCapacity | None, new: SkuCapacity | None) -> None:
        store = self._hub.store
        tables = list(store.all(SkuCapacity).values())
        self._table = CapacityTable(new or tables[-1]) if tables else None
        if self._client:
            store.ledger.warn("SkuCapacity is passed over, since a recommender was given")
        elif tables[1:]:
            store.ledger.warn("of several SkuCapacity tables, only the one applied last is used")
        self._unpark()

    def _members_changed(self, departed: bool) -> None:
        self._may_help = True
        self._departed |= departed
        self._wake()

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            self._clock.at(self._clock.now, SCHEDULER, self._run)

    def _run(self, _: None) -> None:
        for each in self.placements.values() if self._may_help else ():
            takes_all = each.placement.policy.placement_type == PICK_ALL
            if self._departed or takes_all or not each.fulfilled:
                self._to_schedule[each] = None
        self._due = self._may_help = self._departed = False
        selecting, self._to_select = self._to_select, {}
        for each in selecting:
            self._select(each)
        if scheduling := self._to_schedule:
            self._to_schedule, members = {}, self.look()
            for each in scheduling:
                self._schedule(each, members)

    def _select(self, tracked: PlacementState) -> None:
        placement, selection = tracked.placement, self._catalogue.select(tracked.placement)
        if selection.fault != tracked.selection.fault:
            self._to_schedule[tracked] = None
        self._follow(tracked, selection)
        if not selection.fault:
            self._hub.placement(self._tier, placement.key).ask(selection.keys, tracked.wanted)
        rolls = self._hub.with_nodes and len(tracked.current) + len(tracked.obsolete) > 1
        if rolls or placement.spec.strategy.holds_back:
            text = "Fleet's rollout strategy is not simulated: copies and changes arrive at once"
            self._hub.store.ledger.warn(text, f"placement {placement.key}")

    def _follow(self, tracked: PlacementState, selection: Selection) -> None:
        for shelf in tracked.selection.shelves - selection.shelves:
            del self._readers[shelf][tracked]
        for shelf in selection.shelves:
            self._readers[shelf][tracked] = None
        tracked.selection = selection

    def _schedule(self, tracked: PlacementState, members: Members) -> None:
        tracked.drop_departed(members)
        tracked.error, retry = "", False
        if not tracked.selection.fault:
            try:
                tracked.schedule(self.plugins, members, self._clock.now)
            except CycleError as error:
                tracked.error, retry = f"SchedulingError: {error}", error.retry
        tracked.failures = tracked.failures + 1 if retry else 0
        if retry:
            self._retry_later(tracked)
        self._publish(tracked, members)

    def _publish(self, tracked: PlacementState, members: Members) -> None:
        key = tracked.placement.key
        placement = self._hub.placement(self._tier, key)
        placement.allow(_measured_over(tracked, members))
        placement.assign(dict.fromkeys(tracked.live, 1))
        if fault := tracked.selection.fault or tracked.error:
            self._hub.store.ledger.warn(f"Fleet picked nothing: {fault}", f"placement {key}")
            placement.wait(fault.partition(":")[0], fault)
        elif not tracked.fulfilled:
            placement.wait("too few clusters", tracked.message)

    def _retry_later(self, tracked: PlacementState) -> None:
        if tracked.retry_due:
            return
        tracked.retry_due = True
        delay = _FIRST_RETRY * 2 ** min(tracked.failures - 1, 30)
        if delay < _LONGEST_RETRY:
            self._clock.at(self._clock.now + delay, SCHEDULER, self._retry, tracked)
        else:
            # Fleet would go on for ever. So that a run can end, this one waits for a change.
            self._parked[tracked] = self._clock.now + _LONGEST_RETRY

    def _unpark(self, *_: Any) -> None:
        now = self._clock.now
        for tracked, due in self._parked.items():
            self._clock.at(now + (due - now) % _LONGEST_RETRY, SCHEDULER, self._retry, tracked)
        self._parked = {}

    def _retry(self, tracked: PlacementState) -> None:
        tracked.retry_due = False
        if self.placements.get(tracked.placement.key) is tracked:
            self._to_schedule[tracked] = None
            self._wake()


def _measured_over(tracked: PlacementState, members: Members) -> Sequence[str] | None:
    """The members that its labels allow. One that a shortage rules out still counts for skew."""
    policy = tracked.placement.policy
    if policy.required:
        allowed = reduce(or_, (labelled(term, members) for term in policy.required))
        return None if allowed.all() else members.names[allowed].tolist()
    return policy.cluster_names or None
