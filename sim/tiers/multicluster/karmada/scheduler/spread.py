"""Choosing clusters by spread constraints.

The arrays list the feasible clusters best first, and the results are positions in them. It
follows Karmada's `pkg/scheduler/core/spreadconstraint/`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim.tiers.multicluster.karmada.api.placement import SpreadConstraint, Strategy
from sim.tiers.multicluster.karmada.binding import SCHEDULER_ERROR, Binding, Failure
from sim.util.arrays import Ints

_SCORE_PER_REPLICA = 1000  # This makes room outweigh the plugins' scores.


class Region(NamedTuple):
    """A region has a score, and the positions of its clusters with the best first."""

    name: str
    score: int
    clusters: Ints


def by_cluster(binding: Binding, constraint: SpreadConstraint, available: Ints) -> Ints | Failure:
    """Choose the best `maxGroups` clusters.

    While they have too little room, swap them, worst first, for the others that have the most.
    """
    if len(available) < constraint.least:
        message = "the number of feasible clusters is less than spreadConstraint.MinGroups"
        return Failure(SCHEDULER_ERROR, "too few clusters", message)
    order = np.arange(len(available))
    chosen, rest = order[: constraint.max_groups], order[constraint.max_groups :]
    needed = 0 if binding.strategy is Strategy.DUPLICATED else binding.replicas
    missing = needed - available[chosen].sum()
    for position in reversed(range(len(chosen))):
        if missing <= 0 or not len(rest):
            break
        best = available[rest].argmax()
        if (gain := available[rest[best]] - available[chosen[position]]) > 0:
            chosen[position], rest[best] = rest[best], chosen[position]
            missing -= gain
    if not len(chosen):
        message = "spreadConstraints.maxGroups is 0 or left out, which selects no cluster"
        return Failure(SCHEDULER_ERROR, "maxGroups is 0", message)
    if missing > 0:
        message = f"no enough resource when selecting {len(chosen)} clusters"
        return Failure(SCHEDULER_ERROR, "no room in maxGroups clusters", message)
    return chosen


def by_region(
    binding: Binding,
    regions: SpreadConstraint,
    clusters: SpreadConstraint,
    region_codes: tuple[list[str], Ints],
    score: Ints,
    available: Ints,
) -> Ints | Failure:
    """Choose regions, then the best cluster of each, and then the best of their other clusters.

    `region_codes` holds the regions' names, and each cluster's index among those names. An empty
    name stands for having no region.
    """
    names, codes = region_codes
    sizes = np.bincount(codes)
    present = np.flatnonzero(sizes)
    grouped = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
    sizes = sizes[present]
    least = (regions.least, clusters.least)
    scores = _region_scores(binding, least, sizes, score[grouped], available[grouped])
    columns = (column.tolist() for column in (present, scores, sizes, sizes.cumsum()))
    scored = [
        Region(names[code], region_score, grouped[stop - size : stop])
        for code, region_score, size, stop in zip(*columns, strict=True)
        if names[code]
    ]
    if len(scored) < regions.least:
        message = "the number of feasible region is less than spreadConstraint.MinGroups"
        return Failure(SCHEDULER_ERROR, "too few regions", message)
    chosen = choose_regions(scored, regions.least, regions.max_groups, clusters.least)
    if not chosen:
        message = "the number of clusters is less than the cluster spreadConstraint.MinGroups"
        return Failure(SCHEDULER_ERROR, "too few clusters in maxGroups regions", message)
    others = np.sort(np.concatenate([region.clusters[1:] for region in chosen]))
    firsts = [region.clusters[0] for region in chosen]
    return np.concatenate([firsts, others[: max(clusters.max_groups - len(chosen), 0)]])


def _region_scores(
    binding: Binding, least: tuple[int, int], sizes: Ints, score: Ints, available: Ints
) -> Ints:
    """Score each region by the replicas that it can take, and then by its clusters' mean score.

    The arrays list the clusters region by region, in runs of these `sizes`. `least` holds the
    `minGroups` for regions and the one for clusters.
    """
    starts = sizes.cumsum() - sizes
    if binding.strategy is Strategy.DUPLICATED:
        fits = available >= binding.replicas
        worth = counted = np.add.reduceat(fits, starts, dtype=np.int64)
        sums = np.add.reduceat(score * fits, starts)
    else:
        part = -(-binding.replicas // least[0])
        room, scored = (np.concatenate([[0], values.cumsum()]) for values in (available, score))
        walked = room.searchsorted(room[starts] + part) - starts
        counted = np.minimum(np.maximum(walked, max(least)), sizes)
        worth = np.minimum(room[starts + counted] - room[starts], part)
        sums = scored[starts + counted] - scored[starts]
    scores: Ints = _SCORE_PER_REPLICA * worth + sums // np.maximum(counted, 1)
    return scores


def choose_regions(regions: list[Region], least: int, most: int, clusters: int) -> list[Region]:
    """Return the best set of `least` to `most` regions that has at least `clusters` clusters.

    Karmada lists every such set. This finds the same one by dynamic programming.
    """

    def enough(size: int, count: int) -> bool:
        return size >= least and count >= clusters

    if not most:
        return []
    regions = sorted(regions, key=lambda region: (len(region.clusters), -region.score, region.name))
    # A set is held as (-score, -clusters, its regions' numbers), so that the least is the best.
    # Of the sets that are still too small, only the best for each number of regions and of
    # clusters can grow into the winner.
    growing: dict[tuple[int, int], tuple[int, int, tuple[int, ...]]] = {(0, 0): (0, 0, ())}
    candidates = []
    for number, region in enumerate(regions):
        for score, count, numbers in list(growing.values()):
            grown = (score - region.score, count - len(region.clusters), (*numbers, number))
            state = (len(numbers) + 1, min(-grown[1], clusters))
            if enough(*state):
                candidates.append(grown)
            elif state[0] < most:
                growing[state] = min(growing.get(state, grown), grown)
    best = [regions[number] for number in min(candidates, default=(0, 0, ()))[2]]
    best.sort(key=lambda region: (-region.score, region.name))
    for size in range(1, len(best)):
        counts = sorted(len(region.clusters) for region in best[:size])
        if enough(size, sum(counts)) and not enough(size - 1, sum(counts[:-1])):
            return best[:size]
    return best
