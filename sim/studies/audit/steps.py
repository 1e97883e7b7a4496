"""Turns a recording into steps: the changes that kube-scheduler reads, and its own decisions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import metadata, name_of, namespace_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED, Change, Identity, Recording
from sim.inputs.recordings.pod_history import PodHistories, PodHistory
from sim.inputs.recordings.replay import (
    SPREADING_OWNERS,
    as_recorded,
    is_built_in,
    scheduling_fields,
)
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.storage.kinds import SELECTED_NODE
from sim.objects.values.duration import MINUTE, NEVER

_WITH_STATUS = ("ResourceClaim", "PersistentVolume", "PersistentVolumeClaim")
_NOT_READ_BY_SCHEDULER = ("Deployment", "DaemonSet", "Job", "CronJob", "PodDisruptionBudget")
# A step's position is the index of its change. Steps that were not recorded go in between: a
# decision just before its first write to a claim, and a claim's creation before that decision.
_BEFORE_WRITE, _BEFORE_DECISION = 0.5, 0.75


@dataclass(frozen=True, slots=True, eq=False)
class Binding:
    """The real scheduler's decision to put a pod on a node."""

    pod: Document  # It is the pod as it was while it waited, without its node.
    node: str
    time: int
    arrived: int  # This is the position at which the pod entered the queue.
    after: float  # This is the position of the last step that the decision must have seen.
    allocations: tuple[Change, ...]  # These give its claims the devices that the decision took.

    @property
    def priority(self) -> int:
        given = section(self.pod.data, "spec").get("priority")
        return given if isinstance(given, int) else 0


class Nomination(NamedTuple):
    """A change to the node that a waiting pod is nominated to."""

    time: int
    pod: Document
    node: str  # It is empty when the nomination is withdrawn.


Step = Change | Binding | Nomination


def steps_of(recording: Recording) -> list[tuple[float, Step]]:
    """List the steps in order, each with its position."""
    reader = _Reader(recording)
    for position, change in enumerate(_as_committed(recording)):
        if change.of_pod:
            reader.read_pod(change, position)
        else:
            reader.read_other(change, position)
    return sorted(reader.steps, key=lambda placed: placed[0])


def _as_committed(recording: Recording) -> list[Change]:
    """Order the changes by resourceVersion, if one etcd seems to have numbered them all.

    Each kind has a watch of its own, so the recording can have them in another order.
    """
    start = [each for each in recording.changes if not each.time]
    later = recording.changes[len(start) :]
    versions = [str(metadata(each.document.data).get("resourceVersion")) for each in later]
    if not recording.by_schedsim or not all(
        each.isdecimal() and len(each) < 20 for each in versions
    ):
        return recording.changes
    ordered = [later[i] for i in sorted(range(len(later)), key=lambda i: int(versions[i]))]
    latest = accumulate((each.time for each in ordered), max)
    one_etcd = all(most - each.time < MINUTE for most, each in zip(latest, ordered, strict=True))
    return start + ordered if one_etcd else recording.changes


class _Reservation(NamedTuple):
    """The scheduler's write that reserves a ResourceClaim for a pod."""

    position: int
    after: float  # This is the position of the claim's previous step.
    claim: Change


class _Reader:
    """Follows the changes in order, and keeps those that matter to scheduling as steps."""

    def __init__(self, recording: Recording) -> None:
        self.steps: list[tuple[float, Step]] = []
        self._histories = PodHistories(recording)
        self._history_of: dict[Identity, PodHistory] = {}
        self._arrived: dict[Identity, int] = {}  # It has only the pods that are waiting.
        # This is what last made a step for each object, or a waiting pod's nominated node.
        self._last: dict[Identity, object] = {}
        self._last_step: dict[Identity, float] = {}  # It has only claims and waiting pods.
        self._consumers: dict[Identity, set[str]] = {}
        # The scheduler writes to a pod's claims after it decides, and before it binds. Those
        # writes are kept by namespace and pod, and by namespace, volume claim and node.
        self._reserved: dict[tuple[str, str], list[_Reservation]] = {}
        self._selected: dict[tuple[str, str, str], int] = {}

    def read_pod(self, change: Change, position: int) -> None:
        key, pod = change.identity, change.document
        history, before = self._histories.follow(change), self._history_of.get(key)
        if before and before is not history:  # Another pod has taken its name.
            self._end(change._replace(document=before.document), position)
        if history is None:
            return
        if before is not history:
            self._history_of[key] = history
            if history.scheduled:
                self._arrived[key] = position
        if key in self._arrived and history.bound != NEVER:
            self._bind(history, change, position)
            self._last[key] = _visible_to_others(history.document)
        if history.end != NEVER:
            self._end(change, position)
        elif key in self._arrived:
            node = str(section(pod.data, "status").get("nominatedNodeName") or "")
            if node != self._last.get(key, ""):
                self._last[key] = node
                self.steps.append((position, Nomination(change.time, pod, node)))
                self._last_step[key] = position
        elif dumps.node_of(pod) and _visible_to_others(pod) != self._last.get(key):
            self._last[key] = _visible_to_others(pod)
            self.steps.append((position, change._replace(type=MODIFIED)))

    def read_other(self, change: Change, position: int) -> None:
        key, document = change.identity, change.document
        kind = document.kind
        if kind in _NOT_READ_BY_SCHEDULER or not is_built_in(document):
            return
        if change.type == DELETED:
            self._consumers.pop(key, None)
            self._last_step.pop(key, None)
            if kind != "Namespace" and self._last.pop(key, None):
                self.steps.append((position, change))
            return
        now = scheduling_fields(document), kind in _WITH_STATUS and document.data.get("status")
        if kind in SPREADING_OWNERS:
            document = as_recorded(document)
            now = section(document.data, "spec").get("selector"), True
        if change.time and self._note_decisions(change, position) and key not in self._last:
            unallocated = patched(document, {"status": None})
            self.steps.append(
                (position - _BEFORE_DECISION, Change(change.time, ADDED, unallocated))
            )
        if kind == "ResourceClaim":
            self._consumers[key] = _consumers(document)
        if now != self._last.get(key):
            self._last[key] = now
            self.steps.append((position, change._replace(document=document)))
            if kind == "ResourceClaim":
                self._last_step[key] = position

    def _note_decisions(self, change: Change, position: int) -> bool:
        """Note the scheduler's writes to claims. Tell whether this one reserves a ResourceClaim."""
        claim, namespace = change.document, namespace_of(change.document)
        node = section(claim.data, "metadata", "annotations").get(SELECTED_NODE)
        if claim.kind == "PersistentVolumeClaim" and node and change.identity in self._last:
            self._selected.setdefault((namespace, name_of(claim), str(node)), position)
        if claim.kind != "ResourceClaim":
            return False
        new = _consumers(claim) - self._consumers.get(change.identity, set())
        reservation = _Reservation(
            position, self._last_step.get(change.identity, position - _BEFORE_DECISION), change
        )
        for name in new:
            self._reserved.setdefault((namespace, name), []).append(reservation)
        return bool(new)

    def _bind(self, history: PodHistory, change: Change, landed: int) -> None:
        """Add a pod's binding, at the earliest sign that the decision had been made."""
        pod, node, key = history.document, dumps.node_of(history.document), change.identity
        namespace, arrived = namespace_of(pod), self._arrived.pop(key)
        selections = [
            self._selected.pop((namespace, name, node), -1) for name in _volume_claims(pod)
        ]
        reserved = self._reserved.pop((namespace, name_of(pod)), [])
        writes = [each.position for each in reserved] + [
            each for each in selections if each > arrived
        ]
        position = min(writes) - _BEFORE_WRITE if writes else landed
        after = max(arrived, self._last_step.pop(key, 0), *(each.after for each in reserved))
        # A claim that has another step still to come keeps its own turn.
        allocations = tuple(each.claim for each in reserved if each.after < position)
        patch = {"metadata": {"deletionTimestamp": None}, "spec": {"nodeName": None}}
        waiting = patched(pod, patch | {"status": {"phase": "Pending"}})
        self.steps.append(
            (position, Binding(waiting, node, change.time, arrived, after, allocations))
        )

    def _end(self, change: Change, position: int) -> None:
        key, pod = change.identity, change.document
        del self._history_of[key]
        self._last_step.pop(key, None)
        self._reserved.pop((namespace_of(pod), name_of(pod)), None)
        last, waited = self._last.pop(key, None), self._arrived.pop(key, None) is not None
        if last:
            gone = Nomination(change.time, pod, "") if waited else change._replace(type=DELETED)
            self.steps.append((position, gone))


def _visible_to_others(pod: Document) -> tuple[object, ...]:
    """Pick the parts of a pod on which the placement of other pods may depend."""
    meta = metadata(pod.data)
    return meta.get("labels"), bool(meta.get("deletionTimestamp")), pod.data.get("spec")


def _consumers(claim: Document) -> set[str]:
    entries = as_list(section(claim.data, "status").get("reservedFor"))
    return {str(each.get("name")) for each in entries if isinstance(each, dict)}


def _volume_claims(pod: Document) -> Iterator[str]:
    for volume in as_list(section(pod.data, "spec").get("volumes")):
        if name := section(volume, "persistentVolumeClaim").get("claimName"):
            yield str(name)
        elif section(volume, "ephemeral"):
            yield f"{name_of(pod)}-{volume.get('name')}"
