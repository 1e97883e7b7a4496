"""The report of one run, and its short form for a notebook."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sim.objects.values.duration import SECOND
from sim.results.metrics.facts import Facts
from sim.results.metrics.preemptions import work_lost
from sim.results.report import cluster_findings, findings, quota_findings
from sim.results.report.findings import Summary, Table
from sim.results.report.page import Block, Note, Picture, Section, fragment, page
from sim.results.report.text import duration, money, number, percent, topology, verdict
from sim.util.text import counted, printable

_MOST_ROWS = 12


def report(facts: Facts, summary: Summary) -> str:
    found = list(sections(facts, summary))
    if findings.without_nodes(summary):
        found = [each for each in found if each[0] not in ("Utilization", "Skew")]
    return page(_finding(summary), [Section("", list(_opening(summary))), *found])


def overview(summary: Summary) -> str:
    tables = [
        findings.latency_table(summary, ("priority",), most=5),
        *[findings.utilization_table(summary)] * (not findings.without_nodes(summary)),
        *cluster_findings.tables(summary),
        *quota_findings.tables(summary),
        findings.devices_table(summary),
        findings.queues_table(summary),
        findings.skew_table(summary),
    ]
    return fragment(_finding(summary), [Section("", [*_opening(summary), *tables])])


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
    if tiers := cluster_findings.split_by_tier(summary):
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
    if claims := findings.delays(summary["devices"]["time_to_allocate"], "claim", "allocated"):
        yield claims
    if gangs := findings.delays(summary["gangs"], "gang", "placed"):
        yield gangs
    yield from (text for _, text in cluster_findings.outcomes(summary))
    yield from (text for _, text in quota_findings.outcomes(summary))
    if summary["pods"]["preempted"]:
        yield findings.preemption(summary)
    if summary["availability"]["min"] is not None:
        yield f"Availability: {findings.availability(summary)}"
    if breaches := findings.breaches(summary):
        yield f"Spread: {breaches}"
    if summary["cost"]["per_hour"] is not None:
        yield f"The nodes cost {findings.cost(summary)}"


def sections(facts: Facts, summary: Summary) -> Iterator[Section]:
    from sim.results.report import cluster_plots, gauge_plots, load_plots, quota_plots, wait_plots

    if summary["clusters"]["count"]:
        yield Section(
            "Clusters",
            [
                Picture.of(cluster_plots.members(facts, summary), "Each member's use over time"),
                cluster_findings.members_table(summary, _MOST_ROWS),
                Picture.of(cluster_plots.skew(facts, summary), "Skew across members over time"),
                cluster_findings.skew_table(summary, _MOST_ROWS),
            ],
        )
    if summary["quota"]["queues"]:
        picture = Picture.of(quota_plots.use(facts, summary), "Use against quota over time")
        yield Section("Quota", [picture, *quota_findings.tables(summary)])
    yield Section(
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
    if summary["devices"]["by_class"]:
        picture = Picture.of(gauge_plots.devices(facts), "Devices allocated over time")
        classes, models = (findings.devices_table(summary, by) for by in ("class", "model"))
        tables = [classes] if classes.rows == models.rows else [classes, models]
        blocks = [b for each in tables for b in _head(each, len(each.rows), "devices")]
        note = Note("Stranded devices are free while a claim on their class is waiting.", "quiet")
        yield Section("Devices", [picture, *blocks, note])
    if summary["queues"]:
        picture = Picture.of(gauge_plots.queues(facts, summary), "Queues' shares over time")
        table = findings.queues_table(summary)
        note = Note("These are Volcano's queues, which share out the nodes by weight.", "quiet")
        yield Section("Queues", [picture, *_head(table, len(table.rows), "queues"), note])
    yield Section(
        "Waiting",
        [
            cluster_findings.tiers_table(summary),
            Picture.of(wait_plots.pending(facts), "Pending pods over time, by cause"),
            Picture.of(wait_plots.latency(facts, summary), "The distribution of latency"),
            findings.latency_table(summary, ("priority", "namespace"), most=_MOST_ROWS),
            Picture.of(wait_plots.causes(facts), "Time spent waiting, by cause"),
            *_reasons(summary),
        ],
    )
    skew = Picture.of(load_plots.skew(facts, summary), "Skew over time against maxSkew")
    yield Section("Skew", [skew, *_skews(summary)])
    if summary["available"]:
        ready = Picture.of(load_plots.availability(facts, summary), "Ready replicas over time")
        yield Section("Availability", [ready, *_available(summary)])
    victims = Picture.of(load_plots.preemptions(facts), "Preemptions over time")
    yield Section("Preemptions", [victims, *_preemptions(facts)])
    if passed := summary["passed_over"]:
        kinds = ", ".join(f"{size:,} {kind}" for kind, size in passed.items())
        yield Section("Passed over", [Note(f"These objects play no part in the run: {kinds}.")])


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
    yield from _head(Table(header, rows), len(rows), "summary()")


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
    yield from _head(Table(header, rows, (0, 2, 3, 4)), len(rows), "pods")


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
    yield from _head(Table(header, rows, (0, 1)), len(rows), "skew")


def _available(summary: Summary) -> Iterator[Block]:
    columns = ("min", "mean", "final")
    rows = [(n, *(percent(row[c]) for c in columns)) for n, row in summary["available"].items()]
    yield from _head(Table(("Workload", *columns), rows), len(rows), "availability")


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
        for i in np.argsort(-lost, kind="stable")[:_MOST_ROWS]
    ]
    header = ("Victim", "preempted by", "on", "at", "work lost")
    yield from _head(Table(header, rows, (0, 1, 2)), len(lost), "preemptions")


def _head(table: Table, total: int, source: str) -> Iterator[Block]:
    yield table._replace(rows=table.rows[:_MOST_ROWS])
    if total > _MOST_ROWS:
        yield Note(f"{_MOST_ROWS} of {total:,} rows. The rest are in result.{source}.", "quiet")
