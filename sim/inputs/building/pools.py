"""Sorts nodes into pools, which a scenario declares or the nodes' labels name."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sim.inputs.building.instance_types import check_type, of_type
from sim.inputs.documents.manifests import in_cluster, is_core
from sim.inputs.documents.pricing import Pricer, catalog_in
from sim.inputs.generators.workloads import check_resource_name
from sim.inputs.input_warnings import InputWarnings, Warn, warn_of_bytes
from sim.inputs.scenario.fields import Autoscale, PoolSpec
from sim.inputs.scenario.values import taint_fields
from sim.objects.catalog.catalog import Catalog
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.node import KUBELET_LABELS, Node
from sim.objects.meta import POOL
from sim.objects.pods.podspec import RESTART_ALL_CONTAINERS
from sim.objects.validation.strict import strict
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS
from sim.objects.values.selectors import LabelSelector


@dataclass(frozen=True)
class Pool:
    """A pool, as `Inputs.pools` describes it."""

    name: str
    size: int | None  # The size is None if it is left for a plan to find.
    price: float | None  # This is the price of one node for one hour.
    zones: tuple[str, ...]
    allocatable: dict[str, int]  # This is what a new node has, in counted units.
    cost: float | None = None  # This is the price of all its nodes for one hour.
    instance_type: str = ""  # This and the next are those of a new node, if its labels tell.
    architecture: str = ""


@dataclass(frozen=True)
class PoolNode:
    """A node, both as its document and decoded."""

    document: Document
    node: Node

    @classmethod
    def of(cls, document: Document) -> PoolNode:
        return cls(document, Node.read(document))

    @property
    def healthy(self) -> bool:
        """Whether the node is neither cordoned nor tainted for its health or removal."""
        spec = self.node.spec
        return not spec.unschedulable and len(self.node.permanent_taints) == len(spec.taints)

    @cached_property
    def type(self) -> Hashable:
        """A key that is equal for nodes of one size with the same permanent taints.

        Memory is rounded to GiB, since nodes of one machine type differ a little in it.
        """
        allocatable = self.node.allocatable
        sizes = {
            name: allocatable[name] for name in allocatable if name in (CPU, PODS) or "/" in name
        }
        nonzero = frozenset(item for item in sizes.items() if item[1])
        return (
            nonzero,
            round(allocatable.get(MEMORY, 0) / 2**30),
            frozenset(self.node.permanent_taints),
        )


@dataclass(frozen=True)
class DeclaredPool:
    """What a scenario, or `plan --like`, says about a pool."""

    where: str
    spec: PoolSpec
    selector: LabelSelector | None = None
    model: PoolNode | None = None  # New nodes are copies of this one.
    # If `plan --like` picked the pool's nodes, these are their full names.
    names: frozenset[str] | None = None
    generated: bool = False


def read_pool(name: str, data: Any, source: str, path: str, warn: Warn) -> DeclaredPool:
    """Decode and check an entry of `pools`. With `allocatable`, also make its model node."""
    where = f"{source}: {path}"
    if isinstance(data, dict) and data.get("nodes") == "unlimited":
        raise InputError(f"{where}.nodes: give a number, or `nodes: unlimited` beside `pools`")
    spec = strict(data, PoolSpec, source, path)
    try:
        place = "selector"
        selector = None if spec.selector is None else LabelSelector.from_text(spec.selector)
        place = "taints"
        for each in spec.taints:
            taint_fields(each, needs_effect=True)
    except ValueError as error:
        raise InputError(f"{where}.{place}: {error}") from None
    if not (spec.allocatable or spec.describes_nodes):
        return DeclaredPool(where, spec, selector)
    for resource, amount in spec.allocatable.items():
        check_resource_name(resource, f"{where}.allocatable")
        warn_of_bytes(resource, amount / 1000, f"{where}.allocatable", warn)
        if resource == GPU and amount % 1000:
            raise InputError(f"{where}.allocatable.{GPU}: must be a whole number")
    return _of_new_nodes(name, spec, where)


def _of_new_nodes(name: str, spec: PoolSpec, where: str) -> DeclaredPool:
    taints = [taint_fields(each, needs_effect=True) for each in spec.taints]
    allocatable = {PODS: "110"} | {key: _quantity(value) for key, value in spec.allocatable.items()}
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"labels": KUBELET_LABELS | {POOL: name} | spec.labels},
        "spec": {"taints": taints},
        "status": {"allocatable": allocatable, "declaredFeatures": [RESTART_ALL_CONTAINERS]},
    }
    model = PoolNode.of(in_cluster(Document(node, where), spec.cluster))
    return DeclaredPool(where, spec, model=model, generated=True)


def _quantity(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)


@dataclass
class NodeGroup:
    """A pool, with the nodes of the files that are in it as `members`."""

    name: str
    declared: DeclaredPool | None = None
    members: list[PoolNode] = field(default_factory=list)
    catalog: Catalog | None = None  # It is set if the scenario gives the pool a `type`.
    pricer: Pricer | None = None

    @property
    def generated(self) -> bool:
        """Whether the pool's nodes are described in the scenario, and do not come from files."""
        return self.declared is not None and self.declared.generated

    @property
    def default_size(self) -> int | None:
        """The pool's size unless a study sets it, or None if the scenario leaves it open."""
        given = self.declared.spec.nodes if self.declared else None
        if given is None and self.autoscale:
            return max(self.autoscale.min, len(self.members))
        return given if given is not None or self.generated else len(self.members)

    @property
    def autoscale(self) -> Autoscale | None:
        given = self.declared.spec.autoscale if self.declared else None
        return given if isinstance(given, Autoscale) else None

    @property
    def zones(self) -> tuple[str, ...]:
        """The zones for new nodes: those that the scenario gives, or else the present ones."""
        if self.declared and self.declared.spec.zones:
            return tuple(dict.fromkeys(map(str, self.declared.spec.zones)))
        return tuple(sorted({each.node.zone for each in self.members or self.models} - {""}))

    @property
    def models(self) -> list[PoolNode]:
        """The nodes that new ones may copy: those of the commonest type, healthy ones first."""
        if not (self.catalog and self.declared):
            return self._present_models
        name, one_per_zone = (
            self.declared.spec.type,
            {m.node.zone: m for m in self._present_models[::-1]},
        )
        return [PoolNode.of(of_type(m.document, name, self.catalog)) for m in one_per_zone.values()]

    @property
    def _present_models(self) -> list[PoolNode]:
        if self.declared and self.declared.model:
            return [self.declared.model]
        commonest = Counter(each.type for each in self.members).most_common(1)[0][0]
        alike = [each for each in self.members if each.type == commonest]
        return sorted(alike, key=lambda each: not each.healthy)

    @property
    def given_price(self) -> float | None:
        """A new node's price per hour where no catalog has one: the pool's, or its model's."""
        return self._given_price(self.models[0].node)

    @property
    def price(self) -> float | None:
        """A new node's price per hour."""
        return self._price(self.models[0].node)

    def cost(self, size: int | None) -> float | None:
        """Return the price of one hour of so many nodes. Today's may be of several types."""
        if size == len(self.members) and not self.catalog:
            prices = (self._price(each.node) for each in self.members)
            if known := [price for price in prices if price is not None]:
                return math.fsum(known)
        return None if size is None or self.price is None else size * self.price

    def _given_price(self, node: Node) -> float | None:
        price = self.declared.spec.price if self.declared else None
        return node.price if price is None else float(price)

    def _price(self, node: Node) -> float | None:
        given = self._given_price(node)
        return self.pricer.price(node, given, node.cluster) if self.pricer else given


def group_nodes(
    documents: tuple[Document, ...], declared: dict[str, DeclaredPool], warn: Warn
) -> dict[str, NodeGroup]:
    """Put each node in the first pool that picks it, or else in the one that its labels name."""
    groups = {name: NodeGroup(name, pool) for name, pool in declared.items()}
    for document in (each for each in documents if is_core(each, "Node")):
        node = Node.read(document)
        member = PoolNode(document, node)
        named_by = [name for name, pool in declared.items() if node.full_name in (pool.names or ())]
        selected_by = [
            name
            for name, pool in declared.items()
            if pool.selector is not None
            and pool.spec.cluster == node.cluster
            and pool.selector.matches(node.labels)
        ]
        if len(selected_by) > 1:
            text = (
                f"selects nodes that are already in the pool {selected_by[0]}, where they stay, so"
                " this pool is smaller than its selector says: narrow one of the two"
            )
            warn(text, declared[selected_by[1]].where)
        name = (*named_by, *selected_by, node.pool)[0]
        group = groups.setdefault(name, NodeGroup(name))
        if group.declared and group.declared.selector and not (named_by or selected_by):
            group = groups.setdefault(f"{name}-other", NodeGroup(f"{name}-other"))
        elif group.generated and group.declared:
            problem = "the files already have nodes of this pool; rename it, or drop allocatable"
            raise InputError(f"{group.declared.where}: {problem}")
        group.members.append(member)
    for name, pool in declared.items():
        if not (groups[name].members or pool.model):
            if pool.selector is not None:
                raise InputError(f"{pool.where}: its selector matches no node")
            # A name that is close to another pool's is more likely a slip than a new pool.
            hint = suggestion(name, [other for other, group in groups.items() if group.members])
            if hint or not pool.spec.type:
                raise InputError(f"{pool.where}: give allocatable, or a selector{hint}")
            groups[name].declared = _of_new_nodes(name, pool.spec, pool.where)
        if pool.spec.type:
            catalog = catalog_in(documents, pool.spec.cluster)
            groups[name].catalog = check_type(pool.spec.type, catalog, pool.where)
    pricer = Pricer(documents, InputWarnings().warn)
    for group in groups.values():
        group.pricer = pricer
    return groups
