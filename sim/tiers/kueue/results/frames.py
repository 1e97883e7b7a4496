"""Kueue's workloads and quotas as DataFrames."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sim.objects.values.duration import NEVER, SECOND
from sim.results.facts import Facts
from sim.results.metrics.gauges import GaugeSteps
from sim.tiers.kueue.results.metrics import column
from sim.tiers.kueue.results.records import LENT, QUOTA, JobRecord, JobRecords
from sim.util.arrays import Ints

_QUOTA_COLUMNS = [
    *("cluster_queue", "flavor", "resource", "time_seconds"),
    *("used", "nominal", "borrowed", "lent", "waiting"),
]


def _state(row: JobRecord) -> str:
    if row.ended != NEVER:
        return "finished" if row.finished else "deleted"
    return "waiting" if row.reason else "admitted"


def workloads(facts: Facts) -> pd.DataFrame:
    """Return `result.workloads`, which has a row for each Workload."""
    rows = facts.table(JobRecords).rows
    times = {
        name: np.where((values := column(facts, name)) == NEVER, np.nan, values / SECOND)
        for name in ("submitted", "admitted", "running", "ended", "starting", "work_lost")
    }
    initial = column(facts, "initial") != 0
    texts = {
        "name": [row.name for row in rows],
        "queue": [row.queue or None for row in rows],
        "cluster_queue": [row.cluster_queue or None for row in rows],
        "flavors": [",".join(row.flavors) or None for row in rows],
        "state": [_state(row) for row in rows],
    }
    frame = pd.DataFrame(
        {name: pd.Series(values, dtype="string") for name, values in texts.items()}
        | {name: column(facts, name) for name in ("priority", "pods")}
        | {f"{name}_seconds": times[name] for name in ("submitted", "admitted", "running", "ended")}
    )
    waited = times["admitted"] - times["submitted"]
    frame["time_to_admission_seconds"] = np.where(initial, np.nan, waited)
    frame["time_to_running_seconds"] = np.where(initial, np.nan, times["starting"])
    frame["evictions"], frame["timeouts"] = column(facts, "evictions"), column(facts, "timeouts")
    frame["work_lost_seconds"] = times["work_lost"]
    frame["reason"] = pd.Series([row.reason or None for row in rows], dtype="string")
    for key in sorted({key for row in rows for key in row.labels}):
        name = f"label.{key}" if key in frame.columns else key
        frame[name] = pd.Series([row.labels.get(key) for row in rows], dtype="string")
    return frame


def quota(facts: Facts) -> pd.DataFrame:
    """Return `result.quota`, which has a row for each change of a queue's quota or its use."""
    gauges, parts = GaugeSteps(facts), []
    lent = {(key, resource): i for i, key, resource in gauges.of(LENT)}
    starts = np.searchsorted(gauges.series, np.arange(len(gauges.names) + 1))

    def rows_at(series: int, times: Ints) -> Ints:
        changes = gauges.time[starts[series] : starts[series + 1]]
        return int(starts[series]) + np.searchsorted(changes, times, "right") - 1

    for series, key, resource in gauges.of(QUOTA):
        lent_series = lent.get((key, resource))
        both = [
            gauges.time[starts[i] : starts[i + 1]] for i in {series, lent_series} if i is not None
        ]
        times = np.unique(np.concatenate(both))
        rows, (queue, _, flavor) = rows_at(series, times), key.rpartition("/")
        columns = (
            *(queue, flavor, resource, times / SECOND, gauges.used[rows], gauges.capacity[rows]),
            np.maximum(gauges.used[rows] - gauges.capacity[rows], 0),
            0.0 if lent_series is None else gauges.used[rows_at(lent_series, times)],
            facts.gauges.wanted[rows],
        )
        parts.append(pd.DataFrame(dict(zip(_QUOTA_COLUMNS, columns, strict=True))))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_QUOTA_COLUMNS)
