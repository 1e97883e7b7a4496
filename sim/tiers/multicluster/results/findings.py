"""What a summary says about member clusters, in words and small tables."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.meta import REGION
from sim.objects.values.quantity import CPU, PODS
from sim.results.blocks import Summary, Table
from sim.results.report.findings import describe_delays, tiers_table
from sim.results.report.text import NOTHING, number, percent, topology
from sim.util.text import and_more, counted

_MOST_RESOURCES = 3


def resources(summary: Summary) -> list[str]:
    """Return the few resources worth showing, those with the highest peak in any member first."""
    peaks: dict[str, float] = {}
    for member in summary["clusters"]["members"].values():
        for name, row in member["utilization"].items():
            if row["peak"] and (name != PODS or row["peak"] >= 0.5):
                peaks[name] = max(peaks.get(name, 0), row["peak"])
    return sorted(peaks, key=lambda name: -peaks[name])[:_MOST_RESOURCES] or [CPU]


def members_table(summary: Summary, most: int = 8) -> Table:
    """Return a table of the first members, with their nodes, utilization and pods."""
    clusters, names = summary["clusters"], resources(summary)
    rows = [
        (
            name,
            NOTHING if row["nodes"] is None else f"{row['nodes']:,}",
            *(percent(row["utilization"][resource]["mean"]) for resource in names),
            f"{row['running']:,}",
            NOTHING if row["nodes"] is None else f"{row['pending']['final']:,}",
        )
        for name, row in list(clusters["members"].items())[:most]
    ]
    header = ("Member", "nodes", *(f"mean {name}" for name in names), "running", "pending")
    if more := and_more(clusters["count"] - most, "{}"):
        rows.append((more, *[""] * (len(header) - 1)))
    return Table(header, rows)


def domain(key: str) -> str:
    """Return the word for a topology key's domains, such as `region`."""
    return "region" if key == REGION else topology(key)


def skew_table(summary: Summary, most: int = 4) -> Table:
    """Return a table of the worst skew across members, for each of the first keys."""
    clusters = summary["clusters"]
    rows = [
        (f"by {domain(key)}", *(number(row[k]) for k in ("max", "mean", "final")), row["placement"])
        for key, row in list(clusters["skew"]["by_key"].items())[:most]
        if clusters["count"] > 1
    ]
    return Table(("Skew across members", "max", "mean", "final", "max in"), rows, (0, 4))


def tables(summary: Summary) -> list[Table]:
    """Return the short tables for a terminal or a notebook."""
    tiers = [tiers_table(summary)] if summary["clusters"]["count"] else []
    return [members_table(summary), skew_table(summary), *tiers]


def outcomes(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield a label and a sentence about placements, preemptions and pods pending in members."""
    clusters = summary["clusters"]
    if placed := describe_delays(clusters["time_to_placement"], "placement", "fulfilled"):
        yield "Placements", placed
    if (preemptions := clusters["preemptions"])["victims"]:
        victims = counted(preemptions["victims"], "placement")
        replicas = counted(preemptions["replicas"], "replica")
        yield "On the hub", f"{victims} lost {replicas} to preemption"
    if pending := clusters["pending"]["final"]:
        name, row = next(iter(clusters["members"].items()))
        worst = f"{row['pending']['final']:,} of them in {name}"
        yield "In members", f"{counted(pending, 'pod')} reached a member but no node, {worst}"
