"""One `apply`: every document is validated before any is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from sim.engine.api.evidence import informed_by_objects, informed_by_pod
from sim.engine.api.kinds import KINDS, described_kind, effect_of_passing_over, is_pod, kind_of
from sim.engine.api.store import Store
from sim.engine.ledger import DELETED, FINISHED, PREEMPTED
from sim.objects.admission import ADMISSION_KINDS
from sim.objects.decoding import Document, Labels, decode, decode_document, suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.node import Node
from sim.objects.kinds.operators.description import Framework, frameworks_in
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.objects.kinds.policy import (
    Namespace,
    PriorityClass,
    RuntimeClass,
)
from sim.objects.kinds.workloads import CronJob, Workload, pod_template
from sim.objects.meta import RECORDED, RUN_TIME, KubeObject, ObjectMeta
from sim.objects.pods.annotations import Holder, unread_annotations
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import PodManifest, run_time_of
from sim.objects.releases import Release
from sim.objects.validation.unknown_fields import unknown_fields
from sim.objects.validation.unmodelled import namespace_warnings, node_warnings
from sim.objects.values.duration import NEVER, Duration


class Transaction:
    """The documents of one `apply`, decoded, admitted and checked, and ready to be committed.

    Making one changes nothing but the warnings, and raises InputError for a bad document.
    """

    def __init__(
        self,
        store: Store,
        documents: Iterable[Document],
        release: Release | None = None,
        known: Mapping[int, KubeObject] = {},
    ) -> None:
        """With `release`, the cluster is taken to have changed to that one.

        `known` has the objects that some documents have been decoded to before, by their `id`.
        """
        self._store = store
        self.admission = store.admission.of_release(release) if release else store.admission
        self.objects: list[KubeObject] = []
        self._pods: list[tuple[PodManifest, Shape | None]] = []  # A finished pod has no shape.
        self._passed_over: Counter[str] = Counter()
        self._generated = 0
        # After the commit, these are the pods that a hand-written `nodeName` bound.
        self.pinned: list[Pod] = []
        self.nominated: list[tuple[Pod, str]] = []  # These pods wait for the nodes beside them.
        documents = list(documents)
        self._frameworks = [*store.all(Framework).values(), *frameworks_in(documents)]
        decoded = [(each, known.get(id(each)) or self._decode(each)) for each in documents]
        self._listed = [typed for _, typed in decoded]
        self._look_ahead(typed for _, typed in decoded)
        self.admission = informed_by_objects(self.admission, decoded)
        for document, typed in decoded:
            if type(typed) is PodManifest:
                self._pods.append((typed, self._shape(typed, document)))
            elif isinstance(typed, KubeObject):
                self.objects.append(typed)
                if isinstance(typed, ADMISSION_KINDS):
                    self.admission = self.admission.changed(type(typed), typed.key, typed)
        self._by_key = {(type(typed), typed.key): typed for typed in self.objects}
        self.sourced = [(d, typed) for d, typed in decoded if isinstance(typed, KubeObject)]
        earlier: dict[tuple[type[KubeObject], str], KubeObject] = {}
        for document, typed in self.sourced:
            kind, key = type(typed), typed.key
            self._check(typed, earlier.get((kind, key)) or store.all(kind).get(key), document)
            earlier[kind, key] = typed

    @property
    def new_pods(self) -> list[Pod]:
        """The pods as they would be created. They are not in the store."""
        return [_pod(manifest, shape) for manifest, shape in self._pods if shape]

    def commit(self) -> None:
        """Write the objects to the store, and then the pods. This cannot fail."""
        store = self._store
        store.admission = self.admission
        store.serial += self._generated
        store.ledger.warnings.passed_over += self._passed_over
        if not store.clock.now and not store.pods:
            store.clock.origin = self._latest_date() or store.clock.origin
        for typed in self.objects:
            store.put(typed)
        for manifest, shape in self._pods:
            meta = manifest.metadata
            old = store.pods.get(f"{meta.namespace or 'default'}/{meta.name}")
            if old:
                self._update(old, manifest, shape)
            elif shape:
                self._create(manifest, shape)
            else:
                store.ledger.warnings.passed_over["Pod (finished)"] += 1
        store.admission_hook.applied(self._listed)

    def _decode(self, document: Document) -> PodManifest | KubeObject | None:
        decoded: PodManifest | KubeObject
        if is_pod(document):
            decoded = decode_document(document, PodManifest)
        elif kind := described_kind(document, self._frameworks):
            decoded = self._with_present_replicas(kind.read(document), document)
            for text in unknown_fields(document.data, kind, decoded.metadata.dumped):
                self._store.ledger.warn(text, str(document))
        else:
            self._pass_over(document)
            return None
        meta = decoded.metadata
        if not meta.name:
            if not meta.generate_name:
                raise InputError(f"{document}: metadata.name: is missing")
            self._generated += 1
            serial = self._store.serial + self._generated
            decoded = replace(
                decoded, metadata=replace(meta, name=f"{meta.generate_name}{serial:05}")
            )
        return decoded

    def _with_present_replicas(self, new: Any, document: Document) -> Any:
        """Keep a workload's replicas if the manifest gives none, as `kubectl apply` does."""
        if isinstance(new, Workload) and "replicas" not in document.data["spec"]:
            old: Any = self._store.all(type(new)).get(new.key)
            if old and hasattr(old.spec, "replicas"):
                spec = replace(getattr(new, "spec"), replicas=old.spec.replicas)  # noqa: B009
                return replace(new, spec=spec)
        return new

    def _pass_over(self, document: Document) -> None:
        kind = document.kind
        if not kind:
            raise InputError(f"{document}: kind: is missing")
        is_built_in = "." not in document.group
        close = suggestion(kind.capitalize(), [*KINDS, "Pod"]) if is_built_in else ""
        if close and kind.lower().rstrip("s") in {name.lower() for name in (*KINDS, "Pod")}:
            raise InputError(
                f"{document}: kind: unknown in {document.data.get('apiVersion')}{close}"
            )
        self._passed_over[kind] += 1
        if effect := effect_of_passing_over(document):
            self._store.ledger.warn(f"{kind} is passed over: {effect}", str(document))

    def _look_ahead(self, decoded: Iterable[Any]) -> None:
        """Let a pod name a class that comes later in the list. A later default does not apply."""
        for typed in decoded:
            kind = type(typed)
            if kind in (PriorityClass, RuntimeClass) and not self.admission.has(kind, typed.key):
                named = replace(typed, global_default=False) if kind is PriorityClass else typed
                self.admission = self.admission.changed(kind, typed.key, named)

    def _shape(self, manifest: PodManifest, document: Document) -> Shape | None:
        if manifest.status.phase in ("Succeeded", "Failed"):
            return None
        meta, resize = manifest.metadata, self.admission.release.pod_level_resize
        template = self._store.templates.read(manifest, document, pod_level_resize=resize)
        if old := self._store.pods.get(f"{template.namespace}/{meta.name}"):
            same = old.shape.template is template
            return old.shape if same else self.admission.amend(old.shape, template)
        if template.dumped:
            self.admission = informed_by_pod(self.admission, template.spec)
            return self.admission.adopt(template)
        return self.admission.admit(template)

    def _check(self, typed: KubeObject, old: KubeObject | None, document: Document) -> None:
        store = self._store
        try:
            typed.check(self._find)
            store.admission_hook.check(typed, self._find)
            if old:
                typed.check_update(old)
        except ValueError as error:
            raise InputError(f"{document}: {error}") from None
        if isinstance(typed, Workload):
            self._check_workload(typed, document)
        for text in _unread(typed, document):
            store.ledger.warn(text, str(document))
        for template in typed.pod_templates(store.templates, document):
            self.admission.admit(template)

    def _find(self, kind: type[KubeObject], key: str) -> Any:
        return self._by_key.get((kind, key)) or self._store.all(kind).get(key)

    def _check_workload(self, workload: Workload, document: Document) -> None:
        self.admission.admit(pod_template(workload, self._store.templates, document))
        run_time_of(workload.metadata.annotations, document)
        if isinstance(workload, CronJob):
            annotations = workload.spec.job_template.metadata.annotations
            run_time_of(annotations, document, "spec.jobTemplate.")

    def _latest_date(self) -> int:
        """Return the latest date in the objects, since a dump was taken no earlier than that."""
        dates = [typed.metadata.creation_timestamp for typed in self.objects]
        for manifest, _ in self._pods:
            if manifest.metadata.creation_timestamp is not None:
                dates += [manifest.metadata.creation_timestamp, manifest.status.start_time]
        return int(max(filter(None, dates), default=0))

    def _create(self, manifest: PodManifest, shape: Shape) -> None:
        store, pod, meta = self._store, _pod(manifest, shape), manifest.metadata
        node = manifest.spec.get("nodeName")
        if not node:
            if meta.deletion_timestamp is None:
                store.create(pod, exists=shape.template.dumped or RECORDED in pod.annotations)
                if manifest.status.nominated_node_name and pod.key in store.pods:
                    self.nominated.append((pod, manifest.status.nominated_node_name))
            return
        now, origin = store.clock.now, store.clock.origin
        pod.node, pod.initial, pod.created = node, True, now
        pod.unready = manifest.status.unready
        if not shape.template.dumped:
            self.pinned.append(pod)
        if meta.creation_timestamp is not None:
            pod.created = min(now, meta.creation_timestamp - origin)
        if manifest.status.start_time is not None:
            pod.started = min(now, manifest.status.start_time - origin)
            if pod.deadline != NEVER:
                pod.run_time = pod.deadline - pod.started
        store.create(pod, exists=True)
        if meta.deletion_timestamp is not None:
            outcome = PREEMPTED if manifest.status.preempted else DELETED
            store.terminate(pod, outcome, max(0, meta.deletion_timestamp - origin - now))

    def _update(self, pod: Pod, manifest: PodManifest, shape: Shape | None) -> None:
        store, node = self._store, manifest.spec.get("nodeName")
        if shape is None:
            store.remove_pod(pod, FINISHED)
        elif node and node != pod.node:
            store.remove_pod(pod, DELETED)
            self._create(manifest, shape)
        else:
            pod.annotations = manifest.metadata.annotations
            if shape is not pod.shape:
                store.reshape(pod, shape)
            if node and manifest.status.phase and pod.unready != manifest.status.unready:
                pod.unready = not pod.unready
                store.set_ready(pod, pod.ready_since)
            if RUN_TIME in pod.annotations and pod.run_time != shape.template.run_time:
                store.ledger.warn(
                    "a pod keeps the run time that it was made with, so the new one is ignored:"
                    " delete the pod first",
                    pod.key,
                )


def _unread(typed: KubeObject, document: Document) -> Iterator[str]:
    """Warn of annotations and conditions that have no effect. Templates check those of pods."""
    if annotations := typed.metadata.annotations:
        job = isinstance(typed, FrameworkJob) or type(typed).__name__ in ("Job", "CronJob")
        holder: Holder = "job" if job else "node" if isinstance(typed, Node) else "other"
        yield from unread_annotations(tuple(annotations), holder)
        if isinstance(typed, Namespace):
            yield from namespace_warnings(typed)
    if isinstance(typed, CronJob):
        keys = tuple(typed.spec.job_template.metadata.annotations)
        yield from unread_annotations(keys, "job template")
    if isinstance(typed, Node):
        yield from node_warnings(typed, document.data)


def _pod(manifest: PodManifest, shape: Shape) -> Pod:
    pod = Pod(manifest.metadata.name, shape, shape.template.run_time)
    pod.annotations = manifest.metadata.annotations
    if (end := pod.annotations.get(RECORDED)) is not None:
        owner = shape.template.owner
        pod.resubmits = not (owner and owner.kind in ("DaemonSet", "Node"))
        if end:
            pod.run_time = pod.deadline = int(decode(end, Duration, pod.key, RECORDED))
    if made := manifest.status.resource_claim_statuses:
        pod.claim_names = Labels({typed.name: typed.resource_claim_name for typed in made})
    return pod


def check_named(documents: Iterable[Document]) -> list[tuple[Document, ObjectMeta]]:
    """Return each document with its metadata. Raise InputError if one lacks a kind or name."""
    named = [(d, decode(d.data.get("metadata"), ObjectMeta, d, "metadata")) for d in documents]
    for document, meta in named:
        if not (document.kind and meta.name):
            raise InputError(f"{document}: a kind and metadata.name are needed to delete an object")
    return named


def delete(store: Store, documents: Iterable[Document], graceful: bool) -> list[Document]:
    """Delete what the documents name, and return those that name nothing."""
    missing = []
    for document, meta in check_named(documents):
        kind, key = kind_of(document), f"{meta.namespace or 'default'}/{meta.name}"
        if "." in document.group:  # A Framework may have given the kind a class of its own.
            custom = (k for k in store.kinds() if issubclass(k, FrameworkJob | OperatorWorkload))
            named = (k for k in custom if (k.group, k.__name__) == (document.group, document.kind))
            kind = next((k for k in named if key in store.all(k)), kind)
        if kind and not kind.namespaced:
            key = meta.name
        if is_pod(document) and key in store.pods:
            (store.terminate if graceful else store.remove_pod)(store.pods[key], DELETED)
        elif kind and key in store.all(kind):
            if kind in ADMISSION_KINDS:
                store.admission = store.admission.changed(kind, key, None)
            store.remove(kind, key)
        else:
            missing.append(document)
    return missing
