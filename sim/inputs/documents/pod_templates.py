"""The pod inside any manifest, for generators and tables to make pods from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sim.engine.limits import MAX_REPLICAS, check_count
from sim.inputs.documents.manifests import section
from sim.inputs.notes import Warn
from sim.objects.decoding import Document, Labels, decode
from sim.objects.errors import InputError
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
    pod: dict[str, Any]  # `metadata` and `spec`, which the holder may change at the top two levels
    pods: int
    all_at_once: bool

    def read(self, where: str, warn: Warn) -> PodTemplate:
        return TemplateReader(warn).read(decode(self.pod, PodManifest, where), where)


def job_template(document: Document | None, warn: Warn) -> JobTemplate:
    """Without a manifest, one pod of one container that asks for nothing."""
    document = document or Document(_BLANK, "")
    top = document.data
    owner = section(top, "spec", "jobTemplate") if document.kind == "CronJob" else top
    if document.group == "batch.volcano.sh":
        problem = "give the pod template of one task, with `pods` and `gang: true`"
        raise InputError(f"{document}: a Volcano Job is no template; {problem}")
    if document.kind == "Pod":
        pod = top
    else:
        pod = section(owner, "spec", "template") or section(owner, "template")
    if not section(pod, "spec"):
        raise InputError(f"{document}: holds no pod template")
    kind = _WORKLOADS.get((document.group, document.kind))
    for text in unknown_fields(top, kind, dumped=False) if kind else ():
        warn(text, str(document))

    def texts(holder: dict[str, Any], field: str) -> dict[str, str]:
        return dict(decode(section(holder, "metadata", field), Labels, document, field))

    labels, own = texts(pod, "labels"), texts(owner, "annotations")
    for text in unread_annotations(tuple(own), "job") if pod is not top else ():
        warn(text, str(document))
    labels.pop(TEMPLATE_HASH, None)
    if queue := texts(owner, "labels").get(QUEUE):
        labels.setdefault(QUEUE, queue)
    annotations = {key: own[key] for key in own.keys() & {RUN_TIME}} | texts(pod, "annotations")
    meta = {"labels": labels, "annotations": annotations}
    if namespace := section(top, "metadata").get("namespace"):
        meta["namespace"] = namespace
    spec = dict(pod["spec"])
    if spec.pop("nodeName", None):
        warn(NODE_NAME_IGNORED, str(document))
    pods = 1 if pod is top else _pods(section(owner, "spec"), document, warn)
    return JobTemplate({"metadata": meta, "spec": spec}, pods, own.get(ALL_AT_ONCE) == "true")


def _pods(spec: dict[str, Any], document: Document, warn: Warn) -> int:
    counts = {
        field: decode(spec[field], Count, document, f"spec.{field}")
        for field in ("replicas", "parallelism", "completions")
        if spec.get(field) is not None
    }
    pods: int = counts.get("replicas", counts.get("parallelism", 1))
    if counts.get("completions", 0) > pods:
        text = "as a template it runs one round of pods: completions beyond that are not modelled"
        warn(text, str(document))
    if spec.get("activeDeadlineSeconds") is not None:
        warn("as a template, its own activeDeadlineSeconds is not modelled", str(document))
    check_count(pods, MAX_REPLICAS, "pods", document)
    return max(1, min(pods, counts.get("completions", pods)))


def check_overridable(template: PodTemplate, resources: tuple[str, ...], where: str) -> None:
    """Requests for the whole pod would silently win over those put in its first container."""
    whole = template.spec.resources
    for name in resources:
        if name in whole.requests or name in whole.limits:
            raise InputError(f"{where}: {name} is also set by the template's spec.resources")
