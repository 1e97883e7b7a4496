"""Fleet's scheduler: when cycles run, and what the members are given after them.

It follows Fleet's `pkg/scheduler/scheduler.go`, and its plugins are those of
`pkg/scheduler/profile/profile.go`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, reduce
from operator import or_

from sim.engine.clock import SCHEDULER
from sim.engine.plugins import HubPlugin
from sim.engine.wakeup import Wakeup
from sim.objects.errors import Assumption, Stuck
from sim.objects.values.duration import MILLISECOND, SECOND
from sim.tiers.multicluster.fleet.api.kinds import MemberCluster, SkuCapacity
from sim.tiers.multicluster.fleet.api.placements import (
    AnyPlacement,
    ClusterResourcePlacement,
    ResourcePlacement,
)
from sim.tiers.multicluster.fleet.api.policy import PICK_ALL
from sim.tiers.multicluster.fleet.capacity import CapacityChecker, CapacityService, CapacityTable
from sim.tiers.multicluster.fleet.interface import CycleError, FleetPlugin
from sim.tiers.multicluster.fleet.members.cache import MemberCache
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.tiers.multicluster.fleet.scheduler.cycle import Bindings
from sim.tiers.multicluster.fleet.scheduler.plugins.cluster_affinity import (
    ClusterAffinity,
    labelled,
)
from sim.tiers.multicluster.fleet.scheduler.plugins.simple import (
    ClusterEligibility,
    NamespaceAffinity,
    TaintToleration,
)
from sim.tiers.multicluster.fleet.scheduler.plugins.topology_spread import TopologySpreadConstraints
from sim.tiers.multicluster.fleet.scheduler.selection import (
    INVALID_SELECTORS,
    ObjectIndex,
    Selection,
    index_keys,
)
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.objects import HubObject, Key
from sim.util.backoff import backoff

_FIRST_RETRY, _LONGEST_RETRY = 5 * MILLISECOND, 1000 * SECOND
_SCHEDULING_ERROR = "SchedulingError"


class PlacementState(Bindings):
    """This holds a placement's bindings, its selected objects and its latest failure."""

    def __init__(self, placement: AnyPlacement) -> None:
        super().__init__(placement)
        self.selection = Selection([], "", set())
        self.error = ""  # This is the error of the latest cycle.
        self.failures = 0  # This counts the consecutive failures of a kind that is retried.
        self.retry_due = False

    @property
    def fault(self) -> str:
        """This says why nothing could be picked, if the selectors or the latest cycle failed."""
        return self.selection.fault or self.error

    @property
    def message(self) -> str:
        """This is the message of the placement's Scheduled condition, in Fleet's words."""
        if self.fault:
            return self.fault
        found = f"as specified by the scheduling policy, found {len(self.current)} cluster(s)"
        if self.fulfilled:
            return f"found all cluster needed {found}"
        return f"could not find all clusters needed {found} instead"


class Scheduler:
    """The scheduler watches placements, members and the hub's objects.

    A change marks the placements that it affects. Later in the same instant, the scheduler
    selects their objects again, runs their cycles, and tells the hub the results.
    """

    def __init__(self, hub: Hub, tier: HubTier) -> None:
        self._hub, self._tier, self._clock = hub, tier, hub.store.clock
        self.placements: dict[str, PlacementState] = {}
        self.member_cache = MemberCache(hub, self._members_changed)
        # For each key of the index, these are the placements whose selection read it.
        self._readers: defaultdict[Key, dict[PlacementState, None]] = defaultdict(dict)
        self._to_select: dict[PlacementState, None] = {}
        self._to_schedule: dict[PlacementState, None] = {}
        # These placements are retried only after a change. Each has the time that it was due.
        self._parked: dict[PlacementState, int] = {}
        self._members_may_help = self._member_departed = False
        self._wakeup = Wakeup(self._clock, SCHEDULER, self._run, repeats=True)

        self._table: CapacityService | None = None
        self._recommender: CapacityService | None = next(
            (plugin for plugin in hub.plugins(HubPlugin) if isinstance(plugin, CapacityService)),
            None,
        )
        self._checker: CapacityChecker | None = None
        built_in = (
            ClusterAffinity(lambda: self._checker),
            ClusterEligibility(),
            NamespaceAffinity(),
            TaintToleration(),
            TopologySpreadConstraints(),
        )
        supplied = hub.plugins(FleetPlugin, "post_batch", "filter", "score")
        by_name = {plugin.name: plugin for plugin in (*built_in, *supplied)}
        self.plugins: list[FleetPlugin] = list(by_name.values())

        hub.store.watch([ClusterResourcePlacement, ResourcePlacement], self._placement_changed)
        hub.store.watch([SkuCapacity], self._table_changed)
        hub.store.watch([MemberCluster], self._unpark)

    @property
    def checks_capacity(self) -> bool:
        """This is true if a recommender or a SkuCapacity table answers about VM capacity."""
        return bool(self._recommender or self._table)

    def snapshot(self) -> Members:
        """Forget all earlier answers about VM capacity, and return the members as they are now."""
        service = self._recommender or self._table
        self._checker = CapacityChecker(service) if service else None
        return self.member_cache.members()

    def _placement_changed(self, old: AnyPlacement | None, new: AnyPlacement | None) -> None:
        if new is None:
            assert old
            state = self.placements.pop(old.key)
            self._set_selection(state, Selection([], "", set()))
            for waiting in (self._to_select, self._to_schedule, self._parked):
                waiting.pop(state, None)
            self._hub.placement(self._tier, old.key).remove()
            return
        if old is None:
            self.placements[new.key] = PlacementState(new)
        state = self.placements[new.key]
        state.update(new)
        if old is None or old.spec != new.spec:
            self._to_select[state] = self._to_schedule[state] = None
            self._wakeup.request()

    @cached_property
    def _index(self) -> ObjectIndex:
        """The hub's objects are indexed and watched only from the first selection on."""
        self._hub.on_object.insert(0, self._object_changed)
        return ObjectIndex(self._hub.objects)

    def _object_changed(self, old: HubObject | None, new: HubObject | None) -> None:
        either = new or old
        assert either
        self._index.update(either.key, new)
        for index_key in index_keys(either.key):
            if readers := self._readers.get(index_key):
                self._to_select |= readers
                self._wakeup.request()

    def _table_changed(self, _: SkuCapacity | None, new: SkuCapacity | None) -> None:
        store = self._hub.store
        tables = list(store.all(SkuCapacity).values())
        self._table = CapacityTable(new or tables[-1]) if tables else None
        if self._recommender:
            store.ledger.warn("SkuCapacity is passed over, since a recommender was given")
        elif tables[1:]:
            store.ledger.warn("of several SkuCapacity tables, only the one applied last is used")
        self._unpark()

    def _members_changed(self, departed: bool) -> None:
        self._members_may_help = True
        self._member_departed |= departed
        self._wakeup.request()

    def _run(self) -> None:
        if self._members_may_help:
            for state in self.placements.values():
                takes_all = state.placement.policy.placement_type == PICK_ALL
                if self._member_departed or takes_all or not state.fulfilled:
                    self._to_schedule[state] = None
        self._members_may_help = self._member_departed = False
        selecting, self._to_select = self._to_select, {}
        for state in selecting:
            self._select(state)
        if scheduling := self._to_schedule:
            self._to_schedule, members = {}, self.snapshot()
            for state in scheduling:
                self._schedule(state, members)

    def _select(self, state: PlacementState) -> None:
        """Select the placement's objects again, and tell the hub which they are."""
        placement, selection = state.placement, self._index.select(state.placement)
        if selection.fault != state.selection.fault:
            self._to_schedule[state] = None
        self._set_selection(state, selection)
        if not selection.fault:
            self._hub.placement(self._tier, placement.key).request(selection.keys, state.wanted)
        would_roll_out = self._hub.with_nodes and len(state.current) + len(state.obsolete) > 1
        if would_roll_out or placement.spec.strategy.needs_manual_step:
            text = Assumption(
                "Fleet's rollout strategy is not simulated: copies and changes arrive at once"
            )
            self._hub.store.ledger.warn(text, f"placement {placement.key}")

    def _set_selection(self, state: PlacementState, selection: Selection) -> None:
        """Store a selection, and subscribe the placement to the index keys that it read."""
        for index_key in state.selection.keys_read - selection.keys_read:
            del self._readers[index_key][state]
        for index_key in selection.keys_read:
            self._readers[index_key][state] = None
        state.selection = selection

    def _schedule(self, state: PlacementState, members: Members) -> None:
        state.drop_departed(members)
        state.error, retry = "", False
        if not state.selection.fault:
            try:
                state.schedule(self.plugins, members, self._clock.now)
            except CycleError as error:
                state.error, retry = f"{_SCHEDULING_ERROR}: {error}", error.retry
        state.failures = state.failures + 1 if retry else 0
        if retry:
            self._retry_later(state)
        self._publish(state, members)

    def _publish(self, state: PlacementState, members: Members) -> None:
        """Tell the hub which clusters the placement has, and why it has too few."""
        key = state.placement.key
        placement = self._hub.placement(self._tier, key)
        placement.set_eligible(_skew_members(state, members))
        placement.assign(dict.fromkeys(state.live, 1))
        if fault := state.fault:
            self._hub.store.ledger.warn(Stuck(f"Fleet picked nothing: {fault}"), f"placement {key}")
            reason = INVALID_SELECTORS if state.selection.fault else _SCHEDULING_ERROR
            placement.set_wait_cause(reason, fault)
        elif not state.fulfilled:
            placement.set_wait_cause("too few clusters", state.message)

    def _retry_later(self, state: PlacementState) -> None:
        if state.retry_due:
            return
        state.retry_due = True
        delay = backoff(_FIRST_RETRY, state.failures - 1, _LONGEST_RETRY)
        if delay < _LONGEST_RETRY:
            self._clock.at(self._clock.now + delay, SCHEDULER, self._retry, state)
        else:
            # Fleet would retry for ever. Waiting for a change instead lets a run end.
            self._parked[state] = self._clock.now + _LONGEST_RETRY

    def _unpark(self, *_: MemberCluster | None) -> None:
        """Put each parked retry back on the clock, at the next time when Fleet would try it."""
        now = self._clock.now
        for state, due in self._parked.items():
            self._clock.at(now + (due - now) % _LONGEST_RETRY, SCHEDULER, self._retry, state)
        self._parked = {}

    def _retry(self, state: PlacementState) -> None:
        state.retry_due = False
        if self.placements.get(state.placement.key) is state:
            self._to_schedule[state] = None
            self._wakeup.request()


def _skew_members(state: PlacementState, members: Members) -> Sequence[str] | None:
    """Return the members over which the placement's skew is measured, or None for all.

    Only labels and names narrow them. A member that a shortage rules out still counts.
    """
    policy = state.placement.policy
    if policy.required:
        allowed = reduce(or_, (labelled(term, members) for term in policy.required))
        return None if allowed.all() else members.names[allowed].tolist()
    return policy.cluster_names or None
