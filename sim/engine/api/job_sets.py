"""The pod sets of the kinds that can be queued."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from sim.engine.api.admission_hook import AdmissionRequest, PodSet
from sim.objects.admission import Admission
from sim.objects.kinds.frameworks import MIN_PARALLELISM, FrameworkJob
from sim.objects.kinds.workloads import CronJob, Job, StatefulSet, Workload, pod_template
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import TemplateReader


def pod_set_of(job: Any, shape: Shape) -> PodSet:
    """Of a Job, or of a CronJob's template of one."""
    spec, least = job.spec, job.metadata.annotations.get(MIN_PARALLELISM, "")
    size = 1 if spec.parallelism is None else spec.parallelism
    size = size if spec.completions is None else min(size, spec.completions)
    return PodSet("main", shape, size, int(least[:9]) if least.isdecimal() else None)


def pod_sets_of(job: FrameworkJob, admission: Admission, reader: TemplateReader) -> list[PodSet]:
    return [
        PodSet(part.name, admission.admit(template), part.size, part.least)
        for part, template in zip(job.parts(), job.pod_templates(reader), strict=True)
    ]


def first_pod(
    job: Workload | FrameworkJob, admission: Admission, reader: TemplateReader
) -> list[Pod]:
    """As it would be made, with its job's ticket. The list is empty if the job has no pods."""
    kind, meta = type(job).__name__, job.metadata
    if isinstance(job, FrameworkJob):
        pod_sets = pod_sets_of(job, admission, reader)
    else:
        shape = admission.admit(pod_template(job, reader))
        pod_sets = [PodSet("main", shape, job.spec.replicas if isinstance(job, StatefulSet) else 1)]
        if isinstance(job, Job):
            pod_sets = [pod_set_of(job, shape)]
        elif isinstance(job, CronJob):
            own = job.spec.job_template
            kind, pod_sets = "Job", [pod_set_of(own, shape)]
            meta = replace(meta, labels=own.metadata.labels)
    pods = [Pod(job.name, each.shape) for each in pod_sets[:1]]
    for pod in pods:
        pod.admission_request = AdmissionRequest(kind, meta, pod_sets, lambda: None, job)
    return pods
