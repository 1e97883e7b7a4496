"""The report of one run, and its short form for a notebook."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sim.objects.values.duration import SECOND
from sim.results.blocks import MOST_ROWS, Block, Chapter, Note, Picture, Summary, Table, first_rows
from sim.results.metrics.facts import Facts
from sim.results.metrics.preemptions import work_lost
from sim.results.report import findings
from sim.results.report.overview import overview_tables, tier_outcomes
from sim.results.report.page import fragment, page
from sim.results.report.text import duration, money, number, percent, topology, verdict
from sim.results.section import before_nodes, on_nodes
from sim.util.text import counted, printable


def report(facts: Facts, summary: Summary) -> str:
    found = list(sections(facts, summary))
    if findings.without_nodes(summary):
        found = [each for each in found if each[0] not in ("Utilization", "Skew")]
    return page(_finding(summary), [Chapter("", list(_opening(summary))), *found])


def overview(summary: Summary) -> str:
    tables = [findings.latency_table(summary, ("priority",), most=5), *overview_tables(summary)]
    return fragment(_finding(summary), [Chapter("", [*_opening(summary), *tables])])


def _finding(summary: Summary) -> Note:
    text = findings.placement(summary)
    missed = sum(not row["met"] for row in summary["requirements"])
    if missed:
        text = f"{counted(missed, 'requirement')} missed. {text}"
    return Note(text, "bad" if missed or summary["pods"]["never_placed"] else "plain")


def _opening(summary: Summary) -> Iterator[Block]:
    yield Note(" ".join(f"{sentence}." for sentence in _sentences(summary)))
    for row in summary["requirements"]:
        word = "Met" if row["met"] else "Missed"
        yield Note(f"{word}: {verdict(row)}", "good" if row["met"] else "bad")
    for warning in summary["warnings"]:
        yield Note(f"Warning: {warning}", "warning")
    if summary["cases"]:
        yield Note(f"{findings.shown_case(summary)}.")
        yield findings.cases_table(summary)
    yield Note(f"{findings.period(summary)}.", "quiet")


def _sentences(summary: Summary) -> Iterator[str]:
    waits = summary["latency"]
    if waits["pods"]:
        yield (
            f"Placed pods waited {duration(waits['p50'])} at the median"
            f" and {duration(waits['p99'])} at the 99th percentile"
        )
    if tiers := findings.split_by_tier(summary):
        yield tiers
    if reasons := summary["never_placed_reasons"]:
        yield (
            f"Never placed: {findings.never_placed(summary)};"
            f" the commonest reason is {printable(reasons[0]['reason'], 200)}"
        )
    resource = findings.busiest(summary)
    uses = [(resource, "requested", summary["utilization"][resource])]
    uses += [(name, "allocated", row) for name, row in summary["devices"]["by_class"].items()]
    name, taken, use = max(uses, key=lambda each: each[2]["mean"] or 0)
    if use["mean"]:
        yield (
            f"The busiest resource is {name}, with {percent(use['mean'])} {taken} on average"
            f" and {percent(use['peak'])} at its peak"
        )
    yield from (outcome.text for outcome in tier_outcomes(summary))
    if summary["pods"]["preempted"]:
        yield findings.preemption(summary)
    if summary["availability"]["min"] is not None:
        yield f"Availability: {findings.availability(summary)}"
    if breaches := findings.breaches(summary):
        yield f"Spread: {breaches}"
    if summary["cost"]["per_hour"] is not None:
        yield f"The nodes cost {findings.cost(summary)}"


def sections(facts: Facts, summary: Summary) -> Iterator[Chapter]:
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
            *_parts(summary, "pools", "Pool"),
            *_parts(summary, "zones", "Zone"),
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
            findings.latency_table(summary, ("priority", "namespace"), most=MOST_ROWS),
            Picture.of(wait_plots.causes(facts), "Time spent waiting, by cause"),
            *_reasons(summary),
        ],
    )
    skew = Picture.of(load_plots.skew(facts, summary), "Skew over time against maxSkew")
    yield Chapter("Skew", [skew, *_skews(summary)])
    if summary["available"]:
        ready = Picture.of(load_plots.availability(facts, summary), "Ready replicas over time")
        yield Chapter("Availability", [ready, *_available(summary)])
    victims = Picture.of(load_plots.preemptions(facts), "Preemptions over time")
    yield Chapter("Preemptions", [victims, *_preemptions(facts)])
    if passed := summary["passed_over"]:
        kinds = ", ".join(f"{size:,} {kind}" for kind, size in passed.items())
        yield Chapter("Passed over", [Note(f"These objects play no part in the run: {kinds}.")])


def _parts(summary: Summary, key: str, title: str) -> Iterator[Block]:
    parts, names = summary[key], findings.resources(summary)
    if len(parts) < 2:
        return
    priced = summary["cost"]["per_hour"] is not None
    rows = [
        (
            name,
            f"{part['nodes']:,}",
            *(percent(part["utilization"][resource]["mean"]) for resource in names),
            *[money(part["cost"]["per_hour"])] * priced,
        )
        for name, part in sorted(parts.items(), key=lambda pair: -pair[1]["nodes"])
    ]
    header = (title, "nodes", *(f"mean {name}" for name in names), *["cost an hour"] * priced)
    yield from first_rows(Table(header, rows), "summary()")


def _reasons(summary: Summary) -> Iterator[Block]:
    rows = [
        (
            row["state"],
            f"{row['pods']:,}",
            printable(row["reason"], 200),
            printable(row["example"], 100),
            printable(row["message"], 400),
        )
        for row in summary["never_placed_reasons"]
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
    columns = ("min", "mean", "final")
    rows = [(n, *(percent(row[c]) for c in columns)) for n, row in summary["available"].items()]
    yield from first_rows(Table(("Workload", *columns), rows), "availability")


def _preemptions(facts: Facts) -> Iterator[Block]:
    found, lost = facts.preemptions, work_lost(facts)
    rows: list[tuple[str, ...]] = [
        (
            facts.pod_key(found.victim[i]),
            facts.pod_key(found.preemptor[i]),
            facts.names.nodes[found.node[i]],
            duration(found.time[i] / SECOND),
            duration(lost[i]),
        )
        for i in np.argsort(-lost, kind="stable")[:MOST_ROWS]
    ]
    header = ("Victim", "preempted by", "on", "at", "work lost")
    yield from first_rows(Table(header, rows, (0, 1, 2)), "preemptions", len(lost))
