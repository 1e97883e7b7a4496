"""The DataFrames about member clusters and placements. Each function is named as its frame is."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sim.engine.ledger import NONE
from sim.results.facts import Facts
from sim.results.metrics.columns import (
    categorical,
    delay_frame,
    in_seconds,
    use_columns,
)
from sim.results.metrics.steps import changes
from sim.tiers.multicluster.results.metrics import MemberUsage
from sim.tiers.multicluster.results.records import PLACEMENT


def clusters(facts: Facts) -> pd.DataFrame:
    """Return a row for each change in a member's requested or allocatable amount of a resource."""
    usage, names, parts = MemberUsage(facts), facts.names, []
    for code, name in enumerate(names.resources):
        requested, allocatable = usage.amounts(name)
        rows = changes(usage.series, requested, allocatable)
        columns = {
            "cluster": categorical(usage.series[rows].astype(np.int64), names.members, trim=False),
            "resource": categorical(np.full(rows.sum(), code), names.resources, trim=False),
            "time_seconds": in_seconds(usage.time[rows]),
        }
        parts.append(pd.DataFrame(columns | use_columns(name, requested[rows], allocatable[rows])))
    return pd.concat(parts, ignore_index=True)


def placements(facts: Facts) -> pd.DataFrame:
    """Return a row for each wait of a placement."""
    return delay_frame(facts, PLACEMENT, "fulfilled_seconds")


def shares(facts: Facts) -> pd.DataFrame:
    """Return a row for each change in the units that a placement has in a member."""
    rows, names = facts.shares, facts.names
    return pd.DataFrame(
        {
            "placement": categorical(rows.placement, [name for _, name in names.placements]),
            "cluster": categorical(rows.member, names.members),
            "time_seconds": in_seconds(rows.time),
            "units": rows.units,
        }
    )


def cluster_skew(facts: Facts) -> pd.DataFrame:
    """Return a row for each change in a placement's skew by some key."""
    rows, names = facts.cluster_skews, facts.names
    return pd.DataFrame(
        {
            "placement": categorical(rows.placement, [name for _, name in names.placements]),
            "key": categorical(rows.key, names.member_keys),
            "time_seconds": in_seconds(rows.time),
            "skew": np.where(rows.skew == NONE, np.nan, rows.skew),
        }
    )
