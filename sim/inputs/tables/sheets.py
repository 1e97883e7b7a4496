"""Reads a CSV file, a Parquet file or a DataFrame as named columns of text."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import io
import itertools
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sim.engine.limits import MAX_PODS, check_count
from sim.inputs.files.contents import File
from sim.objects.errors import InputError
from sim.util.arrays import Ints, Mask

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"(Grand [Tt]|T)otals?:?|TOTALS?:?|Sum:?|SUM:?")
_RULE = re.compile(r"^-+( -+)+ *\r?$", re.MULTILINE)
TITLE_LINES = 50  # The header is looked for in this many lines.


@lru_cache(maxsize=4096)
def plain_name(header: str) -> str:
    """Reduce a header to what is compared, which ignores case, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", header).casefold()


def mask(flags: pa.Array) -> Mask:
    """Convert an Arrow array of booleans to a numpy one."""
    converted: Mask = flags.to_numpy(zero_copy_only=False)
    return converted


@dataclass(frozen=True)
class Sheet:
    """A table as text, before anything is known of what its columns mean."""

    source: str
    headers: list[str]
    columns: list[pa.Array]  # The cells are trimmed, and an empty one is "".
    rows: Ints  # Messages give these numbers, by which the user can find each row.
    separator: str = ""  # Only a CSV file has a separator.
    # This remembers, for "." and ",", whether some cell must use it as a decimal mark.
    decimal_marks: dict[str, bool] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # The columns with these headers count for a whole job, whatever `requestsPer` says.
    job_totals: frozenset[str] = frozenset()
    filtered_by: frozenset[str] = frozenset()  # The trace's `where` has used these headers.

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, name: str) -> int | None:
        """Return the index of the column of this name, if any. An exact spelling is preferred."""
        indices = [i for i, header in enumerate(self.headers) if header == name] or [
            i for i, header in enumerate(self.headers) if plain_name(header) == plain_name(name)
        ]
        if len(indices) > 1:
            raise InputError(f"{self.source}: there are {len(indices)} columns named {name}")
        return indices[0] if indices else None

    def only(self, kept: Mask) -> Sheet:
        """Return the sheet with only these rows."""
        if kept.all():
            return self
        columns = [cells.filter(kept) for cells in self.columns]
        return dataclasses.replace(self, columns=columns, rows=self.rows[kept])

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def resembles(self, names: Collection[str]) -> bool:
        """Tell whether the sheet has all these columns, or all but one.

        One may be missing so that the format's reader gets to name it in an error.
        """
        return sum(map(self.has, names)) >= len(names) - 1


def read_sheet(file: File, expected: Collection[str]) -> Sheet:
    """Read a CSV or Parquet file.

    `expected` holds names that the header may have, which tell it from a title above it.
    """
    if file.is_parquet:
        return _parquet(file)
    if not file.data or file.data.isspace():
        raise InputError(f"{file.source}: is empty")
    if rule := _RULE.search("".join(file.head.splitlines(keepends=True)[:TITLE_LINES])):
        return _aligned(file, file.head.count("\n", 0, rule.start()))
    line, separator, headers, body = _find_header(file.data.decode(), expected)
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if row.text.strip(f' \t"{separator}'):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    names = [str(number) for number in range(len(headers))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**23),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowException:
        if not ragged:
            raise InputError(f"{file.source}: not valid CSV; is a quote left open?") from None
        row = ragged[0]
        problem = f"has {row.actual_columns} cells, and the header has {row.expected_columns}"
        raise InputError(f"{file.source}: row {line + row.number}: {problem}") from None
    rows = np.delete(np.arange(1, len(table) + len(skipped) + 1), np.array(skipped, int) - 1)
    sheet = tidy(file.source, headers, table.columns, rows + line, separator)
    refuse_totals(sheet)
    if sheet.columns and b'"' in body:
        _refuse_open_quote(sheet)
    return sheet


def _aligned(file: File, rule: int) -> Sheet:
    """Read columns of fixed widths, which the line of dashes at the index `rule` marks out."""
    lines = file.data.decode().split("\n")
    starts = [dashes.start() for dashes in re.finditer("-+", lines[rule])]
    spans = list(zip(starts, [*starts[1:], 2**30], strict=True))
    body = pa.array(lines[rule + 1 :], pa.string())
    headers = [lines[rule - 1][start:end].strip() for start, end in spans]
    columns = [pc.utf8_slice_codeunits(body, start, end) for start, end in spans]
    return tidy(file.source, headers, columns, np.arange(rule + 2, len(lines) + 1))


def refuse_totals(sheet: Sheet) -> None:
    """Refuse a last row of totals, which could pass for data."""
    if len(sheet) > 1 and _TOTAL.fullmatch(sheet.columns[0][-1].as_py()):
        raise InputError(f"{sheet.source}: row {sheet.rows[-1]}: remove this row of totals")


def _refuse_open_quote(sheet: Sheet) -> None:
    """Refuse rows that an open quote has made part of one cell."""
    whole_row = rf"\n(?:[^\n]*[{sheet.separator}]){{{min(len(sheet.headers) - 1, 20)}}}"
    wrong = mask(pc.match_substring_regex(sheet.columns[-1], whole_row))
    if wrong.any():
        raise InputError(f"{sheet.source}: row {sheet.rows[wrong.argmax()]}: a quote is left open")


def frame_sheet(frame: pd.DataFrame, source: str) -> Sheet:
    """Read a DataFrame. An index that has a name counts as a column."""
    check_count(len(frame), MAX_PODS, "rows", source)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for _, series in frame.items():
        try:
            columns.append(_as_text(pa.array(series, from_pandas=True)))
        # Arrow refuses a column of mixed types, such as numbers and text.
        except (pa.ArrowException, OverflowError):
            columns.append(_as_text(pa.array(series.astype("string"), from_pandas=True)))
    return tidy(source, [str(name) for name in frame.columns], columns, np.arange(len(frame)))


def _parquet(file: File) -> Sheet:
    from pyarrow import parquet

    try:
        reader = parquet.ParquetFile(pa.BufferReader(file.data))
        check_count(reader.metadata.num_rows, MAX_PODS, "rows", file.source)
        table = reader.read()
        table = table.drop_columns([n for n in table.column_names if n.startswith("__index_")])
        columns = [_as_text(column) for column in table.columns]
    except (pa.ArrowException, OSError):
        raise InputError(f"{file.source}: the Parquet data is damaged or cut short") from None
    return tidy(file.source, table.column_names, columns, np.arange(1, len(table) + 1))


def _as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    kind = column.type
    if pa.types.is_nested(kind):
        return pc.if_else(column.is_valid(), "[...]", "")
    if pa.types.is_duration(kind):
        return pc.binary_join_element_wise(column.cast(pa.int64()).cast(pa.string()), kind.unit, "")
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
        # A column of whole numbers with a gap in it arrives as floats, and 1e+10 names no job.
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    return column.cast(pa.string())


def header_score(cells: list[str], expected: Collection[str]) -> tuple[int, int]:
    """Rank a row as a header: by how many expected names it has, and then by its cells."""
    known = set(map(plain_name, cells)).intersection(map(plain_name, expected))
    return len(known), sum(map(bool, cells))


def _find_header(text: str, expected: Collection[str]) -> tuple[int, str, list[str], bytes]:
    """Return the header's line number, its separator, its names and the bytes that follow it."""
    lines = list(itertools.islice(io.StringIO(text[: 2**18], newline=""), TITLE_LINES))
    best: tuple[tuple[int, int], int, str, list[str]] = ((-1, 0), 0, ",", [""])
    for (index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            continue
        score = header_score(cells, expected)
        if score > best[0] and cells:
            best = score, index + 1, separator, [cell.strip() for cell in cells]
    _, number, separator, headers = best
    return number, separator, headers, text[sum(map(len, lines[:number])) :].encode()


def tidy(source: str, headers: list[str], raw: list[Any], rows: Ints, separator: str = "") -> Sheet:
    """Trim the cells, and drop the rows and unnamed columns that are empty."""
    check_count(len(rows), MAX_PODS, "rows", source)
    names, columns, used = [], [], np.zeros(len(rows), bool)
    for number, (header, cells) in enumerate(zip(headers, raw, strict=True), 1):
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        cells = pc.utf8_trim_whitespace(cells.fill_null(""))
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            # macOS writes an accent as a character of its own, which would split a team in two.
            cells = pa.array([unicodedata.normalize("NFC", text) for text in cells.to_pylist()])
        filled = mask(pc.not_equal(cells, ""))
        if header or filled.any():
            names.append(header.strip() or f"(column {number})")
            columns.append(cells)
            used |= filled
    return Sheet(source, names, columns, rows, separator).only(used)


def distinct(cells: pa.Array) -> tuple[Ints, list[str]]:
    """Return a code for each cell, equal for equal cells, and the text of each code."""
    encoded = cells.dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()
