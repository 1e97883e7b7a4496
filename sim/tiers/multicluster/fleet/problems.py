"""What a user should hear about the placements at the end of a run."""

from __future__ import annotations

from collections.abc import Iterator

from sim.tiers.multicluster.fleet.capacity import CAPACITY
from sim.tiers.multicluster.fleet.policy import Policy
from sim.tiers.multicluster.fleet.scheduler import Scheduler
from sim.tiers.multicluster.hub.hub import Hub, naming


def problems(hub: Hub, scheduler: Scheduler) -> Iterator[str]:
    everyone = scheduler.placements.values()
    # A fault or an error has had its warning already.
    short = [e for e in everyone if not (e.fulfilled or e.selection.fault or e.error)]
    if short:
        others = f" (and {len(short) - 1:,} more)" if short[1:] else ""
        yield f"placement {short[0].placement.key}{others} is not fulfilled: {short[0].message}"
    if hub.unselected():
        workloads = {key for key, each in hub.objects.items() if each.shapes}
        idle = [
            each.placement.key
            for each in everyone
            if not each.selection.fault and workloads.isdisjoint(each.selection.keys)
        ]
        yield from naming("no workload matches the resourceSelectors of placement", idle)
    yield from _unknown_names(scheduler, [each.placement.policy for each in everyone])


def _unknown_names(scheduler: Scheduler, policies: list[Policy]) -> Iterator[str]:
    """Fleet accepts them, and they quietly match nothing or spread nothing."""
    members = scheduler.roster.members()
    if not len(members):
        return
    required = {r.name for each in policies for term in each.required for r in term.requirements}
    sorters = (p.preference.property_sorter for each in policies for p in each.preferred)
    capacities = set(filter(CAPACITY.fullmatch, required))
    read = required - capacities | {sorter.name for sorter in sorters if sorter}
    absent = {
        name
        for name in read | (set() if scheduler.checks_capacity else capacities)
        if not ((column := members.exact_property(name)).present.any() or column.faults)
    }
    yield from naming("no member has the property", sorted(absent & read))
    yield from naming("no SkuCapacity or recommender answers for", sorted(absent - read))
    keys = {rule.topology_key for each in policies for rule in each.topology_spread_constraints}
    unused = [key for key in sorted(keys) if not members.columns.have([key]).any()]
    yield from naming("nothing is spread, since no member has the label", unused)
