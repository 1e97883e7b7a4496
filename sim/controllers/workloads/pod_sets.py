"""A job that is some sets of pods: what an operator keeps running, and a queued table's row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.engine.api.admission_hook import RECALLED, AdmissionRequest, Answer, PodSet
from sim.engine.api.store import Store
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED, FINISHED
from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.pod import Gang, Pod
from sim.objects.values.duration import NEVER


class Role(NamedTuple):
    pod_set: PodSet
    stem: str  # its pods are named `<stem>-<index>`
    run_time: int
    total: int  # how many of its pods must succeed


class PodSetJobs:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.of_pod: dict[Pod, PodSetJob] = {}
        self._due: dict[PodSetJob, None] = {}
        self._watch = store.watch_pods(terminating=self._left, removed=self._left, start=False)

    def follow(self, pod: Pod, job: PodSetJob) -> None:
        self.of_pod[pod] = job
        self._watch.start()

    def enqueue(self, job: PodSetJob) -> None:
        if not self._due:
            self.store.clock.at(self.store.clock.now, CONTROLLER, self._work)
        self._due[job] = None

    def _work(self, _: Any) -> None:
        due, self._due = self._due, {}
        for job in due:
            job.sync()

    def _left(self, pod: Pod) -> None:
        if job := self.of_pod.pop(pod, None):
            job.pod_left(pod)


class PodSetJob:
    """It is done when all its pods that have a run time are. A disrupted pod is replaced."""

    frees_early = True
    suspended = False

    def __init__(self, jobs: PodSetJobs, roles: Sequence[Role], gang: Gang | None) -> None:
        self._jobs, self.store = jobs, jobs.store
        self.roles, self._gang = roles, gang
        self.admission_request: AdmissionRequest | None = None
        self.over = False
        self.live: dict[Pod, int] = {}
        self._counts: defaultdict[int, int] = defaultdict(int)  # the live pods of each role
        self._done: defaultdict[int, int] = defaultdict(int)
        self._named: defaultdict[int, int] = defaultdict(int)
        self._spare_names: dict[int, list[str]] = {}

    def submit(self, kind: str, meta: ObjectMeta, source: KubeObject | None, **more: Any) -> Answer:
        admission_request = AdmissionRequest(
            kind, meta, [role.pod_set for role in self.roles], self.enqueue, source
        )
        admission_request.running = dict(self.live)
        vars(admission_request).update(more)
        answer = self.store.admission_hook.submit(admission_request)
        self.admission_request = admission_request if answer is Answer.QUEUED else None
        self.over = answer is Answer.COVERED
        return answer

    def enqueue(self) -> None:
        self._jobs.enqueue(self)

    def take(self, pod: Pod, role: int) -> None:
        self.live[pod] = role
        self._jobs.follow(pod, self)
        self._counts[role] += 1

    def room(self, role: int) -> int:
        return self.roles[role].pod_set.size - self._counts[role]

    def pod_left(self, pod: Pod) -> None:
        role = self.live.pop(pod)
        self._counts[role] -= 1
        pod.replaced, pod.resubmits = True, False
        if self.is_final(pod):
            self._done[role] += 1
        elif pod.outcome != RECALLED:
            self._spare_names.setdefault(role, []).append(pod.name)
        self.enqueue()

    def is_final(self, pod: Pod) -> bool:
        timed = pod.spec.active_deadline_seconds is not None
        return pod.outcome == FINISHED or (timed and pod.outcome == DELETED)

    def sync(self) -> None:
        admission_request, gate = self.admission_request, self.store.admission_hook
        if self.over or (admission_request and not admission_request.makes_pods):
            return
        if not self._done:
            wanted = [role.pod_set.size for role in self.roles]
        else:
            left = [
                (role.total - self._done.get(at, 0), role) for at, role in enumerate(self.roles)
            ]
            if max([n for n, role in left if role.run_time != NEVER] or [n for n, _ in left]) <= 0:
                self.end(FINISHED)
                return
            wanted = [max(0, min(n, role.pod_set.size)) for n, role in left]
        if self.suspended and not admission_request:
            wanted = [0] * len(wanted)
        for at, count in enumerate(wanted):
            self._keep(at, count)
        if self._gang and not self._gang.complete:
            self._gang.size = sum(
                admission_request.granted or wanted if admission_request else wanted
            )
        if admission_request and self.frees_early and self._done:
            for at, count in enumerate(wanted):
                gate.shrink(admission_request, at, count)
        if admission_request and admission_request.granted:
            roles = {pod: at for at, pods in admission_request.waiting.items() for pod in pods}
            for pod in gate.make(admission_request):
                self.take(pod, roles[pod])

    def _keep(self, role: int, count: int) -> None:
        admission_request, store = self.admission_request, self.store
        missing = (
            count
            - self._counts[role]
            - (len(admission_request.waiting[role]) if admission_request else 0)
        )
        if missing < 0 and admission_request:
            keep = [len(admission_request.waiting[at]) for at in range(len(self.roles))]
            keep[role] = max(0, keep[role] + missing)
            store.admission_hook.withdraw(admission_request, keep)
        elif missing < 0:
            for pod in [pod for pod, at in self.live.items() if at == role][missing:]:
                store.terminate(pod, DELETED)
        for _ in range(missing):
            pod = self.new_pod(role)
            if admission_request:
                store.admission_hook.expect_pod(admission_request, pod, role)
            else:
                self.take(pod, role)
                store.create(pod)

    def new_pod(self, at: int) -> Pod:
        role, spare = self.roles[at], self._spare_names.get(at)
        name = spare.pop(0) if spare else self.name(role, self._named[at])
        self._named[at] += 1
        shape = role.pod_set.shape
        name = name if self.admission_request else self.store.free_name(shape.namespace, name)
        pod = Pod(name, shape, role.run_time)
        pod.gang = self._gang
        return pod

    def name(self, role: Role, index: int) -> str:
        return f"{role.stem}-{index}"

    def end(self, outcome: str, grace: bool = True) -> None:
        if self.over:
            return
        self.over = True
        if self.admission_request:
            self.store.admission_hook.release(self.admission_request, outcome == FINISHED)
        for pod in list(self.live):
            if outcome == FINISHED and pod.node:
                self.store.remove_pod(pod, FINISHED)
            else:
                (self.store.terminate if grace else self.store.remove_pod)(pod, DELETED)
