"""Adapts a recording's events to a scenario that resizes, prices or patches their objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from fnmatch import fnmatchcase

from sim.engine.timeline import Apply, Delete, Event, Scale
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import NodeGroup, group_nodes
from sim.inputs.building.resizing import pool_annotations
from sim.inputs.documents import devices, dumps
from sim.inputs.documents.manifests import identity, is_core, name_of, section
from sim.inputs.documents.patches import matches, patched, with_patches
from sim.inputs.documents.scaling import with_load
from sim.inputs.input_warnings import InputWarnings, Warn
from sim.objects.decoding import Document
from sim.objects.errors import Assumption
from sim.objects.meta import RECORDED

_AS_RECORDED = "pods that come or go in a recording stay as they were recorded"


def recorded_events(
    loaded: LoadedInputs, scenario_events: list[Event], warn: Warn
) -> Iterator[Event]:
    """Yield the events of all recordings, with the scenario's patches, pools and load applied."""
    events = [event for trace in loaded.traces for event in trace.recorded_events]
    if not events:
        return
    _warn_of_ineffective_changes(loaded, scenario_events, warn)
    group_of = _pool_by_node(loaded, events) if loaded.pools or loaded.pool_sizes else {}
    end_markers = [event for event in events if not _documents(event)]
    for event in events:
        for document in with_patches(list(_documents(event)), loaded.patches):
            is_node = document.kind in ("Node", "CSINode")
            group = group_of.get(name_of(document) if is_node else devices.node_of(document))
            if group and _is_sized(group, loaded):
                how = "is autoscaled" if group.autoscale else "has a set size"
                text = f"the pool {group.name} {how}, so its nodes' recorded changes are"
                warn(f"{text} not replayed", event.where)
                continue
            if group and group.declared and document.kind == "Node":
                annotations = pool_annotations(group, group.declared.spec.price)
                document = patched(document, {"metadata": {"annotations": annotations}})
            if loaded.load and isinstance(event.action, Apply):
                [document] = with_load([document], loaded.load, InputWarnings().warn)
            if _is_before_the_end(event, loaded) and not (is_node and loaded.nodes == "unlimited"):
                kind = Apply if isinstance(event.action, Apply) else Delete
                yield dataclasses.replace(event, action=kind((document,)))
    yield from (event for event in end_markers if _is_before_the_end(event, loaded))


def _documents(event: Event) -> tuple[Document, ...]:
    assert isinstance(event.action, Apply | Delete)
    return event.action.documents


def _is_before_the_end(event: Event, loaded: LoadedInputs) -> bool:
    return loaded.until is None or int(event.time) <= loaded.until


def _pool_by_node(loaded: LoadedInputs, events: list[Event]) -> dict[str, NodeGroup]:
    """Return the pool of each node that exists at any time, by the node's name."""
    later = [each for e in events if isinstance(e.action, Apply) for each in e.action.documents]
    nodes = {identity(d): d for d in reversed([*loaded.documents, *later]) if is_core(d, "Node")}
    groups = group_nodes(tuple(nodes.values()), loaded.pools, InputWarnings().warn)
    return {each.node.name: group for group in groups.values() for each in group.members}


def _is_sized(group: NodeGroup, loaded: LoadedInputs) -> bool:
    """Tell whether the scenario or a study has set the pool's size, or its limits."""
    declared = group.declared is not None and group.declared.spec.nodes is not None
    return declared or group.autoscale is not None or group.name in loaded.pool_sizes


def _warn_of_ineffective_changes(
    loaded: LoadedInputs, scenario_events: list[Event], warn: Warn
) -> None:
    """Warn of patches, events and load that cannot reach the pods that are replayed as rows."""
    recorded = [
        d for d in loaded.documents if RECORDED in section(d.data, "metadata", "annotations")
    ]
    for pattern, _ in loaded.patches:
        of_pods = fnmatchcase("pod", pattern.partition("/")[0].lower())
        if of_pods or any(matches(pattern, each) for each in recorded):
            warn(f"does not reach later pods: {_AS_RECORDED}", f"patch {pattern}")
    keys = {dumps.key_of(each) for each in recorded if each.kind != "Pod"}
    for event in scenario_events:
        action = event.action
        touched = {dumps.key_of(each) for each in getattr(action, "documents", ())}
        if isinstance(action, Scale):
            namespace, _, name = action.key.partition("/")
            touched = {(action.kind, namespace, name)}
        if touched & keys:
            warn(f"changes no pod: {_AS_RECORDED}", event.where)
    if (loaded.load or 1) != 1 and recorded:
        warn(
            Assumption(
                "load scales a recording's later pods, and not the first ones of their owners, so"
                " demand at the start is not scaled"
            ),
            "",
        )
