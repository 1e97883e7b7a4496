"""A pod without spread constraints is spread by the selectors of its Services and its owner."""

from __future__ import annotations

from typing import Any

from sim.cluster.state import Cluster
from sim.objects.decoding import Labels
from sim.objects.kinds.policy import Service
from sim.objects.kinds.workloads import SPREAD_OWNERS, ReplicationController
from sim.objects.pods.label_index import SelectorIndex
from sim.objects.pods.shape import PodFilter, Shape
from sim.objects.values.selectors import LabelSelector, Requirement

_OWNERS: dict[str, Any] = {kind.__name__: kind for kind in SPREAD_OWNERS}


class DefaultSelectors:
    """The selectors that pods' default spread constraints use."""

    def __init__(self, cluster: Cluster) -> None:
        self._store = cluster.store
        self._services: SelectorIndex[str] = SelectorIndex()
        for service in self._store.all(Service).values():
            self._changed(None, service)
        self._store.watch([Service], self._changed)

    def of(self, shape: Shape) -> LabelSelector | None:
        """Return the selectors of the shape's Services and owner joined into one, or None."""
        labels: dict[str, str] = {}
        if len(self._services):
            for key in self._services.candidates(shape):
                service = self._store.all(Service)[key]
                selected = service.spec.selector
                if (
                    service.namespace == shape.namespace
                    and selected.items() <= shape.labels.items()
                ):
                    labels |= selected
        reference = shape.template.owner
        if not (labels or reference):
            return None
        requirements: tuple[Requirement, ...] = ()
        if reference and (kind := _OWNERS.get(reference.kind)):
            owner = self._store.all(kind).get(f"{shape.namespace}/{reference.name}")
            same_group = reference.api_version.rpartition("/")[0] in ("", kind.group)
            if same_group and owner and owner.spec.selector:
                requirements = owner.spec.selector.requirements
                if kind is ReplicationController:  # Its labels replace those of the Services.
                    labels = {
                        k: v for k, v in labels.items() if all(r.key != k for r in requirements)
                    }
        selector = LabelSelector(Labels(labels), requirements)
        return None if selector.empty else selector

    def _changed(self, old: Service | None, new: Service | None) -> None:
        if old:
            self._services.discard(old.key)
        if new and new.spec.selector:
            self._services.add(
                new.key, PodFilter(LabelSelector(new.spec.selector), (new.namespace,))
            )
