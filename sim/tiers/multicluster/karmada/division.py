"""Dividing replicas by room. Every array has one entry for each chosen cluster, in their order."""

from __future__ import annotations

import numpy as np

from sim.tiers.multicluster.karmada.binding import UNSCHEDULABLE, Binding, Failure
from sim.tiers.multicluster.karmada.placement import Strategy
from sim.tiers.multicluster.karmada.webster import webster
from sim.util.arrays import Ints


def by_room(binding: Binding, held: Ints, room: Ints, tier: Ints, rank: Ints) -> Ints | Failure:
    """`tier` is above 0 for overflow clusters, and `rank` is the order of the names."""
    if not tier.any():
        return _in_one_tier(binding, binding.replicas, held, room, rank)
    counts, left = np.zeros(len(held), np.int64), binding.replicas
    for number in np.unique(tier):
        at = tier == number
        taken = min(left, int((held[at] + room[at]).sum()))
        counts[at] = _in_one_tier(binding, taken, held[at], room[at], rank[at])
        left -= taken
    return _too_little(room) if left else counts


def by_weight(binding: Binding, replicas: int, weights: Ints, rank: Ints) -> Ints:
    return webster(replicas, weights, -rank if binding.names_descend else rank)


def _in_one_tier(
    binding: Binding, replicas: int, held: Ints, room: Ints, rank: Ints
) -> Ints | Failure:
    more, aggregated = replicas - int(held.sum()), binding.strategy is Strategy.AGGREGATED
    if more == 0:
        return held
    if more < 0:
        weights = _fewest(replicas, held, np.lexsort((rank, -held))) if aggregated else held
        return by_weight(binding, replicas, weights, rank)
    if room.sum() < more:
        return _too_little(room)
    weights = _fewest(more, room, np.lexsort((-room, held == 0))) if aggregated else room
    return held + by_weight(binding, more, weights, rank)


def _fewest(replicas: int, weights: Ints, order: Ints) -> Ints:
    """The weights of the first clusters that are enough, and 0 for the others."""
    kept = weights.copy()
    kept[order[weights[order].cumsum().searchsorted(replicas) + 1 :]] = 0
    return kept


def _too_little(room: Ints) -> Failure:
    message = f"Clusters available replicas {room.sum()} are not enough to schedule."
    return Failure(UNSCHEDULABLE, "no room in the clusters", message)
