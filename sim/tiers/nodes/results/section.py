"""The part of a result about the nodes that were paid for, and about evictions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim.engine.ledger import Ledger
from sim.results.blocks import Block, Chapter, Note, Picture, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.report.text import duration, money, number
from sim.results.section import Outcome, Section
from sim.results.units import ANY, NUMBER, SECONDS, SIZE, Data, all_of
from sim.tiers.nodes.results.metrics import GROUPINGS, evictions, provisioned
from sim.tiers.nodes.results.records import Evictions, NodeTypes
from sim.util.text import counted

if TYPE_CHECKING:
    from pandas import DataFrame

_NODES = {
    **all_of(SIZE, "node_hours", "mean_nodes", "peak_nodes", "cost", "unrequested_cost"),
    **all_of(NUMBER, "added", "removed"),
}
_NOTE = (
    "A node is paid for from the moment it is ordered. The cost that was not requested is the part "
    "of each node that its pods left free: of its GPUs, or else of the fuller of CPU and memory."
)


class NodesSection(Section):
    """The `provisioned` and `evictions` of a summary, and their tables and plot."""

    metrics = {
        "provisioned": {
            **_NODES,
            "pods_waited": NUMBER,
            **all_of(SECONDS, "mean_wait", "total_wait", "replicas_wait"),
            **all_of({ANY: _NODES}, *(f"by_{by}" for by in GROUPINGS)),
        },
        "evictions": {"total": NUMBER, "by_evictor": {ANY: NUMBER}},
    }
    tables = {"node_types": NodeTypes, "evictions": Evictions}
    frames = ("provisioned", "evictions")

    def gather(self, ledger: Ledger) -> tuple[NodeTypes, Evictions]:
        return NodeTypes.of(ledger), Evictions.of(ledger)

    def summarize(self, facts: Facts) -> Data:
        return {"provisioned": provisioned(facts), "evictions": evictions(facts)}

    def frame(self, name: str, facts: Facts) -> DataFrame:
        from sim.tiers.nodes.results import frames

        frame: DataFrame = getattr(frames, name)(facts)
        return frame

    def overview(self, summary: Summary) -> Iterator[Table]:
        if _scaled(summary):
            yield _table(summary, "pool")

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        nodes, evictions = summary["provisioned"], summary["evictions"]
        if _scaled(summary):
            text = f"{counted(nodes['added'], 'node')} added and {nodes['removed']:,} removed"
            if waited := nodes["pods_waited"]:
                mean = duration(nodes["mean_wait"])
                text += f"; {counted(waited, 'pod')} waited for a node, {mean} on average"
            yield Outcome("Scaling", text)
        if evictions["total"]:
            parts = (f"{count:,} by {by}" for by, count in evictions["by_evictor"].items())
            total = counted(evictions["total"], "pod")
            yield Outcome(
                "Pod evictions", f"{total} evicted, apart from those preempted: {', '.join(parts)}"
            )

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.nodes.results import plots

        if not _scaled(summary):
            return
        blocks: list[Block] = [Picture.of(plots.provisioned(facts), "Nodes and cost over time")]
        for by in GROUPINGS:
            table = _table(summary, by)
            if by == "pool" or len(table.rows) > 1:
                blocks += first_rows(table, "provisioned")
        if summary["provisioned"]["cost"] is not None:
            blocks.append(Note(_NOTE, "quiet"))
        yield Chapter("Nodes over time", blocks)


def _scaled(summary: Summary) -> bool:
    return bool(summary["provisioned"]["added"] or summary["provisioned"]["removed"])


def _table(summary: Summary, by: str) -> Table:
    counts = ("mean_nodes", "peak_nodes", "added", "removed", "node_hours")
    costs = ("cost", "unrequested_cost") if summary["provisioned"]["cost"] is not None else ()
    rows = [
        (name, *(number(row[key]) for key in counts), *(money(row[key]) for key in costs))
        for name, row in summary["provisioned"][f"by_{by}"].items()
    ]
    header = ("mean", "peak", "added", "removed", "node-hours", "cost", "not requested")
    return Table((f"Nodes by {by.replace('_', ' ')}", *header[: len(counts + costs)]), rows)
