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
    """Paths are dotted. They start at the object or, with `each`, at every item of that list."""

    name: Text  # with `each`, the path of the name
    template: Text
    count: str | tuple[str, ...] = ()  # multiplied; one that is absent is 1
    each: str = ""


class FrameworkSpec(StrictStruct, frozen=True):
    group: Text
    kind: Text
    pod_sets: Annotated[tuple[PodSetRule, ...], msgspec.Meta(min_length=1)]
    all_at_once: bool = False  # the run time starts only when all its pods run


class Framework(KubeObject, frozen=True, kw_only=True):
    """Teaches the simulator a kind of job."""

    group: ClassVar[str] = "schedsim.io"

    spec: FrameworkSpec


class Part(NamedTuple):
    """A pod set as it stands in a manifest."""

    name: str
    template: Any
    field: str
    size: int
    total: int = 0  # the pods that must succeed, if that is more
    least: int | None = None


class Place(NamedTuple):
    """A part of a manifest that knows its own path, for errors."""

    data: Any
    field: str = ""

    def at(self, path: str) -> Place:
        data = self.data
        for step in path.replace("[", ".").replace("]", "").split("."):
            if isinstance(data, list) and step.isdecimal():
                data = data[int(step)] if int(step) < len(data) else None
            else:
                data = data.get(step) if isinstance(data, dict) else None
        return Place(data, f"{self.field}.{path}".lstrip("."))

    def number(self, path: str, absent: int = 1) -> int:
        found = self.at(path)
        return absent if found.data is None else decode(found.data, Count, "", found.field)

    def items(self, path: str) -> list[Place]:
        found = decode(self.at(path).data or [], list[Any], "", self.at(path).field)
        return [self.at(f"{path}[{i}]") for i in range(len(found))]

    def part(self, name: Any, path: str, size: int, total: int = 0) -> Part:
        found = self.at(path)
        if not isinstance(found.data, dict):
            raise InputError(f"{found.field}: expected a pod template")
        return Part(str(name).lower(), found.data, found.field, size, total)


class FrameworkJob(KubeObject, frozen=True):
    """There is a subclass for each kind."""

    namespaced: ClassVar[bool] = True
    rules: ClassVar[FrameworkSpec | None] = None  # None: nobody has said where its pods are
    completes: ClassVar[bool] = True
    frees_early: ClassVar[bool] = False  # a pod that succeeds gives its quota back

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
    def top(self) -> Place:
        return Place({"spec": self.spec, "status": self.status})

    @property
    def groups(self) -> int:
        """How many jobs it stands for, each with all the pod sets."""
        return self.top.number("spec.replicas") if self.kind == "LeaderWorkerSet" else 1

    @property
    def all_at_once(self) -> bool:
        return bool(self.rules and self.rules.all_at_once)

    @property
    def suspended(self) -> bool:
        return any(self.top.at(p).data is True for p in ("spec.suspend", "spec.runPolicy.suspend"))

    @property
    def over(self) -> bool:
        ends = ("Succeeded", "Failed", "Completed", "Complete", "Finished")
        conditions = self.top.at("status.conditions").data
        said = [
            each.get("type")
            for each in (conditions if isinstance(conditions, list) else ())
            if isinstance(each, dict) and each.get("status") == "True"
        ]
        said += [self.status.get("jobDeploymentStatus"), self.status.get("phase")]
        return any(each in ends for each in said)

    def parts(self) -> list[Part]:
        found = list(_parts(self.kind, self.rules, self.top, self.name))
        if len({part.name for part in found}) < len(found):
            raise InputError("spec: two of its pod sets have the same name")
        if self.rules and not found and self.kind != "AppWrapper":
            raise InputError(f"{self.rules.pod_sets[0].template}: is missing, so it has no pods")
        return found

    def pod_templates(self, reader: TemplateReader, where: object = "") -> list[PodTemplate]:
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


def _by_rules(rules: FrameworkSpec, top: Place) -> Iterator[Part]:
    for rule in rules.pod_sets:
        paths = (rule.count,) if isinstance(rule.count, str) else rule.count
        for place in top.items(rule.each) if rule.each else [top]:
            name = (place.at(rule.name).data or "main") if rule.each else rule.name
            if rule.each or top.at(rule.template).data is not None:
                yield place.part(name, rule.template, math.prod(map(place.number, paths)))


def _job(name: Any, job: Place, copies: int = 1) -> Part:
    parallelism = job.number("spec.parallelism")
    completions = job.number("spec.completions", parallelism)
    size = min(parallelism, completions)
    return job.part(name, "spec.template", copies * size, copies * completions * bool(size))


def _ray(cluster: Place) -> Iterator[Part]:
    yield cluster.part("head", "headGroupSpec.template", 1)
    for group in cluster.items("workerGroupSpecs"):
        size = group.number("replicas", 0) * max(1, group.number("numOfHosts"))
        yield group.part(group.at("groupName").data, "template", size)


_SUBMITTER = {"name": "submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}


def _ray_job(top: Place) -> Iterator[Part]:
    mode, parts = top.at("spec.submissionMode").data or "K8sJobMode", []
    if not top.at("spec.clusterSelector").data:  # or else it uses a cluster that is there
        parts = list(_ray(top.at("spec.rayClusterSpec")))
    if mode == "SidecarMode" and parts:
        head = Place(parts[0].template, parts[0].field)
        containers = [*(each.data for each in head.items("spec.containers")), _SUBMITTER]
        spec = decode(head.at("spec").data, dict[str, Any], "", f"{head.field}.spec")
        parts[0] = parts[0]._replace(
            template=head.data | {"spec": spec | {"containers": containers}}
        )
    yield from parts
    if mode == "K8sJobMode" and top.at("spec.submitterPodTemplate").data:
        yield top.part("submitter", "spec.submitterPodTemplate", 1)
    elif mode == "K8sJobMode":
        yield Part("submitter", {"spec": {"containers": [_SUBMITTER]}}, "spec", 1)


def _leader_and_workers(top: Place) -> Iterator[Part]:
    group = top.at("spec.leaderWorkerTemplate")
    size = max(1, group.number("size"))
    if group.at("leaderTemplate").data:
        yield group.part("leader", "leaderTemplate", 1)
        yield group.part("worker", "workerTemplate", size - 1)
    else:
        yield group.part("main", "workerTemplate", size)


def _wrapped(top: Place) -> Iterator[Part]:
    for component in top.items("spec.components"):
        inner = component.at("template")
        kind = str(inner.at("kind").data)
        if declared := component.items("podSets"):
            for each in declared:
                yield component.part("", str(each.at("path").data), each.number("replicas"))
        elif kind == "Pod":
            yield component.part("", "template", 1)
        elif kind == "Job":
            yield _job("", inner)
        elif kind in ("Deployment", "StatefulSet"):
            yield inner.part("", "spec.template", inner.number("spec.replicas"))
        elif kind in ("JobSet", "PyTorchJob", "RayCluster", "RayJob"):
            yield from _parts(kind, BY_KIND[kind].rules, inner, "")


def _parts(kind: str, rules: FrameworkSpec | None, top: Place, name: str) -> Iterator[Part]:
    """Most kinds need only their rules. The rest have counts that no path gives."""
    if rules is None:
        return
    match kind if rules.group == BY_KIND.get(kind, FrameworkJob).group else "":
        case "JobSet":
            for each in top.items("spec.replicatedJobs"):
                yield _job(each.at("name").data, each.at("template"), each.number("replicas"))
        case "RayCluster":
            yield from _ray(top.at("spec"))
        case "RayJob":
            yield from _ray_job(top)
        case "LeaderWorkerSet":
            yield from _leader_and_workers(top)
        case "AppWrapper":
            yield from (part._replace(name=f"{name}-{i}") for i, part in enumerate(_wrapped(top)))
        case "Workload":
            for part, given in zip(_by_rules(rules, top), top.items("spec.podSets"), strict=True):
                yield part._replace(least=given.number("minCount", 0) or None)
        case _:
            if rules.group == _KUBEFLOW and kind in BY_KIND:
                _check_roles(rules, top)
            yield from _by_rules(rules, top)


def _check_roles(rules: FrameworkSpec, top: Place) -> None:
    """The pods of a misspelt role would be left out."""
    given = top.at(rules.pod_sets[0].template.rsplit(".", 2)[0])
    known = [rule.name for rule in rules.pod_sets]
    for role in given.data if isinstance(given.data, dict) else ():
        if role not in known:
            raise InputError(f"{given.field}: unknown role {role}; there are {', '.join(known)}")


@cache
def job_kind(
    group: str, kind: str, rules: FrameworkSpec | None = None, **traits: bool
) -> type[FrameworkJob]:
    fields = {"group": group, "rules": rules, **traits}
    return types.new_class(kind, (FrameworkJob,), {"frozen": True}, lambda own: own.update(fields))


def _kubeflow(kind: str, field: str, *roles: str) -> type[FrameworkJob]:
    rules = tuple(
        PodSetRule(role, f"spec.{field}.{role}.template", f"spec.{field}.{role}.replicas")
        for role in roles
    )
    return job_kind(_KUBEFLOW, kind, FrameworkSpec(_KUBEFLOW, kind, rules, True))


def _own(group: str, kind: str, where: str, **traits: bool) -> type[FrameworkJob]:
    rules = FrameworkSpec(group, kind, (PodSetRule("main", where),), group == "ray.io")
    return job_kind(group, kind, rules, **traits)


_POD_SETS = PodSetRule("name", "template", "count", each="spec.podSets")
# Kueue's own kind. One that stands for no other job here is a job itself.
KueueWorkload = job_kind(KUEUE, "Workload", FrameworkSpec(KUEUE, "Workload", (_POD_SETS,)))
FRAMEWORK_KINDS = (
    _kubeflow("MPIJob", "mpiReplicaSpecs", "Launcher", "Worker"),
    _kubeflow("PyTorchJob", "pytorchReplicaSpecs", "Master", "Worker"),
    _kubeflow("PaddleJob", "paddleReplicaSpecs", "Master", "Worker"),
    _kubeflow("XGBoostJob", "xgbReplicaSpecs", "Master", "Worker"),
    _kubeflow("TFJob", "tfReplicaSpecs", "Chief", "Master", "PS", "Worker", "Evaluator"),
    _kubeflow("JAXJob", "jaxReplicaSpecs", "Worker"),
    _own("jobset.x-k8s.io", "JobSet", "spec.replicatedJobs", frees_early=True),
    _own("ray.io", "RayCluster", "spec.headGroupSpec", completes=False),
    _own("ray.io", "RayJob", "spec.rayClusterSpec"),
    _own("workload.codeflare.dev", "AppWrapper", "spec.components"),
    _own("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "spec", completes=False),
    KueueWorkload,
)
BY_KIND = {kind.__name__: kind for kind in FRAMEWORK_KINDS}


def frameworks_in(documents: list[Document]) -> list[Framework]:
    return [
        Framework.read(each)
        for each in documents
        if each.data.get("kind") == "Framework" and each.group == Framework.group
    ]


def custom_kind(document: Document, taught: list[Framework]) -> type[FrameworkJob] | None:
    """For a kind that is not built in: it was taught, or the object names a queue."""
    group, kind = document.group, document.kind
    for each in reversed(taught):
        if (each.spec.group, each.spec.kind) == (group, kind):
            return job_kind(group, kind, each.spec)
    labels = Place(document.data).at("metadata.labels").data
    queued = "." in group and kind and isinstance(labels, dict) and QUEUE in labels
    return job_kind(group, kind) if queued else None
