"""Nodes over time, and evictions, as DataFrames."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sim.results.facts import Facts
from sim.results.metrics.columns import categorical, in_seconds
from sim.results.metrics.steps import changes
from sim.tiers.nodes.results.metrics import GROUPINGS, groups, over_time
from sim.tiers.nodes.results.records import Evictions


def provisioned(facts: Facts) -> pd.DataFrame:
    """Return `Result.provisioned`, which has a row for each change in a kind of node."""
    named = [groups(facts, by) for by in GROUPINGS]
    kinds, of_version = np.unique([codes for _, codes in named], axis=1, return_inverse=True)
    steps, nodes, cost = over_time(facts, of_version.reshape(-1), kinds.shape[1])
    rows = changes(steps.series, nodes, np.nan_to_num(cost))
    columns = {
        by: categorical(kinds[i][steps.series[rows]], named[i][0]) for i, by in enumerate(GROUPINGS)
    }
    values = {"nodes": nodes[rows], "cost_per_hour": cost[rows]}
    return pd.DataFrame({**columns, "time_seconds": in_seconds(steps.time[rows]), **values})


def evictions(facts: Facts) -> pd.DataFrame:
    """Return `Result.evictions`, which has a row for each eviction."""
    table, names = facts.table(Evictions), facts.names
    time, pod, evictor = (
        np.array(each, np.int64) for each in (table.time, table.pod, table.evictor)
    )
    return pd.DataFrame(
        {
            "time_seconds": in_seconds(time),
            "evictor": categorical(evictor, table.evictors),
            "name": pd.Series(list(map(facts.pod_key, table.pod)), dtype=str),
            "workload": categorical(facts.shapes.workload[facts.pods.shape[pod]], names.workloads),
            "node": categorical(facts.pods.node[pod], names.nodes),
            "pod": pod,
        }
    )
