"""Decides what each column of a table means.

A meaning is one of `FIELDS`, or a prefix such as `requests.` and a name.
"""

from __future__ import annotations

import re

from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.tables.cells import Column
from sim.inputs.tables.headers import stated_unit
from sim.inputs.tables.sheets import Sheet, plain_name
from sim.inputs.tables.units import size_of
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError, Remark
from sim.objects.values.quantity import CPU, GPU, MEMORY, STORAGE, is_bytes

TIMES = ("arrival", "start", "end", "duration", "wait")
FIELDS = (
    *("name", *TIMES, "pods", "priority", "namespace", "app", "queue", "template"),
    "within",
    *(CPU, MEMORY, STORAGE, "gpu"),
)
REQUESTS, LABELS, NODE_SELECTOR, DEVICES = "requests.", "labels.", "nodeSelector.", "devices."
_BRACKETED = re.compile(r"(.+?) ?[(\[]([\w%]+)[)\]]")
_RESOURCE = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[\w.-]+|hugepages-\w+")
_LABEL_DOMAINS = ("kubernetes.io/", "karpenter.")


def named_headers(spec: TraceSpec) -> list[str]:
    """List the headers that a trace's mapping names, with and without its units."""
    named = [text for text in spec.columns.values() if text]
    return [*named, *(text.rpartition(" ")[0] or text for text in named)]


def meaning_of(header: str) -> str:
    """Return what a header means with no mapping, or no text. A unit may follow it in brackets."""
    bracketed = _BRACKETED.fullmatch(header)
    meaning = _meaning(_usual_spelling(bracketed[1] if bracketed else header))
    if bracketed and not (_unit_in(header, meaning) or size_of(bracketed[2]) == 1):
        return ""
    return meaning


def map_columns(sheet: Sheet, spec: TraceSpec, warn: Warn) -> dict[str, Column]:
    """Return the columns by meaning, and warn of those that are not used.

    A column that the trace's `columns` do not name means what its own header says.
    """
    columns: dict[str, Column] = {}
    decided = set()
    for field, text in spec.columns.items():
        meaning = _meaning(field)
        if not meaning:
            hint = suggestion(field, FIELDS) or f" (try {LABELS}{field} or {REQUESTS}{field})"
            raise InputError(f"{sheet.source}: columns.{field}: unknown field{hint}")
        if meaning in decided:
            raise InputError(f"{sheet.source}: columns.{field}: is mapped twice")
        decided.add(meaning)
        if text is not None:
            columns[meaning] = column_of(sheet, field, text, spec)
    if "end" in columns:
        decided.add("duration")
    if not spec.templates:
        decided.add("template")
    mapped = {column.index for column in columns.values()}
    for index, header in enumerate(sheet.headers):
        meaning = meaning_of(header)
        if meaning and meaning not in decided and index not in mapped:
            if meaning in columns:
                both = f"{columns[meaning].header} and {header}"
                raise InputError(f"{sheet.source}: the columns {both} mean the same")
            columns[meaning] = Column(sheet, index, _unit_in(header, meaning), spec.decimal)
    used = {column.index for column in columns.values()}
    open_fields = set(FIELDS) - {_field_name(meaning) for meaning in (*columns, *decided)}
    unused = [
        header[:40] + suggestion(header.lower(), open_fields)
        for index, header in enumerate(sheet.headers)
        if index not in used
        and header not in sheet.filtered_by
        and meaning_of(header) not in _switched_off(spec)
    ]
    if unused:
        warn(Remark(f"columns that are not used: {', '.join(unused)}"), sheet.source)
    return columns


def _switched_off(spec: TraceSpec) -> set[str]:
    """Return the meanings that the trace maps to null."""
    return {_meaning(field) for field, text in spec.columns.items() if text is None}


def _field_name(meaning: str) -> str:
    return "gpu" if meaning == REQUESTS + GPU else meaning.removeprefix(REQUESTS)


def _usual_spelling(header: str) -> str:
    for field in (*FIELDS, GPU):
        if plain_name(field) == plain_name(header):
            return field
    return header.lower() if header.isupper() or header.istitle() else header


def with_named_columns(sheet: Sheet, known: dict[str, Column], warn: Warn) -> dict[str, Column]:
    """Add the columns whose headers name a label or a resource, and warn of the others.

    A header such as `example.com/name` is a resource, unless its domain is one of nodes' labels.
    """
    columns, unused = dict(known), []
    for column in known.values():
        sheet.find(column.header)  # This refuses a header that is there twice.
    used = {column.index for column in known.values()}
    for index, header in enumerate(sheet.headers):
        if index in used:
            continue
        meaning = meaning_of(header)
        if meaning.startswith(REQUESTS) and any(each in meaning for each in _LABEL_DOMAINS):
            meaning = LABELS + meaning.removeprefix(REQUESTS)
        if meaning.startswith((LABELS, REQUESTS)):
            columns[meaning] = Column(sheet, index)
        else:
            unused.append(header[:40])
    if unused:
        warn(Remark(f"columns that are not used: {', '.join(unused)}"), sheet.source)
    return columns


def _meaning(field: str) -> str:
    """Return the one spelling of what a field means, or no text if the field is unknown."""
    if field.startswith((REQUESTS, LABELS, NODE_SELECTOR, DEVICES)):
        return "" if field.endswith(".") else field
    if field in (CPU, MEMORY, STORAGE, "gpu") or _RESOURCE.fullmatch(field):
        return REQUESTS + (GPU if field == "gpu" else field)
    return field if field in FIELDS else ""


def _unit_in(header: str, meaning: str) -> str:
    """Return the unit that a header states, as `Minutes` and `memory_mib` do."""
    resource = meaning.removeprefix(REQUESTS)
    measures = "time" if meaning in TIMES else "bytes" if is_bytes(resource) else resource
    return stated_unit(header, measures)


def column_of(sheet: Sheet, field: str, text: str, spec: TraceSpec) -> Column:
    """Find the column that a mapping names, as `Header` or as `Header unit`."""
    meaning = meaning_of(field)
    index, name, unit = sheet.find(text), text, ""
    if index is None and " " in text and (meaning in TIMES or meaning.startswith(REQUESTS)):
        name, _, unit = text.rpartition(" ")
        index = sheet.find(name)
    if index is None:
        hint = suggestion(name, sheet.headers)
        raise InputError(f"{sheet.source}: columns.{field}: there is no column {text}{hint}")
    return Column(sheet, index, unit or _unit_in(sheet.headers[index], meaning), spec.decimal)
