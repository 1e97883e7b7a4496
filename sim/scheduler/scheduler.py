"""The scheduling loop takes a pod from the queue, chooses its node, and acts on the choice.

It follows `pkg/scheduler/schedule_one.go`.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.engine.causes import PREEMPTING, SCHEDULING, Cause, CauseCode
from sim.engine.clock import SCHEDULER
from sim.engine.ledger import DELETED, PREEMPTED
from sim.engine.streams import Streams
from sim.objects.errors import InputError, PluginError, Stuck
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.settings import Settings
from sim.scheduler.binding import Binder
from sim.scheduler.config.configuration import Setup
from sim.scheduler.cycle import Cycle
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.dry_run import DryRun
from sim.scheduler.fastpath.choosing import Chooser
from sim.scheduler.fastpath.lookahead import FEWEST_PODS, Lookahead
from sim.scheduler.fastpath.shape_cache import ShapeCache
from sim.scheduler.framework.context import Context
from sim.scheduler.framework.guard import method
from sim.scheduler.framework.interface import BuiltIn, Nomination, Reads
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.framework.shape_plugins import ShapePlugins
from sim.scheduler.groups.attempt import GroupPlacer
from sim.scheduler.groups.preemption import with_their_groups
from sim.scheduler.groups.scheduling import Actions, GroupScheduling
from sim.scheduler.groups.waiting import WaitingGroups
from sim.scheduler.queue.hint_index import ANYTHING
from sim.scheduler.queue.scheduling_queue import SchedulingQueue
from sim.scheduler.ties import TieBreaker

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
        self._watchers: dict[type[KubeObject], list[BuiltIn]] = {}
        self._failed = self._queue.failed
        chooser = Chooser(cluster, self._shape_cache, self.ties, self._failed.count)
        self.lookahead = Lookahead(cluster, self._shape_cache, chooser, self.ties, settings.latency)
        self._choose = chooser.choose
        self._backed = cluster.backed_by_devices
        self.busy_since = 0
        self._awake = False
        # A user's sort key must see every pod, even one that is alone in the queue.
        self._sorts_lone_pods = False

        store.watch_pods(
            created=self._created,
            bound=self._bound,
            reshaped=self._reshaped,
            terminating=self._terminating,
            removed=self._removed,
            forgets=True,
        )
        store.on_state_changed.append(self._queue.handle_event)
        store.on_state_changed.append(lambda _: self.groups.wake())
        store.watch([KubeObject], self._object_changed)
        self.groups = WaitingGroups(store, self._queue, self._wake)
        self._attempt_group = GroupScheduling(
            self.groups,
            GroupPlacer(cluster, self.binder, self._shape_cache, self.ties, chooser),
            Actions(self._begin_binding, self._nominate, self._drop_nomination, self._evict),
            settings,
        ).attempt

    @property
    def busy(self) -> bool:
        """Whether the scheduler has pods to try or to bind."""
        return self._awake or len(self.binder.in_flight) > len(self.binder.waiting_pods)

    @property
    def gated(self) -> Mapping[Pod, str]:
        """The pods that are kept out of the queue or wait for their group, each with the reason."""
        return ChainMap(self._queue.gated, self.groups.reasons)

    def configure(self, setup: Setup) -> None:
        """Restart with a new configuration. Every waiting pod is queued afresh."""
        for profile in self.profiles.values():
            for handle in profile.handles:
                if handle.owns_columns:
                    self.cluster.untrack(handle)
        self.profiles.clear()
        self.profiles |= {layout.name: RunningProfile(layout) for layout in setup.layouts}
        self._watchers.clear()
        self.ties.follow_release(setup.heap_ties)
        for profile in self.profiles.values():
            self.start_plugins(profile)
            for handle in profile.handles:
                for kind in handle.hints.watches:
                    self._watchers.setdefault(kind, []).append(handle.hints)
        self._shape_cache.clear()
        first = next(iter(self.profiles.values()))
        self._sorts_lone_pods = not first.built_in
        gates = [
            step for profile in self.profiles.values() for step in profile.points["preEnqueue"]
        ]
        gates_read_anything = any(gate.handle.reads == Reads.ANYTHING for gate in gates)
        gate_events = None if gates_read_anything else self._watchers
        self._queue.restart(first.sort_key, setup.backoff, gate_events)
        self.groups.wake()

    def start_plugins(self, profile: RunningProfile) -> RunningProfile:
        """Start a profile's plugins on this cluster, and return the profile."""
        for handle in profile.handles:
            plugin = handle.plugin
            plugin.context = self._context(profile, plugin.name)
            method(plugin, "start")()
            if handle.owns_columns:
                self.cluster.track(handle)
        return profile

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

    @property
    def is_idle(self) -> bool:
        """Whether no pod waits for this scheduler in any way, and nobody follows its attempts."""
        is_busy = self._awake or self._failed.busy_until > self._clock.now
        return not is_busy and self._has_only_new_pods

    @property
    def _has_only_new_pods(self) -> bool:
        """Whether no pod is held back or has had an attempt, and nobody follows the attempts."""
        waiting = self.gated or self._queue.class_of or self._queue.binding_failures
        placing = self.binder.in_flight or self.nominations.row_of
        return not (waiting or placing or self.before_attempt)

    def _context(self, profile: RunningProfile, plugin: str) -> Context:
        binder = self.binder

        def reject(pod: Pod, reason: str) -> None:
            if pod in binder.waiting_pods:
                binder.reject(pod, plugin, reason)

        return Context(
            self.cluster,
            self._streams.arrays(f"plugin/{profile.name}/{plugin}"),
            waiting_pods=lambda: list(binder.waiting_pods),
            allow=partial(binder.allow, plugin=plugin),
            reject=reject,
            _beside_users_scorer=profile.has_users_scorer,
        )

    # The loop

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            if self._queue.class_of:
                self._queue.catch_up()
            time = self._failed.busy_until
            if self._clock.now >= time:
                self.busy_since = time = self._clock.now
            self._clock.at(time, SCHEDULER, self._work)

    def _work(self, _: None) -> None:
        """Try pods until an attempt takes simulated time, and come back when that has passed."""
        queue = self._queue
        while True:
            pod = None
            if arrived := queue.arrived:
                queue.arrived = []
                has_others = queue.sequence_numbers or queue.class_of
                if len(arrived) > 1 or has_others or self._sorts_lone_pods:
                    for newcomer in filter(self._may_enter, arrived):
                        queue.add(newcomer)
                    if len(arrived) >= FEWEST_PODS and self._attempt_many():
                        break
                elif self._may_enter(arrived[0]):
                    pod = arrived[0]  # It is the only pod, so it need not pass through the queue.
            pod = pod or queue.next()
            if pod is None:
                break
            if spent := self._attempt(pod):
                self._failed.busy_until = self._clock.now + spent
                break
        if queue.active or queue.arrived or (queue.class_of and queue.has_more()):
            self._clock.at(max(self._failed.busy_until, self._clock.now), SCHEDULER, self._work)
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
            advice = "add the profile, or correct their schedulerName"
            self._ledger.warn(Stuck(f"{text}: {advice}"), shape.template.where)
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
        return shape.spec.scheduling_group is None or not self.groups.take(pod)

    def _gate(self, pod: Pod, cause: Cause, reason: str, last_reason: str | None) -> None:
        self._queue.gate(pod, reason)
        if reason != last_reason:
            self._ledger.wait(self._clock.now, pod, cause, reason)

    def _attempt(self, pod: Pod) -> int:
        """Try the pod, and return the simulated time that took."""
        queue, shape = self._queue, pod.shape
        if shape.spec.scheduling_group is not None and (group := self.groups.of(pod)):
            return self._attempt_group(group)
        cycle_time = self._settings.latency.of_cycle(shape)
        now = self._clock.now
        ends = now if pod.initial and now == pod.created else now + cycle_time
        if self.before_attempt:
            self.before_attempt(pod)
        is_retry = False
        if queue.class_of:
            is_retry = pod in queue.class_of
            if not is_retry and (pod_class := queue.repeat_failure(pod, ends)):
                self._note_failure(pod, pod_class.cause, pod_class.message)
                return ends - now
        row, cycle = self._choose(pod, is_retry)
        if cycle and row < 0:
            self._handle_failure(Diagnosis(cycle, self.ties), cycle_time, ends)
            return ends - now
        if is_retry:
            queue.take_out(pod)
            self._ledger.wait(now, pod, SCHEDULING)
        self.ties.decided()
        if cycle:
            self._begin_binding(cycle, row, ends)
            return ends - now
        if queue.class_of:
            queue.pod_counts_anew(shape, row)
        self.binder.begin_without_plugins(pod, row, ends)
        return ends - now

    def _attempt_many(self) -> bool:
        """Make the attempts at the queue's first pods in one step. Return whether any was made."""
        if not (self._has_only_new_pods and self._store.lets_bindings_pass):
            return False
        pods, ends = self._queue.active_in_order(), self._clock.now
        if not (rows := self.lookahead.rows_for(pods)):
            return False
        self._queue.take_first(len(rows))
        cycle_time, begin = self._settings.latency.cycle, self.binder.begin_without_plugins
        for pod, row in zip(pods, rows, strict=False):
            ends += cycle_time
            begin(pod, row, ends)
        self._failed.busy_until = ends
        return True

    def _begin_binding(self, cycle: Cycle, row: int, ends: int) -> None:
        if self._queue.class_of:
            self._queue.pod_counts_anew(cycle.pod.shape, row)
        if cycle.nominated >= 0:
            self._drop_nomination(cycle.pod, frees_room=cycle.nominated != row)
        self.binder.begin(cycle, row, ends)

    # Failure

    def _handle_failure(self, diagnosis: Diagnosis, cycle_time: int, ends: int) -> None:
        """Run PostFilter, put the pod back in the queue, and evict its victims if it has any."""
        pod, queue = diagnosis.cycle.pod, self._queue
        diagnosis.run_post_filters()
        nomination = None if diagnosis.repeats_nomination else diagnosis.nomination
        if nomination:
            self._nominate(pod, nomination)
        elif diagnosis.cycle.nominated >= 0 and not diagnosis.keeps_nomination:
            self._drop_nomination(pod, frees_room=True)
        is_nominated = pod in self.nominations.row_of
        cause = (
            PREEMPTING if is_nominated else Cause("scheduler", diagnosis.cause, CauseCode.REFUSED)
        )
        queue.add_failed(diagnosis, cause, cycle_time, ends)
        self._note_failure(pod, cause, diagnosis.message)
        if nomination:
            self._evict(pod, with_their_groups(nomination.victims, self.groups.of))
        if is_nominated:
            queue.check_nomination(pod)
        if diagnosis.remedy:
            diagnosis.remedy()

    def _note_failure(self, pod: Pod, cause: Cause, message: str) -> None:
        """Record a new cause of the pod's wait. The settings may have the pod deleted instead."""
        if self._failed.cause_of.get(pod) != cause:
            self._failed.cause_of[pod] = cause
            self._ledger.wait(self._clock.now, pod, cause, message)
        if self._settings.unschedulable == "drop" and pod.resubmits and cause is not PREEMPTING:
            self._store.remove_pod(pod, DELETED)

    def _nominate(self, pod: Pod, nomination: Nomination) -> None:
        """Nominate the pod to a node, in place of any pods of lower priority."""
        row = self.cluster.row_of.get(nomination.node, -1)
        if row < 0 or any(victim.row < 0 for victim in nomination.victims):
            raise PluginError(f"a PostFilter plugin named a missing node or victim for {pod.key}")
        self.ties.decided()
        if pod in self.nominations.row_of:
            # A pod that is nominated to the same node again wakes nobody.
            self._drop_nomination(pod, frees_room=self.nominations.row_of[pod] != row)
        for other in self.nominations.on(row):
            if other.priority < pod.priority:
                self._drop_nomination(other, frees_room=True)
                self._queue.check_nomination(other)
        self.nominations.add(pod, row)
        if self._queue.class_of:
            self._queue.pod_counts_anew(pod.shape, row)

    def _evict(self, pod: Pod, victims: Sequence[Pod]) -> None:
        now, ledger = self._clock.now, self._ledger
        for victim in victims:
            if not victim.node:
                self.binder.reject(victim, "DefaultPreemption", f"preempted by {pod.key}")
            elif not victim.terminating:
                node, started = ledger.node_names[victim.node], min(victim.started, now)
                ledger.preemptions.add((now, pod.uid, victim.uid, node, started))
                self._store.terminate(victim, PREEMPTED)

    def _drop_nomination(self, pod: Pod, frees_room: bool) -> None:
        row = self.nominations.remove(pod)
        if frees_room and self._queue.class_of:
            self._queue.pod_left(pod.shape, row, up_to=pod.priority)
        if frees_room:
            self.groups.wake()

    def _binding_failed(self, pod: Pod, row: int, cause: Cause, message: str) -> None:
        if self._queue.class_of:
            self._queue.pod_left(pod.shape, row)
        group = self.groups.of(pod)
        if not (group and pod in group.waiting):  # A trial that ends frees no room.
            self.groups.wake()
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
        if pod in queue.sequence_numbers or pod in queue.class_of or queue.binding_failures:
            queue.delete(pod)
        if queue.class_of:
            queue.pod_bound(pod.shape, pod.row)
        if queue.awaits_events:
            queue.handle_event(ANYTHING)

    def _terminating(self, pod: Pod) -> None:
        if self._queue.class_of:
            self._queue.pod_counts_anew(pod.shape, pod.row)

    def _removed(self, pod: Pod) -> None:
        queue = self._queue
        if pod.node:
            if queue.class_of:
                queue.pod_left(pod.shape, self.cluster.row_of[pod.node])
        else:
            queue.delete(pod)
            self.binder.reject(pod, "", "")
            if pod in self.nominations.row_of:
                self._drop_nomination(pod, frees_room=True)
        if queue.awaits_events:
            queue.handle_event(ANYTHING)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        queue = self._queue
        if pod.row < 0:
            if pod in self.nominations.row_of:
                self.nominations.add(pod, self.nominations.remove(pod))
            queue.requeue(pod)
        elif queue.class_of:
            queue.pod_left(old, pod.row)
            queue.pod_bound(pod.shape, pod.row)

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed = new or old
        assert changed is not None
        if isinstance(changed, Node) and self._queue.class_of:
            row = self.cluster.row_of[changed.name]
            self._queue.node_changed(cast(Node | None, old), cast(Node | None, new), row)
        elif any(each.outdates_states(old, new) for each in self._watchers.get(type(changed), ())):
            self._shape_cache.clear()
        self._queue.handle_event(type(changed))
        if isinstance(changed, Node) or type(changed) in self._watchers:
            self.groups.wake()
        if self.cluster.backed_by_devices is not self._backed:
            self._wake_newly_backed()

    def _wake_newly_backed(self) -> None:
        """Retry the pods that request a resource which a DeviceClass has come to provide."""
        new, self._backed = (
            self.cluster.backed_by_devices - self._backed,
            self.cluster.backed_by_devices,
        )
        if new and self._store.release.beta_extended_resources:
            for pod in [p for p in self._queue.class_of if not new.isdisjoint(p.shape.requests)]:
                self._queue.requeue(pod)
