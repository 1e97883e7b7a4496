"""Volcano's gangs and queues as DataFrames."""

from __future__ import annotations

import pandas as pd

from sim.results.facts import Facts
from sim.results.metrics.columns import delay_frame, gauge_frame
from sim.tiers.volcano.results.records import GANG, QUEUE_SHARE


def queues(facts: Facts) -> pd.DataFrame:
    """Return `Result.queues`, each queue's amounts over time."""
    names = {"key": "queue", "used": "allocated", "capacity": "deserved", "wanted": "pending"}
    return gauge_frame(facts, QUEUE_SHARE).drop(columns="dimension").rename(columns=names)


def gangs(facts: Facts) -> pd.DataFrame:
    """Return `Result.gangs`, which has a row for each gang's wait."""
    return delay_frame(facts, GANG, "placed_seconds")
