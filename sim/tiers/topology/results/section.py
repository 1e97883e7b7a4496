"""The part of a result about the spread of jobs, and about whole racks that are free."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim.engine.ledger import Ledger
from sim.results.blocks import Chapter, Note, Picture, Summary, Table
from sim.results.facts import Facts
from sim.results.report.text import number, percent
from sim.results.section import Section
from sim.results.units import ANY, NUMBER, SHARE, SIZE, Data, all_of
from sim.tiers.topology.results import metrics
from sim.tiers.topology.results.records import Domains
from sim.util.arrays import Ints
from sim.util.text import printable

if TYPE_CHECKING:
    from pandas import DataFrame

_NOTE = (
    "A domain is free while all its nodes take pods and none of their GPUs is held. A node without "
    "GPUs may run only DaemonSets. A job's spread is the most domains in which it worked at once."
)


class TopologySection(Section):
    """The `topology` of a summary, its table and plot, and the spread in `Result.jobs`."""

    metrics = {
        "topology": {
            ANY: {
                "domains": SIZE,
                "free": all_of(NUMBER, "mean", "min", "final"),
                "spread": all_of(NUMBER, "jobs", "mean", "max") | {"in_one": SHARE},
            }
        }
    }
    tables = {"domains": Domains}
    frames = ("free_domains",)

    def gather(self, ledger: Ledger) -> tuple[Domains]:
        return (Domains.of(ledger),)

    def summarize(self, facts: Facts) -> Data:
        return {"topology": metrics.summarize(facts)}

    def frame(self, name: str, facts: Facts) -> DataFrame:
        from sim.tiers.topology.results.frames import free_domains

        return free_domains(facts)

    def job_columns(self, facts: Facts) -> dict[str, Ints]:
        return {f"{level}.spread": counts for level, counts in metrics.spreads(facts).items()}

    def overview(self, summary: Summary) -> Iterator[Table]:
        yield _table(summary)

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.topology.results import plots

        if summary["topology"]:
            picture = Picture.of(plots.topology(facts), "Free domains, and the spread of jobs")
            yield Chapter("Topology", [picture, _table(summary), Note(_NOTE, "quiet")])


def _table(summary: Summary) -> Table:
    rows = [
        (
            printable(level, 40),
            *map(number, (row["domains"], row["free"]["mean"], row["free"]["min"])),
            percent(row["spread"]["in_one"]),
            *(number(row["spread"][key]) for key in ("mean", "max")),
        )
        for level, row in summary["topology"].items()
    ]
    header = ("domains", "mean free", "least free", "jobs in one", "mean spread", "max")
    return Table(("Level", *header), rows)
