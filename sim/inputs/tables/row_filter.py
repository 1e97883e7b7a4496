"""Keeps the rows of a table that meet a trace's `where` conditions."""

from __future__ import annotations

import dataclasses
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sim.engine.rows import UNKNOWN
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.scenario.values import as_list
from sim.inputs.tables.cells import NUMBER, Column
from sim.inputs.tables.mapping import TIMES, column_of, meaning_of
from sim.inputs.tables.sheets import Sheet, distinct, plain_name
from sim.inputs.tables.timestamps import read_timestamps
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.objects.values.quantity import CPU
from sim.util.arrays import Mask

_CONDITION = re.compile(r"(.+?)\s*(==|!=|<=|>=|<|>|=|\s(?:not ?)?in(?=\s*[(\[]))\s*(.*)")
_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(NamedTuple):
    text: str
    name: str
    sign: str
    values: list[str]


def conditions(spec: TraceSpec, source: str) -> list[Condition]:
    """Parse a trace's conditions. Raise InputError for a bad one."""
    parsed = []
    for text in as_list(spec.where):
        match = _CONDITION.fullmatch(text.strip())
        if not match or re.search(r"[=<>]", match[3]):
            such = "such as `State == COMPLETED`, `gpu > 0` or `Team in (a, b)`"
            raise InputError(f"{source}: where: {text[:60]!r} is not one condition, {such}")
        sign = match[2].replace(" ", "")
        listed = match[3].strip("()[]").split(",") if sign.endswith("in") else [match[3]]
        values = [value.strip().strip("\"'") for value in listed]
        parsed.append(Condition(text, match[1].strip("\"'"), sign, values))
    return parsed


def filtered(sheet: Sheet, spec: TraceSpec) -> Sheet:
    """Return the sheet with only the rows that meet every condition."""
    warnings, used = list(sheet.warnings), set()
    kept = np.ones(len(sheet), bool)
    for condition in conditions(spec, sheet.source):
        column, is_time = _column(sheet, spec, condition.name)
        used.add(column.header)
        if condition.sign in _ORDERS:
            kept &= _compared(column, condition, is_time, spec.dates)
        else:
            equal = _equal(column, condition.values, warnings)
            kept &= ~equal if condition.sign in ("!=", "notin") else equal
        if len(sheet) and not kept.any():
            cells = ", ".join(repr(text[:30]) for text in column.cells.unique()[:6].to_pylist())
            problem = f"`{condition.text}` leaves no row; {column.header} holds {cells}"
            raise InputError(f"{sheet.source}: where: {problem}")
    return dataclasses.replace(
        sheet.only(kept), warnings=tuple(warnings), filtered_by=frozenset(used)
    )


def _column(sheet: Sheet, spec: TraceSpec, name: str) -> tuple[Column, bool]:
    """Find a column by its header or by the field that it is mapped to. Say if it holds times."""
    for field, text in spec.columns.items():
        column = column_of(sheet, field, text, spec) if text else None
        if column and plain_name(name) in (plain_name(field), plain_name(column.header)):
            return column, field in TIMES
    for header in sheet.headers:
        if plain_name(name) in (plain_name(header), plain_name(meaning_of(header))):
            return column_of(sheet, header, header, spec), meaning_of(header) in TIMES
    raise InputError(
        f"{sheet.source}: where: there is no column {name}{suggestion(name, sheet.headers)}"
    )


def _equal(column: Column, values: list[str], warnings: list[str]) -> Mask:
    """Tell which cells equal one of the values, in which `*` stands for any text."""
    numeric = all(re.fullmatch(NUMBER, value) for value in values)
    codes, texts = distinct(column.numbers() if numeric else column.cells)
    equal = np.zeros(len(texts), bool)
    for value in values:
        parts = value.casefold().split("*")
        found = [
            _fits(text.casefold(), parts) or (numeric and _same_number(text, value))
            for text in texts
        ]
        if texts and not any(found):
            hint = suggestion(value, texts[:1000])
            warnings.append(f"where: no row's {column.header} is {value!r}{hint}")
        equal |= np.array(found, bool)
    return equal[codes]


def _same_number(text: str, value: str) -> bool:
    return bool(re.fullmatch(NUMBER, text)) and float(text) == float(value)


def _fits(text: str, parts: list[str]) -> bool:
    """Tell whether a text is these parts in order, with anything between them."""
    if len(parts) == 1:
        return text == parts[0]
    position = len(parts[0]) if text.startswith(parts[0]) else -1
    for part in parts[1:-1]:
        if position < 0 or (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return position >= 0 and text[position:].endswith(parts[-1])


def _compared(column: Column, condition: Condition, is_time: bool, order: str | None) -> Mask:
    """Compare times, or else quantities. An empty cell meets no comparison."""
    source = f"{column.sheet.source}: where"
    sheet = Sheet(source, [column.header], [pa.array(condition.values)], np.ones(1, np.int64))
    bound = Column(sheet, 0, column.unit)
    # Only a date or a duration has one of these marks, or a unit that no quantity has.
    if is_time or re.search(r"\d[-/:]\d|\d ?(s|min|h|d)$", condition.values[0]):
        ([cells], dated), ([limit], dated_limit) = (
            read_timestamps([each], order) for each in (column, bound)
        )
        if dated != dated_limit and (cells != UNKNOWN).any():
            raise InputError(f"{source}: `{condition.text}` compares a date with a length of time")
    else:
        cells, limit = column.amounts(CPU), bound.amounts(CPU)
    bound.refuse(limit == UNKNOWN, "is compared with nothing")
    met: Mask = (cells != UNKNOWN) & _ORDERS[condition.sign](cells, limit[0])
    return met
