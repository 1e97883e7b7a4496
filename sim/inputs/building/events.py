"""Turns a scenario's events into the actions of a timeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sim.engine.limits import MAX_FAILURES, MAX_REPLICAS, check_count
from sim.engine.timeline import (
    Action,
    Apply,
    Delete,
    Disrupt,
    Event,
    NodeChoice,
    RandomFailures,
    ReplaceNodes,
    Scale,
)
from sim.inputs.building.future_nodes import may_add_node
from sim.inputs.building.resizing import NodeMaker
from sim.inputs.documents import dumps
from sim.inputs.documents.applying import applied
from sim.inputs.documents.index import DocumentIndex
from sim.inputs.documents.manifests import (
    cluster_of,
    name_of,
    namespace_of,
)
from sim.inputs.documents.patches import patched
from sim.inputs.documents.replicas import Replicas, with_replicas
from sim.inputs.documents.scaling import scaled, with_load
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import EventSpec, Nodes, NodesSpec, RandomFailuresSpec, UpgradeSpec
from sim.inputs.scenario.values import as_list, topology_key
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.meta import BETA_ZONE, CLUSTER, ZONE
from sim.objects.values.duration import HOUR, LONGEST, NEVER, Duration
from sim.objects.values.selectors import LabelSelector, equalities
from sim.tiers.registry import TIERS

_ACTIONS_WITH_LENGTH = ("cordon", "drain", "fail", "random_failures")


@dataclass(frozen=True)
class LoadedEvent:
    """An event whose files have been read. The objects that it names are looked up later."""

    time: int | Literal["peak"]
    spec: EventSpec
    where: str
    documents: tuple[Document, ...] = ()
    references: tuple[str, ...] = ()  # These `kind/name` patterns are objects to delete.

    @property
    def is_random(self) -> bool:
        """Whether the seed changes what the event does."""
        value = getattr(self.spec, self.spec.actions[0])
        in_random_order = isinstance(value, NodesSpec) and value.order == "random"
        return in_random_order or isinstance(value, RandomFailuresSpec)


def event_time(spec: EventSpec, where: str) -> int | Literal["peak"]:
    """Return an event's time, after checking that its action goes with its `for`."""
    action = spec.actions[0]
    if spec.length is not None and action not in _ACTIONS_WITH_LENGTH:
        raise InputError(f"{where}.for: goes only with cordon, drain, fail and randomFailures")
    if spec.length is None and action == "random_failures":
        raise InputError(f"{where}: randomFailures needs `for`, the length of each failure")
    return "peak" if spec.at == "peak" else int(decode(spec.at, Duration, f"{where}.at"))


class EventMaker:
    """Makes a timeline's events. It tracks the objects, so that each event sees earlier changes."""

    def __init__(
        self,
        documents: list[Document],
        nodes: NodeMaker,
        load: float,
        until: int | None,
        warn: Warn,
    ) -> None:
        """Start from the documents as they are before load scales them."""
        self._objects = DocumentIndex(documents)
        self._nodes, self._load, self._until, self._warn = nodes, load, until, warn
        self._frameworks = [each for each in documents if each.kind == "Framework"]

    @property
    def _replicas(self) -> Replicas:
        return Replicas(self._frameworks)

    def events(self, loaded: tuple[LoadedEvent, ...]) -> Iterator[Event]:
        """Yield the events in order of time, with those at the peak last."""
        for event in sorted(
            loaded, key=lambda event: NEVER if event.time == "peak" else event.time
        ):
            for action in self._actions(event):
                yield Event(event.time, action, event.where)

    def _actions(self, event: LoadedEvent) -> Iterator[Action]:
        spec, where = event.spec, event.where
        if spec.apply is not None:
            new = [applied(self._objects.get(d), d, self._warn) for d in event.documents]
            yield self._apply(new, [each.data for each in event.documents])
        elif spec.delete is not None:
            named = [
                d
                for text in event.references
                for d in self._objects.select(text, f"{where}.delete")
            ]
            for document in (*event.documents, *named):
                self._objects.remove(document)
            yield Delete((*event.documents, *named))
        elif spec.patch is not None:
            for pattern, patch in spec.patch.items():
                selected = self._objects.select(pattern, f"{where}.patch")
                yield self._apply([patched(d, patch) for d in selected], [patch] * len(selected))
        elif spec.restart is not None:
            yield from self._restart(as_list(spec.restart), event.time, f"{where}.restart")
        elif spec.scale is not None:
            yield from self._scale(spec.scale, f"{where}.scale")
        elif spec.add_nodes is not None:
            for name, count in spec.add_nodes.items():
                group = self._nodes.group(name, f"{where}.addNodes")
                yield self._apply(self._nodes.add(group, count, f"{where}.addNodes"))
        elif spec.random_failures is not None:
            yield self._failures(spec.random_failures, spec.length or 0, f"{where}.randomFailures")
        elif spec.upgrade is not None:
            yield self._upgrade(spec.upgrade, f"{where}.upgrade")
        else:
            yield self._disrupt(spec, where)

    def _apply(self, documents: list[Document], written: Sequence[dict[str, Any]] = ()) -> Apply:
        """Apply documents. `written` has the manifest or the patch from which each was made."""
        self._objects.put(documents)
        self._frameworks += [each for each in documents if each.kind == "Framework"]
        if self._load != 1:
            documents = with_load(documents, self._load, self._warn, self._frameworks)
        where = self._replicas
        keeps_replicas = frozenset(
            index
            for index, (document, data) in enumerate(zip(documents, written, strict=False))
            if any(Cursor(data).at(path).data is None for path in where.paths(document))
        )
        return Apply(tuple(documents), keeps_replicas)

    def _restart(self, patterns: list[str], time: object, where: str) -> Iterator[Action]:
        """Start a rollout by annotating the pod template, as `kubectl rollout restart` does."""
        for pattern in patterns:
            restarted = []
            for workload in self._objects.select(pattern, where):
                if not (changed := self._replicas.restarted(workload, f"at {time}")):
                    raise InputError(f"{where}: {pattern}: a {workload.kind} has no rollout")
                restarted.append(changed)
            yield self._apply(restarted, [{}] * len(restarted))

    def _scale(self, sizes: dict[str, int], where: str) -> Iterator[Action]:
        for pattern, replicas in sizes.items():
            count = scaled(replicas, self._load)
            check_count(count, MAX_REPLICAS, "replicas", where)
            for workload in self._objects.select(pattern, where):
                paths = self._replicas.paths(workload)
                if len(paths) != 1:
                    what = "several worker groups: use patch" if paths else "no replicas"
                    raise InputError(f"{where}: {pattern}: a {workload.kind} has {what}")
                changed = with_replicas(workload, paths[0], replicas)
                if not dumps.is_scalable(workload):
                    yield self._apply([changed])
                    continue
                self._objects.put([changed])
                yield Scale(
                    workload.kind,
                    f"{namespace_of(workload)}/{name_of(workload)}",
                    count,
                    cluster_of(workload),
                )

    def _failures(self, spec: RandomFailuresSpec, length: int, where: str) -> Action:
        end = min((time for time in (self._until, spec.end) if time is not None), default=None)
        if end is None:
            raise InputError(f"{where}: never end; give them an end, or the run an `until`")
        if not spec.rate or not 10**9 <= HOUR / spec.rate <= LONGEST:
            raise InputError(f"{where}.rate: must be from once in 100 years to 1/s")
        nodes_spec = NodesSpec(spec.selector, pool=spec.pool, zone=spec.zone, cluster=spec.cluster)
        nodes = self._choice(nodes_spec, where)
        mean_time_between, labels = round(HOUR / spec.rate), self._objects.node_labels.values()
        exposed = sum(map(nodes.selector.matches, labels))
        check_count(exposed * end / (mean_time_between + length), MAX_FAILURES, "failures", where)
        return RandomFailures(nodes, mean_time_between, int(length), int(end))

    def _upgrade(self, spec: UpgradeSpec, where: str) -> Action:
        nodes_spec = NodesSpec(spec.selector, pool=spec.pool, zone=spec.zone, cluster=spec.cluster)
        timeout = HOUR if spec.timeout is None else int(spec.timeout)
        nodes = self._choice(nodes_spec, where, oldest_first=True)
        return ReplaceNodes(nodes, spec.surge, spec.max_unavailable, timeout)

    def _disrupt(self, spec: EventSpec, where: str) -> Action:
        action: Any = spec.actions[0]
        where = f"{where}.{action}"
        nodes = self._long_form(getattr(spec, action))
        label = topology_key(nodes.each)
        if label and action != "fail":
            raise InputError(f"{where}.each: goes only with fail")
        choice = self._choice(nodes, where, oldest_first=action in ("cordon", "drain"))
        known = self._objects.node_labels.values()
        if label and known and not any(label in labels for labels in known):
            raise InputError(f"{where}.each: no node has the label {label}")
        return Disrupt(action, choice, NEVER if spec.length is None else int(spec.length), label)

    def _long_form(self, nodes: Nodes) -> NodesSpec:
        """Spell out a short form. Text is a node's name if there is one, and else a selector."""
        if isinstance(nodes, NodesSpec):
            return nodes
        if isinstance(nodes, str) and nodes not in self._objects.node_names:
            return NodesSpec(selector=nodes)
        return NodesSpec(names=tuple(as_list(nodes)))

    def _choice(self, spec: NodesSpec, where: str, oldest_first: bool = False) -> NodeChoice:
        try:
            selector = LabelSelector.from_text(spec.selector)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
        known = self._objects.node_labels
        if spec.zone is not None:
            keys = {key for labels in known.values() for key in (ZONE, BETA_ZONE) if key in labels}
            key = BETA_ZONE if keys == {BETA_ZONE} else ZONE
            selector = selector.narrowed(equalities({key: str(spec.zone)}))
        if spec.cluster:
            selector = selector.narrowed(equalities({CLUSTER: spec.cluster}))
        # An autoscaler may have added nodes by the time of the event.
        sources = [
            each
            for tier in TIERS
            for kind in tier.node_sources
            for each in self._objects.of_kind(kind.__name__)
            if each.group == kind.group
        ]
        if spec.pool and spec.pool not in map(name_of, sources):
            self._nodes.group(spec.pool, f"{where}.pool")
        # These are only warnings, since a plan may try a pool too small to have these nodes.
        if spec.names:
            for name in sorted({*spec.names} - self._objects.node_names):
                self._warn(
                    f"there is no node {name}, so the event leaves it out: check the name", where
                )
        is_there = any(map(selector.matches, known.values()))
        if not (is_there or any(may_add_node(each, selector, spec.pool) for each in sources)):
            self._warn(
                "matches no node, so the event changes nothing: check its selector, pool or zone",
                where,
            )
        order = spec.order or ("oldest" if oldest_first else "name")
        return NodeChoice(selector, spec.names, spec.pool, spec.count, order)
