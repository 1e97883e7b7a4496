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
from sim.objects.kinds.workloads import CronJob, DaemonSet, Job, Workload, pod_template
from sim.objects.meta import QUEUE, KubeObject
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import run_time_of
from sim.objects.validation.unmodelled import job_warnings
from sim.objects.values.duration import NEVER, SECOND

# Of the kinds that are not decoded, those whose namespace is `default` if they name none.
_NAMESPACED = frozenset(
    "ConfigMap Endpoints HorizontalPodAutoscaler Ingress NetworkPolicy Pod ResourceQuota "  # noqa: SIM905
    "Role RoleBinding Secret ServiceAccount".split()
)
_GROUP_NAME = "scheduling.k8s.io/group-name"


class Key(NamedTuple):
    group: str
    kind: str
    namespace: str  # empty for a cluster-scoped object
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self[1:]))

    @classmethod
    def of(cls, document: Document) -> Key:
        meta, kind = document.data.get("metadata"), kind_of(document)
        meta = meta if isinstance(meta, dict) else {}
        namespace = str(meta.get("namespace") or "")
        if kind.namespaced if kind else document.kind in _NAMESPACED:
            namespace = namespace or "default"
        elif kind:
            namespace = ""
        group = kind.group if kind else document.group
        return cls(group, document.kind, namespace, str(meta.get("name") or ""))


def makes_pods(kind: type[KubeObject]) -> bool:
    return issubclass(kind, Workload) or kind.pod_templates is not KubeObject.pod_templates


@dataclass(eq=False)
class HubObject:
    key: Key
    data: dict[str, Any]
    source: str
    typed: Any  # None for a kind that is not decoded
    submitted: int
    _store: Store

    @property
    def api_version(self) -> str:
        return str(self.data.get("apiVersion", ""))

    @property
    def owned(self) -> bool:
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
        """Each kind of pod that it makes, and how many of them run at once."""
        typed, store = self.typed, self._store
        if typed.status.finished if isinstance(typed, Job) else getattr(typed, "over", False):
            return []  # a copy has no status, and would run again
        if isinstance(typed, Workload):
            templates, counts = [pod_template(typed, store.templates)], [_running(typed)]
        elif typed and (templates := typed.pod_templates(store.templates)):
            framework = isinstance(typed, FrameworkJob)
            counts = (
                [part.size * typed.groups for part in typed.parts()]
                if framework
                else [task.replicas for task in typed.spec.tasks]
            )
        else:
            return []
        return [(store.admission.admit(t), n) for t, n in zip(templates, counts, strict=True)]

    @cached_property
    def replicas(self) -> int:
        return sum(count for _, count in self.shapes)

    @cached_property
    def completions(self) -> int | None:
        """How many of its pods must finish; None if it does not run to an end."""
        if isinstance(self.typed, FrameworkJob) and self.typed.completes:
            return sum(max(part.size, part.total) for part in self.typed.parts())
        if self.key.kind != "Job" or not self.typed:
            return None
        given = self.typed.spec.completions if isinstance(self.typed, Job) else None
        return self.replicas if given is None else int(given)

    @property
    def run_time(self) -> int:
        """Of a job's slowest pod. Those that have none end with the others."""
        own = run_time_of(self.typed.metadata.annotations, self.source)
        times = {shape.template.run_time_or(own) for shape, _ in self.shapes}
        return max(times - {NEVER}, default=NEVER)

    @property
    def time_limit(self) -> int:
        seconds = self.typed.spec.active_deadline_seconds if isinstance(self.typed, Job) else None
        return NEVER if seconds is None else seconds * SECOND

    @property
    def suspended(self) -> bool:
        """By its owner: Kueue lifts the suspension of a job that it queues."""
        typed = self.typed
        asked = typed.spec.suspend if isinstance(typed, Job) else getattr(typed, "suspended", False)
        return bool(asked) and QUEUE not in self.labels

    def unread(self) -> list[str]:
        """The warnings that a member's controller would give."""
        return job_warnings(self.typed) if isinstance(self.typed, Job | FrameworkJob) else []

    def duration(self, replicas: int, completions: int | None) -> int:
        """How long a copy runs where nothing waits."""
        if completions is None or not replicas:
            return NEVER
        return min(NEVER, self.run_time * -(-completions // replicas))

    def needs(self) -> Iterator[tuple[str, str]]:
        """The kind and name of each claim or group that its pods name."""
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
        return isinstance(self.typed, Workload) and not isinstance(self.typed, CronJob | DaemonSet)

    def copy(self, replicas: int | None = None, completions: int | None = None) -> Document:
        """As it is sent to a member: without its status, owners and dates."""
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


def _running(workload: Any) -> int:
    if isinstance(workload, CronJob | DaemonSet):
        return 0
    spec = workload.spec
    if not isinstance(workload, Job):
        return int(spec.replicas)
    parallelism = 1 if spec.parallelism is None else spec.parallelism
    return parallelism if spec.completions is None else min(parallelism, spec.completions)
