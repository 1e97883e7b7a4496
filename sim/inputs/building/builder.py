"""Builds a timeline from loaded inputs: first what no seed changes, then the random rows."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from sim.engine.limits import MAX_NODES, MAX_PODS, check_count
from sim.engine.rows import PodRows, unique_names
from sim.engine.timeline import Event
from sim.inputs.building.autoscaling import autoscaling_objects
from sim.inputs.building.events import EventMaker
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import NodeGroup, PoolNode, group_nodes
from sim.inputs.building.queueing import Queueing
from sim.inputs.building.quota_growth import with_scaled_quotas
from sim.inputs.building.recorded_changes import recorded_events
from sim.inputs.building.resizing import NodeMaker, pool_annotations
from sim.inputs.documents import devices, dumps
from sim.inputs.documents.manifests import identity, is_core, namespace_of
from sim.inputs.documents.patches import patched, with_patches
from sim.inputs.documents.pricing import Pricer
from sim.inputs.documents.run_times import with_run_times
from sim.inputs.documents.scaling import with_load
from sim.inputs.generators.workloads import Generator, fixed_devices
from sim.inputs.input_warnings import InputWarnings, Warn
from sim.inputs.scenario.row_options import claimed_devices
from sim.inputs.scenario.values import as_list
from sim.inputs.tables.trace import Stream, origins, replay, substreams
from sim.objects.decoding import Document
from sim.objects.errors import Bias, InputError, Remark, RunOnlyWarning
from sim.objects.kinds.node import Node
from sim.util.arrays import Ints
from sim.util.text import counted


@dataclass(frozen=True)
class Start:
    """The part of a timeline that no seed changes: the first objects, and the events."""

    documents: list[Document]
    events: list[Event]
    warnings: list[str]
    beside_dump: bool  # Some node or pod came from a real cluster.
    pooled: tuple[str, ...]  # These member clusters have pools.
    queueing: Queueing

    @cached_property
    def _nodes(self) -> list[Node]:
        return [PoolNode.of(each).node for each in self.documents if is_core(each, "Node")]

    def capacity(self, cluster: str, resource: str) -> int:
        """Sum a resource over one member cluster's nodes, or over all nodes if none is named."""
        nodes = (node for node in self._nodes if cluster in ("", node.cluster))
        return sum(node.allocatable.get(resource, 0) for node in nodes)


def generated_objects(loaded: LoadedInputs) -> list[Document]:
    """Return what pools, workloads and queues make, with at least one node of each pool."""
    made = _replicated_workloads(loaded) + _device_objects(loaded) + Queueing(loaded).objects()
    groups = {
        name: NodeGroup(name, pool) for name, pool in loaded.pools.items() if pool.spec.allocatable
    }
    maker = NodeMaker(groups, [], loaded.patches, InputWarnings().warn)
    for name, group in groups.items():
        made += maker.add(group, loaded.pool_sizes.get(name) or group.default_size or 1, name)
    return made


def _replicated_workloads(loaded: LoadedInputs) -> list[Document]:
    made = [each for each in loaded.workloads.values() if isinstance(each, Document)]
    return with_patches(made, loaded.patches)


def _device_objects(loaded: LoadedInputs) -> list[Document]:
    """Make the classes of the pools' devices, and the claim templates of the workloads."""
    made = [
        each
        for pool in loaded.pools.values()
        for each in devices.classes(pool.spec.drivers, pool.where)
    ]
    for name, workload in loaded.workloads.items():
        if counts := fixed_devices(loaded.written["workloads", name]):
            if isinstance(workload, Document):
                namespace = namespace_of(workload)
            else:
                namespace = workload.template.namespace
            made.append(devices.claim_template(name, namespace, counts, f"workloads.{name}"))
    return with_patches(list({identity(each): each for each in made}.values()), loaded.patches)


def build_start(loaded: LoadedInputs) -> Start:
    """Size the pools, add the workloads, apply `repack` and `load`, and make the events."""
    warnings, load = InputWarnings(loaded.warnings), loaded.load or 1.0
    if loaded.until is not None and (loaded.warm_up or 0) > loaded.until:
        raise InputError("the warm-up ends after the run does (`until`)")
    documents = with_run_times(list(loaded.documents))
    beside_dump = any(dumps.is_dumped(each) for each in documents if each.kind in ("Node", "Pod"))
    for trace in loaded.traces:
        warnings += [text for text in trace.warnings if text not in warnings]
    if kinds := sorted({k for trace in loaded.traces for k in as_list(trace.spec.replaces)}):
        source = next(trace.source for trace in loaded.traces if as_list(trace.spec.replaces))
        documents = dumps.without_kinds(documents, kinds, source, warnings.warn)
    # Nodes are only decoded here when something asks about pools.
    about_pools = loaded.pools or loaded.pool_sizes or loaded.events
    groups = group_nodes(loaded.documents, loaded.pools, warnings.warn) if about_pools else {}
    queueing = Queueing(loaded)
    maker = NodeMaker(groups, documents, loaded.patches, warnings.warn, queueing.labelled)
    documents = _with_pools(documents, loaded, groups, maker, warnings.warn)
    documents += autoscaling_objects(loaded, documents, groups, maker)
    documents += _unless_given(_replicated_workloads(loaded), documents, warnings.warn)
    documents += _unless_given(_device_objects(loaded), documents, InputWarnings().warn)
    if loaded.repack:
        documents = dumps.repacked(documents)
    events = []
    if loaded.events:
        event_maker = EventMaker(documents, maker, load, loaded.until, warnings.warn)
        events = list(event_maker.events(loaded.events))
    events += list(recorded_events(loaded, events, warnings.warn))
    documents = queueing.added_to(documents, maker.nodes, warnings.warn)
    for factors in filter(None, (loaded.scale_quotas, loaded.quota_factors)):
        by_resource = {"": 1.0} | factors if isinstance(factors, dict) else {"": factors}
        documents = [with_scaled_quotas(each, by_resource) for each in documents]
    if load != 1:
        documents = with_load(documents, load, warnings.warn)
    documents, events = Pricer(documents, warnings.warn).priced_input(documents, events)
    if loaded.nodes == "unlimited":
        documents = [each for each in documents if not is_core(each, "Node")]
    pooled_clusters = {group.models[0].node.cluster for group in groups.values()} - {""}
    return Start(documents, events, warnings, beside_dump, tuple(sorted(pooled_clusters)), queueing)


def _unless_given(made: list[Document], given: list[Document], warn: Warn) -> list[Document]:
    """Return the generated objects for which the files have none of the same name."""
    kinds = {each.kind for each in made}
    others = {identity(each): each for each in given if each.kind in kinds}
    for document in made:
        if other := others.get(identity(document)):
            warn(Remark(f"takes the place of {document.source}"), str(other))
    return [document for document in made if identity(document) not in others]


def _with_pools(
    documents: list[Document],
    loaded: LoadedInputs,
    groups: dict[str, NodeGroup],
    maker: NodeMaker,
    warn: Warn,
) -> list[Document]:
    """Bring each pool to its size, and annotate a declared pool's nodes with its name and price."""
    annotated: dict[int, Document] = {}
    added, removed, sizes = [], set[str](), {}
    for name, group in groups.items():
        size = loaded.pool_sizes.get(name, group.default_size)
        if size is None:
            where = group.declared.where if group.declared else name
            raise InputError(f"{where}: has no `nodes`; give a number, or run `schedsim plan`")
        sizes[name] = size
    check_count(sum(sizes.values()), MAX_NODES, "nodes", "pools")
    for name, group in groups.items():
        if group.declared:
            patch = {
                "metadata": {"annotations": pool_annotations(group, group.declared.spec.price)}
            }
            annotated |= {
                id(member.document): patched(member.document, patch) for member in group.members
            }
        kept = 0 if group.catalog else min(sizes[name], len(group.members))
        removed |= (gone := maker.remove(group, len(group.members) - kept))
        if gone and not (loaded.pool_sizes or loaded.warm_up or loaded.repack):
            _warn_of_displaced_pods(documents, gone, f"pools.{name}", warn)
        if sizes[name] > kept:
            added += maker.add(group, sizes[name] - kept, f"pools.{name}")
        if group.generated:
            removed |= maker.names_between(group, sizes[name], group.default_size or 0)
    documents = [annotated.get(id(each), each) for each in documents]
    if removed:
        documents = [each for each in documents if devices.node_of(each) not in removed]
    return added + (dumps.without_nodes(documents, removed) if removed else documents)


def _warn_of_displaced_pods(
    documents: list[Document], gone: set[str], where: str, warn: Warn
) -> None:
    on_them = (d for d in documents if is_core(d, "Pod") and dumps.node_of(d) in gone)
    if count := sum(not (dumps.belongs_to_node(d) or dumps.is_finished(d)) for d in on_them):
        text = (
            f"the run starts without the nodes of {counted(count, 'pod')}, and with no drain, so"
            " that move counts among its waits and outages: set `warmUp` to leave it out"
        )
        warn(Bias(text), where)


def draw_rows(loaded: LoadedInputs, start: Start, stream: Stream, warn: Warn) -> list[PodRows]:
    """Make the rows of every trace and generator for one run."""
    load, tables, seen = loaded.load or 1.0, [], Counter[str]()
    arrivals = defaultdict[str, list[Ints]](list)  # Several traces may be parts of one file.
    for trace, origin in zip(loaded.traces, origins(loaded.traces, start.beside_dump), strict=True):
        seen[trace.name] += 1
        streams = substreams(stream, f"trace/{trace.name}/{seen[trace.name]}")
        if trace.table.all_at_start and not trace.spec.fill:
            warn(
                RunOnlyWarning(
                    "has no times, so its pods all arrive at once and run for ever: for a replay,"
                    " add the columns arrival and duration"
                ),
                trace.source,
            )
        rows = replay(trace, origin, load, partial(start.capacity, trace.spec.cluster), streams)
        arrivals[trace.source].append(rows.arrival)
        rows = dataclasses.replace(rows, cluster=trace.spec.cluster)
        tables.append(rows.as_gangs(loaded.volcano_has_gangs) if trace.spec.gang else rows)
        check_count(sum(int(table.pods.sum()) for table in tables), MAX_PODS, "pods", trace.source)
    for source, parts in arrivals.items():
        # A row that arrives just as the run ends is too late, unless the run has no length.
        if (
            loaded.until is not None
            and (late := np.concatenate(parts) >= max(loaded.until, 1)).any()
        ):
            some = "all" if late.all() else f"{late.sum():,}"
            warn(Remark(f"{some} of its rows arrive after the end of the run (`until`)"), source)
    total = sum(int(table.pods.sum()) for table in tables)
    for workload in loaded.workloads.values():
        if isinstance(workload, Generator):
            rows = workload.rows(load, loaded.until, stream, warn)
            tables.append(rows.as_gangs(loaded.volcano_has_gangs) if workload.gang else rows)
            total += int(tables[-1].pods.sum())
            check_count(total, MAX_PODS, "pods in all", workload.where)
    return _with_unique_names([start.queueing.placed(rows) for rows in tables if len(rows)])


def claim_templates(tables: list[PodRows]) -> list[Document]:
    """Make the claim templates for the numbers of devices that the rows ask for."""
    wanted = {
        (template.namespace, *claimed): rows.source
        for rows in tables
        for template in rows.templates
        for claimed in claimed_devices(template)
    }
    return [
        devices.claim_template(name, namespace, {device_class: count}, source)
        for (namespace, name, device_class, count), source in wanted.items()
    ]


def _with_unique_names(tables: list[PodRows]) -> list[PodRows]:
    """Make the names unique across the tables, since two of them may both have a job-1."""
    if len(tables) < 2:
        return tables
    names, position, result = unique_names(pa.concat_arrays([t.names for t in tables])), 0, []
    for rows in tables:
        result.append(dataclasses.replace(rows, names=names.slice(position, len(rows))))
        position += len(rows)
    return result
