"""Stands in for the operators of JobSet, Kubeflow, Ray, AppWrapper and kinds that were taught."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.pod_sets import PodSetJob, PodSetJobs, Role
from sim.engine.api.job_sets import pod_sets_of
from sim.engine.clock import INPUT
from sim.engine.ledger import DELETED
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import FrameworkJob, KueueWorkload
from sim.objects.kinds.workloads import Workload
from sim.objects.meta import ALL_AT_ONCE, KubeObject, OwnerReference
from sim.objects.pods.pod import Gang, Pod
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import NO_RUN_TIME, job_warnings
from sim.objects.values.duration import NEVER

Key = tuple[str, str, str]  # kind, namespace and name
_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
_LONGEST_LINE = 8  # of owners


def _key(each: KubeObject) -> Key:
    return type(each).__name__, each.namespace, each.name


class Frameworks:
    def __init__(self, owners: Owners, jobs: PodSetJobs) -> None:
        self._owners, self._jobs, self._store = owners, jobs, owners.store
        self._objects: dict[Key, FrameworkJob] = {}
        self._runs: dict[Key, list[PodSetJob]] = {}
        self._due: dict[Key, None] = {}
        self._store.watch([KubeObject], self._changed)

    def _changed(self, old: Any, new: Any) -> None:
        if isinstance(new or old, FrameworkJob):
            key = _key(new or old)
            if new:
                self._objects[key] = new
            else:
                self._objects.pop(key, None)
                self._stop(key, 0)
            if not self._due:  # before the other controllers act on what a dump's jobs own
                self._store.clock.at(self._store.clock.now, INPUT, self._work)
            self._due[key] = None

    def _work(self, _: Any) -> None:
        due, self._due = self._due, {}
        jobs = [self._objects[key] for key in due if key in self._objects]
        dumped = any(job.metadata.dumped and _key(job) not in self._runs for job in jobs)
        pods = self._take_over() if dumped else {}
        for job in jobs:
            if job.rules is None:
                text = f"the pods of a {job.kind} are not simulated, unless a Framework describes"
                self._store.ledger.warn(f"{text} them or its Workload is in the input", job.key)
            elif job.over or self._stands_for_another(job):
                self._stop(_key(job), 0)
            else:
                try:
                    self._run(job, pods)
                except InputError as error:
                    self._store.ledger.warn(f"{job.kind} {job.key} cannot make pods: {error}")

    def _stop(self, key: Key, keep: int) -> None:
        runs = self._runs.get(key, [])
        while len(runs) > keep:
            runs.pop().end(DELETED)

    def _owned(self, owner: OwnerReference, namespace: str) -> Any:
        """The owner, if it is here."""
        store, key = self._store, f"{namespace}/{owner.name}"
        if owner.kind == "Pod":
            return store.pods.get(key)
        known = self._objects.get((owner.kind, namespace, owner.name))
        kinds = (k for k in store.kinds() if k.__name__ == owner.kind and issubclass(k, Workload))
        return known or next((store.all(kind).get(key) for kind in kinds), None)

    def _stands_for_another(self, job: FrameworkJob) -> bool:
        if not isinstance(job, KueueWorkload):
            return job.metadata.dumped and self._root(job.metadata.controller, job.namespace) != ()
        found = (self._owned(each, job.namespace) for each in job.metadata.owner_references)
        return any(each and getattr(each, "rules", True) for each in found)

    def _root(self, owner: OwnerReference | None, namespace: str) -> Key | tuple[()]:
        """The highest owner that is run here."""
        root: Key | tuple[()] = ()
        for _ in range(_LONGEST_LINE):
            if not (found := owner and self._owned(owner, namespace)):
                break
            if isinstance(found, FrameworkJob) and found.rules:
                root = _key(found)
            owner = (
                found.shape.template.owner if isinstance(found, Pod) else found.metadata.controller
            )
        return root

    def _take_over(self) -> dict[Key, list[Pod]]:
        """A dump has what its jobs have made. Their pods are kept, and the rest is idle."""
        found: defaultdict[Key, list[Pod]] = defaultdict(list)
        roots: dict[tuple[Any, str], Any] = {}
        for pod in self._store.pods.values():
            link = pod.shape.template.owner, pod.namespace
            root = roots[link] if link in roots else roots.setdefault(link, self._root(*link))
            if root and not pod.terminating and pod not in self._jobs.of_pod:
                found[root].append(pod)
        for owned in self._owners.pods_by_owner.values():
            kind, namespace, name = owned.identity
            if self._root(OwnerReference(kind.partition(".")[0], name), namespace):
                owned.controller = None
                self._owners.ownerless.pop(owned, None)
        return found

    def _run(self, job: FrameworkJob, dumped: dict[Key, list[Pod]]) -> None:
        key, store = _key(job), self._store
        runs, roles = self._runs.setdefault(key, []), self._roles(job)
        if runs and [r.pod_set.name for r in runs[0].roles] != [r.pod_set.name for r in roles]:
            self._stop(key, 0)
        self._stop(key, job.groups)
        several = job.kind == "LeaderWorkerSet"
        for index in range(job.groups):
            stem = f"{job.name}-{index}" if several else job.name
            own = [r._replace(stem=f"{stem}-{r.stem}".removesuffix("-main")) for r in roles]
            if index == len(runs):
                runs.append(self._start(job, own, str(index) * several, dumped.get(key, [])))
            elif (admission_request := runs[index].admission_request) and not runs[index].over:
                admission_request.meta, admission_request.source = job.metadata, job
                admission_request.pod_sets = [role.pod_set for role in own]
                store.admission_hook.update(admission_request)
            runs[index].roles, runs[index].suspended = own, job.suspended
            runs[index].enqueue()
        if job.completes and roles and all(role.run_time == NEVER for role in roles):
            store.ledger.warn(NO_RUN_TIME, f"{job.kind} {job.key}")
        for text in job_warnings(job):
            store.ledger.warn(text, f"{job.kind} {job.key}")

    def _roles(self, job: FrameworkJob) -> list[Role]:
        store, own = self._store, run_time_of(job.metadata.annotations, job.key)
        pod_sets = pod_sets_of(job, store.admission, store.templates)
        return [
            Role(
                pod_set,
                part.name.removeprefix(f"{job.name}-"),
                pod_set.shape.template.run_time_or(own),
                max(part.size, part.total),
            )
            for part, pod_set in zip(job.parts(), pod_sets, strict=True)
        ]

    def _start(self, job: FrameworkJob, roles: list[Role], part: str, pods: list[Pod]) -> PodSetJob:
        said = job.metadata.annotations.get(ALL_AT_ONCE, str(job.all_at_once)).lower()
        run = PodSetJob(self._jobs, roles, Gang(1, job.key) if said == "true" else None)
        run.frees_early = job.frees_early
        for pod in pods:
            if roles and pod.labels.get(_GROUP_INDEX, "0" * bool(part)) == part:
                run.take(pod, role := _role_of(pod, run))
                self._store.set_run_time(pod, min(pod.run_time, roles[role].run_time))
        # A running Workload whose job was not dumped has its pods in the dump, if that has any.
        elsewhere = (
            isinstance(job, KueueWorkload)
            and job.status.get("admission")
            and any(pod.shape.template.dumped and pod.initial for pod in self._store.pods.values())
        )
        run.submit(job.kind, job.metadata, job, part=part, makes_pods=not elsewhere)
        run.over |= bool(elsewhere and not run.admission_request)
        return run


def _role_of(pod: Pod, run: PodSetJob) -> int:
    """Operators name the role in a label, each in its own."""
    words = {value.lower() for value in pod.labels.values()}

    def likeness(at: int) -> tuple[bool, ...]:
        pod_set = run.roles[at].pod_set
        return run.room(at) > 0, pod_set.name in words, pod_set.shape.requests == pod.shape.requests

    return max(range(len(run.roles)), key=likeness)
