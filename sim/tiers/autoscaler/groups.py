"""The node groups: their limits, their nodes, and the templates of their new nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from sim.cluster.state import padded
from sim.controllers.nodes.drain import stays_with_node
from sim.controllers.workloads.owners import owner_of
from sim.objects.decoding import Labels
from sim.objects.kinds.node import Node
from sim.objects.meta import POOL
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import MINUTE
from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.objects.values.taints import NOT_READY, UNREACHABLE
from sim.tiers.autoscaler.cloud_names import pool_names, pools_of
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.autoscaler.kinds import CloudGroup, ClusterAutoscalerStatus, NodeGroup, NodeGroupSpec
from sim.tiers.nodes.holds import may_grow, may_shrink
from sim.tiers.nodes.provider import Provider
from sim.tiers.nodes.templates import NodeTemplate, daemons_on
from sim.util.arrays import Ints

_GPU_TYPE_LABELS = (
    "k8s.amazonaws.com/accelerator",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
)


def gpu_type(node: Node) -> str | None:
    return next((node.labels[key] for key in _GPU_TYPE_LABELS if key in node.labels), None)


def capacity(node: Node) -> dict[str, int]:
    return (node.status.capacity or node.status.allocatable).counted()


def limited_amounts(node: Node) -> Counter[str]:
    """Return what a node counts towards the cluster's limits, by the flag of each limit."""
    amounts = capacity(node)
    counted = Counter(
        {"cores-total": -(-amounts.get(CPU, 0) // 1000), "memory-total": amounts.get(MEMORY, 0)}
    )
    if name := gpu_type(node):
        counted[f"gpu-total={name}"] = amounts.get(GPU, 0) // 1000
    return counted


def limits(flags: Flags) -> Iterator[tuple[str, int, int]]:
    """Yield each limit's key in `limited_amounts`, its minimum and its maximum."""
    yield "cores-total", flags.cores_total.least, flags.cores_total.most
    yield "memory-total", flags.memory_total.least * 2**30, flags.memory_total.most * 2**30
    for each in flags.gpu_total:
        yield f"gpu-total={each.name}", each.least, each.most


def is_unready(node: Node) -> bool:
    return any(taint.key in (NOT_READY, UNREACHABLE) for taint in node.spec.taints)


@dataclass(eq=False)
class Template:
    """A group's next node in one zone: as the autoscaler expects it, and as the cloud makes it."""

    group: Group
    expected: NodeTemplate
    daemons: list[Shape]  # These pods are expected on it.
    delivered: NodeTemplate

    @property
    def node(self) -> Node:
        return self.expected.node

    @cached_property
    def key(self) -> Hashable:
        """A key that is equal for templates that any pod fits alike."""
        node = self.expected.named("template").node
        return node.labels, node.spec, node.status, tuple(self.daemons)


@dataclass(eq=False)
class Group:
    name: str
    spec: NodeGroupSpec
    cloud_names: list[str]
    nodes: dict[str, Node] = field(default_factory=dict)
    starting: dict[str, Template] = field(default_factory=dict)
    in_zone: Counter[str] = field(default_factory=Counter)  # It counts the starting nodes too.
    unready: set[str] = field(default_factory=set)
    templates: dict[str, Template] = field(default_factory=dict)  # They go by zone.
    may_grow: bool = True
    may_shrink: bool = True

    @property
    def size(self) -> int:
        return len(self.nodes) + len(self.starting)

    @property
    def room(self) -> int:
        return max(0, self.spec.max_size - self.size)


class Groups:
    """All groups of one cluster, in step with its nodes. Make it anew if their objects change."""

    def __init__(self, provider: Provider, flags: Flags, earlier: Groups | None) -> None:
        self._provider, self._flags = provider, flags
        self._store, self._cluster = store, _ = provider.context.store, provider.context.cluster
        self.by_name = {
            name: Group(name, each.spec, []) for name, each in store.all(NodeGroup).items()
        }
        self._add_cloud_groups()
        self._numbers = {group: number + 1 for number, group in enumerate(self.by_name.values())}
        self.of_node: dict[str, Group] = {}
        self.number_of: Ints = np.zeros(0, np.int64)  # It has each row's group, from 1, or else 0.
        self.totals: Counter[str] = Counter()  # It sums `limited_amounts`, with starting nodes.
        self.unready = 0
        for node in store.all(Node).values():
            self.node_changed(None, node)
        for group in self.by_name.values():
            pools = {group.name, *(node.pool for node in group.nodes.values())}
            group.may_grow = all(may_grow(store, pool) for pool in pools)
            group.may_shrink = all(may_shrink(store, pool) for pool in pools)
            if before := earlier and earlier.by_name.get(group.name):
                group.templates = {z: _for(group, each) for z, each in before.templates.items()}
                for name, template in before.starting.items():
                    self._count_starting(name, _for(group, template))

    def order(self, template: Template) -> None:
        node = self._provider.order(template.delivered, template.group.name)
        self._count_starting(node.name, template)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._count(old, -1)
        if new:
            self._count(new, 1)

    def templates(self, group: Group) -> list[Template]:
        """List a template for each of the group's zones, the one with the fewest nodes first."""
        spec = group.spec
        given = {node.zone: node for node in filter(None, [spec.template, *spec.other_templates])}
        for zone in given or group.in_zone:
            # The one template of a group may leave out its zone.
            model = self._model(group, zone if len(given) != 1 else None)
            known = group.templates.get(zone)
            delivered = None
            if zone in given:
                node = _in_pool(given[zone], group.name)
                delivered = NodeTemplate(node, spec.slices)
            if model and not (known and known.node is model):
                group.templates[zone] = self._copy_of(group, model, delivered)
            elif delivered and not model and not (known and known.node.name):
                shapes = daemons_on(delivered.node, self._daemon_shapes())
                group.templates[zone] = Template(group, delivered, shapes, delivered)
        templates = (each for zone, each in group.templates.items() if zone in given or not given)
        return sorted(templates, key=lambda each: group.in_zone[each.delivered.node.zone])

    def _model(self, group: Group, zone: str | None) -> Node | None:
        """Find a node to copy: one that is healthy, if possible for a minute by now."""
        clock, first = self._store.clock, None
        started = clock.origin + clock.now - self._provider.context.settings.latency.node_startup
        for node in group.nodes.values():
            if zone in (None, node.zone) and not (node.spec.unschedulable or is_unready(node)):
                is_new = node.name in self._provider.added
                if not is_new or (node.metadata.creation_timestamp or 0) + MINUTE <= started:
                    return node
                first = first or node
        return None if group.spec.template else first

    def _copy_of(self, group: Group, model: Node, delivered: NodeTemplate | None) -> Template:
        copy = NodeTemplate.copy_of(self._cluster, model)
        pods = self._cluster.pods_on[self._cluster.row_of[model.name]]
        shapes = [pod.shape for pod in pods if stays_with_node(pod) and not pod.terminating]
        present = set(map(owner_of, shapes))
        shapes += [
            shape
            for shape in daemons_on(copy.named("template").node, self._daemon_shapes())
            if owner_of(shape) not in present
            and (self._flags.force_ds or shape.spec.priority_class_name == "system-node-critical")
        ]
        return Template(
            group, copy, shapes, copy._replace(node=delivered.node) if delivered else copy
        )

    def _daemon_shapes(self) -> list[Shape]:
        return self._provider.context.controllers.daemon_shapes()

    def _count_starting(self, name: str, template: Template) -> None:
        template.group.starting[name] = template
        template.group.in_zone[template.delivered.node.zone] += 1
        self.of_node[name] = template.group
        self.totals.update(limited_amounts(template.delivered.node))

    def _count(self, node: Node, sign: int) -> None:
        name, unready = node.name, is_unready(node)
        if (group := self.of_node.pop(name, None)) and (ordered := group.starting.pop(name, None)):
            group.in_zone[ordered.delivered.node.zone] -= 1
            self.totals.subtract(limited_amounts(ordered.delivered.node))
        (self.totals.update if sign > 0 else self.totals.subtract)(limited_amounts(node))
        self.unready += sign * unready
        group = next(filter(None, map(self.by_name.get, pool_names(node))), None)
        self.number_of = padded(self.number_of, len(self._cluster.allocatable))
        self.number_of[self._cluster.row_of[name]] = (
            self._numbers[group] * (sign > 0) if group else 0
        )
        if group is None:
            return
        group.in_zone[node.zone] += sign
        if sign < 0:
            del group.nodes[name]
            group.unready.discard(name)
            return
        group.nodes[name], self.of_node[name] = node, group
        if unready:
            group.unready.add(name)

    def _add_cloud_groups(self) -> None:
        """Add the groups of `--nodes` and of the status. Several for one pool count as one."""
        store = self._store
        named = {
            r.name: CloudGroup(name=r.name, min_size=r.least, max_size=r.most)
            for r in self._flags.nodes
        }
        for status in store.all(ClusterAutoscalerStatus).values():
            named |= {each.name: each for each in status.spec.node_groups}
        by_pool: defaultdict[str, list[CloudGroup]] = defaultdict(list)
        for each, pool in pools_of(named.values(), store.all(Node).values(), self.by_name).items():
            if pool is not None:
                by_pool[pool].append(each)
            elif each.max_size:
                store.ledger.warn(
                    "no pool has this group's nodes, so it is not scaled: "
                    "describe it as a pool with `allocatable` and `autoscale`",
                    f"Cluster Autoscaler's group {each.name[-80:]}",
                )
        for pool, parts in by_pool.items():
            least, most = sum(p.min_size for p in parts), sum(p.max_size for p in parts)
            group = Group(pool, NodeGroupSpec(min_size=least, max_size=most), [])
            self.by_name.setdefault(pool, group).cloud_names += [each.name for each in parts]


def _for(group: Group, template: Template) -> Template:
    return Template(group, template.expected, template.daemons, template.delivered)


def _in_pool(node: Node, pool: str) -> Node:
    """Return a template without a name, and with the label of its pool if nothing else says it."""
    labels = node.shared_labels | ({} if POOL in node.metadata.annotations else {POOL: pool})
    return replace(node, metadata=replace(node.metadata, name="", labels=Labels(labels)))
