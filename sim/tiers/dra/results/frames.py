"""Devices and claims as DataFrames."""

from __future__ import annotations

import pandas as pd

from sim.results.metrics.columns import (
    delay_frame,
    gauge_frame,
)
from sim.results.metrics.facts import Facts
from sim.tiers.dra.results.records import CLAIM, CLASS, MODEL


def devices(facts: Facts) -> pd.DataFrame:
    found = gauge_frame(facts, CLASS, MODEL)
    found["by"] = found.pop("dimension").str.removeprefix("device ")
    found["claims_waiting"] = found["wanted"] > 0
    found = found.rename(columns={"key": "name", "used": "allocated", "capacity": "allocatable"})
    return found[["by", "name", "time_seconds", "allocated", "allocatable", "claims_waiting"]]


def claims(facts: Facts) -> pd.DataFrame:
    return delay_frame(facts, CLAIM, "allocated_seconds")
