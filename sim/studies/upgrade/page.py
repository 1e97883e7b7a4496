"""The answer of `upgrade`, in words and small tables."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Block, Chapter, Note, Summary, Table
from sim.results.report.console import first_study_rows
from sim.results.report.text import duration, percent, verdict
from sim.tiers.drains.section import budgets_table, headline
from sim.util.text import counted


def overview(summary: Summary) -> tuple[Note, list[Chapter]]:
    """Give the headline and the chapters that a terminal or a notebook shows."""
    parts = (_opening, _budgets, _workloads, _remarks)
    return headline(summary["drains"]), [Chapter("", list(part(summary))) for part in parts]


def _opening(summary: Summary) -> Iterator[Block]:
    pool = f"Pool {summary['pool']}" if summary["pool"] else "All nodes"
    yield Note(
        f"{pool}, with a surge of {summary['surge']:,} and {summary['max_unavailable']:,}"
        f" unavailable at most: {counted(summary['evictions'], 'pod')} evicted."
    )
    probes = ", or as late as its probes' delays say" if summary["probes"] else ""
    yield Note(
        f"A new node is ready after {duration(summary['node_startup_seconds'])} and a pod after"
        f" {duration(summary['pod_startup_seconds'])}{probes}. To change that, give"
        " --node-startup and --pod-startup.",
        "quiet",
    )


def _budgets(summary: Summary) -> Iterator[Block]:
    if (table := budgets_table(summary["drains"])).rows:
        yield from first_study_rows(table, max(5, len(summary["blocked_by"])))
    if summary["blocked_by"]:
        yield Note(
            "The blocked nodes were passed over, to find all that stands in the way.", "quiet"
        )


def _workloads(summary: Summary) -> Iterator[Block]:
    fell = {
        name: row
        for name, row in summary["available"].items()
        if row["min"] is not None and row["min"] < (1 if row["before"] is None else row["before"])
    }
    if not fell:
        yield Note("No workload had fewer replicas ready than before.")
        return
    down = sum(row["min"] == 0 for row in fell.values())
    text = f"{counted(down, 'workload')} had no replica ready for a time" if down else ""
    yield Note(
        f"{text or 'Every workload kept a replica ready'}, and {len(fell) - down:,}"
        f"{' more' * bool(down)} had fewer than before.",
        "warning" if down else "plain",
    )
    rows = [
        (
            name,
            *(percent(row[key]) for key in ("before", "min", "final")),
            duration(row["down_seconds"] or None),
        )
        for name, row in fell.items()
    ]
    yield from first_study_rows(
        Table(("Ready", "before", "lowest", "at the end", "down for"), rows)
    )


def _remarks(summary: Summary) -> Iterator[Block]:
    for row in summary["requirements"]:
        word = "Met" if row["met"] else "Missed"
        yield Note(f"{word}: {verdict(row)}", "good" if row["met"] else "bad")
    for warning in summary["warnings"]:
        yield Note(f"Warning: {warning}", "warning")
