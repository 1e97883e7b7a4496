"""Turns a recording into input: the first objects, a row for each later pod, and events."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sim.engine.api.kinds import kind_of
from sim.engine.limits import MAX_PODS, check_count
from sim.engine.rows import UNKNOWN, PodRows
from sim.engine.timeline import Apply, Delete, Event
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import metadata, name_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.input_warnings import InputWarnings, Warn
from sim.inputs.recordings.lines import DELETED, Change, Identity, Recording
from sim.inputs.recordings.observing import observe
from sim.inputs.recordings.pod_history import PodHistories, PodHistory
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.tables.pod_table import Table
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document, decode
from sim.objects.errors import Assumption
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.objects.meta import RECORDED, TEMPLATE_HASH
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader
from sim.objects.storage.kinds import SELECTED_NODE
from sim.objects.values.duration import MINUTE, NEVER
from sim.util.garbage_collection import no_collections
from sim.util.text import counted

# By default the scheduler spreads the pods of these owners. So they are kept even where the
# recording supplies their pods, and they make none themselves.
SPREADING_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet")
_OWNERS = (*SPREADING_OWNERS, "Deployment", "DaemonSet", "Job", "CronJob")
# The status of these follows from placement, so a replay takes them as they were first created.
_CLAIM_KINDS = ("PersistentVolumeClaim", "ResourceClaim", "PodGroup")

# A pod that waits longer in the run than it did in the cluster may still need these.
_NEVER_DELETED = (
    *_CLAIM_KINDS,
    *SPREADING_OWNERS,
    *("ResourceClaimTemplate", "DeviceClass", "StorageClass", "PriorityClass"),
    *("Namespace", "PersistentVolume", "Queue"),
)
_LONGEST_STARTUP = 10 * MINUTE
_NODE_STATUS_FIELDS = ("allocatable", "capacity", "images")


@no_collections()
def replay_parts(recording: Recording, path: str) -> tuple[list[Document], Trace]:
    """Return the objects that are there at the start, and a trace of all that happens later."""
    warnings, histories = InputWarnings(), PodHistories(recording)
    object_changes = []
    for change in recording.changes:
        if change.of_pod:
            histories.follow(change)
        else:
            object_changes.append(change)
    check_count(len(histories.all), MAX_PODS, "pods", recording.source)
    owners = _Owners(object_changes, histories.all)
    initial_pods, later_pods = [], []
    for history in histories.all:
        if history.initial and not _stays_unready(history):
            history.document = _as_ready(history.document)
        if owners.simulates_owner_of(history):
            if history.initial or not history.arrival:
                initial_pods.append(history.document)
        elif history.initial or _is_pending_throughout(history):
            initial_pods.append(_with_recorded_end(history))
        else:
            later_pods.append(history)
    if resized := sum(history.resized for history in histories.all):
        text = Assumption(
            f"resizes in place are not replayed ({counted(resized, 'pod')}), so those keep their"
            " first requests"
        )
        warnings.warn(text, recording.source)
    if unready := sum(_stops_being_ready(each, recording.length) for each in histories.all):
        text = Assumption(
            f"pods that stop being Ready, or never become so, count as Ready ({unready:,}), so"
            " availability is too high"
        )
        warnings.warn(text, recording.source)
    initial_keys = {dumps.key_of(pod) for pod in initial_pods}
    changes = list(_ObjectChanges(owners, initial_keys, warnings.warn).replayed(object_changes))
    start = {change.identity: change for change in changes if not change.time}
    events = [
        Event(
            time, Delete((document,)) if verb == DELETED else Apply((document,)), recording.source
        )
        for time, verb, document in changes
        if time
    ]
    # An empty event makes the measured window last as long as the recording.
    events.append(Event(recording.length, Apply(()), recording.source))
    table = Table(_rows(later_pods, recording, warnings.warn))
    documents = [
        change.document for change in start.values() if change.type != DELETED
    ] + initial_pods
    observed = observe(recording, object_changes, histories.all) if histories.all else None
    # Only `traffic` reads the curves, which would make each run's input much larger.
    usage = {k: msgspec.structs.replace(v, curves={}) for k, v in recording.usage.items()}
    trace = Trace(table, TraceSpec(), tuple(warnings), path, tuple(events), observed, usage)
    return documents, trace


def as_recorded(document: Document, value: str = "") -> Document:
    """Mark an object as recorded. An owner then makes no pods, and a pod ends at `value`."""
    return patched(document, {"metadata": {"annotations": {RECORDED: value}}})


def scheduling_fields(document: Document) -> Any:
    """Return the fields that can affect scheduling, to tell whether a change matters.

    Of the status, that is only a node's size and images. The rest reports on pods and health.
    """
    data, meta = document.data, metadata(document.data)
    status = section(data, "status") if document.kind == "Node" else {}
    return (
        {key: value for key, value in data.items() if key not in ("metadata", "status")},
        (meta.get("labels"), meta.get("annotations")),
        [status.get(key) for key in _NODE_STATUS_FIELDS],
    )


def is_built_in(document: Document) -> bool:
    """Tell whether the object is in one of Kubernetes' own API groups."""
    group = document.group
    return "." not in group or group.endswith(".k8s.io")


def _keeps_replicas(document: Document) -> bool:
    """Tell whether this is an operator's workload, such as a Rollout, and not an operator's job."""
    model = kind_of(document)
    return model is not None and issubclass(model, OperatorWorkload)


class _Owners:
    """Decides which owners make their own pods in a replay.

    A workload whose pods all stay is simulated, as in a dump. If any of its pods comes or goes,
    they are all replayed as recorded, and the workload makes none.
    """

    def __init__(self, changes: list[Change], histories: list[PodHistory]) -> None:
        self.any_pods = bool(histories)
        self._owner_of = {
            dumps.key_of(each.document): dumps.owner_of(each.document)
            for each in changes
            if each.type != DELETED
        }
        steady: dict[dumps.Key, bool] = {}
        for history in histories:
            top = self._top_owner(history.document)
            stays = history.end == NEVER and (history.initial or _is_pending_throughout(history))
            steady[top] = steady.get(top, True) and stays
        of_operators = {dumps.key_of(c.document) for c in changes if _keeps_replicas(c.document)}
        self._steady = {
            key
            for key in steady
            if steady[key] and (key[0] in dumps.SCALABLE or key in of_operators)
        }

    def is_simulated(self, owner: Document) -> bool:
        """Tell whether the owner makes its own pods in the run.

        A DaemonSet always does, because its pods follow the nodes, which a study may change.
        """
        if not self.any_pods or owner.kind == "DaemonSet":
            return True
        return self._top_owner(owner) in self._steady

    def simulates_owner_of(self, history: PodHistory) -> bool:
        """Tell whether the pod's owner is simulated, so that the pod needs no row."""
        owner = dumps.owner_of(history.document)
        daemon = owner is not None and owner[0] == "DaemonSet" and owner in self._owner_of
        return daemon or self._top_owner(history.document) in self._steady

    def _top_owner(self, document: Document) -> dumps.Key:
        """Return the key of the object's topmost owner, or its own key if it has no owner."""
        key, owner = dumps.key_of(document), dumps.owner_of(document)
        for _ in range(10):  # Owners may form a loop.
            if owner is None:
                break
            key, owner = owner, self._owner_of.get(owner)
        kind, namespace, name = key
        # The recording may lack a ReplicaSet, but its name tells which Deployment made it.
        hashed = f"-{section(document.data, 'metadata', 'labels').get(TEMPLATE_HASH)}"
        for stem in (name.removesuffix(hashed), name.rpartition("-")[0]):
            if kind == "ReplicaSet" and ("Deployment", namespace, stem) in self._owner_of:
                return "Deployment", namespace, stem
        return key


class _ObjectChanges:
    """Picks the changes that a run replays, among those to objects other than pods.

    It leaves out what followed from the real placements, since the run makes its own.
    """

    def __init__(self, owners: _Owners, at_start: set[dumps.Key], warn: Warn) -> None:
        self._owners, self._at_start, self._warn = owners, at_start, warn
        self._last: dict[Identity, Any] = {}
        self._left_out: Counter[str] = Counter()

    def replayed(self, changes: list[Change]) -> Iterator[Change]:
        """Yield the changes to replay, each with its object as the run should see it."""

        changed_later = {change.identity for change in changes if change.time}
        first_versions = {change.identity: change.document for change in reversed(changes)}
        # These volumes were asked for by name, and not bound by the cluster.
        named_volumes = {
            name
            for first in first_versions.values()
            if isinstance(name := section(first.data, "spec").get("volumeName"), str)
        }
        for change in changes:
            key, kind = change.identity, change.document.kind
            if change.type == DELETED:
                makes_pods = kind in SPREADING_OWNERS and not self._owners.any_pods
                kept = kind in _NEVER_DELETED and bool(change.time) and not makes_pods
                if not kept and self._last.pop(key, None):
                    yield change
                continue
            if key in self._last and kind in (*_CLAIM_KINDS, "PersistentVolume"):
                continue
            document = self._as_replayed(change, key in changed_later, named_volumes)
            if document and (fields := scheduling_fields(document)) != self._last.get(key):
                self._last[key] = fields
                yield change._replace(document=document)
        if self._left_out:
            kinds = ", ".join(sorted(self._left_out))
            text = f"not replayed, since pods arrive when these really made them: {kinds}"
            self._warn(text, changes[0].document.source)

    def _as_replayed(
        self, change: Change, changed_later: bool, named_volumes: set[str]
    ) -> Document | None:
        """Return the object as the run should see it, or None if it is left out."""
        document, kind = change.document, change.document.kind
        if _keeps_replicas(document):
            return document if self._owners.is_simulated(document) else None
        if not (is_built_in(document) or document.group == "scheduling.volcano.sh"):
            if not self._owners.any_pods:
                return document
            self._left_out[kind] += 1
            return None
        if kind in _OWNERS and not self._owners.is_simulated(document):
            return as_recorded(document) if kind in SPREADING_OWNERS else None
        spec = section(document.data, "spec")
        if kind == "PersistentVolume" and change.time and spec.get("claimRef"):
            return document if name_of(document) in named_volumes else None
        if kind not in _CLAIM_KINDS:
            return document
        owner = dumps.owner_of(document)
        if owner and owner[0] == "Pod" and kind != "PodGroup" and owner not in self._at_start:
            return None  # The run makes the claim again, along with its pod.
        # A claim that was pending at the start, and changed later, is bound anew too.
        unbound = kind == "PersistentVolumeClaim" and not spec.get("volumeName")
        if change.time or (unbound and changed_later):
            return _as_newly_created(document)
        return document


def _as_newly_created(document: Document) -> Document:
    """Return a claim or a PodGroup without what the cluster added after its creation."""
    meta: dict[str, Any] = dict.fromkeys(("uid", "creationTimestamp", "deletionTimestamp"))
    meta["annotations"] = {SELECTED_NODE: None}
    return patched(document, {"metadata": meta, "status": None})


def _is_pending_throughout(history: PodHistory) -> bool:
    return not history.arrival and history.bound == history.end == NEVER


def _stays_unready(history: PodHistory) -> bool:
    """Tell whether the pod is there, and not Ready, from the start of the recording to its end."""
    return history.initial and history.unready_since == 0 and history.end == NEVER


def _as_ready(pod: Document) -> Document:
    """Make a pod Ready from the start, since one that starts a run unready stays so."""
    status = section(pod.data, "status")
    conditions = [each for each in status.get("conditions", ()) if each["type"] != "Ready"]
    if status.get("phase") != "Pending" and len(conditions) == len(status.get("conditions", ())):
        return pod
    return patched(pod, {"status": {"phase": "Running", "conditions": conditions}})


def _stops_being_ready(history: PodHistory, length: int) -> bool:
    """Tell whether a pod ends the recording long unready, which only a first pod can replay."""
    lasts = history.end == NEVER and history.unready_since < length - _LONGEST_STARTUP
    return lasts and not _stays_unready(history)


def _with_recorded_end(history: PodHistory) -> Document:
    """Mark a pod that is there at the start with the time at which it ends."""
    if history.end == NEVER:
        return as_recorded(history.document)
    document = patched(history.document, {"metadata": {"deletionTimestamp": None}})
    return as_recorded(document, f"{history.end}ns")


def _rows(histories: list[PodHistory], recording: Recording, warn: Warn) -> PodRows:
    """Make a row of each pod that arrives during the recording."""
    reader, codes, template_index = TemplateReader(warn), dict[tuple[PodTemplate, Any], int](), []
    for history in histories:
        document = history.document if history.scheduled else _pinned(history.document)
        manifest = decode(document.data, PodManifest, document)
        key = reader.read(manifest, document), manifest.metadata.annotations
        template_index.append(codes.setdefault(key, len(codes)))
    arrival, bound, end = (
        np.array([getattr(history, name) for history in histories], np.int64)
        for name in ("arrival", "bound", "end")
    )
    ran = bound != NEVER
    # A victim's replacement is in the recording, so it must not come back as well.
    cut_short = ~ran | np.array([history.disrupted for history in histories], bool)
    if recording.imported:
        # Over weeks many nodes go, and a replica that loses one must not run its whole time again.
        owners = (dumps.owner_of(history.document) or ("",) for history in histories)
        cut_short |= np.array([owner[0] in SPREADING_OWNERS for owner in owners], bool)
    return PodRows(
        recording.source,
        pa.array([name_of(history.document) for history in histories], pa.string()),
        arrival=arrival,
        run_time=np.where(ran & (end != NEVER), end - bound, NEVER),
        deadline=np.where(cut_short, end, NEVER),
        initial=np.zeros(len(histories), bool),
        pods=np.ones(len(histories), np.int64),
        recorded_wait=np.where(ran, bound - arrival, UNKNOWN),
        template=np.array(template_index, np.int64),
        templates=tuple(
            dataclasses.replace(pod_template, annotations=annotations, dumped=True)
            for pod_template, annotations in codes
        ),
        resources=(),
        requests=np.zeros((len(histories), 0), np.int64),
    ).in_order()


def _pinned(pod: Document) -> Document:
    """Restrict a pod to its recorded node, because no scheduler chose that node."""
    term = {"key": "metadata.name", "operator": "In", "values": [dumps.node_of(pod)]}
    required = {"nodeSelectorTerms": [{"matchFields": [term]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return patched(pod, {"spec": {"affinity": affinity, "tolerations": [{"operator": "Exists"}]}})
