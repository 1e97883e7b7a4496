"""Volcano's kinds: PodGroup, Queue and Job."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct
from sim.objects.kinds.workloads import check_replicas
from sim.objects.meta import Count, Find, Int32, KubeObject, OwnerReference
from sim.objects.pods.podspec import VOLCANO, PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader, run_time_of
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.tiers.volcano.topology.kinds import NetworkTopology, SubGroupPolicy

DEFAULT_QUEUE = "default"
GROUP_NAME = "scheduling.k8s.io/group-name"
ROLE = "volcano.sh/task-spec"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
_SCHEDULING, _BATCH = "scheduling.volcano.sh", "batch.volcano.sh"


class Guarantee(LenientStruct, frozen=True):
    resource: ResourceList = NO_RESOURCES


class QueueSpec(LenientStruct, frozen=True):
    weight: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 1
    capability: ResourceList = NO_RESOURCES
    guarantee: Guarantee = Guarantee()
    priority: Int32 = 0
    reclaimable: bool = True


class QueueStatus(LenientStruct, frozen=True):
    state: str = "Open"


class Queue(KubeObject, frozen=True):
    """A share of the cluster, to which PodGroups are submitted."""

    group: ClassVar[str] = _SCHEDULING
    warn_unknown_fields: ClassVar[bool] = True

    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()

    @property
    def open(self) -> bool:
        return self.status.state in ("", "Open")


class PodGroupSpec(LenientStruct, frozen=True):
    min_member: Count = 1
    min_task_member: dict[str, Count] = {}  # noqa: RUF012 - msgspec copies it
    min_resources: ResourceList | None = None
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class PodGroupStatus(LenientStruct, frozen=True):
    phase: str = ""


class PodGroup(KubeObject, frozen=True):
    """A set of pods of which at least `minMember` must be placed together."""

    group: ClassVar[str] = _SCHEDULING
    warn_unknown_fields: ClassVar[bool] = True
    namespaced: ClassVar[bool] = True

    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()

    def check(self, find: Find) -> None:
        _check_queue(self, self.spec.queue, find)


class Task(LenientStruct, frozen=True):
    template: PodManifest
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    policies: tuple[Any, ...] = ()
    depends_on: Any = None
    partition_policy: Any = None

    def __post_init__(self) -> None:
        if self.minimum > self.replicas:
            raise ValueError("minAvailable: is more than the task's replicas")

    @property
    def minimum(self) -> int:
        return self.replicas if self.min_available is None else self.min_available


class JobSpec(LenientStruct, frozen=True):
    tasks: Annotated[tuple[Task, ...], msgspec.Meta(min_length=1)]
    min_available: Count = 0  # 0 stands for unset.
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    scheduler_name: str = VOLCANO
    policies: tuple[Any, ...] = ()
    min_success: Count | None = None
    network_topology: NetworkTopology | None = None

    def __post_init__(self) -> None:
        replicas = sum(task.replicas for task in self.tasks)
        check_replicas("tasks", replicas)
        if self.min_available > replicas:
            raise ValueError(
                f"minAvailable: {self.min_available} is more than the tasks' {replicas} replicas"
            )
        if len(self.roles) < len(self.tasks):
            raise ValueError("tasks: a name is there twice")

    @property
    def minimum(self) -> int:
        return self.min_available or sum(task.minimum for task in self.tasks)

    @property
    def roles(self) -> dict[str, Task]:
        return {task.name or f"default{i}": task for i, task in enumerate(self.tasks)}


class JobState(LenientStruct, frozen=True):
    phase: str = ""


class JobStatus(LenientStruct, frozen=True):
    state: JobState = JobState()
    succeeded: Count = 0


class Job(KubeObject, frozen=True):
    """A Job of `batch.volcano.sh`, whose tasks each have a template and replicas."""

    group: ClassVar[str] = _BATCH
    warn_unknown_fields: ClassVar[bool] = True
    namespaced: ClassVar[bool] = True

    spec: JobSpec
    status: JobStatus = JobStatus()

    @property
    def group_name(self) -> str:
        """The name of the Job's PodGroup."""
        return f"{self.name}-{self.metadata.uid}" if self.metadata.uid else self.name

    @property
    def over(self) -> bool:
        return self.status.state.phase in ("Completed", "Failed", "Terminated", "Aborted")

    def check(self, find: Find) -> None:
        _check_queue(self, self.spec.queue, find)

    def pod_templates(self, reader: TemplateReader, where: object = "") -> list[PodTemplate]:
        """Return each task's template, with what the Job controller adds to it."""
        where = where or f"Job {self.key}"
        run_time_of(self.metadata.annotations, where)
        return [
            reader.read(self._manifest(role, task), where, f"spec.tasks[{i}].template.")
            for i, (role, task) in enumerate(self.spec.roles.items())
        ]

    def _manifest(self, role: str, task: Task) -> PodManifest:
        template_meta, spec = task.template.metadata, dict(task.template.spec)
        spec.setdefault("schedulerName", self.spec.scheduler_name)
        if self.spec.priority_class_name:
            spec.setdefault("priorityClassName", self.spec.priority_class_name)
        labels = {"volcano.sh/job-name": self.name, "volcano.sh/queue-name": self.spec.queue}
        inherited = {
            key: value
            for key, value in (self.metadata.labels | self.metadata.annotations).items()
            if key == "volcano.sh/preemptable"
        } or NO_LABELS
        meta = msgspec.structs.replace(
            template_meta,
            namespace=self.namespace,
            labels=Labels(template_meta.labels | labels | {ROLE: role}),
            annotations=Labels(
                inherited | template_meta.annotations | {GROUP_NAME: self.group_name}
            ),
            owner_references=(OwnerReference("Job", self.name, f"{_BATCH}/v1alpha1", True),),
            uid="dumped" if self.metadata.dumped else "",
            creation_timestamp=None,
        )
        return PodManifest(meta, spec)


def _check_queue(referrer: KubeObject, name: str, find: Find) -> None:
    """Raise ValueError if the queue is missing or closed, unless the object is from a dump."""
    if referrer.metadata.dumped:
        return
    queue = find(Queue, name or DEFAULT_QUEUE)
    if queue is None and name not in ("", DEFAULT_QUEUE):
        raise ValueError(f"spec.queue: there is no Queue {name}; add it to the input")
    if queue and not queue.open:
        raise ValueError(f"spec.queue: the Queue {queue.name} is not open")
