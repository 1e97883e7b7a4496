"""What the jobs of Kubeflow and KubeRay tell their operators about a Volcano PodGroup."""

from __future__ import annotations

from typing import NamedTuple

from sim.objects.decoding import LenientStruct, decode
from sim.objects.kinds.operators import ray
from sim.objects.kinds.operators.cursor import Cursor, OperatorObject
from sim.objects.meta import Count
from sim.objects.pods.podspec import VOLCANO
from sim.objects.values.quantity import ResourceList

QUEUE_NAME, ROLE = "scheduling.volcano.sh/queue-name", "volcano.sh/task-spec"
_RAY_QUEUE = "volcano.sh/queue-name"


class GangPolicy(NamedTuple):
    """The PodGroup that an operator makes. What is unset follows from the job's pod sets."""

    name: str
    queue: str
    priority_class: str
    least: dict[str, int]  # These pod sets count with so many pods, and not with their size.
    min_available: int | None = None
    min_resources: ResourceList | None = None
    bystander: str = ""  # This pod set counts for the group's resources, but not for its minimum.


class _SchedulingPolicy(LenientStruct, frozen=True):
    min_available: Count | None = None
    queue: str = ""
    priority_class: str = ""
    min_resources: ResourceList | None = None


def gang_policy(job: OperatorObject) -> GangPolicy | None:
    """Return a job's policy if it is meant for Volcano. Raise InputError if that is invalid.

    The operator's flags are not in the input, so a job is taken to be meant for Volcano if it
    names that scheduler or one of its queues.
    """
    if job.group == "ray.io":
        return _of_ray(job)
    if job.group != "kubeflow.org":
        return None
    given = job.root.at("spec.runPolicy.schedulingPolicy")
    policy = decode(given.data or {}, _SchedulingPolicy, "", given.field)
    annotated = job.metadata.annotations.get(QUEUE_NAME, "") if job.kind == "MPIJob" else ""
    specs = [job.root.mapping(f"spec.{key}") for key in job.spec if key.endswith("ReplicaSpecs")]
    roles = [Cursor(role) for by_name in specs for role in by_name.values()]
    if not (policy.queue or annotated or _any_names_volcano(roles)):
        return None
    queue, priority_class = policy.queue or annotated, policy.priority_class
    return GangPolicy(
        job.name, queue, priority_class, {}, policy.min_available, policy.min_resources
    )


def _of_ray(job: OperatorObject) -> GangPolicy | None:
    labels, cluster = job.metadata.labels, ray.cluster_of(job.root)
    groups = cluster.items("workerGroupSpecs")
    labelled = labels.get("ray.io/scheduler-name") == VOLCANO or _RAY_QUEUE in labels
    if not (labelled or _any_names_volcano([cluster.at("headGroupSpec"), *groups])):
        return None
    least = {
        str(group.at("groupName").data).lower(): max(1, group.number("numOfHosts"))
        * min(group.number("minReplicas", 0), ray.replicas_of(group))
        for group in groups
        if ray.autoscales(job.root)
    }
    queue, priority_class = labels.get(_RAY_QUEUE, ""), labels.get("ray.io/priority-class-name", "")
    return GangPolicy(f"ray-{job.name}-pg", queue, priority_class, least, bystander="submitter")


def _any_names_volcano(roles: list[Cursor]) -> bool:
    return any(role.at("template.spec.schedulerName").data == VOLCANO for role in roles)
