"""The instance types that Karpenter chooses from: a catalog's, or else those of its nodes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from sim.engine.api.store import Store
from sim.objects.catalog import aws
from sim.objects.catalog.catalog import Catalog
from sim.objects.catalog.kinds import (
    ON_DEMAND,
    SPOT,
    InstanceType,
    InstanceTypeSpec,
    Offering,
    PriceList,
)
from sim.objects.decoding import Labels
from sim.objects.kinds.node import KUBELET_LABELS, Node
from sim.objects.meta import NODE_POOL, REGION, ZONE, ObjectMeta
from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.tiers.karpenter.kinds import NodePool
from sim.tiers.karpenter.planning.requirements import ZONE_ID

_DEFAULT_ZONES = ("zone-a", "zone-b", "zone-c")
_AWS_ZONE = re.compile(r"([a-z]{2}(?:-[a-z]+)+-\d)[a-z]")
# Types that have no price are ranked by these prices of a core, a byte and a GPU.
_RANKING_PRICES = {CPU: 0.032, MEMORY: 0.004 / 2**30, GPU: 1.0}


class Sources:
    """Makes the catalog and lists the zones. It remembers those of nodes that have gone."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._samples: dict[tuple[str, str], Node] = {}  # The keys are type and capacity type.
        self._zones: dict[str, dict[str, str]] = {}
        self.unpriced: set[str] = set()  # The prices of these types only rank them.
        # The keys are NodePool, type and capacity type.
        self._given_prices: dict[tuple[str, str, str], float] = {}

    def learn(self, node: Node) -> bool:
        """Take note of a node that Karpenter did not launch, and say whether it had news."""
        before = len(self._samples), len(self._zones)
        if node.instance_type and not self._store.all(InstanceType):
            self._samples.setdefault((node.instance_type, node.capacity_type), node)
            if node.price is not None:
                key = node.labels.get(NODE_POOL, ""), node.instance_type, node.capacity_type
                self._given_prices.setdefault(key, node.price)
        if node.zone:
            labels = {key: node.labels[key] for key in (REGION, ZONE_ID) if key in node.labels}
            self._zones.setdefault(node.zone, labels)
        return before != (len(self._samples), len(self._zones))

    def price(self, pool: str, name: str, capacity_type: str, listed: float) -> float | None:
        """Return what a new node costs. Without a catalog, that is as much as its like does."""
        if name in self.unpriced:
            return None
        lists = Catalog((), self._store.all(PriceList).values())
        if self._store.all(InstanceType) or lists.price(name, "", capacity_type) is not None:
            return listed
        return self._given_prices.get((pool, name, capacity_type), listed)

    def catalog(self) -> Catalog:
        store, self.unpriced = self._store, set()
        lists = store.all(PriceList).values()
        if types := store.all(InstanceType):
            return Catalog(types.values(), lists)
        store.ledger.warn(
            "there is no catalog, so Karpenter launches only the types of the nodes, and a large"
            " one may cost no more than a small one: give a catalog as one more input"
        )
        by_type: dict[str, list[Node]] = {}
        for (name, _), node in self._samples.items():
            by_type.setdefault(name, []).append(node)
        prices = Catalog((), lists)
        return Catalog([self._type_of(nodes, prices) for nodes in by_type.values()], lists)

    def zones(self, catalog: Catalog, pools: Iterable[NodePool]) -> dict[str, dict[str, str]]:
        """Return the zones that the nodes, the catalog or the pools name, with their labels."""
        asked = [each for pool in pools for each in pool.spec.template.spec.requirements]
        named = {
            z for each in asked if (each.key, each.operator) == (ZONE, "In") for z in each.values
        }
        zones = {}
        for zone in sorted({*self._zones, *catalog.zones, *named}) or _DEFAULT_ZONES:
            match = _AWS_ZONE.fullmatch(zone)
            zones[zone] = ({REGION: match[1]} if match else {}) | self._zones.get(zone, {})
        return zones

    def _type_of(self, nodes: list[Node], prices: Catalog) -> InstanceType:
        name, status = nodes[0].instance_type, nodes[0].status
        capacity = status.capacity or status.allocatable
        labels = aws.labels_of_name(name)
        if labels:
            labels[aws.LABEL + "cpu"] = str(math.ceil(capacity.get(CPU, 0) / 1000))
        for key, value in nodes[0].labels.items():
            if key in KUBELET_LABELS or key.startswith(aws.LABEL):
                labels[key] = value
        known = {node.capacity_type: node.price for node in nodes if node.price is not None}
        if not known and prices.price(name) is None:
            self.unpriced.add(name)
            rank = sum(each * capacity.get(key, 0) / 1000 for key, each in _RANKING_PRICES.items())
            known = {node.capacity_type: rank for node in nodes}
        offerings = tuple(Offering(known[k], "", k) for k in (ON_DEMAND, SPOT) if k in known)
        spec = InstanceTypeSpec(Labels(labels), capacity, status.allocatable, offerings)
        return InstanceType(metadata=ObjectMeta(name), spec=spec)
