"""The life of a workload: it is submitted, waits, is admitted, is perhaps evicted, and ends."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from sim.cluster.state import Cluster
from sim.engine.api.admission_hook import AdmissionHook, Answer
from sim.engine.clock import ADMISSION, CONTROLLER
from sim.engine.ledger import EVICTED
from sim.objects.errors import Assumption
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.policy import Namespace
from sim.objects.kinds.workloads import CronJob
from sim.objects.meta import QUEUE, Find, KubeObject
from sim.objects.pods.pod import AdmissionRequest, Pod
from sim.objects.values.duration import NEVER
from sim.scheduler.queue.scheduling_queue import SortKey
from sim.tiers.kueue import dumps
from sim.tiers.kueue.api.kinds import PRIORITY_CLASS
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.cache.cache import KINDS, Cache
from sim.tiers.kueue.cache.state import Flavors, Workload, sizes
from sim.tiers.kueue.jobs import intake
from sim.tiers.kueue.jobs.eviction_loops import EvictionLoopGuard
from sim.tiers.kueue.jobs.node_failures import NodeFailures
from sim.tiers.kueue.jobs.order import QueueOrder
from sim.tiers.kueue.jobs.pod_integration import POD_KINDS, PodIntegration, admission_request_of
from sim.tiers.kueue.jobs.quota_requests import QuotaRequests
from sim.tiers.kueue.jobs.readiness import Readiness
from sim.tiers.kueue.jobs.workload_pods import WorkloadPods
from sim.tiers.kueue.preview import preview_pod, preview_workload
from sim.tiers.kueue.results.records import JobRecord
from sim.tiers.kueue.scheduler.scheduler import Scheduler
from sim.tiers.kueue.scheduler.shortages import WaitCauses
from sim.tiers.kueue.topology.places import WorkloadPlaces
from sim.tiers.kueue.topology.room import Room


class Manager(AdmissionHook):
    """Kueue's controller manager, which is the store's admission hook.

    It does nothing until the store has one of Kueue's objects. Calls from controllers only
    change its state. Once in each instant with changes, `_work` queues the new workloads and
    runs the scheduler.
    """

    def __init__(self, cluster: Cluster, users_sort_key: Callable[[], SortKey | None]) -> None:
        store = self._store = cluster.store
        self.clock = store.clock
        self.order = QueueOrder(users_sort_key)
        self._room = Room(cluster, lambda: self._scheduler.mark_room_freed())
        self.cache = Cache(store, self._room)
        self._charges = QuotaRequests(cluster, self._mark_stale)
        self.intake = intake.Intake(store, self.cache, self._charges)
        self.workloads: dict[AdmissionRequest, Workload] = {}
        self.pod_integration = PodIntegration(store, self.cache, self)
        self.loop_guard = EvictionLoopGuard(store, self.enqueue)
        self.readiness = Readiness(store, self.cache, self.loop_guard, self)
        self.pods = WorkloadPods(store, self._room)
        self._node_failures = NodeFailures(store, self._room, self)
        self._causes = WaitCauses(self.pods)
        self._new: list[Workload] = []
        # This has the place of each object in this instant's input.
        self._input_order: dict[str, int] = {}
        self._sequence = itertools.count()
        self._scheduler = Scheduler(store, self.cache, self.readiness, self)
        self._stale = False  # Kueue's objects have changed since the cache was read.
        self._work_due = False  # A call of `_work` is due or is running.
        store.watch((*KINDS, Namespace), self._object_changed)

    # The admission hook, which controllers call

    def check(self, job: KubeObject, find: Find) -> None:
        intake.check(job, find)

    def applied(self, objects: Sequence[Any]) -> None:
        if self.active:
            for applied in filter(None, objects):
                kind = type(applied).__name__ if isinstance(applied, KubeObject) else "Pod"
                key = f"{kind}/{applied.metadata.namespace or 'default'}/{applied.metadata.name}"
                self._input_order[key] = next(self._sequence)
                if isinstance(applied, CronJob):
                    self.intake.warn_of_cron_job(applied)
            self.loop_guard.note_progress()
            self.wake()

    def answer(self, request: AdmissionRequest) -> Answer:
        """Return whether the job would be queued, and warn if it names a queue in vain."""
        self.refresh()
        answer, why = self.intake.classify(request)
        if why:
            self._store.ledger.warn(f"names a queue but runs unqueued: {why}", request.key)
        return answer

    def submit(self, request: AdmissionRequest) -> Answer:
        if not self.active:
            if QUEUE in request.meta.labels or request.kind == "Workload":
                text = (
                    "names a queue, but the input has none of Kueue's queues: it is not "
                    "queued; add them, or a scenario's `queues`"
                )
                self._store.ledger.warn(text, request.key)
            return Answer.FREE
        if (answer := self.answer(request)) is not Answer.QUEUED:
            return answer
        clock, ledger, date = self.clock, self._store.ledger, request.meta.creation_timestamp
        name = ledger.qualified(f"{request.key}/{request.part}".rstrip("/"))
        pods = sum(each.size for each in request.pod_sets)
        record = JobRecord(name, "", pods, clock.now, self.intake.copied_labels(request))
        ledger.records[JobRecord].append(record)
        created = min(clock.now, date - clock.origin) if date else clock.now
        workload = self.workloads[request] = Workload(
            request, record, (created, next(self._sequence))
        )
        workload.dumped = self.intake.dumped_workload(request)
        self.intake.warn_of_unmodelled(request)
        self.loop_guard.submitted(request)
        self.intake.read(workload)
        if request.running or dumps.admission_of(workload).data:
            self._admit_dumped(workload)
        else:
            self._new.append(workload)
        self.wake()
        return answer

    def update(self, request: AdmissionRequest) -> None:
        self.refresh()
        workload = self.workloads[request]
        if request.kind == "Workload" and isinstance(request.source, FrameworkJob):
            workload.dumped = request.source
        resized = sizes(workload.pod_sets) != sizes(request.pod_sets)
        if resized and workload.admitted:
            self.evict(workload, EVICTED)
        self._dequeue(workload)
        if resized:  # Kueue replaces the job's Workload.
            workload.read_pod_sets()
            workload.record.pods = sum(workload.wanted_counts)
        workload.pod_sets = request.pod_sets
        self._reconcile(workload)

    def expect_pod(self, request: AdmissionRequest, pod: Pod, pod_set: int) -> None:
        self.pods.expect_pod(self.workloads[request], pod, pod_set)

    def create_pods(self, request: AdmissionRequest, most: int | None = None) -> list[Pod]:
        return self.pods.create_pods(self.workloads[request], most)

    def adopt(self, request: AdmissionRequest, pod: Pod, pod_set: int) -> None:
        """Count a pod that is already running among the job's pods."""
        self.pods.adopt(self.workloads[request], pod, pod_set)
        self.readiness.changed(pod)

    def withdraw(self, request: AdmissionRequest, keep: Sequence[int]) -> list[Pod]:
        return self.pods.withdraw(self.workloads[request], keep)

    def preview(self, pod: Pod) -> Pod:
        workload = self.workload_of(pod)
        if workload is None:
            return pod
        return preview_pod(pod, workload, self.pods, self.cache.policy.strategies)

    def workload_of(self, pod: Pod) -> Workload | None:
        """Return the pod's workload, or the one that a pod outside the run would have."""
        request = pod.admission_request
        if pod.uid >= 0 or not self.active:
            return self.workloads.get(request) if request else None
        self.refresh()
        request = request or admission_request_of(pod)
        return preview_workload(request, self.workloads.values(), self.intake, self.clock.now)

    def shrink(self, request: AdmissionRequest, pod_set: int, size: int) -> None:
        workload = self.workloads[request]
        if size >= workload.wanted_counts[pod_set]:
            return
        self._dequeue(workload)
        workload.wanted_counts[pod_set], workload.cached_key = size, None
        if workload.flavors is None:
            self.enqueue(workload)
        elif size < workload.counts[pod_set]:
            self._account(workload, -1)
            workload.counts = [*workload.counts[:pod_set], size, *workload.counts[pod_set + 1 :]]
            workload.usage = workload.usage_of(workload.flavors, workload.counts)
            self._account(workload, 1)

    def release(self, request: AdmissionRequest, finished: bool) -> None:
        workload = self.workloads.pop(request)
        self.pods.withdraw(workload, ())
        self._dequeue(workload)
        if workload.admitted:
            self._account(workload, -1)
            self._free_places(workload)
        elif workload.queue:
            self._scheduler.mark_changed(workload.queue)
        workload.record.ended, workload.record.finished = self.clock.now, finished
        self.readiness.forget(workload)
        self.loop_guard.released(request, finished)
        request.on_change = lambda: None  # Without this cycle, the job is freed at once.

    # Waiting

    def _reconcile(self, workload: Workload) -> None:
        """Requeue or evict a dequeued workload after its job or Kueue's objects changed."""
        self.intake.read(workload)
        local, queue = self.cache.local_queues.get(workload.local_queue), workload.queue
        stops = [each.spec.stop_policy for each in (local, queue) if each]
        if not workload.admitted:
            self.enqueue(workload)
        elif "HoldAndDrain" in stops or not workload.active:
            self.evict(workload, EVICTED)
        elif queue:
            self._scheduler.mark_changed(queue, freed=True)

    def obstacle(self, workload: Workload) -> Obstacle | None:
        """Return what keeps the workload out of its ClusterQueue, if anything does."""
        local, queue = self.cache.local_queues.get(workload.local_queue), workload.queue
        if not workload.active:
            return Obstacle(PendingReason.DEACTIVATED, "its Workload is not active")
        if workload.lacks_priority_class:
            name = workload.admission_request.meta.labels[PRIORITY_CLASS]
            text = f"there is no WorkloadPriorityClass {name}"
            return Obstacle(PendingReason.NO_PRIORITY_CLASS, text)
        if local is None or queue is None:
            return Obstacle(PendingReason.NO_QUEUE, self.intake.why_no_queue(workload.local_queue))
        if local.spec.stop_policy != "None":
            return Obstacle(PendingReason.QUEUE_STOPPED, f"LocalQueue {local.key} is stopped")
        if queue.inactive_reason:
            text = f"ClusterQueue {queue.name} {queue.inactive_reason}"
            return Obstacle(PendingReason.QUEUE_INACTIVE, text)
        if queue.spec.stop_policy != "None":
            return Obstacle(PendingReason.QUEUE_STOPPED, f"ClusterQueue {queue.name} is stopped")
        if not self.cache.selects_namespace(queue, workload.namespace):
            text = f"the namespaceSelector of ClusterQueue {queue.name} leaves out its namespace"
            if queue.spec.namespace_selector is None:
                text = f"ClusterQueue {queue.name} has no namespaceSelector; {{}} selects them all"
            return Obstacle(PendingReason.NAMESPACE_NOT_SELECTED, text)
        return (
            workload.requests.unreadable or workload.held_by or self.loop_guard.obstacle(workload)
        )

    def enqueue(self, workload: Workload) -> None:
        """Add a waiting workload to its ClusterQueue, or else record what keeps it out."""
        if workload.queued or workload.admitted or workload.admission_request not in self.workloads:
            return
        queue = self.intake.find_queue(workload)
        obstacle = self.obstacle(workload)
        reason = obstacle.reason if obstacle else workload.preempted or PendingReason.NO_QUOTA
        self.pods.set_pending_reason(workload, reason)
        if queue and not obstacle:
            workload.queued = True
            workload.order = self.order.of(workload)
            queue.pending.add(workload)
            self._causes.mark_changed(queue, workload)
            self._scheduler.mark_changed(queue)

    def hold_back(self, workload: Workload, obstacle: Obstacle, duration: int) -> None:
        """Keep the workload out of its ClusterQueue for a while."""

        def requeue(_: None) -> None:
            workload.held_by = None
            self.enqueue(workload)

        self._dequeue(workload)
        workload.held_by = obstacle
        self.pods.set_pending_reason(workload, workload.preempted or obstacle.reason)
        self.clock.at(self.clock.now + duration, CONTROLLER, requeue)

    def _dequeue(self, workload: Workload) -> None:
        if workload.queued and workload.queue:
            workload.queued = False
            workload.queue.pending.remove(workload)
            self._causes.mark_changed(workload.queue)

    # Admission and eviction

    def _admit_dumped(self, workload: Workload) -> None:
        """Admit a workload that was running in a dump, whether or not its quota has room."""
        local, clock = self.cache.local_queues.get(workload.local_queue), self.clock
        name = dumps.admission_of(workload).at("clusterQueue").data
        name = str(name or (local.spec.cluster_queue if local else ""))
        workload.queue = self.cache.queues.get(name)
        if workload.queue is None:
            text = (
                "is running, but its queue is not in the input: it uses no quota; add "
                "Kueue's queues to the dump"
            )
            self._store.ledger.warn(text, workload.admission_request.key)
        self.intake.read_requests(workload)
        workload.record.initial = True
        workload.record.cluster_queue = self._store.ledger.qualified(name)
        if date := dumps.admitted_at(workload):
            # It ran this long before the run began.
            workload.time_admitted = max(0, clock.origin - date)
        since = date - clock.origin if date else workload.created[0]
        flavors, counts = dumps.flavors_and_counts(workload, workload.queue)
        places, workload.place_of = dumps.places(workload, flavors, counts, self._room)
        for pod, pod_set in workload.admission_request.running.items():
            self.pods.adopt(workload, pod, pod_set)
        self.admit(workload, flavors, counts, places, since)
        for pod in workload.admission_request.running:
            self.readiness.changed(pod)
        for pod in workload.place_of:
            self._room.note_placed(pod)
        self._new.append(workload)

    def admit(
        self,
        workload: Workload,
        flavors: Flavors,
        counts: Sequence[int],
        places: WorkloadPlaces,
        since: int | None = None,
    ) -> None:
        """Give the workload its quota and places, and tell its job, which then makes its pods.

        `since` is the time of an admission that came before the run.
        """
        self._dequeue(workload)
        request, record, now = workload.admission_request, workload.record, self.clock.now
        workload.flavors, workload.counts, workload.preempted = flavors, counts, None
        workload.usage = workload.usage_of(flavors, counts)
        workload.admitted_at = now if since is None else since
        workload.admission_number = next(self._sequence)
        self._account(workload, 1)
        if places:
            self.set_places(workload, places)
        elif workload.requests.topology and not self._room.has_nodes:
            self._store.ledger.warn(
                Assumption(
                    "with no nodes, its topology is not checked: quota alone admits it, so its"
                    " wait may be too short; add nodes"
                ),
                request.key,
            )
        record.admitted = min(record.admitted, now)
        record.flavors = tuple(dict.fromkeys(flavor for flavor, _ in workload.usage))
        if counts != workload.wanted_counts:
            self.pods.set_pending_reason(workload, PendingReason.PARTLY_ADMITTED)
        request.granted = tuple(counts)
        self.readiness.admitted(workload)
        request.on_change()

    def evict(self, workload: Workload, outcome: str, by: Workload | None = None) -> None:
        """Take the workload's quota and pods away, and queue it again.

        `by` is the workload that preempts it, if one does.
        """
        request = workload.admission_request
        self._account(workload, -1)
        self._free_places(workload)
        workload.flavors, workload.usage, request.granted = None, {}, None
        workload.record.evictions += 1
        self.readiness.forget(workload)
        if by:
            own = by.queue is workload.queue
            workload.preempted = PendingReason.PREEMPTED if own else PendingReason.RECLAIMED
            self.loop_guard.record(workload, "is admitted and preempted again and again")
        self.enqueue(workload)
        self.pods.evict(workload, outcome, by, keep_waiting=request.kind not in POD_KINDS)
        request.on_change()

    def set_places(self, workload: Workload, places: WorkloadPlaces) -> None:
        """Give an admitted workload these places, in exchange for any that it has."""
        self._free_places(workload)
        self._room.add(places, 1)
        self.pods.set_places(workload, places)

    def _free_places(self, workload: Workload) -> None:
        if workload.places:
            self._room.add(workload.places, -1)
            workload.places = ()
            self._scheduler.mark_room_freed()

    def _account(self, workload: Workload, sign: int) -> None:
        """Count the workload's usage into its queue, or out of it if `sign` is -1."""
        if workload.queue:
            workload.queue.account(workload, sign)
            self._causes.mark_changed(workload.queue)
            self._scheduler.mark_changed(workload.queue, freed=sign < 0)

    # Catching up with the store

    def wake(self) -> None:
        """Have `_work` run later in this instant, unless it is already due."""
        if not self._work_due:
            self._work_due = True
            self.clock.at(self.clock.now, ADMISSION, self._work)

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if not self.active and isinstance(new, KINDS):
            self.active = True
            self.pod_integration.start()
            self.readiness.start()
        self._mark_stale()

    def _mark_stale(self) -> None:
        if self.active:
            self._stale = True
            self.wake()

    def refresh(self) -> None:
        """Rebuild the queues with all their workloads, if Kueue's objects have changed."""
        if not self._stale:
            return
        self._stale = False
        self.cache.read()
        self._charges.configure(self.cache.policy.resources)
        if self._room.levels:
            self._node_failures.start()
        self.pods.forget_flavors()
        self.intake.forget_requests()
        queues, new = self.cache.queues, set(self._new)
        self._scheduler.reset()
        self._causes = WaitCauses(self.pods)
        for workload in self.workloads.values():
            workload.queued = False
            workload.queue = workload.queue and queues.get(workload.queue.name)
            if workload.admitted:
                self._account(workload, 1)
        for workload in list(self.workloads.values()):
            if workload not in new and workload.admission_request in self.workloads:
                self._reconcile(workload)

    def _work(self, _: None) -> None:
        """Queue this instant's new workloads in the order of the input, and run the scheduler."""
        self.refresh()
        self.pod_integration.submit_new(self._input_order)
        new, self._new = self._new, []
        if self._input_order:
            new.sort(key=lambda each: self._input_order.get(each.admission_request.key, NEVER))
            self._input_order = {}
        for workload in new:
            if workload.admission_request in self.workloads and not workload.queued:
                workload.created = workload.timestamp = workload.created[0], next(self._sequence)
                if workload.admitted:
                    self._reconcile(workload)
                else:
                    self.enqueue(workload)
        self._scheduler.run()
        self._causes.record()
        self._work_due = False
        if self._new or self.pod_integration.has_changes:
            self.wake()
