"""Jobs that are just sets of pods: an operator's job, or a table's row that Kueue queues."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sim.engine.api.admission_hook import RECALLED, Answer
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED, FINISHED, NONE
from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.pod import AdmissionRequest, Gang, Pod, PodSet
from sim.objects.values.duration import NEVER


class Role(NamedTuple):
    """One set of like pods in a job, such as its workers."""

    pod_set: PodSet
    name_prefix: str
    run_time: int
    total: int  # This many of its pods must succeed.


class PodSetJobs:
    """The work queue of such jobs, which also tells each one when a pod of its own leaves."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.of_pod: dict[Pod, PodSetJob] = {}
        self._due: dict[PodSetJob, None] = {}
        self._watch = store.watch_pods(
            terminating=self._left, removed=self._left, withdrawn=self._left, start=False
        )

    def follow(self, pod: Pod, job: PodSetJob) -> None:
        self.of_pod[pod] = job
        self._watch.start()

    def enqueue(self, job: PodSetJob) -> None:
        if not self._due:
            self.store.clock.at(self.store.clock.now, CONTROLLER, self._work)
        self._due[job] = None

    def _work(self, _: None) -> None:
        due, self._due = self._due, {}
        for job in due:
            job.sync()

    def _left(self, pod: Pod) -> None:
        if job := self.of_pod.pop(pod, None):
            job.pod_left(pod)


class PodSetJob:
    """A job that is done when all its pods that have a run time are. It replaces lost pods."""

    frees_early = True  # A pod that succeeds gives its quota back before the job ends.
    suspended = False

    def __init__(self, jobs: PodSetJobs, roles: Sequence[Role], gang: Gang | None) -> None:
        self._jobs, self.store = jobs, jobs.store
        self.roles, self._gang = roles, gang
        self.admission_request: AdmissionRequest | None = None
        self.over = False
        self._number = NONE  # This is the job's number in the ledger, once it is submitted.
        self.live: dict[Pod, int] = {}  # Its values and the keys below are indexes of roles.
        self._live_counts: defaultdict[int, int] = defaultdict(int)
        self._done: defaultdict[int, int] = defaultdict(int)
        self._pods_made: defaultdict[int, int] = defaultdict(int)
        self._spare_names: dict[int, list[str]] = {}

    def submit(
        self,
        kind: str,
        meta: ObjectMeta,
        source: KubeObject | None,
        part: str = "",
        makes_pods: bool = True,
    ) -> Answer:
        """Offer the job to the admission hook. The arguments are those of `AdmissionRequest`."""
        ledger, name = self.store.ledger, f"{meta.name}-{part}" if part else meta.name
        self._number = ledger.add_job(self.store.clock.now, meta.namespace, name)
        for pod in self.live:
            ledger.job_pods.add((pod.uid, self._number))
        pod_sets = [role.pod_set for role in self.roles]
        request = AdmissionRequest(kind, meta, pod_sets, self.enqueue, source)
        request.running, request.part, request.makes_pods = dict(self.live), part, makes_pods
        answer = self.store.admission_hook.submit(request)
        self.admission_request = request if answer is Answer.QUEUED else None
        self.over = answer is Answer.COVERED
        return answer

    def enqueue(self) -> None:
        self._jobs.enqueue(self)

    def adopt(self, pod: Pod, role_index: int) -> None:
        self.live[pod] = role_index
        self._jobs.follow(pod, self)
        self._live_counts[role_index] += 1

    def missing_pods(self, role_index: int) -> int:
        return self.roles[role_index].pod_set.size - self._live_counts[role_index]

    def pod_left(self, pod: Pod) -> None:
        role_index = self.live.pop(pod)
        self._live_counts[role_index] -= 1
        pod.replaced, pod.resubmits = True, False
        if self.is_final(pod):
            self._done[role_index] += 1
        elif pod.outcome != RECALLED:
            self._spare_names.setdefault(role_index, []).append(pod.name)
        self.enqueue()

    def is_final(self, pod: Pod) -> bool:
        """Return whether a pod that has left counts as done, so that it is not replaced."""
        timed = pod.spec.active_deadline_seconds is not None
        return pod.outcome == FINISHED or (timed and pod.outcome == DELETED)

    def sync(self) -> None:
        """End the job if it is done, or else give each role the pods that it still needs."""
        request, hook = self.admission_request, self.store.admission_hook
        if self.over or (request and not request.makes_pods):
            return
        if not self._done:
            wanted = [role.pod_set.size for role in self.roles]
        else:
            left = [(role.total - self._done.get(i, 0), role) for i, role in enumerate(self.roles)]
            if max([n for n, role in left if role.run_time != NEVER] or [n for n, _ in left]) <= 0:
                self.end(FINISHED)
                return
            wanted = [max(0, min(n, role.pod_set.size)) for n, role in left]
        if self.suspended and not request:
            wanted = [0] * len(wanted)
        if self._gang and not self._gang.complete:
            self._gang.size = sum(request.granted if request and request.granted else wanted)
        for role_index, count in enumerate(wanted):
            self._keep_pods(role_index, count)
        if request and self.frees_early and self._done:
            for role_index, count in enumerate(wanted):
                hook.shrink(request, role_index, count)
        if request and request.granted:
            role_of = {pod: i for i, pods in request.waiting.items() for pod in pods}
            for pod in hook.create_pods(request):
                self.adopt(pod, role_of[pod])

    def _keep_pods(self, role_index: int, count: int) -> None:
        """Add or remove pods until the role has `count` that are live or wait for admission."""
        request, store = self.admission_request, self.store
        missing = count - self._live_counts[role_index]
        if request:
            missing -= len(request.waiting[role_index])
        if missing < 0 and request:
            keep = [len(request.waiting[i]) for i in range(len(self.roles))]
            keep[role_index] = max(0, keep[role_index] + missing)
            store.admission_hook.withdraw(request, keep)
        elif missing < 0:
            for pod in [pod for pod, i in self.live.items() if i == role_index][missing:]:
                store.terminate(pod, DELETED)
        for _ in range(missing):
            pod = self.new_pod(role_index)
            if request:
                store.admission_hook.expect_pod(request, pod, role_index)
            else:
                self.adopt(pod, role_index)
                store.create(pod)
            store.ledger.job_pods.add((pod.uid, self._number))

    def new_pod(self, role_index: int) -> Pod:
        """Build a pod that is not in the store yet, reusing the name of a lost one if any."""
        role, spare = self.roles[role_index], self._spare_names.get(role_index)
        name = spare.pop(0) if spare else self.pod_name(role, self._pods_made[role_index])
        self._pods_made[role_index] += 1
        shape = role.pod_set.shape
        name = name if self.admission_request else self.store.free_name(shape.namespace, name)
        pod = Pod(name, shape, role.run_time)
        pod.gang = self._gang
        return pod

    def pod_name(self, role: Role, index: int) -> str:
        return f"{role.name_prefix}-{index}"

    def end(self, outcome: str, grace: bool = True) -> None:
        """End the job, give its quota back and remove its remaining pods."""
        if self.over:
            return
        self.over = True
        if self.admission_request:
            self.store.admission_hook.release(self.admission_request, outcome == FINISHED)
        for pod in list(self.live):
            if outcome == FINISHED and pod.node:
                self.store.remove_pod(pod, FINISHED)
            elif grace:
                self.store.terminate(pod, DELETED)
            else:
                self.store.remove_pod(pod, DELETED)
