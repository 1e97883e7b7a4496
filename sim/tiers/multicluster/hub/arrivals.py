"""The arrival on a hub of the rows of a table or generator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from sim.engine.api.transaction import Transaction
from sim.engine.clock import INPUT
from sim.engine.rows import PodRows
from sim.objects.decoding import Document, Labels
from sim.objects.errors import Assumption
from sim.objects.kinds.workloads import Job
from sim.objects.meta import ALL_AT_ONCE, GPU_SHARE, RUN_TIME, KubeObject
from sim.objects.pods.podspec import PodSpec, PodTemplate
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import GPU, ResourceList
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import Key
from sim.tiers.multicluster.hub.placement import Placement
from sim.util.memo import Memo

_MOST_RETRIES = 2**31 - 1  # A row's Job never fails for having too many failed pods.


@dataclass(slots=True)
class _AlikeJobs:
    """What the Jobs of the rows with one template, count of pods and requests have in common."""

    namespace: str
    spec: dict[str, Any]
    first: KubeObject | None = None


class HubArrivals:
    """The feed turns each row into a Job on the hub, for placements to select.

    Only the first of the Jobs that differ in no more than name and run time is validated. A Job
    that has finished is deleted, so that the hub of a long run holds only live ones.
    """

    def __init__(self, hub: Hub, rows: PodRows) -> None:
        self._hub, self._rows = hub, rows
        self._clock = hub.store.clock
        self._next = 0
        self._live: set[Key] = set()
        self._alike = Memo(self._alike_jobs)
        for template in rows.templates:
            # Admitting the template now refuses a missing class before the run begins.
            hub.store.admission.admit(template)
            if template.max_per_node:
                hub.store.ledger.warn(
                    Assumption(
                        "a job's cap of pods for each node is lost on a hub, so its pods may share"
                        " nodes"
                    ),
                    rows.source,
                )
        hub.on_finished.append(self._finished)
        self._schedule_next_arrival()

    def _schedule_next_arrival(self) -> None:
        if self._next < len(self._rows):
            self._clock.at(self._rows.arrival.item(self._next), INPUT, self._arrive)

    def _arrive(self, _: None) -> None:
        hub, rows, now = self._hub, self._rows, self._clock.now
        while (row := self._next) < len(rows) and rows.arrival.item(row) <= now:
            key, document, job = self._job(row)
            self._live.add(key)
            if (deadline := rows.deadline.item(row)) != NEVER:
                self._clock.at(max(deadline, now), INPUT, self._remove, key)
            hub.store.put(job)
            hub.put(key, document, job)
            hub.delivery(key).set_row_details(rows.initial.item(row), rows.recorded_wait.item(row))
            self._next += 1
        self._schedule_next_arrival()

    def _job(self, row: int) -> tuple[Key, Document, Job]:
        """Return the key, the manifest and the decoded form of the Job that stands for a row."""
        rows = self._rows
        alike = self._alike[
            rows.template.item(row), rows.pods.item(row), *rows.requests[row].tolist()
        ]
        run_time = rows.run_time.item(row)
        annotations = {} if run_time == NEVER else {RUN_TIME: f"{run_time}ns"}
        if rows.all_at_once:
            annotations[ALL_AT_ONCE] = "true"
        key = self._unused_key(alike.namespace, rows.names[row].as_py())
        meta = {
            "name": key.name,
            "namespace": key.namespace,
            "labels": alike.spec["template"]["metadata"]["labels"],
            "annotations": annotations,
        }
        data = {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": alike.spec}
        document = Document(data, rows.source)
        first = alike.first = alike.first or Transaction(self._hub.store, [document]).objects[0]
        assert isinstance(first, Job)
        own = replace(first.metadata, name=key.name, annotations=Labels(annotations))
        return key, document, replace(first, metadata=own)

    def _alike_jobs(self, key: tuple[int, ...]) -> _AlikeJobs:
        """The key has the number of a template, the count of pods, and their requests."""
        number, pods, *requests = key
        template = self._rows.template_with(number, requests)
        annotations = {
            name: text
            for name, text in template.annotations.items()
            if name not in (GPU_SHARE, RUN_TIME)
        }
        if template.gpu_share:
            annotations[GPU_SHARE] = f"{template.gpu_share}m"
        meta = {"labels": dict(template.labels), "annotations": annotations}
        pod = {"metadata": meta, "spec": _as_manifest(_valid_spec(template))}
        spec = {"parallelism": pods, "completions": pods, "backoffLimit": _MOST_RETRIES}
        return _AlikeJobs(template.namespace, spec | {"template": pod})

    def _unused_key(self, namespace: str, name: str) -> Key:
        """Add a number to the name if it is taken, since a Job of that name would be replaced."""
        key, number = Key("batch", "Job", namespace, name), 1
        while key in self._hub.objects or key in self._live:
            number += 1
            key = key._replace(name=f"{name}.{number}")
        return key

    def _finished(self, placement: Placement, member: Member) -> None:
        """Remove the placement's Jobs that have no replicas left to run anywhere."""
        for key in self._live.intersection(placement.keys):
            delivery = self._hub.delivery(key)
            if not (delivery.missing or delivery.given):
                self._clock.at(self._clock.now, INPUT, self._remove, key)

    def _remove(self, key: Key) -> None:
        if key in self._live:
            self._live.remove(key)
            self._hub.remove(key)


def _valid_spec(template: PodTemplate) -> PodSpec:
    """Return a row's spec in a form that the API server accepts.

    The row's requests may exceed its template's limits, and a manifest names a share of a GPU
    in its annotation alone.
    """
    first, *others = template.spec.containers
    requests, limits = dict(first.resources.requests), dict(first.resources.limits)
    for name in limits.keys() & requests.keys():
        # The limit of an extended resource must equal its request.
        limits[name] = requests[name] if "/" in name else max(limits[name], requests[name])
    if template.gpu_share:
        requests.pop(GPU, None)
        limits.pop(GPU, None)
    resources = replace(
        first.resources, requests=ResourceList(requests), limits=ResourceList(limits)
    )
    return replace(template.spec, containers=(replace(first, resources=resources), *others))


def _as_manifest(value: Any) -> Any:
    """Turn a decoded value back into the form that it has in a manifest."""
    if isinstance(value, ResourceList):
        return {name: f"{amount}m" for name, amount in value.items()}
    if isinstance(value, msgspec.Struct):
        names = zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        fields = {json_name: getattr(value, name) for name, json_name in names}
        return {
            name: _as_manifest(item) for name, item in fields.items() if item not in (None, (), "")
        }
    if isinstance(value, tuple):
        return [_as_manifest(item) for item in value]
    return dict(value) if isinstance(value, dict) else value
