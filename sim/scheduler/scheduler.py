"""The scheduling loop: take a pod, decide, and act on the decision."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.engine.clock import CONTROLLER, SCHEDULER
from sim.engine.ledger import DELETED, PREEMPTED
from sim.engine.streams import Streams
from sim.objects.errors import InputError, PluginError
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.settings import Settings
from sim.objects.values.duration import NEVER, Duration
from sim.scheduler.binding import Binder
from sim.scheduler.config.configuration import Setup
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.dry_run import DryRun
from sim.scheduler.fastpath.choosing import Chooser
from sim.scheduler.fastpath.shape_cache import Plans
from sim.scheduler.framework.context import Context
from sim.scheduler.framework.guard import method
from sim.scheduler.framework.interface import Nomination, Reads
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.framework.shape_plugins import ShapePlugins
from sim.scheduler.queue.hint_index import ANYTHING, NEW_TAINT, only_tainted
from sim.scheduler.queue.scheduling_queue import SchedulingQueue
from sim.scheduler.queue.unschedulable import NO_POWER, Group
from sim.scheduler.ties import TieBreaker

_PREEMPTING = Cause("scheduler", "waiting for victims to leave", CauseCode.PREEMPTING)
_UNSERVED = Cause("scheduler", "no scheduler of that name", CauseCode.NO_SCHEDULER)
_MOST_FUTILE_BINDINGS = 10


class Scheduler:
    def __init__(self, cluster: Cluster, streams: Streams, settings: Settings) -> None:
        self.cluster = cluster
        self.nominations = cluster.part(Nominations)
        self.ties = TieBreaker(cluster, streams, settings.tie_break)
        self.profiles: dict[str, RunningProfile] = {}
        # The names that other schedulers answer to, each with its plugins for explaining a pod.
        self.others: dict[str, Callable[[], RunningProfile]] = {}
        self.outside: dict[Pod, str] = {}  # kept out of the queue, and why
        self.binder = Binder(cluster, settings.latency.binding, self._binding_failed)
        self.before_attempt: Callable[[Pod], None] | None = None
        self._store = store = cluster.store
        self._clock, self._ledger = store.clock, store.ledger
        self._streams, self._settings = streams, settings
        self._queue = SchedulingQueue(cluster, self._wake)
        self._arrived: list[Pod] = []
        self._plans = Plans(cluster, self.profiles)
        self.plan = self._plans.of
        self._choose = Chooser(cluster, self._plans, self.ties).choose
        self._watched: set[type[KubeObject]] = set()
        self._futile: Counter[Pod] = Counter()  # failed bindings since anything last happened
        self._resting: dict[Pod, int] = {}  # backing off after a failed binding, until when
        self._busy_until = 0
        self.busy_since = 0
        self._awake = False
        self._sorts_lone_pods = False  # a user's sort key sees every pod

        store.watch_pods(
            created=self._created, bound=self._bound, reshaped=self._reshaped, removed=self._removed
        )
        store.on_touched.append(self._something_happened)
        store.watch([KubeObject], self._object_changed)

    def configure(self, setup: Setup) -> None:
        """Like a restart with a new configuration: every waiting pod is queued afresh."""
        for profile in self.profiles.values():
            for member in profile.members:
                if member.owns_columns:
                    self.cluster.untrack(member)
        self.profiles.clear()
        self.profiles |= {layout.name: RunningProfile(layout) for layout in setup.layouts}
        self._watched.clear()
        for profile in self.profiles.values():
            for member in profile.members:
                plugin = member.plugin
                plugin.context = self._context(profile.name, plugin.name)
                method(plugin, "start")()
                self._watched.update(member.hints.watches)
                if member.owns_columns:
                    self.cluster.track(member)
        self._plans.clear()
        first = next(iter(self.profiles.values()))
        self._queue.sort_key, self._sorts_lone_pods = first.sort_key, not first.built_in
        self._queue.backoff = setup.backoff
        for pod in [*self._queue.pods(), *self.outside]:
            self._queue_again(pod)

    def dry_run(
        self, pod: Pod, new_nodes: Sequence[Node] = (), *, exhaustive: bool = False
    ) -> DryRun:
        """Judge the pod on every node as it is now, and change nothing.

        The pod need not be in the store. One that is on a node counts there against itself.
        `new_nodes` are judged as if they had just been added, and then every answer is worked
        out at once. With `exhaustive`, no cached answer is used, so that every plugin's score
        shows, and preemption looks at all nodes instead of a sample.

        Raise InputError if no scheduler has the name that the pod asks for, or if a new node's
        name is taken.
        """
        if new_nodes:
            with self.cluster.with_trial_nodes(new_nodes):
                return self.dry_run(pod, exhaustive=exhaustive).evaluate()
        name = pod.spec.scheduler_name
        if name in self.others:
            # The room that this scheduler keeps for its nominated pods binds no other.
            profile, nominations = self.others[name](), Nominations(self.cluster)
        elif name in self.profiles:
            profile, nominations = self.profiles[name], self.nominations
        else:
            raise InputError(f"pod {pod.key}: no profile is called {name}")
        if exhaustive or name in self.others:
            with profile.rewinding_random():
                plan = ShapePlugins(profile, self.cluster, pod, cached=False)
        else:
            plan = self._plans.for_dry_run(pod)
        return DryRun(plan, pod, nominations, self.ties, exhaustive)

    def _context(self, profile: str, plugin: str) -> Context:
        binder = self.binder
        return Context(
            self.cluster,
            self._streams.arrays(f"plugin/{profile}/{plugin}"),
            waiting_pods=lambda: list(binder.held),
            allow=partial(binder.allow, plugin=plugin),
            reject=lambda pod, why: binder.reject(pod, plugin, why) if pod in binder.held else None,
        )

    # The loop

    @property
    def busy(self) -> bool:
        """Whether it has pods to try, or to bind."""
        return self._awake or len(self.binder.in_flight) > len(self.binder.held)

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            time = self._busy_until
            if self._clock.now > time:
                self.busy_since = time = self._clock.now
            self._clock.at(time, SCHEDULER, self._work)

    def _work(self, _: Any) -> None:
        queue = self._queue
        while True:
            pod = None
            if arrived := self._arrived:
                self._arrived = []
                if len(arrived) == 1 and not (queue.sequence_numbers or self._sorts_lone_pods):
                    pod = arrived[0] if self._may_enter(arrived[0]) else None
                else:
                    for each in filter(self._may_enter, arrived):
                        queue.add(each)
            pod = pod or queue.next()
            if pod is None:
                self._awake = False
                return
            if spent := self._attempt(pod):
                break
        self._busy_until = until = self._clock.now + spent
        if queue.active or queue.pool.worth_a_look or self._arrived:
            self._clock.at(until, SCHEDULER, self._work)
        else:
            self._awake = False

    def _may_enter(self, pod: Pod) -> bool:
        if pod.gone or pod.node or pod in self.binder.in_flight:
            return False
        was_outside = self.outside.pop(pod, None) if self.outside else None
        shape = pod.shape
        name = shape.spec.scheduler_name
        if name in self.others or pod.gated:
            return False
        if name not in self.profiles:
            known = ", ".join(self.profiles)
            text = f"no profile is called {name} (there is only {known}), so its pods wait for ever"
            self._ledger.warn(text, shape.template.where)
            self._keep_outside(pod, _UNSERVED, text, was_outside)
            return False
        if (shape.resized_from or shape) not in self._plans.fused:
            plan = self.plan(pod)
            for member, pre_enqueue in plan.steps["preEnqueue"]:
                if refusal := pre_enqueue(pod, plan.states[member.index]):
                    cause = Cause("scheduler", f"held by {member.name}", CauseCode.HELD)
                    self._keep_outside(pod, cause, refusal.reason, was_outside)
                    return False
        if was_outside:
            self._ledger.wait(self._clock.now, pod, SCHEDULING)
        return True

    def _keep_outside(self, pod: Pod, cause: Cause, message: str, before: str | None) -> None:
        self.outside[pod] = message
        if message != before:
            self._ledger.wait(self._clock.now, pod, cause, message)

    def _attempt(self, pod: Pod) -> int:
        """Try the pod, and return the simulated time that took."""
        queue, shape, latency = self._queue, pod.shape, self._settings.latency
        spent = latency.topology_cycle if shape.spread or shape.has_pod_affinity else latency.cycle
        if pod.initial:
            spent = Duration(0)
        if self.before_attempt:
            self.before_attempt(pod)
        group = None
        if queue.group_of:
            group = queue.group_of.get(pod)
            alike = None if group else queue.pool.groups.get(shape)
            if alike and queue.pool.sound_asleep(alike) and pod not in self.nominations.row_of:
                self._join(pod, alike.key, alike.cause, alike.message)
                return spent
        row, cycle = self._choose(pod, group is not None)
        if cycle and row < 0:
            return spent if self._failed(cycle, group) else 0
        if group:
            queue.take_out(pod)
            self._ledger.wait(self._clock.now, pod, SCHEDULING)
        self.ties.decided()
        if cycle is None:
            self.binder.begin_plainly(pod, row, self._clock.now + spent)
            return spent
        if cycle.nominated >= 0:
            self._drop_nomination(pod, freed=cycle.nominated != row)
        self.binder.begin(cycle, row, self._clock.now + spent)
        return spent

    # Failure

    def _failed(self, cycle: Cycle, group: Group | None) -> bool:
        """Return whether the attempt counts. A retry that changes nothing costs nothing."""
        pod, diagnosis = cycle.pod, Diagnosis(cycle, self.ties)
        diagnosis.run_post_filters()
        if diagnosis.nomination and not diagnosis.only_repeats_itself:
            self._preempt(pod, diagnosis.nomination, diagnosis)
            return True
        if cycle.nominated >= 0 and not diagnosis.keeps_nomination:
            self._drop_nomination(pod, freed=True)
            group = None
        counts = group is None
        if group is None:
            shared = cycle.plan.alike and pod not in self.nominations.row_of
            cause, message = (
                Cause("scheduler", diagnosis.cause, CauseCode.REFUSED),
                diagnosis.message,
            )
            group = self._join(pod, pod.shape if shared else pod, cause, message)
        if group:
            self._put_to_sleep(group, diagnosis)
        if diagnosis.remedy:
            diagnosis.remedy()
        return counts

    def _join(self, pod: Pod, key: Any, cause: Cause, message: str) -> Group | None:
        self._ledger.wait(self._clock.now, pod, cause, message)
        if self._settings.unschedulable == "drop" and pod.resubmits and cause is not _PREEMPTING:
            self._store.remove_pod(pod, DELETED)
            return None
        self._queue.count_failure(pod)
        group = self._queue.park(pod, key)
        group.cause, group.message = cause, message
        return group

    def _put_to_sleep(self, group: Group, diagnosis: Diagnosis) -> None:
        cycle = diagnosis.cycle
        pod, plan = cycle.pod, cycle.plan
        group.refusers = [(member, cycle.states[member.index]) for member in diagnosis.refusers]
        group.tried_at = self._clock.now
        preempts = pod.spec.preemption_policy != "Never" and pod not in self.nominations.row_of
        power = pod.priority if preempts and plan.steps["postFilter"] else NO_POWER
        self._queue.pool.put_to_sleep(group, plan.sieve, plan.needs, power)

    def _preempt(self, pod: Pod, nomination: Nomination, diagnosis: Diagnosis) -> None:
        row = self.cluster.row_of.get(nomination.node, -1)
        if row < 0 or any(victim.row < 0 for victim in nomination.victims):
            raise PluginError(f"a PostFilter plugin named a missing node or victim for {pod.key}")
        now, ledger = self._clock.now, self._ledger
        self.ties.decided()
        if pod in self.nominations.row_of:
            self._drop_nomination(pod, freed=True)
        for other in self.nominations.on(row):
            if other.priority < pod.priority:
                self._drop_nomination(other, freed=True)
                self._queue.wake(other)
        self.nominations.add(pod, row)
        if group := self._join(pod, pod, _PREEMPTING, diagnosis.message):
            self._put_to_sleep(group, diagnosis)
        for victim in nomination.victims:
            if not victim.node:
                self.binder.reject(victim, "DefaultPreemption", f"preempted by {pod.key}")
            elif not victim.terminating:
                node, started = ledger.node_names[victim.node], min(victim.started, now)
                ledger.preemptions.add((now, pod.uid, victim.uid, node, started))
                self._store.terminate(victim, PREEMPTED)

    def _drop_nomination(self, pod: Pod, freed: bool) -> None:
        row = self.nominations.remove(pod)
        if freed:
            self._left(pod.shape, row)

    def _binding_failed(self, pod: Pod, row: int, cause: Cause, message: str) -> None:
        self._left(pod.shape, row)
        if pod.gone:
            return
        self._ledger.wait(self._clock.now, pod, cause, message)
        self._futile[pod] += 1
        # Upstream tries for ever. Here a run must end, so the pod then waits for any change.
        until = max(self._queue.count_failure(pod)[1], self._clock.now)
        self._resting[pod] = NEVER if self._futile[pod] >= _MOST_FUTILE_BINDINGS else until
        if self._resting[pod] != NEVER:
            self._clock.at(until, CONTROLLER, self._rested, pod)

    def _rested(self, pod: Pod) -> None:
        if self._resting.pop(pod, None) is not None:
            self._queue_again(pod)

    # Watches

    def _queue_again(self, pod: Pod) -> None:
        self._queue.take_out(pod)
        self._arrived.append(pod)
        self._wake()

    def _created(self, pod: Pod) -> None:
        if not pod.node:
            self._arrived.append(pod)
            if not self._awake:
                self._wake()
        if self._queue.pool.far_sighted.groups or self.outside or self._futile:
            self._something_happened(ANYTHING)

    def _bound(self, pod: Pod) -> None:
        if self._queue.sequence_numbers or self._queue.failures:
            self._queue.forget(pod)
        if self._queue.pool.far_sighted.groups or self.outside or self._futile:
            self._queue.pod_moved(pod.shape, arrived=True)
            self._something_happened(ANYTHING)

    def _removed(self, pod: Pod) -> None:
        if pod.node:
            if self._queue.group_of:
                self._left(pod.shape, self.cluster.row_of[pod.node])
        else:
            self._queue.forget(pod)
            self.outside.pop(pod, None)
            self._resting.pop(pod, None)
            self.binder.reject(pod, "", "")
            if pod in self.nominations.row_of:
                self._drop_nomination(pod, freed=True)
        if self.outside or self._futile:
            self._something_happened(ANYTHING)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if pod.row >= 0:
            self._left(old, pod.row)
            self._queue.pod_moved(pod.shape, arrived=True)
            return
        if pod in self.nominations.row_of:
            self.nominations.add(pod, self.nominations.remove(pod))
        self._queue_again(pod)

    def _left(self, shape: Shape, row: int) -> None:
        if self._queue.group_of:
            self._opened(row)
            self._queue.pod_moved(shape, arrived=False)

    def _opened(self, row: int) -> None:
        self._queue.room_freed(row)
        self._wake_nominees(row)

    def _wake_nominees(self, row: int) -> None:
        for nominee in self.nominations.on(row):
            self._queue.wake(nominee)

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        either, tainted = new or old, only_tainted(old, new)
        if isinstance(either, Node):
            # No built-in filter passes a node for having one more taint.
            closed = tainted and all(each.built_in for each in self.profiles.values())
            (self._wake_nominees if closed else self._opened)(self.cluster.row_of[either.name])
        elif type(either) in self._watched:
            self._plans.clear()
        kind: Any = type(either)
        self._something_happened(NEW_TAINT if tainted else kind)

    def _something_happened(self, kind: Hashable) -> None:
        self._queue.happened(kind)
        if self._futile:
            self._futile.clear()
            for pod in [pod for pod, until in self._resting.items() if until == NEVER]:
                self._rested(pod)
        if self.outside and (kind in self._watched or self._gates_read_anything()):
            self._arrived.extend(self.outside)
            self._wake()

    def _gates_read_anything(self) -> bool:
        gates = (each for p in self.profiles.values() for each, _ in p.points["preEnqueue"])
        return any(member.reads == Reads.ANYTHING for member in gates)
