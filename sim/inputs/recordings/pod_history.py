"""Works out when each pod of a recording arrived, was bound and ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import metadata, section
from sim.inputs.recordings.lines import DELETED, Change, Identity, Recording, parse_timestamp
from sim.objects.decoding import Document
from sim.objects.values.duration import NEVER


@dataclass(slots=True, eq=False)
class PodHistory:
    """The history of one recorded pod. A time that never came is NEVER."""

    # This is the pod as it was when it was bound, or else when it was last seen.
    document: Document
    arrival: int  # A pod arrives when it is created, or when it loses its last scheduling gate.
    bound: int = NEVER
    end: int = NEVER
    initial: bool = False  # It was on its node at the start.
    # This is false if it was on a node from its creation, or from the start.
    scheduled: bool = True
    disrupted: bool = False  # It was preempted or evicted.
    resized: bool = False
    # It has not been Ready since then. A pod that is being deleted, or has ended, does not count.
    unready_since: int = NEVER


class PodHistories:
    """Follows the pods through a recording's changes, and keeps the history of each."""

    def __init__(self, recording: Recording) -> None:
        self.all: list[PodHistory] = []
        self._origin = recording.origin
        self._present: dict[Identity, PodHistory] = {}

    def follow(self, change: Change) -> PodHistory | None:
        """Take in a pod's change and return its history, or None if the pod had already ended."""
        pod, key = change.document, change.identity
        history, uid = self._present.get(key), metadata(pod.data).get("uid")
        if history and uid and metadata(history.document.data).get("uid") not in (None, uid):
            # A new pod has taken the name, so the earlier one is gone.
            history.end, history = min(history.end, change.time), None
        if change.type == DELETED:
            self._present.pop(key, None)
        elif history is None and not (dumps.is_finished(pod) and not change.time):
            history = self._present[key] = self._begin(change)
            self.all.append(history)
        if history is None or history.end != NEVER:
            return None
        if history.bound == NEVER and section(pod.data, "spec"):
            if _is_gated(history.document) and not _is_gated(pod):
                history.arrival = change.time
            history.document, history.bound = pod, change.time if dumps.node_of(pod) else NEVER
        elif section(pod.data, "spec"):
            same = pod.data["spec"] is history.document.data["spec"]
            history.resized |= not same and _resources(pod) != _resources(history.document)
        history.disrupted = history.disrupted or bool(_condition(pod, "DisruptionTarget"))
        if change.type == DELETED or dumps.is_finished(pod):
            history.end = change.time
        elif history.bound != NEVER and not metadata(pod.data).get("deletionTimestamp"):
            since = min(history.unready_since, change.time)
            history.unready_since = since if _is_unready(pod) else NEVER
        return history

    def _begin(self, change: Change) -> PodHistory:
        """Start the history of a pod that is seen for the first time."""
        pod, now = change.document, change.time
        if not dumps.node_of(pod):
            return PodHistory(pod, now)
        scheduled = _condition(pod, "PodScheduled")
        created_on_node = not scheduled and section(pod.data, "status").get("phase") in (
            None,
            "Pending",
        )
        owner = dumps.owner_of(pod)
        if not now or created_on_node or (owner and owner[0] == "Node"):
            return PodHistory(pod, now, now, initial=not now, scheduled=False)
        # It was created and bound while the recorder was cut off.
        arrival = self._on_clock(metadata(pod.data).get("creationTimestamp"), 0, now)
        return PodHistory(
            pod, arrival, self._on_clock(scheduled.get("lastTransitionTime"), arrival, now)
        )

    def _on_clock(self, text: Any, earliest: int, latest: int) -> int:
        """Put an object's timestamp on the recording's clock, within these bounds."""
        time = parse_timestamp(text)
        if time is None or self._origin is None:
            return latest
        return min(max(time - self._origin, earliest), latest)


def _condition(pod: Document, name: str) -> dict[str, Any]:
    conditions = section(pod.data, "status").get("conditions", ())
    return next((each for each in conditions if each["type"] == name), {})


def _is_unready(pod: Document) -> bool:
    """Tell whether a pod says that it is not Ready, or has not started."""
    if ready := _condition(pod, "Ready"):
        return str(ready.get("status")) != "True"
    return section(pod.data, "status").get("phase") == "Pending"


def _is_gated(pod: Document) -> bool:
    return bool(section(pod.data, "spec").get("schedulingGates"))


def _resources(pod: Document) -> list[Any]:
    containers = section(pod.data, "spec").get("containers")
    if not isinstance(containers, list):
        return []
    return [section(container, "resources", "requests") for container in containers]
