"""The tier under which a replay reports on the real cluster."""

from __future__ import annotations

from sim.tiers.base import Tier
from sim.tiers.history.results.section import HistorySection


class RealHistory(Tier):
    """The tier that sets a replay beside its recording. It only adds to results."""

    title = "History"
    section = HistorySection()
