"""Reads a scenario's workloads. Replicas become a Deployment, and arrivals become pod rows."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.engine.limits import MAX_PODS, MAX_REPLICAS, check_count
from sim.engine.rows import UNKNOWN, PodRows
from sim.inputs.documents.devices import CLAIM
from sim.inputs.documents.manifests import in_cluster, section
from sim.inputs.documents.pod_templates import JobTemplate, check_overridable, job_template
from sim.inputs.generators.arrivals import arrival_times
from sim.inputs.input_warnings import Warn, warn_of_bytes
from sim.inputs.scenario.distributions import Distribution, constant, read_distribution
from sim.inputs.scenario.fields import ArrivalSpec, SpreadSpec, Within, WorkloadSpec
from sim.inputs.scenario.row_options import MOST_DEVICES, with_devices, with_levels
from sim.inputs.scenario.values import as_list, taint_fields, topology_key
from sim.inputs.tables.trace import Stream, substreams
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError, RunOnlyWarning
from sim.objects.meta import GPU_SHARE, QUEUE
from sim.objects.pods.podspec import MAX_RESOURCES, PodTemplate
from sim.objects.validation.strict import strict
from sim.objects.values.duration import NEVER, parse_duration
from sim.objects.values.quantity import (
    CPU,
    GPU,
    MEMORY,
    PODS,
    STORAGE,
    counted,
    is_bytes,
    is_extended,
    parse_quantity,
    scale,
)

_KEPT_KINDS = ("Deployment", "StatefulSet", "ReplicaSet")


@dataclass(frozen=True)
class Generator:
    """A workload with `arrivals`, which draws its jobs anew for each run."""

    name: str
    where: str
    arrivals: ArrivalSpec
    template: PodTemplate
    run_time: Distribution
    pods: Distribution
    requests: dict[str, Distribution]
    all_at_once: bool
    gang: bool
    cluster: str
    devices: dict[str, Distribution]  # It is empty if all jobs claim the same.
    within: Within

    @property
    def is_random(self) -> bool:
        """Whether the seed changes the jobs."""
        distributions = (self.run_time, self.pods, *self.requests.values(), *self.devices.values())
        return self.arrivals.rate is not None or not all(each.constant for each in distributions)

    def rows(self, load: float, until: int | None, stream: Stream, warn: Warn) -> PodRows:
        """Draw the jobs of one run. Each field has its own random stream."""
        rng_for = substreams(stream, f"workload/{self.name}")
        where = f"{self.where}.arrivals"
        times = arrival_times(self.arrivals, load, until, rng_for("arrivals"), where, warn)
        count = len(times)
        pods = self.pods.draw(count, rng_for("pods"))
        check_count(pods.max(initial=0), MAX_REPLICAS, "pods in one job", self.where)
        check_count(pods.sum(), MAX_PODS, "pods", self.where)
        requests = np.empty((count, len(self.requests)), np.int64)
        for index, (resource, sizes) in enumerate(self.requests.items()):
            requests[:, index] = sizes.draw(count, rng_for(f"requests/{resource}"))
        if GPU in self.requests:
            # Above one GPU, only whole ones can be asked for.
            gpus = requests[:, list(self.requests).index(GPU)]
            gpus[gpus > 1000] = (gpus[gpus > 1000] + 500) // 1000 * 1000
        # `pa.array` would import pandas, which takes longer than a small run.
        numbers = pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(np.arange(count))])
        rows = PodRows(
            self.where,
            pc.utf8_replace_slice(numbers.cast(pa.string()), 0, 0, f"{self.name}-"),
            arrival=times,
            run_time=self.run_time.draw(count, rng_for("run time")),
            deadline=np.full(count, NEVER),
            initial=np.zeros(count, bool),
            pods=pods,
            recorded_wait=np.full(count, UNKNOWN),
            template=np.zeros(count, np.int64),
            templates=(self.template,),
            resources=tuple(self.requests),
            requests=requests,
            all_at_once=self.all_at_once,
            cluster=self.cluster,
        )
        devices = {
            name: np.minimum(sizes.draw(count, rng_for(f"devices/{name}")), MOST_DEVICES)
            for name, sizes in self.devices.items()
        }
        return with_levels(with_devices(rows, devices), self.within)


def read_workload(
    name: str, data: Any, source: str, field: str, warn: Warn
) -> Generator | Document:
    """Read an entry of `workloads` as a Generator of jobs, or as a workload object with replicas.

    If the entry's template was a path, it has already been replaced with its Document.
    """
    where = f"{source}: {field}"
    manifest = data.get("template") if isinstance(data, dict) else None
    if isinstance(manifest, Document):
        data = data | {"template": manifest.data}
    spec = strict(data, WorkloadSpec, source, field)
    if isinstance(manifest, dict):
        manifest = Document({"kind": "Pod"} | manifest, f"{where}.template")
    job = job_template(manifest, warn)
    _apply_short_fields(job.pod, name, spec, source, field)
    devices = _devices(spec, where)
    if fixed_devices(data):
        claim = {"name": CLAIM, "resourceClaimTemplateName": name}
        _append(job.pod["spec"], "resourceClaims", claim)
        devices = {}
    template = job.read(where, warn)
    requests = _requests(spec, where, warn)
    check_overridable(template, tuple(requests), f"{where}.requests")
    if spec.replicas is not None:
        workload = _replicated(name, spec.replicas, manifest, job, requests, where)
        return in_cluster(workload, spec.cluster)
    arrivals = spec.arrivals if isinstance(spec.arrivals, dict) else {"rate": spec.arrivals}
    run_time, pods = constant(template.run_time), constant(job.pods)
    if spec.run_time is not None:
        run_time = read_distribution(spec.run_time, parse_duration, f"{where}.runTime")
    elif template.run_time == NEVER:
        warn(
            RunOnlyWarning("has no runTime, so its pods run for ever: give one if they should end"),
            where,
        )
    if spec.pods is not None:
        pods = read_distribution(spec.pods, _pod_count, f"{where}.pods", least=1)
    if template.labels["app"] != name:
        template = dataclasses.replace(template, workload=f"app/{template.namespace}/{name}")
    return Generator(
        name,
        where,
        strict(arrivals, ArrivalSpec, source, f"{field}.arrivals"),
        template,
        run_time,
        pods,
        requests,
        job.all_at_once if spec.all_at_once is None else spec.all_at_once,
        spec.gang,
        spec.cluster,
        devices,
        spec.within,
    )


def fixed_devices(data: dict[str, Any]) -> dict[str, int]:
    """Return the devices of an entry of `workloads`, unless their numbers vary from job to job."""
    counts = section(data, "devices")
    if not all(type(count) is int for count in counts.values()):
        return {}
    return {name: count for name, count in counts.items() if count}


def _devices(spec: WorkloadSpec, where: str) -> dict[str, Distribution]:
    devices = {}
    for name, data in spec.devices.items():
        place = f"{where}.devices.{name}"
        devices[name] = read_distribution(data, _device_count, place, least=1)
        if spec.replicas is not None and type(data) is not int:
            raise InputError(f"{place}: replicas are alike; give one value")
    return devices


def _device_count(value: Any) -> int:
    if type(value) is not int or not 0 <= value <= MOST_DEVICES:
        raise ValueError(f"expected a whole number up to {MOST_DEVICES}, the limit of one claim")
    return value


def check_resource_name(resource: str, where: str) -> None:
    """Raise InputError for a misspelt resource, which would pass for one that no node has."""
    if resource not in (CPU, MEMORY, STORAGE, PODS) and "/" not in resource:
        aliases = {"gpu": GPU, "gpus": GPU, "mem": MEMORY}
        meant = aliases.get(resource.lower(), resource.lower())
        if hint := suggestion(meant, (CPU, MEMORY, STORAGE, PODS, GPU)):
            raise InputError(f"{where}.{resource}: unknown resource{hint}")


def _requests(spec: WorkloadSpec, where: str, warn: Warn) -> dict[str, Distribution]:
    check_count(len(spec.requests), MAX_RESOURCES, "resources", f"{where}.requests")
    requests = {}
    for resource, data in spec.requests.items():
        check_resource_name(resource, f"{where}.requests")
        step = _default_step(resource)
        place = f"{where}.requests.{resource}"
        requests[resource] = read_distribution(data, partial(_amount, resource), place, step)
        least = min(filter(None, requests[resource].values), default=0)
        warn_of_bytes(resource, least, f"{where}.requests", warn)
    return requests


def _default_step(resource: str) -> int:
    """Return what a drawn request is a multiple of, in the resource's counted unit."""
    if is_bytes(resource):
        return 2**20
    return 1000 if resource == GPU else 1


def _amount(resource: str, value: Any) -> int:
    thousandths = parse_quantity(value)
    if is_extended(resource) and thousandths % 1000 and (resource != GPU or thousandths > 1000):
        share = ", or a share of one GPU" if resource == GPU else ""
        raise ValueError(f"must be a whole number{share}")
    return counted(resource, thousandths)


def _pod_count(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= MAX_REPLICAS:
        raise ValueError(f"expected a whole number from 1 to the limit of {MAX_REPLICAS:,}")
    return value


def _apply_short_fields(
    pod: dict[str, Any], name: str, short: WorkloadSpec, source: str, field: str
) -> None:
    """Write a workload's labels, priority, tolerations and other short forms into its pod."""
    meta, spec = pod["metadata"], pod["spec"]
    # A template keeps its own app label, which its affinity and spread may select by.
    meta["labels"] = {"app": name} | meta["labels"] | short.labels
    if short.queue:
        meta["labels"][QUEUE] = short.queue
    if short.namespace:
        meta["namespace"] = short.namespace
    if short.priority is not None:
        spec.pop("priority", None)
        spec.pop("priorityClassName", None)
        if isinstance(short.priority, int):
            spec["priority"] = short.priority
        else:
            spec["priorityClassName"] = short.priority
    if short.node_selector:
        spec["nodeSelector"] = section(spec, "nodeSelector") | short.node_selector
    for number, value in enumerate(short.tolerations):
        try:
            fields = taint_fields(value, needs_effect=False)
        except ValueError as error:
            raise InputError(f"{source}: {field}.tolerations[{number}]: {error}") from None
        if isinstance(value, str) and "=" not in value:
            fields = fields | {"operator": "Exists"}
        _append(spec, "tolerations", fields)
    for value in as_list(short.spread):
        data = {"by": value} if isinstance(value, str) else value
        spread = strict(data, SpreadSpec, source, f"{field}.spread")
        constraint = {
            "maxSkew": spread.max_skew,
            "topologyKey": topology_key(spread.by),
            "whenUnsatisfiable": "DoNotSchedule" if spread.hard else "ScheduleAnyway",
            "labelSelector": {"matchLabels": {"app": meta["labels"]["app"]}},
            "matchLabelKeys": list(spread.match_label_keys),
        }
        _append(spec, "topologySpreadConstraints", constraint)


def _append(spec: dict[str, Any], field: str, item: dict[str, Any]) -> None:
    spec[field] = [*as_list(spec.get(field)), item]


def _replicated(
    name: str,
    replicas: int,
    manifest: Document | None,
    job: JobTemplate,
    requests: dict[str, Distribution],
    where: str,
) -> Document:
    """Make the Deployment, StatefulSet or ReplicaSet of a workload that has `replicas`."""
    for resource, sizes in requests.items():
        if not sizes.constant:
            raise InputError(f"{where}.requests.{resource}: replicas are alike; give one value")
    pod_meta = job.pod["metadata"]
    _set_requests(job.pod, {resource: sizes.values[0] for resource, sizes in requests.items()})
    # A StatefulSet stays one, and a Deployment keeps its strategy.
    base = manifest.data if manifest and manifest.kind in _KEPT_KINDS else {"kind": "Deployment"}
    spec = section(base, "spec") | {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": pod_meta["labels"]["app"]}},
        "template": job.pod,
    }
    workload_meta = {
        "name": name,
        "namespace": pod_meta.pop("namespace", "default"),
        "labels": pod_meta["labels"],
    }
    data = {"apiVersion": "apps/v1", "kind": base["kind"], "metadata": workload_meta, "spec": spec}
    return Document(data, where)


def _set_requests(pod: dict[str, Any], amounts: dict[str, int]) -> None:
    """Put requests in a manifest's first container, as `PodRows.template_with` does for a row."""
    meta, spec = pod["metadata"], pod["spec"]
    gpus = amounts.get(GPU, 0)
    if gpus:
        _append(spec, "tolerations", {"key": GPU, "operator": "Exists", "effect": "NoSchedule"})
    if GPU in amounts:
        meta["annotations"].pop(GPU_SHARE, None)
    first, *others = filter(None, spec["containers"])
    resources = section(first, "resources")
    kept = {
        field: {name: v for name, v in section(resources, field).items() if name not in amounts}
        for field in ("requests", "limits")
    }
    for resource, amount in amounts.items():
        if resource == GPU and 0 < gpus < 1000:
            meta["annotations"][GPU_SHARE] = f"{gpus}m"
        else:
            kept["requests"][resource] = f"{amount}m" if scale(resource) > 1 else str(amount)
    spec["containers"] = [first | {"resources": resources | kept}, *others]
