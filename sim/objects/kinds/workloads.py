"""The built-in kinds that make pods."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, LenientStruct
from sim.objects.kinds.policy import Portion
from sim.objects.meta import ALL_AT_ONCE, RUN_TIME, Count, KubeObject, ObjectMeta, OwnerReference
from sim.objects.pods.podspec import Named, PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader
from sim.objects.storage.kinds import PersistentVolumeClaim
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import Timestamp
from sim.objects.values.selectors import LabelSelector
from sim.util.reuse import reused

MAX_REPLICAS = 1_000_000


def check_replicas(field: str, count: int | None) -> None:
    if count is not None and count > MAX_REPLICAS:
        raise ValueError(f"{field}: {count:,} is more than the limit of {MAX_REPLICAS:,} pods")


def _check_template(template: PodManifest) -> None:
    if template.spec.get("activeDeadlineSeconds") is not None:
        raise ValueError("template.spec.activeDeadlineSeconds: only a Job's pods can have it")


class SetSpec(LenientStruct, frozen=True, kw_only=True):
    """The fields that the specs of ReplicaSets, Deployments, StatefulSets and DaemonSets share."""

    template: PodManifest
    selector: LabelSelector | None = None
    replicas: Count = 1
    min_ready_seconds: Count = 0

    def __post_init__(self) -> None:
        check_replicas("replicas", self.replicas)
        _check_template(self.template)
        if self.selector is not None and not self.selector.matches(self.template.metadata.labels):
            raise ValueError("selector: does not match the template's labels")


class Workload(KubeObject, frozen=True):
    """The base class of the built-in kinds that make pods. It is not Kueue's kind of that name."""

    group: ClassVar[str] = "apps"
    namespaced: ClassVar[bool] = True
    template_path: ClassVar[str] = "spec.template."


class ReplicaSet(Workload, frozen=True):
    spec: SetSpec


class ControllerSpec(LenientStruct, frozen=True):
    """The spec of a ReplicationController, whose selector is a plain mapping of labels."""

    template: PodManifest
    labels: Labels = msgspec.field(default=NO_LABELS, name="selector")
    replicas: Count = 1
    min_ready_seconds: Count = 0

    def __post_init__(self) -> None:
        check_replicas("replicas", self.replicas)
        _check_template(self.template)

    @property
    def selector(self) -> LabelSelector:
        return LabelSelector(self.labels or self.template.metadata.labels)


class ReplicationController(Workload, frozen=True):
    group: ClassVar[str] = ""

    spec: ControllerSpec


class RollingUpdate(LenientStruct, frozen=True):
    max_surge: Portion | None = None
    max_unavailable: Portion | None = None
    partition: Count = 0


class DeploymentStrategy(LenientStruct, frozen=True):
    type: Literal["RollingUpdate", "Recreate"] = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class DeploymentSpec(SetSpec, frozen=True, kw_only=True):
    strategy: DeploymentStrategy = DeploymentStrategy()
    paused: bool = False


class Deployment(Workload, frozen=True):
    spec: DeploymentSpec


class UpdateStrategy(LenientStruct, frozen=True):
    type: Literal["RollingUpdate", "OnDelete"] = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class RevisionStatus(LenientStruct, frozen=True):
    """The status from which a rollout tells which of a dump's pods are up to date."""

    update_revision: str = ""
    # The simulator adds this field. It holds the template as a dump had it, before any patch.
    dumped_template: PodManifest | None = None


class Ordinals(LenientStruct, frozen=True):
    start: Count = 0


class StatefulSetSpec(SetSpec, frozen=True, kw_only=True):
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    update_strategy: UpdateStrategy = UpdateStrategy()
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] = ()
    ordinals: Ordinals = Ordinals()


class StatefulSet(Workload, frozen=True):
    spec: StatefulSetSpec
    status: RevisionStatus = RevisionStatus()


class DaemonSetSpec(SetSpec, frozen=True, kw_only=True):
    update_strategy: UpdateStrategy = UpdateStrategy()


class DaemonSet(Workload, frozen=True):
    spec: DaemonSetSpec
    status: RevisionStatus = RevisionStatus()


class PodCondition(LenientStruct, frozen=True):
    type: str
    status: str = "True"


class FailureRule(LenientStruct, frozen=True):
    action: Literal["FailJob", "FailIndex", "Ignore", "Count"]
    on_pod_conditions: tuple[PodCondition, ...] = ()


class FailurePolicy(LenientStruct, frozen=True):
    rules: tuple[FailureRule, ...] = ()


class JobSpec(LenientStruct, frozen=True):
    template: PodManifest
    parallelism: Count | None = None
    completions: Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    suspend: bool = False
    backoff_limit: Count | None = None
    backoff_limit_per_index: Count | None = None
    active_deadline_seconds: Count | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: Literal["TerminatingOrFailed", "Failed"] | None = None
    success_policy: dict[str, object] | None = None
    managed_by: str | None = None
    ttl_seconds_after_finished: Count | None = None

    def __post_init__(self) -> None:
        check_replicas("parallelism", self.parallelism)
        check_replicas("completions", self.completions)
        unset = self.completions is None and self.parallelism is not None
        if self.completion_mode == "Indexed" and unset:
            raise ValueError("completions: an Indexed job needs it")


class JobStatus(LenientStruct, frozen=True):
    succeeded: Count = 0
    failed: Count = 0
    completed_indexes: Annotated[str, msgspec.Meta(pattern=r"^(\d{1,7}([-,]\d{1,7})*)?$")] = ""
    start_time: Timestamp | None = None
    completion_time: Timestamp | None = None
    conditions: tuple[PodCondition, ...] = ()

    @property
    def finished(self) -> bool:
        return any(c.type in ("Complete", "Failed") and c.status == "True" for c in self.conditions)


class Job(Workload, frozen=True):
    group: ClassVar[str] = "batch"

    spec: JobSpec
    status: JobStatus = JobStatus()


class JobTemplate(LenientStruct, frozen=True):
    spec: JobSpec
    metadata: ObjectMeta = ObjectMeta()


class CronJobSpec(LenientStruct, frozen=True):
    schedule: str
    job_template: JobTemplate
    time_zone: str = "UTC"
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    starting_deadline_seconds: Count | None = None
    suspend: bool = False

    def __post_init__(self) -> None:
        Schedule(self.schedule, self.time_zone)


class CronJobStatus(LenientStruct, frozen=True):
    """The status from which a run time can be learned."""

    active: tuple[Named, ...] = ()
    last_schedule_time: Timestamp | None = None
    last_successful_time: Timestamp | None = None


class CronJob(Workload, frozen=True):
    group: ClassVar[str] = "batch"
    template_path: ClassVar[str] = "spec.jobTemplate.spec.template."

    spec: CronJobSpec
    status: CronJobStatus = CronJobStatus()

    def job(self, name: str) -> Job:
        """Return the Job of this name that the CronJob would make."""
        given = self.spec.job_template.metadata
        inherited = {
            k: v for k, v in self.metadata.annotations.items() if k in (RUN_TIME, ALL_AT_ONCE)
        }
        meta = ObjectMeta(
            name,
            namespace=self.namespace,
            uid=self.metadata.child_uid,
            labels=given.labels,
            annotations=Labels(inherited | given.annotations),
            owner_references=(OwnerReference("CronJob", self.name, controller=True),),
        )
        return Job(self.spec.job_template.spec, metadata=meta)


# Default topology spreading reads the selectors of these owners.
SPREAD_OWNERS = (ReplicaSet, StatefulSet, ReplicationController)
WORKLOAD_KINDS = (Deployment, *SPREAD_OWNERS, DaemonSet, Job, CronJob)


def pod_template(owner: Any, reader: TemplateReader, where: object = "") -> PodTemplate:
    """Return the template of a workload's pods, in its namespace and with it as their owner."""
    place = where or f"{type(owner).__name__} {owner.key}"
    return reader.read(_pod_manifest(owner), place, owner.template_path)


@reused
def _pod_manifest(owner: Any) -> PodManifest:
    spec = owner.spec.job_template.spec if isinstance(owner, CronJob) else owner.spec
    kind = type(owner).__name__
    meta = msgspec.structs.replace(
        spec.template.metadata,
        namespace=owner.namespace,
        owner_references=(OwnerReference(kind, owner.name, controller=True),),
        uid=owner.metadata.child_uid,
        creation_timestamp=None,
    )
    raw = spec.template.spec  # The workload's controller deals with `nodeName`.
    return PodManifest(meta, raw | {"nodeName": ""} if raw.get("nodeName") else raw)
