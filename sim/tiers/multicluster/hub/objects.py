"""The hub's objects, and the copies that are made of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from sim.engine.api.kinds import kind_of
from sim.engine.api.store import Store
from sim.objects.decoding import NO_LABELS, Document, Labels
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.objects.kinds.workloads import CronJob, DaemonSet, Job, Workload, pod_template
from sim.objects.meta import ALL_AT_ONCE, QUEUE, KubeObject
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import job_warnings
from sim.objects.values.duration import NEVER, SECOND

# These kinds are not decoded, but are known to be namespaced, so their namespace has a default.
_NAMESPACED = frozenset(
    "ConfigMap Endpoints Ingress NetworkPolicy Pod "  # noqa: SIM905
    "Role RoleBinding Secret ServiceAccount".split()
)
_GROUP_NAME = "scheduling.k8s.io/group-name"


class Key(NamedTuple):
    """A key identifies an object on the hub."""

    group: str
    kind: str
    namespace: str  # This is empty for a cluster-scoped object.
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self[1:]))

    @classmethod
    def of(cls, document: Document) -> Key:
        """Return a manifest's key, with the namespace that the API server would give it."""
        meta, kind = document.data.get("metadata"), kind_of(document)
        meta = meta if isinstance(meta, dict) else {}
        namespace = str(meta.get("namespace") or "")
        namespaced = kind.namespaced if kind else document.kind in _NAMESPACED
        if namespaced:
            namespace = namespace or "default"
        elif kind:
            namespace = ""
        group = kind.group if kind else document.group
        return cls(group, document.kind, namespace, str(meta.get("name") or ""))


def makes_pods(kind: type[KubeObject]) -> bool:
    """Return whether objects of this kind have pod templates."""
    return issubclass(kind, Workload) or kind.pod_templates is not KubeObject.pod_templates


@dataclass(eq=False)
class HubObject:
    """This is one version of an object on the hub, both as its manifest and decoded."""

    key: Key
    data: dict[str, Any]
    source: str
    typed: Any  # This is the decoded object, of any kind, or None if its kind is not decoded.
    submitted: int
    _store: Store

    @property
    def api_version(self) -> str:
        return str(self.data.get("apiVersion", ""))

    @property
    def owned(self) -> bool:
        """This is true if another object controls this one."""
        return bool(self.typed and self.typed.metadata.controller)

    @cached_property
    def labels(self) -> Labels:
        if self.typed:
            return Labels(self.typed.metadata.labels)
        given = self.data["metadata"].get("labels")
        if not isinstance(given, dict):
            return NO_LABELS
        return Labels({str(key): str(value) for key, value in given.items()})

    @cached_property
    def shapes(self) -> list[tuple[Shape, int]]:
        """These are the shapes of the object's pods, each with how many run at once.

        The list is empty if the object makes no pods, or is a job that has finished.
        """
        typed, store = self.typed, self._store
        ended = typed.status.finished if isinstance(typed, Job) else getattr(typed, "over", False)
        if ended:
            return []  # A copy has no status, so it would run again.
        if isinstance(typed, Workload):
            templates, counts = [pod_template(typed, store.templates)], [_pods_at_once(typed)]
        elif typed and (templates := typed.pod_templates(store.templates)):
            if isinstance(typed, FrameworkJob):
                counts = [part.size * typed.groups for part in typed.parts()]
            elif isinstance(typed, OperatorWorkload):
                counts = [_pods_at_once(each) for each in typed.workloads()]
            else:  # It is a Volcano Job.
                counts = [task.replicas for task in typed.spec.tasks]
        else:
            return []
        return [(store.admission.admit(t), n) for t, n in zip(templates, counts, strict=True)]

    @cached_property
    def replicas(self) -> int:
        """This is the number of its pods that run at once."""
        return sum(count for _, count in self.shapes)

    @cached_property
    def completions(self) -> int | None:
        """This is how many of its pods must finish, or None if it does not run to an end."""
        if isinstance(self.typed, FrameworkJob) and self.typed.completes:
            return sum(max(part.size, part.total) for part in self.typed.parts())
        if self.key.kind != "Job" or not self.typed:
            return None
        given = self.typed.spec.completions if isinstance(self.typed, Job) else None
        return self.replicas if given is None else int(given)

    @property
    def run_time(self) -> int:
        """This is the run time of a job's slowest pod. Pods without one end with the others."""
        of_job = run_time_of(self.typed.metadata.annotations, self.source)
        times = {shape.template.run_time_or(of_job) for shape, _ in self.shapes}
        return max(times - {NEVER}, default=NEVER)

    @property
    def all_at_once(self) -> bool:
        """This is true for a Job whose run time starts only when all its pods run."""
        annotations = self.typed.metadata.annotations if isinstance(self.typed, Job) else NO_LABELS
        return annotations.get(ALL_AT_ONCE, "").lower() == "true"

    @property
    def time_limit(self) -> int:
        """This is a Job's `activeDeadlineSeconds` as a duration, or NEVER."""
        seconds = self.typed.spec.active_deadline_seconds if isinstance(self.typed, Job) else None
        return NEVER if seconds is None else seconds * SECOND

    @property
    def suspended(self) -> bool:
        """This is true for a suspended job, unless it is queued in Kueue, which resumes it."""
        typed = self.typed
        asked = typed.spec.suspend if isinstance(typed, Job) else getattr(typed, "suspended", False)
        return bool(asked) and QUEUE not in self.labels

    def unmodelled(self) -> list[str]:
        """Return the warnings about ignored fields that a member's controller would give."""
        return job_warnings(self.typed) if isinstance(self.typed, Job | FrameworkJob) else []

    def duration(self, replicas: int, completions: int | None) -> int:
        """Return how long a copy of this size runs if none of its pods has to wait."""
        if completions is None or not replicas:
            return NEVER
        return min(NEVER, self.run_time * -(-completions // replicas))

    def dependencies(self) -> Iterator[tuple[str, str]]:
        """Yield the kind and name of each claim or group that the object's pods name."""
        for shape, _ in self.shapes:
            for volume in shape.spec.volumes:
                if volume.persistent_volume_claim:
                    yield "PersistentVolumeClaim", volume.persistent_volume_claim.claim_name
            for claim in shape.spec.resource_claims:
                if claim.resource_claim_name:
                    yield "ResourceClaim", claim.resource_claim_name
            if group := shape.template.annotations.get(_GROUP_NAME):
                yield "PodGroup", group

    @property
    def divisible(self) -> bool:
        """This is true if a copy can be given fewer replicas than the original has."""
        return isinstance(self.typed, Workload) and not isinstance(self.typed, CronJob | DaemonSet)

    def copy(self, replicas: int | None = None, completions: int | None = None) -> Document:
        """Return the manifest for a member, at this size and without status, owners or dates."""
        meta = self.data["metadata"]
        kept = {name: meta[name] for name in ("namespace", "labels", "annotations") if name in meta}
        data = {name: part for name, part in self.data.items() if name != "status"}
        data["metadata"] = kept | {"name": self.key.name}
        if replicas is not None and replicas != self.replicas and self.divisible:
            sizes: dict[str, Any] = {"replicas": replicas}
            if isinstance(self.typed, Job):
                sizes = {"parallelism": replicas}
                if self.typed.spec.completions is not None:
                    sizes["completions"] = completions
            data["spec"] = data["spec"] | sizes
        return Document(data, self.source)


def _pods_at_once(workload: Any) -> int:
    if isinstance(workload, CronJob | DaemonSet):
        return 0
    spec = workload.spec
    if not isinstance(workload, Job):
        return int(spec.replicas)
    parallelism = 1 if spec.parallelism is None else spec.parallelism
    return parallelism if spec.completions is None else min(parallelism, spec.completions)
