"""Choosing clusters by spread constraints. Every array here is in cluster order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sim.tiers.multicluster.karmada.binding import SCHEDULER_ERROR, Binding, Failure
from sim.tiers.multicluster.karmada.placement import SpreadConstraint, Strategy
from sim.util.arrays import Ints

_FOR_EACH_REPLICA = 1000  # so that room outweighs the plugins' scores


class Region(NamedTuple):
    name: str
    score: int
    clusters: Ints


def by_cluster(binding: Binding, constraint: SpreadConstraint, available: Ints) -> Ints | Failure:
    if len(available) < constraint.least:
        message = "the number of feasible clusters is less than spreadConstraint.MinGroups"
        return Failure(SCHEDULER_ERROR, "too few clusters", message)
    order = np.arange(len(available))
    chosen, rest = order[: constraint.max_groups], order[constraint.max_groups :]
    needed = 0 if binding.strategy is Strategy.DUPLICATED else binding.replicas
    missing = needed - available[chosen].sum()
    for at in reversed(range(len(chosen))):
        if missing <= 0 or not len(rest):
            break
        best = available[rest].argmax()
        if (gain := available[rest[best]] - available[chosen[at]]) > 0:
            chosen[at], rest[best] = rest[best], chosen[at]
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
    homes: tuple[list[str], Ints],
    score: Ints,
    available: Ints,
) -> Ints | Failure:
    """`homes` is the regions' names, an empty one for none, and each cluster's code among them."""
    names, codes = homes
    sizes = np.bincount(codes)
    there = np.flatnonzero(sizes)
    grouped, sizes = (
        codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable"),
        sizes[there],
    )
    least = (regions.least, clusters.least)
    scores = _scores(binding, least, sizes, score[grouped], available[grouped])
    columns = (each.tolist() for each in (there, scores, sizes, sizes.cumsum()))
    scored = [
        Region(names[code], worth, grouped[stop - size : stop])
        for code, worth, size, stop in zip(*columns, strict=True)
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


def _scores(
    binding: Binding, least: tuple[int, int], sizes: Ints, score: Ints, available: Ints
) -> Ints:
    """The clusters are region by region, in runs of these `sizes`. `least` is both minGroups."""
    starts = sizes.cumsum() - sizes
    if binding.strategy is Strategy.DUPLICATED:
        fits = available >= binding.replicas
        worth = counted = np.add.reduceat(fits, starts, dtype=np.int64)
        sums = np.add.reduceat(score * fits, starts)
    else:
        part = -(-binding.replicas // least[0])
        room, scored = (np.concatenate([[0], each.cumsum()]) for each in (available, score))
        walked = room.searchsorted(room[starts] + part) - starts
        counted = np.minimum(np.maximum(walked, max(least)), sizes)
        worth = np.minimum(room[starts + counted] - room[starts], part)
        sums = scored[starts + counted] - scored[starts]
    scores: Ints = _FOR_EACH_REPLICA * worth + sums // np.maximum(counted, 1)
    return scores


def choose_regions(regions: list[Region], least: int, most: int, clusters: int) -> list[Region]:
    """The best set that is just large enough, found without listing every set as upstream does."""

    def enough(size: int, count: int) -> bool:
        return size >= least and count >= clusters

    regions = sorted(regions, key=lambda each: (len(each.clusters), -each.score, each.name))
    # A set is (-score, -clusters, its regions' numbers), so the least is the best. Of those that
    # are too small, only the best for each size and count of clusters can lead to the winner.
    growing: dict[tuple[int, int], tuple[int, int, tuple[int, ...]]] = {(0, 0): (0, 0, ())}
    candidates = []
    for number, region in enumerate(regions if most else ()):
        for score, count, numbers in list(growing.values()):
            grown = (score - region.score, count - len(region.clusters), (*numbers, number))
            state = (len(numbers) + 1, min(-grown[1], clusters))
            if enough(*state):
                candidates.append(grown)
            elif state[0] < most:
                growing[state] = min(growing.get(state, grown), grown)
    best = [regions[number] for number in min(candidates, default=(0, 0, ()))[2]]
    best.sort(key=lambda each: (-each.score, each.name))
    for size in range(1, len(best)):
        counts = sorted(len(each.clusters) for each in best[:size])
        if enough(size, sum(counts)) and not enough(size - 1, sum(counts[:-1])):
            return best[:size]
    return best
