"""The framework, which runs the enabled plugins at each extension point."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from sim.tiers.multicluster.hub.guard import call, mask, numbers, scores
from sim.tiers.multicluster.karmada.api.operator import Karmada
from sim.tiers.multicluster.karmada.api.placement import ClusterAffinity
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.cache.cache import ClusterCache
from sim.tiers.multicluster.karmada.cache.columns import ClusterColumns
from sim.tiers.multicluster.karmada.cache.freed_room import FreedRoom
from sim.tiers.multicluster.karmada.estimator.general import GeneralEstimator
from sim.tiers.multicluster.karmada.estimator.node_by_node import NodeEstimator
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.tiers.multicluster.karmada.scheduler.plugins import BUILT_IN
from sim.util.arrays import Ints

_MOST_REPLICAS = 2**31 - 1
_MOST_FILTERED = 256
Refused = dict[KarmadaPlugin, Ints]


class Framework:
    """The framework holds the filters, scorers and estimators that a configuration enables."""

    def __init__(self, config: Karmada, supplied: Sequence[KarmadaPlugin]) -> None:
        """Enable the plugins. One that the user supplied replaces a built-in one of its name."""
        built_in: list[KarmadaPlugin] = [kind() for kind in BUILT_IN]
        known = {plugin.name: plugin for plugin in (*built_in, *supplied)}
        self.unknown_plugins = sorted({name.lstrip("-") for name in config.plugins} - {"*", *known})
        estimators: list[KarmadaPlugin] = [GeneralEstimator()]
        if config.estimates_by_node:
            estimators.append(NodeEstimator())
        enabled = {plugin.name: plugin for plugin in estimators}
        enabled |= {name: plugin for name, plugin in known.items() if config.enables(name)}
        self.filters = _overriding("filter", enabled.values())
        self.scorers = _overriding("score", enabled.values())
        self.estimators = _overriding("max_replicas", enabled.values())
        self.all_built_in = not supplied
        # The filters answer alike for alike bindings without shares, until the columns change.
        self._filtered: dict[Hashable, tuple[Clusters, Refused]] = {}
        self._columns: ClusterColumns | None = None

    def feasible(
        self, binding: Binding, cache: ClusterCache, term: ClusterAffinity, freed: FreedRoom | None
    ) -> tuple[Clusters, Refused]:
        """Return the clusters that pass, and the rows that each filter was the first to refuse."""
        columns = cache.columns
        if columns is not self._columns or len(self._filtered) >= _MOST_FILTERED:
            self._columns, self._filtered = columns, {}
        key = None
        if self.all_built_in and not (binding.shares or freed):
            key = binding.workload.api_version, binding.kind, binding.placement, term
        if not (filtered := self._filtered.get(key)):
            held = np.zeros(len(cache.clusters), np.int64)
            held[cache.rows(binding.shares)] = list(binding.shares.values())
            clusters = Clusters(cache, columns.present, held[columns.present], term, freed)
            filtered = self._filter(binding, clusters)
            if key:
                self._filtered[key] = filtered
        return filtered

    def _filter(self, binding: Binding, clusters: Clusters) -> tuple[Clusters, Refused]:
        refused = {}
        for plugin in self.filters:
            if not len(clusters):
                break
            passes = call(
                plugin, "filter", binding.key, binding, clusters, check=mask(len(clusters))
            )
            if not passes.all():
                refused[plugin], clusters = clusters.rows[~passes], clusters.only(passes)
        return clusters, refused

    def scores(self, binding: Binding, clusters: Clusters) -> Ints:
        """Return each cluster's sum of the plugins' scores."""
        total, check = np.zeros(len(clusters), np.int64), scores(len(clusters))
        for plugin in self.scorers:
            total += call(plugin, "score", binding.key, binding, clusters, check=check)
        return total

    def estimates(self, binding: Binding, clusters: Clusters) -> dict[str, Ints]:
        """Return the room that each estimator sees, by its name. Below 0 means no opinion."""
        estimates, check = {}, numbers(len(clusters))
        for plugin in self.estimators:
            arguments = (binding.requirements, clusters)
            estimate = call(plugin, "max_replicas", binding.key, *arguments, check=check)
            estimates[plugin.name] = np.minimum(estimate, _MOST_REPLICAS).astype(np.int64)
        return estimates

    def room(self, binding: Binding, clusters: Clusters) -> Ints:
        """Return each cluster's room, which is the least of the estimates for it."""
        room = np.full(len(clusters), _MOST_REPLICAS)
        for estimate in self.estimates(binding, clusters).values():
            np.minimum(room, estimate, out=room, where=estimate >= 0)
        return room


def _overriding(method: str, plugins: Iterable[KarmadaPlugin]) -> list[KarmadaPlugin]:
    default = getattr(KarmadaPlugin, method)
    return [plugin for plugin in plugins if getattr(type(plugin), method) is not default]
