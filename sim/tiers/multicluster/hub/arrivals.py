"""The arrival on a hub of the rows of a table or generator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from sim.engine.clock import INPUT
from sim.engine.rows import PodRows
from sim.objects.decoding import Document
from sim.objects.errors import Assumption
from sim.objects.meta import ALL_AT_ONCE, GPU_SHARE, RUN_TIME
from sim.objects.pods.podspec import PodSpec, PodTemplate
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import GPU, ResourceList
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import Key
from sim.tiers.multicluster.hub.placement import Placement
from sim.util.memo import Memo

_MOST_RETRIES = 2**31 - 1  # A row's Job never fails for having too many failed pods.


class HubArrivals:
    """The feed turns each row into a Job on the hub, for placements to select.

    It deletes a Job that has finished, so that the hub of a long run holds only live ones.
    """

    def __init__(
        self,
        hub: Hub,
        rows: PodRows,
        apply: Callable[[list[Document]], object],
        delete: Callable[[list[Document]], object],
    ) -> None:
        self._hub, self._rows, self._apply, self._delete = hub, rows, apply, delete
        self._clock = hub.store.clock
        self._next = 0
        self._live: dict[Key, Document] = {}
        self._pods = Memo(self._pod)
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
            self._clock.at(int(self._rows.arrival[self._next]), INPUT, self._arrive)

    def _arrive(self, _: None) -> None:
        rows, first, jobs = self._rows, self._next, []
        while self._next < len(rows) and rows.arrival[self._next] <= self._clock.now:
            job = self._job(self._next)
            key = Key.of(job)
            jobs.append(job)
            self._live[key] = job
            if (deadline := int(rows.deadline[self._next])) != NEVER:
                self._clock.at(max(deadline, self._clock.now), INPUT, self._remove, key)
            self._next += 1
        self._apply(jobs)
        for row, job in enumerate(jobs, first):
            delivery = self._hub.delivery(Key.of(job))
            delivery.set_row_details(bool(rows.initial[row]), int(rows.recorded_wait[row]))
        self._schedule_next_arrival()

    def _job(self, row: int) -> Document:
        """Return the manifest of the Job that stands for a row."""
        rows = self._rows
        template, pod = self._pods[int(rows.template[row]), *rows.requests[row].tolist()]
        pods, run_time = int(rows.pods[row]), int(rows.run_time[row])
        job_annotations = {} if run_time == NEVER else {RUN_TIME: f"{run_time}ns"}
        if rows.all_at_once:
            job_annotations[ALL_AT_ONCE] = "true"
        name = self._unused_name(template.namespace, rows.names[row].as_py())
        meta = {
            "name": name,
            "namespace": template.namespace,
            "labels": pod["metadata"]["labels"],
            "annotations": job_annotations,
        }
        spec = {"parallelism": pods, "completions": pods, "backoffLimit": _MOST_RETRIES}
        data = {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta}
        return Document(data | {"spec": spec | {"template": pod}}, rows.source)

    def _pod(self, key: tuple[int, ...]) -> tuple[PodTemplate, dict[str, Any]]:
        """Return the template and its manifest, for the number of a template and some requests."""
        template = self._rows.template_with(key[0], list(key[1:]))
        annotations = {
            name: text
            for name, text in template.annotations.items()
            if name not in (GPU_SHARE, RUN_TIME)
        }
        if template.gpu_share:
            annotations[GPU_SHARE] = f"{template.gpu_share}m"
        meta = {"labels": dict(template.labels), "annotations": annotations}
        return template, {"metadata": meta, "spec": _as_manifest(_valid_spec(template))}

    def _unused_name(self, namespace: str, name: str) -> str:
        """Add a number to the name if it is taken, since a Job of that name would be replaced."""
        key, number = Key("batch", "Job", namespace, name), 1
        while key in self._hub.objects or key in self._live:
            number += 1
            key = key._replace(name=f"{name}.{number}")
        return key.name

    def _finished(self, placement: Placement, member: Member) -> None:
        """Remove the placement's Jobs that have no replicas left to run anywhere."""
        for key in self._live.keys() & placement.keys:
            delivery = self._hub.delivery(key)
            if not (delivery.missing or delivery.given):
                self._clock.at(self._clock.now, INPUT, self._remove, key)

    def _remove(self, key: Key) -> None:
        if key in self._live:
            self._delete([self._live.pop(key)])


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
    replace = msgspec.structs.replace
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
