"""The sentences and tables in which a summary's jobs are put into words."""

from __future__ import annotations

from collections.abc import Iterator

from sim.objects.values.quantity import CPU, GPU, PODS, is_bytes, is_extended
from sim.results.blocks import Summary, Table
from sim.results.report.text import duration, number, unit_name
from sim.results.units import WAITS
from sim.util.text import counted, printable

_USES = ("useful", "idle", "lost")


def main_resource(summary: Summary) -> str:
    """Choose the resource in which to count jobs' hours: an accelerator if they held one."""
    held = [name for name, row in summary["jobs"]["hours"].items() if any(row.values())]
    devices = [name for name in held if is_extended(name) and not is_bytes(name)]
    return GPU if GPU in held else next(iter(devices), CPU)


def waits(summary: Summary) -> str:
    """Say how long jobs waited, or return no text if there were none."""
    jobs = summary["jobs"]
    parts, wait = [], jobs["wait"]
    if wait["max"] is not None:
        parts.append(
            f"Jobs waited {duration(wait['p50'])} at the median and {duration(wait['max'])} at most"
        )
    if jobs["never_started"]:
        total = counted(jobs["submitted"], "job")
        parts.append(f"{jobs['never_started']:,} of {total} never started")
    return "; ".join(parts)


def hours(summary: Summary) -> str:
    """Say what became of the hours that jobs held, or return no text if they held none."""
    resource = main_resource(summary)
    row = summary["jobs"]["hours"][resource]
    if not any(row.values()):
        return ""
    # Preemption's own figure is on the same page, and is only a part of this one.
    causes = " to preemption, eviction or failure" if row["lost"] else ""
    untimed = summary["jobs"]["without_run_time"]
    apart = f", not counting {counted(untimed, 'job')} with no run time" if untimed else ""
    return (
        f"{number(sum(row.values()))} {hours_of(resource)}: {number(row['useful'])} useful,"
        f" {number(row['idle'])} idle and {number(row['lost'])} lost{causes}{apart}"
    )


def wait_table(summary: Summary, splits: tuple[str, ...], most: int) -> Table:
    """Tabulate the waits of all jobs, and of `most` groups of each split."""
    rows = [
        (
            name,
            f"{group['submitted']:,}",
            *(duration(group["wait"][key]) for key in WAITS),
            f"{group['never_started']:,}",
        )
        for name, group in _groups(summary, splits, most)
    ]
    cut = any(len(summary["jobs"][f"by_{by}"]) > most for by in splits)
    title = f"Job wait (first {most})" if cut else "Job wait"
    return Table((title, "jobs", *WAITS, "never started"), rows)


def hours_table(summary: Summary, splits: tuple[str, ...], most: int) -> Table:
    """Tabulate the hours of every resource for all jobs, and of the main one for each group."""
    main = main_resource(summary)
    rows = [
        (name, hours_of(resource), *(number(row[use]) for use in _USES))
        for name, group in _groups(summary, splits, most)
        for resource, row in group["hours"].items()
        if any(row.values()) and resource != PODS and (resource == main or group is summary["jobs"])
    ]
    return Table(("Held by", "in", *_USES), rows, (0, 1))


def _groups(summary: Summary, splits: tuple[str, ...], most: int) -> Iterator[tuple[str, Summary]]:
    jobs = summary["jobs"]
    if jobs["submitted"]:
        yield "all jobs", jobs
    for by in splits:
        if len(groups := jobs[f"by_{by}"]) > 1:
            for name in list(groups)[:most]:
                yield f"{by} {printable(name, 60)}", groups[name]


def hours_of(resource: str) -> str:
    return f"{unit_name(resource).removesuffix('s') or printable(resource, 60)}-hours"
