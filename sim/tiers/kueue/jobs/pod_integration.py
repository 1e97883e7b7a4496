"""Kueue's integrations for pods, pod groups, Deployments and StatefulSets.

These pods exist while they wait, behind a scheduling gate. No controller asks for their
admission, so this module watches for them and asks on their behalf. Kueue has the same
integrations under `pkg/controller/jobs/`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Protocol

from sim.engine.api.admission_hook import Answer
from sim.engine.api.store import Store
from sim.engine.ledger import FINISHED
from sim.objects.decoding import Labels
from sim.objects.errors import Stuck
from sim.objects.kinds.frameworks import KUEUE, POD_GROUP_NAME, FrameworkJob
from sim.objects.kinds.workloads import Deployment, Job, StatefulSet, pod_template
from sim.objects.meta import QUEUE, ObjectMeta
from sim.objects.pods.pod import AdmissionRequest, Pod, PodSet
from sim.tiers.kueue.api.kinds import PRIORITY_CLASS
from sim.tiers.kueue.api.pending_reasons import PendingReason
from sim.tiers.kueue.cache.cache import Cache
from sim.tiers.kueue.jobs.intake import POD_GROUP
from sim.tiers.kueue.jobs.workload_pods import cause_of, is_gate

POD_KINDS = ("Pod", POD_GROUP, "Deployment", "StatefulSet")
_TOTAL_COUNT = f"{KUEUE}/pod-group-total-count"
_ROLE_HASH = f"{KUEUE}/role-hash"


class JobManager(Protocol):
    """The part of the manager that the pod integration calls, as a job's controller would."""

    def wake(self) -> None: ...
    def answer(self, request: AdmissionRequest) -> Answer: ...
    def submit(self, request: AdmissionRequest) -> Answer: ...
    def update(self, request: AdmissionRequest) -> None: ...
    def expect_pod(self, request: AdmissionRequest, pod: Pod, pod_set: int) -> None: ...
    def adopt(self, request: AdmissionRequest, pod: Pod, pod_set: int) -> None: ...
    def create_pods(self, request: AdmissionRequest) -> Sequence[Pod]: ...
    def shrink(self, request: AdmissionRequest, pod_set: int, size: int) -> None: ...
    def release(self, request: AdmissionRequest, finished: bool) -> None: ...


class _PodJob:
    """The pods that share one Workload: a single pod, a pod group or a StatefulSet's pods."""

    def __init__(self, key: str) -> None:
        self.key = key  # The key is empty for a single pod.
        self.admission_request: AdmissionRequest | None = None
        self.pods: dict[Pod, int] = {}  # The values are the indexes of their pod sets.
        self.roles: dict[Hashable, int] = {}
        self.remaining: list[int] = []  # This many pods of each set have yet to succeed.
        self.problem = ""


class PodIntegration:
    """A watcher of new pods that gates those that Kueue manages, and submits their Workloads."""

    def __init__(self, store: Store, cache: Cache, manager: JobManager) -> None:
        self._store, self._cache, self._manager = store, cache, manager
        self._new: list[Pod] = []
        self._changed_sets: dict[str, None] = {}  # The keys are those of StatefulSets.
        self._jobs: dict[str, _PodJob] = {}
        self._job_of: dict[Pod, _PodJob] = {}

    def start(self) -> None:
        """Start watching, and treat the pods and StatefulSets that already exist as new."""
        store = self._store
        self._new, self._changed_sets = (
            list(store.pods.values()),
            dict.fromkeys(store.all(StatefulSet)),
        )
        store.watch_pods(created=self._created, terminating=self._pod_left, removed=self._pod_left)
        store.watch([StatefulSet], self._set_changed)

    @property
    def has_changes(self) -> bool:
        """Whether `submit_new` has anything to do."""
        return bool(self._new or self._changed_sets)

    def incomplete(self) -> dict[Pod, str]:
        """Return the pods of the groups that have no Workload, each with the reason."""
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
        if stateful_set := new or old:
            self._changed_sets[stateful_set.key] = None
        self._manager.wake()

    def submit_new(self, input_order: dict[str, int]) -> None:
        """Submit Workloads for the new pods and the changed StatefulSets.

        Each pod group is added to `input_order`, at the place of its last new pod.
        """
        if not self.has_changes:
            return
        new, self._new = [pod for pod in self._new if not (pod.gone or pod.terminating)], []
        of_sets: defaultdict[str, list[Pod]] = defaultdict(list)
        groups: dict[_PodJob, None] = {}
        for pod in new:
            if pod.admission_request or (pod.node and not pod.initial) or self._belongs_to_job(pod):
                continue
            kind, _, key = pod.shape.workload.partition("/")
            if kind == "statefulset" and key in self._store.all(StatefulSet):
                of_sets[key].append(pod)
            elif kind == "deployment" and self._submit_deployment_pod(pod, key):
                continue
            elif job := self._add_plain_pod(pod):
                groups[job] = None
                input_order[job.key] = input_order.get(f"Pod/{pod.key}", 0)
        sets, self._changed_sets = self._changed_sets, {}
        for key in sets | dict.fromkeys(of_sets):
            self._sync_stateful_set(key, of_sets[key], key in sets)
        for job in groups:
            self._submit_group(job)

    def _belongs_to_job(self, pod: Pod) -> bool:
        """Return whether the pod's owner is a job, which asks for admission itself."""
        owner = pod.shape.template.owner
        if owner is None or (owner.kind == "Job" and POD_GROUP_NAME in pod.labels):
            return False
        store, as_plain = self._store, "Pod" in self._cache.policy.kinds
        for kind in store.kinds():
            makes_pods = kind is Job or (issubclass(kind, FrameworkJob) and kind.rules)
            if makes_pods and kind.__name__ == owner.kind:
                job = store.all(kind).get(f"{pod.namespace}/{owner.name}")
                only_on_pod = job and QUEUE in pod.labels and QUEUE not in job.metadata.labels
                return not (only_on_pod and as_plain)
        return owner.kind == "Job"

    def _submit_deployment_pod(self, pod: Pod, key: str) -> bool:
        """Submit a Deployment's pod, or return False if it is to be treated as a plain pod."""
        deployment = self._store.all(Deployment).get(key)
        owner_meta = deployment.metadata if deployment else ObjectMeta(uid="dumped")
        passed_on = {
            k: owner_meta.labels[k] for k in (QUEUE, PRIORITY_CLASS) if k in owner_meta.labels
        }
        if QUEUE in pod.labels and not passed_on and "Pod" in self._cache.policy.kinds:
            return False
        labels, name = Labels(pod.labels | passed_on), key.partition("/")[2]
        meta = ObjectMeta(name, "", pod.namespace, owner_meta.uid, labels, pod.annotations)
        self._submit(_PodJob(""), "Deployment", meta, [PodSet("main", pod.shape, 1)], {pod: 0})
        return True

    def _add_plain_pod(self, pod: Pod) -> _PodJob | None:
        """Submit a single pod, or add it to its group.

        Return the group if it has no Workload yet.
        """
        meta, name = _meta(pod, pod.name, pod.labels), pod.labels.get(POD_GROUP_NAME)
        if not name:
            self._submit(_PodJob(""), "Pod", meta, [PodSet("main", pod.shape, 1)], {pod: 0})
            return None
        key = f"{POD_GROUP}/{pod.namespace}/{name}"
        if key not in self._jobs:
            probe = AdmissionRequest(POD_GROUP, _meta(pod, name, pod.labels), (), lambda: None)
            if self._manager.answer(probe) is not Answer.QUEUED:
                return None
        job = self._jobs.setdefault(key, _PodJob(key))
        if job.admission_request:
            self._join(job, pod, job.roles.get(_role(pod), 0))
            return None
        job.pods[pod], self._job_of[pod], pod.gated = 0, job, not _was_admitted(pod)
        return job

    def _submit_group(self, job: _PodJob) -> None:
        """Submit a pod group if it is whole and consistent, and otherwise note what is wrong."""
        pods, name = sorted(job.pods, key=lambda pod: pod.name), job.key.rpartition("/")[2]
        total, labels = pods[0].annotations.get(_TOTAL_COUNT, ""), dict(pods[0].labels)
        job.problem = ""
        if not total.isdecimal():
            job.problem = f"pod group {name} lacks the annotation {_TOTAL_COUNT}"
        elif len(pods) < int(total) and all(pod.gated for pod in pods):
            job.problem = f"pod group {name} has {len(pods)} of its {total} pods"
        for key in (QUEUE, *self._cache.policy.labels_to_copy):
            values = {pod.labels[key] for pod in pods if key in pod.labels}
            if values:
                labels[key] = min(values)
            if len(values) > 1:
                job.problem = f"the pods of group {name} differ in the label {key}"
                self._store.ledger.warn(
                    Stuck(f"{job.problem}, so Kueue makes no Workload"), job.key
                )
        if job.problem:
            for pod in pods:
                self._store.ledger.wait(
                    self._store.clock.now,
                    pod,
                    cause_of(PendingReason.NO_WORKLOAD),
                )
            return
        by_role: defaultdict[Hashable, list[Pod]] = defaultdict(list)
        for pod in sorted(pods[: int(total)], key=lambda pod: pod.annotations.get(_ROLE_HASH, "")):
            by_role[_role(pod)].append(pod)
        job.roles = {role: index for index, role in enumerate(by_role)}
        sets = [
            PodSet(first.annotations.get(_ROLE_HASH, first.name), first.shape, 1 + len(others))
            for first, *others in by_role.values()
        ]
        members = {pod: job.roles.get(_role(pod), 0) for pod in pods}
        self._submit(job, POD_GROUP, _meta(pods[0], name, Labels(labels)), sets, members)

    def _sync_stateful_set(self, key: str, pods: list[Pod], changed: bool) -> None:
        """Submit, update or end a StatefulSet's Workload, and add its new pods to it."""
        stateful_set, job = (
            self._store.all(StatefulSet).get(key),
            self._jobs.get(f"StatefulSet/{key}"),
        )
        if not (stateful_set and stateful_set.spec.replicas):
            if job:
                self._end(job, False)
            return
        if changed:
            shape = self._store.admission.admit(pod_template(stateful_set, self._store.templates))
            sets = [PodSet("main", shape, stateful_set.spec.replicas)]
            if job is None:
                job = _PodJob(f"StatefulSet/{key}")
                if self._submit(
                    job, "StatefulSet", stateful_set.metadata, sets, dict.fromkeys(pods, 0)
                ):
                    return
                job = None
            elif job.admission_request:
                job.admission_request.meta, job.admission_request.pod_sets = (
                    stateful_set.metadata,
                    sets,
                )
                self._manager.update(job.admission_request)
        for pod in pods:
            if job:
                self._join(job, pod, 0)
            elif QUEUE in pod.labels and (group := self._add_plain_pod(pod)):
                self._submit_group(group)

    def _submit(
        self, job: _PodJob, kind: str, meta: ObjectMeta, sets: list[PodSet], pods: dict[Pod, int]
    ) -> bool:
        """Submit a Workload for these pods, and return whether Kueue queues it."""
        request = AdmissionRequest(kind, meta, sets, partial(self._ungate, job))
        request.running = {pod: index for pod, index in pods.items() if _was_admitted(pod)}
        request.part = next(iter(pods)).name if kind == "Deployment" else ""
        if self._manager.submit(request) is not Answer.QUEUED:
            return False
        job.admission_request, job.remaining = request, [each.size for each in sets]
        if job.key:
            self._jobs[job.key] = job
        for pod, index in pods.items():
            self._join(job, pod, index)
        return True

    def _join(self, job: _PodJob, pod: Pod, pod_set: int) -> None:
        assert job.admission_request is not None
        job.pods[pod], self._job_of[pod] = pod_set, job
        if pod.node and not pod.admission_request and job.admission_request.granted is not None:
            self._manager.adopt(job.admission_request, pod, pod_set)
        elif not (pod.admission_request or pod.node):
            pod.gated = True
            self._manager.expect_pod(job.admission_request, pod, pod_set)
            self._ungate(job)

    def _ungate(self, job: _PodJob) -> None:
        if job.admission_request and job.admission_request.granted is not None:
            self._manager.create_pods(job.admission_request)

    def _pod_left(self, pod: Pod) -> None:
        if not self._job_of or (job := self._job_of.pop(pod, None)) is None:
            return
        index, request, finished = (
            job.pods.pop(pod),
            job.admission_request,
            pod.outcome == FINISHED,
        )
        if request and pod.gated:
            request.waiting[index].remove(pod)
        if not (job.pods or (request and request.kind == "StatefulSet")):
            self._end(job, finished)
        elif request and finished:
            job.remaining[index] -= 1
            self._manager.shrink(request, index, max(0, job.remaining[index]))

    def _end(self, job: _PodJob, finished: bool) -> None:
        self._jobs.pop(job.key, None)
        for pod in job.pods:
            del self._job_of[pod]
        if request := job.admission_request:
            job.admission_request = None
            self._manager.release(request, finished)


def admission_request_of(pod: Pod) -> AdmissionRequest:
    """Return the request that the pod would have as a plain pod, without submitting it."""
    meta = _meta(pod, pod.name, pod.labels)
    return AdmissionRequest("Pod", meta, [PodSet("main", pod.shape, 1)], lambda: None)


def _meta(pod: Pod, name: str, labels: Labels) -> ObjectMeta:
    uid = "dumped" if pod.shape.template.dumped else ""
    return ObjectMeta(name, "", pod.namespace, uid, labels, pod.annotations)


def _was_admitted(pod: Pod) -> bool:
    """Return whether a dump shows that the real Kueue had already admitted the pod."""
    gated = any(is_gate(gate.name) for gate in pod.spec.scheduling_gates)
    return bool(pod.node) or (f"{KUEUE}/managed" in pod.labels and not gated)


def _role(pod: Pod) -> Hashable:
    """Return the key by which the pods of a group are divided into pod sets."""
    shape, spec = pod.shape, pod.spec
    return pod.annotations.get(_ROLE_HASH) or (
        *((each.resources.requests, each.ports) for each in spec.containers + spec.init_containers),
        *shape.requests.items(),
        (spec.node_selector, spec.affinity, spec.tolerations, shape.priority),
        (spec.topology_spread_constraints, spec.overhead, spec.resource_claims),
    )
