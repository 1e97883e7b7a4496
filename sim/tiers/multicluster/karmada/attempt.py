"""One try at placing a binding: filter, score, choose clusters, divide. It changes nothing."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sim.tiers.multicluster.karmada import division, spread
from sim.tiers.multicluster.karmada.binding import NO_CLUSTER_FIT, SCHEDULER_ERROR, Binding, Failure
from sim.tiers.multicluster.karmada.framework import Framework
from sim.tiers.multicluster.karmada.freed import Freed
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.tiers.multicluster.karmada.inventory import Inventory
from sim.tiers.multicluster.karmada.placement import ClusterAffinity, Strategy, tiers_of
from sim.util.arrays import Ints


class Attempt:
    """Its arrays have one entry for each of the `clusters` that pass the filters."""

    def __init__(
        self,
        framework: Framework,
        inventory: Inventory,
        binding: Binding,
        term: ClusterAffinity,
        freed: Freed | None = None,
    ) -> None:
        self.framework, self.binding, self.term = framework, binding, term
        self._columns = columns = inventory.columns
        held = np.zeros(len(inventory.clusters), np.int64)
        held[inventory.rows(binding.shares)] = list(binding.shares.values())
        everyone = Clusters(inventory, columns.present, held[columns.present], term, freed)
        self.clusters, self.refused = framework.feasible(binding, everyone)
        # Places in `clusters`, and their replicas.
        self.chosen = self.counts = np.zeros(0, np.int64)
        self.failure = self._run() if len(self.clusters) else self._no_fit()

    @cached_property
    def score(self) -> Ints:
        return self.framework.scores(self.binding, self.clusters)

    @cached_property
    def room(self) -> Ints:
        binding, clusters = self.binding, self.clusters
        if not binding.replicas:  # upstream asks no estimator, so that all clusters tie
            return np.zeros(len(clusters), np.int64)
        room = self.framework.room(binding, clusters)
        if binding.finished:  # a Job that has ended in a cluster does not start there again
            room[np.isin(clusters.rows, clusters.inventory.rows(binding.finished))] = 0
        return room

    @cached_property
    def tier(self) -> Ints:
        tier, affinities = np.zeros(len(self.clusters), np.int64), tiers_of(self.term)
        for number in reversed(range(len(affinities))) if affinities[1:] else ():
            tier[self._columns.matching(affinities[number])[self.clusters.rows]] = number
        return tier

    @cached_property
    def order(self) -> Ints:
        """Equals stay in the order of their names."""
        available, count = self.room + self.clusters.held, len(self.clusters)
        if self.score.any() or self.tier.any():
            return np.lexsort((-available, -self.score, self.tier))
        # A first placement. Keys that are all distinct need no stable sort, which is far slower.
        return (np.arange(count) - available * count).argsort()

    @property
    def shares(self) -> dict[str, int]:
        given = np.flatnonzero(self.counts)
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
        binding, placement = self.binding, self.binding.placement
        if not placement.spreads:
            aggregated = binding.strategy is Strategy.AGGREGATED  # only it minds the order
            return self.order if aggregated else np.arange(len(self.clusters))
        clusters, regions = placement.constraint("cluster"), placement.constraint("region")
        if clusters is None:
            message = "just support cluster and region spread constraint"
            return Failure(SCHEDULER_ERROR, "spreadByLabel is not supported", message)
        order = self.order
        available = (self.room + self.clusters.held)[order]
        if regions is None:
            chosen = spread.by_cluster(binding, clusters, available)
        else:
            column = self._columns.fields["region"]
            names = ["".join(each) for each in column.code_of]
            homes = (names, column.codes[self.clusters.rows[order]])
            score = self.score[order]
            chosen = spread.by_region(binding, regions, clusters, homes, score, available)
        return chosen if isinstance(chosen, Failure) else order[chosen]

    def _divide(self) -> Ints | Failure:
        binding, chosen = self.binding, self.chosen
        if binding.strategy is Strategy.DUPLICATED:
            return np.full(len(chosen), binding.replicas if binding.has_replicas else 1)
        rows = self.clusters.rows[chosen]
        rank = self._columns.rank[rows]
        if binding.strategy.needs_room:
            held = self.clusters.held[chosen]
            return division.by_room(binding, held, self.room[chosen], self.tier[chosen], rank)
        weights = np.zeros(len(rows), np.int64)
        for rule in binding.placement.static_weights:
            met = self._columns.matching(rule.target_cluster)[rows]
            weights = np.maximum(weights, met * rule.weight)
        return division.by_weight(binding, binding.replicas, weights + (not weights.any()), rank)

    def _no_fit(self) -> Failure:
        said = sorted(f"{len(rows)} {reason_of(plugin)}" for plugin, rows in self.refused.items())
        why = ", ".join(said) or "no cluster exists"
        message = f"0/{len(self._columns.present)} clusters are available: {why}."
        return Failure(NO_CLUSTER_FIT, "no cluster fits", message)


def reason_of(plugin: KarmadaPlugin) -> str:
    return plugin.reason or f"cluster(s) were refused by {plugin.name}"


def try_terms(
    framework: Framework, inventory: Inventory, binding: Binding, freed: Freed | None = None
) -> list[Attempt]:
    """An attempt for each affinity term, up to the first that succeeds."""
    inventory.refresh()
    attempts = []
    for term in binding.placement.terms_from(binding.term_name):
        attempts.append(Attempt(framework, inventory, binding, term, freed))
        if not attempts[-1].failure:
            break
    return attempts
