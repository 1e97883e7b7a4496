"""The sentences and small tables in which a run's summary is put into words."""

from __future__ import annotations

from sim.objects.meta import ZONE
from sim.objects.values.quantity import CPU, GPU, PODS
from sim.results.blocks import Note, Summary, Table
from sim.results.metrics.cases import CaseRow
from sim.results.metrics.latency import STATES, LatencyPart, RecordedWaits
from sim.results.metrics.replicas.availability import is_down_from_start
from sim.results.metrics.replicas.shortfalls import Shortfall
from sim.results.report.text import NOTHING, amount, duration, money, number, percent, topology
from sim.util.text import counted, first_few, printable

_NOTABLE_SHARE = 0.01  # A tier with less of all the waiting is not mentioned.
_STATISTICS = ("mean", "p50", "p90", "p95", "p99", "max")


def _quota_alone(summary: Summary) -> bool:
    """Tell whether Kueue's quota alone let pods start, in a run without nodes."""
    no_capacity = not any(
        row["allocatable"] or row["hours"] for row in summary["utilization"].values()
    )
    return bool(summary["pods"]["placed"] and summary["quota"]["queues"] and no_capacity)


def without_nodes(summary: Summary) -> bool:
    """Tell whether quota or members' resource summaries took the place of nodes."""
    members = summary["clusters"]
    summaries = members["count"] and not (members["with_nodes"] or summary["nodes"])
    return bool(summaries) or _quota_alone(summary)


def placement(summary: Summary) -> Note:
    """Say how many pods were placed, and on what. Those that `until` cut off are no bad news."""
    pods = summary["pods"]
    total, nodes = counted(pods["submitted"], "pod"), counted(summary["nodes"], "node")
    if members := summary["clusters"]["count"]:
        clusters = counted(members, "cluster")
        nodes = f"{nodes} in {clusters}" if summary["nodes"] else clusters
    if _quota_alone(summary):
        nodes = "unlimited nodes"
    if not pods["submitted"]:
        return Note(f"No pods were submitted to {nodes}")
    if stuck := pods["never_placed"] - summary["cut_off"]:
        return Note(f"{stuck:,} of {total} never placed on {nodes}", "bad")
    every = "All " if pods["submitted"] > 1 and not summary["cut_off"] else ""
    were_stopped = pods["preempted"] or summary["evictions"]["total"]
    again = ", counting replacements" if were_stopped else ""
    return Note(f"{every}{counted(pods['placed'], 'pod')} placed on {nodes}{again}")


def period(summary: Summary) -> str:
    """Say how long the run was, and over which window its means are taken."""
    start, end = summary["window"]["start"], summary["window"]["end"]
    window = (
        f"means are over the window from {duration(start)} to {duration(end)}"
        if start < end
        else "nothing happens over time, so each mean is the value at the end"
    )
    return (
        f"{duration(summary['simulated_seconds'])} simulated, seed {summary['seed']}, "
        f"Kubernetes {summary['kubernetes']}; {window}"
    )


def never_placed(summary: Summary) -> str:
    """Count the pods that were never placed, by their state at the end."""
    pods = summary["pods"]
    counts = ", ".join(f"{pods[state]:,} {state}" for state in STATES if pods[state]) or "none"
    cut_off = f" ({summary['cut_off']:,} only because the run ended)" if summary["cut_off"] else ""
    return counts + cut_off


def causes(summary: Summary) -> str:
    """Name the three causes with the largest shares of the latency."""
    by_cause: dict[str, LatencyPart] = summary["latency"]["by_cause"]
    longest = list(by_cause.items())[:3]
    return ", ".join(f"{cause} {percent(row['share'])}" for cause, row in longest)


def preemption(summary: Summary) -> str:
    """Say how many pods were preempted, and how much work they lost."""
    preemptions = summary["preemptions"]
    hours = preemptions["work_lost_hours"]
    lost = [f"{number(hours[CPU])} core-hours"]
    if hours.get(GPU):
        lost.append(f"{number(hours[GPU])} GPU-hours")
    return (
        f"{counted(preemptions['victims'], 'pod')} preempted by the scheduler or a queue, losing"
        f" {duration(preemptions['work_lost_seconds'])} of work ({', '.join(lost)})"
    )


def deepest_fall(summary: Summary) -> str:
    """Name the workload that fell furthest, or return no text if none fell."""
    fell = {
        n: row["fell_to"] for n, row in summary["available"].items() if row["fell_to"] is not None
    }
    return min(fell, key=fell.__getitem__, default="")


def availability(summary: Summary) -> str:
    """Say which workload fell furthest, and which were short without a fall."""
    rows, parts = summary["available"], []
    if name := deepest_fall(summary):
        row = rows[name]
        ending = "" if row["final"] is None else f", and ended at {percent(row['final'])}"
        parts.append(f"{name} fell to {percent(row['fell_to'])} ready{ending}")
    down = [name for name, row in rows.items() if is_down_from_start(row)]
    if never := [name for name in down if not (rows[name]["mean"] or rows[name]["final"])]:
        parts.append(f"{first_few(never, 2)} never had a ready replica")
    if late := [name for name in down if name not in never]:
        parts.append(f"{first_few(late, 2)} had no ready replica at first")
    least, short = summary["availability"], summary["ending_short"]
    name = least["workload"]
    if (least["min"] or 1) < 1 and rows[name]["fell_to"] != least["min"] and name not in short:
        parts.append(f"{name} had only {percent(least['min'])} ready as it started or scaled up")
    if short:
        parts.append(f"{counted(least['workloads_ending_short'], 'workload')} ended short")
    return "; ".join(parts) or "every workload kept all its replicas ready"


def replicas_at_end(name: str, row: Shortfall) -> str:
    return f"{printable(name, 80)} at {row['ready']:,} of {row['desired']:,}"


def why_short(row: Shortfall) -> str:
    """Say why a workload ends short of its replicas."""
    cause, holder = printable(row["cause"], 200), row["quota_held_by"]
    return (
        f"{cause}, while the pending pod {printable(holder, 100)} holds quota" if holder else cause
    )


def shortfalls_table(summary: Summary) -> Table:
    rows = [
        (name, f"{row['ready']:,} of {row['desired']:,}", why_short(row))
        for name, row in summary["ending_short"].items()
    ]
    return Table(("Ended short of replicas", "ready", "why"), rows, (0, 2))


def breaches(summary: Summary) -> str:
    """Say which workloads went above their maxSkew, or return no text if none did."""
    skew, parts = summary["skew"], []
    if longest := skew["seconds_above_max_skew"]:
        name, keys = next(iter(skew["by_workload"].items()))
        key = topology(next(iter(keys)))
        parts.append(f"{name} spent {duration(longest)} above its maxSkew by {key}")
    if ending := skew["workloads_ending_above_max_skew"]:
        parts.append(f"{counted(ending, 'workload')} ended above maxSkew")
    return "; ".join(parts)


def cost(summary: Summary) -> str:
    """Say what the nodes cost at the end, and over the window."""
    costs = summary["cost"]
    window = f", {money(costs['window'])} over the window" if costs["window"] else ""
    at_end = " at the end" * bool(
        summary["provisioned"]["added"] or summary["provisioned"]["removed"]
    )
    return f"{money(costs['per_hour'])} an hour{at_end}{window}"


def passed_over(summary: Summary) -> str:
    """Count the objects of each kind that played no part in the run."""
    return ", ".join(f"{size:,} {kind}" for kind, size in summary["passed_over"].items())


def resources(summary: Summary) -> list[str]:
    """List the resources worth showing: those that some pod requested, or else all.

    The `pods` resource is shown only if at least half of it was in use at some time.
    """
    rows = summary["utilization"]
    asked = [
        name
        for name, row in rows.items()
        if (row["peak"] or row["hours"] or row["unusable"] is not None)
        and (name != PODS or (row["peak"] or 0) >= 0.5)
    ]
    return asked or [name for name in rows if name != PODS]


def busiest(summary: Summary) -> str:
    """Return the resource with the highest mean utilization."""
    return max(resources(summary), key=lambda name: summary["utilization"][name]["mean"] or 0)


def shown_case(summary: Summary) -> str:
    """Say which of several cases is shown, or return no text for a plain run."""
    if not summary["cases"]:
        return ""
    return f"This is the worst of {counted(len(summary['cases']), 'case')}: {summary['case']}"


def cases_table(summary: Summary) -> Table:
    cases: dict[str, CaseRow] = summary["cases"]
    rows = [
        (
            name.removeprefix(ZONE + "="),
            f"{row['never_placed']:,}",
            f"{row['preempted']:,}",
            duration(row["latency_p99"]),
            percent(row["available_min"]),
            str(row["requirements_missed"]) if summary["requirements"] else NOTHING,
        )
        for name, row in cases.items()
    ]
    return Table(("Case", "never placed", "preempted", "p99", "least ready", "missed"), rows)


def latency_table(summary: Summary, splits: tuple[str, ...], most: int) -> Table:
    """Tabulate latency for all pods, for `most` groups of each split, and as recorded."""

    def row(name: str, pods: int, waits: Summary, unplaced: int) -> tuple[str, ...]:
        return (name, f"{pods:,}", *(duration(waits[key]) for key in _STATISTICS), f"{unplaced:,}")

    latency = summary["latency"]
    rows = [row("all pods", latency["pods"], latency, latency["never_placed"])]
    for by in splits:
        groups = latency[f"by_{by}"]
        if len(groups) > 1:
            rows += [
                row(f"{by} {name}", group["pods"], group, group["never_placed"])
                for name, group in groups.items()
                if group["pods"] or group["never_placed"]
            ][:most]
    trace: RecordedWaits = summary["recorded_waits"]
    if pods := trace["pods"]:
        if pods != latency["pods"]:
            rows.append(row("with a record", pods, trace["simulated"], trace["never_placed"]))
        rows.append(row("as recorded", pods, trace["recorded"], 0))
    return Table(("Latency", "pods", *_STATISTICS, "never placed"), rows)


def utilization_table(summary: Summary) -> Table:
    shares = ("mean", "peak", "final", "unusable", "imbalance")
    rows = []
    for name in resources(summary):
        row = summary["utilization"][name]
        rows.append((name, amount(row["allocatable"], name), *(percent(row[k]) for k in shares)))
    return Table(("Utilization", "allocatable", *shares), rows)


def skew_table(summary: Summary) -> Table:
    rows = [
        (
            f"by {topology(key)}",
            *(number(row[name]) for name in ("max", "mean", "final")),
            row["workload"],
        )
        for key, row in summary["skew"]["by_key"].items()
        if row["max"] is not None
    ]
    return Table(("Worst skew", "max", "mean", "final", "max in"), rows, (0, 4))


def describe_delays(delays: Summary, noun: str, done: str) -> str:
    """Say how long claims, gangs or the like waited, or return no text if there were none.

    `delays` comes from `gauges.delays`, and `done` is a word such as `allocated`.
    """
    parts = []
    if delays["placed"]:
        parts.append(f"{counted(delays['placed'], noun)} {done}")
    if delays["mean"] is not None:
        parts[0] += (
            f" after {duration(delays['mean'])} on average, {duration(delays['max'])} at most"
        )
    if delays["never_placed"]:
        parts.append(f"{counted(delays['never_placed'], noun)} never {done}")
    return "; ".join(parts)


def tiers_table(summary: Summary) -> Table:
    """Tabulate each tier's part of the latency. The table has no rows for a single tier."""
    by_tier: dict[str, LatencyPart] = summary["latency"]["by_tier"]
    rows = [(tier, duration(row["mean"]), percent(row["share"])) for tier, row in by_tier.items()]
    return Table(("Waited in", "mean", "share"), rows if len(rows) > 1 else [])


def split_by_tier(summary: Summary) -> str:
    """Say how the latency divides among tiers, or return no text unless several matter."""
    parts = [
        f"{percent(row['share'])} in {tier}"
        for tier, row in summary["latency"]["by_tier"].items()
        if row["share"] >= _NOTABLE_SHARE
    ]
    return f"That wait was {', '.join(parts[:-1])} and {parts[-1]}" if parts[1:] else ""
