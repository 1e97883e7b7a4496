"""The Job of `batch.volcano.sh`."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, ClassVar, Literal

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct
from sim.objects.kinds.operators.gangs import ROLE
from sim.objects.kinds.workloads import check_replicas
from sim.objects.meta import Count, Find, Int32, KubeObject, OwnerReference
from sim.objects.pods.podspec import VOLCANO, PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader, run_time_of
from sim.objects.values.duration import Duration
from sim.tiers.volcano.kinds import DEFAULT_QUEUE, GROUP_NAME, check_queue
from sim.tiers.volcano.topology.kinds import NetworkTopology

_BATCH = "batch.volcano.sh"
Event = Literal[
    "*", "PodFailed", "PodEvicted", "PodPending", "Unknown", "TaskCompleted", "TaskFailed",
    "JobUpdated",
]  # fmt: skip
Action = Literal[
    "AbortJob", "RestartJob", "RestartTask", "RestartPod", "RestartPartition", "TerminateJob",
    "CompleteJob", "ResumeJob",
]  # fmt: skip


class LifecyclePolicy(LenientStruct, frozen=True):
    """What the controller does on an event. No container fails here, so no exit code matches."""

    action: Action
    event: Event | None = None
    events: tuple[Event, ...] = ()
    exit_code: Int32 | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        if bool(self.event or self.events) == (self.exit_code is not None):
            raise ValueError("give either an event or an exitCode")

    def matches(self, event: Event) -> bool:
        named = not {event, "*"}.isdisjoint((self.event, *self.events))
        return named and (event != "PodPending" or self.timeout is not None)


class DependsOn(LenientStruct, frozen=True):
    name: tuple[str, ...] = ()
    iteration: Literal["any", "all"] = "all"


class PartitionPolicy(LenientStruct, frozen=True):
    total_partitions: Annotated[int, msgspec.Meta(ge=1)]
    partition_size: Annotated[int, msgspec.Meta(ge=1)]
    min_partitions: Count = 0
    network_topology: NetworkTopology | None = None


class Task(LenientStruct, frozen=True):
    template: PodManifest
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    policies: tuple[LifecyclePolicy, ...] = ()
    depends_on: DependsOn = DependsOn()
    partition_policy: PartitionPolicy | None = None
    max_retry: Int32 = 3  # It counts the restarts of containers, and none restarts here.

    def __post_init__(self) -> None:
        parts = self.partition_policy
        if parts and parts.total_partitions * parts.partition_size != self.replicas:
            raise ValueError("partitionPolicy: totalPartitions times partitionSize is not replicas")
        if self.minimum > self.replicas:
            raise ValueError("minAvailable: is more than the task's replicas")

    @property
    def minimum(self) -> int:
        if self.min_available is not None:
            return self.min_available
        parts = self.partition_policy
        return (parts.min_partitions * parts.partition_size if parts else 0) or self.replicas

    def partition_of(self, index: int) -> int:
        return index // self.partition_policy.partition_size if self.partition_policy else 0


class JobSpec(LenientStruct, frozen=True):
    tasks: Annotated[tuple[Task, ...], msgspec.Meta(min_length=1)]
    min_available: Count = 0  # 0 stands for unset.
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    scheduler_name: str = VOLCANO
    policies: tuple[LifecyclePolicy, ...] = ()
    max_retry: Count = 0  # 0 stands for unset, which means 3.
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
        needs = {role: task.depends_on.name for role, task in self.roles.items()}
        if unknown := [name for names in needs.values() for name in names if name not in needs]:
            raise ValueError(f"tasks: dependsOn names {unknown[0]}, which is not a task")
        try:
            TopologicalSorter(needs).prepare()
        except CycleError:
            raise ValueError("tasks: their dependsOn form a cycle") from None

    def policy_for(self, event: Event, role: str) -> LifecyclePolicy | None:
        """Return the first policy that matches an event. A task's own come before the Job's."""
        own = task.policies if (task := self.roles.get(role)) else ()
        return next((each for each in own + self.policies if each.matches(event)), None)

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
    retry_count: Count = 0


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
        check_queue(self, self.spec.queue, find)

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
            uid=self.metadata.child_uid,
            creation_timestamp=None,
        )
        return PodManifest(meta, spec)
