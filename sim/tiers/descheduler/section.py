"""The descheduler's part of a result: its evictions by strategy and by workload."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import msgspec

from sim.engine.ledger import Ledger
from sim.objects.values.duration import SECOND
from sim.results.blocks import Chapter, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.report.text import duration
from sim.results.section import Outcome, Section
from sim.results.units import ANY, NUMBER, SECONDS, Data
from sim.util.text import counted


class Descheduled(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One eviction."""

    time: int
    workload: str
    strategy: str


class Deschedulings(msgspec.Struct, frozen=True):
    rows: list[Descheduled] = []


class DeschedulerSection(Section):
    """The `descheduler` of a summary, which leaves out the warm-up."""

    metrics = {
        "descheduler": {
            "evictions": NUMBER,
            "last_eviction": SECONDS,
            "by_strategy": {ANY: NUMBER},
            "by_workload": {ANY: NUMBER},
        }
    }
    long_lists = ("descheduler.by_workload",)
    tables = {"descheduler": Deschedulings}

    def gather(self, ledger: Ledger) -> Iterator[Deschedulings]:
        yield Deschedulings(list(ledger.records[Descheduled]))

    def summarize(self, facts: Facts) -> Data:
        start = facts.about.window[0]
        rows = [row for row in facts.table(Deschedulings).rows if row.time >= start]
        return {
            "descheduler": {
                "evictions": len(rows),
                "last_eviction": rows[-1].time / SECOND if rows else None,
                "by_strategy": dict(Counter(row.strategy for row in rows).most_common()),
                "by_workload": dict(Counter(row.workload for row in rows).most_common()),
            }
        }

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        made = summary["descheduler"]
        if made["evictions"]:
            parts = ", ".join(f"{n:,} by {name}" for name, n in made["by_strategy"].items())
            evictions, last = counted(made["evictions"], "eviction"), made["last_eviction"]
            yield Outcome("Descheduler", f"{evictions}, the last at {duration(last)}: {parts}")

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        made = summary["descheduler"]
        if made["evictions"]:
            strategies, workloads = (
                Table((title, "evictions"), [(name, f"{n:,}") for name, n in made[key].items()])
                for title, key in (("Strategy", "by_strategy"), ("Workload", "by_workload"))
            )
            yield Chapter("Descheduler", [strategies, *first_rows(workloads, "evictions")])
