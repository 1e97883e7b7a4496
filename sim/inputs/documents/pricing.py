"""Gives each node its price by one rule, whoever makes the node."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sim.engine.timeline import Apply, Event
from sim.inputs.documents.manifests import cluster_of, is_core, section
from sim.inputs.documents.patches import patched
from sim.inputs.input_warnings import Warn
from sim.objects.catalog.catalog import Catalog
from sim.objects.catalog.kinds import InstanceType, PriceList
from sim.objects.decoding import Document
from sim.objects.errors import Bias
from sim.objects.kinds.node import Node
from sim.objects.meta import NODE_POOL, PRICE
from sim.util.text import counted

_OVERRULED = (
    "Karpenter's nodes are of many types, so they cost what the catalog says and not the pool's"
    " `price`{}: to use your own prices, put them in the catalog"
)
_AMOUNTS = ". For its {} at the start, that is {:,.2f} an hour and not {:,.2f}"
_NO_SUCH_PRICE = ". The catalog has no {} price for some of them, so these count as on-demand"
_MIXED = (
    "the catalog has no price for this type, so these nodes of Karpenter's cost the `price` they"
    " were given while others cost the catalog's: add it, so that all costs are from one list"
)
_AS_ON_DEMAND = (
    "the catalog has no {} price for some nodes: they count as on-demand, so the cost may be too"
    " high; add those prices"
)
_UNPRICED = (
    "the catalog has no price for the type of some nodes, so the cost is too low: add it, or give"
    " the pool a `price`"
)


def catalog_in(documents: Iterable[Document], cluster: str = "") -> Catalog | None:
    """Return the catalog that holds in a cluster, or None if the documents have none for it."""
    ours = [d for d in documents if d.kind in ("InstanceType", "PriceList") and _counts(d, cluster)]
    types = [InstanceType.read(each) for each in ours if each.kind == "InstanceType"]
    lists = [PriceList.read(each) for each in ours if each.kind == "PriceList"]
    return Catalog(types, lists) if ours else None


def _counts(document: Document, cluster: str) -> bool:
    return document.group == InstanceType.group and cluster_of(document) in ("", cluster)


@dataclasses.dataclass
class _PoolPrices:
    """What a pool's nodes of the start cost, and where the catalog overruled a given price."""

    nodes: int = 0
    by_catalog: float = 0.0
    given: float = 0.0
    overruled: bool = False
    missing_kinds: set[str] = dataclasses.field(default_factory=set)

    @property
    def warning(self) -> str:
        amounts = _AMOUNTS.format(counted(self.nodes, "node"), self.by_catalog, self.given)
        missing = _NO_SUCH_PRICE.format(" or ".join(sorted(self.missing_kinds)))
        return _OVERRULED.format(amounts * bool(self.nodes) + missing * bool(self.missing_kinds))


class Pricer:
    """Prices nodes by the catalog that is among some documents."""

    def __init__(self, documents: Sequence[Document], warn: Warn) -> None:
        self._documents, self._warn = documents, warn
        self._catalogs: dict[str, Catalog | None] = {}
        self._pools = defaultdict[tuple[str, str], _PoolPrices](_PoolPrices)

    def priced_input(
        self, documents: Iterable[Document], events: Iterable[Event]
    ) -> tuple[list[Document], list[Event]]:
        """Price the start and the events, and warn once of each pool whose price is overruled."""
        start = [self._priced(each, at_start=True) for each in documents]
        later = list(map(self._priced_event, events))
        for (cluster, name), pool in self._pools.items():
            if pool.overruled:
                self._warn(Bias(pool.warning), f"pool {name}" + f" of {cluster}" * bool(cluster))
        return start, later

    def _priced_event(self, event: Event) -> Event:
        """Return the event with prices on the nodes that it applies."""
        action = event.action
        if not isinstance(action, Apply) or not any(d.kind == "Node" for d in action.documents):
            return event
        documents = tuple(map(self._priced, action.documents))
        return dataclasses.replace(event, action=dataclasses.replace(action, documents=documents))

    def _priced(self, document: Document, at_start: bool = False) -> Document:
        """Return a node with its price, or a NodeGroup with that of its templates."""
        if is_core(document, "Node"):
            return self._priced_node(document, cluster_of(document), at_start)
        if (document.group, document.kind) != (InstanceType.group, "NodeGroup"):
            return document

        def template(data: Any) -> Any:
            if not isinstance(data, dict):
                return data
            node = Document({"apiVersion": "v1", "kind": "Node"} | data, document.source)
            priced = self._priced_node(node, cluster_of(document))
            return data if priced is node else priced.data

        spec = dict(section(document.data, "spec"))
        if "template" in spec:
            spec["template"] = template(spec["template"])
        if isinstance(others := spec.get("otherTemplates"), list):
            spec["otherTemplates"] = list(map(template, others))
        return Document(document.data | {"spec": spec}, document.source)

    def price(self, node: Node, given: float | None, cluster: str) -> float | None:
        """Return the price that a node was `given`, unless it has none or Karpenter chose it."""
        catalog, name, kind = self._catalog(cluster), node.instance_type, node.capacity_type
        if catalog is None or not name or (given is not None and NODE_POOL not in node.labels):
            return given
        price = catalog.price(name, node.zone, kind)
        lacks_kind = price is None
        if price is None and (price := catalog.price(name, node.zone)) is None:
            self._warn(_UNPRICED if given is None else _MIXED, name)
            return given
        if given is not None and not math.isclose(given, price, rel_tol=1e-3):
            pool = self._pools[cluster, node.pool]
            pool.overruled = True
            if lacks_kind:
                pool.missing_kinds.add(kind)
        elif lacks_kind:
            self._warn(_AS_ON_DEMAND.format(kind), "")
        return price

    def _catalog(self, cluster: str) -> Catalog | None:
        if cluster not in self._catalogs:
            self._catalogs[cluster] = catalog_in(self._documents, cluster)
        return self._catalogs[cluster]

    def _priced_node(self, document: Document, cluster: str, at_start: bool = False) -> Document:
        if self._catalog(cluster) is None:
            return document
        node = Node.read(document)
        price = self.price(node, node.price, cluster)
        if at_start and price is not None and node.price is not None:
            pool = self._pools[cluster, node.pool]
            pool.nodes += 1
            pool.by_catalog += price
            pool.given += node.price
        if price == node.price:
            return document
        return patched(document, {"metadata": {"annotations": {PRICE: repr(price)}}})
