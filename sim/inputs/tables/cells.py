"""Parses the cells of one column as numbers, quantities or durations."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.engine.rows import UNKNOWN
from sim.inputs.tables.sheets import Sheet, distinct, mask
from sim.inputs.tables.units import size_of
from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, HOUR, MINUTE, NEVER, SECOND, parse_duration
from sim.objects.values.quantity import counted, parse_quantity
from sim.util.arrays import Ints, Mask

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?"
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_DIGITS = b"0123456789"
_UNIT = r"\s?[A-Za-z%]*$"
_SPACES = r"[ '\x{a0}\x{202f}\x{2019}]"
_NO_VALUE = ["NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "None", "Unknown"]
_WITH_UNIT = re.compile(rf"({NUMBER})\s*([A-Za-z%]*)")
_SLURM_MEMORY = re.compile(r"[\d.]+(K|[KMGT][cn])")


def _with_thousands(mark: str) -> str:
    """Return a pattern for a number whose thousands are separated by this mark."""
    return rf"^[1-9]\d{{0,2}}(?:{mark}\d{{3}})+"


def _ambiguous(mark: str) -> str:
    """Return a pattern for a number such as 1,234, whose mark may be decimal or not."""
    return rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}{_UNIT}"


def matching(cells: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(cells, pattern))


def _other_bytes(cells: pa.Array, usual: bytes) -> bytes:
    """Return the bytes of the cells that are not among the usual ones.

    This is far quicker than any pattern. For a slice it may also return bytes of other cells.
    """
    return bytes(cells.buffers()[2] or b"").translate(None, usual)


@dataclass(frozen=True)
class Column:
    """One column of a sheet, with what is needed to parse it and to name a cell in an error."""

    sheet: Sheet
    index: int
    unit: str = ""  # This is the unit of the cells that are bare numbers.
    decimal: str | None = None  # This is the decimal mark, if the user gave it.

    @property
    def header(self) -> str:
        return self.sheet.headers[self.index]

    @property
    def cells(self) -> pa.Array:
        return self.sheet.columns[self.index]

    @property
    def values(self) -> pa.Array:
        """The cells, with words for a missing value, such as `N/A`, made empty."""
        if not _other_bytes(self.cells, _DIGITS + b"."):
            return self.cells
        return pc.if_else(pc.is_in(self.cells, pa.array(_NO_VALUE)), "", self.cells)

    def place(self, row: int) -> str:
        """Name a cell for a message."""
        return f"{self.sheet.source}: row {self.sheet.rows[row]}: {self.header}"

    def refuse(self, wrong: Mask, problem: str) -> None:
        """Raise InputError for the first wrong row, if any. `{}` in `problem` is its cell."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = repr(self.cells[row].as_py()[:40])
            raise InputError(f"{self.place(row)}: {problem.replace('{}', cell)}")

    def parse(self, cells: pa.Array, read: Callable[[str], int], empty: int = UNKNOWN) -> Ints:
        """Parse cells with `read`, once for each distinct text. An empty cell gives `empty`."""
        codes, texts = distinct(cells)
        values = np.full(len(texts), empty, np.int64)
        for code, text in enumerate(texts):
            try:
                if text:
                    values[code] = read(text)
            except ValueError as error:
                raise InputError(f"{self.place(int((codes == code).argmax()))}: {error}") from None
        return values[codes]

    def whole_numbers(self, empty: int = UNKNOWN) -> Ints:
        return self.parse(self.numbers(), whole_number, empty)

    def amounts(self, resource: str) -> Ints:
        """Parse the cells as quantities in the resource's counted unit. Empty is UNKNOWN."""
        size = size_of(self.unit or "B")
        if size is None:
            problem = f"{self.unit} is not a unit of {resource}, such as m, Mi, Gi, GB or %"
            raise InputError(f"{self.sheet.source}: {self.header}: {problem}")

        def read(text: str) -> int:
            if size == 1 and len(text) < 16 and text.isascii() and text.isdigit():
                # Sizes in bytes seldom repeat, so they need a quick path.
                return counted(resource, int(text) * 1000)
            match = _WITH_UNIT.fullmatch(text)
            if match and (factor := size_of(match[2]) if match[2] else size):
                # Digits past a float's fifteenth are noise, which must not round a request up.
                digits = match[1]
                exact = digits if len(digits) < 17 or digits.isdigit() else f"{float(digits):.15g}"
                text = f"{Decimal(exact) * factor:f}"
            elif _SLURM_MEMORY.fullmatch(text):
                remedy = "keep sacct's own headers, such as JobID and ReqMem, or write Ki, Mi or Gi"
                raise ValueError(f"{text[:40]!r} is in Slurm's units; {remedy}")
            return counted(resource, parse_quantity(text))

        return self.parse(self.numbers(), read)

    def durations(self) -> Ints:
        """Parse the cells as durations in nanoseconds. Empty is UNKNOWN."""
        try:
            size = parse_duration(f"1{self.unit}") if self.unit[:1].isalpha() else SECOND
        except ValueError:
            size = 0
        if not size or self.unit == "%":
            problem = f"{self.unit} is not a unit of time, such as ms, s, min, h or d"
            raise InputError(f"{self.sheet.source}: {self.header}: {problem}")
        cells = self.numbers()
        simple = matching(cells, rf"^{NUMBER}(?:ns|us|ms|s|m|h|d)?$")
        # Times seldom repeat, so the usual spellings are read in bulk.
        bulk = cells if simple.all() else pc.if_else(simple, cells, "0")
        sizes: int | Ints = size
        if _other_bytes(bulk, _DIGITS + b"."):
            sizes = self.parse(pc.utf8_ltrim(bulk, "0123456789.eE+-"), _size_of_unit, size)
            bulk = pc.utf8_rtrim(bulk, "numshd")
        amounts = bulk.cast(pa.float64()).to_numpy()
        hint = "if it is not in seconds, give the column's unit"
        self.refuse(amounts * sizes >= NEVER, f"{{}} is too long a time; {hint}")
        whole = amounts.astype(np.int64)
        times: Ints = whole * sizes + np.rint((amounts - whole) * sizes).astype(np.int64)
        if simple.all():
            return times
        return np.where(simple, times, self.parse(pc.if_else(simple, "", cells), _duration))

    def numbers(self) -> pa.Array:
        """Return the cells respelt with a decimal point, and no marks between thousands."""
        cells = self.values
        if not self.sheet.separator and not self.decimal:
            return cells
        if self.sheet.separator == "," and self.decimal != ",":
            marks, usual = ",", _DIGITS + b"."
        else:
            marks, usual = "[.,]", _DIGITS
        others = _other_bytes(cells, usual)
        marked = others and matching(cells, rf"\d(?:{marks}|{_SPACES})\d").any()
        if not marked and not self._points_are_in_doubt():
            return cells
        spaced = matching(cells, _with_thousands(_SPACES) + rf"(?:[.,]\d+)?{_UNIT}")
        cells = pc.if_else(spaced, pc.replace_substring_regex(cells, _SPACES, ""), cells)
        decimal = self.decimal or self._decimal_mark(cells)
        between = "." if decimal == "," else ","
        grouped = matching(cells, _with_thousands(f"[{between}]") + rf"(?:[{decimal}]\d+)?{_UNIT}")
        cells = pc.if_else(grouped, pc.replace_substring(cells, between, ""), cells)
        if decimal == ".":
            return cells
        return pc.replace_substring_regex(cells, r"^([\d:]*),(\d+(?:\D|$))", r"\1.\2")

    def _points_are_in_doubt(self) -> bool:
        """Tell whether decimal commas elsewhere make this column's 1.234 ambiguous."""
        return self._table_uses(",") and bool(matching(self.cells, _ambiguous(".")).any())

    def _decimal_mark(self, cells: pa.Array) -> str:
        """Infer the decimal mark from the table. Refuse a cell that could be read both ways."""
        comma, point = self._table_uses(","), self._table_uses(".")
        doubt = '{} can be read in two ways; respell it, or give the trace `decimal: "."` or `","`'
        if comma == point:
            self.refuse(matching(cells, _ambiguous(",")), doubt)
        if comma or (self.sheet.separator == ";" and not point):
            self.refuse(matching(cells, _ambiguous(".")), doubt)
        return "," if comma else "."

    def _table_uses(self, mark: str) -> bool:
        """Tell whether some cell of the table makes sense only with this decimal mark."""
        if mark not in self.sheet.decimal_marks:
            other = "." if mark == "," else ","
            number = rf"(?:^\d+|{_with_thousands(f'(?:[{other}]|{_SPACES})')})[{mark}]\d+{_UNIT}"
            self.sheet.decimal_marks[mark] = any(
                (matching(cells, number) & ~matching(cells, _ambiguous(mark))).any()
                for cells in self.sheet.columns
                if mark.encode() in _other_bytes(cells, _DIGITS)
            )
        return self.sheet.decimal_marks[mark]


def whole_number(text: str) -> int:
    number = Decimal(text) if re.fullmatch(rf"[+-]?{NUMBER}", text) else None
    if number is None or not -(2**31) <= number < 2**31 or number % 1:
        raise ValueError(f"{text[:40]!r} is not a whole number between -2^31 and 2^31")
    return int(number)


def _size_of_unit(unit: str) -> int:
    return parse_duration(f"1{unit}")


def _duration(text: str) -> int:
    """Parse a duration, also as spreadsheets and Slurm write one: 26:30:00 or 1-02:30:00."""
    if match := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = match.groups("0")
        whole = int(days) * DAY + int(hours) * HOUR + int(minutes) * MINUTE
        return parse_duration(f"{whole + parse_duration(seconds)}ns")
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError(f"{text!r} may be hours or minutes; write it as h:mm:ss")
    return parse_duration(text)
