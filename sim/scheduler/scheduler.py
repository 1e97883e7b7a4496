"""The scheduling loop takes a pod from the queue, chooses its node, and acts on the choice.

It follows `pkg/scheduler/schedule_one.go`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.engine.clock import SCHEDULER
from sim.engine.ledger import DELETED, PREEMPTED
from sim.engine.streams import Streams
from sim.objects.errors import InputError, PluginError
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.settings import Settings
from sim.objects.values.duration import Duration
from sim.scheduler.binding import Binder
from sim.scheduler.config.configuration import Setup
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.dry_run import DryRun
from sim.scheduler.fastpath.choosing import Chooser
from sim.scheduler.fastpath.shape_cache import ShapeCache
from sim.scheduler.framework.context import Context
from sim.scheduler.framework.guard import method
from sim.scheduler.framework.interface import Nomination, Reads
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.framework.shape_plugins import ShapePlugins
from sim.scheduler.queue.equivalence_class import EquivalenceClass
from sim.scheduler.queue.hint_index import ANYTHING, NEW_TAINT, only_tainted
from sim.scheduler.queue.scheduling_queue import SchedulingQueue
from sim.scheduler.ties import TieBreaker

_PREEMPTING = Cause("scheduler", "waiting for victims to leave", CauseCode.PREEMPTING)
_NO_SCHEDULER = Cause("scheduler", "no scheduler of that name", CauseCode.NO_SCHEDULER)


class Scheduler:
    """A `Scheduler` is one cluster's kube-scheduler, with all its profiles.

    It learns of pods and objects by watching the store, and tries one pod at a time. A pod that
    finds a node goes to the `Binder`. One that finds none goes back to the `SchedulingQueue`,
    which decides when it is tried again. Call `configure` before the first pod is created.
    """

    def __init__(self, cluster: Cluster, streams: Streams, settings: Settings) -> None:
        self.cluster = cluster
        self.nominations = cluster.part(Nominations)
        self.ties = TieBreaker(cluster, streams, settings.tie_break)
        self.profiles: dict[str, RunningProfile] = {}
        # Other schedulers answer to these names. Each gives the plugins to use in a dry run.
        self.others: dict[str, Callable[[], RunningProfile]] = {}
        self.binder = Binder(cluster, settings.latency.binding, self._binding_failed)
        self.before_attempt: Callable[[Pod], None] | None = None
        self._store = store = cluster.store
        self._clock, self._ledger = store.clock, store.ledger
        self._streams, self._settings = streams, settings
        self._queue = SchedulingQueue(cluster, self._wake)
        self._shape_cache = ShapeCache(cluster, self.profiles)
        self._plugins_for = self._shape_cache.of
        self._choose = Chooser(cluster, self._shape_cache, self.ties).choose
        self._watched_kinds: set[type[KubeObject]] = set()
        self._busy_until = 0
        self.busy_since = 0
        self._awake = False
        # A user's sort key must see every pod, even one that is alone in the queue.
        self._sorts_lone_pods = False

        store.watch_pods(
            created=self._created, bound=self._bound, reshaped=self._reshaped, removed=self._removed
        )
        store.on_state_changed.append(self._queue.handle_event)
        store.watch([KubeObject], self._object_changed)

    @property
    def busy(self) -> bool:
        """Whether the scheduler has pods to try or to bind."""
        return self._awake or len(self.binder.in_flight) > len(self.binder.waiting_pods)

    @property
    def gated(self) -> Mapping[Pod, str]:
        """The pods that are kept out of the queue, each with the reason."""
        return self._queue.gated

    def configure(self, setup: Setup) -> None:
        """Restart with a new configuration. Every waiting pod is queued afresh."""
        for profile in self.profiles.values():
            for handle in profile.handles:
                if handle.owns_columns:
                    self.cluster.untrack(handle)
        self.profiles.clear()
        self.profiles |= {layout.name: RunningProfile(layout) for layout in setup.layouts}
        self._watched_kinds.clear()
        for profile in self.profiles.values():
            for handle in profile.handles:
                plugin = handle.plugin
                plugin.context = self._context(profile.name, plugin.name)
                method(plugin, "start")()
                self._watched_kinds.update(handle.hints.watches)
                if handle.owns_columns:
                    self.cluster.track(handle)
        self._shape_cache.clear()
        first = next(iter(self.profiles.values()))
        self._sorts_lone_pods = not first.built_in
        gates = [
            step for profile in self.profiles.values() for step in profile.points["preEnqueue"]
        ]
        gates_read_anything = any(gate.handle.reads == Reads.ANYTHING for gate in gates)
        gate_events = None if gates_read_anything else self._watched_kinds
        self._queue.restart(first.sort_key, setup.backoff, gate_events)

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
                plugins = ShapePlugins(profile, self.cluster, pod, cached=False)
        else:
            plugins = self._shape_cache.for_dry_run(pod)
        return DryRun(plugins, pod, nominations, self.ties, exhaustive)

    def _context(self, profile: str, plugin: str) -> Context:
        binder = self.binder

        def reject(pod: Pod, reason: str) -> None:
            if pod in binder.waiting_pods:
                binder.reject(pod, plugin, reason)

        return Context(
            self.cluster,
            self._streams.arrays(f"plugin/{profile}/{plugin}"),
            waiting_pods=lambda: list(binder.waiting_pods),
            allow=partial(binder.allow, plugin=plugin),
            reject=reject,
        )

    # The loop

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            time = self._busy_until
            if self._clock.now > time:
                self.busy_since = time = self._clock.now
            self._clock.at(time, SCHEDULER, self._work)

    def _work(self, _: None) -> None:
        """Try pods until an attempt takes simulated time, and come back when that has passed."""
        queue = self._queue
        while True:
            pod = None
            if arrived := queue.arrived:
                queue.arrived = []
                if len(arrived) > 1 or queue.sequence_numbers or self._sorts_lone_pods:
                    for newcomer in filter(self._may_enter, arrived):
                        queue.add(newcomer)
                elif self._may_enter(arrived[0]):
                    pod = arrived[0]  # It is the only pod, so it need not pass through the queue.
            pod = pod or queue.next()
            if pod is None:
                self._awake = False
                return
            if spent := self._attempt(pod):
                break
        self._busy_until = until = self._clock.now + spent
        if queue.active or queue.unschedulable.has_candidates or queue.arrived:
            self._clock.at(until, SCHEDULER, self._work)
        else:
            self._awake = False

    def _may_enter(self, pod: Pod) -> bool:
        """Run PreEnqueue, and return whether the pod is for this scheduler to try now."""
        if pod.gone or pod.node or pod in self.binder.in_flight:
            return False
        gated = self._queue.gated
        last_reason = gated.pop(pod, None) if gated else None
        shape = pod.shape
        name = shape.spec.scheduler_name
        if name in self.others or pod.gated:
            return False
        if name not in self.profiles:
            known = ", ".join(self.profiles)
            text = f"no profile is called {name} (there is only {known}), so its pods wait for ever"
            self._ledger.warn(text, shape.template.where)
            self._gate(pod, _NO_SCHEDULER, text, last_reason)
            return False
        if (shape.resized_from or shape) not in self._shape_cache.fully_fused:
            plugins = self._plugins_for(pod)
            for handle, pre_enqueue in plugins.steps["preEnqueue"]:
                if refusal := pre_enqueue(pod, plugins.states[handle.index]):
                    cause = Cause("scheduler", f"held by {handle.name}", CauseCode.HELD)
                    self._gate(pod, cause, refusal.reason, last_reason)
                    return False
        if last_reason:
            self._ledger.wait(self._clock.now, pod, SCHEDULING)
        return True

    def _gate(self, pod: Pod, cause: Cause, reason: str, last_reason: str | None) -> None:
        self._queue.gate(pod, reason)
        if reason != last_reason:
            self._ledger.wait(self._clock.now, pod, cause, reason)

    def _attempt(self, pod: Pod) -> int:
        """Try the pod, and return the simulated time that took."""
        queue, shape, latency = self._queue, pod.shape, self._settings.latency
        spent = latency.topology_cycle if shape.spread or shape.has_pod_affinity else latency.cycle
        if pod.initial:
            spent = Duration(0)
        if self.before_attempt:
            self.before_attempt(pod)
        retried = None  # If the pod has failed before, this is the class in which it waited.
        if queue.class_of:
            retried = queue.class_of.get(pod)
            failing = None if retried else queue.still_failing(shape)
            if failing and pod not in self.nominations.row_of:
                self._add_unschedulable(pod, failing.key, failing.cause, failing.message)
                return spent
        row, cycle = self._choose(pod, retried is not None)
        if cycle and row < 0:
            return spent if self._handle_failure(cycle, retried) else 0
        if retried:
            queue.take_out(pod)
            self._ledger.wait(self._clock.now, pod, SCHEDULING)
        self.ties.decided()
        if cycle is None:
            self.binder.begin_without_plugins(pod, row, self._clock.now + spent)
            return spent
        if cycle.nominated >= 0:
            self._drop_nomination(pod, frees_room=cycle.nominated != row)
        self.binder.begin(cycle, row, self._clock.now + spent)
        return spent

    # Failure

    def _handle_failure(self, cycle: Cycle, pod_class: EquivalenceClass | None) -> bool:
        """Run PostFilter, and preempt or put the pod back. Return whether that takes time.

        A retry that changes nothing takes none, and leaves the pod where it is in its class.
        """
        pod, diagnosis = cycle.pod, Diagnosis(cycle, self.ties)
        diagnosis.run_post_filters()
        if diagnosis.nomination and not diagnosis.repeats_nomination:
            self._preempt(pod, diagnosis.nomination, diagnosis)
            return True
        if cycle.nominated >= 0 and not diagnosis.keeps_nomination:
            self._drop_nomination(pod, frees_room=True)
            pod_class = None
        takes_time = pod_class is None
        if pod_class is None:
            shares_class = cycle.plugins.alike and pod not in self.nominations.row_of
            key = pod.shape if shares_class else pod
            cause = Cause("scheduler", diagnosis.cause, CauseCode.REFUSED)
            pod_class = self._add_unschedulable(pod, key, cause, diagnosis.message)
        if pod_class:
            self._record_attempt(pod_class, diagnosis)
        if diagnosis.remedy:
            diagnosis.remedy()
        return takes_time

    def _add_unschedulable(
        self, pod: Pod, key: Hashable, cause: Cause, message: str
    ) -> EquivalenceClass | None:
        """Have the pod wait, and return its class. The settings may have it deleted instead."""
        self._ledger.wait(self._clock.now, pod, cause, message)
        if self._settings.unschedulable == "drop" and pod.resubmits and cause is not _PREEMPTING:
            self._store.remove_pod(pod, DELETED)
            return None
        return self._queue.add_unschedulable(pod, key, cause, message)

    def _record_attempt(self, pod_class: EquivalenceClass, diagnosis: Diagnosis) -> None:
        """Tell the queue why the class failed, so that it knows which changes could help."""
        cycle = diagnosis.cycle
        pod, plugins = cycle.pod, cycle.plugins
        refusers = [(handle, cycle.states[handle.index]) for handle in diagnosis.refusers]
        preempts = pod.spec.preemption_policy != "Never" and pod not in self.nominations.row_of
        preempts_below = pod.priority if preempts and plugins.steps["postFilter"] else None
        self._queue.record_attempt(pod_class, refusers, plugins, preempts_below)

    def _preempt(self, pod: Pod, nomination: Nomination, diagnosis: Diagnosis) -> None:
        """Nominate the pod in place of any lower pods on that node, and evict the victims."""
        row = self.cluster.row_of.get(nomination.node, -1)
        if row < 0 or any(victim.row < 0 for victim in nomination.victims):
            raise PluginError(f"a PostFilter plugin named a missing node or victim for {pod.key}")
        now, ledger = self._clock.now, self._ledger
        self.ties.decided()
        if pod in self.nominations.row_of:
            self._drop_nomination(pod, frees_room=True)
        for other in self.nominations.on(row):
            if other.priority < pod.priority:
                self._drop_nomination(other, frees_room=True)
                self._queue.activate(other)
        self.nominations.add(pod, row)
        if pod_class := self._add_unschedulable(pod, pod, _PREEMPTING, diagnosis.message):
            self._record_attempt(pod_class, diagnosis)
        for victim in nomination.victims:
            if not victim.node:
                self.binder.reject(victim, "DefaultPreemption", f"preempted by {pod.key}")
            elif not victim.terminating:
                node, started = ledger.node_names[victim.node], min(victim.started, now)
                ledger.preemptions.add((now, pod.uid, victim.uid, node, started))
                self._store.terminate(victim, PREEMPTED)

    def _drop_nomination(self, pod: Pod, frees_room: bool) -> None:
        row = self.nominations.remove(pod)
        if frees_room:
            self._pod_left(pod.shape, row)

    def _binding_failed(self, pod: Pod, row: int, cause: Cause, message: str) -> None:
        self._pod_left(pod.shape, row)
        if not pod.gone:
            self._ledger.wait(self._clock.now, pod, cause, message)
            self._queue.binding_failed(pod)

    # Watches

    def _created(self, pod: Pod) -> None:
        queue = self._queue
        if not pod.node:
            queue.arrived.append(pod)
            if not self._awake:
                self._wake()
        if queue.awaits_events:
            queue.handle_event(ANYTHING)

    def _bound(self, pod: Pod) -> None:
        queue = self._queue
        if queue.sequence_numbers or queue.failures:
            queue.forget(pod)
        if queue.awaits_events:
            queue.pod_moved(pod.shape, arrived=True)
            queue.handle_event(ANYTHING)

    def _removed(self, pod: Pod) -> None:
        queue = self._queue
        if pod.node:
            if queue.class_of:
                self._pod_left(pod.shape, self.cluster.row_of[pod.node])
        else:
            queue.delete(pod)
            self.binder.reject(pod, "", "")
            if pod in self.nominations.row_of:
                self._drop_nomination(pod, frees_room=True)
        if queue.awaits_events:
            queue.pod_deleted()

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if pod.row >= 0:
            self._pod_left(old, pod.row)
            self._queue.pod_moved(pod.shape, arrived=True)
            return
        if pod in self.nominations.row_of:
            self.nominations.add(pod, self.nominations.remove(pod))
        self._queue.requeue(pod)

    def _pod_left(self, shape: Shape, row: int) -> None:
        if self._queue.class_of:
            self._queue.node_freed(row)
            self._activate_nominees(row)
            self._queue.pod_moved(shape, arrived=False)

    def _activate_nominees(self, row: int) -> None:
        for nominee in self.nominations.on(row):
            self._queue.activate(nominee)

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed, tainted = new or old, only_tainted(old, new)
        if isinstance(changed, Node):
            row = self.cluster.row_of[changed.name]
            # No built-in filter passes a node for having one more taint.
            if not (tainted and all(profile.built_in for profile in self.profiles.values())):
                self._queue.node_freed(row)
            self._activate_nominees(row)
        elif type(changed) in self._watched_kinds:
            self._shape_cache.clear()
        self._queue.handle_event(NEW_TAINT if tainted else type(changed))
