"""The cases in which a plan must hold: as it is, without a zone, without its largest nodes."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sim.controllers.nodes.disruptions import chosen, event_labels
from sim.engine.timeline import Disrupt
from sim.inputs.building.builder import build_start
from sim.inputs.building.events import LoadedEvent
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import PoolNode
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import in_cluster, is_core, name_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.loading import Inputs
from sim.inputs.scenario.fields import EventSpec, NodesSpec
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import BETA_ZONE, RUN_TIME, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import MINUTE
from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.results.report.blocks import some
from sim.util.text import counted

_DISRUPTIONS = ("fail", "drain", "random_failures")


@dataclass(frozen=True)
class Losses:
    """Lost nodes are deleted, not failed.

    Pods may stay on a failed node for ever, as a StatefulSet's do and as all do when most of a
    small cluster is down. They would then need no room, and too few nodes would pass.
    """

    zone: bool = False
    nodes: int = 0

    def __post_init__(self) -> None:
        if type(self.nodes) is not int or self.nodes < 0:
            raise InputError(f"lose nodes: expected a whole number from 0, not {self.nodes!r}")

    def caveats(self, pods: Iterable[Pod]) -> Iterator[str]:
        strict = {
            shape.workload
            for shape in {pod.shape for pod in pods if self.zone}
            for rule in shape.spec.topology_spread_constraints
            if rule.hard and rule.topology_key in (ZONE, BETA_ZONE)
        }
        if strict:
            yield (
                f"{some(sorted(strict))}: a DoNotSchedule spread can hold replacements back until"
                " the lost zone's nodes are deleted, as they are here; a `fail` event shows that"
            )

    def cases(self, inputs: Inputs) -> dict[str, Inputs]:
        if any(event.spec.actions[0] in _DISRUPTIONS for event in inputs.recipe.events):
            inputs = Inputs(_persistent(inputs.recipe))
        if not (self.zone or self.nodes):
            return {"": inputs}
        time = (inputs.recipe.warm_up or 0) + MINUTE
        if inputs.until is not None and inputs.until < time + MINUTE:
            raise InputError("until: to lose nodes, a run must last 2 minutes beyond its warm-up")
        documents = build_start(inputs.recipe).documents
        nodes = _nodes(documents)
        lost: dict[str, list[Node]] = defaultdict(list)
        if self.zone:
            for node in sorted(nodes, key=lambda node: node.zone):
                if node.zone:
                    lost[f"zone {node.zone} lost"].append(node)
        # A member's pods cannot move to another's nodes, so each must bear the loss itself.
        for member in sorted({node.cluster for node in nodes if self.nodes}):
            own = _largest([node for node in nodes if node.cluster == member])
            whose = f" of {member}" * bool(member)
            lost[f"{counted(self.nodes, 'largest node')}{whose} lost"] = own[: self.nodes]
        cases = {"": inputs}
        recipe = _persistent(inputs.replace(settings={"victims": "requeue"}).recipe)
        for name, gone in lost.items():
            events = (*recipe.events, *_events(time, gone, documents, name))
            cases[name] = Inputs(dataclasses.replace(recipe, events=events))
        return cases


def split(inputs: Inputs) -> dict[str, Inputs]:
    """An input for each case of an event with `each`, so that one miss spares the other runs."""
    recipe = inputs.recipe
    planned = [each for each in recipe.events if getattr(each.spec.fail, "each", None)]
    if len(planned) != 1:
        return {"": inputs}
    start, event = build_start(recipe), planned[0]
    action = next(e.action for e in start.events if isinstance(e.action, Disrupt) and e.action.each)
    nodes = chosen(_nodes(start.documents), action.nodes)
    cases, fail = {}, event.spec.fail
    assert isinstance(fail, NodesSpec)
    for value in sorted(
        {own[action.each] for own in map(event_labels, nodes) if action.each in own}
    ):
        selector = ",".join(filter(None, (fail.selector, f"{action.each}={value}")))
        spec = replace(event.spec, fail=replace(fail, selector=selector))
        events = [dataclasses.replace(e, spec=spec) if e is event else e for e in recipe.events]
        cases[value] = Inputs(dataclasses.replace(recipe, events=tuple(events)))
    return cases or {"": inputs}


def _persistent(recipe: LoadedInputs) -> LoadedInputs:
    """Jobs that gave up on losing their pods would need no room, and too few nodes would pass."""
    events = [
        dataclasses.replace(each, documents=tuple(map(_retrying, each.documents)))
        for each in recipe.events
    ]
    documents = tuple(map(_retrying, recipe.documents))
    return dataclasses.replace(recipe, documents=documents, events=tuple(events))


def _retrying(document: Document) -> Document:
    patch: dict[str, Any] = {"spec": {"backoffLimit": 2**31 - 1, "podFailurePolicy": None}}
    if document.group != "batch" or document.kind not in ("Job", "CronJob"):
        return document
    return patched(document, patch if document.kind == "Job" else {"spec": {"jobTemplate": patch}})


def _nodes(documents: list[Document]) -> list[Node]:
    return [PoolNode.of(each).node for each in documents if is_core(each, "Node")]


def _largest(nodes: list[Node]) -> list[Node]:
    def order(node: Node) -> tuple[object, ...]:
        room = node.allocatable
        return node.spec.unschedulable, [-room.get(r, 0) for r in (GPU, CPU, MEMORY)], node.name

    return sorted(nodes, key=order)


def _events(
    time: int, nodes: list[Node], documents: list[Document], why: str
) -> Iterable[LoadedEvent]:
    names = {node.full_name for node in nodes}
    header: dict[str, Any] = {"apiVersion": "v1", "kind": "Node"}
    gone = tuple(
        in_cluster(Document(header | {"metadata": {"name": node.name}}, why), node.cluster)
        for node in sorted(nodes, key=lambda node: node.full_name)
    )
    yield LoadedEvent(time, EventSpec(delete=[]), why, gone)
    # Nothing would replace a bare pod. Applied again, it comes back only if it was lost.
    bare = [d for d in documents if is_bare(d) and _lasts(d) and dumps.node_of(d) in ("", *names)]
    if bare:
        yield LoadedEvent(time, EventSpec(apply=[]), why, tuple(dumps.repacked(bare)))


def is_bare(document: Document) -> bool:
    if not is_core(document, "Pod") or dumps.owner_of(document) or dumps.belongs_to_node(document):
        return False
    return bool(name_of(document)) and not dumps.is_finished(document)


def _lasts(pod: Document) -> bool:
    return RUN_TIME not in section(pod.data, "metadata", "annotations")
