"""A cluster at rest, in which nothing finishes, for `fit` to add pods to."""

from __future__ import annotations

import dataclasses
from collections import Counter

import numpy as np
from msgspec.structs import replace

from sim.engine.ledger import PREEMPTED
from sim.engine.timeline import Disrupt, Event, Timeline
from sim.objects.errors import InputError
from sim.objects.kinds.workloads import Job
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import LONGEST, MINUTE, NEVER, SECOND
from sim.runtime.playback import Playback
from sim.runtime.running import Experiment
from sim.runtime.world import World
from sim.scheduler.config.registry import Registry
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.framework.shape_plugins import ShapePlugins

_LATENCIES = ("cycle", "topologyCycle", "binding", "startup", "session")
_INSTANT = {"latency": dict.fromkeys(_LATENCIES, 0)}
_MOMENT = 1000  # nanoseconds, in each of which Volcano can hold a session
_PATIENCE = 10 * MINUTE  # for a pod that is backing off, or held at Permit


class FrozenCluster:
    def __init__(self, experiment: Experiment, seed: int) -> None:
        """Play the input to the end of its window, and let the pending pods have their turn."""
        inputs = experiment.inputs.replace(settings=_INSTANT)
        self.world = world = World(seed, inputs.settings, Registry(experiment.plugins))
        timeline = _cut_short(inputs.timeline(world.streams.arrays))
        playback = Playback(world, timeline, experiment.profiles, experiment.sources)
        if playback.cases():
            raise InputError("fit needs one state of the cluster: take out the event with `each`")
        playback.schedule()
        self.time = playback.window[1]
        self._advance(self.time)
        if world.is_hub or len(world.planes) > 1:
            raise InputError("fit takes one cluster: give one member's files, with no hub")
        for pod in world.store.pods.values():
            pod.run_time = pod.finishes = NEVER
        self.victims: list[Pod] = []
        self._leaving = [pod for pod in world.store.pods.values() if pod.terminating]
        world.store.watch_pods(bound=_for_ever, first=True)
        world.store.watch_pods(created=_for_ever, terminating=self._terminating)
        self._wait_for_replacements()
        self.settle()
        self.victims.clear()

    def schedule(self) -> None:
        """Do what takes no time. Preemptors are left waiting for their victims."""
        self._advance(self.world.clock.now + _MOMENT)

    def settle(self) -> None:
        world, give_up = self.world, self.world.clock.now + _PATIENCE
        scheduler, down = world.scheduler, world.controllers.owners.kubelet.down
        self.schedule()
        while self._leaving or scheduler.nominations.row_of or scheduler.binder.in_flight:
            leaving, self._leaving = self._leaving, []
            for pod in leaving:
                if pod.node not in down:
                    world.store.remove_pod(pod, pod.outcome)
            if not leaving and world.clock.now >= give_up:
                return
            self._advance(world.clock.now + (_MOMENT if leaving else SECOND))

    def refusals(self, pods: list[Pod]) -> dict[Pod, tuple[str, str]]:
        """For each pod that has no node: the main cause, and the FailedScheduling message."""
        scheduler, by_shape, found = self.world.scheduler, {}, {}
        pods = [pod for pod in pods if not pod.node]
        held = self._held_by_tiers() if pods else {}
        for pod in pods:
            if pod.uid in held:
                found[pod] = held[pod.uid]
                continue
            if pod in scheduler.outside:
                found[pod] = scheduler.outside[pod], scheduler.outside[pod]
                continue
            if pod.shape not in by_shape:
                cycle = Cycle(scheduler.plan(pod), pod, scheduler.nominations)
                if not cycle.prefilter_refusal and len(
                    cycle.feasible(cycle.sieve.rows, cycle.refused)
                ):
                    text = "it passes the filters, but is not bound"
                    by_shape[pod.shape] = "", text
                else:
                    diagnosis = Diagnosis(cycle, scheduler.ties)
                    by_shape[pod.shape] = diagnosis.cause, diagnosis.message
            found[pod] = by_shape[pod.shape]
        return found

    def free(self, pods: list[Pod]) -> Counter[str]:
        """What is free on the nodes that one of these pods is not kept off by the node itself."""
        cluster, scheduler = self.world.cluster, self.world.scheduler
        usable = np.zeros(len(cluster.allocatable), np.bool_)
        for pod in {pod.shape: pod for pod in pods if pod not in scheduler.outside}.values():
            other = scheduler.others.get(pod.spec.scheduler_name)
            plan = (
                ShapePlugins(other(), cluster, pod, cached=False) if other else scheduler.plan(pod)
            )
            cycle = Cycle(plan, pod, scheduler.nominations)
            if not cycle.prefilter_refusal:
                usable[cycle.sieve.rows] = True
        room = np.maximum(cluster.allocatable - cluster.requested, 0)[usable].sum(0, float)
        return Counter({name: room[column] for name, column in cluster.column_of.items()})

    def uncreated_pods(self) -> list[Pod]:
        """The pods of jobs that are waiting to be let in."""
        return [pod for tier in self.world.tiers for pod in tier.uncreated_pods()]

    def _wait_for_replacements(self) -> None:
        """Failed nodes are noticed and emptied, and Jobs that lost pods end their back-off."""
        world, kubelet = self.world, self.world.controllers.owners.kubelet
        now, lost = world.clock.now, world.ledger.terminations.last("time")
        if not (kubelet.down or max(0, now - _PATIENCE) < lost):
            return
        for job in list(world.store.all(Job).values()):
            if job.spec.active_deadline_seconds is not None:
                world.store.put(replace(job, spec=replace(job.spec, active_deadline_seconds=None)))
        emptying = world.controllers.lifecycle.longest_emptying()
        self._advance(now + min(emptying, LONGEST) + _PATIENCE)

    def _held_by_tiers(self) -> dict[int, tuple[str, str]]:
        ledger = self.world.ledger
        held = {uid: why for tier in self.world.tiers for uid, why in tier.pending().items()}
        waits, causes = ledger.waits.columns(), list(ledger.causes)
        last = dict(zip(waits["pod"].tolist(), waits["cause"].tolist(), strict=True))
        return {uid: (causes[last.get(uid, 0)].text, why.message) for uid, why in held.items()}

    def _advance(self, until: int) -> None:
        world = self.world
        if not world.advance(until) or world.controllers.watchdog.loop:
            raise InputError(str(world.controllers.watchdog.loop))
        world.clock.stop_at(until)

    def _terminating(self, pod: Pod) -> None:
        self._leaving.append(pod)
        if pod.outcome == PREEMPTED:
            self.victims.append(pod)


def _for_ever(pod: Pod) -> None:
    pod.run_time = NEVER


def _cut_short(timeline: Timeline) -> Timeline:
    """Without what comes after `until`, since the clock may have to move on for a preemptor."""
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
    action = event.action
    if isinstance(action, Disrupt) and event.time != "peak" and event.time + action.length > until:
        return dataclasses.replace(event, action=dataclasses.replace(action, length=NEVER))
    return event
