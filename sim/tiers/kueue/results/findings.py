"""The tables and sentences in which a report presents Kueue's queues."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.quantity import CPU
from sim.results.blocks import Summary, Table
from sim.results.report.text import duration, number
from sim.util.text import counted, printable

_MOST_ROWS = 12


def _quota_rows(summary: Summary) -> Iterator[tuple[str, str, str, Summary]]:
    """Yield each queue, flavor and resource, with the summary's figures for that quota."""
    for queue, of_queue in summary["quota"]["queues"].items():
        for flavor, resources in of_queue["flavors"].items():
            yield from ((queue, flavor, resource, row) for resource, row in resources.items())


def busiest_resource(summary: Summary) -> str:
    """Return the resource of whose nominal quota the largest part is used."""
    totals: dict[str, tuple[float, float]] = {}
    for _, _, resource, row in _quota_rows(summary):
        used, nominal = totals.get(resource, (0, 0))
        totals[resource] = used + (row["used"] or row["peak"] or 0), nominal + (row["nominal"] or 0)
    return max(totals, key=lambda r: totals[r][0] / (totals[r][1] or 1), default=CPU)


def tables(summary: Summary) -> list[Table]:
    """Return a table of waits to start and one of quotas, the worst queues first."""
    queues = summary["quota"]["queues"]
    names = sorted(
        queues,
        key=lambda n: (-queues[n]["never_admitted"], -(queues[n]["time_to_start"]["p95"] or 0)),
    )[:_MOST_ROWS]
    waits = [
        (
            printable(name, 60),
            *(f"{queues[name][key]:,}" for key in ("workloads", "never_admitted", "evictions")),
            *(duration(queues[name]["time_to_start"][key]) for key in ("p50", "p95")),
        )
        for name in names
    ]
    resource = busiest_resource(summary)
    amounts = [
        (
            *(printable(text, 60) for text in (name, flavor, resource)),
            *(
                number(by_resource[resource][key])
                for key in ("nominal", "used", "borrowed", "lent")
            ),
        )
        for name in names
        for flavor, by_resource in queues[name]["flavors"].items()
        if resource in by_resource
    ]
    title = "ClusterQueue"
    if len(names) < len(queues):
        title += f" ({len(names)} of {len(queues):,})"
    return [
        Table((title, "jobs", "not admitted", "job evictions", "first start p50", "p95"), waits),
        Table(
            ("Mean quota", "flavor", "of", "nominal", "used", "borrowed", "lent"),
            amounts,
            (0, 1, 2),
        ),
    ]


def outcomes(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield the titles and sentences that sum up admission and fairness."""
    quota = summary["quota"]
    if not quota["workloads"]:
        return
    waits, never = quota["time_to_admission"], quota["never_admitted"]
    text = f"{quota['workloads'] - never:,} of {counted(quota['workloads'], 'job')} admitted"
    if waits["mean"] is not None:
        text += f", after {duration(waits['mean'])} on average and {duration(waits['max'])} at most"
    if quota["evictions"]:
        late = f" ({quota['timeouts']:,} by waitForPodsReady)" if quota["timeouts"] else ""
        text += f"; {counted(quota['evictions'], 'job eviction')} by Kueue{late}"
        text += ", counting each time that it preempted or stopped a whole job"
    yield "Admission", text
    if evenness := {name: index for name, index in quota["fairness"].items() if index is not None}:
        worst = min(evenness, key=evenness.__getitem__)
        text = f"{evenness[worst]:.2f} in cohort {printable(worst, 60)}"
        yield (
            "Fairness",
            f"Queues with waiting jobs borrowed with an evenness of {text} (1 is even)",
        )
