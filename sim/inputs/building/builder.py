"""From a recipe to a timeline: first what is the same for every seed, then the draws."""

from __future__ import annotations

import dataclasses
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa

from sim.engine.limits import MAX_NODES, MAX_PODS, check_count
from sim.engine.rows import PodRows, unique_names
from sim.engine.timeline import Event
from sim.inputs.building.events import EventMaker
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import NodeGroup, PoolNode, group_nodes
from sim.inputs.building.recorded_changes import recorded_events
from sim.inputs.building.resizing import NodeMaker, stamp_of
from sim.inputs.documents import devices, dumps
from sim.inputs.documents.manifests import identity, is_core, namespace_of
from sim.inputs.documents.patches import patched, with_patches
from sim.inputs.documents.scaling import with_load
from sim.inputs.generators.workloads import Generator
from sim.inputs.notes import Notes, Warn
from sim.inputs.scenario.values import as_list
from sim.inputs.tables.trace import Stream, origins, replay, substreams
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node


@dataclass(frozen=True)
class Start:
    """The part of a timeline that no seed changes."""

    documents: list[Document]
    events: list[Event]
    warnings: list[str]
    beside_dump: bool
    pooled: tuple[str, ...]

    @cached_property
    def _nodes(self) -> list[Node]:
        return [PoolNode.of(each).node for each in self.documents if is_core(each, "Node")]

    def capacity(self, cluster: str, resource: str) -> int:
        """Of one member's nodes, or else of all."""
        own = (node for node in self._nodes if cluster in ("", node.cluster))
        return sum(node.allocatable.get(resource, 0) for node in own)


def made_objects(recipe: LoadedInputs) -> list[Document]:
    """What the scenario's own pools and workloads make, with at least one node of each pool."""
    made = _deployments(recipe) + _for_devices(recipe)
    own = {
        name: NodeGroup(name, pool) for name, pool in recipe.pools.items() if pool.spec.allocatable
    }
    maker = NodeMaker(own, [], recipe.patches, Notes().warn)
    for name, group in own.items():
        made += maker.add(group, recipe.pool_sizes.get(name) or group.usual_size or 1, name)
    return made


def _deployments(recipe: LoadedInputs) -> list[Document]:
    made = [each for each in recipe.workloads.values() if isinstance(each, Document)]
    return with_patches(made, recipe.patches)


def _for_devices(recipe: LoadedInputs) -> list[Document]:
    """The classes of the pools' devices, and the claim templates of the workloads."""
    made = [
        each
        for pool in recipe.pools.values()
        for each in devices.classes(pool.spec.drivers, pool.where)
    ]
    for name, each in recipe.workloads.items():
        if counts := recipe.written["workloads", name].get("devices"):
            namespace = (
                namespace_of(each) if isinstance(each, Document) else each.template.namespace
            )
            made.append(devices.claim_template(name, namespace, counts, f"workloads.{name}"))
    return with_patches(list({identity(each): each for each in made}.values()), recipe.patches)


def build_start(recipe: LoadedInputs) -> Start:
    notes, load = Notes(recipe.warnings), recipe.load or 1.0
    if recipe.until is not None and (recipe.warm_up or 0) > recipe.until:
        raise InputError("the warm-up ends after the run does (`until`)")
    documents = list(recipe.documents)
    beside_dump = any(dumps.is_dumped(each) for each in documents if each.kind in ("Node", "Pod"))
    for trace in recipe.traces:
        notes += [text for text in trace.warnings if text not in notes]
    if kinds := sorted({k for trace in recipe.traces for k in as_list(trace.spec.replaces)}):
        source = next(trace.source for trace in recipe.traces if as_list(trace.spec.replaces))
        documents = dumps.without_kinds(documents, kinds, source, notes.warn)
    # Nodes are only decoded here when something asks about pools.
    about_pools = recipe.pools or recipe.pool_sizes or recipe.events
    groups = group_nodes(recipe.documents, recipe.pools, notes.warn) if about_pools else {}
    maker = NodeMaker(groups, documents, recipe.patches, notes.warn)
    documents = _with_pools(documents, recipe, groups, maker)
    documents += _unless_given(_deployments(recipe), documents, notes.warn)
    documents += _unless_given(_for_devices(recipe), documents, Notes().warn)
    if recipe.repack:
        documents = dumps.repacked(documents)
    events = []
    if recipe.events:
        events = list(
            EventMaker(documents, maker, load, recipe.until, notes.warn).of(recipe.events)
        )
    events += list(recorded_events(recipe, events, notes.warn))
    if load != 1:
        documents = with_load(documents, load, notes.warn)
    if recipe.nodes == "unlimited":
        documents = [each for each in documents if not is_core(each, "Node")]
    homes = {group.models[0].node.cluster for group in groups.values()} - {""}
    return Start(documents, events, notes, beside_dump, tuple(sorted(homes)))


def _unless_given(made: list[Document], given: list[Document], warn: Warn) -> list[Document]:
    kinds = {each.kind for each in made}
    others = {identity(each): each for each in given if each.kind in kinds}
    for document in made:
        if other := others.get(identity(document)):
            warn(f"takes the place of {document.source}", str(other))
    return [document for document in made if identity(document) not in others]


def _with_pools(
    documents: list[Document], recipe: LoadedInputs, groups: dict[str, NodeGroup], maker: NodeMaker
) -> list[Document]:
    stamped: dict[int, Document] = {}
    added, removed, sizes = [], set[str](), {}
    for name, group in groups.items():
        size = recipe.pool_sizes.get(name, group.usual_size)
        if size is None:
            where = group.declared.where if group.declared else name
            raise InputError(f"{where}: has no `nodes`; give a number, or run `schedsim plan`")
        sizes[name] = size
    check_count(sum(sizes.values()), MAX_NODES, "nodes", "pools")
    for name, group in groups.items():
        if group.declared:
            stamp = {"metadata": {"annotations": stamp_of(group, group.declared.spec.price)}}
            stamped |= {id(m.document): patched(m.document, stamp) for m in group.members}
        if sizes[name] > len(group.members):
            added += maker.add(group, sizes[name] - len(group.members), f"pools.{name}")
        removed |= maker.remove(group, len(group.members) - sizes[name])
        if group.generated:
            removed |= maker.names_between(group, sizes[name], group.usual_size or 0)
    documents = [stamped.get(id(each), each) for each in documents]
    if removed:
        documents = [each for each in documents if devices.node_of(each) not in removed]
    return added + (dumps.without_nodes(documents, removed) if removed else documents)


def draw_rows(recipe: LoadedInputs, start: Start, stream: Stream, warn: Warn) -> list[PodRows]:
    load, tables, seen = recipe.load or 1.0, [], Counter[str]()
    for trace, origin in zip(recipe.traces, origins(recipe.traces, start.beside_dump), strict=True):
        seen[trace.name] += 1
        own = substreams(stream, f"trace/{trace.name}/{seen[trace.name]}")
        if trace.table.all_at_start and not trace.spec.fill:
            warn("has no times, so its pods all arrive at once and run for ever", trace.source)
        rows = replay(trace, origin, load, partial(start.capacity, trace.spec.cluster), own)
        if recipe.until is not None and len(rows) and rows.arrival.max() > recipe.until:
            some = "all" if rows.arrival.min() > recipe.until else "some"
            warn(f"{some} of its rows arrive after the end of the run (`until`)", trace.source)
        rows = dataclasses.replace(rows, cluster=trace.spec.cluster)
        tables.append(rows.as_gangs() if trace.spec.gang else rows)
        check_count(sum(int(each.pods.sum()) for each in tables), MAX_PODS, "pods", trace.source)
    total = sum(int(each.pods.sum()) for each in tables)
    for workload in recipe.workloads.values():
        if isinstance(workload, Generator):
            tables.append(workload.rows(load, recipe.until, stream, warn))
            total += int(tables[-1].pods.sum())
            check_count(total, MAX_PODS, "pods in all", workload.where)
    return _named_apart([rows for rows in tables if len(rows)])


def _named_apart(tables: list[PodRows]) -> list[PodRows]:
    """Two tables may well both have a job-1."""
    if len(tables) < 2:
        return tables
    names, position, result = unique_names(pa.concat_arrays([t.names for t in tables])), 0, []
    for rows in tables:
        result.append(dataclasses.replace(rows, names=names.slice(position, len(rows))))
        position += len(rows)
    return result
