"""The cluster to which `fit` adds pods. It is at rest, and nothing in it finishes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from sim.engine.ledger import PREEMPTED
from sim.engine.timeline import Apply, Delete, Disrupt, Event, Timeline
from sim.inputs.documents.manifests import identity
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.meta import ObjectMeta
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import LONGEST, MINUTE, NEVER, SECOND
from sim.runtime.playback import Playback
from sim.runtime.running import Experiment
from sim.runtime.traffic import hpas_of
from sim.runtime.world import World
from sim.scheduler.config.registry import Registry
from sim.tiers.nodes.holds import HeldPools, HoldSpec
from sim.tiers.registry import TIERS

_LATENCIES = ("cycle", "topologyCycle", "binding", "startup", "session")
_INSTANT = {"latency": dict.fromkeys(_LATENCIES, 0) | {"probes": False}}
_MOMENT = 1000  # This many nanoseconds let Volcano hold sessions, at most one in each.
_PATIENCE = 10 * MINUTE  # A pod that is backing off, or is held at Permit, gets this long.


class PendingReason(NamedTuple):
    """Why a pod has no node."""

    cause: str  # It is empty if nothing refused the pod.
    message: str


class FrozenCluster:
    """A world that has played its input, and in which scheduling takes no time and no pod finishes.

    `time` is the moment at which it was frozen, and `victims` collects the pods that are
    preempted. `documents` has the last manifest of each object of the input, by its identity.
    `scaled` has the titles of the workloads that HPAs scale.
    """

    def __init__(self, experiment: Experiment, seed: int) -> None:
        """Play the input to the end of its window, and let the pending pods have their turn."""
        inputs = experiment.inputs.replace(settings=_INSTANT)
        self._node_startup = inputs.settings.latency.node_startup
        self.world = world = World(seed, inputs.settings, Registry(experiment.plugins))
        timeline = _cut_short(inputs.timeline(world.streams.arrays))
        playback = Playback(world, timeline, experiment.profiles, experiment.sources)
        if playback.cases():
            raise InputError("fit needs one state of the cluster: take out the event with `each`")
        playback.schedule(goes_on=True)
        self.time = playback.window[1]
        if not self.time:
            self._hold_pools()
        self._advance(self.time)
        self._hold_pools()
        if world.is_hub or len(world.planes) > 1:
            raise InputError("fit takes one cluster: give one member's files, with no hub")
        self.documents = _last_documents(timeline)
        hpas = hpas_of(world)[""]
        while timeline.until is None and hpas.next_due != NEVER:  # Let them reach their counts.
            self.time = hpas.next_due
            self._advance(self.time)
        world.controllers.freeze()
        self.scaled = {f"{s.kind.lower()}/{s.namespace}/{s.name}" for s in hpas.subjects()}
        hpas.freeze()
        world.controllers.quotas.trusts_dumps = False  # What is added from now on is new.
        self.victims: list[Pod] = []
        self._leaving = [pod for pod in world.store.pods.values() if pod.terminating]
        world.store.watch_pods(terminating=self._terminating)
        self._wait_for_replacements()
        self.settle()
        self.victims.clear()

    def schedule(self) -> None:
        """Let the scheduler try the pending pods. Preemptors are left waiting for their victims."""
        self._advance(self.world.clock.now + _MOMENT)

    def settle(self) -> None:
        """Remove terminating pods at once, and go on until no pod is nominated or being bound."""
        world, give_up = self.world, self.world.clock.now + _PATIENCE
        scheduler, down = world.scheduler, world.controllers.kubelet.down
        self.schedule()
        while self._leaving or scheduler.nominations.row_of or scheduler.binder.in_flight:
            leaving, self._leaving = self._leaving, []
            for pod in leaving:
                if pod.node not in down:
                    world.store.remove_pod(pod, pod.outcome)
            if not leaving and world.clock.now >= give_up:
                return
            self._advance(world.clock.now + (_MOMENT if leaving else SECOND))

    def roll_out(self) -> None:
        """Go on until the controllers have made no pod and deleted none for a long time."""
        ledger, clock, wait = self.world.ledger, self.world.clock, SECOND
        while wait < 2 * _PATIENCE:
            before = len(ledger.pod_names), len(ledger.terminations)
            self.settle()
            self._advance(clock.now + wait)
            is_quiet = before == (len(ledger.pod_names), len(ledger.terminations))
            wait = 2 * wait if is_quiet else SECOND

    def nodes_to_add(self, pods: list[Pod]) -> list[Node]:
        """Let the autoscalers add nodes, and list the new ones that these pods then run on."""
        store = self.world.store
        known = set(store.all(Node))
        self._hold_pools(may_grow=True)
        patience = _PATIENCE + self._node_startup
        while any(not (pod.node or pod.gone) for pod in pods):
            before = len(store.all(Node))
            self._advance(self.world.clock.now + patience)
            if len(store.all(Node)) <= before:
                break
        names = dict.fromkeys(pod.node for pod in pods if pod.node and pod.node not in known)
        return [store.all(Node)[name] for name in names if name in store.all(Node)]

    @property
    def has_autoscaler(self) -> bool:
        store = self.world.store
        return any(store.all(kind) for tier in TIERS for kind in tier.node_sources)

    def pending_reasons(self, pods: list[Pod]) -> dict[Pod, PendingReason]:
        """Give the reason for each of these pods that has no node."""
        outside = self.world.scheduler.gated
        pending = [pod for pod in pods if not pod.node]
        held = self._held_by_tiers() if pending else {}
        by_shape: dict[Shape, PendingReason] = {}
        reasons = {}
        for pod in pending:
            if pod in self.world.store.refused:
                reasons[pod] = PendingReason(*self.world.controllers.quotas.reason(pod))
            elif pod.uid in held:
                reasons[pod] = held[pod.uid]
            elif pod in outside:
                reasons[pod] = PendingReason(outside[pod], outside[pod])
            else:
                if pod.shape not in by_shape:
                    by_shape[pod.shape] = self._reason_of_filters(pod)
                reasons[pod] = by_shape[pod.shape]
        return reasons

    def free(self, pods: list[Pod]) -> Counter[str]:
        """Add up what is free on the nodes whose labels and taints admit one of these pods."""
        cluster, scheduler = self.world.cluster, self.world.scheduler
        usable = np.zeros(len(cluster.allocatable), np.bool_)
        for pod in {pod.shape: pod for pod in pods if pod not in scheduler.gated}.values():
            usable[scheduler.dry_run(pod).candidate_rows] = True
        room = np.maximum(cluster.allocatable - cluster.requested, 0)[usable].sum(0, float)
        return Counter({name: room[column] for name, column in cluster.column_of.items()})

    def uncreated_pods(self) -> list[Pod]:
        """List the pods that jobs will have once their queues and quotas admit them."""
        return self.world.home.uncreated_pods()

    def _hold_pools(self, may_grow: bool = False) -> None:
        hold = HoldSpec(others=True, may_grow=may_grow)
        self.world.store.put(HeldPools(metadata=ObjectMeta("fit"), spec=hold))

    def _wait_for_replacements(self) -> None:
        """Go on until failed nodes are emptied, and Jobs that lost pods end their back-off."""
        world, kubelet = self.world, self.world.controllers.kubelet
        now, lost = world.clock.now, world.ledger.terminations.last("time")
        if not (kubelet.down or max(0, now - _PATIENCE) < lost):
            return
        emptying = world.controllers.lifecycle.time_to_last_eviction()
        self._advance(now + min(emptying, LONGEST) + _PATIENCE)

    def _reason_of_filters(self, pod: Pod) -> PendingReason:
        run = self.world.scheduler.dry_run(pod)
        if len(run.feasible_rows):
            return PendingReason("", "it passes the filters, but is not bound")
        return PendingReason(run.cause or "", run.filter_message or "")

    def _held_by_tiers(self) -> dict[int, PendingReason]:
        """Give the reason for each pod that a tier such as Kueue holds, by the pod's uid."""
        ledger = self.world.ledger
        held = {uid: why for tier in self.world.tiers for uid, why in tier.pending().items()}
        waits, causes = ledger.waits.columns(), list(ledger.causes)
        last = dict(zip(waits["pod"].tolist(), waits["cause"].tolist(), strict=True))
        return {
            uid: PendingReason(causes[last.get(uid, 0)].text, why.message)
            for uid, why in held.items()
        }

    def _advance(self, until: int) -> None:
        world = self.world
        if not world.advance(until) or world.controllers.watchdog.loop_warning:
            raise InputError(str(world.controllers.watchdog.loop_warning))
        world.clock.stop_at(until)

    def _terminating(self, pod: Pod) -> None:
        self._leaving.append(pod)
        if pod.outcome == PREEMPTED:
            self.victims.append(pod)


def _last_documents(timeline: Timeline) -> dict[Hashable, Document]:
    documents = {identity(each): each for each in timeline.documents}
    for event in timeline.events:
        if isinstance(event.action, Apply):
            documents |= {identity(each): each for each in event.action.documents}
        elif isinstance(event.action, Delete):
            for each in event.action.documents:
                documents.pop(identity(each), None)
    return documents


def _cut_short(timeline: Timeline) -> Timeline:
    """Drop what comes after `until`, because the clock may have to move on for a preemptor."""
    until = timeline.until
    if until is None:
        return timeline
    tables = [rows.take(np.flatnonzero(rows.arrival <= until)) for rows in timeline.rows]
    tables = [
        dataclasses.replace(rows, deadline=np.where(rows.deadline > until, NEVER, rows.deadline))
        for rows in tables
    ]
    events = [_lasting(e, until) for e in timeline.events if e.time == "peak" or e.time <= until]
    return dataclasses.replace(timeline, rows=tables, events=events)


def _lasting(event: Event, until: int) -> Event:
    """Make a disruption permanent if it would end only after `until`."""
    action = event.action
    if isinstance(action, Disrupt) and event.time != "peak" and event.time + action.length > until:
        return dataclasses.replace(event, action=dataclasses.replace(action, length=NEVER))
    return event
