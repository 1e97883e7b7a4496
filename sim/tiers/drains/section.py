"""The part of a result about the drains and upgrades that events asked for."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from sim.controllers.nodes.drain_record import DrainRecord
from sim.engine.ledger import Ledger
from sim.objects.values.duration import NEVER, SECOND
from sim.results.blocks import Chapter, Note, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.report.console import first_names
from sim.results.report.text import duration
from sim.results.section import Section
from sim.results.units import ANY, NUMBER, SECONDS, SHARE, Data, all_of
from sim.util.text import counted

if TYPE_CHECKING:
    from pandas import DataFrame

_TIMES = ("asked", "began", "emptied", "finished")


class DrainRecords(msgspec.Struct, frozen=True):
    """A row for each node that an event was to drain or replace."""

    rows: list[DrainRecord] = []


class DrainsSection(Section):
    """The `drains` of a summary, and their tables."""

    metrics = {
        "drains": {
            **all_of(NUMBER, "nodes", "unfinished"),
            "finished": SHARE,
            **all_of(SECONDS, "seconds", "slowest_node_seconds"),
            "by_budget": {ANY: {"nodes_blocked": NUMBER, "delay_seconds": SECONDS}},
        }
    }
    long_lists = ("drains.by_budget",)
    tables = {"drains": DrainRecords}
    frames = ("drains",)
    before_nodes = True

    def gather(self, ledger: Ledger) -> Iterator[DrainRecords]:
        yield DrainRecords(copy.deepcopy(ledger.records[DrainRecord]))

    def summarize(self, facts: Facts) -> Data:
        return {"drains": summarize_drains(facts.table(DrainRecords).rows)}

    def why_unmeasured(self, summary: Summary, keys: tuple[str, ...]) -> str:
        is_unfinished = keys[0] == "drains" and summary["drains"]["unfinished"]
        return "the drain did not finish" if is_unfinished else ""

    def frame(self, name: str, facts: Facts) -> DataFrame:
        import pandas as pd

        rows = [
            (
                row.node,
                *(None if (t := getattr(row, key)) == NEVER else t / SECOND for key in _TIMES),
                ", ".join(row.blocked_by),
            )
            for row in facts.table(DrainRecords).rows
        ]
        types = {"node": str, **{f"{key}_seconds": float for key in _TIMES}, "blocked_by": str}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    def headlines(self, summary: Summary) -> Iterator[Note]:
        if summary["drains"]["nodes"]:
            yield headline(summary["drains"])

    def overview(self, summary: Summary) -> Iterator[Table]:
        if summary["drains"]["blocked_by"]:
            table = budgets_table(summary["drains"])
            yield table._replace(rows=table.rows[: len(summary["drains"]["blocked_by"])])

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        drains = summary["drains"]
        if drains["nodes"]:
            tables = [
                *first_rows(budgets_table(drains), "summary()"),
                *first_rows(_nodes_table(facts.table(DrainRecords).rows), "drains"),
            ]
            yield Chapter("Drains", tables)


def summarize_drains(rows: list[DrainRecord]) -> Data:
    """Return the `drains` of a summary for these nodes."""
    done = [row for row in rows if row.finished != NEVER]
    blocked = Counter(key for row in rows for key in row.blocked_by)
    delays = sum((Counter(row.delayed_by) for row in rows), Counter[str]())
    budgets = sorted({*blocked, *delays}, key=lambda key: (-blocked[key], -delays[key], key))
    all_done = bool(rows) and len(done) == len(rows)
    return {
        "kind": "upgrade" if rows and all(row.by == "upgrade" for row in rows) else "drain",
        "nodes": len(rows),
        "unfinished": len(rows) - len(done),
        "finished": len(done) / len(rows) if rows else None,
        "seconds": max(row.finished - row.asked for row in rows) / SECOND if all_done else None,
        "slowest_node_seconds": max(((r.emptied - r.began) / SECOND for r in done), default=None),
        "blocked_by": budgets[: len(blocked)],
        "by_budget": {
            key: {"nodes_blocked": blocked[key], "delay_seconds": delays[key] / SECOND}
            for key in budgets
        },
    }


def headline(drains: Summary) -> Note:
    """Say whether the drains or the upgrade finished, and what stands in the way if not."""
    kind, nodes, budgets = drains["kind"], counted(drains["nodes"], "node"), drains["blocked_by"]
    done = "replaced" if kind == "upgrade" else "emptied"
    if not drains["unfinished"]:
        return Note(f"The {kind} finished: {nodes} {done} in {duration(drains['seconds'])}")
    left = f"{drains['unfinished']:,} of {nodes} not {done}"
    if not budgets:
        return Note(f"The {kind} did not finish in time: {left}", "bad")
    noun = "PodDisruptionBudgets" if len(budgets) > 1 else "PodDisruptionBudget"
    return Note(f"The {kind} is stuck on the {noun} {first_names(budgets)}: {left}", "bad")


def budgets_table(drains: Summary) -> Table:
    """Tabulate the budgets that blocked, and then those that only delayed."""
    rows = [
        (key, f"{row['nodes_blocked']:,}", duration(row["delay_seconds"] or None))
        for key, row in drains["by_budget"].items()
    ]
    return Table(("PodDisruptionBudget", "nodes that it blocks", "delay to other drains"), rows)


def _nodes_table(records: list[DrainRecord]) -> Table:
    """Tabulate the nodes that are blocked, and then the others, the slowest first."""
    reached = [row for row in records if row.began != NEVER]
    rows = [
        (
            row.node,
            duration(row.began / SECOND),
            duration(None if row.emptied == NEVER else (row.emptied - row.began) / SECOND),
            ", ".join(row.blocked_by),
        )
        for row in sorted(reached, key=lambda row: row.began - row.emptied)
    ]
    return Table(("Node", "drained from", "empty after", "blocked by"), rows, (0, 3))
