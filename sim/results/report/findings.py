"""What a summary says, in words and small tables that the terminal and the page both show."""

from __future__ import annotations

from sim.objects.meta import ZONE
from sim.objects.values.quantity import CPU, GPU, PODS
from sim.results.blocks import Summary, Table
from sim.results.metrics.latency import STATES
from sim.results.report.text import NOTHING, amount, duration, money, number, percent, topology
from sim.util.text import counted

_NOTABLE = 0.01  # A tier with less of all the waiting is not mentioned.
_WAITS = ("mean", "p50", "p90", "p95", "p99", "max")


def quota_alone(summary: Summary) -> bool:
    """Whether pods started without nodes."""
    no_capacity = not any(
        row["allocatable"] or row["hours"] for row in summary["utilization"].values()
    )
    return bool(summary["pods"]["placed"] and summary["quota"]["queues"] and no_capacity)


def without_nodes(summary: Summary) -> bool:
    """Whether quota or members' summaries stood in for nodes, which then have nothing to show."""
    members = summary["clusters"]
    summaries = members["count"] and not (members["with_nodes"] or summary["nodes"])
    return bool(summaries) or quota_alone(summary)


def placement(summary: Summary) -> str:
    pods = summary["pods"]
    total, nodes = counted(pods["submitted"], "pod"), counted(summary["nodes"], "node")
    if members := summary["clusters"]["count"]:
        nodes = f"{nodes} in " * bool(summary["nodes"]) + counted(members, "cluster")
    if quota_alone(summary):
        nodes = "unlimited nodes"
    if not pods["submitted"]:
        return f"No pods were submitted to {nodes}"
    if pods["never_placed"]:
        return f"{pods['never_placed']:,} of {total} never placed on {nodes}"
    return f"{'All ' * (pods['submitted'] > 1)}{total} placed on {nodes}"


def period(summary: Summary) -> str:
    start, end = summary["window"]["start"], summary["window"]["end"]
    window = (
        f"means are over the window from {duration(start)} to {duration(end)}"
        if start < end
        else f"the window at {duration(start)} has no length, so means are final values"
    )
    return f"{duration(summary['simulated_seconds'])} simulated, seed {summary['seed']}; {window}"


def never_placed(summary: Summary) -> str:
    pods = summary["pods"]
    return ", ".join(f"{pods[state]:,} {state}" for state in STATES if pods[state]) or "none"


def causes(summary: Summary) -> str:
    found = list(summary["latency"]["by_cause"].items())[:3]
    return ", ".join(f"{cause} {percent(row['share'])}" for cause, row in found)


def preemption(summary: Summary) -> str:
    found = summary["preemptions"]
    hours = found["work_lost_hours"]
    lost = [f"{number(hours[CPU])} core-hours"]
    if hours.get(GPU):
        lost.append(f"{number(hours[GPU])} GPU-hours")
    return (
        f"{counted(found['victims'], 'pod')} preempted, losing"
        f" {duration(found['work_lost_seconds'])} of work ({', '.join(lost)})"
    )


def availability(summary: Summary) -> str:
    worst = summary["availability"]
    if worst["min"] == 1:
        return "every workload kept all its replicas ready"
    final = summary["available"][worst["workload"]]["final"]
    ending = "" if final is None else f", and ended at {percent(final)}"
    return f"{worst['workload']} fell to {percent(worst['min'])} ready{ending}"


def breaches(summary: Summary) -> str:
    """Empty if no workload was ever above its maxSkew."""
    skew, parts = summary["skew"], []
    if longest := skew["seconds_above_max_skew"]:
        name, keys = next(iter(skew["by_workload"].items()))
        key = topology(next(iter(keys)))
        parts.append(f"{name} spent {duration(longest)} above its maxSkew by {key}")
    if ending := skew["workloads_ending_above_max_skew"]:
        parts.append(f"{counted(ending, 'workload')} ended above maxSkew")
    return "; ".join(parts)


def cost(summary: Summary) -> str:
    found = summary["cost"]
    window = f", {money(found['window'])} over the window" if found["window"] else ""
    return f"{money(found['per_hour'])} an hour{window}"


def resources(summary: Summary) -> list[str]:
    """Those that some pod asked for, or else all. Pod slots matter only when they run short."""
    rows = summary["utilization"]
    asked = [
        name
        for name, row in rows.items()
        if (row["peak"] or row["hours"] or row["unusable"] is not None)
        and (name != PODS or (row["peak"] or 0) >= 0.5)
    ]
    return asked or [name for name in rows if name != PODS]


def busiest(summary: Summary) -> str:
    return max(resources(summary), key=lambda name: summary["utilization"][name]["mean"] or 0)


def shown_case(summary: Summary) -> str:
    return f"This is the worst of {counted(len(summary['cases']), 'case')}: {summary['case']}"


def cases_table(summary: Summary) -> Table:
    rows = [
        (
            name.removeprefix(ZONE + "="),
            f"{row['never_placed']:,}",
            f"{row['preempted']:,}",
            duration(row["latency_p99"]),
            percent(row["available_min"]),
            str(row["requirements_missed"]) if summary["requirements"] else NOTHING,
        )
        for name, row in summary["cases"].items()
    ]
    return Table(("Case", "never placed", "preempted", "p99", "least ready", "missed"), rows)


def latency_table(summary: Summary, splits: tuple[str, ...], most: int) -> Table:
    def row(name: str, pods: int, waits: Summary, unplaced: int) -> tuple[str, ...]:
        return (name, f"{pods:,}", *(duration(waits[key]) for key in _WAITS), f"{unplaced:,}")

    found, real = summary["latency"], summary["recorded_waits"]
    rows = [row("all pods", found["pods"], found, found["never_placed"])]
    for by in splits:
        groups = list(found[f"by_{by}"].items())
        if len(groups) > 1:
            shown = [pair for pair in groups if pair[1]["pods"] or pair[1]["never_placed"]][:most]
            rows += [row(f"{by} {name}", g["pods"], g, g["never_placed"]) for name, g in shown]
    if real["pods"]:
        if real["pods"] != found["pods"]:
            rows.append(row("with a record", real["pods"], real["simulated"], real["never_placed"]))
        rows.append(row("as recorded", real["pods"], real["recorded"], 0))
    return Table(("Latency", "pods", *_WAITS, "never placed"), rows)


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


def describe_delays(found: Summary, noun: str, done: str) -> str:
    """Empty if nothing of the kind waited."""
    parts = []
    if found["placed"]:
        parts.append(f"{counted(found['placed'], noun)} {done}")
    if found["mean"] is not None:
        parts[0] += f" after {duration(found['mean'])} on average, {duration(found['max'])} at most"
    if found["never_placed"]:
        parts.append(f"{counted(found['never_placed'], noun)} never {done}")
    return "; ".join(parts)


def tiers_table(summary: Summary) -> Table:
    found = summary["latency"]["by_tier"]
    rows = [(tier, duration(row["mean"]), percent(row["share"])) for tier, row in found.items()]
    return Table(("Waited in", "mean", "share"), rows if len(rows) > 1 else [])


def split_by_tier(summary: Summary) -> str:
    """Empty unless several tiers had a real part in the waiting."""
    parts = [
        f"{percent(row['share'])} in {tier}"
        for tier, row in summary["latency"]["by_tier"].items()
        if row["share"] >= _NOTABLE
    ]
    return f"That wait was {', '.join(parts[:-1])} and {parts[-1]}" if parts[1:] else ""
