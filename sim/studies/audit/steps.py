"""A recording as kube-scheduler met it: changes to what it reads, and its own decisions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import metadata, name_of, namespace_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED, Change, Identity, Recording
from sim.inputs.recordings.lives import Life, Lives
from sim.inputs.recordings.replay import SPREADING_OWNERS, as_recorded, essence, is_built_in
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.objects.storage.kinds import SELECTED_NODE
from sim.objects.values.duration import MINUTE, NEVER

_WITH_STATUS = ("ResourceClaim", "PersistentVolume", "PersistentVolumeClaim")
_NOT_READ = ("Deployment", "DaemonSet", "Job", "CronJob", "PodDisruptionBudget")


@dataclass(frozen=True, slots=True, eq=False)
class Binding:
    pod: Document  # without its node
    node: str
    time: int
    arrived: int  # a place in the order of events
    after: float  # the place of the last thing that the decision must have seen
    allocations: tuple[Change, ...]  # its claims, with the devices that the decision took

    @property
    def priority(self) -> int:
        given = section(self.pod.data, "spec").get("priority")
        return given if isinstance(given, int) else 0


class Nomination(NamedTuple):
    time: int
    pod: Document
    node: str  # empty when it has none any more


Step = Change | Binding | Nomination


def steps_of(recording: Recording) -> list[tuple[float, Step]]:
    """Each with its place."""
    reader = _Reader(recording)
    for place, change in enumerate(_as_committed(recording)):
        (reader.pod if change.of_pod else reader.other)(change, place)
    return sorted(reader.steps, key=lambda placed: placed[0])


def _as_committed(recording: Recording) -> list[Change]:
    """Each kind has a watch of its own, but one etcd numbers all their changes in order."""
    start = [each for each in recording.changes if not each.time]
    later = recording.changes[len(start) :]
    versions = [str(metadata(each.document.data).get("resourceVersion")) for each in later]
    if not recording.own or not all(each.isdecimal() and len(each) < 20 for each in versions):
        return recording.changes
    ordered = [later[i] for i in sorted(range(len(later)), key=lambda i: int(versions[i]))]
    latest = accumulate((each.time for each in ordered), max)
    one_etcd = all(most - each.time < MINUTE for most, each in zip(latest, ordered, strict=True))
    return start + ordered if one_etcd else recording.changes


class _Reservation(NamedTuple):
    place: int
    after: float  # the claim's step before this one
    claim: Change


class _Reader:
    def __init__(self, recording: Recording) -> None:
        self.steps: list[tuple[float, Step]] = []
        self._lives = Lives(recording)
        self._life_of: dict[Identity, Life] = {}
        self._arrived: dict[Identity, int] = {}  # of the pods that wait
        self._last: dict[Identity, Any] = {}
        self._stepped: dict[Identity, float] = {}  # the last step of a claim or a waiting pod
        self._consumers: dict[Identity, set[str]] = {}
        # The scheduler writes to a pod's claims after it decides, and before it binds.
        self._reserved: dict[tuple[str, str], list[_Reservation]] = {}  # by namespace and pod
        self._selected: dict[tuple[str, str, str], int] = {}  # by namespace, claim and node

    def pod(self, change: Change, place: int) -> None:
        key, pod = change.identity, change.document
        life, before = self._lives.follow(change), self._life_of.get(key)
        if before and before is not life:  # another pod has taken its name
            self._end(change._replace(document=before.document), place)
        if life is None:
            return
        if before is not life:
            self._life_of[key] = life
            if life.scheduled:
                self._arrived[key] = place
        if key in self._arrived and life.bound != NEVER:
            self._bind(life, change, place)
            self._last[key] = _held(life.document)
        if life.end != NEVER:
            self._end(change, place)
        elif key in self._arrived:
            node = str(section(pod.data, "status").get("nominatedNodeName") or "")
            if node != self._last.get(key, ""):
                self._last[key] = node
                self.steps.append((place, Nomination(change.time, pod, node)))
                self._stepped[key] = place
        elif dumps.node_of(pod) and _held(pod) != self._last.get(key):
            self._last[key] = _held(pod)
            self.steps.append((place, change._replace(type=MODIFIED)))

    def other(self, change: Change, place: int) -> None:
        key, document = change.identity, change.document
        kind = document.kind
        if kind in _NOT_READ or not is_built_in(document):
            return
        if change.type == DELETED:
            self._consumers.pop(key, None)
            self._stepped.pop(key, None)
            if kind != "Namespace" and self._last.pop(key, None):
                self.steps.append((place, change))
            return
        now = essence(document), kind in _WITH_STATUS and document.data.get("status")
        if kind in SPREADING_OWNERS:
            document = as_recorded(document)
            now = section(document.data, "spec").get("selector"), True
        if change.time and self._note_decisions(change, place) and key not in self._last:
            unallocated = patched(document, {"status": None})
            self.steps.append((place - 0.75, Change(change.time, ADDED, unallocated)))
        if kind == "ResourceClaim":
            self._consumers[key] = _consumers(document)
        if now != self._last.get(key):
            self._last[key] = now
            self.steps.append((place, change._replace(document=document)))
            if kind == "ResourceClaim":
                self._stepped[key] = place

    def _note_decisions(self, change: Change, place: int) -> bool:
        """Return whether it reserves a ResourceClaim for a pod."""
        claim, namespace = change.document, namespace_of(change.document)
        node = section(claim.data, "metadata", "annotations").get(SELECTED_NODE)
        if claim.kind == "PersistentVolumeClaim" and node and change.identity in self._last:
            self._selected.setdefault((namespace, name_of(claim), str(node)), place)
        if claim.kind != "ResourceClaim":
            return False
        new = _consumers(claim) - self._consumers.get(change.identity, set())
        reservation = _Reservation(place, self._stepped.get(change.identity, place - 0.75), change)
        for name in new:
            self._reserved.setdefault((namespace, name), []).append(reservation)
        return bool(new)

    def _bind(self, life: Life, change: Change, landed: int) -> None:
        pod, node, key = life.document, dumps.node_of(life.document), change.identity
        namespace, arrived = namespace_of(pod), self._arrived.pop(key)
        signs = [self._selected.pop((namespace, name, node), -1) for name in _volume_claims(pod)]
        reserved = self._reserved.pop((namespace, name_of(pod)), [])
        writes = [each.place for each in reserved] + [each for each in signs if each > arrived]
        place = min(writes) - 0.5 if writes else landed
        after = max(arrived, self._stepped.pop(key, 0), *(each.after for each in reserved))
        # A claim that has another step still to come keeps its own turn.
        allocations = tuple(each.claim for each in reserved if each.after < place)
        patch = {"metadata": {"deletionTimestamp": None}, "spec": {"nodeName": None}}
        waiting = patched(pod, patch | {"status": {"phase": "Pending"}})
        self.steps.append((place, Binding(waiting, node, change.time, arrived, after, allocations)))

    def _end(self, change: Change, place: int) -> None:
        key, pod = change.identity, change.document
        del self._life_of[key]
        self._stepped.pop(key, None)
        self._reserved.pop((namespace_of(pod), name_of(pod)), None)
        last, waited = self._last.pop(key, None), self._arrived.pop(key, None) is not None
        if last:
            gone = Nomination(change.time, pod, "") if waited else change._replace(type=DELETED)
            self.steps.append((place, gone))


def _held(pod: Document) -> tuple[Any, ...]:
    """What other pods' placement may depend on."""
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
