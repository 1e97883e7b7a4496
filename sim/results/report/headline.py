"""The first line of a run's report, which has what matters most in that run."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Note, Summary
from sim.results.report import findings
from sim.results.report.text import duration, money, percent
from sim.results.section import SECTIONS
from sim.util.text import counted, printable

_LONG_WAIT = 1800  # A wait of so many seconds at the 95th percentile is worth the first line.


def headline(summary: Summary) -> Note:
    """Join the tiers' news, an outage, missing replicas, starved jobs, cost and placements."""
    notes = [
        *(note for section in SECTIONS for note in section.headlines(summary)),
        *_outage(summary),
        *_ending_short(summary),
        *_starved_jobs(summary),
        *_cost(summary),
        findings.placement(summary),
    ]
    is_bad = any(note.tone == "bad" for note in notes)
    return Note(". ".join(note.text for note in notes), "bad" if is_bad else "plain")


def _outage(summary: Summary) -> Iterator[Note]:
    """Speak of the workloads that fell, since the others lost nothing."""
    rows = summary["available"]
    lengths = (row["outage_seconds"] for row in rows.values() if row["fell_to"] == 0)
    if down := [seconds for seconds in lengths if seconds >= 1]:
        length = f"{'up to ' * (len(down) > 1)}{duration(max(down))} in all"
        yield Note(f"{counted(len(down), 'workload')} had no ready replica, for {length}", "bad")
    elif summary["failed_nodes"] and (name := findings.deepest_fall(summary)):
        fell = f"{printable(name, 80)} fell to {percent(rows[name]['fell_to'])} ready"
        yield Note(f"{counted(summary['failed_nodes'], 'node')} failed, and {fell}", "bad")


def _ending_short(summary: Summary) -> Iterator[Note]:
    """Speak of missing replicas, unless no workload is worse off than it was all along."""
    short, count = summary["ending_short"], summary["availability"]["workloads_ending_short"]
    rows = summary["available"]
    if name := next((name for name in short if name in rows and _got_worse(rows[name])), ""):
        text = f"{counted(count, 'workload')} ended short of replicas"
        yield Note(f"{text}, with {findings.replicas_at_end(name, short[name])}", "bad")


def _got_worse(row: Summary) -> bool:
    return row["fell_to"] is not None or (row["mean"] or 0) > (row["final"] or 0) + 1e-9


def _starved_jobs(summary: Summary) -> Iterator[Note]:
    queues = summary["jobs"]["by_queue"]
    name = max(queues, key=lambda name: queues[name]["wait"]["p95"] or 0, default="")
    if name and (wait := queues[name]["wait"]["p95"] or 0) >= _LONG_WAIT:
        whose = f" of the queue {printable(name, 60)}" if len(queues) > 1 else ""
        yield Note(f"Jobs{whose} waited {duration(wait)} at the 95th percentile", "bad")


def _cost(summary: Summary) -> Iterator[Note]:
    """Give the cost where autoscalers decide it."""
    nodes = summary["provisioned"]
    if nodes["cost"] and nodes["added"] and nodes["removed"] and not summary["drains"]["nodes"]:
        window = duration(summary["window"]["end"] - summary["window"]["start"])
        yield Note(f"The nodes cost {money(nodes['cost'])} in {window}")
