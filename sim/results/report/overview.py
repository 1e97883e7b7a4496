"""The short form of a run, which the terminal and a notebook both show."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Summary, Table
from sim.results.report import findings
from sim.results.section import Outcome, before_nodes, on_nodes


def overview_tables(summary: Summary) -> Iterator[Table]:
    """Yield the tables that follow that of latency."""
    if not findings.without_nodes(summary):
        yield findings.utilization_table(summary)
    for section in (*before_nodes(), *on_nodes()):
        yield from section.overview(summary)
    yield findings.skew_table(summary)


def tier_outcomes(summary: Summary) -> Iterator[Outcome]:
    for section in (*on_nodes(), *before_nodes()):
        yield from section.outcomes(summary)
