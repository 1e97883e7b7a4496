"""Growing and shrinking pools."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from sim.engine.limits import MAX_NODES, check_count
from sim.inputs.building.pools import NodeGroup, PoolNode
from sim.inputs.documents import devices, dumps
from sim.inputs.documents.manifests import full_name, in_cluster, name_of, section
from sim.inputs.documents.patches import Patch, patched, with_patches
from sim.inputs.notes import Warn
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.meta import BETA_ZONE, HOSTNAME, POOL, PRICE, ZONE, qualified

# A label with the node's name as its value is the node's own, unless its key is like these.
_SHARED_LABEL = re.compile("zone|region|pool|group|type|role|class", re.IGNORECASE)


class NodeMaker:
    """Adds and removes nodes of the pools, keeping their zones even."""

    def __init__(
        self,
        groups: dict[str, NodeGroup],
        documents: list[Document],
        patches: Iterable[Patch],
        warn: Warn,
    ) -> None:
        """`patches` are for generated nodes; the files' nodes have had theirs."""
        self._groups, self._documents, self._patches, self._warn = groups, documents, patches, warn
        self._taken = {each.node.full_name for group in groups.values() for each in group.members}
        self._in_zone = {
            name: Counter(each.node.zone for each in group.members)
            for name, group in groups.items()
        }

    def group(self, name: str, where: str) -> NodeGroup:
        if name not in self._groups:
            raise InputError(f"{where}: {unknown_pool(name, self._groups)}")
        return self._groups[name]

    def remove(self, group: NodeGroup, number: int) -> set[str]:
        """The names of the nodes that go: from the fullest zone, unhealthy ones first."""
        by_zone: dict[str, list[str]] = {}
        for member in sorted(group.members, key=lambda each: not each.healthy):
            by_zone.setdefault(member.node.zone, []).append(member.node.full_name)
        gone = set()
        for _ in range(number):
            zone = max(by_zone, key=lambda zone: (len(by_zone[zone]), zone))
            gone.add(by_zone[zone].pop())
            self._in_zone[group.name][zone] -= 1
        return gone

    def add(self, group: NodeGroup, number: int, where: str) -> list[Document]:
        """New nodes, and with copies of a dumped node what else it brings along."""
        check_count(len(self._taken) + number, MAX_NODES, "nodes", where)
        models, zones, in_zone = group.models, group.zones or ("",), self._in_zone[group.name]
        if number and len({each.type for each in group.members}) > 1:
            text = f"the pool {group.name} has nodes of several types; new ones are like"
            self._warn(f"{text} {models[0].node.name or 'the given one'}", "")
        # A node of the same zone has the right values for every label that follows the zone.
        model_in = {z: next((m for m in models if m.node.zone == z), models[0]) for z in zones}
        extras = self._brought_by({model.node.full_name for model in model_in.values()} - {""})
        if group.declared and group.generated:
            extras[""] = devices.slices(group.declared.spec.drivers, group.declared.where)
        names, made = self._names(group), []
        stamp = stamp_of(group, group.price)
        for _ in range(number):
            zone = min(zones, key=in_zone.__getitem__)
            in_zone[zone] += 1
            name, model = next(names), model_in[zone]
            own = [_moved(each, name) for each in extras.get(model.node.full_name, ())]
            new = [_copy_of(model, name, zone, stamp), *own]
            made += [in_cluster(each, model.node.cluster) for each in new]
        return with_patches(made, self._patches) if group.generated else made

    def names_between(self, group: NodeGroup, size: int, usual: int) -> set[str]:
        """The nodes that a generated pool has at its usual size, and not at this one."""
        prefix = qualified(group.models[0].node.cluster, _prefix(group))
        return {f"{prefix}-{number}" for number in range(size, usual)} - self._taken

    def _names(self, group: NodeGroup) -> Iterator[str]:
        prefix, cluster = _prefix(group), group.models[0].node.cluster
        for number in count():
            name = f"{prefix}-{number}"
            if qualified(cluster, name) not in self._taken:
                self._taken.add(qualified(cluster, name))
                yield name

    def _brought_by(self, nodes: set[str]) -> dict[str, list[Document]]:
        """Each node's volume limits, devices, and own pods that no DaemonSet here makes."""
        found: dict[str, list[Document]] = {name: [] for name in nodes}
        documents = self._documents if nodes else []
        daemon_sets = {dumps.key_of(each) for each in documents if each.kind == "DaemonSet"}
        for each in documents:
            if each.kind == "CSINode" and full_name(each) in nodes:
                found[full_name(each)].append(each)
            elif devices.node_of(each) in nodes:
                found[devices.node_of(each)].append(each)
            elif each.kind == "Pod" and dumps.node_of(each) in nodes:
                unmade = dumps.belongs_to_node(each) and dumps.owner_of(each) not in daemon_sets
                if unmade and not dumps.is_finished(each):
                    found[dumps.node_of(each)].append(each)
        return found


def unknown_pool(name: str, groups: dict[str, NodeGroup]) -> str:
    hint = suggestion(name, groups) or f" (the pools are: {', '.join(groups) or 'none'})"
    return f"there is no pool {name}{hint}"


def _prefix(group: NodeGroup) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", group.name.lower()) + ("" if group.generated else "-new")


def stamp_of(group: NodeGroup, price: float | None) -> dict[str, str]:
    return {POOL: group.name} | ({} if price is None else {PRICE: repr(float(price))})


def _copy_of(model: PoolNode, name: str, zone: str, stamp: dict[str, str]) -> Document:
    node = model.node
    own = {node.name, node.labels.get(HOSTNAME)} - {"", None}
    labels = {k: v for k, v in node.labels.items() if v not in own or _SHARED_LABEL.search(k)}
    if zone and zone != node.zone:
        follow = [k for k, value in labels.items() if value == node.zone and "zone" in k.lower()]
        labels |= dict.fromkeys(follow if BETA_ZONE in follow else [*follow, ZONE], zone)
    taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in model.lasting_taints]
    status = section(model.document.data, "status")
    data = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels | {HOSTNAME: name}, "annotations": stamp},
        "spec": {"taints": taints},
        "status": {key: status[key] for key in ("capacity", "allocatable") if key in status},
    }
    return Document(data, model.document.source)


def _moved(document: Document, node: str) -> Document:
    if document.kind == "ResourceSlice":
        return devices.slice_for_node(document, node)
    if document.kind == "CSINode":
        return patched(document, {"metadata": {"name": node}})
    meta = {"name": f"{name_of(document)}-{node}", "deletionTimestamp": None}
    spec = {"nodeName": node, "affinity": {"nodeAffinity": None}}
    return patched(document, {"metadata": meta, "spec": spec})
