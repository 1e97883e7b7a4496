"""Grows and shrinks pools before a run, and makes the nodes of `addNodes` events."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count

from sim.engine.limits import MAX_NODES, check_count
from sim.inputs.building.pools import NodeGroup, PoolNode
from sim.inputs.building.topology import domain_labels
from sim.inputs.documents import devices, dumps
from sim.inputs.documents.manifests import full_name, in_cluster, name_of, section
from sim.inputs.documents.patches import Patch, patched, with_patches
from sim.inputs.input_warnings import Warn
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.meta import BETA_ZONE, HOSTNAME, POOL, PRICE, ZONE, qualified


class NodeMaker:
    """Adds and removes nodes of the pools, keeping their zones even."""

    def __init__(
        self,
        groups: dict[str, NodeGroup],
        documents: list[Document],
        patches: Iterable[Patch],
        warn: Warn,
        finish: Callable[[Document], Document] = lambda node: node,
    ) -> None:
        """Keep `patches` for generated nodes only. The files' nodes are already patched.

        Every new node passes through `finish`, and is kept in `nodes`.
        """
        self._finish = finish
        self.nodes: list[Document] = []
        self._groups, self._documents, self._patches, self._warn = groups, documents, patches, warn
        self._taken = {each.node.full_name for group in groups.values() for each in group.members}
        self._in_zone = {
            name: Counter(each.node.zone for each in group.members)
            for name, group in groups.items()
        }

    def group(self, name: str, where: str) -> NodeGroup:
        """Return the pool of this name. Raise InputError if there is none."""
        if name not in self._groups:
            raise InputError(f"{where}: {unknown_pool(name, self._groups)}")
        return self._groups[name]

    def remove(self, group: NodeGroup, number: int) -> set[str]:
        """Choose nodes to remove, from the fullest zone and unhealthy ones first."""
        by_zone: dict[str, list[str]] = {}
        for member in sorted(group.members, key=lambda each: not each.healthy):
            by_zone.setdefault(member.node.zone, []).append(member.node.full_name)
        removed = set()
        for _ in range(number):
            zone = max(by_zone, key=lambda zone: (len(by_zone[zone]), zone))
            removed.add(by_zone[zone].pop())
            self._in_zone[group.name][zone] -= 1
        return removed

    def add(self, group: NodeGroup, number: int, where: str) -> list[Document]:
        """Make new nodes in the emptiest zones, each with its devices and other objects."""
        check_count(len(self._taken) + number, MAX_NODES, "nodes", where)
        models, zones, in_zone = group.models, group.zones or ("",), self._in_zone[group.name]
        if number and not group.catalog and len({each.type for each in group.members}) > 1:
            text = f"the pool {group.name} has nodes of several types; new ones are like"
            model_name = models[0].node.instance_type or models[0].node.name or "the given one"
            self._warn(f"{text} {model_name}: give the pool a `type` to choose another", "")
        # A node of the same zone has the right values for every label that follows the zone.
        model_in = {z: next((m for m in models if m.node.zone == z), models[0]) for z in zones}
        extras = self._objects_of_nodes(
            {model.node.full_name for model in model_in.values()} - {""}
        )
        if group.declared and group.generated:
            extras[""] = devices.slices(group.declared.spec.drivers, group.declared.where)
        names, made = self._names(group), []
        annotations = pool_annotations(group, group.given_price)
        for _ in range(number):
            zone = min(zones, key=in_zone.__getitem__)
            in_zone[zone] += 1
            name, model = next(names), model_in[zone]
            copies = [_for_new_node(each, name) for each in extras.get(model.node.full_name, ())]
            node = _copy_node(model, name, zone, annotations)
            if group.declared and (sizes := group.declared.spec.topology):
                labels = domain_labels(sizes, _prefix(group), zone, in_zone[zone] - 1)
                node = patched(node, {"metadata": {"labels": labels}})
            self.nodes.append(self._finish(node))
            new = [self.nodes[-1], *copies]
            made += [in_cluster(each, model.node.cluster) for each in new]
        return with_patches(made, self._patches) if group.generated else made

    def templates(self, group: NodeGroup) -> tuple[list[Document], list[Document]]:
        """Make a node for each of a pool's zones, and its slices. None of them joins the pool."""
        maker = NodeMaker(
            {group.name: NodeGroup(group.name)}, self._documents, self._patches, self._warn
        )
        made = maker.add(group, len(group.zones) or 1, f"pools.{group.name}")
        nodes = [each for each in made if each.kind == "Node"]
        return nodes, [each for each in made if devices.node_of(each) == full_name(nodes[0])]

    def names_between(self, group: NodeGroup, size: int, default_size: int) -> set[str]:
        """Name the nodes that a generated pool has at its default size, and not at `size`."""
        prefix = qualified(group.models[0].node.cluster, _prefix(group))
        return {f"{prefix}-{number}" for number in range(size, default_size)} - self._taken

    def _names(self, group: NodeGroup) -> Iterator[str]:
        prefix, cluster = _prefix(group), group.models[0].node.cluster
        for number in count():
            name = f"{prefix}-{number}"
            if qualified(cluster, name) not in self._taken:
                self._taken.add(qualified(cluster, name))
                yield name

    def _objects_of_nodes(self, nodes: set[str]) -> dict[str, list[Document]]:
        """Return each node's CSINode, its slices and its own pods that no DaemonSet makes."""
        by_node: dict[str, list[Document]] = {name: [] for name in nodes}
        documents = self._documents if nodes else []
        daemon_sets = {
            dumps.key_of(document) for document in documents if document.kind == "DaemonSet"
        }
        for document in documents:
            if document.kind == "CSINode" and full_name(document) in nodes:
                by_node[full_name(document)].append(document)
            elif devices.node_of(document) in nodes:
                by_node[devices.node_of(document)].append(document)
            elif document.kind == "Pod" and dumps.node_of(document) in nodes:
                needs_copy = (
                    dumps.belongs_to_node(document) and dumps.owner_of(document) not in daemon_sets
                )
                if needs_copy and not dumps.is_finished(document):
                    by_node[dumps.node_of(document)].append(document)
        return by_node


def unknown_pool(name: str, groups: Collection[str]) -> str:
    """Word the error for a pool that does not exist."""
    hint = suggestion(name, groups) or f" (the pools are: {', '.join(groups) or 'none'})"
    return f"there is no pool {name}{hint}"


def _prefix(group: NodeGroup) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", group.name.lower()) + ("" if group.generated else "-new")


def pool_annotations(group: NodeGroup, price: float | None) -> dict[str, str]:
    """Return the annotations that tell a run of a node's pool and price."""
    return {POOL: group.name} | ({} if price is None else {PRICE: repr(float(price))})


def _copy_node(model: PoolNode, name: str, zone: str, annotations: dict[str, str]) -> Document:
    """Copy a node under a new name and zone, without its images, cordon or transient taints."""
    node = model.node
    labels = node.shared_labels
    if zone and zone != node.zone:
        zone_keys = [k for k, value in labels.items() if value == node.zone and "zone" in k.lower()]
        labels |= dict.fromkeys(zone_keys if BETA_ZONE in zone_keys else [*zone_keys, ZONE], zone)
    taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in node.permanent_taints]
    status = section(model.document.data, "status")
    data = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels | {HOSTNAME: name}, "annotations": annotations},
        "spec": {"taints": taints},
        "status": {key: status[key] for key in ("capacity", "allocatable") if key in status},
    }
    return Document(data, model.document.source)


def _for_new_node(document: Document, node: str) -> Document:
    """Copy a node's ResourceSlice, CSINode or pod for a new node of this name."""
    if document.kind == "ResourceSlice":
        return devices.slice_for_node(document, node)
    if document.kind == "CSINode":
        return patched(document, {"metadata": {"name": node}})
    meta = {"name": f"{name_of(document)}-{node}", "deletionTimestamp": None}
    spec = {"nodeName": node, "affinity": {"nodeAffinity": None}}
    status = {"phase": None, "conditions": None}  # The copy is Ready, even if its model is not.
    return patched(document, {"metadata": meta, "spec": spec, "status": status})
