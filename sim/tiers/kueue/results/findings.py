"""What a summary says about Kueue's queues."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.quantity import CPU
from sim.results.blocks import Summary, Table
from sim.results.report.text import duration, number
from sim.util.text import counted, printable

_MOST_ROWS = 12


def uses(summary: Summary) -> Iterator[tuple[str, str, str, Summary]]:
    for queue, found in summary["quota"]["queues"].items():
        for flavor, resources in found["flavors"].items():
            yield from ((queue, flavor, resource, row) for resource, row in resources.items())


def contested(summary: Summary) -> str:
    """The resource of whose quota the most is used."""
    totals: dict[str, tuple[float, float]] = {}
    for _, _, resource, row in uses(summary):
        used, nominal = totals.get(resource, (0, 0))
        totals[resource] = used + (row["used"] or row["peak"] or 0), nominal + (row["nominal"] or 0)
    return max(totals, key=lambda r: totals[r][0] / (totals[r][1] or 1), default=CPU)


def tables(summary: Summary) -> list[Table]:
    """The queues whose jobs fare worst come first."""
    queues = summary["quota"]["queues"]
    names = sorted(
        queues,
        key=lambda n: (-queues[n]["never_admitted"], -(queues[n]["time_to_admission"]["p95"] or 0)),
    )[:_MOST_ROWS]
    waits = [
        (
            printable(name, 60),
            *(f"{queues[name][key]:,}" for key in ("workloads", "never_admitted", "evictions")),
            *(duration(queues[name]["time_to_admission"][key]) for key in ("p50", "p95")),
        )
        for name in names
    ]
    resource = contested(summary)
    amounts = [
        (
            *(printable(each, 60) for each in (name, flavor, resource)),
            *(number(found[resource][key]) for key in ("nominal", "used", "borrowed", "lent")),
        )
        for name in names
        for flavor, found in queues[name]["flavors"].items()
        if resource in found
    ]
    title = "ClusterQueue" + f" ({len(names)} of {len(queues):,})" * (len(names) < len(queues))
    return [
        Table((title, "jobs", "not admitted", "evictions", "wait p50", "wait p95"), waits),
        Table(
            ("Mean quota", "flavor", "of", "nominal", "used", "borrowed", "lent"),
            amounts,
            (0, 1, 2),
        ),
    ]


def outcomes(summary: Summary) -> Iterator[tuple[str, str]]:
    found = summary["quota"]
    if not found["workloads"]:
        return
    waits, never = found["time_to_admission"], found["never_admitted"]
    text = f"{found['workloads'] - never:,} of {counted(found['workloads'], 'job')} admitted"
    if waits["mean"] is not None:
        text += f", after {duration(waits['mean'])} on average and {duration(waits['max'])} at most"
    if found["evictions"]:
        late = f" ({found['timeouts']:,} by waitForPodsReady)" * bool(found["timeouts"])
        text += f"; {counted(found['evictions'], 'eviction')}{late}"
        text += f" lost {duration(found['work_lost_seconds'])} of pods' work"
    yield "Admission", text
    if even := {name: index for name, index in found["fairness"].items() if index is not None}:
        worst = min(even, key=even.__getitem__)
        text = f"{even[worst]:.2f} in cohort {printable(worst, 60)}"
        yield (
            "Fairness",
            f"Queues with waiting jobs borrowed with an evenness of {text} (1 is even)",
        )
