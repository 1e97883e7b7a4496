"""Reads the Standard Workload Format of the Parallel Workloads Archive as a plain pod table."""

from __future__ import annotations

import io
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from sim.engine.limits import MAX_PODS, check_count
from sim.inputs.files.contents import File
from sim.inputs.tables.sheets import Sheet
from sim.objects.errors import InputError
from sim.util.arrays import Numbers
from sim.util.text import counted

_FIELDS = (
    *("job", "submit", "wait", "run_time", "processors_given", "cpu_time", "memory_used"),
    *("processors_asked", "time_asked", "memory_asked", "status", "user", "group", "program"),
    *("queue_number", "partition", "preceding_job", "think_time"),
)
# These statuses mark the parts of a checkpointed job, which also has a line for the whole.
_PARTIAL = (2, 3, 4)
_LARGEST = 10**12


def swf_sheet(file: File, wanted: Collection[str]) -> Sheet:
    """Read a log as a pod table. The format's own fields are columns too, if `wanted` has them."""
    lines, field = _numbers(file)
    processors = _first_positive(field["processors_asked"], field["processors_given"])
    whole = ~np.isin(field["status"], _PARTIAL)
    known = {
        "submit time": field["submit"] >= 0,
        "run time": field["run_time"] >= 0,
        "number of processors": processors > 0,
    }
    kept, warnings = whole, []
    for what, given in known.items():
        if lacking := int((kept & ~given).sum()):
            warnings.append(f"left out {counted(lacking, 'job')} with no {what}")
        kept = kept & given
    if dependent := int((kept & (field["preceding_job"] > 0)).sum()):
        text = "wait for another in the log; each arrives at its submit time here"
        warnings.append(f"{counted(dependent, 'job')} {text}")
    kilobytes = np.maximum(_first_positive(field["memory_asked"], field["memory_used"]), 0)
    columns = {
        "name": field["job"],
        "arrival": field["submit"],
        "duration": field["run_time"],
        "wait": field["wait"],
        "cpu": processors,
        "memory": np.ceil(kilobytes * processors * 1024),
    }
    columns |= {
        name: values
        for name, values in (field | {"processors": processors}).items()
        if name in wanted
    }
    cells = [_as_text(values[kept]) for values in columns.values()]
    return Sheet(file.source, list(columns), cells, lines[kept], warnings=tuple(warnings))


def _numbers(file: File) -> tuple[Numbers, dict[str, Numbers]]:
    """Return each job's line number, and the values of each field."""
    lines, rows = [], []
    text = io.StringIO(file.data.decode(), newline=None)
    for number, line in enumerate(text, 1):
        if words := line.partition(";")[0].split():
            lines.append(number)
            rows.append(_row(words, f"{file.source}: line {number}"))
            check_count(len(rows), MAX_PODS, "rows", file.source)
    table = np.array(rows, float).reshape(len(rows), len(_FIELDS))
    too_large = np.argwhere(~(np.abs(table) < _LARGEST))
    if len(too_large):
        row, column = too_large[0]
        raise InputError(f"{file.source}: line {lines[row]}: {_FIELDS[column]}: is too large")
    return np.array(lines, np.int64), dict(zip(_FIELDS, table.T, strict=True))


def _row(words: list[str], where: str) -> Numbers:
    if len(words) != len(_FIELDS):
        problem = f"has {counted(len(words), 'field')}"
        raise InputError(f"{where}: {problem}, and the Standard Workload Format has {len(_FIELDS)}")
    row = np.empty(len(_FIELDS))
    for index, word in enumerate(words):
        try:
            row[index] = float(word)
        except ValueError:
            raise InputError(f"{where}: {_FIELDS[index]}: {word[:40]!r} is not a number") from None
    return row


def _first_positive(first: Numbers, second: Numbers) -> Numbers:
    return np.where(first > 0, first, second)


def _as_text(values: Numbers) -> pa.Array:
    """Write numbers as cells. The format's negative numbers mean unknown, and become empty."""
    whole = (values % 1 == 0).all() and np.abs(values).max(initial=0) < 2**62
    cells = pa.array(values.astype(np.int64) if whole else values, mask=values < 0)
    return cells.cast(pa.string()).fill_null("")
