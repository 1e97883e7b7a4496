"""What a workload asks for in all, set out by its ClusterQueue's resource groups and flavors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sim.objects.values.quantity import PODS
from sim.tiers.kueue.cache.quota import FlavorResource
from sim.tiers.kueue.cache.state import ClusterQueueState, Workload


class FlavorTotal(NamedTuple):
    """What some pod sets would take of one flavor."""

    flavor: str
    mismatch: str  # This says why the flavor does not suit them, if it does not.
    amounts: list[tuple[FlavorResource, int]]


class GroupTotal(NamedTuple):
    """What some pod sets ask of one resource group, or of one resource that no group covers."""

    resources: list[str]
    names: tuple[str, ...]  # These are the group's flavors.
    flavors: list[FlavorTotal]


def group_totals(
    workload: Workload,
    queue: ClusterQueueState,
    members: Sequence[int],
    counts: Sequence[int],
    keeps_zeros: bool = True,
) -> list[GroupTotal]:
    """Return what the pod sets in `members` ask for together, in the order of their requests."""
    key, derived = (queue, keeps_zeros, *members, *counts), workload.requests.derived
    totals: list[GroupTotal] | None = derived.get(key)
    if totals is not None:
        return totals
    asked: dict[str, int] = {}
    for index in members:
        for name, n in workload.requests.per_pod[index].items():
            if n or keeps_zeros:
                asked[name] = asked.get(name, 0) + n * counts[index]
    if PODS in queue.flavors_of:
        asked[PODS] = sum([counts[index] for index in members])
    by_group: dict[tuple[str, ...] | str, list[str]] = {}
    for name, amount in asked.items():
        if names := queue.flavors_of.get(name):
            by_group.setdefault(names, []).append(name)
        elif amount or not keeps_zeros:
            by_group[name] = [name]
    totals = derived[key] = []
    for resources in by_group.values():
        names, flavors = queue.flavors_of.get(resources[0], ()), []
        for flavor in names:
            texts = [queue.mismatch(flavor, workload, index) for index in members]
            amounts = [((flavor, name), asked[name]) for name in resources]
            flavors.append(FlavorTotal(flavor, next(filter(None, texts), ""), amounts))
        totals.append(GroupTotal(resources, names, flavors))
    return totals
