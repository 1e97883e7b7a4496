"""Devices and claims as DataFrames."""

from __future__ import annotations

import pandas as pd

from sim.results.facts import Facts
from sim.results.metrics.columns import delay_frame, gauge_frame
from sim.tiers.dra.results.records import CLAIM, CLASS, MODEL


def devices(facts: Facts) -> pd.DataFrame:
    """Return `Result.devices`, the use of each class and model over time."""
    frame = gauge_frame(facts, CLASS, MODEL)
    frame["by"] = frame.pop("dimension").str.removeprefix("device ")
    frame["claims_waiting"] = frame["wanted"] > 0
    frame = frame.rename(columns={"key": "name", "used": "allocated", "capacity": "allocatable"})
    return frame[["by", "name", "time_seconds", "allocated", "allocatable", "claims_waiting"]]


def claims(facts: Facts) -> pd.DataFrame:
    """Return `Result.claims`, which has a row for each wait of a claim."""
    return delay_frame(facts, CLAIM, "allocated_seconds")
