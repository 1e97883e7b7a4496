"""Reads SimKube's traces as recordings of workloads, which then make their own pods."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Any

import msgspec

from sim.inputs.documents.manifests import metadata, namespace_of
from sim.inputs.documents.patches import patched
from sim.inputs.files.contents import File
from sim.inputs.files.strip_fields import strip_unread_fields
from sim.inputs.files.yaml_text import check_depth, too_deep
from sim.inputs.input_warnings import Warn
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED, Change, Identity, Recording
from sim.objects.decoding import Document, decode
from sim.objects.errors import Assumption, InputError
from sim.objects.meta import RUN_TIME
from sim.objects.values.duration import SECOND

_VERSION = 2
_Seconds = Annotated[int, msgspec.Meta(ge=0, lt=4 * 10**9)]
_Run = tuple[int, int]  # A pod ran from one time to the other, in seconds since 1970.
# The pods of these end when they are scaled down, which the trace replays.
_KEEP_PODS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


class _Event(msgspec.Struct):
    ts: _Seconds
    applied_objs: list[dict[str, Any]] = []
    deleted_objs: list[dict[str, Any]] = []


class _Lifecycle(msgspec.Struct, rename="pascal"):
    finished: tuple[_Seconds, _Seconds] | None = None


class _Trace(msgspec.Struct):
    events: list[_Event]
    # The keys are an owner's type and name, and then a hash of the pod's spec.
    pod_lifecycles: dict[tuple[str, str], dict[int, list[_Lifecycle | str]]] = {}


def read_simkube(file: File, warn: Warn) -> Recording:
    """Read a trace of version 2. Raise InputError for any other, or for a damaged one."""
    trace, source = _decoded(file), file.source
    if not any(event.applied_objs for event in trace.events):
        raise InputError(f"{source}: events: the trace has no objects")
    first, last = (extreme(event.ts for event in trace.events) for extreme in (min, max))
    by_object = defaultdict[Identity, list[Change]](list)
    for number, event in sorted(enumerate(trace.events), key=lambda each: each[1].ts):
        for verb, objects in ((ADDED, event.applied_objs), (DELETED, event.deleted_objs)):
            for data in objects:
                document = _document(data, source, f"{source}: events[{number}]")
                change = Change((event.ts - first) * SECOND, verb, document)
                if change.of_pod:
                    warn(
                        "pods that are tracked on their own are left out, so demand is too low:"
                        " track their owners",
                        source,
                    )
                else:
                    by_object[change.identity].append(change)
    runs = _runs(trace)
    changes = [
        change
        for key, of_object in by_object.items()
        for change in _with_run_times(_dated(of_object, first), runs.get(key[1:], []), first, warn)
    ]
    changes.sort(key=lambda change: change.time)
    if changes and changes[0].time:
        # A run takes the date, which CronJobs need, from the objects that are there at its start.
        meta = {"name": namespace_of(changes[0].document) or "default"}
        namespace = Document({"apiVersion": "v1", "kind": "Namespace", "metadata": meta}, source)
        changes[:0] = _dated([Change(0, ADDED, namespace)], first)
    return Recording(source, changes, (last - first) * SECOND, first * SECOND, by_schedsim=False)


def _decoded(file: File) -> _Trace:
    try:
        data = msgspec.msgpack.decode(file.data)
    except RecursionError:
        raise too_deep(file.source) from None
    except (msgspec.DecodeError, ValueError, TypeError):
        raise InputError(f"{file.source}: is not a SimKube trace, or is cut short") from None
    if not isinstance(data, dict) or data.get("version") != _VERSION:
        raise InputError(f"{file.source}: version: only SimKube's format {_VERSION} is read")
    return decode(data, _Trace, file.source)


def _document(data: dict[str, Any], source: str, where: str) -> Document:
    check_depth(data, where)
    if not all(isinstance(x, str) and x for x in (data.get("kind"), metadata(data).get("name"))):
        raise InputError(f"{where}: expected objects with a kind and a name")
    # A status would make the run take up pods that it never made.
    return Document(strip_unread_fields({k: v for k, v in data.items() if k != "status"}), source)


def _runs(trace: _Trace) -> dict[tuple[str, ...], list[_Run]]:
    """Return when the finished pods of each owner ran, by its kind, namespace and name."""
    return {
        (type_.rpartition(".")[2], *name.split("/", 1)): sorted(
            each.finished
            for lifecycles in by_spec.values()
            for each in lifecycles
            if isinstance(each, _Lifecycle) and each.finished
        )
        for (type_, name), by_spec in trace.pod_lifecycles.items()
    }


def _dated(changes: list[Change], first: int) -> list[Change]:
    """Mark one object as a real cluster's, so that what it refers to may be missing."""
    dated, created = [], None
    for change in changes:
        created = created or datetime.fromtimestamp(first + change.time // SECOND, UTC).isoformat()
        document = patched(change.document, {"metadata": {"creationTimestamp": created}})
        dated.append(change._replace(document=document))
        created = None if change.type == DELETED else created
    return dated


def _with_run_times(
    changes: list[Change], runs: list[_Run], first: int, warn: Warn
) -> Iterator[Change]:
    """Give one owner's pods their run time. That of a CronJob changes between its runs."""
    document = changes[0].document
    if not runs or document.kind in _KEEP_PODS:
        yield from changes
        return
    groups = [[runs[0]]]
    for earlier, run in pairwise(runs):
        # No CronJob runs twice in a minute, so pods that start closer together are of one run.
        if document.kind == "CronJob" and run[0] - earlier[0] > 30:
            groups.append([])
        groups[-1].append(run)
    if any(len({end - start for start, end in group}) > 1 for group in groups):
        warn(Assumption("the pods of one job all run for their mean time"), str(document))
    lengths = [statistics.fmean(max(0, end - start) for start, end in each) for each in groups]
    # Each switch comes just after the last run has made its pods, and so before the next does.
    switches = [(each[-1][0] + 1 - first) * SECOND for each in groups[:-1]]
    current, passed = None, 0
    for time, change in sorted(
        [*((each.time, each) for each in changes), *((each, None) for each in switches)],
        key=lambda pair: pair[0],
    ):
        current, passed = change or current, passed + (change is None)
        if current and current.type != DELETED:
            patch: dict[str, Any] = {"metadata": {"annotations": {RUN_TIME: str(lengths[passed])}}}
            if document.kind == "CronJob":
                patch = {"spec": {"jobTemplate": patch}}
            yield Change(time, MODIFIED, patched(current.document, patch))
        elif change:
            yield change
