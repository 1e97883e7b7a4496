"""A recording as input: objects for the start, a row for each later pod, and timed changes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sim.engine.limits import MAX_PODS, check_count
from sim.engine.rows import UNKNOWN, PodRows
from sim.engine.timeline import Apply, Delete, Event
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import metadata, name_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.notes import Notes, Warn
from sim.inputs.recordings.lines import DELETED, Change, Identity, Recording
from sim.inputs.recordings.lives import Life, Lives
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.tables.pod_table import Table
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document, decode
from sim.objects.meta import RECORDED, TEMPLATE_HASH
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader
from sim.objects.storage.kinds import SELECTED_NODE
from sim.objects.values.duration import NEVER
from sim.util.garbage_collection import no_collections
from sim.util.text import counted

# The scheduler spreads the pods of these by default, so they stay, though they make none.
SPREADING_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet")
_OWNERS = (*SPREADING_OWNERS, "Deployment", "DaemonSet", "Job", "CronJob")
# Their state follows from placement, so a replay takes them as they were asked for.
_REQUESTS = ("PersistentVolumeClaim", "ResourceClaim", "PodGroup")
# A pod that waits longer here than it did there may still need these.
_CLASSES = ("ResourceClaimTemplate", "DeviceClass", "StorageClass", "PriorityClass")
_OUTLASTING = (*_REQUESTS, *SPREADING_OWNERS, *_CLASSES, "Namespace", "PersistentVolume", "Queue")
_STATUS_THAT_COUNTS = ("allocatable", "capacity", "images")


@no_collections()
def replay_parts(recording: Recording, path: str) -> tuple[list[Document], Trace]:
    notes, lives = Notes(), Lives(recording)
    others = []
    for change in recording.changes:
        if change.of_pod:
            lives.follow(change)
        else:
            others.append(change)
    check_count(len(lives.all), MAX_PODS, "pods", recording.source)
    owners = _Owners(others, lives.all)
    standing, arriving = [], []
    for life in lives.all:
        if owners.makes(life):
            if life.initial or not life.arrival:
                standing.append(life.document)
        elif life.initial or _only_waits(life):
            standing.append(_with_its_end(life))
        else:
            arriving.append(life)
    if resized := sum(life.resized for life in lives.all):
        text = f"resizes in place are not replayed ({counted(resized, 'pod')})"
        notes.warn(text, recording.source)
    at_start = {dumps.key_of(each) for each in standing}
    changes = list(_Objects(owners, at_start, notes.warn).replayed(others))
    start = {each.identity: each for each in changes if not each.time}
    events = [
        Event(time, (Delete if verb == DELETED else Apply)((document,)), recording.source)
        for time, verb, document in changes
        if time
    ]
    events.append(Event(recording.length, Apply(()), recording.source))  # the window ends here
    table = Table(_rows(arriving, recording.source, notes.warn))
    documents = [each.document for each in start.values() if each.type != DELETED] + standing
    return documents, Trace(table, TraceSpec(), tuple(notes), path, tuple(events))


def as_recorded(document: Document, value: str = "") -> Document:
    return patched(document, {"metadata": {"annotations": {RECORDED: value}}})


def essence(document: Document) -> Any:
    """All that can matter of an object whose status is only news of its pods and its health."""
    data, meta = document.data, metadata(document.data)
    status = section(data, "status") if document.kind == "Node" else {}
    return (
        {key: value for key, value in data.items() if key not in ("metadata", "status")},
        (meta.get("labels"), meta.get("annotations")),
        [status.get(key) for key in _STATUS_THAT_COUNTS],
    )


def is_built_in(document: Document) -> bool:
    group = document.group
    return "." not in group or group.endswith(".k8s.io")


class _Owners:
    """An owner whose pods come or go is history. One whose pods all stay is as in a dump."""

    def __init__(self, changes: list[Change], lives: list[Life]) -> None:
        self.any_pods = bool(lives)
        self._above = {
            dumps.key_of(each.document): dumps.owner_of(each.document)
            for each in changes
            if each.type != DELETED
        }
        steady: dict[dumps.Key, bool] = {}
        for life in lives:
            top = self._top(life.document)
            stays = life.end == NEVER and (life.initial or _only_waits(life))
            steady[top] = steady.get(top, True) and stays
        self._steady = {key for key in steady if steady[key] and key[0] in dumps.SCALABLE}

    def acts(self, owner: Document) -> bool:
        """DaemonSets follow the nodes, which a study may change."""
        return not self.any_pods or owner.kind == "DaemonSet" or self._top(owner) in self._steady

    def makes(self, life: Life) -> bool:
        owner = dumps.owner_of(life.document)
        daemon = owner is not None and owner[0] == "DaemonSet" and owner in self._above
        return daemon or self._top(life.document) in self._steady

    def _top(self, document: Document) -> dumps.Key:
        key, owner = dumps.key_of(document), dumps.owner_of(document)
        for _ in range(10):  # owners may form a loop
            if owner is None:
                break
            key, owner = owner, self._above.get(owner)
        kind, namespace, name = key
        hashed = f"-{section(document.data, 'metadata', 'labels').get(TEMPLATE_HASH)}"
        for stem in (name.removesuffix(hashed), name.rpartition("-")[0]):
            if kind == "ReplicaSet" and ("Deployment", namespace, stem) in self._above:
                return "Deployment", namespace, stem
        return key


class _Objects:
    """Picks the changes to objects other than pods that did not follow from placement."""

    def __init__(self, owners: _Owners, at_start: set[dumps.Key], warn: Warn) -> None:
        self._owners, self._at_start, self._warn = owners, at_start, warn
        self._last: dict[Identity, Any] = {}
        self._left_out: Counter[str] = Counter()

    def replayed(self, changes: list[Change]) -> Iterator[Change]:
        # A claim that was pending at the start, and that the cluster went on to change.
        lively = {each.identity for each in changes if each.time}
        named = {
            section(each.document.data, "spec").get("volumeName")
            for each in {each.identity: each for each in reversed(changes)}.values()
            if isinstance(section(each.document.data, "spec").get("volumeName"), str)
        }
        for change in changes:
            key, kind = change.identity, change.document.kind
            if change.type == DELETED:
                kept = kind in _OUTLASTING and bool(change.time)
                if not kept and self._last.pop(key, None):
                    yield change
                continue
            if key in self._last and kind in (*_REQUESTS, "PersistentVolume"):
                continue
            document = self._version(change, key in lively, named)
            if document and (now := essence(document)) != self._last.get(key):
                self._last[key] = now
                yield change._replace(document=document)
        if self._left_out:
            kinds = ", ".join(sorted(self._left_out))
            text = f"not replayed, since pods arrive when these really made them: {kinds}"
            self._warn(text, changes[0].document.source)

    def _version(self, change: Change, lively: bool, named_volumes: set[Any]) -> Document | None:
        document, kind = change.document, change.document.kind
        if not (is_built_in(document) or document.group == "scheduling.volcano.sh"):
            if not self._owners.any_pods:
                return document
            self._left_out[kind] += 1
            return None
        if kind in _OWNERS and not self._owners.acts(document):
            return as_recorded(document) if kind in SPREADING_OWNERS else None
        spec = section(document.data, "spec")
        if kind == "PersistentVolume" and change.time and spec.get("claimRef"):
            return document if name_of(document) in named_volumes else None
        if kind not in _REQUESTS:
            return document
        owner = dumps.owner_of(document)
        if owner and owner[0] == "Pod" and kind != "PodGroup" and owner not in self._at_start:
            return None  # it is made again with its pod
        unbound = kind == "PersistentVolumeClaim" and not spec.get("volumeName")
        return _afresh(document) if change.time or (unbound and lively) else document


def _afresh(document: Document) -> Document:
    meta: dict[str, Any] = dict.fromkeys(("uid", "creationTimestamp", "deletionTimestamp"))
    meta["annotations"] = {SELECTED_NODE: None}
    return patched(document, {"metadata": meta, "status": None})


def _only_waits(life: Life) -> bool:
    return not life.arrival and life.bound == life.end == NEVER


def _with_its_end(life: Life) -> Document:
    if life.end == NEVER:
        return as_recorded(life.document)
    document = patched(life.document, {"metadata": {"deletionTimestamp": None}})
    return as_recorded(document, f"{life.end}ns")


def _rows(lives: list[Life], source: str, warn: Warn) -> PodRows:
    reader, codes, template = TemplateReader(warn), dict[tuple[PodTemplate, Any], int](), []
    for life in lives:
        document = life.document if life.scheduled else _pinned(life.document)
        manifest = decode(document.data, PodManifest, document)
        key = reader.read(manifest, document), manifest.metadata.annotations
        template.append(codes.setdefault(key, len(codes)))
    arrival, bound, end = (
        np.array([getattr(life, name) for life in lives], np.int64)
        for name in ("arrival", "bound", "end")
    )
    ran = bound != NEVER
    # A victim's replacement is in the recording, so it must not come back as well.
    cut_short = ~ran | np.array([life.disrupted for life in lives], bool)
    return PodRows(
        source,
        pa.array([name_of(life.document) for life in lives], pa.string()),
        arrival=arrival,
        run_time=np.where(ran & (end != NEVER), end - bound, NEVER),
        deadline=np.where(cut_short, end, NEVER),
        initial=np.zeros(len(lives), bool),
        pods=np.ones(len(lives), np.int64),
        recorded_wait=np.where(ran, bound - arrival, UNKNOWN),
        template=np.array(template, np.int64),
        templates=tuple(
            dataclasses.replace(each, annotations=own, dumped=True) for each, own in codes
        ),
        resources=(),
        requests=np.zeros((len(lives), 0), np.int64),
    ).in_order()


def _pinned(pod: Document) -> Document:
    """No scheduler chose its node, so it can go nowhere else."""
    term = {"key": "metadata.name", "operator": "In", "values": [dumps.node_of(pod)]}
    required = {"nodeSelectorTerms": [{"matchFields": [term]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return patched(pod, {"spec": {"affinity": affinity, "tolerations": [{"operator": "Exists"}]}})
