"""A hub's part of a result: its placements, and what became of them in the members."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from sim.results.blocks import MOST_ROWS, Chapter, Picture, Summary, Table
from sim.results.facts import Facts
from sim.results.section import Outcome, Section
from sim.results.units import ANY, DELAYS, NUMBER, PENDING, SKEW, USE, Data, Schema, all_of
from sim.tiers.multicluster.results.records import PLACEMENT

if TYPE_CHECKING:
    from pandas import DataFrame

from sim.tiers.multicluster.results import findings
from sim.tiers.multicluster.results.metrics import clusters, overfull

_MEMBER: Schema = {
    **all_of(NUMBER, "nodes", "running"),
    "pending": PENDING,
    "utilization": {ANY: USE},
}


class ClustersSection(Section):
    """The `clusters` of a summary, and their tables and plots. Fleet and Karmada share it."""

    metrics: ClassVar[Schema] = {
        "clusters": {
            **all_of(NUMBER, "count", "with_nodes"),
            "pending": PENDING,
            "time_to_placement": DELAYS,
            "preemptions": all_of(NUMBER, "victims", "preemptors", "replicas"),
            "skew": {"by_key": {ANY: SKEW}, "by_placement": {ANY: {ANY: SKEW}}},
            "members": {ANY: _MEMBER},
        }
    }
    long_lists = ("clusters.members", "clusters.skew.by_placement")
    delays = {("clusters", "time_to_placement"): PLACEMENT}
    frames = ("clusters", "placements", "shares", "cluster_skew")
    before_nodes = True

    def summarize(self, facts: Facts) -> Data:
        return {"clusters": clusters(facts)}

    def warnings(self, summary: Summary) -> list[str]:
        return overfull(summary["clusters"])

    def frame(self, name: str, facts: Facts) -> DataFrame:
        from sim.tiers.multicluster.results import frames

        frame: DataFrame = getattr(frames, name)(facts)
        return frame

    def overview(self, summary: Summary) -> list[Table]:
        return findings.tables(summary)

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        return map(Outcome._make, findings.outcomes(summary))

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.multicluster.results import plots

        if summary["clusters"]["count"]:
            yield Chapter(
                "Clusters",
                [
                    Picture.of(plots.members(facts, summary), "Each member's use over time"),
                    findings.members_table(summary, MOST_ROWS),
                    Picture.of(plots.skew(facts, summary), "Skew across members over time"),
                    findings.skew_table(summary, MOST_ROWS),
                ],
            )
