"""Dividing a binding's replicas among the chosen clusters.

Every array has one entry for each chosen cluster. It follows `assignment.go` and
`division_algorithm.go` in Karmada's `pkg/scheduler/core/`, and
`pkg/util/helper/webstermethod.go`.
"""

from __future__ import annotations

import numpy as np

from sim.tiers.multicluster.karmada.api.placement import Strategy
from sim.tiers.multicluster.karmada.binding import UNSCHEDULABLE, Binding, Failure
from sim.util.arrays import Ints


def by_room(
    binding: Binding, held: Ints, room: Ints, overflow_level: Ints, rank: Ints
) -> Ints | Failure:
    """Divide the replicas by dynamic weight or as Aggregated, filling each overflow level in turn.

    `held` is what the binding has in each cluster, and `room` how many more fit. `rank` is each
    cluster's position in the order of names.
    """
    if not overflow_level.any():
        return _in_one_level(binding, binding.replicas, held, room, rank)
    counts, left = np.zeros(len(held), np.int64), binding.replicas
    for number in np.unique(overflow_level):
        in_level = overflow_level == number
        taken = min(left, int((held[in_level] + room[in_level]).sum()))
        counts[in_level] = _in_one_level(
            binding, taken, held[in_level], room[in_level], rank[in_level]
        )
        left -= taken
    return _too_little_room(room) if left else counts


def by_weight(binding: Binding, replicas: int, weights: Ints, rank: Ints) -> Ints:
    """Divide the replicas in proportion to the weights. Names break the last ties."""
    if np.count_nonzero(weights) == 1:
        return np.sign(weights) * replicas
    return webster(replicas, weights, -rank if binding.names_descend() else rank)


def _in_one_level(
    binding: Binding, replicas: int, held: Ints, room: Ints, rank: Ints
) -> Ints | Failure:
    """Divide replicas within one overflow level.

    Scaling up adds to what each cluster holds, by its room. Scaling down goes by what each
    holds.
    """
    more, aggregated = replicas - int(held.sum()), binding.strategy is Strategy.AGGREGATED
    if more == 0:
        return held
    if more < 0:
        weights = _keep_fewest(replicas, held, np.lexsort((rank, -held))) if aggregated else held
        return by_weight(binding, replicas, weights, rank)
    if room.sum() < more:
        return _too_little_room(room)
    weights = _keep_fewest(more, room, np.lexsort((-room, held == 0))) if aggregated else room
    return held + by_weight(binding, more, weights, rank)


def _keep_fewest(replicas: int, weights: Ints, order: Ints) -> Ints:
    """Zero all weights but those of the first clusters in `order` that can hold the replicas."""
    kept = weights.copy()
    kept[order[weights[order].cumsum().searchsorted(replicas) + 1 :]] = 0
    return kept


def _too_little_room(room: Ints) -> Failure:
    message = f"Clusters available replicas {room.sum()} are not enough to schedule."
    return Failure(UNSCHEDULABLE, "no room in the clusters", message)


def webster(count: int, weights: Ints, rank: Ints) -> Ints:
    """Share out `count` replicas by Webster's method. At least one weight must be above 0.

    The result is as if each replica went in turn to the cluster with the greatest quotient,
    `weight / (2 * replicas so far + 1)`. A tie goes to the one with fewer replicas so far, and
    then to the lower `rank`.
    """
    given = np.zeros(len(weights), np.int64)
    if not count:
        return given
    cut = np.partition(weights, -count)[-count] if count < len(weights) else 0
    candidates = np.flatnonzero(weights >= max(cut, 1))
    if 3 * cut > weights[candidates].max():
        # No cluster's second replica comes before the first replica of the cluster at the cut.
        given[candidates[np.lexsort((rank[candidates], -weights[candidates]))[:count]]] = 1
        return given
    float_weights = weights[candidates].astype(np.float64)
    # Each cluster surely gets `sure` replicas, and at most `doubtful` more. Only the turns for
    # those further replicas need to be sorted.
    part = float_weights / float_weights.sum()
    sure = (part * max(count - len(candidates), 0)).astype(np.int64)
    doubtful = (part * (count + len(candidates))).astype(np.int64) + 1 - sure
    owners = np.repeat(np.arange(len(candidates)), doubtful)
    so_far = np.arange(len(owners)) + (sure + doubtful - np.cumsum(doubtful))[owners]
    quotients = float_weights[owners] / (2 * so_far + 1)
    turns = np.lexsort((rank[candidates][owners], so_far, -quotients))
    winners = owners[turns[: count - sure.sum()]]
    given[candidates] = sure + np.bincount(winners, minlength=len(candidates))
    return given
