"""Reads `traffic`: factors, daily patterns, steps and tables."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sim.engine.limits import MAX_LOAD
from sim.engine.rows import UNKNOWN
from sim.engine.traffic import Curve, Traffic, TrafficRule
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import Daily, TrafficSpec
from sim.inputs.scenario.values import as_list, is_number, plain_data
from sim.inputs.tables.cells import NUMBER, Column, matching
from sim.inputs.tables.headers import Guess, Synonyms, guess
from sim.inputs.tables.sheets import Sheet, mask, plain_name
from sim.inputs.tables.timestamps import read_timestamps
from sim.inputs.tables.trace import Trace, first_arrival
from sim.objects.decoding import decode, suggestion
from sim.objects.errors import Assumption, InputError
from sim.objects.validation.strict import strict
from sim.objects.values.duration import DAY, MINUTE, Duration
from sim.objects.values.selectors import LabelSelector
from sim.util.arrays import Floats, Ints

TIME_HEADERS = "time timestamp date datetime at t -"
_DAILY_STEP = 10 * MINUTE
_FORMS = "a factor, `daily`, the path of a table, a mapping, or a list of these"

# It is given a path or a DataFrame, the entry that has it, and the entry's place.
ReadSheet = Callable[[Any, TrafficSpec, str], Sheet]


def read_traffic(given: Any, where: str, read_sheet: ReadSheet) -> Traffic:
    """Read the value of `traffic`. Raise InputError if it is bad."""
    entries = as_list(given)
    places = [f"{where}[{i}]" for i in range(len(entries))] if len(entries) > 1 else [where]
    return tuple(_rule(each, at, read_sheet) for each, at in zip(entries, places, strict=False))


def lists_traffic(sheet: Sheet) -> bool:
    """Tell whether a table that is given as a plain input holds traffic, and not pods."""
    time = _time_column(sheet)
    others = [each for each in sheet.headers if time and each != time.header]
    known = [each for each in others if plain_name(each) == "traffic" or each.count("/") == 2]
    return bool(others) and known == others


def from_origin(traffic: Traffic, traces: tuple[Trace, ...], warn: Warn) -> Traffic:
    """Turn the dates of tables into times of the run.

    They keep in step with the dated tables of pods if they cover the start of those. Otherwise the
    earliest of their rows is at time 0.
    """
    curves = [curve for rule in traffic if rule.dated for curve in rule.curves.values()]
    if not curves:
        return traffic
    origin = min(int(curve.times[0]) for curve in curves)
    dated = [each for each in traces if len(each) and each.table.dated and each.spec.start is None]
    if dated:
        start = min(first_arrival(each.table.rows) for each in dated)
        if origin <= start <= max(int(curve.times[-1]) for curve in curves):
            origin = start
        else:
            warn(
                Assumption(
                    "traffic starts with the run, though this table has other dates, so its peaks"
                    " may not meet the trace's: to match them, keep this table's rows from the"
                    " same weekday on, as in `where: arrival >= DATE`"
                ),
                dated[0].source,
            )
    return tuple(_moved(rule, origin) if rule.dated else rule for rule in traffic)


def _moved(rule: TrafficRule, origin: int) -> TrafficRule:
    curves = {
        key: Curve(curve.times - origin, curve.factors, max(0, curve.length - origin))
        for key, curve in rule.curves.items()
    }
    return dataclasses.replace(rule, curves=curves, dated=False)


def _rule(entry: Any, where: str, read_sheet: ReadSheet) -> TrafficRule:
    table, data = None, _spelt_out(entry, where)
    if hasattr(data.get("file"), "columns"):  # A DataFrame is no plain data.
        table, data = data["file"], data | {"file": "DataFrame"}
    spec = strict(plain_data(data, where), TrafficSpec, where)
    dated, words = False, []
    if spec.file:
        sheet = read_sheet(spec.file if table is None else table, spec, where)
        curves, dated = _table_curves(sheet, spec)
        words.append(Path(spec.file).name)
    elif spec.daily:
        curves = {"": _daily_curve(spec.daily)}
        words.append(f"daily (±{spec.daily.amplitude:.0%})")
    elif spec.steps:
        times = [decode(time, Duration, f"{where}.steps") for time in spec.steps]
        if len(set(times)) < len(times):
            raise InputError(f"{where}.steps: a time is given twice")
        steps = {0: 1.0} | dict(zip(times, spec.steps.values(), strict=True))
        curves = {"": _curve(np.array(list(steps), np.int64), np.array(list(steps.values())))}
        words.append("steps")
    else:
        curves = {"": _curve(np.zeros(1, np.int64), np.ones(1))}
    curves = {k: dataclasses.replace(c, factors=c.factors * spec.factor) for k, c in curves.items()}
    if spec.factor != 1 or not words:
        words.append(f"{spec.factor:g}")
    workloads = tuple(as_list(spec.workloads))
    for pattern in workloads:
        _check_pattern(pattern, f"{where}.workloads")
    try:
        selector = LabelSelector.from_text(spec.selector)
    except ValueError as error:
        raise InputError(f"{where}.selector: {error}") from None
    chosen = ", ".join(filter(None, (*workloads, spec.selector)))
    source = " times ".join(words) + (f" for {chosen}" if chosen else "")
    return TrafficRule(where, source, curves, selector, workloads, dated)


def _spelt_out(entry: Any, where: str) -> dict[str, Any]:
    """Return the long form of an entry. A number may come as text, as from a command line."""
    if isinstance(entry, dict):
        return entry
    if isinstance(entry, str):
        if entry == "daily":
            return {"daily": {}}
        with contextlib.suppress(ValueError):
            entry = float(entry)
    if is_number(entry):
        return {"factor": float(entry)}
    if isinstance(entry, str) and re.fullmatch(r"[+x]?[\d.,]+ ?[%x]?", entry):
        raise InputError(f"{where}: {entry}: write a factor as a number, such as 1.4 for 40% more")
    if (isinstance(entry, str | Path) and entry) or hasattr(entry, "columns"):
        return {"file": entry}
    raise InputError(f"{where}: expected {_FORMS}")


def _check_pattern(pattern: str, where: str) -> None:
    if pattern.count("/") not in (1, 2):
        raise InputError(f"{where}: {pattern}: expected kind/name or kind/namespace/name")


def _curve(times: Ints, factors: Floats) -> Curve:
    """Sort the steps and drop those that change nothing. The last lasts as long as the shortest."""
    order = np.argsort(times)
    times, factors = times[order], factors[order]
    length = int(times[-1] + (np.diff(times).min() if len(times) > 1 else 0))
    changes = np.append(True, factors[1:] != factors[:-1])
    return Curve(times[changes], factors[changes], length)


def _daily_curve(daily: Daily) -> Curve:
    times = np.arange(0, DAY, _DAILY_STEP)
    factors = 1 + daily.amplitude * np.cos(2 * np.pi * (times - daily.peak) / DAY)
    return Curve(times, factors, DAY, repeats=True)


def _time_column(sheet: Sheet) -> Guess | None:
    return guess(sheet.headers, {"time": Synonyms(TIME_HEADERS, "time")}).get("time")


def _table_curves(sheet: Sheet, spec: TrafficSpec) -> tuple[dict[str, Curve], bool]:
    """Return a curve for each column of factors, and whether the times are dates."""
    if not len(sheet) or len(sheet.headers) < 2:
        raise InputError(f"{sheet.source}: expected rows with a time and a factor of traffic")
    header, unit = _time_column(sheet) or Guess(sheet.headers[0])
    time = Column(sheet, sheet.headers.index(header), unit, spec.decimal)
    [times], dated = read_timestamps([time], spec.dates)
    time.refuse(times == UNKNOWN, "is empty")
    repeated = np.ones(len(times), np.bool_)
    repeated[np.unique(times, return_index=True)[1]] = False
    time.refuse(repeated, "{} is there twice; give each workload a column of its own")
    curves = {}
    for key, index in _factor_columns(sheet, time.index, spec.column):
        factors = _factors(Column(sheet, index, decimal=spec.decimal))
        if not (given := ~np.isnan(factors)).any():
            raise InputError(f"{sheet.source}: {sheet.headers[index]}: has no factors")
        curves[key] = _curve(times[given], factors[given])
    # Some programs export dates as seconds since 1970.
    return curves, dated or bool(times.min() > 20 * 365 * DAY)


def _factor_columns(sheet: Sheet, time: int, chosen: str) -> Iterator[tuple[str, int]]:
    """Yield each column's index after its key, which is empty for that of all other workloads."""
    if chosen:
        if (index := sheet.find(chosen)) is None:
            hint = suggestion(chosen, sheet.headers)
            raise InputError(f"{sheet.source}: there is no column {chosen}{hint}")
        yield "", index
        return
    headers = {i: header for i, header in enumerate(sheet.headers) if i != time and header}
    general = [i for i, header in headers.items() if "/" not in header]
    if len(general) > 1:
        names = " and ".join(headers[i] for i in general[:2])
        remedy = "name a column as in deployment/shop/web, or choose one with `column`"
        raise InputError(f"{sheet.source}: {names} would both be for all workloads; {remedy}")
    for index, header in headers.items():
        if index not in general:
            _check_pattern(header, sheet.source)
            sheet.find(header)  # This refuses a name that is there twice.
        yield "" if index in general else header, index


def _factors(column: Column) -> Floats:
    """Parse numbers and percentages. An empty cell gives NaN."""
    cells = column.numbers()
    empty = pc.equal(cells, "")
    problem = f"{{}} is not a factor from 0 to {MAX_LOAD:,}, such as 1.4 or 140%"
    column.refuse(~mask(empty) & ~matching(cells, rf"^{NUMBER} ?%?$"), problem)
    numbers = pc.if_else(empty, "nan", pc.utf8_rtrim(cells, " %")).cast("float64").to_numpy()
    factors: Floats = numbers / np.where(matching(cells, "%$"), 100, 1)
    column.refuse(factors > MAX_LOAD, problem)
    return factors
