"""The short form of a run, as statements and tables that a terminal or a page lays out.

This module decides what is said about a run. `terminal` and `run_page` only render it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sim.results.blocks import MOST_ROWS, Summary, Table, Tone
from sim.results.metrics.latency import NeverPlacedReason
from sim.results.metrics.requirements import VerdictRow
from sim.results.report import findings, job_findings
from sim.results.report.headline import headline
from sim.results.report.text import duration, percent
from sim.results.section import before_nodes, on_nodes
from sim.util.text import and_more, printable

_MOST_PRIORITIES = 5
_MOST_REASONS = 4
_MOST_SHORT = 6
_MANY_JOBS, _FAR_FROM_FULL = 100, 0.4


class Statement(NamedTuple):
    """One thing to say about a run, as a labelled line for a terminal and a sentence for a page.

    A terminal leaves out a statement without `line`, and a page one without `sentence`.
    """

    label: str = ""
    line: str = ""
    sentence: str = ""  # It has no full stop.
    tone: Tone = "plain"
    example: str = ""  # A terminal shows this after the line, in brackets.


class Overview(NamedTuple):
    """Everything that the short form of a run says."""

    headline: str
    is_good_news: bool
    period: str
    shown_case: str  # This is empty unless the result stands for several cases.
    cases: Table
    latency: Table
    waiting: list[Statement]
    job_waits: Table  # This has no rows if there are no jobs.
    job_hours: Statement
    tables: list[Table]  # Some of these may have no rows.
    outcomes: list[Statement]
    ending_short: Table
    requirements: list[VerdictRow]
    warnings: list[str]


def overview_of(summary: Summary) -> Overview:
    """Put a run's summary into words and small tables."""
    hours = job_findings.hours(summary)
    first = headline(summary)
    return Overview(
        headline=first.text,
        is_good_news=first.tone != "bad",
        period=findings.period(summary),
        shown_case=findings.shown_case(summary),
        cases=findings.cases_table(summary),
        latency=findings.latency_table(summary, ("priority",), _MOST_PRIORITIES),
        waiting=[*_waits(summary), *_never_placed(summary)],
        job_waits=job_findings.wait_table(summary, ("queue", "size"), MOST_ROWS),
        job_hours=Statement("Jobs held", hours, hours and f"Jobs held {hours}"),
        tables=list(_tables(summary)),
        outcomes=[*_busiest_resource(summary), *_spare_capacity(summary), *_outcomes(summary)],
        ending_short=findings.shortfalls_table(summary),
        requirements=summary["requirements"],
        warnings=summary["warnings"],
    )


def _tables(summary: Summary) -> Iterator[Table]:
    if not findings.without_nodes(summary):
        yield findings.utilization_table(summary)
    for section in (*before_nodes(), *on_nodes()):
        yield from section.overview(summary)
    yield findings.skew_table(summary)


def _waits(summary: Summary) -> Iterator[Statement]:
    latency = summary["latency"]
    if latency["pods"]:
        yield Statement(
            sentence=f"Placed pods waited {duration(latency['p50'])} at the median"
            f" and {duration(latency['p99'])} at the 99th percentile"
        )
    yield Statement(sentence=findings.split_by_tier(summary))
    yield Statement(sentence=job_findings.waits(summary))
    if len(latency["by_cause"]) > 1:
        yield Statement("Waited for", findings.causes(summary))
    for queue, cause in list(latency["main_cause_by_queue"].items())[:MOST_ROWS]:
        yield Statement(line=f"{printable(queue, 60)} mostly: {printable(cause, 200)}")


def _never_placed(summary: Summary) -> Iterator[Statement]:
    reasons: list[NeverPlacedReason] = summary["never_placed_reasons"]
    counts = findings.never_placed(summary)
    if not reasons:
        yield Statement("Never placed", counts)
        return
    commonest = printable(reasons[0]["reason"], 200)
    sentence = f"Never placed: {counts}; the commonest reason is {commonest}"
    is_stuck = summary["pods"]["never_placed"] > summary["cut_off"]
    yield Statement("Never placed", counts, sentence, "bad" if is_stuck else "plain")
    for row in reasons[:_MOST_REASONS]:
        line = f"{row['pods']:,} {row['state']}: {printable(row['reason'], 200)}"
        yield Statement(line=line, example=printable(row["example"], 60))
    if rest := sum(row["pods"] for row in reasons[_MOST_REASONS:]):
        yield Statement(line=f"{rest:,} for other reasons")


def _busiest_resource(summary: Summary) -> Iterator[Statement]:
    resource = findings.busiest(summary)
    uses = [(resource, "requested", summary["utilization"][resource])]
    uses += [(name, "allocated", row) for name, row in summary["devices"]["by_class"].items()]
    name, verb, use = max(uses, key=lambda entry: entry[2]["mean"] or 0)
    if use["mean"]:
        yield Statement(
            sentence=f"The busiest resource is {name}, with {percent(use['mean'])} {verb}"
            f" on average and {percent(use['peak'])} at its peak"
        )


def _spare_capacity(summary: Summary) -> Iterator[Statement]:
    uses = [*summary["utilization"].values(), *summary["devices"]["by_class"].values()]
    peak = max((use["peak"] or 0 for use in uses), default=0)
    if summary["jobs"]["submitted"] >= _MANY_JOBS and 0 < peak < _FAR_FROM_FULL:
        text = (
            f"no resource was ever above {percent(peak)}, so this run says little about capacity:"
            " give the trace `fill`, or raise `load`"
        )
        yield Statement("Spare room", text, f"There was room to spare: {text}")


def _ending_short(summary: Summary) -> Iterator[Statement]:
    for i, (name, row) in enumerate(list(summary["ending_short"].items())[:_MOST_SHORT]):
        line = f"{findings.replicas_at_end(name, row)}: {findings.why_short(row)}"
        yield Statement("" if i else "Ended short", line, tone="bad")
    if (rest := summary["availability"]["workloads_ending_short"] - _MOST_SHORT) > 0:
        yield Statement(line=and_more(rest, "{}"))


def _outcomes(summary: Summary) -> Iterator[Statement]:
    # A terminal has spread first, next to the table of skew. A page has it later, and only if
    # some maxSkew was exceeded.
    breaches = findings.breaches(summary)
    if summary["skew"]["seconds_above_max_skew"] is not None:
        yield Statement("Spread", breaches or "no workload went above its maxSkew")
    for section in (*on_nodes(), *before_nodes()):
        for label, text in section.outcomes(summary):
            yield Statement(label, text, text)
    if summary["pods"]["preempted"]:
        text = findings.preemption(summary)
        yield Statement("Preemption", text, text)
    if any(row["min"] is not None for row in summary["available"].values()):
        text = findings.availability(summary)
        yield Statement("Availability", text, f"Availability: {text}")
    yield from _ending_short(summary)
    if breaches:
        yield Statement(sentence=f"Spread: {breaches}")
    if summary["cost"]["per_hour"] is not None:
        text = findings.cost(summary)
        yield Statement("Cost", text, f"The nodes cost {text}")
    yield Statement("Passed over", findings.passed_over(summary), tone="quiet")
