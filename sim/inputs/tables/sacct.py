"""Reads the output of Slurm's `sacct` as a pod table, with a pod for each of a job's nodes."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.engine.rows import UNKNOWN
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.tables.cells import Column, matching
from sim.inputs.tables.mapping import meaning_of
from sim.inputs.tables.sheets import Sheet, plain_name
from sim.objects.errors import InputError
from sim.util.arrays import Ints
from sim.util.text import counted

_IDS = ("JobID", "JobIDRaw")
_TRES = ("AllocTRES", "ReqTRES")
_CPUS = ("AllocCPUS", "NCPUS", "ReqCPUS")
_NODES = ("AllocNodes", "NNodes", "ReqNodes")
HEADERS = (*_IDS, *_TRES, *_CPUS, *_NODES, "Submit", "Elapsed", "ReqMem")
_COMMAND = "sacct -a -X -P -o JobID,Submit,Start,End,Elapsed,AllocTRES,ReqTRES"
_STEP = r"\.(?:bat|ext|int|\d+(?:\+\d*)?$)"
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?(?:[eE]\+?\d\d?)?) ?(?:([KMGTP])(?:i?B|i)?)?([cn?]?)")
_MEBIBYTE = 2**20


def is_sacct(sheet: Sheet) -> bool:
    if any(map(sheet.has, (*_TRES, "ReqMem", "AllocCPUS"))):
        return any(map(sheet.has, (*_IDS, "Submit")))
    return sheet.has("Submit") and any(map(sheet.has, _IDS)) and any(map(sheet.has, _CPUS))


def as_pod_table(sheet: Sheet, spec: TraceSpec, wanted: list[str]) -> Sheet:
    """Drop the steps, and add the pod table's columns that the trace does not map itself.

    Slurm's own columns stay only if `wanted` has them. Its `Priority`, for one, orders a
    queue, and would make pods preempt each other.
    """
    given = {meaning_of(field) for field in spec.columns}
    own = {meaning_of(header) for header in sheet.headers if plain_name(header) != "priority"}
    if not (sheet.has("Submit") or "arrival" in given | own or spec.fill):
        raise InputError(f"{sheet.source}: sacct's output has no column Submit; run `{_COMMAND}`")
    sheet = _without_steps(sheet)
    nodes, cpus = _counts(sheet, _NODES, "node"), _counts(sheet, _CPUS, "cpu")
    nodes = np.maximum(nodes, 1)
    asked_memory = _requested_memory(sheet, cpus, nodes)
    memory = _first_known(_tres(sheet, lambda tres: _bytes(tres.get("mem", ""))), asked_memory)
    gpus, warnings = _gpus(sheet, nodes)
    names, submitted = _first(sheet, _IDS), _first(sheet, ("Submit",))
    made = {
        "name": names and names.cells,
        "arrival": submitted and submitted.cells,
        "duration": None if "end" in given else _elapsed(sheet),
        "pods": _as_text(nodes) if any(map(sheet.has, (*_NODES, *_TRES))) else None,
        "cpu": _as_text(cpus) if (cpus > 0).any() or not len(sheet) else None,
        "memory": _as_text(memory) if (memory > 0).any() else None,
        "gpu": _as_text(gpus) if gpus.any() or "gpu" in wanted else None,
    }
    named = set(map(plain_name, wanted))
    columns = {
        header: cells
        for header, cells in zip(sheet.headers, sheet.columns, strict=True)
        if plain_name(header) in named or meaning_of(header) in own - {""}
    }
    totals = {header for header in columns if plain_name(header) in map(plain_name, HEADERS)}
    for header in (header for header in totals if plain_name(header) == "reqmem"):
        # Bare numbers are left as they are for a mapping that gives them a unit.
        has_unit = " " in (spec.columns.get("memory") or "")
        if not has_unit or matching(columns[header], "[A-Za-z]").any():
            columns[header] = _as_text(_first_known(asked_memory, memory), "B")
    added = {
        field: cells
        for field, cells in made.items()
        if cells is not None and meaning_of(field) not in given | own
    }
    return dataclasses.replace(
        sheet,
        headers=[*columns, *added],
        columns=[*columns.values(), *added.values()],
        warnings=(*sheet.warnings, *warnings),
        job_totals=frozenset({*totals, *added}),
    )


def _first(sheet: Sheet, names: tuple[str, ...]) -> Column | None:
    return next(iter(_present(sheet, names)), None)


def _present(sheet: Sheet, names: tuple[str, ...]) -> list[Column]:
    """Return those of these columns that are there. Refuse a cell that sacct cut short."""
    columns = [Column(sheet, index) for index in map(sheet.find, names) if index is not None]
    for column in columns:
        if column.header not in _IDS:
            column.refuse(matching(column.cells, r"\+$"), "{} is cut short; run sacct with -P")
    return columns


def _without_steps(sheet: Sheet) -> Sheet:
    """Drop the rows such as `101.batch` and `101.0`, which use what their job was given."""
    ids = _first(sheet, _IDS)
    if ids:
        steps = matching(ids.cells, _STEP)
        # A spreadsheet that has made numbers of all the IDs writes the jobs as `101.0`.
        if len(sheet) and steps.all():
            ids.refuse(steps, "{} is a job's step, and so is every other row; run sacct with -X")
        return sheet.only(~steps)
    if names := _first(sheet, ("JobName",)):
        problem = "{} is a job's step; run sacct with -X, or with the column JobID"
        names.refuse(matching(names.cells, "^(batch|extern)$"), problem)
    return sheet


def _first_known(*choices: Ints) -> Ints:
    """Take each row's first amount above 0. Slurm writes 0 for what a job was never given."""
    amounts = choices[0]
    for other in choices[1:]:
        amounts = np.where(amounts > 0, amounts, other)
    return amounts


def _tres(sheet: Sheet, read: Callable[[dict[str, str]], int]) -> Ints:
    """Read an amount from cells such as `cpu=8,mem=64G`: what was given, or else asked for."""

    def amount(text: str) -> int:
        if not re.fullmatch(r"[^=,]+=[^=,]+(,[^=,]+=[^=,]+)*", text):
            raise ValueError(f"{text[:40]!r} is not a list such as cpu=8,mem=64G")
        return read(dict(item.strip().split("=") for item in text.split(",")))

    found = [column.parse(column.values, amount) for column in _present(sheet, _TRES)]
    return _first_known(*found, np.full(len(sheet), UNKNOWN))


def _counts(sheet: Sheet, names: tuple[str, ...], key: str) -> Ints:
    # A job that waits may ask for a range of nodes, such as 2-4.
    plain = [
        column.parse(column.numbers(), lambda text: _count(re.sub(r"(?<=\w)-\w+$", "", text)))
        for column in _present(sheet, names)
    ]
    return _first_known(_tres(sheet, lambda tres: _count(tres.get(key, "0"))), *plain)


def _gpus(sheet: Sheet, nodes: Ints) -> tuple[Ints, list[str]]:
    """Count each job's GPUs, rounded up so that its nodes have equally many."""

    def in_tres(tres: dict[str, str]) -> int:
        typed = sum(_count(count) for key, count in tres.items() if key.startswith("gres/gpu:"))
        return _count(tres.get("gres/gpu", "0")) or typed

    def in_gres(text: str) -> int:
        return sum(map(int, re.findall(r"\bgpu(?::[^:,]+)?:(\d{1,9})\b", text)))

    older = [column.parse(column.values, in_gres) for column in _present(sheet, ("AllocGRES",))]
    gpus = np.maximum(_first_known(_tres(sheet, in_tres), *older), 0)
    uneven = int((gpus % nodes != 0).sum())
    text = f"rounded up the GPUs of {counted(uneven, 'job')} to a whole number on each node"
    return -(-gpus // nodes) * nodes, [text] if uneven else []


def _requested_memory(sheet: Sheet, cpus: Ints, nodes: Ints) -> Ints:
    """Read ReqMem as each job's bytes. Before Slurm 21.08 it is per CPU (c) or per node (n)."""
    column = _first(sheet, ("ReqMem",))
    if column is None:
        return np.full(len(sheet), UNKNOWN)
    each, per_cpu = column.parse(column.numbers(), _bytes), matching(column.cells, "c$")
    column.refuse(per_cpu & (cpus <= 0), "{} is for each CPU, and no column counts the CPUs")
    times = np.where(per_cpu, cpus, np.where(matching(column.cells, "n$"), nodes, 1))
    column.refuse(each * times.astype(float) >= 2**62, "{} is too large")
    return np.where(each > 0, each * times, UNKNOWN)


def _elapsed(sheet: Sheet) -> pa.Array | None:
    """Return the run times, which are empty for the jobs that never started."""
    elapsed, start = _first(sheet, ("ElapsedRaw", "Elapsed")), _first(sheet, ("Start",))
    if elapsed is None:
        return None
    # Slurm leaves out hours that are zero.
    cells = pc.replace_substring_regex(elapsed.values, r"^(\d\d:\d\d)$", r"0:\1")
    if start:
        return pc.if_else(pc.equal(start.values, ""), "", cells)
    return cells


def _count(text: str) -> int:
    return _amount(text, 1, "a count")


def _bytes(text: str) -> int:
    return _amount(text, _MEBIBYTE, "an amount of memory, such as 4000M") if text else UNKNOWN


def _amount(text: str, bare: int, what: str) -> int:
    """Read a number whose K, M, G, T or P is a power of 1,024. Without one, its unit is `bare`."""
    match = _AMOUNT.fullmatch(text)
    if match:
        size = 1024 ** ("KMGTP".index(match[2]) + 1) if match[2] else bare
        if (amount := math.ceil(Decimal(match[1]) * size)) < 2**62:
            return amount
    raise ValueError(f"{text[:40]!r} is not {what}")


def _as_text(amounts: Ints, unit: str = "") -> pa.Array:
    digits = pa.array(amounts, mask=amounts < 0).cast(pa.string())
    return pc.binary_join_element_wise(digits, unit, "").fill_null("")
