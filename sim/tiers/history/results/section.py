"""The part of a result that sets a replay beside the real cluster."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from sim.engine.ledger import Ledger
from sim.engine.observed import Observed, WorkloadUse
from sim.results.blocks import Block, Chapter, Note, Picture, Summary, Table, first_rows
from sim.results.facts import Facts
from sim.results.report.text import amount, duration, number, percent
from sim.results.section import Outcome, Section
from sim.results.units import ANY, NUMBER, Data, all_of
from sim.tiers.history.results.metrics import history

if TYPE_CHECKING:
    from pandas import DataFrame

_STATISTICS = all_of(NUMBER, "mean", "peak")
_SIDES = ("recorded", "simulated")
_NOTE = (
    "The waits are those of the pods that were placed both in the cluster and in the run. A run "
    "that changes nothing should come close to what was recorded."
)


class HistorySection(Section):
    """The `history` of a summary, and its tables and plots."""

    metrics = {
        "history": {
            **all_of(all_of(_STATISTICS, *_SIDES), "nodes", "pending"),
            "use": {ANY: all_of(_STATISTICS, "used", "requested")},
        }
    }
    tables = {"observed": Observed}
    frames = ("usage",)

    def gather(self, ledger: Ledger) -> list[Observed]:
        return ledger.records[Observed][:1] or [Observed()]

    def summarize(self, facts: Facts) -> Data:
        return {"history": history(facts)}

    def frame(self, name: str, facts: Facts) -> DataFrame:
        import pandas as pd

        rows = [msgspec.structs.astuple(each) for each in _most_unused_first(facts)]
        frame = pd.DataFrame(rows, columns=list(WorkloadUse.__struct_fields__))
        return frame.astype({"workload": str, "resource": str, "used": float, "requested": float})

    def overview(self, summary: Summary) -> Iterator[Table]:
        if _is_replay(summary):
            yield _beside_recorded(summary)

    def outcomes(self, summary: Summary) -> Iterator[Outcome]:
        parts = [
            f"{number(row['used']['mean'])} of the {amount(row['requested']['mean'], name)}"
            for name, row in summary["history"]["use"].items()
        ]
        if parts:
            text = f"On average, pods really used {' and '.join(parts)} that they request"
            yield Outcome("Use", text)

    def chapters(self, facts: Facts, summary: Summary) -> Iterator[Chapter]:
        from sim.tiers.history.results import plots

        if _is_replay(summary):
            picture = Picture.of(plots.history(facts), "Nodes and pending pods, real and simulated")
            blocks: list[Block] = [picture, _beside_recorded(summary), Note(_NOTE, "quiet")]
            yield Chapter("Beside the real cluster", blocks)
        if summary["history"]["use"]:
            blocks = [Picture.of(plots.usage(facts), "Used and requested CPU and memory")]
            workloads = _most_unused_first(facts)
            for resource in summary["history"]["use"]:
                blocks += first_rows(_by_workload(workloads, resource), "usage")
            note = "The tables have means over the whole recording, with the real requests."
            yield Chapter("Used and requested", [*blocks, Note(note, "quiet")])


def _is_replay(summary: Summary) -> bool:
    return summary["history"]["nodes"]["recorded"]["mean"] is not None


def _beside_recorded(summary: Summary) -> Table:
    rows = [
        (f"{title}, {name}", *(number(summary["history"][key][side][name]) for side in _SIDES))
        for key, title in (("nodes", "nodes"), ("pending", "pending pods"))
        for name in _STATISTICS
    ]
    if (waits := summary["recorded_waits"])["pods"]:
        rows += [
            (f"wait, {name}", *(duration(waits[side][name]) for side in _SIDES))
            for name in ("mean", "p95", "max")
        ]
    return Table(("Replay", "as recorded", "in this run"), rows)


def _most_unused_first(facts: Facts) -> list[WorkloadUse]:
    workloads = facts.table(Observed).workloads
    return sorted(workloads, key=lambda each: (each.resource, each.used - each.requested))


def _by_workload(workloads: list[WorkloadUse], resource: str) -> Table:
    rows = [
        (
            each.workload,
            amount(each.requested, resource),
            amount(each.used, resource),
            percent(each.used / each.requested if each.requested else None),
        )
        for each in workloads
        if each.resource == resource
    ]
    return Table((f"Most unused {resource}", "requested", "used", "share used"), rows)
