"""The pod sets of the kinds that can be queued."""

from __future__ import annotations

from msgspec.structs import replace

from sim.objects.admission import Admission
from sim.objects.kinds.frameworks import MIN_PARALLELISM, FrameworkJob
from sim.objects.kinds.workloads import (
    CronJob,
    Job,
    JobTemplate,
    StatefulSet,
    Workload,
    pod_template,
)
from sim.objects.pods.pod import AdmissionRequest, Pod, PodSet
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import TemplateReader


def pod_count(job: Job | JobTemplate) -> int:
    """Return how many of a Job's pods run at once."""
    spec = job.spec
    size = 1 if spec.parallelism is None else spec.parallelism
    return size if spec.completions is None else min(size, spec.completions)


def pod_set_of(job: Job | JobTemplate, shape: Shape) -> PodSet:
    """Return the one pod set of a Job, or of a CronJob's job template."""
    least = job.metadata.annotations.get(MIN_PARALLELISM, "")
    return PodSet("main", shape, pod_count(job), int(least[:9]) if least.isdecimal() else None)


def pod_sets_of(job: FrameworkJob, admission: Admission, reader: TemplateReader) -> list[PodSet]:
    """Return the pod sets of an operator's job, with their templates admitted."""
    return [
        PodSet(part.name, admission.admit(template), part.size, part.least)
        for part, template in zip(job.parts(), job.pod_templates(reader), strict=True)
    ]


def first_pod(
    job: Workload | FrameworkJob, admission: Admission, reader: TemplateReader
) -> list[Pod]:
    """Return a list of the first pod that a job would make, or an empty one if it has no pods.

    The pod has an admission request that is not submitted, so that `explain` can ask about it.
    """
    kind, meta = type(job).__name__, job.metadata
    if isinstance(job, FrameworkJob):
        pod_sets = pod_sets_of(job, admission, reader)
    else:
        shape = admission.admit(pod_template(job, reader))
        pod_sets = [PodSet("main", shape, job.spec.replicas if isinstance(job, StatefulSet) else 1)]
        if isinstance(job, Job):
            pod_sets = [pod_set_of(job, shape)]
        elif isinstance(job, CronJob):
            template = job.spec.job_template
            kind, pod_sets = "Job", [pod_set_of(template, shape)]
            meta = replace(meta, labels=template.metadata.labels)
    if not pod_sets:
        return []
    pod = Pod(job.name, pod_sets[0].shape)
    pod.admission_request = AdmissionRequest(kind, meta, pod_sets, lambda: None, job)
    return [pod]
