"""Renders a run as HTML: the whole report, and its overview for a notebook."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sim.objects.values.duration import SECOND
from sim.results.blocks import (
    MOST_ROWS,
    Block,
    Chapter,
    Note,
    Picture,
    Summary,
    Table,
    cut_short,
    first_rows,
)
from sim.results.facts import Facts
from sim.results.metrics.latency import NeverPlacedReason
from sim.results.metrics.preemptions import work_lost
from sim.results.report import findings, job_findings
from sim.results.report.overview import Overview, overview_of
from sim.results.report.page import fragment, page
from sim.results.report.text import duration, money, number, percent, topology, verdict
from sim.results.section import before_nodes, on_nodes
from sim.util.text import counted, printable

_SPLITS = ("priority", "queue", "namespace")
_JOB_SPLITS = (*_SPLITS, "size")
_CHAPTERS_ON_NODES = ("Utilization", "Skew")


def report(facts: Facts, summary: Summary) -> str:
    """Render the whole `report.html` of a run."""
    chapters = list(chapters_of(facts, summary))
    if findings.without_nodes(summary):
        chapters = [each for each in chapters if each.title not in _CHAPTERS_ON_NODES]
    overview = overview_of(summary)
    return page(_finding(overview), [Chapter("", list(_opening(overview))), *chapters])


def notebook_html(summary: Summary) -> str:
    """Render the overview of a run for a notebook's cell, with tables but no plots."""
    overview = overview_of(summary)
    blocks = [*_opening(overview), overview.latency, overview.job_waits, *overview.tables]
    return fragment(_finding(overview), [Chapter("", blocks)])


def _finding(overview: Overview) -> Note:
    if missed := sum(not row["met"] for row in overview.requirements):
        return Note(f"{counted(missed, 'requirement')} missed. {overview.headline}", "bad")
    return Note(overview.headline, "plain" if overview.is_good_news else "bad")


def _opening(overview: Overview) -> Iterator[Block]:
    for statements in ((*overview.waiting, overview.job_hours), overview.outcomes):
        if text := " ".join(f"{each.sentence}." for each in statements if each.sentence):
            yield Note(text)
    yield from first_rows(overview.ending_short, "summary()")
    for row in overview.requirements:
        if row["met"]:
            yield Note(f"Met: {verdict(row)}", "good")
        else:
            yield Note(f"Missed: {verdict(row)}", "bad")
    for warning in overview.warnings:
        yield Note(f"Warning: {warning}", "warning")
    if overview.shown_case:
        yield Note(f"{overview.shown_case}.")
        yield overview.cases
    yield Note(f"{overview.period}.", "quiet")


def chapters_of(facts: Facts, summary: Summary) -> Iterator[Chapter]:
    """Yield the chapters that follow the opening of a run's report, with their plots."""
    # The plots are imported here, since an overview needs no matplotlib.
    from sim.results.report import load_plots, wait_plots

    for section in before_nodes():
        yield from section.chapters(facts, summary)
    yield Chapter(
        "Utilization",
        [
            Picture.of(load_plots.utilization(facts, summary), "Utilization over time"),
            findings.utilization_table(summary),
            Note(
                "Unusable is capacity that is free on nodes where the run's own pods would not fit."
                " Imbalance is the standard deviation of the nodes' utilization. In a plot of many"
                " changes the line is the mean, and the band reaches the least and the greatest.",
                "quiet",
            ),
            Picture.of(load_plots.nodes(facts, summary), "A heat map of the nodes over time"),
            *_node_groups(summary, "pools", "Pool"),
            *_node_groups(summary, "zones", "Zone"),
        ],
    )
    for section in on_nodes():
        yield from section.chapters(facts, summary)
    yield Chapter(
        "Waiting",
        [
            findings.tiers_table(summary),
            Picture.of(wait_plots.pending(facts), "Pending pods over time, by cause"),
            Picture.of(wait_plots.latency(facts, summary), "The distribution of latency"),
            findings.latency_table(summary, _SPLITS, most=MOST_ROWS),
            Picture.of(wait_plots.causes(facts), "Time spent waiting, by cause"),
            *_reasons(summary),
        ],
    )
    if summary["jobs"]["submitted"]:
        yield Chapter(
            "Jobs",
            [
                job_findings.wait_table(summary, _JOB_SPLITS, MOST_ROWS),
                *first_rows(_main_causes(summary), "waits"),
                job_findings.hours_table(summary, _JOB_SPLITS, MOST_ROWS),
                Note(
                    "A job waits whenever it is not running, also after it has lost a pod. Idle"
                    " hours were held while the job could not run. Lost hours are work that"
                    " preemption, eviction or failure threw away.",
                    "quiet",
                ),
            ],
        )
    skew = Picture.of(load_plots.skew(facts, summary), "Skew over time against maxSkew")
    yield Chapter("Skew", [skew, *_skews(summary)])
    if summary["available"]:
        ready = Picture.of(load_plots.availability(facts, summary), "Ready replicas over time")
        yield Chapter("Availability", [ready, *_available(summary)])
    victims = Picture.of(load_plots.preemptions(facts), "Preemptions over time")
    yield Chapter("Preemptions", [victims, *_preemptions(facts)])
    if kinds := findings.passed_over(summary):
        yield Chapter("Passed over", [Note(f"These objects play no part in the run: {kinds}.")])


def _node_groups(summary: Summary, key: str, title: str) -> Iterator[Block]:
    """Yield a table of the pools or of the zones, if there are several."""
    groups, resources = summary[key], findings.resources(summary)
    if len(groups) < 2:
        return
    priced = summary["cost"]["per_hour"] is not None
    header = (title, "nodes", *(f"mean {resource}" for resource in resources))
    if priced:
        header += ("cost an hour",)
    rows = []
    for name, group in sorted(groups.items(), key=lambda pair: -pair[1]["nodes"]):
        cells = [percent(group["utilization"][resource]["mean"]) for resource in resources]
        if priced:
            cells.append(money(group["cost"]["per_hour"]))
        rows.append((name, f"{group['nodes']:,}", *cells))
    yield from first_rows(Table(header, rows), "summary()")


def _main_causes(summary: Summary) -> Table:
    rows = list(summary["latency"]["main_cause_by_queue"].items())
    return Table(("Queue", "its main cause of waiting"), rows, (0, 1))


def _reasons(summary: Summary) -> Iterator[Block]:
    reasons: list[NeverPlacedReason] = summary["never_placed_reasons"]
    rows = [
        (
            row["state"],
            f"{row['pods']:,}",
            printable(row["reason"], 200),
            printable(row["example"], 100),
            printable(row["message"], 400),
        )
        for row in reasons
    ]
    header = ("Never placed", "pods", "reason", "such as", "its last message")
    yield from first_rows(Table(header, rows, (0, 2, 3, 4)), "pods")


def _skews(summary: Summary) -> Iterator[Block]:
    rows = [
        (
            name,
            topology(key),
            *(number(row[column]) for column in ("max", "mean", "final", "max_skew")),
            duration(row["seconds_above_max_skew"]),
        )
        for name, keys in summary["skew"]["by_workload"].items()
        for key, row in keys.items()
    ]
    header = ("Workload", "by", "max", "mean", "final", "maxSkew", "time above it")
    yield from first_rows(Table(header, rows, (0, 1)), "skew")


def _available(summary: Summary) -> Iterator[Block]:
    rows = [
        (
            name,
            *(percent(row[column]) for column in ("min", "mean", "final")),
            duration(row["down_seconds"] or None),
        )
        for name, row in summary["available"].items()
    ]
    table = Table(("Workload", "least ready", "mean", "at the end", "time with none ready"), rows)
    # None that was ever down is left out.
    most = max(MOST_ROWS, sum(row["min"] == 0 for row in summary["available"].values()))
    yield from cut_short(table, most, len(rows), "The rest are in result.availability.")


def _preemptions(facts: Facts) -> Iterator[Block]:
    preemptions, lost = facts.preemptions, work_lost(facts)
    rows: list[tuple[str, ...]] = [
        (
            facts.pod_key(preemptions.victim[i]),
            facts.pod_key(preemptions.preemptor[i]),
            facts.names.nodes[preemptions.node[i]],
            duration(preemptions.time[i] / SECOND),
            duration(lost[i]),
        )
        for i in np.argsort(-lost, kind="stable")[:MOST_ROWS]
    ]
    header = ("Victim", "preempted by", "on", "at", "work lost")
    yield from first_rows(Table(header, rows, (0, 1, 2)), "preemptions", len(lost))
