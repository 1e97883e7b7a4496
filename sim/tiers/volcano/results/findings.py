"""What a summary says about Volcano's queues."""

from __future__ import annotations

from sim.objects.values.quantity import CPU
from sim.results.blocks import Summary, Table
from sim.results.report.text import number, percent


def scarcest_resource(summary: Summary) -> str:
    """Return the resource with the highest mean use among those that queues ask for."""
    asked = sorted({resource for row in summary["queues"].values() for resource in row})
    return max(asked, key=lambda r: summary["utilization"].get(r, {}).get("mean") or 0, default=CPU)


def queues_table(summary: Summary) -> Table:
    """Tabulate what each queue has, deserves and waits for of the scarcest resource."""
    resource, amounts = scarcest_resource(summary), ("allocated", "deserved", "pending")
    rows = [
        (name, resource, *(number(row[key]) for key in amounts), percent(row["share"]))
        for name, by_resource in summary["queues"].items()
        if (row := by_resource.get(resource))
    ]
    return Table(("Queue, on average", "of", *amounts, "share"), rows, (0, 1))
