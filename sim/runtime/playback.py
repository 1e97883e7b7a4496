"""Playing a timeline of input into a world."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sim.controllers.nodes.disruptions import chosen, event_labels, taken
from sim.controllers.traces.arrivals import Feed
from sim.engine.api.kinds import KINDS, is_pod, kind_of
from sim.engine.clock import INPUT
from sim.engine.ledger import Run
from sim.engine.limits import MAX_PODS, check_count
from sim.engine.timeline import Apply, Delete, Disrupt, Event, RandomFailures, Scale, Timeline
from sim.inputs.documents.dumps import SCALABLE
from sim.inputs.documents.manifests import cluster_of, name_of
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.values.duration import NEVER, SECOND, format_duration
from sim.objects.values.selectors import Requirement
from sim.runtime.demand import Demand
from sim.runtime.world import HUB_KINDS, World
from sim.scheduler.config.profile_patch import Profile
from sim.tiers.multicluster.hub.arrivals import HubFeed
from sim.tiers.multicluster.hub.objects import makes_pods

Progress = Callable[[float], None]  # takes the share that is done


class Playback:
    def __init__(
        self, world: World, timeline: Timeline, profiles: Sequence[Profile], sources: Sequence[str]
    ) -> None:
        """Validates all the input, and applies what is there at time 0."""
        self.world = world
        self.timeline = timeline
        self._sources = sources
        for text in timeline.warnings:
            world.ledger.warn(text)
        # Files have no order, so all classes and limits come before the pods. Dumped pods come
        # first among those, because they tell the values of classes that were not dumped.
        documents = sorted(timeline.documents, key=_turn)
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
            world.hub.give_nodes(name, world.planes[name].cluster)
        world.prepare_apply(later)
        self._check_for_work(later)

    def cases(self) -> list[tuple[str, str]]:
        """The label and value of each run that an event with `each` stands for."""
        events = [event for event in self.timeline.events if getattr(event.action, "each", "")]
        if len(events) > 1:
            raise InputError(f"{events[1].where}: each: only one event can have it")
        for event in events:
            assert isinstance(event.action, Disrupt)
            key, nodes = event.action.each, chosen(self.world.nodes(), event.action.nodes)
            values = sorted({labels[key] for labels in map(event_labels, nodes) if key in labels})
            if nodes and not values:
                raise InputError(f"{event.where}: each: no node has the label {key}")
            return [(key, value) for value in values]
        return []

    def schedule(self, case: tuple[str, str] | None = None) -> None:
        world, timeline = self.world, self.timeline
        events = [self._resolved(event, case) for event in timeline.events]
        ends = [each.action.end for each in events if isinstance(each.action, RandomFailures)]
        self.last_input = max([dataclasses.replace(timeline, events=events).last_input, *ends])
        self.until = NEVER - 1 if timeline.until is None else timeline.until
        self.window = (timeline.warm_up, self.last_input if timeline.until is None else self.until)
        if self.window[0] > self.window[1]:
            end = format_duration(self.window[1] / SECOND)
            raise InputError(f"the warm-up is longer than the input, which ends at {end}")
        for plane in world.planes.values():
            owners = plane.controllers.owners
            owners.horizon, owners.endless = self.window[1], timeline.until is None
        for number, event in enumerate(events):
            assert isinstance(event.time, int)
            if event.time > self.until:
                world.ledger.warn("the event comes after the end of the run", event.where)
            world.clock.at(event.time, INPUT, self._happen, (event, f"event/{number}"))
        for rows in timeline.rows:
            plane = world.planes[rows.cluster]
            if world.is_hub and not rows.cluster:
                HubFeed(world.hub, rows, world.apply, partial(world.delete, graceful=True))
            else:
                Feed(plane.store, rows, plane.controllers.watchdog.progress)

    def play(self, progress: Progress | None = None) -> Run:
        world, span = self.world, max(1, self.window[1])
        whole = world.advance(self.until, progress and (lambda now: progress(min(1, now / span))))
        end = max(world.ledger.last_change, self.window[1]) if whole else world.clock.now
        window = (min(self.window[0], end), min(self.window[1], end))
        return world.run_so_far(window, end, self.timeline.requirements)

    def _check_for_work(self, later: list[Any]) -> None:
        store, kinds = self.world.store, [kind_of(document) for document in later]
        stores = [self.world.hub.store, *(plane.store for plane in self.world.planes.values())]
        kinds += [kind for each in stores for kind in each.kinds()]
        nodes = Node in kinds or self.world.is_hub
        makers = [kind for kind in kinds if kind and makes_pods(kind)]
        pods = makers or any(map(len, self.timeline.rows)) or any(map(is_pod, later))
        pods = pods or any(each.pods for each in stores)
        if not (nodes or pods or store.admission_hook.active):
            sources = ", ".join(self._sources[:3]) or "the input"
            hints = "".join(f"; {text}" for text in self.world.ledger.warnings[:1])
            raise InputError(f"{sources}: nothing to simulate: no nodes, pods or workloads{hints}")
        scalable = [
            w for each in stores for kind in SCALABLE for w in each.all(KINDS[kind]).values()
        ]
        replicas = sum(each.spec.replicas for each in scalable)  # type: ignore[attr-defined]
        check_count(replicas, MAX_PODS, "replicas in all", ", ".join(self._sources[:3]) or "input")
        given = self.timeline.unlimited
        for each in stores:
            each.unlimited = (store.admission_hook.active and not nodes) if given is None else given
        if store.unlimited and not given:
            store.ledger.warn("the input has no nodes, so quota alone decides when a job starts")
        elif not (nodes or store.unlimited):
            store.ledger.warn("the input has no nodes: add some, or a scenario with pools")
        if not pods:
            store.ledger.warn("the input has no pods or workloads")

    def _resolved(self, event: Event, case: tuple[str, str] | None) -> Event:
        action = event.action
        if isinstance(action, Disrupt) and action.each and case:
            selector = action.nodes.selector.narrowed([Requirement(case[0], "In", (case[1],))])
            nodes = dataclasses.replace(action.nodes, selector=selector)
            event = dataclasses.replace(event, action=dataclasses.replace(action, nodes=nodes))
        if event.time != "peak":
            return event
        time, why = Demand(self.world, self.timeline).busiest_moment()
        self.world.ledger.warn(
            f"the peak is at {format_duration(time / SECOND)}, {why}", event.where
        )
        return dataclasses.replace(event, time=time)

    def _happen(self, what: tuple[Event, str]) -> None:
        (event, purpose), world = what, self.world
        action, planes = event.action, world.planes
        for plane in planes.values():
            plane.controllers.watchdog.progress()
        match action:
            case Apply(documents):
                world.apply(documents)
                for document in documents:
                    if kind_of(document) is Node and name_of(document):
                        planes[cluster_of(document)].controllers.lifecycle.applied(
                            name_of(document)
                        )
            case Delete(documents):
                for document in world.delete(documents, graceful=True):
                    world.ledger.warn("there is nothing of that name to delete", str(document))
            case Scale() if world.is_hub and not action.cluster:
                world.apply(world.hub.scaled(action, event.where))
            case Scale():
                planes[action.cluster].controllers.disruptions.scale(action, event.where)
            case Disrupt() | RandomFailures():
                self._disrupt(action, event.where, purpose)

    def _disrupt(self, action: Disrupt | RandomFailures, where: str, purpose: str) -> None:
        world, names = self.world, defaultdict[str, list[str]](list)
        warn = partial(world.ledger.warn, where=where)
        for node in taken(world.nodes(), action.nodes, world.streams.scalars(purpose), warn):
            names[node.cluster].append(node.name)
        for cluster, plane in world.planes.items():
            if isinstance(action, RandomFailures):
                plane.controllers.disruptions.fail_at_random(action, names[cluster], purpose)
            elif names[cluster]:
                plane.controllers.disruptions.disrupt(action, names[cluster], where)


def _turn(document: Any) -> int:
    if not is_pod(document):
        return 0
    meta = document.data.get("metadata")
    return 1 if isinstance(meta, dict) and meta.get("uid") else 2
