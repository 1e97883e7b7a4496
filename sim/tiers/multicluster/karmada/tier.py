"""Karmada as a tier of a simulation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sim.tiers.multicluster.hub.hub import Hub, HubTier, warning_with_names
from sim.tiers.multicluster.hub.placement import Placement
from sim.tiers.multicluster.karmada.api import cluster_kind, operator
from sim.tiers.multicluster.karmada.api.policy import ClusterPropagationPolicy, PropagationPolicy
from sim.tiers.multicluster.karmada.detector import Detector
from sim.tiers.multicluster.karmada.explain import explain
from sim.tiers.multicluster.karmada.scheduler.scheduler import Scheduler


class Karmada(HubTier):
    """This tier runs Karmada's detector and scheduler on the hub."""

    title = "Karmada"
    kinds = (cluster_kind.Cluster, PropagationPolicy, ClusterPropagationPolicy, operator.Karmada)
    unmodelled_groups = {
        "policy.karmada.io": "of Karmada's policies, only propagation is simulated",
        "work.karmada.io": "Karmada's bindings are made afresh from the workloads and policies",
        "apps.karmada.io": "Karmada's replicas are not rebalanced",
        "config.karmada.io": "Karmada's replicas are read by its built-in rules alone",
        "autoscaling.karmada.io": "replicas are not scaled by load or by the clock",
    }
    api_versions = {
        "PropagationPolicy": "policy.karmada.io/v1alpha1",
        "ClusterPropagationPolicy": "policy.karmada.io/v1alpha1",
    }
    configuration_kind = operator.Karmada

    def __init__(self, hub: Hub) -> None:
        super().__init__(hub)
        self._store = hub.store
        self._scheduler = Scheduler(hub, self)
        self._detector = Detector(hub, self._scheduler.put, self._scheduler.delete)
        hub.store.watch([operator.Karmada], self._configure)

    def state(self) -> dict[str, Any]:
        return {
            "bindings": {
                key: {
                    "replicas": dict(binding.shares) if binding.has_replicas else {},
                    "scheduled": binding.scheduled,
                }
                for key, binding in self._scheduler.bindings.items()
            }
        }

    def warnings(self) -> list[str]:
        warnings = [*self._detector.warnings(), *self._cluster_warnings()]
        undivided_kinds = {
            binding.kind
            for binding in self._scheduler.bindings.values()
            if not binding.has_replicas
        }
        return warnings + [
            f"Karmada sends a {kind} of this API whole to every chosen cluster, whatever the room"
            for kind in sorted(undivided_kinds)
        ]

    def explain_placement(self, placement: Placement) -> list[str]:
        return list(explain(self._scheduler, self._scheduler.bindings[placement.name]))

    def _cluster_warnings(self) -> Iterator[str]:
        bindings, cache = self._scheduler.bindings.values(), self._scheduler.cache
        placements = {binding.placement for binding in bindings}
        named = {name for placement in placements for name in placement.cluster_names}
        unknown = sorted(named.difference(cache.row_of)) if cache.row_of else []
        yield from warning_with_names("a policy names a cluster that has never joined:", unknown)
        without_room = [
            cluster.name
            for cluster in cache.clusters
            if not (
                cluster.status.resource_summary.allocatable or cluster.name in self.hub.with_nodes
            )
        ]
        if any(binding.strategy.needs_room for binding in bindings):
            yield from warning_with_names(
                "Karmada sees no room without nodes or a resourceSummary in", without_room
            )

    def _configure(self, old: operator.Karmada | None, new: operator.Karmada | None) -> None:
        """Apply the last Karmada object in the store, or the defaults if there is none."""
        *others, config = self._store.all(operator.Karmada).values() or [operator.Karmada()]
        self._scheduler.configure(config)
        self._detector.switch_priority(config.by_priority)
        unknown = self._scheduler.framework.unknown_plugins
        notes = [*config.unmodelled(), *(f"there is no plugin {name}" for name in unknown)]
        if others:
            notes.append("of several Karmada objects, only this one is used")
        for text in notes:
            self._store.ledger.warn(text, f"Karmada {config.name}")
