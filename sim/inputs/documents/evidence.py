"""Learns from a dump's pods what admission does to the pods of each workload.

This is done once, on the objects as they were dumped, so that no patch is taken for a webhook's
work, and so that what was learned outlives the pods that showed it.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from sim.inputs.documents.dumps import Key, is_dumped, key_of, owner_of
from sim.inputs.documents.manifests import cluster_of, is_core, metadata, namespace_of, section
from sim.inputs.files.pod_status import stripped_status
from sim.objects.admission import ADMISSION_KINDS, Admission
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.extended_resources import extended_tolerations
from sim.objects.meta import HOSTNAME, TEMPLATE_HASH
from sim.objects.pods.additions import ADMITTED, Additions, Evidence, additions_between
from sim.objects.pods.podspec import PodSpec, PodTemplate
from sim.objects.values.selectors import LabelSelector

_MOST_COMPARED = 8  # Only this many of a workload's newest pods are looked at.
_SETS = ("ReplicaSet", "ReplicationController")
_REVISION_HASH = "controller-revision-hash"
_DAEMON_GENERATION = "deprecated.daemonset.template.generation"
_KUEUE_LABELS = ("kueue.x-k8s.io/managed", "kueue.x-k8s.io/tas", "kueue.x-k8s.io/podset")
_ADMISSION_KINDS = {kind.__name__: kind for kind in ADMISSION_KINDS}


def with_evidence(documents: list[Document]) -> list[Document]:
    """Give each dumped workload that has pods here what those show of admission."""
    # Of two documents of one object, the later one may be an edited copy.
    dumped = {key_of(d): d for d in reversed(documents) if d.kind != "Pod" and is_dumped(d)}
    if not dumped:
        return documents
    pods_of: defaultdict[Key, list[Document]] = defaultdict(list)
    for document in documents:
        if is_core(document, "Pod") and (owner := owner_of(document)):
            pods_of[owner].append(document)
    made: defaultdict[Key, list[tuple[Document, Document]]] = defaultdict(list)
    for key, pods in pods_of.items():
        if maker := _maker(key, pods[0], dumped):
            pairs = [(pod, maker) for pod in _of_present_template(maker, pods)]
            made[key_of(_workload(maker, dumped))] += pairs
    admissions, learned = _admissions(documents), {}
    for key, pairs in made.items():
        workload = dumped[key]
        if pairs and ADMITTED not in workload.data and not _is_unclear(workload, pairs):
            # An invalid object is refused later, with the name of its field.
            with contextlib.suppress(InputError):
                evidence = _evidence(workload, pairs, admissions[cluster_of(workload)])
                learned[id(workload)] = Document(
                    workload.data | {ADMITTED: evidence}, workload.source
                )
    return [learned.get(id(each), each) for each in documents]


def _maker(owner: Key, pod: Document, dumped: dict[Key, Document]) -> Document | None:
    """Find the object whose template a pod was made from. A Deployment stands in for its set."""
    kind, namespace, name = owner
    maker = dumped.get(owner)
    if maker is None and kind == "ReplicaSet":
        deployment = name.removesuffix(f"-{_labels(pod).get(TEMPLATE_HASH)}")
        maker = dumped.get(("Deployment", namespace, deployment))
    return maker if maker and _template(maker).get("containers") else None


def _workload(maker: Document, dumped: dict[Key, Document]) -> Document:
    """Return the object that makes others like this one, or else the object itself."""
    owner = owner_of(maker)
    if owner and (owner[0] == "CronJob" or maker.kind in _SETS):
        return dumped.get(owner, maker)
    return maker


def _template(maker: Document) -> dict[str, Any]:
    return section(maker.data, "spec", "template", "spec")


def _labels(pod: Document) -> dict[str, Any]:
    return section(pod.data, "metadata", "labels")


def _of_present_template(maker: Document, pods: list[Document]) -> list[Document]:
    """Leave out the pods that are known, or likely, to come from an earlier template."""
    if _is_fixed(maker):
        return pods
    status = section(maker.data, "status")
    generation, observed = metadata(maker.data).get("generation"), status.get("observedGeneration")
    if generation and observed and generation != observed:
        return []
    if any(_is_current(maker, pod) is not None for pod in pods):
        return [pod for pod in pods if _is_current(maker, pod)]
    updated = status.get("updatedReplicas") or status.get("updatedNumberScheduled") or 0
    total = status.get("replicas") or status.get("currentNumberScheduled") or 0
    if observed and updated != total and maker.kind not in _SETS:
        return []
    images = _images(_template(maker))
    return [pod for pod in pods if images <= _images(section(pod.data, "spec"))]


def _is_fixed(maker: Document) -> bool:
    """Tell whether the object's template never changes, as with a Job or a rollout's revision."""
    return maker.kind == "Job" or (maker.kind in _SETS and owner_of(maker) is not None)


def _is_current(maker: Document, pod: Document) -> bool | None:
    """Tell from its labels whether a pod has the present template, or return None if none tell."""
    labels = _labels(pod)
    revision = section(maker.data, "status").get("updateRevision")
    if revision and _REVISION_HASH in labels:
        return str(revision).endswith(str(labels[_REVISION_HASH]))
    generation = section(maker.data, "metadata", "annotations").get(_DAEMON_GENERATION)
    if generation and "pod-template-generation" in labels:
        return bool(generation == labels["pod-template-generation"])
    return None


def _is_certain(maker: Document, pod: Document) -> bool:
    return _is_fixed(maker) or bool(_is_current(maker, pod))


def _is_unclear(workload: Document, pairs: list[tuple[Document, Document]]) -> bool:
    """Tell whether the pods are of several revisions, and nothing says which is the present one."""
    revisions = {
        str(_labels(pod).get(TEMPLATE_HASH) or _labels(pod).get(_REVISION_HASH))
        for pod, maker in pairs
        if maker is workload and not _is_certain(maker, pod)
    }
    return len(revisions) > 1


def _images(spec: dict[str, Any]) -> set[tuple[str, str]]:
    """Return each container's name and image, without the registry, which webhooks may rewrite."""
    containers = spec.get("containers")
    return {
        (str(each.get("name")), str(each.get("image")).rpartition("/")[2])
        for each in (containers if isinstance(containers, list) else ())
        if isinstance(each, dict)
    }


def _admissions(documents: list[Document]) -> defaultdict[str, Admission]:
    """Return each cluster's admission as far as the dump's own objects describe it."""
    admissions = defaultdict[str, Admission](lambda: Admission(lambda text, where: None))
    for document in documents:
        if (kind := _ADMISSION_KINDS.get(document.kind)) and is_dumped(document):
            with contextlib.suppress(InputError):
                typed, cluster = kind.read(document), cluster_of(document)
                admissions[cluster] = admissions[cluster].changed(kind, typed.key, typed)
    return admissions


def _evidence(
    workload: Document, pairs: list[tuple[Document, Document]], admission: Admission
) -> Evidence:
    """Take the additions of the newest pod, since admission may have changed over time."""
    pairs = sorted(pairs, key=lambda pair: _rank(pair[0]), reverse=True)[:_MOST_COMPARED]
    seen = list(_compared(pairs, admission))
    if not seen:
        return Evidence()
    newest = Counter(additions for rank, additions, _ in seen if rank == seen[0][0])
    selector = section(workload.data, "spec", "selector")
    return Evidence(
        _agreed(newest.most_common(1)[0][0], [additions for _, additions, _ in seen]),
        decode(selector, LabelSelector, workload) if "matchLabels" in selector else None,
        any(tolerates for _, _, tolerates in seen),
    )


def _rank(pod: Document) -> tuple[bool, str]:
    return not _was_resized(pod), str(metadata(pod.data).get("creationTimestamp") or "")


def _was_resized(pod: Document) -> bool:
    """Tell whether the pod's spec may have been changed since it was admitted."""
    status = stripped_status(section(pod.data, "status"), section(pod.data, "spec"))
    return metadata(pod.data).get("generation") not in (None, 1) or "containerStatuses" in status


def _compared(
    pairs: list[tuple[Document, Document]], admission: Admission
) -> Iterator[tuple[tuple[bool, str], Additions, bool]]:
    """Yield each pod's rank, its additions, and whether it shows ExtendedResourceToleration."""
    templates: dict[int, PodTemplate] = {}
    for pod, maker in pairs:
        if id(maker) not in templates:
            written = decode(_template(maker), PodSpec, maker)
            templates[id(maker)] = PodTemplate(written, namespace_of(maker), dumped=True)
        template, spec = templates[id(maker)], decode(pod.data.get("spec"), PodSpec, pod)
        found = additions_between(template.spec, admission.admit(template).spec, spec)
        if _was_resized(pod):
            found = replace(found, resources=())
        if _is_certain(maker, pod) or not _overrides(found):
            found = _without_controllers(found, pod, maker)
            extended = extended_tolerations(spec) if found.tolerations else []
            others = tuple([each for each in found.tolerations if each not in extended])
            yield _rank(pod), replace(found, tolerations=others), others != found.tolerations


def _overrides(found: Additions) -> bool:
    """Tell whether the pod differs in a value that the template sets, as an old revision would."""
    of_containers = [change for each in found.resources for change in each.requests + each.limits]
    return any(change.was is not None for change in (*of_containers, *found.node_selector))


def _without_controllers(found: Additions, pod: Document, maker: Document) -> Additions:
    """Take out what controllers add, and what ties a pod to one node."""
    selector = tuple([each for each in found.node_selector if each.key != HOSTNAME])
    tolerations, required = found.tolerations, found.affinity.node_affinity.required
    if maker.kind == "DaemonSet":
        tolerations = tuple([t for t in tolerations if not t.key.startswith("node.kubernetes.io/")])
    if any(label in _labels(pod) for label in _KUEUE_LABELS):
        selector, tolerations = (), ()  # These are of the flavor that this one pod was given.
    if required and any(term.match_fields for term in required.node_selector_terms):
        found = _without_required(found)
    return replace(found, node_selector=selector, tolerations=tolerations)


def _agreed(newest: Additions, others: list[Additions]) -> Additions:
    """Leave out a choice of nodes on which the pods differ, since it is made for each pod anew."""
    choices = {change for each in others for change in each.node_selector}
    values = Counter(change.key for change in choices)
    if len({each.affinity.node_affinity.required for each in others} - {None}) > 1:
        newest = _without_required(newest)
    selector = tuple([each for each in newest.node_selector if values[each.key] == 1])
    return replace(newest, node_selector=selector)


def _without_required(found: Additions) -> Additions:
    nodes = replace(found.affinity.node_affinity, required=None)
    return replace(found, affinity=replace(found.affinity, node_affinity=nodes))
