"""Reads the table in an Excel workbook as columns of text."""

from __future__ import annotations

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from sim.engine.limits import MAX_WORKBOOK_CELLS, check_count
from sim.inputs.files.contents import File
from sim.inputs.tables.sheets import TITLE_LINES, Sheet, header_score, refuse_totals, tidy
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError

# A formula that gives text may give an empty one. Any other has a value once it is calculated.
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_DAY_ZERO = datetime(1899, 12, 31)


def workbook_sheet(file: File, expected: Collection[str], name: str | None) -> Sheet:
    """Read the sheet of this name, or else the one visible sheet that has expected headers."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
            page = _choose(book.worksheets, expected, name, file.source)
            rows = list(_rows(page, file.source))
    except InputError:
        raise
    # The library lets through whatever its parsers raise for a damaged part.
    except (KeyError, IndexError, TypeError, ValueError, SyntaxError, OSError):
        raise InputError(f"{file.source}: the workbook is damaged") from None
    _refuse_uncalculated(file)
    if not any(map(any, rows)):
        raise InputError(f"{file.source}: is empty")
    top = max(range(len(rows[:TITLE_LINES])), key=lambda n: header_score(rows[n], expected))
    check_count(len(rows) * max(map(len, rows)), MAX_WORKBOOK_CELLS, "cells", file.source)
    columns = list(itertools.zip_longest(*rows[top:], fillvalue=""))
    headers = [" ".join(column[0].split()) for column in columns]
    cells = [pa.array(column[1:], pa.string()) for column in columns]
    # A cell that holds text may spell its number in any way, as a CSV file's may.
    sheet = tidy(file.source, headers, cells, np.arange(top + 2, len(rows) + 1), ",")
    refuse_totals(sheet)
    return sheet


def _choose(pages: list[Any], expected: Collection[str], name: str | None, source: str) -> Any:
    by_name = {page.title: page for page in pages}
    if name is not None:
        if name not in by_name:
            raise InputError(f"{source}: there is no sheet {name}{suggestion(name, by_name)}")
        return by_name[name]
    scores = {
        title: max(
            (
                header_score(row, expected)
                for row in itertools.islice(_rows(page, source), TITLE_LINES)
            ),
            default=(0, 0),
        )
        for title, page in by_name.items()
        if page.sheet_state == "visible"
    }
    tables = [title for title, (known, _) in scores.items() if known > 1]
    if len(tables) > 1:
        remedy = "give the trace `sheet: NAME`, or save each as a file of its own"
        raise InputError(f"{source}: has tables on the sheets {', '.join(tables)}; {remedy}")
    return by_name[max(scores, key=scores.__getitem__)]


def _rows(page: Any, source: str) -> Iterator[list[str]]:
    page.reset_dimensions()  # Some programs state too small a range, which would hide rows.
    count = 0
    for row in page.iter_rows():
        count += len(row) or 1
        check_count(count, MAX_WORKBOOK_CELLS, "cells", source)
        texts = [_text(cell) for cell in row]
        while texts and not texts[-1]:
            texts.pop()
        yield texts


def _text(cell: Any) -> str:
    """Write a cell's value in a spelling that can be read in only one way."""
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, datetime) and value < _DAY_ZERO + timedelta(days=60):
        value -= _DAY_ZERO  # It is a length of time over a day, in a format for times of day.
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.3f}s"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    if "%" in cell.number_format:
        return f"{value * 100:.15g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    # With three decimals, the point could be taken for a mark between thousands.
    return f"{text}0" if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) else text


def _refuse_uncalculated(file: File) -> None:
    """Refuse a formula that was saved without its value, which would pass for an empty cell."""
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and (
                match := _UNCALCULATED.search(archive.read(name))
            ):
                problem = "a formula has no value yet; open the workbook and save it again"
                raise InputError(f"{file.source}: cell {match[1].decode()}: {problem}")
