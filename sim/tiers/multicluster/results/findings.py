"""What a summary says about member clusters, in words and small tables."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.meta import REGION
from sim.objects.values.quantity import CPU, PODS
from sim.results.blocks import Summary, Table
from sim.results.report.findings import describe_delays, tiers_table
from sim.results.report.text import NOTHING, number, percent, topology
from sim.util.text import counted

_MOST_RESOURCES = 3


def resources(summary: Summary) -> list[str]:
    """Those that are fullest in some member come first."""
    peaks: dict[str, float] = {}
    for member in summary["clusters"]["members"].values():
        for name, row in member["utilization"].items():
            if row["peak"] and (name != PODS or row["peak"] >= 0.5):
                peaks[name] = max(peaks.get(name, 0), row["peak"])
    return sorted(peaks, key=lambda name: -peaks[name])[:_MOST_RESOURCES] or [CPU]


def members_table(summary: Summary, most: int = 8) -> Table:
    found, names = summary["clusters"], resources(summary)
    rows = [
        (
            name,
            NOTHING if row["nodes"] is None else f"{row['nodes']:,}",
            *(percent(row["utilization"][resource]["mean"]) for resource in names),
            f"{row['running']:,}",
            NOTHING if row["nodes"] is None else f"{row['pending']['final']:,}",
        )
        for name, row in list(found["members"].items())[:most]
    ]
    header = ("Member", "nodes", *(f"mean {name}" for name in names), "running", "pending")
    if found["count"] > most:
        rows.append((f"and {found['count'] - most:,} more", *[""] * (len(header) - 1)))
    return Table(header, rows)


def domain(key: str) -> str:
    return "region" if key == REGION else topology(key)


def skew_table(summary: Summary, most: int = 4) -> Table:
    found = summary["clusters"]
    rows = [
        (f"by {domain(key)}", *(number(row[k]) for k in ("max", "mean", "final")), row["placement"])
        for key, row in list(found["skew"]["by_key"].items())[:most]
        if found["count"] > 1
    ]
    return Table(("Skew across members", "max", "mean", "final", "max in"), rows, (0, 4))


def tables(summary: Summary) -> list[Table]:
    """The short ones, for a terminal or a notebook."""
    tiers = [tiers_table(summary)] if summary["clusters"]["count"] else []
    return [members_table(summary), skew_table(summary), *tiers]


def outcomes(summary: Summary) -> Iterator[tuple[str, str]]:
    """A label and a sentence for each thing that there is to say."""
    found = summary["clusters"]
    if placed := describe_delays(found["time_to_placement"], "placement", "fulfilled"):
        yield "Placements", placed
    if (moves := found["preemptions"])["victims"]:
        victims, replicas = (
            counted(moves["victims"], "placement"),
            counted(moves["replicas"], "replica"),
        )
        yield "On the hub", f"{victims} lost {replicas} to preemption"
    if pending := found["pending"]["final"]:
        name, row = next(iter(found["members"].items()))
        worst = f"{row['pending']['final']:,} of them in {name}"
        yield "In members", f"{counted(pending, 'pod')} reached a member but no node, {worst}"
