"""Parses columns of times, which hold durations from some start or dates in many spellings."""

from __future__ import annotations

import contextlib
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.engine.rows import UNKNOWN
from sim.inputs.tables.cells import Column, matching
from sim.inputs.tables.sheets import mask
from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, EPOCH, HOUR, MINUTE, NEVER, SECOND
from sim.util.arrays import Ints

_DATE_LIKE = (
    r"\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{2}|\d{4}[-/.]\d+[-/.]\d|(?i:[a-z]{3}.*\d{4}|-[a-z]{3}-)"
)
_PARTS = (
    r"(?i)^(?P<date>.*?)(?:(?:T|,? +(?:at )?)(?P<clock>\d{1,2}:\d\d(?::\d\d)?)"
    r"(?:[.,](?P<fraction>\d+))?[ \x{202f}]?(?P<half>[AP]M)?"
    r" ?(?P<zone>(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?)(?: UTC)?)?$"
)
_EITHER_ORDER = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_ORDERS = {"dayFirst": ("%d %m %Y", "%d %m %y"), "monthFirst": ("%m %d %Y", "%m %d %y")}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_NOT_A_TIME = "is not a time from 1970 to 2115, such as 2026-01-31 14:00:00"


def read_timestamps(columns: list[Column], order: str | None) -> tuple[list[Ints], bool]:
    """Parse columns whose times are on one clock.

    Return each column in nanoseconds, with UNKNOWN for an empty cell, and whether the times
    count from 1970. `order` is `dayFirst` or `monthFirst`, if the user gave it.
    """
    filled = [c for c in columns if mask(pc.not_equal(c.values, "")).any()]
    dated = [c for c in filled if _is_dated(c)]
    if not dated:
        return [column.durations() for column in columns], False
    for column in filled:
        if not any(column is each for each in dated):
            problem = f"holds no dates, though {dated[0].header} does"
            raise InputError(f"{column.sheet.source}: {column.header}: {problem}")
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            return [_parse_iso(column, kind) for column in columns], True
    parts = [pc.extract_regex(column.values, _PARTS) for column in columns]
    for column, split in zip(columns, parts, strict=True):
        column.refuse(mask(split.is_null()), f"{{}} {_NOT_A_TIME}")
    _check_zones(columns, parts)
    order = order or _infer_order(columns, parts)
    return [
        _parse_spelt_out(c, split, order) for c, split in zip(columns, parts, strict=True)
    ], True


def _is_dated(column: Column) -> bool:
    """Tell whether the first cell that is not empty looks like a date."""
    cells = column.values
    first = cells.filter(pc.not_equal(cells, ""))[:1]
    return bool((matching(first, _DATE_LIKE) & ~matching(first, r"^\d{1,3}(\.\d{3})+(,|$)")).any())


def _parse_iso(column: Column, kind: pa.DataType) -> Ints:
    """Parse ISO 8601 times in bulk. Raise ArrowInvalid if a cell is spelt in another way."""
    cells = column.values
    empty = pc.equal(cells, "")
    nanoseconds = pc.if_else(empty, None, cells).cast(kind).cast(pa.int64())
    times: Ints = nanoseconds.fill_null(UNKNOWN).to_numpy()
    column.refuse(~mask(empty) & ((times < 0) | (times >= NEVER)), f"{{}} {_NOT_A_TIME}")
    return times


def _check_zones(columns: list[Column], parts: list[pa.Array]) -> None:
    """Refuse a time without a UTC offset if another has an offset that is not zero."""
    if any(matching(split.field("zone"), "[1-9]").any() for split in parts):
        for column, split in zip(columns, parts, strict=True):
            bare = matching(split.field("date"), ".") & ~matching(split.field("zone"), ".")
            column.refuse(bare, "{} has no UTC offset, though other times have one")


def _infer_order(columns: list[Column], parts: list[pa.Array]) -> str:
    """Work out from the dates whether the day or the month comes first."""
    dates = {text for split in parts for text in split.field("date").unique().to_pylist()}
    days = {order: {text: _day(text, order) for text in dates} for order in _ORDERS}
    unread = {order: list(read.values()).count(None) for order, read in days.items()}
    if unread["dayFirst"] == unread["monthFirst"]:
        doubtful = [text for text in dates if days["dayFirst"][text] != days["monthFirst"][text]]
        for column, split in zip(columns, parts, strict=True):
            column.refuse(
                mask(pc.is_in(split.field("date"), pa.array(doubtful, pa.string()))),
                "{} can be read in two ways; give the trace `dates: dayFirst` or `monthFirst`",
            )
    return min(unread, key=unread.__getitem__)


def _day(text: str, order: str) -> int | None:
    """Return the start of a date in nanoseconds since 1970, or None if it cannot be read."""
    words = " ".join(re.split(r"[-/., ]+", _WEEKDAY.sub("", text))).strip()
    # Nobody writes the month first with dots.
    for spelling in _EITHER_ORDER + _ORDERS["dayFirst" if "." in text else order]:
        with contextlib.suppress(ValueError):
            day = (datetime.strptime(words, spelling).replace(tzinfo=UTC) - EPOCH).days * DAY
            return day if 0 <= day < NEVER - 2 * DAY else None
    return None


def _parse_spelt_out(column: Column, split: pa.Array, order: str) -> Ints:
    """Parse times that have been split into the groups of `_PARTS`."""

    def day(text: str) -> int:
        start = _day(text, order)
        if start is None:
            raise ValueError(f"{text[:40]!r} {_NOT_A_TIME}")
        return start

    days = column.parse(split.field("date"), day)
    clock = pc.binary_join_element_wise(split.field("clock"), split.field("half"), "")
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(split.field("fraction"), 9, "0"), 0, 9)
    time_of_day = column.parse(clock, _clock, 0) + fraction.cast(pa.int64()).to_numpy()
    offsets = column.parse(split.field("zone"), _offset, 0)
    return np.where(days == UNKNOWN, UNKNOWN, days + time_of_day - offsets)


def _clock(text: str) -> int:
    hours, minutes, seconds = (*map(int, re.findall(r"\d+", text)), 0)[:3]
    half = text[-2:].upper()
    if hours > (12 if half in ("AM", "PM") else 23) or minutes > 59 or seconds > 60:
        raise ValueError(f"{text!r} is not a time of day")
    if half in ("AM", "PM"):
        hours = hours % 12 + (12 if half == "PM" else 0)
    return hours * HOUR + minutes * MINUTE + seconds * SECOND


def _offset(text: str) -> int:
    digits = re.sub(r"\D", "", text).ljust(4, "0")
    return (int(digits[:2]) * HOUR + int(digits[2:]) * MINUTE) * (-1 if "-" in text else 1)
