"""The columns and small frames from which the DataFrames of a result are put together."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from sim.engine.ledger import NONE, Series
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import unit_size
from sim.results.facts import Facts
from sim.results.metrics.gauges import GaugeSteps, delays_of
from sim.results.metrics.steps import ratio
from sim.util.arrays import Floats, Ints


def use_columns(resource: str, requested: Floats, allocatable: Floats) -> dict[str, Floats]:
    """Return the `requested`, `allocatable` and `utilization` columns of one resource."""
    return {
        "requested": requested / unit_size(resource),
        "allocatable": allocatable / unit_size(resource),
        "utilization": ratio(requested, allocatable),
    }


def gauge_frame(facts: Facts, *dimensions: str) -> pd.DataFrame:
    """Make a frame of the gauges of these dimensions, with a row for each change."""
    gauges = GaugeSteps(facts)
    rows = gauges.rows_of(*dimensions)
    columns: dict[str, object] = {
        name: categorical(gauges.series[rows], [series[i] for series in gauges.names])
        for i, name in enumerate(Series._fields)
    }
    columns["time_seconds"] = in_seconds(gauges.time[rows])
    columns |= {name: getattr(gauges, name)[rows] for name in ("used", "capacity", "wanted")}
    return pd.DataFrame(columns)


def delay_frame(facts: Facts, subject: str, end: str) -> pd.DataFrame:
    """Make a frame of one subject's delays. `end` names the column of when each ended."""
    rows = np.flatnonzero(delays_of(facts, subject))
    rows = rows[np.argsort(facts.delays.start[rows], kind="stable")]
    since, until = in_seconds(facts.delays.start[rows]), in_seconds(facts.delays.end[rows])
    names = pd.Series([facts.names.delays[row] for row in rows.tolist()], dtype=str)
    columns = {"submitted_seconds": since, end: until, "wait_seconds": until - since}
    return pd.DataFrame({"name": names, **columns})


def label_column(facts: Facts, codes: Ints) -> Any:
    """Turn codes into a column of dicts. Rows with the same labels share one."""
    return np.array([*map(dict, facts.names.labels), {}], object)[codes]


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """Save a frame. Labels become JSON, since Parquet would give each dict the keys of all."""
    if "labels" in frame and frame["labels"].dtype == object:
        texts = [msgspec.json.encode(each).decode() for each in frame["labels"]]
        frame = frame.assign(labels=pd.Series(texts, dtype=str))
    frame.to_parquet(path, compression="zstd")


def in_seconds(times: Ints) -> Floats:
    """Convert nanoseconds to seconds, with NaN for NEVER."""
    return np.where(times == NEVER, np.nan, times / SECOND)


def categorical(codes: Ints, names: Sequence[str], trim: bool = True) -> pd.Categorical[str]:
    """Turn codes into a column of their names, in which NONE and empty text are missing values.

    With `trim`, the names that do not occur are left out of the categories.
    """
    used = np.flatnonzero(np.bincount(codes[codes != NONE], minlength=len(names))).tolist()
    categories = sorted({names[code] for code in (used if trim else range(len(names)))} - {""})
    index_of = {name: i for i, name in enumerate(categories)}
    recoded = np.array([*(index_of.get(name, NONE) for name in names), NONE], np.int32)[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(categories, dtype=str))
