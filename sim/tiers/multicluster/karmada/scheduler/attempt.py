"""One attempt to schedule a binding: filter, score, choose clusters, and divide the replicas.

It follows Karmada's `pkg/scheduler/core/generic_scheduler.go`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sim.tiers.multicluster.karmada.api.placement import ClusterAffinity, Strategy, with_overflow
from sim.tiers.multicluster.karmada.binding import NO_CLUSTER_FIT, SCHEDULER_ERROR, Binding, Failure
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache
from sim.tiers.multicluster.karmada.cache.freed_room import FreedRoom
from sim.tiers.multicluster.karmada.interface import KarmadaPlugin
from sim.tiers.multicluster.karmada.scheduler import division, spread
from sim.tiers.multicluster.karmada.scheduler.framework import Framework
from sim.util.arrays import Ints


class Attempt:
    """An attempt schedules a binding under one affinity term, and changes nothing.

    Making it runs it. The outcome is `failure`, or `shares` if that is None. `clusters` are
    those that pass the filters, and the cached arrays have one entry for each of them. With
    `freed`, the attempt counts that room as free.
    """

    def __init__(
        self,
        framework: Framework,
        cache: ClusterCache,
        binding: Binding,
        term: ClusterAffinity,
        freed: FreedRoom | None = None,
    ) -> None:
        self.framework, self.binding, self.term = framework, binding, term
        self._columns = cache.columns
        self.clusters, self.refused = framework.feasible(binding, cache, term, freed)
        # `chosen` holds positions in `clusters`, and `counts` the replicas that each of them gets.
        self.chosen = self.counts = np.zeros(0, np.int64)
        self.failure = self._run() if len(self.clusters) else self._no_fit()

    @cached_property
    def score(self) -> Ints:
        """This is each cluster's sum of the plugins' scores."""
        return self.framework.scores(self.binding, self.clusters)

    @cached_property
    def room(self) -> Ints:
        """This is the number of further replicas that fit in each cluster."""
        binding, clusters = self.binding, self.clusters
        if not binding.replicas:  # Karmada asks no estimator then, so all clusters tie.
            return np.zeros(len(clusters), np.int64)
        room = self.framework.room(binding, clusters)
        if binding.finished:  # A Job that has ended in a cluster does not start there again.
            room[np.isin(clusters.rows, clusters.cache.rows(binding.finished))] = 0
        return room

    @cached_property
    def overflow_level(self) -> Ints:
        """This is 0 for the term's own clusters, and n for those of its nth overflow affinity."""
        level, affinities = np.zeros(len(self.clusters), np.int64), with_overflow(self.term)
        if len(affinities) > 1:
            for number in reversed(range(len(affinities))):
                level[self._columns.matching(affinities[number])[self.clusters.rows]] = number
        return level

    @cached_property
    def order(self) -> Ints:
        """This sorts the clusters by overflow level, then score, then room, and then name."""
        available, count = self.room + self.clusters.held, len(self.clusters)
        if self.score.any() or self.overflow_level.any():
            return np.lexsort((-available, -self.score, self.overflow_level))
        # Only room counts here. Distinct keys avoid a stable sort, which is far slower.
        order: Ints = (np.arange(count) - available * count).argsort()
        return order

    @property
    def shares(self) -> dict[str, int]:
        """These are the replicas that each cluster gets, in the order of the clusters' names."""
        given = self.counts.nonzero()[0]
        given = given[self.chosen[given].argsort()]
        names = self._columns.names[self.clusters.rows[self.chosen[given]]]
        return dict(zip(names.tolist(), self.counts[given].tolist(), strict=True))

    def _run(self) -> Failure | None:
        chosen = self._choose()
        if isinstance(chosen, Failure):
            return chosen
        self.chosen = chosen
        counts = self._divide()
        if isinstance(counts, Failure):
            return counts
        self.counts = counts
        return None

    def _choose(self) -> Ints | Failure:
        """Return the positions of the clusters that the spread constraints choose."""
        binding, placement = self.binding, self.binding.placement
        if not placement.spreads:
            # Only the Aggregated strategy needs the clusters sorted.
            aggregated = binding.strategy is Strategy.AGGREGATED
            return self.order if aggregated else np.arange(len(self.clusters))
        by_cluster, by_region = placement.constraint("cluster"), placement.constraint("region")
        if by_cluster is None:
            message = "just support cluster and region spread constraint"
            return Failure(SCHEDULER_ERROR, "spreadByLabel is not supported", message)
        order = self.order
        available = (self.room + self.clusters.held)[order]
        if by_region is None:
            chosen = spread.by_cluster(binding, by_cluster, available)
        else:
            column = self._columns.fields["region"]
            names = ["".join(region) for region in column.code_of]
            region_codes = (names, column.codes[self.clusters.rows[order]])
            score = self.score[order]
            chosen = spread.by_region(
                binding, by_region, by_cluster, region_codes, score, available
            )
        return chosen if isinstance(chosen, Failure) else order[chosen]

    def _divide(self) -> Ints | Failure:
        """Return the number of replicas for each chosen cluster."""
        binding, chosen = self.binding, self.chosen
        if binding.strategy is Strategy.DUPLICATED:
            return np.full(len(chosen), binding.replicas if binding.has_replicas else 1)
        rows = self.clusters.rows[chosen]
        rank = self._columns.rank[rows]
        if binding.strategy.needs_room:
            held = self.clusters.held[chosen]
            return division.by_room(
                binding, held, self.room[chosen], self.overflow_level[chosen], rank
            )
        weights = np.zeros(len(rows), np.int64)
        for rule in binding.placement.static_weights:
            met = self._columns.matching(rule.target_cluster)[rows]
            weights = np.maximum(weights, met * rule.weight)
        if not weights.any():  # If no rule matches any cluster, all weigh the same.
            weights += 1
        return division.by_weight(binding, binding.replicas, weights, rank)

    def _no_fit(self) -> Failure:
        reasons = sorted(
            f"{len(rows)} {reason_of(plugin)}" for plugin, rows in self.refused.items()
        )
        why = ", ".join(reasons) or "no cluster exists"
        message = f"0/{len(self._columns.present)} clusters are available: {why}."
        return Failure(NO_CLUSTER_FIT, "no cluster fits", message)


def reason_of(plugin: KarmadaPlugin) -> str:
    """Return the text that says why a plugin's filter refuses clusters."""
    return plugin.reason or f"cluster(s) were refused by {plugin.name}"


def try_terms(
    framework: Framework, cache: ClusterCache, binding: Binding, freed: FreedRoom | None = None
) -> list[Attempt]:
    """Make an attempt for each affinity term in turn, and stop at the first that succeeds."""
    cache.refresh()
    attempts = []
    for term in binding.placement.terms_from(binding.term_name):
        attempts.append(Attempt(framework, cache, binding, term, freed))
        if not attempts[-1].failure:
            break
    return attempts
