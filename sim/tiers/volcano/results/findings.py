"""What a summary says about Volcano's queues."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.objects.values.quantity import CPU
from sim.results.blocks import Summary, Table
from sim.results.report.text import number, percent

if TYPE_CHECKING:
    pass


def contested(summary: Summary) -> str:
    """Of the resources that queues ask for, the one that is scarcest in the cluster."""
    asked = sorted({resource for row in summary["queues"].values() for resource in row})
    return max(asked, key=lambda r: summary["utilization"].get(r, {}).get("mean") or 0, default=CPU)


def queues_table(summary: Summary) -> Table:
    resource, amounts = contested(summary), ("allocated", "deserved", "pending")
    rows = [
        (name, resource, *(number(row[key]) for key in amounts), percent(row["share"]))
        for name, by_resource in summary["queues"].items()
        if (row := by_resource.get(resource))
    ]
    return Table(("Queue, on average", "of", *amounts, "share"), rows, (0, 1))
