"""Pods, pod groups, Deployments and StatefulSets, whose pods exist while they wait."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

from sim.engine.api.admission_hook import AdmissionRequest, Answer, PodSet
from sim.engine.api.store import Store
from sim.engine.causes import Cause, CauseCode
from sim.engine.ledger import FINISHED
from sim.objects.decoding import Labels
from sim.objects.kinds.frameworks import KUEUE, POD_GROUP_NAME, FrameworkJob
from sim.objects.kinds.workloads import Deployment, Job, StatefulSet, pod_template
from sim.objects.meta import QUEUE, ObjectMeta
from sim.objects.pods.pod import Pod
from sim.tiers.kueue.intake import POD_GROUP
from sim.tiers.kueue.job_pods import TIER, is_gate
from sim.tiers.kueue.kinds import PRIORITY_CLASS

if TYPE_CHECKING:
    from sim.tiers.kueue.manager import Manager

POD_KINDS = ("Pod", POD_GROUP, "Deployment", "StatefulSet")
_TOTAL = f"{KUEUE}/pod-group-total-count"
_ROLE = f"{KUEUE}/role-hash"


class _Job:
    def __init__(self, key: str) -> None:
        self.key = key  # empty for one that is a single pod
        self.admission_request: AdmissionRequest | None = None
        self.pods: dict[Pod, int] = {}  # with their pod sets
        self.roles: dict[Hashable, int] = {}
        self.left: list[int] = []  # the pods of each set that have yet to succeed
        self.problem = ""


class PodJobs:
    def __init__(self, store: Store, manager: Manager) -> None:
        self._store, self._manager = store, manager
        self._new: list[Pod] = []
        self._sets: dict[str, None] = {}  # the StatefulSets that changed
        self._jobs: dict[str, _Job] = {}
        self._job_of: dict[Pod, _Job] = {}

    def start(self) -> None:
        store = self._store
        self._new, self._sets = list(store.pods.values()), dict.fromkeys(store.all(StatefulSet))
        store.watch_pods(created=self._created, terminating=self._left, removed=self._left)
        store.watch([StatefulSet], self._set_changed)

    @property
    def has_news(self) -> bool:
        return bool(self._new or self._sets)

    def incomplete(self) -> dict[Pod, str]:
        """The pods of groups that have no Workload, and why."""
        return {
            pod: job.problem
            for job in self._jobs.values()
            for pod in job.pods
            if pod.gated and not job.admission_request
        }

    def _created(self, pod: Pod) -> None:
        if not (pod.admission_request or pod.resubmits):
            self._new.append(pod)
            self._manager.wake()

    def _set_changed(self, old: StatefulSet | None, new: StatefulSet | None) -> None:
        self._sets[new.key if new else old.key if old else ""] = None
        self._manager.wake()

    def take_new(self, listed: dict[str, int]) -> None:
        if not self.has_news:
            return
        new, self._new = [pod for pod in self._new if not (pod.gone or pod.terminating)], []
        of_sets: defaultdict[str, list[Pod]] = defaultdict(list)
        groups: dict[_Job, None] = {}
        for pod in new:
            if pod.admission_request or (pod.node and not pod.initial) or self._is_a_jobs(pod):
                continue
            kind, _, key = pod.shape.workload.partition("/")
            if kind == "statefulset" and key in self._store.all(StatefulSet):
                of_sets[key].append(pod)
            elif kind == "deployment" and self._of_deployment(pod, key):
                pass
            elif job := self._plain(pod):
                groups[job] = None
                listed[job.key] = listed.get(f"Pod/{pod.key}", 0)
        sets, self._sets = self._sets, {}
        for key in sets | dict.fromkeys(of_sets):
            self._stateful_set(key, of_sets[key], key in sets)
        for job in groups:
            self._complete(job)

    def _is_a_jobs(self, pod: Pod) -> bool:
        """Then its queue label is its job's, and its job has asked."""
        owner = pod.shape.template.owner
        if owner is None or (owner.kind == "Job" and POD_GROUP_NAME in pod.labels):
            return False
        store, as_plain = self._store, "Pod" in self._manager.objects.policy.kinds
        for kind in store.kinds():
            makes_pods = kind is Job or (issubclass(kind, FrameworkJob) and kind.rules)
            if makes_pods and kind.__name__ == owner.kind:
                job = store.all(kind).get(f"{pod.namespace}/{owner.name}")
                only_on_pod = job and QUEUE in pod.labels and QUEUE not in job.metadata.labels
                return not (only_on_pod and as_plain)
        return owner.kind == "Job"

    def _of_deployment(self, pod: Pod, key: str) -> bool:
        deployment = self._store.all(Deployment).get(key)
        own = deployment.metadata if deployment else ObjectMeta(uid="dumped")
        passed_on = {k: own.labels[k] for k in (QUEUE, PRIORITY_CLASS) if k in own.labels}
        if QUEUE in pod.labels and not passed_on and "Pod" in self._manager.objects.policy.kinds:
            return False
        labels, name = Labels(pod.labels | passed_on), key.partition("/")[2]
        meta = ObjectMeta(name, "", pod.namespace, own.uid, labels, pod.annotations)
        self._submit(_Job(""), "Deployment", meta, [PodSet("main", pod.shape, 1)], {pod: 0})
        return True

    def _plain(self, pod: Pod) -> _Job | None:
        """Return its group, if that has no Workload yet."""
        meta, name = _meta(pod, pod.name, pod.labels), pod.labels.get(POD_GROUP_NAME)
        if not name:
            self._submit(_Job(""), "Pod", meta, [PodSet("main", pod.shape, 1)], {pod: 0})
            return None
        key = f"{POD_GROUP}/{pod.namespace}/{name}"
        if key not in self._jobs:
            probe = AdmissionRequest(POD_GROUP, _meta(pod, name, pod.labels), (), lambda: None)
            if self._manager.answer(probe) is not Answer.QUEUED:
                return None
        job = self._jobs.setdefault(key, _Job(key))
        if job.admission_request:
            self._join(job, pod, job.roles.get(_role(pod), 0))
            return None
        job.pods[pod], self._job_of[pod], pod.gated = 0, job, not _was_admitted(pod)
        return job

    def _complete(self, job: _Job) -> None:
        pods, name = sorted(job.pods, key=lambda pod: pod.name), job.key.rpartition("/")[2]
        total, labels = pods[0].annotations.get(_TOTAL, ""), dict(pods[0].labels)
        job.problem = ""
        if not total.isdecimal():
            job.problem = f"pod group {name} lacks the annotation {_TOTAL}"
        elif len(pods) < int(total) and all(pod.gated for pod in pods):
            job.problem = f"pod group {name} has {len(pods)} of its {total} pods"
        for key in (QUEUE, *self._manager.objects.policy.labels_to_copy):
            values = {pod.labels[key] for pod in pods if key in pod.labels}
            labels |= {key: min(values)} if values else {}
            if len(values) > 1:
                job.problem = f"the pods of group {name} differ in the label {key}"
                self._store.ledger.warn(f"{job.problem}, so Kueue makes no Workload", job.key)
        if job.problem:
            for pod in pods:
                self._store.ledger.wait(
                    self._store.clock.now, pod, Cause(TIER, "no Workload", CauseCode.ADMISSION)
                )
            return
        by_role: defaultdict[Hashable, list[Pod]] = defaultdict(list)
        for pod in sorted(pods[: int(total)], key=lambda pod: pod.annotations.get(_ROLE, "")):
            by_role[_role(pod)].append(pod)
        job.roles = {role: number for number, role in enumerate(by_role)}
        sets = [
            PodSet(first.annotations.get(_ROLE, first.name), first.shape, 1 + len(others))
            for first, *others in by_role.values()
        ]
        members = {pod: job.roles.get(_role(pod), 0) for pod in pods}
        self._submit(job, POD_GROUP, _meta(pods[0], name, Labels(labels)), sets, members)

    def _stateful_set(self, key: str, pods: list[Pod], changed: bool) -> None:
        found, job = self._store.all(StatefulSet).get(key), self._jobs.get(f"StatefulSet/{key}")
        if not (found and found.spec.replicas):
            if job:
                self._end(job, False)
            return
        if changed:
            shape = self._store.admission.admit(pod_template(found, self._store.templates))
            sets = [PodSet("main", shape, found.spec.replicas)]
            if job is None:
                job = _Job(f"StatefulSet/{key}")
                if self._submit(job, "StatefulSet", found.metadata, sets, dict.fromkeys(pods, 0)):
                    return
                job = None
            elif job.admission_request:
                job.admission_request.meta, job.admission_request.pod_sets = found.metadata, sets
                self._manager.update(job.admission_request)
        for pod in pods:
            if job:
                self._join(job, pod, 0)
            elif QUEUE in pod.labels and (group := self._plain(pod)):
                self._complete(group)

    def _submit(
        self, job: _Job, kind: str, meta: ObjectMeta, sets: list[PodSet], pods: dict[Pod, int]
    ) -> bool:
        admission_request = AdmissionRequest(kind, meta, sets, partial(self._let_go, job))
        admission_request.running = {
            pod: number for pod, number in pods.items() if _was_admitted(pod)
        }
        admission_request.part = next(iter(pods)).name if kind == "Deployment" else ""
        if self._manager.submit(admission_request) is not Answer.QUEUED:
            return False
        job.admission_request, job.left = admission_request, [each.size for each in sets]
        if job.key:
            self._jobs[job.key] = job
        for pod, number in pods.items():
            self._join(job, pod, number)
        return True

    def _join(self, job: _Job, pod: Pod, pod_set: int) -> None:
        assert job.admission_request is not None
        job.pods[pod], self._job_of[pod] = pod_set, job
        if pod.node and not pod.admission_request and job.admission_request.granted is not None:
            self._manager.adopt(job.admission_request, pod, pod_set)
        elif not (pod.admission_request or pod.node):
            pod.gated = True
            self._manager.expect_pod(job.admission_request, pod, pod_set)
            self._let_go(job)

    def _let_go(self, job: _Job) -> None:
        if job.admission_request and job.admission_request.granted is not None:
            self._manager.make(job.admission_request)

    def _left(self, pod: Pod) -> None:
        if not self._job_of or (job := self._job_of.pop(pod, None)) is None:
            return
        number, admission_request, finished = (
            job.pods.pop(pod),
            job.admission_request,
            pod.outcome == FINISHED,
        )
        if admission_request and pod.gated:
            admission_request.waiting[number].remove(pod)
        if not (job.pods or (admission_request and admission_request.kind == "StatefulSet")):
            self._end(job, finished)
        elif admission_request and finished:
            job.left[number] -= 1
            self._manager.shrink(admission_request, number, max(0, job.left[number]))

    def _end(self, job: _Job, finished: bool) -> None:
        self._jobs.pop(job.key, None)
        for pod in job.pods:
            del self._job_of[pod]
        if admission_request := job.admission_request:
            job.admission_request = None
            self._manager.release(admission_request, finished)


def admission_request_of(pod: Pod) -> AdmissionRequest:
    """As a plain pod would have it."""
    meta = _meta(pod, pod.name, pod.labels)
    return AdmissionRequest("Pod", meta, [PodSet("main", pod.shape, 1)], lambda: None)


def _meta(pod: Pod, name: str, labels: Labels) -> ObjectMeta:
    uid = "dumped" * pod.shape.template.dumped
    return ObjectMeta(name, "", pod.namespace, uid, labels, pod.annotations)


def _was_admitted(pod: Pod) -> bool:
    gated = any(is_gate(gate.name) for gate in pod.spec.scheduling_gates)
    return bool(pod.node) or (f"{KUEUE}/managed" in pod.labels and not gated)


def _role(pod: Pod) -> Hashable:
    shape, spec = pod.shape, pod.spec
    return pod.annotations.get(_ROLE) or (
        *((each.resources.requests, each.ports) for each in spec.containers + spec.init_containers),
        *shape.requests.items(),
        (spec.node_selector, spec.affinity, spec.tolerations, shape.priority),
        (spec.topology_spread_constraints, spec.overhead, spec.resource_claims),
    )
