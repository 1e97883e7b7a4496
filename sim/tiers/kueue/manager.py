"""A workload's life: it waits, is admitted, is perhaps evicted, and ends."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sim.engine.api.admission_hook import AdmissionHook, AdmissionRequest, Answer
from sim.engine.api.store import Store
from sim.engine.clock import ADMISSION, CONTROLLER
from sim.engine.ledger import EVICTED
from sim.objects.kinds.policy import Namespace
from sim.objects.kinds.workloads import CronJob
from sim.objects.meta import QUEUE, Find, KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER
from sim.tiers.kueue import dumps, intake, preview
from sim.tiers.kueue.job_pods import JobPods
from sim.tiers.kueue.kinds import PRIORITY_CLASS
from sim.tiers.kueue.loops import Loops
from sim.tiers.kueue.objects import KINDS, Objects
from sim.tiers.kueue.pod_jobs import POD_KINDS, PodJobs
from sim.tiers.kueue.readiness import Readiness
from sim.tiers.kueue.results.records import JobRecord
from sim.tiers.kueue.scheduler import Scheduler
from sim.tiers.kueue.workload import NO_QUOTA, Flavors, Workload, sizes


class Manager(AdmissionHook):
    def __init__(self, store: Store) -> None:
        self._store, self.clock = store, store.clock
        self.objects = Objects(store)
        self.intake = intake.Intake(store, self.objects)
        self.workloads: dict[AdmissionRequest | None, Workload] = {}
        self.pod_jobs = PodJobs(store, self)
        self.readiness = Readiness(store, self)
        self.loops = Loops(store, self.enqueue)
        self.pods = JobPods(store)
        self._fresh: list[Workload] = []
        self._listed: dict[str, int] = {}  # the place of each object in this instant's input
        self._turns = itertools.count()
        self._scheduler = Scheduler(store, self)
        self._stale = self._awake = False
        store.watch((*KINDS, Namespace), self._object_changed)

    # What the makers of pods ask

    def check(self, job: KubeObject, find: Find) -> None:
        intake.check(job, find)

    def applied(self, objects: Sequence[Any]) -> None:
        if self.active:
            for each in filter(None, objects):
                kind = type(each).__name__ if isinstance(each, KubeObject) else "Pod"
                key = f"{kind}/{each.metadata.namespace or 'default'}/{each.metadata.name}"
                self._listed[key] = next(self._turns)
                if isinstance(each, CronJob):
                    self.intake.note_cron_job(each)
            self.loops.progress()
            self.wake()

    def answer(self, admission_request: AdmissionRequest) -> Answer:
        self.refresh()
        answer, why = self.intake.verdict(admission_request)
        if why:
            self._store.ledger.warn(
                f"names a queue but runs unqueued: {why}", admission_request.key
            )
        return answer

    def submit(self, admission_request: AdmissionRequest) -> Answer:
        if not self.active:
            if QUEUE in admission_request.meta.labels or admission_request.kind == "Workload":
                text = "names a queue, but the input has none of Kueue's queues: it is not queued"
                self._store.ledger.warn(text, admission_request.key)
            return Answer.FREE
        if (answer := self.answer(admission_request)) is not Answer.QUEUED:
            return answer
        clock, ledger, dated = (
            self.clock,
            self._store.ledger,
            admission_request.meta.creation_timestamp,
        )
        name = ledger.qualified(f"{admission_request.key}/{admission_request.part}".rstrip("/"))
        pods = sum(each.size for each in admission_request.pod_sets)
        record = JobRecord(name, "", pods, clock.now, self.intake.copied_labels(admission_request))
        ledger.records[JobRecord].append(record)
        created = min(clock.now, dated - clock.origin) if dated else clock.now
        workload = self.workloads[admission_request] = Workload(
            admission_request, record, (created, next(self._turns))
        )
        workload.dumped = self.intake.dumped_workload(admission_request)
        self.intake.note_unmodelled(admission_request)
        self.loops.came(admission_request)
        self.intake.read(workload)
        if admission_request.running or dumps.admission_of(workload).data:
            self._take_over(workload)
        else:
            self._fresh.append(workload)
        self.wake()
        return answer

    def update(self, admission_request: AdmissionRequest) -> None:
        self.refresh()
        workload = self.workloads[admission_request]
        if admission_request.kind == "Workload":
            workload.dumped = admission_request.source
        resized = sizes(workload.pod_sets) != sizes(admission_request.pod_sets)
        if resized and workload.admitted:
            self.evict(workload, EVICTED)
        self._leave_line(workload)
        if resized:  # Kueue makes its Workload afresh
            workload.read_pod_sets()
            workload.record.pods = sum(workload.asked)
        workload.pod_sets = admission_request.pod_sets
        self._review(workload)

    def expect_pod(self, admission_request: AdmissionRequest, pod: Pod, pod_set: int) -> None:
        self.pods.expect_pod(self.workloads[admission_request], pod, pod_set)

    def make(self, admission_request: AdmissionRequest) -> list[Pod]:
        return self.pods.make(self.workloads[admission_request])

    def adopt(self, admission_request: AdmissionRequest, pod: Pod, pod_set: int) -> None:
        self.pods.adopt(self.workloads[admission_request], pod, pod_set)
        self.readiness.changed(pod)

    def withdraw(self, admission_request: AdmissionRequest, keep: Sequence[int]) -> list[Pod]:
        return self.pods.withdraw(self.workloads[admission_request], keep)

    def preview(self, pod: Pod) -> Pod:
        return preview.flavored(self, pod)

    def shrink(self, admission_request: AdmissionRequest, pod_set: int, size: int) -> None:
        workload = self.workloads[admission_request]
        if size >= workload.asked[pod_set]:
            return
        self._leave_line(workload)
        workload.asked[pod_set], workload.alike = size, None
        if workload.flavors is None:
            self.enqueue(workload)
        elif size < workload.counts[pod_set]:
            self._hold(workload, -1)
            workload.counts = [*workload.counts[:pod_set], size, *workload.counts[pod_set + 1 :]]
            workload.usage = workload.usage_of(workload.flavors, workload.counts)
            self._hold(workload, 1)

    def release(self, admission_request: AdmissionRequest, finished: bool) -> None:
        workload = self.workloads.pop(admission_request)
        self.pods.withdraw(workload, ())
        self._leave_line(workload)
        if workload.admitted:
            self._hold(workload, -1)
        elif workload.queue:
            self._scheduler.touch(workload.queue)
        workload.record.ended, workload.record.finished = self.clock.now, finished
        self.readiness.forget(workload)
        self.loops.left(admission_request, finished)

    # Waiting

    def _review(self, workload: Workload) -> None:
        """After a change of its job or of Kueue's objects. It is in no line."""
        self.intake.read(workload)
        local, queue = self.objects.local.get(workload.local_queue), workload.queue
        stops = [each.spec.stop_policy for each in (local, queue) if each]
        if not workload.admitted:
            self.enqueue(workload)
        elif "HoldAndDrain" in stops or not workload.active:
            self.evict(workload, EVICTED)
        elif queue:
            self._scheduler.touch(queue, freed=True)

    def obstacle(self, workload: Workload) -> tuple[str, str] | None:
        """What keeps it out of line: a few words, and a sentence."""
        local, queue = self.objects.local.get(workload.local_queue), workload.queue
        if not workload.active:
            return "deactivated", "its Workload is not active"
        if workload.classless:
            name = workload.admission_request.meta.labels[PRIORITY_CLASS]
            return "no such priority class", f"there is no WorkloadPriorityClass {name}"
        if local is None or queue is None:
            return "no such queue", self.intake.no_queue(workload.local_queue)
        if local.spec.stop_policy != "None":
            return "queue is stopped", f"LocalQueue {local.key} is stopped"
        if not queue.active:
            cause = "queue is inactive" if queue.fault else "queue is stopped"
            return cause, f"ClusterQueue {queue.name} {queue.fault or 'is stopped'}"
        if not self.objects.takes_from(queue, workload.namespace):
            text = f"the namespaceSelector of ClusterQueue {queue.name} leaves out its namespace"
            if queue.spec.namespace_selector is None:
                text = f"ClusterQueue {queue.name} has no namespaceSelector; {{}} selects them all"
            return "namespace is not selected", text
        return workload.held or self.loops.hold(workload)

    def enqueue(self, workload: Workload) -> None:
        if (
            workload.in_line
            or workload.admitted
            or workload.admission_request not in self.workloads
        ):
            return
        queue = self.intake.find_queue(workload)
        obstacle = self.obstacle(workload)
        self.pods.blame(workload, obstacle[0] if obstacle else NO_QUOTA)
        if queue and not obstacle:
            workload.in_line = True
            # Others' borrowing can give a newcomer victims that those like it did not have.
            queue.line.add(workload, retry=queue.spec.preemption.reclaim_within_cohort != "Never")
            self._scheduler.touch(queue)

    def set_aside(self, workload: Workload, why: tuple[str, str], span: int) -> None:
        def bring_back(_: Any) -> None:
            workload.held = None
            self.enqueue(workload)

        self._leave_line(workload)
        workload.held = why
        self.clock.at(self.clock.now + span, CONTROLLER, bring_back)

    def _leave_line(self, workload: Workload) -> None:
        if workload.in_line and workload.queue:
            workload.in_line = False
            workload.queue.line.remove(workload)

    # Admission and eviction

    def _take_over(self, workload: Workload) -> None:
        """It holds quota already, whether or not that fits."""
        local, clock = self.objects.local.get(workload.local_queue), self.clock
        name = dumps.admission_of(workload).at("clusterQueue").data
        name = str(name or (local.spec.cluster_queue if local else ""))
        workload.queue = self.objects.queues.get(name)
        if workload.queue is None:
            text = "is running, but its queue is not in the input: it uses no quota"
            self._store.ledger.warn(text, workload.admission_request.key)
        workload.record.initial, workload.record.cluster_queue = (
            True,
            self._store.ledger.qualified(name),
        )
        if dated := dumps.admitted_at(workload):
            workload.ran = max(0, clock.origin - dated)  # before the run began
        self.admit(workload, *dumps.recorded(workload, workload.queue))
        workload.admitted_at = dated - clock.origin if dated else workload.created[0]
        for pod, pod_set in workload.admission_request.running.items():
            self.adopt(workload.admission_request, pod, pod_set)
        self._fresh.append(workload)

    def admit(self, workload: Workload, flavors: Flavors, counts: Sequence[int]) -> None:
        self._leave_line(workload)
        admission_request, record, now = workload.admission_request, workload.record, self.clock.now
        workload.flavors, workload.counts = flavors, counts
        workload.usage = workload.usage_of(flavors, counts)
        workload.admitted_at, workload.turn = now, next(self._turns)
        self._hold(workload, 1)
        record.admitted = min(record.admitted, now)
        record.flavors = tuple(dict.fromkeys(flavor for flavor, _ in workload.usage))
        if counts != workload.asked:
            self.pods.blame(workload, "admitted in part")
        admission_request.granted = tuple(counts)
        self.readiness.admitted(workload)
        admission_request.on_change()

    def evict(self, workload: Workload, outcome: str, by: Workload | None = None) -> None:
        admission_request = workload.admission_request
        self._hold(workload, -1)
        workload.flavors, workload.usage, admission_request.granted = None, {}, None
        workload.record.evictions += 1
        self.readiness.forget(workload)
        if by:
            self.loops.strike(workload, "is admitted and preempted again and again")
        self.enqueue(workload)
        self.pods.evict(workload, outcome, by, recall=admission_request.kind not in POD_KINDS)
        admission_request.on_change()

    def _hold(self, workload: Workload, sign: int) -> None:
        if workload.queue:
            workload.queue.hold(workload, sign)
            self._scheduler.touch(workload.queue, freed=sign < 0)

    # Catching up with the store

    def wake(self) -> None:
        if not self._awake:
            self._awake = True
            self.clock.at(self.clock.now, ADMISSION, self._work)

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if not self.active and isinstance(new, KINDS):
            self.active = True
            self.pod_jobs.start()
            self.readiness.start()
        if self.active:
            self._stale = True
            self.wake()

    def refresh(self) -> None:
        if not self._stale:
            return
        self._stale = False
        self.objects.read()
        self.pods.forget_flavors()
        queues, fresh = self.objects.queues, set(self._fresh)
        self._scheduler.start_over()
        for workload in self.workloads.values():
            workload.in_line = False
            workload.queue = workload.queue and queues.get(workload.queue.name)
            if workload.admitted:
                self._hold(workload, 1)
        for workload in list(self.workloads.values()):
            if workload not in fresh and workload.admission_request in self.workloads:
                self._review(workload)

    def _work(self, _: Any) -> None:
        self.refresh()
        self.pod_jobs.take_new(self._listed)
        fresh, self._fresh = self._fresh, []
        if self._listed:
            fresh.sort(key=lambda each: self._listed.get(each.admission_request.key, NEVER))
            self._listed = {}
        for workload in fresh:
            if workload.admission_request in self.workloads and not workload.in_line:
                workload.created = workload.place = workload.created[0], next(self._turns)
                (self._review if workload.admitted else self.enqueue)(workload)
        self._scheduler.run()
        self._awake = False
        if self._fresh or self.pod_jobs.has_news:
            self.wake()
