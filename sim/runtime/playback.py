"""Plays a timeline of input into a world."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sim.controllers.nodes.disruptions import event_labels, matching_nodes, pick_nodes
from sim.controllers.traces.arrivals import RowArrivals
from sim.engine.api.kinds import KINDS, is_pod, kind_of
from sim.engine.clock import INPUT
from sim.engine.ledger import Run
from sim.engine.limits import MAX_PODS, check_count
from sim.engine.observed import Observed
from sim.engine.timeline import (
    Action,
    Apply,
    Delete,
    Disrupt,
    Event,
    Played,
    RandomFailures,
    ReplaceNodes,
    Scale,
    Timeline,
)
from sim.inputs.documents.dumps import SCALABLE
from sim.inputs.documents.manifests import cluster_of, name_of
from sim.inputs.documents.scaling import scaled
from sim.objects.decoding import Document
from sim.objects.errors import Assumption, InputError, Remark, RunOnlyWarning
from sim.objects.kinds.node import Node
from sim.objects.values.duration import NEVER, SECOND, format_duration
from sim.objects.values.selectors import Requirement
from sim.runtime.cron_jobs import CronJobs
from sim.runtime.demand import Demand
from sim.runtime.plain_rows import place_plain_rows
from sim.runtime.router import HUB_KINDS
from sim.runtime.settling import Settling
from sim.runtime.traffic import hpas_of, warn_of_unused_traffic, with_scaled_replicas
from sim.runtime.world import World
from sim.scheduler.config.profile_patch import Profile
from sim.tiers.drains.tier import Upgrades
from sim.tiers.multicluster.hub.arrivals import HubArrivals
from sim.tiers.multicluster.hub.objects import makes_pods
from sim.tiers.registry import TIERS

Progress = Callable[[float], None]  # It is given the share of the run that is done.
_MOST_MARKED = 12  # Of more events than this, as in a recording, plots mark only disruptions.


class Case(NamedTuple):
    """One of the runs that an event with `each` stands for: the one for this value of the label."""

    label: str
    value: str


def cases_of(action: Disrupt, nodes: Iterable[Node]) -> list[Case]:
    """List a case for each value of the action's `each` label among the nodes that it chooses."""
    labels = map(event_labels, matching_nodes(nodes, action.nodes))
    values = {of_node[action.each] for of_node in labels if action.each in of_node}
    return [Case(action.each, value) for value in sorted(values)]


class Playback:
    """Feeds one run's input to a world: the objects at time 0, then the events and the rows.

    Make one, call `schedule` with one of its `cases` if it has any, and then call `play`. After
    `schedule`, `until` is the time at which the run stops, and `window` is the period that
    metrics cover at least.
    """

    def __init__(
        self, world: World, timeline: Timeline, profiles: Sequence[Profile], sources: Sequence[str]
    ) -> None:
        """Validate all the input, and apply what is there at time 0."""
        self.world = world
        self.timeline = timeline
        self._sources = sources
        for text in timeline.warnings:
            world.ledger.warn(text)
        if timeline.observed:
            world.ledger.records[Observed].append(timeline.observed)
        documents = sorted(timeline.documents, key=_apply_order)
        later = [
            d for e in timeline.events if isinstance(e.action, Apply) for d in e.action.documents
        ]
        # Whatever comes later, the hub and the members are there from the start.
        hub = any(kind_of(each) in HUB_KINDS for each in later)
        clusters = [
            *filter(None, map(cluster_of, later)),
            *(rows.cluster for rows in timeline.rows),
        ]
        world.prepare_apply(documents, profiles, hub=hub, clusters=[*timeline.pooled, *clusters])()
        for name in timeline.pooled:
            world.hub.mark_has_nodes(name, world.planes[name].cluster)
        world.prepare_apply(later)  # This only validates them, since it is never committed.
        self._check_for_work(later)
        for hpas in hpas_of(world).values():
            hpas.follow(timeline.traffic, partial(scaled, load=timeline.load))
        self._cron_jobs = CronJobs(timeline, world.clock.origin)
        end = timeline.last_input if timeline.until is None else timeline.until
        self._cron_jobs.check_count([(0, end)])

    def cases(self) -> list[Case]:
        """List the runs that an event with `each` stands for, if there is such an event."""
        events = [event for event in self.timeline.events if getattr(event.action, "each", "")]
        if len(events) > 1:
            raise InputError(f"{events[1].where}: each: only one event can have it")
        if not events:
            return []
        action, nodes = events[0].action, self.world.nodes()
        assert isinstance(action, Disrupt)
        cases = cases_of(action, nodes)
        if not cases and matching_nodes(nodes, action.nodes):
            raise InputError(f"{events[0].where}: each: no node has the label {action.each}")
        return cases

    def schedule(self, case: Case | None = None, *, goes_on: bool = False) -> None:
        """Put the events and the rows on the clock, and fix the end and the window of the run.

        Nothing is submitted at the very instant of `until`, since it could never be placed. With
        `goes_on` it is, for a caller that moves the clock further.
        """
        world, timeline = self.world, self.timeline
        events = [self._resolved(event, case) for event in timeline.events]
        ends = [each.action.end for each in events if isinstance(each.action, RandomFailures)]
        self.last_input = max([dataclasses.replace(timeline, events=events).last_input, *ends])
        self.until = NEVER - 1 if timeline.until is None else timeline.until
        self.window = (timeline.warm_up, self.last_input if timeline.until is None else self.until)
        if self.window[0] > self.window[1]:
            end = format_duration(self.window[1] / SECOND)
            raise InputError(f"the warm-up is longer than the input, which ends at {end}")
        closing = timeline.until if timeline.until and not goes_on else NEVER
        for plane in world.planes.values():
            owners = plane.controllers.owners
            owners.horizon, owners.closing = min(self.window[1], closing - 1), closing
            owners.endless = timeline.until is None
        for hpas in hpas_of(world).values():
            hpas.stop_at(self.window[1])
        self._settling = Settling(world) if events and timeline.until is None else None
        for number, event in enumerate(events):
            assert isinstance(event.time, int)
            if event.time > self.until:
                world.ledger.warn(
                    "the event comes after the end of the run, so it never happens: raise `until`",
                    event.where,
                )
            elif event.time == closing and _submits(event.action):
                world.ledger.warn(
                    "the event comes just as the run ends: left out; raise `until` to include it",
                    event.where,
                )
                continue
            world.clock.at(event.time, INPUT, self._play_event, (event, f"event/{number}"))
        for table in timeline.rows:
            plane = world.planes[table.cluster]
            late = table.arrival == closing
            rows = table.take(np.flatnonzero(~late)) if late.any() else table
            if world.is_hub and not rows.cluster:
                HubArrivals(world.hub, rows)
            else:
                progress = plane.controllers.watchdog.progress
                RowArrivals(plane.store, rows, progress, partial(place_plain_rows, plane))

    def cover_cron_cycle(self) -> None:
        """After `schedule`, let CronJobs go on through their cycle. The window stays as it is.

        If `until` forbids that, warn of those that never run.
        """
        if self.timeline.until is not None:
            for document, first in self._cron_jobs.not_due_before(self.until):
                time = format_duration(first / SECOND)
                text = "the run ends before this CronJob is due, so it gets no room: raise `until`"
                self.world.ledger.warn(text, f"{document} (first due at {time})")
            return
        for hpas in hpas_of(self.world).values():
            hpas.cover_cron_cycle()
        periods = self._cron_jobs.cycle(self.last_input)
        self._cron_jobs.check_count(periods)
        for plane in self.world.planes.values():
            owners = plane.controllers.owners
            owners.cron_periods, owners.horizon = periods, periods[-1][1]

    def play(self, progress: Progress | None = None) -> Run:
        """Run the world to the end, and return the record from which results are worked out."""
        world, span = self.world, max(1, self.window[1])
        report = (lambda now: progress(min(1, now / span))) if progress else None
        finished = world.advance(self.until, report)
        warn_of_unused_traffic(world, self.timeline.traffic)
        start, stop = self.window
        # A window with no length gives the final state, which is what events that only add ask for.
        if self._settling and (start < stop or self._settling.stopped_pods):
            stop = max(stop, self._settling.time)
        end = max(world.ledger.last_change, stop) if finished else world.clock.now
        return world.run_so_far((min(start, end), min(stop, end)), end, self.timeline.requirements)

    def _check_for_work(self, later: list[Document]) -> None:
        """Refuse input that is empty or too large, and decide whether pods need nodes."""
        store, kinds = self.world.store, [kind_of(document) for document in later]
        stores = [self.world.hub.store, *(plane.store for plane in self.world.planes.values())]
        kinds += [kind for each in stores for kind in each.kinds()]
        sources_of_nodes = {Node, *(kind for tier in TIERS for kind in tier.node_sources)}
        has_nodes = not sources_of_nodes.isdisjoint(kinds) or self.world.is_hub
        makers = [kind for kind in kinds if kind and makes_pods(kind)]
        has_pods = makers or any(map(len, self.timeline.rows)) or any(map(is_pod, later))
        has_pods = has_pods or any(each.pods for each in stores)
        if not (has_nodes or has_pods or store.admission_hook.active):
            sources = ", ".join(self._sources[:3]) or "the input"
            hints = "".join(f"; {text}" for text in self.world.ledger.warnings.lines()[:1])
            raise InputError(f"{sources}: nothing to simulate: no nodes, pods or workloads{hints}")
        scalable = [
            w for each in stores for kind in SCALABLE for w in each.all(KINDS[kind]).values()
        ]
        replicas = sum(each.spec.replicas for each in scalable)  # type: ignore[attr-defined]
        check_count(replicas, MAX_PODS, "replicas in all", ", ".join(self._sources[:3]) or "input")
        unlimited = self.timeline.unlimited
        if unlimited is None:
            unlimited = store.admission_hook.active and not has_nodes
        for each in stores:
            each.unlimited = unlimited
        if store.unlimited and not self.timeline.unlimited:
            store.ledger.warn(
                Assumption(
                    "the input has no nodes, so quota alone decides when a job starts, and waits"
                    " may be too short: add nodes to check that jobs fit"
                )
            )
        elif not (has_nodes or store.unlimited):
            store.ledger.warn("the input has no nodes: add some, or a scenario with pools")
        if not has_pods:
            store.ledger.warn(
                RunOnlyWarning(
                    "the input has no pods or workloads, so nothing is measured: add some"
                )
            )

    def _resolved(self, event: Event, case: Case | None) -> Event:
        """Narrow an event with `each` to one case, and give an event `at: peak` its time."""
        action = event.action
        if isinstance(action, Disrupt) and action.each and case:
            selector = action.nodes.selector.narrowed(
                [Requirement(case.label, "In", (case.value,))]
            )
            nodes = dataclasses.replace(action.nodes, selector=selector)
            event = dataclasses.replace(event, action=dataclasses.replace(action, nodes=nodes))
        if event.time != "peak":
            return event
        time, why = Demand(self.world, self.timeline).busiest_moment()
        self.world.ledger.warn(
            Remark(f"the peak is at {format_duration(time / SECOND)}, {why}"), event.where
        )
        return dataclasses.replace(event, time=time)

    def _play_event(self, what: tuple[Event, str]) -> None:
        (event, stream_name), world = what, self.world
        action, planes = event.action, world.planes
        for plane in planes.values():
            plane.controllers.watchdog.progress()
        if len(self.timeline.events) <= _MOST_MARKED or isinstance(action, Disrupt | ReplaceNodes):
            world.ledger.records[Played] += _marks(action, world.clock.now)
        match action:
            case Apply(documents):
                world.apply(with_scaled_replicas(world, action))
                for document in documents:
                    if kind_of(document) is Node and name_of(document):
                        planes[cluster_of(document)].controllers.lifecycle.applied(
                            name_of(document)
                        )
            case Delete(documents):
                world.delete_or_warn(documents, graceful=True)
            case Scale() if world.is_hub and not action.cluster:
                world.apply(world.hub.manifests_for_scale(action, event.where))
            case Scale():
                planes[action.cluster].controllers.disruptions.scale(action, event.where)
            case Disrupt() | RandomFailures() | ReplaceNodes():
                self._disrupt(action, event.where, stream_name)

    def _disrupt(
        self, action: Disrupt | RandomFailures | ReplaceNodes, where: str, stream_name: str
    ) -> None:
        world, names = self.world, defaultdict[str, list[str]](list)
        stream = world.streams.scalars(stream_name)
        nodes = world.nodes_called(action.nodes.names) if action.nodes.names else world.nodes()
        for node in pick_nodes(nodes, action.nodes, stream, world.ledger, where):
            names[node.cluster].append(node.name)
        for cluster, plane in world.planes.items():
            if isinstance(action, RandomFailures):
                plane.controllers.disruptions.fail_at_random(action, names[cluster], stream_name)
            elif isinstance(action, ReplaceNodes):
                upgrades = next(tier for tier in plane.tiers if isinstance(tier, Upgrades))
                upgrades.replace(action, names[cluster])
            elif names[cluster]:
                plane.controllers.disruptions.disrupt(action, names[cluster], where)


def _marks(action: Action, now: int) -> list[Played]:
    if not isinstance(action, Disrupt):
        words = {ReplaceNodes: "upgrade", RandomFailures: "random failures"}
        return [Played(now, words.get(type(action), type(action).__name__.lower()))]
    undone = "recover" if action.action == "fail" else "uncordon"
    later = [] if action.length == NEVER else [Played(now + action.length, undone)]
    return [Played(now, action.action), *later]


def _submits(action: Action) -> bool:
    """Tell whether an event may ask for pods."""
    if not isinstance(action, Apply):
        return isinstance(action, Scale)
    kinds = filter(None, map(kind_of, action.documents))
    return any(map(is_pod, action.documents)) or any(map(makes_pods, kinds))


def _apply_order(document: Document) -> int:
    """Rank a document for applying, since files have no order of their own.

    Classes and limits come before all pods. Dumped pods come before other pods, because they
    tell the values of classes that were not dumped.
    """
    if not is_pod(document):
        return 0
    meta = document.data.get("metadata")
    return 1 if isinstance(meta, dict) and meta.get("uid") else 2
