"""Prepares the workloads that `fit` is asked about, so that they can be added to a cluster."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from sim.engine.api.kinds import is_pod, kind_of
from sim.engine.api.store import Store
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import metadata, name_of, namespace_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.documents.replicas import Replicas
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import FrameworkJob, KueueWorkload
from sim.objects.kinds.node import Node
from sim.objects.kinds.operators.description import Framework
from sim.objects.kinds.operators.replicated import OperatorWorkload, raw_template
from sim.objects.kinds.workloads import CronJob, DaemonSet, Deployment, Job, StatefulSet, Workload
from sim.objects.values.selectors import NODE_NAME_FIELD

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True)
class PreparedWorkload:
    """One workload or bare pod, as it is applied to the cluster."""

    title: str  # The user knows it by this name, such as `deployment/shop/web`.
    key: dumps.Key  # The applied object has another name if that one is taken.
    pods: int | None  # It is None if only the controller knows how many there are.
    document: Document
    is_job: bool


def prepare_workloads(
    documents: list[Document], store: Store
) -> tuple[list[Document], list[PreparedWorkload]]:
    """Change the documents so that all their pods are made at once.

    Return all the documents to apply, and the workloads among them.
    """
    owners = {dumps.key_of(each) for each in documents}
    taken: set[dumps.Key] = set()
    ready, workloads = [], []
    where = Replicas(documents, store.all(Framework).values())
    for document, given in _as_built_in(documents, where, store):
        kind = where.kind_of(document)
        if kind is Node:
            raise InputError(f"{document}: a node is part of the cluster: give it with --into")
        known = is_pod(document) or (kind and issubclass(kind, Workload))
        is_job = kind and issubclass(kind, FrameworkJob) and kind is not KueueWorkload
        if not (known or is_job or makes_pods(document)):
            ready.append(document)
            continue
        if dumps.owner_of(document) in owners or (is_pod(document) and dumps.is_finished(document)):
            continue
        name = name_of(document) or str(metadata(document.data).get("generateName") or "")
        if not name:
            raise InputError(f"{document}: metadata.name: is missing")
        title = f"{given.kind.lower()}/{namespace_of(given)}/{name_of(given) or name}"
        changed, pods = _prepared(document, kind) if known else (document, None)
        key = _free_key(changed, name.rstrip("-"), store, taken)
        taken.add(key)
        meta = {"name": key[2], "ownerReferences": None, "deletionTimestamp": None}
        ready.append(patched(changed, {"metadata": meta, "status": None}))
        workloads.append(
            PreparedWorkload(title, key, pods, ready[-1], changed.kind == "Job" or not known)
        )
    return ready, workloads


def _as_built_in(
    documents: list[Document], where: Replicas, store: Store
) -> Iterator[tuple[Document, Document]]:
    """Yield each document twice, or else what an operator's object stands for together with it."""

    def template_of(key: str) -> Any:
        for each in documents:
            if each.kind == "Deployment" and f"{namespace_of(each)}/{name_of(each)}" == key:
                return section(each.data, "spec", "template")
        deployment = store.all(Deployment).get(key)
        return deployment and raw_template(deployment.spec.template)

    for document in documents:
        kind = where.kind_of(document)
        if not (kind and issubclass(kind, OperatorWorkload)):
            yield document, document
            continue
        source = kind.read(document)
        if not (specs := list(source.specs(template_of))):
            problem = f"there is no Deployment {source.template_source}"
            raise InputError(f"{document}: spec.workloadRef: {problem}")
        for name, spec in specs:
            meta = metadata(document.data) | {"name": name}
            data = {"apiVersion": "apps/v1", "kind": kind.rule.like, "metadata": meta, "spec": spec}
            yield Document(data, document.source), document


def makes_pods(document: Document) -> bool:
    """Tell whether an object of any kind, known or not, has containers in its spec.

    If the pods of such an object were left out, the rest might wrongly be said to fit.
    """

    def has_containers(part: object) -> bool:
        if isinstance(part, dict):
            return isinstance(part.get("containers"), list) or has_containers(list(part.values()))
        return isinstance(part, list) and any(map(has_containers, part))

    return document.kind != "Workload" and has_containers(document.data.get("spec"))


def _prepared_pod(document: Document) -> Document:
    spec = section(document.data, "spec")
    # A dumped pod's node is where it happened to land.
    patch = {"nodeName": None} if dumps.is_dumped(document) else _through_the_scheduler(spec)
    return patched(document, {"spec": patch | {"activeDeadlineSeconds": None}})


def _prepared(document: Document, kind: Any) -> tuple[Document, int | None]:
    """Make a workload start all its pods at once, and return it with their number."""
    if is_pod(document):
        return _prepared_pod(document), 1
    spec = decode(document.data, kind, document).spec
    if kind is CronJob:
        job = section(document.data, "spec", "jobTemplate")["spec"]
        document = Document(document.data | {"kind": "Job", "spec": job}, document.source)
        kind, spec = Job, spec.job_template.spec
    changes: dict[str, Any] = {"template": {"spec": _through_the_scheduler(spec.template.spec)}}
    if kind is Job:
        at_once = 1 if spec.parallelism is None else spec.parallelism
        pods = at_once if spec.completions is None else min(at_once, spec.completions)
        changes |= {"suspend": None, "activeDeadlineSeconds": None}
    else:
        pods = None if kind is DaemonSet else spec.replicas
        changes |= {"podManagementPolicy": "Parallel"} if kind is StatefulSet else {"paused": None}
    return patched(document, {"spec": changes}), pods


def _through_the_scheduler(spec: dict[str, Any]) -> dict[str, Any]:
    """Turn `nodeName` into node affinity, or the pod would be bound even without room."""
    if not spec.get("nodeName"):
        return {}
    field = {"key": NODE_NAME_FIELD, "operator": "In", "values": [spec["nodeName"]]}
    required = {_REQUIRED: {"nodeSelectorTerms": [{"matchFields": [field]}]}}
    return {"nodeName": None, "affinity": {"nodeAffinity": required}}


def _free_key(document: Document, name: str, store: Store, taken: set[dumps.Key]) -> dumps.Key:
    """Find a name for the object that neither the cluster nor another workload has."""
    kind, namespace = kind_of(document), namespace_of(document)
    existing: Container[str] = ()
    if kind:
        existing = store.all(kind)
    elif is_pod(document):
        existing = store.pods
    # Pods may have been dumped without the workload that owns them.
    owning = {pod.shape.workload for pod in store.pods.values()} if not is_pod(document) else ()
    while (
        f"{namespace}/{name}" in existing
        or (document.kind, namespace, name) in taken
        or f"{document.kind.lower()}/{namespace}/{name}" in owning
    ):
        name += "-new"
    return document.kind, namespace, name
