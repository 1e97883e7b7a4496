"""A recording's changes, in a run whose scenario may resize, price and patch what they change."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from fnmatch import fnmatchcase

from sim.engine.timeline import Apply, Delete, Event, Scale
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import NodeGroup, group_nodes
from sim.inputs.building.resizing import stamp_of
from sim.inputs.documents import devices, dumps
from sim.inputs.documents.manifests import identity, is_core, name_of, section
from sim.inputs.documents.patches import matches, patched, with_patches
from sim.inputs.documents.scaling import with_load
from sim.inputs.notes import Notes, Warn
from sim.objects.decoding import Document
from sim.objects.meta import RECORDED

_AS_RECORDED = "pods that come or go in a recording stay as they were recorded"


def recorded_events(recipe: LoadedInputs, planned: list[Event], warn: Warn) -> Iterator[Event]:
    """`planned` are the scenario's own events."""
    events = [event for trace in recipe.traces for event in trace.history]
    if not events:
        return
    _warn_of_the_futile(recipe, planned, warn)
    group_of = _pools(recipe, events) if recipe.pools or recipe.pool_sizes else {}
    last = [event for event in events if not _documents(event)]
    for event in events:
        for document in with_patches(list(_documents(event)), recipe.patches):
            own = document.kind in ("Node", "CSINode")
            group = group_of.get(name_of(document) if own else devices.node_of(document))
            if group and _is_sized(group, recipe):
                text = f"the pool {group.name} has a set size, so its nodes' recorded changes are"
                warn(f"{text} not replayed", event.where)
                continue
            if group and group.declared and document.kind == "Node":
                stamp = stamp_of(group, group.declared.spec.price)
                document = patched(document, {"metadata": {"annotations": stamp}})
            if recipe.load and isinstance(event.action, Apply):
                [document] = with_load([document], recipe.load, Notes().warn)
            if _within(event, recipe) and not (own and recipe.nodes == "unlimited"):
                kind = Apply if isinstance(event.action, Apply) else Delete
                yield dataclasses.replace(event, action=kind((document,)))
    yield from (event for event in last if _within(event, recipe))


def _documents(event: Event) -> tuple[Document, ...]:
    assert isinstance(event.action, Apply | Delete)
    return event.action.documents


def _within(event: Event, recipe: LoadedInputs) -> bool:
    return recipe.until is None or int(event.time) <= recipe.until


def _pools(recipe: LoadedInputs, events: list[Event]) -> dict[str, NodeGroup]:
    """The pool of each node that is ever there."""
    later = [each for e in events if isinstance(e.action, Apply) for each in e.action.documents]
    nodes = {identity(d): d for d in reversed([*recipe.documents, *later]) if is_core(d, "Node")}
    groups = group_nodes(tuple(nodes.values()), recipe.pools, Notes().warn)
    return {each.node.name: group for group in groups.values() for each in group.members}


def _is_sized(group: NodeGroup, recipe: LoadedInputs) -> bool:
    declared = group.declared is not None and group.declared.spec.nodes is not None
    return declared or group.name in recipe.pool_sizes


def _warn_of_the_futile(recipe: LoadedInputs, planned: list[Event], warn: Warn) -> None:
    past = [d for d in recipe.documents if RECORDED in section(d.data, "metadata", "annotations")]
    for pattern, _ in recipe.patches:
        of_pods = fnmatchcase("pod", pattern.partition("/")[0].lower())
        if of_pods or any(matches(pattern, each) for each in past):
            warn(f"does not reach later pods: {_AS_RECORDED}", f"patch {pattern}")
    keys = {dumps.key_of(each) for each in past if each.kind != "Pod"}
    for event in planned:
        action = event.action
        touched = {dumps.key_of(each) for each in getattr(action, "documents", ())}
        if isinstance(action, Scale):
            namespace, _, name = action.key.partition("/")
            touched = {(action.kind, namespace, name)}
        if touched & keys:
            warn(f"changes no pod: {_AS_RECORDED}", event.where)
    if (recipe.load or 1) != 1 and past:
        warn("load scales a recording's later pods, and not the first ones of their owners", "")
