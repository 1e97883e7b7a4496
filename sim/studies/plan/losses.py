"""The cases in which a plan must hold: as it is, without a zone, and without its largest nodes."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sim.engine.timeline import Disrupt
from sim.inputs.building.builder import build_start
from sim.inputs.building.events import LoadedEvent
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import Pool, PoolNode
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import in_cluster, is_core, name_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.loading import Inputs
from sim.inputs.scenario.fields import EventSpec, NodesSpec
from sim.inputs.scenario.values import Name
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import BETA_ZONE, RUN_TIME, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import MINUTE
from sim.objects.values.quantity import CPU, GPU, MEMORY
from sim.runtime.playback import cases_of
from sim.util.text import counted

_DISRUPTIONS = ("fail", "drain", "random_failures")


@dataclass(frozen=True)
class Losses:
    """The nodes that a plan must be able to lose: any one zone, and so many of the largest nodes.

    Lost nodes are deleted, not failed. Pods may stay on a failed node for ever, as a
    StatefulSet's do and as all do when most of a small cluster is down. They would then need no
    room, and too few nodes would pass.
    """

    zone: bool = False
    nodes: int = 0
    keeps_nodes: bool = False  # With this, a zone's nodes only fail, and each case has a loss.

    def __post_init__(self) -> None:
        if type(self.nodes) is not int or self.nodes < 0:
            raise InputError(f"lose nodes: expected a whole number from 0, not {self.nodes!r}")

    def to_keep(self, nodes: int, pool: Pool) -> int:
        """Estimate the size at which a pool still has so many nodes after the worst loss."""
        zones = len(pool.zones) if self.zone else 0
        return max(nodes + self.nodes, nodes * zones // (zones - 1) if zones > 1 else 0)

    def held_by_spread(self, pods: Iterable[Pod]) -> set[str]:
        """Name the workloads that may fare worse while a lost zone's nodes are still there."""
        return {
            shape.workload
            for shape in {pod.shape for pod in pods}
            for rule in shape.spec.topology_spread_constraints
            if self.zone and rule.hard and rule.topology_key in (ZONE, BETA_ZONE)
        }

    def cases(self, inputs: Inputs) -> dict[str, Inputs]:
        """Make an input for each loss, by name. The one with no loss has the empty name."""
        if any(event.spec.actions[0] in _DISRUPTIONS for event in inputs.loaded.events):
            inputs = Inputs(_with_endless_retries(inputs.loaded))
        if not (self.zone or self.nodes):
            return {"": inputs}
        time = (inputs.loaded.warm_up or 0) + MINUTE
        if inputs.until is not None and inputs.until < time + MINUTE:
            raise InputError("until: to lose nodes, a run must last 2 minutes beyond its warm-up")
        documents = build_start(dataclasses.replace(inputs.loaded, load=None)).documents
        nodes, bare = _nodes(documents), [d for d in documents if is_bare(d) and _runs_for_ever(d)]
        lost: dict[str, list[Node]] = defaultdict(list)
        if self.zone:
            for node in sorted(nodes, key=lambda node: node.zone):
                if node.zone:
                    lost[_zone_case(node.zone)].append(node)
        if self.nodes:
            # A member's pods cannot move to another's nodes, so each must bear the loss itself.
            for member in sorted({node.cluster for node in nodes}):
                largest = _largest_first([node for node in nodes if node.cluster == member])
                whose = f" of {member}" if member else ""
                lost[f"{counted(self.nodes, 'largest node')}{whose} lost"] = largest[: self.nodes]
        cases = {} if self.keeps_nodes else {"": inputs}
        loaded = _with_endless_retries(inputs.replace(settings={"victims": "requeue"}).loaded)
        for name, gone in lost.items():
            loss = _deletion_events(time, gone, bare, name)
            if self.keeps_nodes:
                loss = [LoadedEvent(time, EventSpec(fail=NodesSpec(zone=Name(gone[0].zone))), name)]
            events = (*loaded.events, *loss)
            cases[name] = Inputs(dataclasses.replace(loaded, events=events))
        return cases


def _zone_case(zone: str) -> str:
    return f"zone {zone} lost"


def zone_cases(pools: Iterable[Pool]) -> set[str]:
    """Name the cases in which a whole zone is lost."""
    return {_zone_case(zone) for pool in pools for zone in pool.zones}


def inputs_by_case(inputs: Inputs) -> dict[str, Inputs]:
    """Make an input of each case of an event with `each`, so that one miss spares the other runs.

    If the event is at fault, the input is left whole, and its run reports the error.
    """
    loaded = inputs.loaded
    with_each = [event for event in loaded.events if getattr(event.spec.fail, "each", None)]
    if len(with_each) != 1:
        return {"": inputs}
    start, event = build_start(loaded), with_each[0]
    action = next(e.action for e in start.events if isinstance(e.action, Disrupt) and e.action.each)
    cases, fail = {}, event.spec.fail
    assert isinstance(fail, NodesSpec)
    for label, value in cases_of(action, _nodes(start.documents)):
        selector = ",".join(filter(None, (fail.selector, f"{label}={value}")))
        spec = replace(event.spec, fail=replace(fail, selector=selector))
        events = [dataclasses.replace(e, spec=spec) if e is event else e for e in loaded.events]
        cases[value] = Inputs(dataclasses.replace(loaded, events=tuple(events)))
    return cases or {"": inputs}


def _with_endless_retries(loaded: LoadedInputs) -> LoadedInputs:
    """Make Jobs retry for ever. One that gave up would need no room, so too few nodes pass."""
    events = [
        dataclasses.replace(each, documents=tuple(map(_retrying, each.documents)))
        for each in loaded.events
    ]
    documents = tuple(map(_retrying, loaded.documents))
    return dataclasses.replace(loaded, documents=documents, events=tuple(events))


def _retrying(document: Document) -> Document:
    patch: dict[str, Any] = {"spec": {"backoffLimit": 2**31 - 1, "podFailurePolicy": None}}
    if document.group != "batch" or document.kind not in ("Job", "CronJob"):
        return document
    return patched(document, patch if document.kind == "Job" else {"spec": {"jobTemplate": patch}})


def _nodes(documents: list[Document]) -> list[Node]:
    return [PoolNode.of(each).node for each in documents if is_core(each, "Node")]


def _largest_first(nodes: list[Node]) -> list[Node]:
    def order(node: Node) -> tuple[object, ...]:
        room = node.allocatable
        return node.spec.unschedulable, [-room.get(r, 0) for r in (GPU, CPU, MEMORY)], node.name

    return sorted(nodes, key=order)


def _deletion_events(
    time: int, nodes: list[Node], bare: list[Document], source: str
) -> Iterable[LoadedEvent]:
    """Make the events that delete these nodes, and that bring their bare pods back."""
    names = {node.full_name for node in nodes}
    header: dict[str, Any] = {"apiVersion": "v1", "kind": "Node"}
    gone = tuple(
        in_cluster(Document(header | {"metadata": {"name": node.name}}, source), node.cluster)
        for node in sorted(nodes, key=lambda node: node.full_name)
    )
    yield LoadedEvent(time, EventSpec(delete=[]), source, gone)
    # Nothing would replace a bare pod. Applied again, it comes back only if it was lost.
    if bare := [pod for pod in bare if dumps.node_of(pod) in ("", *names)]:
        yield LoadedEvent(time, EventSpec(apply=[]), source, tuple(dumps.repacked(bare)))


def is_bare(document: Document) -> bool:
    """Tell whether a document is an unfinished pod that no controller would replace."""
    if not is_core(document, "Pod") or dumps.owner_of(document) or dumps.belongs_to_node(document):
        return False
    return bool(name_of(document)) and not dumps.is_finished(document)


def _runs_for_ever(pod: Document) -> bool:
    return RUN_TIME not in section(pod.data, "metadata", "annotations")
