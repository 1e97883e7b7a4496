"""The answer of `fit`, in words and small tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from sim.results.blocks import Block, Chapter, Note, Summary, Table
from sim.results.report.console import MOST_ROWS, first_names, first_study_rows
from sim.results.report.text import NOTHING, amount, money
from sim.util.text import counted, printable


def overview(summary: Summary) -> tuple[Note, list[Chapter]]:
    """Give the headline and the chapters that a terminal or a notebook shows."""
    parts = (_opening, _autoscaling, _workloads, _victims, _resources, _remarks)
    return _finding(summary), [Chapter("", list(part(summary))) for part in parts]


def _finding(summary: Summary) -> Note:
    pods, victims = summary["pods"], len(summary["victims"])
    queued = [row["admitted"] for row in pods if row["admitted"] is not None]
    if held := queued.count(False):
        return Note(f"Not admitted: Kueue holds {held:,} of {counted(len(pods), 'pod')}", "bad")
    if refused := summary["refused_by_quota"]:
        text = f"Does not fit: a ResourceQuota refuses {refused:,} of {counted(len(pods), 'pod')}"
        return Note(text + (" made so far" if summary["replaced"] else ""), "bad")
    if unplaced := sum(row["node"] is None for row in pods):
        verdict = "Admitted, but does not fit" if queued else "Does not fit"
        return Note(f"{verdict}: no node for {unplaced:,} of {counted(len(pods), 'pod')}", "bad")
    if not summary["fits"]:
        return Note(f"Does not fit without preempting {counted(victims, 'pod')}", "bad")
    nodes = counted(len({row["node"] for row in pods}), "node")
    if not summary["nodes"]:
        text = f"Admitted: {counted(len(pods), 'pod')}, by quota alone"
    elif queued:
        text = f"Admitted, and fits: {counted(len(pods), 'pod')} on {nodes}"
    else:
        text = f"Fits: {counted(len(pods), 'pod')} on {nodes}"
    return Note(text + (f", by preempting {counted(victims, 'pod')}" if victims else ""))


def _opening(summary: Summary) -> Iterator[Block]:
    more, cause = summary["more_copies"], summary["runs_out"]
    copies = f"{more:,} more {'copy' if more == 1 else 'copies'}"
    also = ", with preemption" if summary["preempt"] else ""
    if replaced := summary["replaced"]:
        short = {row["workload"] for row in summary["pods"] if row["message"]}
        if stuck := [title for title in replaced if title in short]:
            running = Counter(row["workload"] for row in summary["pods"] if row["node"])
            for title in stuck[:MOST_ROWS]:
                wanted = summary["replicas"].get(title)
                some = f": {running[title]:,} of its {wanted:,} new replicas run" if wanted else ""
                yield Note(f"The rollout does not finish for {title}{some}.", "bad")
        else:
            yield Note(f"It replaces {first_names(replaced)}, and the rollout finishes.")
            for title, message in list(summary["refused_surge"].items())[:MOST_ROWS]:
                text = f"A ResourceQuota holds back the surge of {title}, so it rolls out slowly"
                yield Note(f"{text}: {printable(message, 400)}", "warning")
    if not summary["fits"]:
        yield Note(f"What runs out: {cause}")
    elif not summary["pods"]:
        return
    elif not summary["pods_in_a_copy"]:
        yield Note("A node takes one pod of a DaemonSet, so there are no copies to count.")
    elif cause is not None:
        yield Note(f"{copies if more else 'No further copy'} would fit{also}.")
        yield Note(f"What runs out first: {cause}")
        yield Note(printable(summary["message"], 400), "quiet")
    elif more:
        yield Note(f"At least {copies} would fit{also}. To count on, raise --max-copies.")


def _autoscaling(summary: Summary) -> Iterator[Block]:
    if not (scaling := summary["autoscaling"]):
        return
    rows, left = scaling["nodes"], scaling["pods_without_node"]
    if not rows:
        yield Note("An autoscaler would add no node for these pods.")
        return
    parts = [
        f"{counted(row['count'], 'node')} to {row['pool']}"
        + (f" ({row['type']})" if row["type"] else "")
        for row in rows
    ]
    text = f"An autoscaler would add {printable(', '.join(parts), 400)}"
    if all(row["price"] is not None for row in rows):
        text += f", at {money(sum(row['count'] * row['price'] for row in rows))} an hour"
    rest = f"{counted(left, 'pod')} would still have no node" if left else "Then all would fit"
    yield Note(f"{text}. {rest}.")


def _workloads(summary: Summary) -> Iterator[Block]:
    groups = defaultdict(list)
    for row in summary["pods"]:
        groups[row["workload"]].append(row)
    refused = {
        name: message
        for name, pods in groups.items()
        if (message := next(filter(None, (row["message"] for row in pods)), None))
    }
    rows = [
        (
            printable(name, 80),
            f"{len(pods):,}",
            f"{sum(row['node'] is not None for row in pods):,}",
            _most_common([row["zone"] for row in pods]),
            _most_common([row["node"] for row in pods]),
        )
        for name, pods in sorted(groups.items(), key=lambda pair: pair[0] not in refused)
    ]
    yield from first_study_rows(
        Table(("Workload", "pods", "placed", "zones", "nodes"), rows, (0, 3, 4))
    )
    for name, message in list(refused.items())[:MOST_ROWS]:
        yield Note(f"{name}: {printable(message, 400)}", "bad")


def _victims(summary: Summary) -> Iterator[Block]:
    rows = [(row["pod"], str(row["priority"]), row["node"]) for row in summary["victims"]]
    if rows:
        yield from first_study_rows(Table(("Would preempt", "priority", "on"), rows, (0, 2)))
        if not summary["preempt"]:
            yield Note("To allow this, add --preempt (preempt=True in Python).", "quiet")


def _resources(summary: Summary) -> Iterator[Block]:
    rows = [
        (name, amount(row["requested"], name), amount(row["free"], name))
        for name, row in summary["resources"].items()
    ]
    if summary["nodes"]:
        yield Table(("Resource", "one copy asks for", "left on nodes that it may use"), rows)


def _remarks(summary: Summary) -> Iterator[Block]:
    if pending := summary["already_pending"]:
        yield Note(f"Already pending, and not counted: {first_names(pending)}", "quiet")
    for warning in summary["warnings"]:
        yield Note(f"Warning: {warning}", "warning")


def _most_common(names: list[str | None]) -> str:
    sizes = Counter(filter(None, names)).most_common()
    return (
        first_names([f"{name} ({size:,})" if size > 1 else name for name, size in sizes]) or NOTHING
    )
