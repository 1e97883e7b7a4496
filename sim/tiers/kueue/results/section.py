"""Kueue's part of a result: what its workloads waited, and what its queues used."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sim.engine.ledger import Ledger
from sim.results.blocks import Chapter, Note, Picture, Summary, Table
from sim.results.facts import Facts
from sim.results.section import Outcome, Section
from sim.results.units import ANY, NUMBER, SECONDS, SHARE, WAITS, Data, Schema, WaitsSoFar, all_of

if TYPE_CHECKING:
    from pandas import DataFrame

from sim.tiers.kueue.results import findings
from sim.tiers.kueue.results.metrics import WAIT_NAMES, quota, workload_waits
from sim.tiers.kueue.results.records import JobRecord, JobRecords

_ADMISSIONS: Schema = {
    **all_of(NUMBER, "workloads", "never_admitted", "finished", "evictions", "timeouts"),
    "work_lost_seconds": SECONDS,
    **all_of(WAITS, *WAIT_NAMES),
}
_QUOTA = all_of(NUMBER, "nominal", "used", "peak", "borrowed", "lent") | {"share": SHARE}
_CLUSTER_QUEUE: Schema = {**_ADMISSIONS, "fair_share": NUMBER, "flavors": {ANY: {ANY: _QUOTA}}}

_NOTE = (
    "These waits end at a job's first start. Those under Jobs, and in the headline, also count the"
    " time for which it waited again after an eviction."
)


class QuotaSection(Section):
    """The `quota` of a summary, and its tables and plot."""

    metrics = {"quota": {**_ADMISSIONS, "fairness": {ANY: NUMBER}, "queues": {ANY: _CLUSTER_QUEUE}}}
    tables = {"jobs": JobRecords}
    frames = ("workloads", "quota")
    before_nodes = True

    def gather(self, ledger: Ledger) -> Iterator[JobRecords]:
        yield JobRecords([copy.copy(record) for record in ledger.records[JobRecord]])

    def summarize(self, facts: Facts) -> Data:
        return {"quota": quota(facts)}

    def waits(self, facts: Facts, keys: tuple[str, ...]) -> WaitsSoFar:
        waits = workload_waits(facts, keys[-1])
        if keys[1] != "queues":
            return waits
        rows = facts.table(JobRecords).rows
        return waits.of(np.array([row.cluster_queue == keys[2] for row in rows], np.bool_))

    def frame(self, name: str, facts: Facts) -> DataFrame:
        from sim.tiers.kueue.results import frames

        frame: DataFrame = getattr(frames, name)(facts)
        return frame

    def overview(self, summary: Summary) -> list[Table]:
        return findings.tables(summary)

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        return map(Outcome._make, findings.outcomes(summary))

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.kueue.results import plots

        if summary["quota"]["queues"]:
            picture = Picture.of(plots.use(facts, summary), "Use against quota over time")
            yield Chapter("Quota", [picture, *findings.tables(summary), Note(_NOTE, "quiet")])
