"""Prints what `inspect` found in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from sim.results.report.console import plain
from sim.results.report.text import amount, duration, number
from sim.util.text import counted, first_few

_MOST_LISTED = 24
_MOST_ADDITIONS = 12
_MOST_NAMED = 3


def print_inspection(inspection: Mapping[str, Any], console: Console) -> None:
    pods, refused = inspection["pods"], first_few(inspection["refused_by_quota"], _MOST_NAMED)
    lines = [
        ("Read", _counts(inspection["read"])),
        ("Passed over", _counts(inspection["passed_over"])),
        *(("Rows", _rows(table)) for table in inspection["tables"]),
        ("Events", str(inspection["events"] or "")),
        ("Pools", _counts(inspection["pools"])),
        ("Zones", _counts(inspection["zones"])),
        ("At the start", f"{counted(pods['at_start'], 'pod')}, {pods['bound']:,} of them bound"),
        ("Not made", refused and f"a ResourceQuota refuses {refused}"),
        *_learned(inspection["learned"]),
    ]
    console.print(_labelled(lines))
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("Resource")
    for title in ("allocatable", "free", "peak demand", "at", "largest pod", "largest node"):
        table.add_column(title, justify="right")
    for name, row in inspection["resources"].items():
        over = row["peak_demand"] > row["allocatable"]
        too_big = row["largest_request"] > row["largest_node"]
        table.add_row(
            plain(name),
            plain(amount(row["allocatable"], name)),
            number(row["free"]),
            plain(number(row["peak_demand"]), "red" if over else ""),
            duration(row["peak_at"]),
            plain(number(row["largest_request"] or None), "red" if too_big else ""),
            number(row["largest_node"]),
        )
    console.print()
    console.print(table)
    console.print(plain("Peak demand is what would run at once if nothing ever waited.", "dim"))
    resources_of_pod: dict[str, list[str]] = {}
    for name, row in inspection["resources"].items():
        if row["largest_pod"]:
            resources_of_pod.setdefault(row["largest_pod"], []).append(name)
    largest = "; ".join(f"{pod} ({', '.join(names)})" for pod, names in resources_of_pod.items())
    console.print()
    console.print(
        _labelled([("Largest pod", largest), *(("Warning", w) for w in inspection["warnings"])])
    )


def _learned(learned: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Not Ready", first_few(learned["not_ready"], _MOST_NAMED)
    yield "Nominated", first_few(learned["nominated"], _MOST_NAMED)
    additions = learned["additions"]
    for each in additions[:_MOST_ADDITIONS]:
        workloads = first_few(each["workloads"], _MOST_NAMED)
        yield "Learned", f"new pods get {each['addition']}, as the dump's did: {workloads}"
    if more := additions[_MOST_ADDITIONS:]:
        yield "Learned", f"{counted(len(more), 'more addition')} to new pods, which --json lists"
    if reason := learned["extended_resource_toleration"]:
        text = "a new pod that requests a GPU, or another extended resource, tolerates its taint"
        yield "Learned", f"{text}, since {reason}"


def _labelled(lines: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", min_width=12)
    grid.add_column(overflow="fold")
    for label, text in lines:
        if text:
            grid.add_row(label, plain(text))
    return grid


def _counts(counts: Mapping[str, int]) -> str:
    return first_few([f"{size:,} {name}" for name, size in counts.items()], _MOST_LISTED)


def _rows(table: Mapping[str, Any]) -> str:
    span = f"{duration(table['first_arrival'])} to {duration(table['last_arrival'])}"
    return (
        f"{table['rows']:,} with {counted(table['pods'], 'pod')}, from {span} ({table['source']})"
    )
