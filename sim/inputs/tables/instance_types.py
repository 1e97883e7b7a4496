"""Reads a table that has a row for each instance type, or for each of its offerings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow.compute as pc

from sim.engine.rows import UNKNOWN
from sim.inputs.documents.machines import Machine, price_list
from sim.inputs.input_warnings import Warn, warn_of_bytes
from sim.inputs.scenario.values import Price
from sim.inputs.tables.cells import Column
from sim.inputs.tables.headers import JOBS, RESOURCES, Synonyms, guess
from sim.inputs.tables.mapping import LABELS, REQUESTS, with_named_columns
from sim.inputs.tables.node_table import lists_nodes
from sim.inputs.tables.sheets import Sheet, mask
from sim.objects.catalog.kinds import ON_DEMAND, SPOT, InterruptionRate
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS, STORAGE

_TRAITS = {
    "family": Synonyms("family"),
    "category": Synonyms("category"),
    "generation": Synonyms("generation"),
    "size": Synonyms("size"),
    "hypervisor": Synonyms("hypervisor"),
    "cpu-manufacturer": Synonyms("cpumanufacturer"),
    "gpu-manufacturer": Synonyms("gpumanufacturer"),
    "gpu-name": Synonyms("gpuname gpumodel gputype"),
    "accelerator-count": Synonyms("accelerators"),
}
_FIELDS = {
    "name": Synonyms("instancetype apiname machinetype name type instance"),
    # The word "on" does not count in a header.
    ON_DEMAND: Synonyms("demandprice demand demandcost linuxdemandcost ondemandprice ondemand"),
    SPOT: Synonyms("spotprice spot spotcost linuxspotaveragecost"),
    "price": Synonyms("price priceperhour hourlyprice"),
    "interruptions": Synonyms("spotinterruptions interruptions interruptionrate"),
    "zone": Synonyms("zone az availabilityzone"),
    "arch": Synonyms("arch architecture"),
    PODS: Synonyms("pods maxpods"),
    **_TRAITS,
}
_SIZES = RESOURCES | {MEMORY: Synonyms("memory mem ram instancememory", "bytes")}
_OF_NODES = {"node": Synonyms("node nodename hostname pool nodepool nodegroup count nodes")}
HEADERS = ("instancetype", "ondemandprice", "spotprice", "vcpus")


def lists_instance_types(sheet: Sheet) -> bool:
    """Tell whether a table has names and prices, and nothing of jobs or of single nodes."""
    found = guess(sheet.headers, _FIELDS).keys()
    of_jobs = guess(sheet.headers, JOBS).keys() & {"arrival", "duration", "end", "namespace"}
    if "name" not in found or of_jobs or guess(sheet.headers, _OF_NODES):
        return False
    return bool(found & {ON_DEMAND, SPOT}) or ("price" in found and not lists_nodes(sheet))


def read_instance_types(sheet: Sheet, warn: Warn) -> list[Document]:
    """Make an InstanceType of each name. A table without sizes becomes a PriceList."""
    columns = _columns(sheet, warn)
    names = columns["name"]
    names.refuse(mask(pc.equal(names.cells, "")), "is empty")
    offerings = _offerings(columns)
    if not columns.keys() & {CPU, MEMORY}:
        return [price_list({"offerings": offerings}, sheet.source)]
    for resource in (CPU, MEMORY):
        if resource not in columns:
            raise InputError(f"{sheet.source}: a table of instance types needs a column {resource}")
    sizes = _sizes(columns, warn)
    texts = {field: column.values.to_pylist() for field, column in columns.items()}
    rates = _parsed(columns.get("interruptions"), _rate)
    machines: dict[str, Machine] = {}
    for row, name in enumerate(names.cells.to_pylist()):
        cells = {field: each[row] for field, each in texts.items() if each[row] not in ("", "0")}
        size = {field: each[row] for field, each in sizes.items() if each[row] != UNKNOWN}
        machines[name] = Machine(
            name,
            size[CPU],
            size[MEMORY],
            cells.get("arch", ""),
            size.get(PODS, 110),
            size.get("gpu", 0) // 1000,
            size.get(STORAGE),
            {field: cells[field] for field in _TRAITS if field in cells},
            _under(LABELS, cells),
            _under(REQUESTS, size),
            {"offerings": offerings[name], "spotInterruptions": rates.get(row)},
        )
    return [machine.document(sheet.source) for machine in machines.values()]


def _under(prefix: str, cells: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): cell for key, cell in cells.items() if key.startswith(prefix)}


def _columns(sheet: Sheet, warn: Warn) -> dict[str, Column]:
    """Return the columns by field. One that says what is allocatable has a request's prefix."""
    headers = sheet.headers
    allocatable = [header for header in headers if "allocatable" in header.lower()]
    found = guess(headers, _FIELDS)
    net = guess(allocatable, _SIZES)
    found |= net | guess([header for header in headers if header not in allocatable], _SIZES)
    found |= {REQUESTS + field: each for field, each in net.items() if field != "gpu"}
    columns = {
        field: Column(sheet, headers.index(header), unit) for field, (header, unit) in found.items()
    }
    return with_named_columns(sheet, columns, warn)


def _sizes(columns: dict[str, Column], warn: Warn) -> dict[str, list[int]]:
    sizes = {}
    for field, column in columns.items():
        if field in (*_SIZES, PODS) or field.startswith(REQUESTS):
            resource = GPU if field == "gpu" else field.removeprefix(REQUESTS)
            amounts = column.amounts(resource)
            if field in (CPU, MEMORY):
                column.refuse(amounts == UNKNOWN, "is empty")
            if (amounts > 0).any():
                warn_of_bytes(resource, amounts[amounts > 0].min(), column.sheet.source, warn)
            sizes[field] = amounts.tolist()
    return sizes


def _offerings(columns: dict[str, Column]) -> dict[str, list[dict[str, Any]]]:
    """Return the offerings of each name. Several rows of one name must differ in their zones."""
    names = columns["name"]
    zones = columns["zone"].values.to_pylist() if "zone" in columns else [""] * len(names.cells)
    prices = {
        ON_DEMAND: _prices(columns.get(ON_DEMAND) or columns.get("price")),
        SPOT: _prices(columns.get(SPOT)),
    }
    offerings: dict[str, list[dict[str, Any]]] = {}
    seen = set()
    for row, (name, zone) in enumerate(zip(names.cells.to_pylist(), zones, strict=True)):
        if (name, zone) in seen:
            raise InputError(f"{names.place(row)}: {name[:40]!r} is there twice")
        seen.add((name, zone))
        offerings.setdefault(name, []).extend(
            {"zone": zone, "capacityType": kind, "price": by_row[row]}
            for kind, by_row in prices.items()
            if row in by_row
        )
    return offerings


def _prices(column: Column | None) -> dict[int, float]:
    def read(text: str) -> float | None:
        text = text.removesuffix("hourly").strip("$€£ \xa0")
        if text.lower() == "unavailable":
            return None
        return float(Price.parse(text if "/" in text else f"{text}/h"))

    return _parsed(column, read)


def _rate(text: str) -> str:
    """Check a rate of interruption. A bare percentage is for a month, as AWS states it."""
    text = f"{text}/month" if text.endswith("%") else text
    InterruptionRate.parse(text)
    return text


def _parsed(column: Column | None, read: Callable[[str], Any]) -> dict[int, Any]:
    """Read the cells that have a value, by row."""
    if column is None:
        return {}
    values = {}
    for row, text in enumerate(column.numbers().to_pylist()):
        try:
            if text and (value := read(text)) is not None:
                values[row] = value
        except ValueError as error:
            raise InputError(f"{column.place(row)}: {error}") from None
    return values
