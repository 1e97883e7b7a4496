"""Makes pod rows from the plain pod table, or from any other through a column mapping."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.engine.limits import MAX_PODS, MAX_REPLICAS, check_count
from sim.engine.rows import UNKNOWN, PodRows, unique_names
from sim.inputs.documents.pod_templates import JobTemplate, check_overridable
from sim.inputs.files.contents import stem
from sim.inputs.input_warnings import Warn, warn_of_bytes
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.scenario.row_options import MOST_DEVICES, with_devices, with_level
from sim.inputs.tables.cells import Column, whole_number
from sim.inputs.tables.mapping import DEVICES, LABELS, NODE_SELECTOR, REQUESTS, map_columns
from sim.inputs.tables.sheets import Sheet, distinct, mask
from sim.inputs.tables.timestamps import read_timestamps
from sim.objects.decoding import Labels, suggestion
from sim.objects.errors import InputError, Remark, RunOnlyWarning
from sim.objects.meta import QUEUE
from sim.objects.pods.podspec import MAX_RESOURCES, PodTemplate
from sim.objects.values.duration import DAY, LONGEST, NEVER, SECOND
from sim.objects.values.quantity import CPU, GPU, MEMORY, is_extended
from sim.util.arrays import Ints
from sim.util.text import counted

_UNIX_TIMES_FROM = 10 * 365 * DAY  # No trace starts ten years into its own clock.
_LABEL_FIELDS = {"app": "app", "queue": QUEUE}
_MAPPING_HINT = "name it under `columns` in a trace (`inspect --write-scenario` writes one)"


@dataclass(frozen=True)
class Table:
    """A table's rows, with times as the table gives them, before a run moves them to its clock."""

    rows: PodRows
    dated: bool = False  # If true, the times count from 1970.
    # A table without times can only fill a cluster. Replaying it raises this error.
    missing_times_error: str = ""
    # The table's format allows it to have no times, and then its pods all arrive at once.
    all_at_start: bool = False


@dataclass(frozen=True)
class Times:
    """The time columns of a table, as `PodRows` holds them."""

    arrival: Ints
    run_time: Ints
    deadline: Ints
    wait: Ints
    dated: bool = False


def read_table(sheet: Sheet, spec: TraceSpec, jobs: dict[str, JobTemplate], warn: Warn) -> Table:
    """Make a sheet's pod rows.

    `jobs` holds the templates by name. The one named "" is for the rows that name none.
    """
    columns, source = map_columns(sheet, spec, warn), sheet.source
    if not columns:
        raise InputError(
            f"{source}: not Kubernetes objects, a scenario or a known table; a table needs the "
            "columns name, arrival, duration, cpu and memory, or a mapping (`columns`)"
        )
    if spec.templates and "template" not in columns:
        raise InputError(f"{source}: no column says which template a row takes; {_MAPPING_HINT}")
    sheet, columns = _without_jobs_that_never_ran(sheet, columns, warn)
    if not len(sheet):
        warn("the table has no rows, so it adds no jobs: check the export and any `where`", source)
    missing_times_error = _missing_times(sheet, columns)
    times = no_times(len(sheet)) if missing_times_error else read_times(columns, spec.dates, warn)
    template_index, templates, pods = _templates(sheet, columns, jobs, warn)
    if "pods" in columns:
        given = columns["pods"].whole_numbers(empty=NEVER)
        if (empty := given == NEVER).any() and not (spec.template or spec.templates):
            text = (
                f"is empty, so the job has one pod ({counted(empty.sum(), 'row')} in all): fill it"
                " in if it had more"
            )
            warn(text, columns["pods"].place(int(empty.argmax())))
        pods = np.where(given == NEVER, pods, given)
        problem = f"{{}} is not from 1 to the limit of {MAX_REPLICAS:,}"
        columns["pods"].refuse((pods < 1) | (pods > MAX_REPLICAS), problem)
    check_count(pods.sum(), MAX_PODS, "pods", source)
    resources, requests = _requests(sheet, columns, spec, pods, warn)
    for pod_template in templates:
        check_overridable(pod_template, resources, source)
    template_run_times = np.array([pod_template.run_time for pod_template in templates], np.int64)[
        template_index
    ]
    all_at_once = {job.all_at_once for name, job in jobs.items() if name or not spec.templates}
    if spec.all_at_once is None and len(all_at_once) > 1:
        raise InputError(f"{source}: only some templates are all-at-once; set allAtOnce")
    rows = PodRows(
        source,
        row_names(sheet, columns.get("name"), times.arrival, warn),
        arrival=times.arrival,
        run_time=np.where(times.run_time == NEVER, template_run_times, times.run_time),
        deadline=times.deadline,
        initial=np.zeros(len(sheet), bool),
        pods=pods,
        recorded_wait=times.wait,
        template=template_index,
        templates=templates,
        resources=resources,
        requests=requests,
        all_at_once=all_at_once.pop() if spec.all_at_once is None else spec.all_at_once,
    )
    if "duration" in columns and not missing_times_error:
        _warn_of_endless_rows(columns, rows, warn)
    rows = with_devices(rows, _devices(columns, spec, pods))
    return Table(rows.in_order(), times.dated, missing_times_error)


def _warn_of_endless_rows(columns: dict[str, Column], rows: PodRows, warn: Warn) -> None:
    duration = columns["duration"]
    endless = (rows.run_time == NEVER) & (rows.deadline == NEVER)
    # An empty cell is meant as "for ever" in a table that was written for this purpose, which has
    # no other columns. Only in text can it be told from a NaN.
    if duration.sheet.separator and len(columns) >= len(duration.sheet.headers):
        endless &= mask(pc.not_equal(duration.cells, ""))
    if endless.any():
        first = int(endless.argmax())
        text = (
            f"is {duration.cells[first].as_py() or 'empty'}, so the job runs for ever"
            f" ({counted(endless.sum(), 'row')} in all), which raises demand: if it should end,"
            " give a duration, map the columns `start` and `end`, or remove the row"
        )
        warn(RunOnlyWarning(text), duration.place(first))


def _without_jobs_that_never_ran(
    sheet: Sheet, columns: dict[str, Column], warn: Warn
) -> tuple[Sheet, dict[str, Column]]:
    """Leave out the rows of a history that have no start, no end and no duration."""
    if "start" not in columns:
        return sheet, columns
    ran = np.zeros(len(sheet), bool)
    for field in columns.keys() & {"start", "end", "duration"}:
        ran |= mask(pc.not_equal(columns[field].values, ""))
    if ran.all():
        return sheet, columns
    jobs, first = counted(int((~ran).sum()), "job"), sheet.rows[ran.argmin()]
    warn(Remark(f"left out {jobs} that never started or ended, such as row {first}"), sheet.source)
    sheet = sheet.only(ran)
    return sheet, {field: dataclasses.replace(c, sheet=sheet) for field, c in columns.items()}


def _missing_times(sheet: Sheet, columns: dict[str, Column]) -> str:
    """Return an error's text if the table lacks arrivals or run times, and else no text."""
    if "arrival" in columns and columns.keys() & {"duration", "end"}:
        return ""
    missing = "duration" if "arrival" in columns else "arrival"
    hint = suggestion(missing, map(str.lower, sheet.headers))
    return f"{sheet.source}: there is no column {missing}{hint}; {_MAPPING_HINT}"


def no_times(count: int) -> Times:
    """Return the times of rows that all arrive at 0 and run for ever."""
    never = np.full(count, NEVER)
    return Times(np.zeros(count, np.int64), never, never, np.full(count, UNKNOWN))


def read_times(columns: dict[str, Column], order: str | None, warn: Warn) -> Times:
    """Work out each row's times from the columns arrival, start, end, duration and wait."""
    fields = [field for field in ("arrival", "start", "end") if field in columns]
    values, dated = read_timestamps([columns[field] for field in fields], order)
    by_field, source = dict(zip(fields, values, strict=True)), columns["arrival"].sheet.source
    arrival = by_field["arrival"]
    columns["arrival"].refuse(arrival == UNKNOWN, "is empty")
    if arrival.max(initial=0) > 3 * _UNIX_TIMES_FROM:
        problem = "{} is in 1970, decades before other rows; correct the row, or remove it"
        columns["arrival"].refuse(arrival < 365 * DAY, problem)
    if not dated:
        _check_day_numbers(columns["arrival"], arrival, "end" in columns, warn)
    dated = dated or bool(arrival.min(initial=NEVER) > _UNIX_TIMES_FROM and len(arrival))
    never, unknown = np.full(len(arrival), NEVER), np.full(len(arrival), UNKNOWN)
    wait = columns["wait"].durations() if "wait" in columns else unknown
    start = by_field.get("start", arrival + np.maximum(wait, 0))
    started = start != UNKNOWN
    if "start" in columns:
        columns["start"].refuse(started & (start < arrival), "{} is before the row's arrival")
        wait = np.where(started & (wait == UNKNOWN), start - arrival, wait)
    run_time = deadline = never
    if "end" in columns:
        end = by_field["end"]
        ended = end != UNKNOWN
        early = ended & (end < np.maximum(start, arrival))
        columns["end"].refuse(early, "{} is before the row's start or arrival")
        run_time = np.where(started & ended, end - start, NEVER)
        deadline = np.where(~started & ended, end, NEVER)
        if not columns.keys() & {"start", "wait", "duration"}:
            warn(
                "with no start column, run times include the time that jobs waited, so "
                "demand is too high: add one",
                source,
            )
        if "duration" not in columns and (count := int((~started & ~ended).sum())):
            warn(
                RunOnlyWarning(
                    f"{counted(count, 'row')} with no start or end will run for ever, which raises"
                    " demand: give them an end, or remove them"
                ),
                source,
            )
    if "duration" in columns:
        given = columns["duration"].durations()
        columns["duration"].refuse(given > LONGEST, "{} is more than the limit of 100 years")
        run_time = np.where(given == UNKNOWN, run_time, given)
    return Times(arrival, run_time, deadline, wait, dated)


def _check_day_numbers(column: Column, times: Ints, ends: bool, warn: Warn) -> None:
    """Look for dates that a spreadsheet has saved as its days since 1900."""
    in_range = len(times) and times.min() > 40_000 * SECOND and times.max() < 50_000 * SECOND
    if in_range and not column.unit and (times % SECOND).any():
        text = f"{column.header} may hold a spreadsheet's day numbers; map it with the unit d or s"
        if ends:  # Every run time would be wrong too.
            raise InputError(f"{column.sheet.source}: {text}")
        warn(f"{text} (it is read as seconds)", column.sheet.source)


def row_names(sheet: Sheet, column: Column | None, arrival: Ints, warn: Warn) -> pa.Array:
    """Return a unique name for each row. A row without one is named by its number."""
    if column is None or pc.any(pc.equal(column.cells, "")).as_py():
        numbers = pa.array(sheet.rows).cast(pa.string())
        names = pc.binary_join_element_wise("row", numbers, "-")
        if column is None:
            return names
        names = pc.if_else(pc.equal(column.cells, ""), names, column.cells)
    else:
        names = column.cells
    if len(names.unique()) == len(names):
        return names
    # The runs of one pipeline share a name, but only a copy of a row also shares its arrival.
    distinct = pa.table({"name": names, "arrival": arrival}).group_by(["name", "arrival"])
    if repeats := len(names) - len(distinct.aggregate([])):
        text = (
            f"a name is repeated with the same arrival in {counted(repeats, 'row')}; each is a job"
            " of its own, so remove any that were exported twice"
        )
        warn(text, sheet.source)
    return unique_names(names)


def check_gpus(column: Column, amounts: Ints) -> None:
    """Refuse an amount above one GPU that is not whole. The amounts are in thousandths."""
    problem = "{} is neither a share of one GPU nor whole GPUs for each pod"
    column.refuse((amounts > 1000) & (amounts % 1000 != 0), problem)


def _requests(
    sheet: Sheet, columns: dict[str, Column], spec: TraceSpec, pods: Ints, warn: Warn
) -> tuple[tuple[str, ...], Ints]:
    """Return the resources that have a column, and each pod's requests by row and resource."""
    asked = {key[len(REQUESTS) :]: c for key, c in columns.items() if key.startswith(REQUESTS)}
    check_count(len(asked), MAX_RESOURCES, "resources", sheet.source)
    if not (spec.template or spec.templates):
        if not (asked or spec.devices or any(key.startswith(DEVICES) for key in columns)):
            raise InputError(f"{sheet.source}: there is no column cpu or memory; {_MAPPING_HINT}")
        for resource in (CPU, MEMORY):
            if resource not in asked:
                warn(
                    f"there is no column {resource}, so its pods ask for none, and it never limits"
                    " them: add one if it should",
                    sheet.source,
                )
    requests = np.empty((len(sheet), len(asked)), np.int64)
    for index, (resource, column) in enumerate(asked.items()):
        if is_extended(resource) and resource != GPU:
            # Reading the column as CPU gives thousandths, in which a fraction shows.
            thousandths = column.amounts(CPU)
            column.refuse((thousandths > 0) & (thousandths % 1000 != 0), "{} is not a whole number")
        amounts = column.amounts(resource)
        empty = amounts == UNKNOWN
        if resource in (CPU, MEMORY) and empty.any() and not (spec.template or spec.templates):
            text = (
                f"is empty, so its pods ask for none ({counted(empty.sum(), 'row')} in all), and"
                " demand is too low: fill it in"
            )
            warn(text, column.place(int(empty.argmax())))
        if spec.requests_per == "job" or column.header in sheet.job_totals:
            amounts = np.where(amounts == UNKNOWN, UNKNOWN, -(-amounts // pods))
        if resource == GPU:
            check_gpus(column, amounts)
        if (amounts > 0).any():
            least = int(np.where(amounts > 0, amounts, NEVER).argmin())
            warn_of_bytes(
                resource, amounts[least], f"{sheet.source}: row {sheet.rows[least]}", warn
            )
        requests[:, index] = amounts
    return tuple(asked), requests


def _devices(columns: dict[str, Column], spec: TraceSpec, pods: Ints) -> dict[str, Ints]:
    """Return how many devices each pod of each row claims, for each class that has a column."""
    devices = {}
    for field, column in columns.items():
        if field.startswith(DEVICES):
            counts = column.whole_numbers(empty=0)
            if spec.requests_per == "job" or column.header in column.sheet.job_totals:
                counts = -(-counts // pods)
            problem = f"{{}} is not from 0 to {MOST_DEVICES}, the most devices in one claim"
            column.refuse((counts < 0) | (counts > MOST_DEVICES), problem)
            devices[field.removeprefix(DEVICES)] = counts
    return devices


def group_rows(columns: list[Column], count: int) -> tuple[Ints, Ints]:
    """Group the rows that are equal in these columns.

    Return the number of each row's group, and the first row of each group.
    """
    codes, first = np.zeros(count, np.int64), np.zeros(min(count, 1), np.int64)
    for column in columns:
        cell_codes, texts = distinct(column.cells)
        _, first, codes = np.unique(
            codes * len(texts) + cell_codes, return_index=True, return_inverse=True
        )
    return codes, first


def _templates(
    sheet: Sheet, columns: dict[str, Column], jobs: dict[str, JobTemplate], warn: Warn
) -> tuple[Ints, tuple[PodTemplate, ...], Ints]:
    """Make a pod template for each distinct mix of labels, priority and the like.

    Return each row's template index, the templates, and each row's default number of pods.
    """
    describing = {
        field: column
        for field, column in columns.items()
        if field in ("template", "priority", "namespace", "within", *_LABEL_FIELDS)
        or field.startswith((LABELS, NODE_SELECTOR))
    }
    codes, first = group_rows(list(describing.values()), len(sheet))
    cells = {
        field: (c.numbers() if field == "priority" else c.cells).take(first).to_pylist()
        for field, c in describing.items()
    }
    bases = {name: job.read(sheet.source, warn) for name, job in jobs.items()}
    templates, pods, workload = [], [], f"trace/{stem(sheet.source)}"
    for code, row in enumerate(first):
        row_cells = {field: texts[code] for field, texts in cells.items() if texts[code]}
        name = row_cells.pop("template", "")
        if name not in jobs:
            problem = f"there is no template {name[:40]}{suggestion(name, jobs)}"
            raise InputError(f"{columns['template'].place(row)}: {problem}")
        try:
            templates.append(_with_cells(bases[name], row_cells, f"{workload}/{name}".rstrip("/")))
        except ValueError as error:
            raise InputError(f"{columns['priority'].place(row)}: {error}") from None
        pods.append(jobs[name].pods)
    return codes, tuple(templates), np.array(pods, np.int64)[codes]


def _with_cells(base: PodTemplate, row_cells: dict[str, str], workload: str) -> PodTemplate:
    """Return the template with a row's priority, namespace, labels, level and node selector."""
    spec, labels, replace = base.spec, Labels(base.labels), msgspec.structs.replace
    for field, text in row_cells.items():
        if field == "priority" and re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?", text):
            spec = replace(spec, priority=whole_number(text), priority_class_name="")
        elif field == "priority":
            spec = replace(spec, priority=None, priority_class_name=text)
        elif field.startswith(NODE_SELECTOR):
            selector = spec.node_selector | {field.removeprefix(NODE_SELECTOR): text}
            spec = replace(spec, node_selector=Labels(selector))
        elif field == "within":
            base = with_level(base, text)
        elif field != "namespace":
            labels[_LABEL_FIELDS.get(field) or field.removeprefix(LABELS)] = text
    return dataclasses.replace(
        base,
        spec=spec,
        labels=labels,
        namespace=row_cells.get("namespace", base.namespace),
        workload="" if "app" in labels else workload,
    )
