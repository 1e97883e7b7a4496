"""Volcano's part of a result: how long gangs waited, and what queues had."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim.results.blocks import Chapter, Note, Picture, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.metrics import gauges
from sim.results.metrics.gauges import GaugeSteps
from sim.results.metrics.plain import records
from sim.results.report.findings import describe_delays
from sim.results.section import Outcome, Section
from sim.results.units import ANY, DELAYS, NUMBER, SHARE, Data, all_of
from sim.tiers.volcano.results.findings import queues_table
from sim.tiers.volcano.results.records import GANG, QUEUE_SHARE

if TYPE_CHECKING:
    from pandas import DataFrame

_QUEUE = all_of(NUMBER, "allocated", "deserved", "pending") | {"share": SHARE}


class GangsSection(Section):
    """The `gangs` and `queues` of a summary, and their tables and plot."""

    metrics = {"gangs": DELAYS, "queues": {ANY: {ANY: _QUEUE}}}
    delays = {("gangs",): GANG}
    frames = ("gangs", "queues")

    def summarize(self, facts: Facts) -> Data:
        return {"gangs": gauges.delays(facts, GANG), "queues": _queues(facts)}

    def frame(self, name: str, facts: Facts) -> DataFrame:
        from sim.tiers.volcano.results import frames

        frame: DataFrame = getattr(frames, name)(facts)
        return frame

    def overview(self, summary: Summary) -> Iterator[Table]:
        yield queues_table(summary)

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        if text := describe_delays(summary["gangs"], "gang", "placed"):
            yield Outcome("Gangs", text)

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.volcano.results import plots

        if not summary["queues"]:
            return
        picture = Picture.of(plots.queues(facts, summary), "Queues' shares over time")
        note = Note("These are Volcano's queues, which share out the nodes by weight.", "quiet")
        yield Chapter("Queues", [picture, *first_rows(queues_table(summary), "queues"), note])


def _queues(facts: Facts) -> Data:
    """Summarize the means of what each queue has, deserves and waits for, by resource."""
    readings, window = GaugeSteps(facts), facts.about.window
    rows = records(
        allocated=readings.mean(readings.used, window),
        deserved=readings.mean(readings.capacity, window),
        pending=readings.mean(readings.wanted, window),
        share=readings.share(readings.used, window),
    )
    by_queue: dict[str, Data] = {}
    for i, queue, resource in readings.of(QUEUE_SHARE):
        by_queue.setdefault(queue, {})[resource] = rows[i]
    return by_queue
