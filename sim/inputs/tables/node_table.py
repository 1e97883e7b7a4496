"""Makes Nodes from a table that has a row for each node, or for each group of alike nodes."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sim.engine.limits import MAX_NODES, check_count
from sim.engine.rows import UNKNOWN
from sim.inputs.input_warnings import Warn, warn_of_bytes
from sim.inputs.scenario.values import Price, taint_fields
from sim.inputs.tables.cells import Column
from sim.inputs.tables.headers import JOBS, RESOURCES, Synonyms, guess
from sim.inputs.tables.mapping import LABELS, REQUESTS, with_named_columns
from sim.inputs.tables.sheets import Sheet, mask, plain_name
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.node import KUBELET_LABELS
from sim.objects.meta import GPU_MODEL, HOSTNAME, INSTANCE_TYPE, POOL, PRICE, ZONE
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS

_LABELS = {"zone": ZONE, "model": GPU_MODEL, "type": INSTANCE_TYPE, "pool": POOL}
_FIELDS = {
    "node": Synonyms("node nodename nodeid hostname host machine machineid server"),
    "name": Synonyms("name"),
    "pool": Synonyms("pool nodepool nodegroup"),
    "zone": Synonyms("zone az availabilityzone"),
    "type": Synonyms("instancetype machinetype"),
    "model": Synonyms("gpumodel gputype gpuproduct"),
    "taints": Synonyms("taints taint"),
    "price": Synonyms("price priceperhour hourlyprice"),
    "count": Synonyms("count nodes quantity"),
    PODS: Synonyms("pods maxpods"),
    **RESOURCES,
}
HEADERS = tuple(name for synonyms in _FIELDS.values() for name in synonyms.names.split()[:2])


def lists_nodes(sheet: Sheet) -> bool:
    """Tell whether a table has sizes, a header that only nodes have, and nothing of jobs."""
    found, of_jobs = _guess(sheet), guess(sheet.headers, JOBS)
    if of_jobs.keys() & {"arrival", "duration", "end"} or not found.keys() & RESOURCES.keys():
        return False
    if "node" in found:
        # Beside another name or a namespace, a node is where a pod runs.
        named = "name" in of_jobs and plain_name(of_jobs["name"].header) != "id"
        return not named and "namespace" not in of_jobs
    if "name" in found:
        return bool(found.keys() & {"pool", "zone", "type", "taints"})
    return found.keys() >= {"pool", "count"}


def read_nodes(sheet: Sheet, warn: Warn) -> list[Document]:
    """Make the nodes. Without a column of pools, they are pooled by type or by GPU model."""
    columns = with_named_columns(sheet, _guess(sheet), warn)
    names = next(columns[field] for field in ("node", "name", "pool") if field in columns)
    names.refuse(mask(pc.equal(names.cells, "")), "is empty")
    if not len(sheet):
        warn("the table has no rows, so it adds no nodes: check the export", sheet.source)
    counts = np.ones(len(sheet), np.int64)
    if "count" in columns:
        counts = columns["count"].whole_numbers()
        columns["count"].refuse(counts < 0, "{} is not a number of nodes")
    check_count(counts.sum(), MAX_NODES, "nodes", sheet.source)
    sizes = _sizes(sheet, columns, warn)
    texts = {
        field: (column.numbers() if field == "price" else column.values).to_pylist()
        for field, column in columns.items()
    }
    nodes: dict[str, Document] = {}
    made: dict[str, int] = {}
    for row, name in enumerate(names.cells.to_pylist()):
        cells = {field: each[row] for field, each in texts.items() if each[row]}
        labels, annotations, taints = _description(cells, columns, row)
        allocatable = {PODS: "110"} | {key: each[row] for key, each in sizes.items() if each[row]}
        for _ in range(counts[row]):
            made[name] = made.get(name, 0) + 1
            numbered = counts[row] > 1 or names is columns.get("pool")
            own = f"{name}-{made[name]}" if numbered else name
            if own in nodes:
                raise InputError(f"{names.place(row)}: {own[:40]!r} is there twice")
            meta = {"name": own, "labels": {HOSTNAME: own} | labels, "annotations": annotations}
            node = {"apiVersion": "v1", "kind": "Node", "metadata": meta}
            parts = {"spec": {"taints": taints}, "status": {"allocatable": allocatable}}
            nodes[own] = Document(node | parts, sheet.source)
    return list(nodes.values())


def _guess(sheet: Sheet) -> dict[str, Column]:
    found = {
        field: Column(sheet, sheet.headers.index(header), unit)
        for field, (header, unit) in guess(sheet.headers, _FIELDS).items()
    }
    # A header such as `node_count` has the words of a node's name, but counts nodes.
    if "node" in found and re.search("count|num", found["node"].header, re.IGNORECASE):
        found["count"] = found.pop("node")
    return found


def _sizes(sheet: Sheet, columns: dict[str, Column], warn: Warn) -> dict[str, list[str]]:
    """Return each row's quantity of each resource, with no text where it has none."""
    sizes = {}
    for field, column in columns.items():
        if field in (*RESOURCES, PODS) or field.startswith(REQUESTS):
            resource = GPU if field == "gpu" else field.removeprefix(REQUESTS)
            amounts = column.amounts(resource)
            if resource in (CPU, MEMORY):
                column.refuse(amounts == UNKNOWN, "is empty")
            if resource == GPU:
                column.refuse((amounts > 0) & (amounts % 1000 != 0), "{} is not a whole number")
            if (amounts > 0).any():
                warn_of_bytes(resource, amounts[amounts > 0].min(), sheet.source, warn)
            unit = "m" if resource in (CPU, GPU) else ""
            sizes[resource] = [f"{each}{unit}" if each > 0 else "" for each in amounts.tolist()]
    for resource in (CPU, MEMORY):
        if resource not in sizes:
            text = (
                f"there is no column {resource}, so no pod that asks for it fits these nodes: add"
                " one"
            )
            warn(text, sheet.source)
    return sizes


def _description(
    cells: dict[str, str], columns: dict[str, Column], row: int
) -> tuple[dict[str, str], dict[str, str], list[Any]]:
    """Return the labels, the annotations and the taints of one row's nodes."""
    labels = KUBELET_LABELS | {
        _LABELS.get(field) or field.removeprefix(LABELS): text
        for field, text in cells.items()
        if field in _LABELS or field.startswith(LABELS)
    }
    annotations = {}
    if "model" in cells and not cells.keys() & {"pool", "type"}:
        annotations[POOL] = cells["model"]
    field = "price"
    try:
        if field in cells:
            price = cells[field].strip("$€£ \xa0")
            hourly = "hour" in columns[field].header.lower() and "/" not in price
            annotations[PRICE] = str(float(Price.parse(f"{price}/h" if hourly else price)))
        field = "taints"
        listed = re.findall(r"[^\s,;]+", cells.get(field, "").replace("<none>", ""))
        return labels, annotations, [taint_fields(each, needs_effect=True) for each in listed]
    except ValueError as error:
        raise InputError(f"{columns[field].place(row)}: {error}") from None
