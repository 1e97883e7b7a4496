"""Reads Alibaba's public GPU traces: openb (2023) and DLRM (2025)."""

from __future__ import annotations

import dataclasses
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc

from sim.engine.limits import MAX_NODES, check_count
from sim.engine.rows import UNKNOWN, PodRows
from sim.inputs.documents.pod_templates import JobTemplate
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.tables.cells import Column
from sim.inputs.tables.pod_table import (
    Table,
    check_gpus,
    group_rows,
    no_times,
    read_times,
    row_names,
)
from sim.inputs.tables.sheets import Sheet, mask
from sim.objects.decoding import Document, Labels
from sim.objects.errors import InputError
from sim.objects.meta import GPU_MODEL, HOSTNAME, POOL
from sim.objects.pods.podspec import PodTemplate
from sim.objects.values.affinity import NodeAffinity
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS, STORAGE
from sim.objects.values.selectors import NodeSelector, NodeSelectorTerm, Requirement
from sim.util.arrays import Ints

OPENB_NODES = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
OPENB_PODS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
DLRM = ("instance_sn", "role", "app_name", "cpu_request", "gpu_request", "max_instance_per_node")
_TIMES = {"arrival": "creation_time", "start": "scheduled_time", "end": "deletion_time"}
_DLRM_REQUESTS = {
    CPU: ("cpu_request", ""),
    MEMORY: ("memory_request", "Gi"),
    STORAGE: ("disk_request", "Gi"),
    "rdma": ("rdma_request", ""),
    GPU: ("gpu_request", ""),
}


def _column(sheet: Sheet, name: str, unit: str = "", decimal: str | None = None) -> Column:
    index = sheet.find(name)
    if index is None:
        raise InputError(f"{sheet.source}: there is no column {name}")
    return Column(sheet, index, unit, decimal)


def _amounts(column: Column, resource: str) -> Ints:
    amounts = column.amounts(resource)
    column.refuse(amounts == UNKNOWN, "is empty")
    return amounts


def openb_nodes(sheet: Sheet) -> list[Document]:
    """Make a Node of each row of openb's node list. The nodes are pooled by GPU model."""
    check_count(len(sheet), MAX_NODES, "nodes", sheet.source)
    names = _column(sheet, "sn")
    names.refuse(mask(pc.equal(names.cells, "")), "is empty")
    repeated = np.ones(len(sheet), bool)
    repeated[group_rows([names], len(sheet))[1]] = False
    names.refuse(repeated, "{} is there twice")
    documents = []
    for name, model, cpu, memory, gpus in zip(
        names.cells.to_pylist(),
        _column(sheet, "model").values.to_pylist(),
        _amounts(_column(sheet, "cpu_milli", "m"), CPU).tolist(),
        _amounts(_column(sheet, "memory_mib", "Mi"), MEMORY).tolist(),
        _column(sheet, "gpu").whole_numbers(empty=0).tolist(),
        strict=True,
    ):
        labels = {HOSTNAME: name}
        if model:
            labels[GPU_MODEL] = model
        allocatable = {CPU: f"{cpu}m", MEMORY: str(memory), PODS: "110"}
        if gpus:
            allocatable[GPU] = str(gpus)
        pool = model or ("gpu" if gpus else "cpu")
        meta = {"name": name, "labels": labels, "annotations": {POOL: pool}}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": meta}
        documents.append(Document(node | {"status": {"allocatable": allocatable}}, sheet.source))
    return documents


def openb_pods(sheet: Sheet, spec: TraceSpec, job: JobTemplate, warn: Warn) -> Table:
    """Make pod rows from openb's pod list, which need not have time columns."""

    def column(name: str, unit: str = "") -> Column:
        return _column(sheet, name, unit, spec.decimal)

    gpus = _amounts(column("num_gpu"), "count") * _amounts(column("gpu_milli", "m"), GPU)
    check_gpus(column("gpu_milli"), gpus)
    requests = {
        CPU: _amounts(column("cpu_milli", "m"), CPU),
        MEMORY: _amounts(column("memory_mib", "Mi"), MEMORY),
        GPU: gpus,
    }
    if any(sheet.has(name) for name in _TIMES.values()):
        times = read_times({field: column(name) for field, name in _TIMES.items()}, None, warn)
    else:
        times = no_times(len(sheet))
    base = dataclasses.replace(job.read(sheet.source, warn), workload="trace/openb")
    templates, codes = [base], np.zeros(len(sheet), np.int64)
    if sheet.has("gpu_spec"):
        models = column("gpu_spec")
        codes, first = group_rows([models], len(sheet))
        templates += [_on_models(base, text) for text in models.values.take(first).to_pylist()]
        codes = np.where(gpus > 0, codes + 1, 0)
    rows = _rows(
        sheet,
        requests,
        names=row_names(sheet, column("name"), times.arrival, warn),
        arrival=times.arrival,
        run_time=times.run_time,
        deadline=times.deadline,
        initial=np.zeros(len(sheet), bool),
        recorded_wait=times.wait,
        template=codes,
        templates=tuple(templates),
    )
    return Table(rows, times.dated, all_at_start=not sheet.has("creation_time"))


def _on_models(base: PodTemplate, text: str) -> PodTemplate:
    """Narrow a template's required node affinity to the GPU models in a cell such as `A|B`."""
    if not text:
        return base
    replace, affinity = msgspec.structs.replace, base.spec.affinity
    wanted = Requirement(GPU_MODEL, "In", tuple(sorted({m.strip() for m in text.split("|")})))
    required = affinity.node_affinity.required or NodeSelector((NodeSelectorTerm(),))
    terms = tuple(
        replace(term, match_expressions=(*term.match_expressions, wanted))
        for term in required.node_selector_terms
    )
    narrowed = NodeAffinity(NodeSelector(terms), affinity.node_affinity.preferred)
    spec = replace(base.spec, affinity=replace(affinity, node_affinity=narrowed))
    return dataclasses.replace(base, spec=spec)


def dlrm(sheet: Sheet, spec: TraceSpec, job: JobTemplate, warn: Warn) -> Table:
    """Make pod rows from the DLRM trace. A row without a creation time is there from the start."""

    def column(name: str, unit: str = "") -> Column:
        return _column(sheet, name, unit, spec.decimal)

    requests = {name: _amounts(column(*where), name) for name, where in _DLRM_REQUESTS.items()}
    check_gpus(column("gpu_request"), requests[GPU])
    created, started, deleted = (column(name).durations() for name in _TIMES.values())
    initial, ends = created == UNKNOWN, deleted != UNKNOWN
    ran = ~initial & (started != UNKNOWN)
    column("scheduled_time").refuse(ran & (started < created), "{} is before creation_time")
    early = ends & (deleted < np.maximum(created, started))
    column("deletion_time").refuse(early, "{} is before the row's start")
    app, role, cap = column("app_name"), column("role"), column("max_instance_per_node")
    codes, first = group_rows([app, role, cap], len(sheet))
    base = job.read(sheet.source, warn)
    templates = tuple(
        dataclasses.replace(
            base, labels=Labels(base.labels, app=name, role=part), max_per_node=max(most, 0)
        )
        for name, part, most in zip(
            app.cells.take(first).to_pylist(),
            role.cells.take(first).to_pylist(),
            cap.whole_numbers()[first].tolist(),
            strict=True,
        )
    )
    rows = _rows(
        sheet,
        requests,
        names=row_names(sheet, column("instance_sn"), created, warn),
        arrival=np.maximum(created, 0),
        run_time=np.where(ran & ends, deleted - started, NEVER),
        deadline=np.where(~ran & ends, deleted, NEVER),
        initial=initial,
        recorded_wait=np.where(ran, started - created, UNKNOWN),
        template=codes,
        templates=templates,
    )
    return Table(rows)


def _rows(sheet: Sheet, requests: dict[str, Ints], **columns: Any) -> PodRows:
    return PodRows(
        sheet.source,
        pods=np.ones(len(sheet), np.int64),
        resources=tuple(requests),
        requests=np.column_stack(list(requests.values())),
        **columns,
    ).in_order()
