"""Finds the pod template in any manifest, for generators and tables to make pods from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sim.engine.limits import MAX_REPLICAS, check_count
from sim.inputs.documents.manifests import section
from sim.inputs.input_warnings import Warn
from sim.objects.decoding import Document, Labels, decode
from sim.objects.errors import Assumption, InputError
from sim.objects.kinds.workloads import WORKLOAD_KINDS
from sim.objects.meta import ALL_AT_ONCE, QUEUE, RUN_TIME, TEMPLATE_HASH, Count
from sim.objects.pods.annotations import unread_annotations
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.templates import NODE_NAME_IGNORED, PodManifest, TemplateReader
from sim.objects.validation.unknown_fields import unknown_fields

_WORKLOADS = {(kind.group, kind.__name__): kind for kind in WORKLOAD_KINDS}
_BLANK = {"kind": "Pod", "spec": {"containers": [{"name": "main"}]}}


@dataclass(frozen=True)
class JobTemplate:
    """A job's pod as a manifest, with the number of pods and whether they must run together."""

    # This has the keys `metadata` and `spec`. Its top two levels are copies, and may be changed.
    pod: dict[str, Any]
    pods: int
    all_at_once: bool

    def read(self, where: str, warn: Warn) -> PodTemplate:
        """Decode and validate the pod."""
        return TemplateReader(warn).read(decode(self.pod, PodManifest, where), where)


def job_template(document: Document | None, warn: Warn) -> JobTemplate:
    """Take the pod template out of a Pod, a CronJob or any object with `spec.template`.

    Without a manifest, the job is one pod, with one container that asks for nothing.
    """
    document = document or Document(_BLANK, "")
    manifest = document.data
    owner = section(manifest, "spec", "jobTemplate") if document.kind == "CronJob" else manifest
    if document.group == "batch.volcano.sh":
        problem = "give the pod template of one task, with `pods` and `gang: true`"
        raise InputError(f"{document}: a Volcano Job is no template; {problem}")
    if document.kind == "Pod":
        pod = manifest
    else:
        pod = section(owner, "spec", "template") or section(owner, "template")
    if not section(pod, "spec"):
        raise InputError(f"{document}: holds no pod template")
    kind = _WORKLOADS.get((document.group, document.kind))
    if kind:
        for text in unknown_fields(manifest, kind, dumped=False):
            warn(text, str(document))

    def metadata_map(holder: dict[str, Any], field: str) -> dict[str, str]:
        return dict(decode(section(holder, "metadata", field), Labels, document, field))

    labels, job_annotations = metadata_map(pod, "labels"), metadata_map(owner, "annotations")
    if pod is not manifest:
        for text in unread_annotations(tuple(job_annotations), "job"):
            warn(text, str(document))
    labels.pop(TEMPLATE_HASH, None)
    if queue := metadata_map(owner, "labels").get(QUEUE):
        labels.setdefault(QUEUE, queue)
    annotations = {
        key: job_annotations[key] for key in job_annotations.keys() & {RUN_TIME}
    } | metadata_map(pod, "annotations")
    meta = {"labels": labels, "annotations": annotations}
    if namespace := section(manifest, "metadata").get("namespace"):
        meta["namespace"] = namespace
    spec = dict(pod["spec"])
    if spec.pop("nodeName", None):
        warn(NODE_NAME_IGNORED, str(document))
    pods = 1 if pod is manifest else _pod_count(section(owner, "spec"), document, warn)
    return JobTemplate(
        {"metadata": meta, "spec": spec}, pods, job_annotations.get(ALL_AT_ONCE) == "true"
    )


def _pod_count(spec: dict[str, Any], document: Document, warn: Warn) -> int:
    """Return how many pods of a workload run at one time."""
    counts = {
        field: decode(spec[field], Count, document, f"spec.{field}")
        for field in ("replicas", "parallelism", "completions")
        if spec.get(field) is not None
    }
    pods: int = counts.get("replicas", counts.get("parallelism", 1))
    if counts.get("completions", 0) > pods:
        text = Assumption(
            "as a template it runs one round of pods: completions beyond that are not modelled, so"
            " demand is too low: give each round a row"
        )
        warn(text, str(document))
    if spec.get("activeDeadlineSeconds") is not None:
        warn(
            Assumption(
                "as a template, its own activeDeadlineSeconds is not modelled, so jobs run their"
                " whole duration"
            ),
            str(document),
        )
    check_count(pods, MAX_REPLICAS, "pods", document)
    return max(1, min(pods, counts.get("completions", pods)))


def check_overridable(template: PodTemplate, resources: tuple[str, ...], where: str) -> None:
    """Raise InputError if the template sets one of these resources for the pod as a whole.

    Such a request would silently win over the one that is put in the first container.
    """
    pod_level = template.spec.resources
    for name in resources:
        if name in pod_level.requests or name in pod_level.limits:
            raise InputError(f"{where}: {name} is also set by the template's spec.resources")
