"""The kinds whose pods are made by an operator, and where each keeps its pod templates."""

from __future__ import annotations

import math
import types
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from sim.objects.decoding import Document, Labels, StrictStruct, decode
from sim.objects.errors import InputError
from sim.objects.kinds.workloads import MAX_REPLICAS
from sim.objects.meta import QUEUE, Count, KubeObject, OwnerReference
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader, run_time_of

KUEUE, _KUBEFLOW = "kueue.x-k8s.io", "kubeflow.org"
POD_GROUP_NAME, MIN_PARALLELISM = f"{KUEUE}/pod-group-name", f"{KUEUE}/job-min-parallelism"
Text = Annotated[str, msgspec.Meta(min_length=1)]


class PodSetRule(StrictStruct, frozen=True):
    """Where a kind keeps one of its pod sets.

    Paths are dotted. They start at the object or, with `each`, at every item of that list.
    """

    name: Text  # With `each`, this is the path of the name.
    template: Text
    # The values at these paths are multiplied. One that is absent is 1.
    count: str | tuple[str, ...] = ()
    each: str = ""


class FrameworkSpec(StrictStruct, frozen=True):
    """The description of a kind of job: its name, and where its pod sets are."""

    group: Text
    kind: Text
    pod_sets: Annotated[tuple[PodSetRule, ...], msgspec.Meta(min_length=1)]
    all_at_once: bool = False  # If this is set, the run time starts only when all pods run.


class Framework(KubeObject, frozen=True, kw_only=True):
    """The simulator's own object by which a user describes a custom kind of job."""

    group: ClassVar[str] = "schedsim.io"

    spec: FrameworkSpec


class RawPodSet(NamedTuple):
    """A pod set as it stands in a manifest, with its template not yet decoded."""

    name: str
    template: Any
    field: str
    size: int
    total: int = 0  # This many pods must succeed, if that is more than `size`.
    least: int | None = None


class Cursor(NamedTuple):
    """A part of a raw manifest together with its path, which errors name."""

    data: Any
    field: str = ""

    def at(self, path: str) -> Cursor:
        """Follow a path such as `spec.items[0].name`. The data is None if it leads nowhere."""
        data = self.data
        for step in path.replace("[", ".").replace("]", "").split("."):
            if isinstance(data, list) and step.isdecimal():
                data = data[int(step)] if int(step) < len(data) else None
            else:
                data = data.get(step) if isinstance(data, dict) else None
        return Cursor(data, f"{self.field}.{path}".lstrip("."))

    def number(self, path: str, absent: int = 1) -> int:
        """Read the count at a path, or return `absent` if there is none."""
        child = self.at(path)
        return absent if child.data is None else decode(child.data, Count, "", child.field)

    def items(self, path: str) -> list[Cursor]:
        """Return a cursor for each item of the list at a path."""
        values = decode(self.at(path).data or [], list[Any], "", self.at(path).field)
        return [self.at(f"{path}[{i}]") for i in range(len(values))]

    def pod_set(self, name: Any, path: str, size: int, total: int = 0) -> RawPodSet:
        """Return the pod set whose template is at a path."""
        template = self.at(path)
        if not isinstance(template.data, dict):
            raise InputError(f"{template.field}: expected a pod template")
        return RawPodSet(str(name).lower(), template.data, template.field, size, total)


class FrameworkJob(KubeObject, frozen=True):
    """A job that an operator runs, with its spec left raw.

    `job_kind` makes a subclass for each kind.
    """

    namespaced: ClassVar[bool] = True
    # This is None if nothing says where the kind keeps its pod templates.
    rules: ClassVar[FrameworkSpec | None] = None
    completes: ClassVar[bool] = True
    frees_early: ClassVar[bool] = False  # If this is set, a pod that succeeds gives its quota back.

    api_version: str = ""
    spec: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it
    status: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def read(cls, document: Document) -> Self:
        job = super().read(document)
        try:
            pods = sum(max(part.size, part.total) for part in job.parts()) * job.groups
        except InputError as error:
            raise InputError(f"{document}: {error}") from None
        if pods > MAX_REPLICAS:
            raise InputError(f"{document}: spec: more than the limit of {MAX_REPLICAS:,} pods")
        run_time_of(job.metadata.annotations, document)
        return job

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def root(self) -> Cursor:
        """A cursor at the top of the object, from which its spec and status can be reached."""
        return Cursor({"spec": self.spec, "status": self.status})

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
    def over(self) -> bool:
        """Whether the object's status says that the job has succeeded or failed."""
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
        templates = []
        for part in self.parts():
            pod = decode(part.template, PodManifest, where, part.field)
            meta = replace(
                pod.metadata,
                namespace=self.namespace,
                labels=Labels(pod.metadata.labels | ({QUEUE: queue} if queue else {})),
                owner_references=(owner,),
                uid="dumped" if self.metadata.dumped else "",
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


def _ray_cluster_pod_sets(cluster: Cursor) -> Iterator[RawPodSet]:
    yield cluster.pod_set("head", "headGroupSpec.template", 1)
    for group in cluster.items("workerGroupSpecs"):
        size = group.number("replicas", 0) * max(1, group.number("numOfHosts"))
        yield group.pod_set(group.at("groupName").data, "template", size)


_SUBMITTER = {"name": "submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}


def _ray_job_pod_sets(root: Cursor) -> Iterator[RawPodSet]:
    mode, parts = root.at("spec.submissionMode").data or "K8sJobMode", []
    if not root.at("spec.clusterSelector").data:  # With a selector, it uses an existing cluster.
        parts = list(_ray_cluster_pod_sets(root.at("spec.rayClusterSpec")))
    if mode == "SidecarMode" and parts:
        head = Cursor(parts[0].template, parts[0].field)
        containers = [*(each.data for each in head.items("spec.containers")), _SUBMITTER]
        spec = decode(head.at("spec").data, dict[str, Any], "", f"{head.field}.spec")
        parts[0] = parts[0]._replace(
            template=head.data | {"spec": spec | {"containers": containers}}
        )
    yield from parts
    if mode == "K8sJobMode" and root.at("spec.submitterPodTemplate").data:
        yield root.pod_set("submitter", "spec.submitterPodTemplate", 1)
    elif mode == "K8sJobMode":
        yield RawPodSet("submitter", {"spec": {"containers": [_SUBMITTER]}}, "spec", 1)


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
    is_built_in = rules.group == BY_KIND.get(kind, FrameworkJob).group
    match kind if is_built_in else "":
        case "JobSet":
            for job in root.items("spec.replicatedJobs"):
                yield _job_pod_set(job.at("name").data, job.at("template"), job.number("replicas"))
        case "RayCluster":
            yield from _ray_cluster_pod_sets(root.at("spec"))
        case "RayJob":
            yield from _ray_job_pod_sets(root)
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
    _built_in("workload.codeflare.dev", "AppWrapper", "spec.components"),
    _built_in("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "spec", completes=False),
    KueueWorkload,
)
BY_KIND = {kind.__name__: kind for kind in FRAMEWORK_KINDS}


def frameworks_in(documents: list[Document]) -> list[Framework]:
    """Decode the Framework objects among the documents."""
    return [
        Framework.read(document)
        for document in documents
        if document.data.get("kind") == "Framework" and document.group == Framework.group
    ]


def custom_kind(document: Document, frameworks: list[Framework]) -> type[FrameworkJob] | None:
    """Return the class of a kind that is not built in, or None if the document is not a job.

    It is a job if a Framework describes its kind, or if it names a queue.
    """
    group, kind = document.group, document.kind
    for framework in reversed(frameworks):
        if (framework.spec.group, framework.spec.kind) == (group, kind):
            return job_kind(group, kind, framework.spec)
    labels = Cursor(document.data).at("metadata.labels").data
    queued = "." in group and kind and isinstance(labels, dict) and QUEUE in labels
    return job_kind(group, kind) if queued else None
