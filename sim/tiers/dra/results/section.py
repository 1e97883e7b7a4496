"""DRA's part of a result: devices in use, and how long claims waited."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sim.results.blocks import Chapter, Note, Picture, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.metrics import gauges
from sim.results.metrics.gauges import GaugeSteps
from sim.results.metrics.plain import records
from sim.results.metrics.steps import ratio
from sim.results.report.findings import describe_delays
from sim.results.report.text import number, percent
from sim.results.section import Outcome, Section
from sim.results.units import ANY, DELAYS, SHARE, USE, Data
from sim.tiers.dra.results.records import CLAIM, CLASS, MODEL, TAKEN

if TYPE_CHECKING:
    from pandas import DataFrame

_DEVICES = {ANY: USE | {"stranded": SHARE}}


class DevicesSection(Section):
    """The `devices` of a summary, and their tables and plot."""

    metrics = {"devices": {"by_class": _DEVICES, "by_model": _DEVICES, "time_to_allocate": DELAYS}}
    delays = {("devices", "time_to_allocate"): CLAIM}
    frames = ("devices", "claims")

    def summarize(self, facts: Facts) -> Data:
        return {"devices": _devices(facts)}

    def frame(self, name: str, facts: Facts) -> DataFrame:
        from sim.tiers.dra.results import frames

        frame: DataFrame = getattr(frames, name)(facts)
        return frame

    def overview(self, summary: Summary) -> Iterator[Table]:
        yield _table(summary)

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        if text := describe_delays(summary["devices"]["time_to_allocate"], "claim", "allocated"):
            yield Outcome("Claims", text)

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.dra.results import plots

        if not summary["devices"]["by_class"]:
            return
        picture = Picture.of(plots.devices(facts), "Devices allocated over time")
        classes, models = _table(summary, "class"), _table(summary, "model")
        tables = [classes] if classes.rows == models.rows else [classes, models]
        shown = [block for table in tables for block in first_rows(table, "devices")]
        note = Note("Stranded devices are free while a claim on their class is waiting.", "quiet")
        yield Chapter("Devices", [picture, *shown, note])


def _devices(facts: Facts) -> Data:
    """Summarize the devices. One is stranded while it is free and a claim on its class waits."""
    readings, window = GaugeSteps(facts), facts.about.window
    free = np.maximum(readings.capacity - readings.used, 0)
    shares = ratio(readings.used, readings.capacity)
    stranded = readings.share(free * (readings.wanted > 0), window)
    classes = {key: i for i, key, _ in readings.of(CLASS)}
    for i, key, _ in readings.of(TAKEN):
        stranded[classes[key]] = stranded[i]
    rows = records(
        allocatable=readings.capacity[readings.last],
        mean=readings.share(readings.used, window),
        peak=readings.peak(shares, window[0]),
        final=shares[readings.last],
        hours=readings.total(readings.used * readings.seconds(0, facts.about.end)) / 3600,
        stranded=stranded,
    )
    return {
        "by_class": {key: rows[i] for key, i in classes.items()},
        "by_model": {key: rows[i] for i, key, _ in readings.of(MODEL)},
        "time_to_allocate": gauges.delays(facts, CLAIM),
    }


def _table(summary: Summary, by: str = "class") -> Table:
    shares = ("mean", "peak", "final", "stranded")
    rows = [
        (name, number(row["allocatable"]), *(percent(row[key]) for key in shares))
        for name, row in summary["devices"][f"by_{by}"].items()
    ]
    return Table((f"Device {by}", "devices", *shares), rows)
