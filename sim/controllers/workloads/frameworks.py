"""A stand-in for the operators of JobSet, Kubeflow, Ray, Spark, AppWrapper and custom job kinds."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cache

from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.pod_sets import PodSetJob, PodSetJobs, Role
from sim.controllers.workloads.serving import LastingJob, ServingJob
from sim.engine.api.job_sets import pod_sets_of
from sim.engine.clock import INPUT
from sim.engine.ledger import DELETED
from sim.objects.errors import InputError, Stuck
from sim.objects.kinds.frameworks import FrameworkJob, KueueWorkload
from sim.objects.kinds.operators.replicated import RESTARTED
from sim.objects.kinds.workloads import Workload
from sim.objects.meta import ALL_AT_ONCE, KubeObject, OwnerReference
from sim.objects.pods.pod import Gang, Pod
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import NO_RUN_TIME, job_warnings
from sim.objects.values.duration import NEVER

Key = tuple[str, str, str]  # A job is known by its kind, namespace and name.
_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
_ROLE_LABELS = ("ray.io/group", "spark-role")
_LONGEST_OWNER_CHAIN = 8


def _key(job: KubeObject) -> Key:
    return type(job).__name__, job.namespace, job.name


class Frameworks:
    """The controller that gives each operator's job, or LeaderWorkerSet group, a `PodSetJob`."""

    def __init__(self, owners: Owners, jobs: PodSetJobs) -> None:
        self._owners, self._jobs, self._store = owners, jobs, owners.store
        self._objects: dict[Key, FrameworkJob] = {}
        self._runs: dict[Key, list[PodSetJob]] = {}
        self._due: dict[Key, None] = {}
        self._store.watch([KubeObject], self._changed)
        self._readiness_watch = self._store.watch_pods(readiness=self._readiness, start=False)
        # These are the templates of each service's present cluster, and its last restart.
        self._versions: dict[Key, tuple[object, dict[str, object]]] = {}
        # A dump shows that an autoscaler has given a job's roles so many pods more than its spec.
        self._added_pods: dict[Key, dict[str, int]] = {}

    def _readiness(self, pod: Pod) -> None:
        if isinstance(run := self._jobs.of_pod.get(pod), ServingJob):
            run.readiness_changed(pod)

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        job = new or old
        if isinstance(job, FrameworkJob):
            key = _key(job)
            if new:
                self._objects[key] = job
            else:
                for known in (self._objects, self._versions, self._added_pods):
                    known.pop(key, None)
                self._stop(key, 0)
            # This turn comes before the other controllers can act on what a dump's jobs own.
            if not self._due:
                self._store.clock.at(self._store.clock.now, INPUT, self._work)
            self._due[key] = None

    def _work(self, _: None) -> None:
        due, self._due = self._due, {}
        jobs = [self._objects[key] for key in due if key in self._objects]
        dumped = any(job.metadata.dumped and _key(job) not in self._runs for job in jobs)
        pods = self._collect_dumped_pods() if dumped else {}
        for job in jobs:
            if job.rules is None:
                text = f"the pods of a {job.kind} are not simulated, unless a Framework describes"
                self._store.ledger.warn(f"{text} them or its Workload is in the input", job.key)
            elif job.over or self._is_covered_by_owner(job):
                self._stop(_key(job), 0)
            else:
                try:
                    self._sync(job, pods)
                except InputError as error:
                    self._store.ledger.warn(
                        Stuck(f"{job.kind} {job.key} cannot make pods: {error}")
                    )

    def _stop(self, key: Key, keep: int) -> None:
        """End all of a job's groups but the first `keep`."""
        runs = self._runs.get(key, [])
        while len(runs) > keep:
            runs.pop().end(DELETED)

    def _find_owner(self, owner: OwnerReference, namespace: str) -> KubeObject | Pod | None:
        """Return the job, workload or pod that a reference names, if it is in the store."""
        store, key = self._store, f"{namespace}/{owner.name}"
        if owner.kind == "Pod":
            return store.pods.get(key)
        job = self._objects.get((owner.kind, namespace, owner.name))
        kinds = (k for k in store.kinds() if k.__name__ == owner.kind and issubclass(k, Workload))
        return job or next((store.all(kind).get(key) for kind in kinds), None)

    def _is_covered_by_owner(self, job: FrameworkJob) -> bool:
        """Return whether the job's pods are those of an owner that is simulated as well."""
        if not isinstance(job, KueueWorkload):
            meta = job.metadata
            return meta.dumped and self._root_job(meta.controller, job.namespace) is not None
        owners = (self._find_owner(ref, job.namespace) for ref in job.metadata.owner_references)
        return any(owner.rules if isinstance(owner, FrameworkJob) else owner for owner in owners)

    def _root_job(self, reference: OwnerReference | None, namespace: str) -> Key | None:
        """Follow a chain of owners upwards, and return the highest job that is run here."""
        root = None
        for _ in range(_LONGEST_OWNER_CHAIN):
            if not reference or not (owner := self._find_owner(reference, namespace)):
                break
            if isinstance(owner, FrameworkJob) and owner.rules:
                root = _key(owner)
            reference = (
                owner.shape.template.owner if isinstance(owner, Pod) else owner.metadata.controller
            )
        return root

    def _collect_dumped_pods(self) -> dict[Key, list[Pod]]:
        """Return a dump's pods by the job that they belong to.

        The workloads between such a job and its pods lose their controllers, since the job will
        replace the pods itself.
        """
        pods_of: defaultdict[Key, list[Pod]] = defaultdict(list)
        root_job = cache(self._root_job)
        for pod in self._store.pods.values():
            root = root_job(pod.shape.template.owner, pod.namespace)
            if root and not pod.terminating and pod not in self._jobs.of_pod:
                pods_of[root].append(pod)
        for owned in self._owners.pods_by_owner.values():
            kind, namespace, name = owned.identity
            if self._root_job(OwnerReference(kind.partition(".")[0], name), namespace):
                owned.controller = None
                self._owners.ownerless.pop(owned, None)
        return pods_of

    def _sync(self, job: FrameworkJob, dumped: dict[Key, list[Pod]]) -> None:
        """Start the job's groups or bring them up to date. `dumped` has the pods to adopt."""
        key, store = _key(job), self._store
        if job.elastic and key in dumped and key not in self._runs:
            self._added_pods[key] = _added_pods(job, dumped[key])
        runs, roles = self._runs.setdefault(key, []), self._roles(job)
        replaced = runs.pop() if job.serves and self._is_upgraded(job) and runs else None
        if runs and [r.pod_set.name for r in runs[0].roles] != [r.pod_set.name for r in roles]:
            self._stop(key, 0)
        self._stop(key, job.groups)
        has_groups = job.kind == "LeaderWorkerSet"
        for index in range(job.groups):
            prefix = f"{job.name}-{index}" if has_groups else job.name
            group_roles = [
                role._replace(name_prefix=f"{prefix}-{role.name_prefix}".removesuffix("-main"))
                for role in roles
            ]
            if index == len(runs):
                part = str(index) if has_groups else ""
                runs.append(
                    self._start(job, group_roles, part, [] if replaced else dumped.get(key, []))
                )
            elif (request := runs[index].admission_request) and not runs[index].over:
                request.meta, request.source = job.metadata, job
                request.pod_sets = [role.pod_set for role in group_roles]
                store.admission_hook.update(request)
            runs[index].roles, runs[index].suspended = group_roles, job.suspended
            runs[index].enqueue()
        if isinstance(replaced, ServingJob) and isinstance(runs[0], ServingJob):
            runs[0].follow(replaced)
        if job.completes and not job.stays and roles and all(r.run_time == NEVER for r in roles):
            store.ledger.warn(NO_RUN_TIME, f"{job.kind} {job.key}")
        for text in job_warnings(job):
            store.ledger.warn(text, f"{job.kind} {job.key}")

    def _is_upgraded(self, job: FrameworkJob) -> bool:
        """Note a service's version, and return whether that calls for a new cluster."""
        restart, templates = job.spec.get(RESTARTED), {p.name: p.template for p in job.parts()}
        restart_before, before = self._versions.get(_key(job), (restart, templates))
        self._versions[_key(job)] = restart, templates
        return restart != restart_before or templates != before

    def _roles(self, job: FrameworkJob) -> list[Role]:
        store, job_run_time = self._store, run_time_of(job.metadata.annotations, job.key)
        pod_sets = pod_sets_of(job, store.admission, store.templates)
        added, roles = self._added_pods.get(_key(job), {}), []
        for part, pod_set in zip(job.parts(), pod_sets, strict=True):
            size = part.size + added.get(part.name, 0)
            run_time = min(NEVER, pod_set.shape.template.run_time_or(job_run_time) + part.overtime)
            prefix = part.name.removeprefix(f"{job.name}-")
            roles.append(Role(pod_set._replace(size=size), prefix, run_time, max(size, part.total)))
        return roles

    def _start(self, job: FrameworkJob, roles: list[Role], part: str, pods: list[Pod]) -> PodSetJob:
        """Start one group, adopt those of the dumped `pods` that belong to it, and submit it."""
        all_at_once = job.metadata.annotations.get(ALL_AT_ONCE, str(job.all_at_once)).lower()
        kind = LastingJob if job.stays else PodSetJob
        run = kind(self._jobs, roles, Gang(1, job.key) if all_at_once == "true" else None)
        if job.serves:
            run = ServingJob(self._jobs, roles, f"{job.kind.lower()}/{job.key}")
            self._readiness_watch.start()
        run.frees_early = job.frees_early
        for pod in pods:
            if roles and pod.labels.get(_GROUP_INDEX, "0" if part else "") == part:
                run.adopt(pod, role := _role_of(pod, run))
                self._store.set_run_time(pod, min(pod.run_time, roles[role].run_time))
        # A running Workload whose job was not dumped has its pods in the dump, if that has any.
        pods_are_dumped = (
            isinstance(job, KueueWorkload)
            and job.status.get("admission")
            and any(pod.shape.template.dumped and pod.initial for pod in self._store.pods.values())
        )
        run.submit(job.kind, job.metadata, job, part=part, makes_pods=not pods_are_dumped)
        if pods_are_dumped and not run.admission_request:
            run.over = True
        return run


def _added_pods(job: FrameworkJob, pods: list[Pod]) -> dict[str, int]:
    """Count the dumped pods of each role that are more than the job's spec asks for."""
    counts = Counter(pod.labels.get(label, "").lower() for pod in pods for label in _ROLE_LABELS)
    return {part.name: max(0, counts[part.name] - part.size) for part in job.parts()}


def _role_of(pod: Pod, run: PodSetJob) -> int:
    """Guess a dumped pod's role. Each operator names it in a different label, so all are tried."""
    words = {value.lower() for value in pod.labels.values()}

    def match(role_index: int) -> tuple[bool, ...]:
        pod_set = run.roles[role_index].pod_set
        return (
            run.missing_pods(role_index) > 0,
            pod_set.name in words,
            pod_set.shape.requests == pod.shape.requests,
        )

    return max(range(len(run.roles)), key=match)
