"""The answer of `audit`, in words and small tables."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Block, Chapter, Note, Table
from sim.results.report.text import duration, percent
from sim.results.units import Data
from sim.util.text import counted, printable

_STATISTICS = ("mean", "p50", "p90", "p99", "max")


def overview(summary: Data, most: int | None = 15) -> tuple[Note, list[Chapter]]:
    """Give the headline and the chapters to show, with at most `most` disagreements."""
    decisions = summary["decisions"]
    if decisions:
        feasible, best = (percent(summary[key] / decisions) for key in ("feasible", "best"))
        text = f"Of {counted(decisions, 'real decision')}, {feasible} are feasible here"
        finding = Note(f"{text}, and {best} are tied for best.", "plain")
    else:
        finding = Note("The recording has no binding to judge.", "bad")
    warnings = [Note(f"warning: {text}", "warning") for text in summary["warnings"]]
    parts = (_caveats(summary), _disagreements(summary, most), _waits(summary), warnings)
    return finding, [Chapter("", list(blocks)) for blocks in parts]


def _caveats(summary: Data) -> Iterator[Block]:
    """Say how many decisions agree only by a weaker test."""
    if sampled := summary["sampled"]:
        text = "only as the best of a sample of the nodes, which is a weaker test"
        rank = f"Typically {percent(summary['outscored'])} of the nodes that fit score higher"
        yield Note(f"{sampled:,} of those agree {text}. {rank}.", "quiet")
    if reordered := summary["reordered"]:
        text = "judged ahead of a binding or a change that landed while they were under way"
        yield Note(f"{reordered:,} of those were {text}.", "quiet")


def _disagreements(summary: Data, most: int | None) -> Iterator[Block]:
    disagreements = sorted(summary["disagreements"], key=lambda row: row["feasible"])
    rows = [
        (
            duration(row["time"]),
            printable(row["pod"], 80),
            printable(row["node"], 80),
            ("" if row["feasible"] else "refused: ") + row["reason"],
        )
        for row in disagreements[:most]
    ]
    if rows:
        yield Table(("at", "pod", "real node", "here"), rows, words=(1, 2, 3))
    if len(disagreements) > len(rows):
        yield Note(
            f"{len(rows)} of {len(disagreements):,} disagreements. --all lists them all.", "quiet"
        )


def _waits(summary: Data) -> Iterator[Block]:
    waits = summary["waits"]
    if waits["pods"]:
        rows = [
            (label, *(duration(waits[key][name]) for name in _STATISTICS))
            for label, key in (("real", "recorded"), ("replayed", "simulated"))
        ]
        yield Table((f"waits of {counted(waits['pods'], 'pod')}", *_STATISTICS), rows)
    if waits["never_placed"]:
        pods = counted(waits["never_placed"], "pod")
        yield Note(f"The replay never placed {pods} that the real cluster did.", "warning")
