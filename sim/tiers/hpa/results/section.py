"""The HPAs' part of a result: how far they scaled, and which of them were held at their cap."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim.engine.ledger import Ledger
from sim.objects.values.duration import NEVER, SECOND, format_duration
from sim.results.blocks import Chapter, Picture, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.section import Outcome, Section
from sim.results.units import ANY, NUMBER, SECONDS, Data, all_of
from sim.tiers.hpa.results.records import Scaling, Scalings
from sim.util.text import counted

if TYPE_CHECKING:
    from pandas import DataFrame

_COUNTS = all_of(NUMBER, "scale_ups", "scale_downs", "shortfall") | {"capped_seconds": SECONDS}
_OF_WORKLOAD = _COUNTS | all_of(NUMBER, "least", "peak", "final", "cap")
_MOST_IN_TERMINAL = 5


class HpasSection(Section):
    """The `hpas` of a summary, and their table and plot."""

    metrics = {
        "hpas": _COUNTS | all_of(NUMBER, "count", "capped") | {"by_workload": {ANY: _OF_WORKLOAD}}
    }
    long_lists = ("hpas.by_workload",)
    tables = {"hpas": Scalings}
    frames = ("hpas",)
    before_nodes = True

    def gather(self, ledger: Ledger) -> Iterator[Scalings]:
        yield Scalings(list(ledger.records[Scaling]))

    def summarize(self, facts: Facts) -> Data:
        histories = facts.table(Scalings).by_workload().items()
        rows = {name: _summarized(history, facts.about.window) for name, history in histories}
        worst = sorted(rows, key=lambda n: (-rows[n]["capped_seconds"], -rows[n]["shortfall"], n))
        every = rows.values()
        return {
            "hpas": {
                "count": len(rows),
                "scale_ups": sum(row["scale_ups"] for row in every),
                "scale_downs": sum(row["scale_downs"] for row in every),
                "capped": sum(row["shortfall"] > 0 for row in every),
                "capped_seconds": max((row["capped_seconds"] for row in every), default=0.0),
                "shortfall": max((row["shortfall"] for row in every), default=0),
                "by_workload": {name: rows[name] for name in worst},
            }
        }

    def frame(self, name: str, facts: Facts) -> DataFrame:
        import pandas as pd

        rows = facts.table(Scalings).rows
        columns = {
            "time_seconds": pd.Series([row.time / SECOND for row in rows], dtype=float),
            "workload": pd.Categorical([row.workload for row in rows]),
        }
        for field in ("replicas", "wanted", "cap", "change"):
            columns[field] = pd.Series([getattr(row, field) for row in rows], dtype="int64")
        return pd.DataFrame(columns)

    def overview(self, summary: Summary) -> Iterator[Table]:
        table = _caps_table(summary)
        yield table._replace(rows=table.rows[:_MOST_IN_TERMINAL])

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        hpas = summary["hpas"]
        if not _acted(summary):
            return
        ups, downs = (
            counted(hpas["scale_ups"], "scale-up"),
            counted(hpas["scale_downs"], "scale-down"),
        )
        text = f"{counted(hpas['count'], 'HPA')} made {ups} and {downs}"
        if hpas["capped"]:
            text += f"; {hpas['capped']:,} needed more replicas than maxReplicas allows"
        yield Outcome("HPAs", text)

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        if _acted(summary):
            from sim.tiers.hpa.results import plots

            picture = Picture.of(plots.replicas(facts, summary), "Replicas of HPAs over time")
            table = first_rows(_caps_table(summary), "hpas", summary["hpas"]["capped"])
            yield Chapter("HPAs", [picture, *table])


def _acted(summary: Summary) -> bool:
    return any(summary["hpas"][key] for key in ("scale_ups", "scale_downs", "capped"))


def _summarized(history: list[Scaling], window: tuple[int, int]) -> Data:
    """Sum up one workload's history. A window of no length stands for the final state."""
    start, stop = window
    ends = [*(row.time for row in history[1:]), NEVER]
    spans = [
        (row, min(end, stop) - max(row.time, start)) for row, end in zip(history, ends, strict=True)
    ]
    held = [(row, length) for row, length in spans if length > 0 and row.cap] or [(history[-1], 0)]
    changes = [row.change for row in history if row.time >= start]
    return {
        "least": min(row.replicas for row, _ in held),
        "peak": max(row.replicas for row, _ in held),
        "final": history[-1].replicas,
        "cap": held[-1][0].cap,
        "scale_ups": sum(change > 0 for change in changes),
        "scale_downs": sum(change < 0 for change in changes),
        "capped_seconds": sum(length for row, length in held if row.shortfall) / SECOND,
        "shortfall": max(row.shortfall for row, _ in held),
    }


def _caps_table(summary: Summary) -> Table:
    rows = [
        (
            name,
            f"{row['cap']:,}",
            f"{row['shortfall']:,}",
            format_duration(row["capped_seconds"]) if row["capped_seconds"] else "at the end",
        )
        for name, row in summary["hpas"]["by_workload"].items()
        if row["shortfall"]
    ]
    return Table(("Held at its HPA's cap", "maxReplicas", "short by up to", "for"), rows)
