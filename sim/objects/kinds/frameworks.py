"""The jobs whose pods are made by an operator, and where each keeps its pod templates."""

from __future__ import annotations

import math
import types
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from sim.objects.decoding import Document, Labels, decode
from sim.objects.errors import InputError
from sim.objects.kinds.operators import ray, spark
from sim.objects.kinds.operators.cursor import Cursor, OperatorObject, RawPodSet
from sim.objects.kinds.operators.description import FrameworkSpec, PodSetRule
from sim.objects.kinds.operators.gangs import ROLE, gang_policy
from sim.objects.kinds.workloads import MAX_REPLICAS
from sim.objects.meta import QUEUE, OwnerReference
from sim.objects.pods.podspec import VOLCANO, PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader, run_time_of

KUEUE, _KUBEFLOW = "kueue.x-k8s.io", "kubeflow.org"
POD_GROUP_NAME, MIN_PARALLELISM = f"{KUEUE}/pod-group-name", f"{KUEUE}/job-min-parallelism"


class FrameworkJob(OperatorObject, frozen=True):
    """A job that an operator runs, with its spec left raw.

    `job_kind` makes a subclass for each kind.
    """

    # This is None if nothing says where the kind keeps its pod templates.
    rules: ClassVar[FrameworkSpec | None] = None
    completes: ClassVar[bool] = True
    frees_early: ClassVar[bool] = False  # If this is set, a pod that succeeds gives its quota back.
    serves: ClassVar[bool] = False  # If this is set, its availability is measured.

    api_version: str = ""

    @classmethod
    def read(cls, document: Document) -> Self:
        job = super().read(document)
        try:
            pods = sum(max(part.size, part.total) for part in job.parts()) * job.groups
            gang_policy(job)
        except InputError as error:
            raise InputError(f"{document}: {error}") from None
        if pods > MAX_REPLICAS:
            raise InputError(f"{document}: spec: more than the limit of {MAX_REPLICAS:,} pods")
        run_time_of(job.metadata.annotations, document)
        return job

    @property
    def groups(self) -> int:
        """The number of jobs that the object stands for, each of which has all the pod sets."""
        return self.root.number("spec.replicas") if self.kind == "LeaderWorkerSet" else 1

    @property
    def all_at_once(self) -> bool:
        return bool(self.rules and self.rules.all_at_once)

    @property
    def suspended(self) -> bool:
        return any(self.root.at(p).data is True for p in ("spec.suspend", "spec.runPolicy.suspend"))

    @property
    def stays(self) -> bool:
        """Whether its pods that have no run time stay when the others are done."""
        return self.kind == "RayJob" and ray.cluster_stays(self.root)

    @property
    def elastic(self) -> bool:
        """Whether its operator adds and removes pods by load, so that the spec gives no count."""
        return ray.autoscales(self.root) or spark.allocates_dynamically(self.root.at("spec"))

    @property
    def over(self) -> bool:
        """Whether the object's status says that the job has ended, and has no pods left."""
        if self.stays:
            return False
        if self.root.at("status.applicationState.state").data in spark.END_STATES:
            return True
        ends = ("Succeeded", "Failed", "Completed", "Complete", "Finished")
        conditions = self.root.at("status.conditions").data
        states = [self.status.get("jobDeploymentStatus"), self.status.get("phase")]
        if isinstance(conditions, list):
            for condition in conditions:
                if isinstance(condition, dict) and condition.get("status") == "True":
                    states.append(condition.get("type"))
        return any(state in ends for state in states)

    def parts(self) -> list[RawPodSet]:
        """Return the job's pod sets. Raise InputError if they are invalid."""
        parts = list(_pod_sets(self.kind, self.rules, self.root, self.name))
        if len({part.name for part in parts}) < len(parts):
            raise InputError("spec: two of its pod sets have the same name")
        if self.rules and not parts and self.kind != "AppWrapper":
            raise InputError(f"{self.rules.pod_sets[0].template}: is missing, so it has no pods")
        return parts

    def pod_templates(self, reader: TemplateReader, where: object = "") -> list[PodTemplate]:
        """Return a template for each pod set, with the job's namespace, queue and ownership."""
        where = where or f"{self.kind} {self.key}"
        owner = OwnerReference(self.kind, self.name, f"{self.group}/v1", controller=True)
        queue = self.metadata.labels.get(QUEUE)
        templates, in_volcano = [], gang_policy(self)
        for part in self.parts():
            pod = decode(part.template, PodManifest, where, part.field)
            if in_volcano:
                marked = replace(
                    pod.metadata, labels=Labels(pod.metadata.labels | {ROLE: part.name})
                )
                pod = PodManifest(marked, {"schedulerName": VOLCANO, **pod.spec})
            meta = replace(
                pod.metadata,
                namespace=self.namespace,
                labels=Labels(pod.metadata.labels | ({QUEUE: queue} if queue else {})),
                owner_references=(owner,),
                uid=self.metadata.child_uid,
                creation_timestamp=None,
            )
            templates.append(reader.read(PodManifest(meta, pod.spec), where, f"{part.field}."))
        return templates


def _pod_sets_by_rules(rules: FrameworkSpec, root: Cursor) -> Iterator[RawPodSet]:
    for rule in rules.pod_sets:
        paths = (rule.count,) if isinstance(rule.count, str) else rule.count
        starts = root.items(rule.each) if rule.each else [root]
        for start in starts:
            name = (start.at(rule.name).data or "main") if rule.each else rule.name
            if rule.each or root.at(rule.template).data is not None:
                yield start.pod_set(name, rule.template, math.prod(map(start.number, paths)))


def _job_pod_set(name: Any, job: Cursor, copies: int = 1) -> RawPodSet:
    """Return the one pod set of so many copies of a batch Job."""
    parallelism = job.number("spec.parallelism")
    completions = job.number("spec.completions", parallelism)
    size = min(parallelism, completions)
    total = copies * completions if size else 0
    return job.pod_set(name, "spec.template", copies * size, total)


def _leader_worker_pod_sets(root: Cursor) -> Iterator[RawPodSet]:
    group = root.at("spec.leaderWorkerTemplate")
    size = max(1, group.number("size"))
    if group.at("leaderTemplate").data:
        yield group.pod_set("leader", "leaderTemplate", 1)
        yield group.pod_set("worker", "workerTemplate", size - 1)
    else:
        yield group.pod_set("main", "workerTemplate", size)


def _app_wrapper_pod_sets(root: Cursor) -> Iterator[RawPodSet]:
    for component in root.items("spec.components"):
        inner = component.at("template")
        kind = str(inner.at("kind").data)
        if declared := component.items("podSets"):
            for entry in declared:
                yield component.pod_set("", str(entry.at("path").data), entry.number("replicas"))
        elif kind == "Pod":
            yield component.pod_set("", "template", 1)
        elif kind == "Job":
            yield _job_pod_set("", inner)
        elif kind in ("Deployment", "StatefulSet"):
            yield inner.pod_set("", "spec.template", inner.number("spec.replicas"))
        elif kind in ("JobSet", "PyTorchJob", "RayCluster", "RayJob"):
            yield from _pod_sets(kind, BY_KIND[kind].rules, inner, "")


def _pod_sets(
    kind: str, rules: FrameworkSpec | None, root: Cursor, name: str
) -> Iterator[RawPodSet]:
    """Yield a job's pod sets.

    Most kinds need only their rules, but some have counts that no path gives.
    """
    if rules is None:
        return
    is_built_in = rules == BY_KIND.get(kind, FrameworkJob).rules
    match kind if is_built_in else "":
        case "JobSet":
            for job in root.items("spec.replicatedJobs"):
                yield _job_pod_set(job.at("name").data, job.at("template"), job.number("replicas"))
        case "RayCluster":
            yield from ray.cluster_pod_sets(root.at("spec"))
        case "RayService":
            yield from ray.cluster_pod_sets(root.at("spec.rayClusterConfig"))
        case "SparkApplication":
            yield from spark.pod_sets(root.at("spec"), name)
        case "RayJob":
            yield from ray.job_pod_sets(root)
        case "LeaderWorkerSet":
            yield from _leader_worker_pod_sets(root)
        case "AppWrapper":
            yield from (
                part._replace(name=f"{name}-{i}")
                for i, part in enumerate(_app_wrapper_pod_sets(root))
            )
        case "Workload":
            for part, given in zip(
                _pod_sets_by_rules(rules, root), root.items("spec.podSets"), strict=True
            ):
                yield part._replace(least=given.number("minCount", 0) or None)
        case _:
            if rules.group == _KUBEFLOW and kind in BY_KIND:
                _check_roles(rules, root)
            yield from _pod_sets_by_rules(rules, root)


def _check_roles(rules: FrameworkSpec, root: Cursor) -> None:
    """Refuse an unknown replica type of a Kubeflow job, whose pods would silently be left out."""
    given = root.at(rules.pod_sets[0].template.rsplit(".", 2)[0])
    known = [rule.name for rule in rules.pod_sets]
    if not isinstance(given.data, dict):
        return
    for role in given.data:
        if role not in known:
            raise InputError(f"{given.field}: unknown role {role}; there are {', '.join(known)}")


@cache
def job_kind(
    group: str, kind: str, rules: FrameworkSpec | None = None, **traits: bool
) -> type[FrameworkJob]:
    """Return the class of a kind of job. `traits` sets class variables, such as `completes`."""
    fields = {"group": group, "rules": rules, **traits}
    return types.new_class(
        kind, (FrameworkJob,), {"frozen": True}, lambda body: body.update(fields)
    )


def _kubeflow(kind: str, field: str, *roles: str) -> type[FrameworkJob]:
    rules = tuple(
        PodSetRule(role, f"spec.{field}.{role}.template", f"spec.{field}.{role}.replicas")
        for role in roles
    )
    return job_kind(_KUBEFLOW, kind, FrameworkSpec(_KUBEFLOW, kind, rules, True))


def _built_in(group: str, kind: str, where: str, **traits: bool) -> type[FrameworkJob]:
    """Return a kind whose pod sets `_pod_sets` finds by code. Its one rule only serves errors."""
    rules = FrameworkSpec(group, kind, (PodSetRule("main", where),), group == "ray.io")
    return job_kind(group, kind, rules, **traits)


_POD_SETS = PodSetRule("name", "template", "count", each="spec.podSets")
# This is Kueue's own kind. A Workload whose job is not in the input is run as a job itself.
KueueWorkload = job_kind(KUEUE, "Workload", FrameworkSpec(KUEUE, "Workload", (_POD_SETS,)))
FRAMEWORK_KINDS = (
    _kubeflow("MPIJob", "mpiReplicaSpecs", "Launcher", "Worker"),
    _kubeflow("PyTorchJob", "pytorchReplicaSpecs", "Master", "Worker"),
    _kubeflow("PaddleJob", "paddleReplicaSpecs", "Master", "Worker"),
    _kubeflow("XGBoostJob", "xgbReplicaSpecs", "Master", "Worker"),
    _kubeflow("TFJob", "tfReplicaSpecs", "Chief", "Master", "PS", "Worker", "Evaluator"),
    _kubeflow("JAXJob", "jaxReplicaSpecs", "Worker"),
    _built_in("jobset.x-k8s.io", "JobSet", "spec.replicatedJobs", frees_early=True),
    _built_in("ray.io", "RayCluster", "spec.headGroupSpec", completes=False),
    _built_in("ray.io", "RayJob", "spec.rayClusterSpec"),
    _built_in("ray.io", "RayService", "spec.rayClusterConfig", completes=False, serves=True),
    _built_in("sparkoperator.k8s.io", "SparkApplication", "spec.driver"),
    _built_in("workload.codeflare.dev", "AppWrapper", "spec.components"),
    _built_in("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "spec", completes=False),
    KueueWorkload,
)
BY_KIND = {kind.__name__: kind for kind in FRAMEWORK_KINDS}
