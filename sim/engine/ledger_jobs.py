"""What the ledger knows of jobs: which pods make up each, and when a bound pod does no work."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from sim.objects.pods.podspec import PodTemplate
from sim.objects.values.duration import NEVER

_POD_GROUP = "kueue.x-k8s.io/pod-group-name"


class Activity(IntEnum):
    """What a bound pod does with its requests. The numbers are part of the saved format."""

    WORKING = 0
    LOST = 1  # It worked, and the work was thrown away. Only results know this.
    STOPPED = 2  # It is starting up, or its node is down.
    AWAITING_GANG = 3
    LEAVING = 4  # It is terminating, and had already stopped.


@dataclass(slots=True)
class JobEntry:
    """A job that is more than one pod on its own.

    If it has a `kind`, its pods are those from `first_pod` on that name it as their owner. That
    holds in every cluster for a job `on_hub`. Otherwise the ledger's `job_pods` lists them.
    """

    cluster: str
    kind: str
    namespace: str
    name: str
    submitted: int
    first_pod: int
    on_hub: bool = False
    failed: bool = False
    stand_in: bool = False  # It stands in for all the runs of a CronJob that has no run time.


def owner_of(template: PodTemplate) -> tuple[str, str]:
    """Return the kind and name of what a template's pods belong to, or two empty texts."""
    if template.owner:
        return template.owner.kind, template.owner.name
    group = template.labels.get(_POD_GROUP)
    return ("PodGroup", group) if group else ("", "")


def is_job_kind(kind: str) -> bool:
    """Tell whether an owner of this kind is a job, even if the input lacks its object."""
    return kind.endswith("Job") or kind == "PodGroup"


def is_job_alone(template: PodTemplate) -> bool:
    """Tell whether each of a template's pods is a job, unless it is part of a larger one."""
    return template.of_row or (template.owner is None and template.run_time != NEVER)
