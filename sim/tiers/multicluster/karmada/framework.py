"""The plugins in force, by extension point."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sim.tiers.multicluster.hub.guard import call, mask, numbers, scores
from sim.tiers.multicluster.karmada.binding import Binding
from sim.tiers.multicluster.karmada.general_estimator import GeneralEstimator
from sim.tiers.multicluster.karmada.interface import Clusters, KarmadaPlugin
from sim.tiers.multicluster.karmada.node_estimator import NodeEstimator
from sim.tiers.multicluster.karmada.operator import Karmada
from sim.tiers.multicluster.karmada.plugins import BUILT_IN
from sim.util.arrays import Ints

_MOST = 2**31 - 1


class Framework:
    def __init__(self, config: Karmada, own: Sequence[KarmadaPlugin]) -> None:
        """One of the user's `own` replaces a built-in plugin of its name."""
        built_in: list[KarmadaPlugin] = [kind() for kind in BUILT_IN]
        known = {plugin.name: plugin for plugin in (*built_in, *own)}
        self.unknown = sorted({name.lstrip("-") for name in config.plugins} - {"*", *known})
        estimators = [GeneralEstimator(), *[NodeEstimator()] * config.estimates_by_node]
        enabled = {plugin.name: plugin for plugin in estimators}
        enabled |= {name: plugin for name, plugin in known.items() if config.enables(name)}
        self.filters, self.scorers, self.estimators = (
            [p for p in enabled.values() if getattr(type(p), at) is not getattr(KarmadaPlugin, at)]
            for at in ("filter", "score", "max_replicas")
        )
        self.all_built_in = not own

    def feasible(
        self, binding: Binding, clusters: Clusters
    ) -> tuple[Clusters, dict[KarmadaPlugin, Ints]]:
        """Those that pass, and the rows that each filter was the first to refuse."""
        refused = {}
        for plugin in self.filters:
            if not len(clusters):
                break
            met = call(plugin, "filter", binding.key, binding, clusters, check=mask(len(clusters)))
            if not met.all():
                refused[plugin], clusters = clusters.rows[~met], clusters.only(met)
        return clusters, refused

    def scores(self, binding: Binding, clusters: Clusters) -> Ints:
        total, check = np.zeros(len(clusters), np.int64), scores(len(clusters))
        for plugin in self.scorers:
            total += call(plugin, "score", binding.key, binding, clusters, check=check)
        return total

    def estimates(self, binding: Binding, clusters: Clusters) -> dict[str, Ints]:
        """By estimator. An answer below 0 is no opinion."""
        found, check = {}, numbers(len(clusters))
        for plugin in self.estimators:
            asked = (binding.requirements, clusters)
            given = call(plugin, "max_replicas", binding.key, *asked, check=check)
            found[plugin.name] = np.minimum(given, _MOST).astype(np.int64)
        return found

    def room(self, binding: Binding, clusters: Clusters) -> Ints:
        room = np.full(len(clusters), _MOST)
        for given in self.estimates(binding, clusters).values():
            np.minimum(room, given, out=room, where=given >= 0)
        return room
