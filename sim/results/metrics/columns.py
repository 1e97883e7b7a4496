"""The columns and small frames from which the DataFrames of a result are put together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.engine.ledger import NONE, Series
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import unit_size
from sim.results.metrics.facts import Facts
from sim.results.metrics.gauges import Readings, delays_of
from sim.results.metrics.steps import ratio
from sim.util.arrays import Floats, Ints


def use_columns(resource: str, requested: Floats, allocatable: Floats) -> dict[str, Any]:
    return {
        "requested": requested / unit_size(resource),
        "allocatable": allocatable / unit_size(resource),
        "utilization": ratio(requested, allocatable),
    }


def gauge_frame(facts: Facts, *dimensions: str) -> pd.DataFrame:
    gauges = Readings(facts)
    rows = gauges.rows_of(*dimensions)
    columns: dict[str, object] = {
        name: categorical(gauges.series[rows], [each[at] for each in gauges.names])
        for at, name in enumerate(Series._fields)
    }
    columns["time_seconds"] = in_seconds(gauges.time[rows])
    columns |= {name: getattr(gauges, name)[rows] for name in ("used", "capacity", "wanted")}
    return pd.DataFrame(columns)


def delay_frame(facts: Facts, subject: str, end: str) -> pd.DataFrame:
    rows = np.flatnonzero(delays_of(facts, subject))
    rows = rows[np.argsort(facts.delays.start[rows], kind="stable")]
    since, until = in_seconds(facts.delays.start[rows]), in_seconds(facts.delays.end[rows])
    names = pd.Series([facts.names.delays[row] for row in rows.tolist()], dtype=str)
    columns = {"submitted_seconds": since, end: until, "wait_seconds": until - since}
    return pd.DataFrame({"name": names, **columns})


def in_seconds(times: Ints) -> Floats:
    return np.where(times == NEVER, np.nan, times / SECOND)


def categorical(codes: Ints, names: Sequence[str], trim: bool = True) -> pd.Categorical[str]:
    """NONE and empty text are missing values. `trim` drops the names that do not occur."""
    used = np.flatnonzero(np.bincount(codes[codes != NONE], minlength=len(names))).tolist()
    categories = sorted({names[code] for code in (used if trim else range(len(names)))} - {""})
    place = {name: i for i, name in enumerate(categories)}
    recoded = np.array([*(place.get(name, NONE) for name in names), NONE], np.int32)[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(categories, dtype=str))
