"""What Karmada tells the rest of a simulation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sim.tiers.multicluster.hub.hub import Hub, HubTier, naming
from sim.tiers.multicluster.hub.placement import Placement
from sim.tiers.multicluster.karmada import operator
from sim.tiers.multicluster.karmada.cluster import Cluster
from sim.tiers.multicluster.karmada.detector import Detector
from sim.tiers.multicluster.karmada.explain import explain
from sim.tiers.multicluster.karmada.policy import ClusterPropagationPolicy, PropagationPolicy
from sim.tiers.multicluster.karmada.scheduler import Scheduler


class Karmada(HubTier):
    title = "Karmada"
    kinds = (Cluster, PropagationPolicy, ClusterPropagationPolicy, operator.Karmada)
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
        found = [*self._detector.problems(), *self._about_clusters()]
        whole = {each.kind for each in self._scheduler.bindings.values() if not each.has_replicas}
        return found + [
            f"Karmada sends a {kind} of this API whole to every chosen cluster, whatever the room"
            for kind in sorted(whole)
        ]

    def explain_placement(self, placement: Placement) -> list[str]:
        return list(explain(self._scheduler, self._scheduler.bindings[placement.name]))

    def _about_clusters(self) -> Iterator[str]:
        bindings, inventory = self._scheduler.bindings.values(), self._scheduler.inventory
        named = {name for each in {b.placement for b in bindings} for name in each.cluster_names}
        unknown = sorted(named.difference(inventory.row_of)) if inventory.row_of else []
        yield from naming("a policy names a cluster that has never joined:", unknown)
        blank = [
            each.name
            for each in inventory.clusters
            if not (each.status.resource_summary.allocatable or each.name in self.hub.with_nodes)
        ]
        if any(each.strategy.needs_room for each in bindings):
            yield from naming("Karmada sees no room without nodes or a resourceSummary in", blank)

    def _configure(self, old: operator.Karmada | None, new: operator.Karmada | None) -> None:
        *others, config = self._store.all(operator.Karmada).values() or [operator.Karmada()]
        self._scheduler.configure(config)
        self._detector.switch_priority(config.by_priority)
        unknown = self._scheduler.framework.unknown
        notes = [*config.unmodelled(), *(f"there is no plugin {name}" for name in unknown)]
        for text in notes + ["of several Karmada objects, only this one is used"] * bool(others):
            self._store.ledger.warn(text, f"Karmada {config.name}")
