"""Gives each node that has no price that of its instance type."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from sim.engine.timeline import Apply, Event
from sim.inputs.documents.manifests import cluster_of, is_core, section
from sim.inputs.documents.patches import patched
from sim.inputs.input_warnings import Warn
from sim.objects.catalog.catalog import Catalog
from sim.objects.catalog.kinds import InstanceType, PriceList
from sim.objects.decoding import Document
from sim.objects.kinds.node import Node
from sim.objects.meta import PRICE


def catalog_in(documents: Iterable[Document], cluster: str = "") -> Catalog | None:
    """Return the catalog that holds in a cluster, or None if the documents have none for it."""
    ours = [d for d in documents if d.kind in ("InstanceType", "PriceList") and _counts(d, cluster)]
    types = [InstanceType.read(each) for each in ours if each.kind == "InstanceType"]
    lists = [PriceList.read(each) for each in ours if each.kind == "PriceList"]
    return Catalog(types, lists) if ours else None


def _counts(document: Document, cluster: str) -> bool:
    return document.group == InstanceType.group and cluster_of(document) in ("", cluster)


class Pricer:
    """Prices nodes by the catalog that is among some documents."""

    def __init__(self, documents: Sequence[Document], warn: Warn) -> None:
        self._documents, self._warn = documents, warn
        self._catalogs: dict[str, Catalog | None] = {}

    def priced_event(self, event: Event) -> Event:
        """Return the event with prices on the nodes that it applies."""
        action = event.action
        if not isinstance(action, Apply) or not any(d.kind == "Node" for d in action.documents):
            return event
        documents = tuple(map(self.priced, action.documents))
        return dataclasses.replace(event, action=dataclasses.replace(action, documents=documents))

    def priced(self, document: Document) -> Document:
        """Return a node with its price. Any other document is returned as it is."""
        if not is_core(document, "Node"):
            return document
        if (cluster := cluster_of(document)) not in self._catalogs:
            self._catalogs[cluster] = catalog_in(self._documents, cluster)
        catalog = self._catalogs[cluster]
        if catalog is None or PRICE in section(document.data, "metadata", "annotations"):
            return document
        node = Node.read(document)
        name, kind = node.instance_type, node.capacity_type
        price = catalog.price(name, node.zone, kind)
        if price is None and (price := catalog.price(name, node.zone)) is not None:
            self._warn(
                f"the catalog has no {kind} price for some nodes: they count as on-demand, so the"
                " cost may be too high; add those prices",
                "",
            )
        if price is None:
            if name:
                self._warn(
                    "the catalog has no price for the type of some nodes, so the cost is too "
                    "low: add it, or give the pool a `price`",
                    name,
                )
            return document
        return patched(document, {"metadata": {"annotations": {PRICE: repr(price)}}})
