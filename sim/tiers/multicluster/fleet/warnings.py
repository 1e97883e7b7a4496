"""The warnings about Fleet's placements that are given at the end of a run."""

from __future__ import annotations

from collections.abc import Iterator

from sim.tiers.multicluster.fleet.api.policy import Policy
from sim.tiers.multicluster.fleet.capacity import CAPACITY
from sim.tiers.multicluster.fleet.scheduler.scheduler import Scheduler
from sim.tiers.multicluster.hub.hub import Hub, warning_with_names
from sim.util.text import and_more


def final_warnings(hub: Hub, scheduler: Scheduler) -> Iterator[str]:
    """Yield a warning for unfulfilled placements, idle selectors and unknown names."""
    states = scheduler.placements.values()
    # A placement with a fault or an error has had its warning already.
    unfulfilled = [state for state in states if not (state.fulfilled or state.fault)]
    if unfulfilled:
        first, others = unfulfilled[0], and_more(len(unfulfilled) - 1, " ({})")
        yield f"placement {first.placement.key}{others} is not fulfilled: {first.message}"
    if hub.unselected():
        workloads = {key for key, hub_object in hub.objects.items() if hub_object.shapes}
        idle = [
            state.placement.key
            for state in states
            if not state.selection.fault and workloads.isdisjoint(state.selection.keys)
        ]
        yield from warning_with_names(
            "no workload matches the resourceSelectors of placement", idle
        )
    yield from _unknown_names(scheduler, [state.placement.policy for state in states])


def _unknown_names(scheduler: Scheduler, policies: list[Policy]) -> Iterator[str]:
    """Warn of properties and topology keys that no member has.

    Fleet accepts such names, which then match nothing or spread nothing.
    """
    members = scheduler.member_cache.members()
    if not len(members):
        return
    required = {
        r.name for policy in policies for term in policy.required for r in term.requirements
    }
    sorters = (p.preference.property_sorter for policy in policies for p in policy.preferred)
    capacities = set(filter(CAPACITY.fullmatch, required))
    read = required - capacities | {sorter.name for sorter in sorters if sorter}
    absent = {
        name
        for name in (read if scheduler.checks_capacity else read | capacities)
        if not ((column := members.exact_property(name)).present.any() or column.faults)
    }
    yield from warning_with_names("no member has the property", sorted(absent & read))
    yield from warning_with_names(
        "no SkuCapacity or recommender answers for", sorted(absent - read)
    )
    keys = {rule.topology_key for policy in policies for rule in policy.topology_spread_constraints}
    unused = [key for key in sorted(keys) if not members.columns.have_labels([key]).any()]
    yield from warning_with_names("nothing is spread, since no member has the label", unused)
