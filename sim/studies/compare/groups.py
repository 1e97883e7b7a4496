"""Says which variant is better for whom, in a comparison that is split into groups."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Block, Note, Summary, Table
from sim.results.report.text import NOTHING
from sim.studies.compare.statistics import difference
from sim.studies.compare.wording import COLUMN_WIDTH, direction, interval, listed
from sim.util.text import first_few

MOST_GROUPS = 12
_MOST_COLUMNS, _MOST_UNCHOSEN = 4, 4
# Less is better for whoever waits, goes without, or loses work. Of other metrics nothing is known.
_HARMS = frozenset(
    "latency wait pending preemptions never_placed never_started preempted unplaceable idle "  # noqa: SIM905
    "lost".split()
)
# A statistic of waits leaves these out.
_LEFT_OUT = {"jobs.wait.": "jobs.never_started", "latency.": "pods.never_placed"}


def split_metrics(summary: Summary) -> list[str]:
    """List the metrics to show by group: the chosen ones, or else a few that tell of harm."""
    groups = [part["variants"][summary["baseline"]] for part in summary["groups"].values()]
    split = [m for m in summary["headline"] if any(m in means for means in groups)]
    if summary["headline"] == list(summary["units"]):
        return split
    of_jobs = [m for m in split if m.startswith("jobs.") and not m.endswith(".idle")]
    return (of_jobs or list(filter(_is_harm, split)))[:_MOST_UNCHOSEN]


def shown_groups(summary: Summary) -> dict[str, Summary]:
    """Return the first groups that have a value to show."""
    metrics = split_metrics(summary)
    measured = [
        (group, part)
        for group, part in summary["groups"].items()
        if any(means[m]["mean"] is not None for means in part["variants"].values() for m in metrics)
    ]
    return dict(measured[:MOST_GROUPS])


def findings(summary: Summary) -> Iterator[str]:
    """Yield a sentence for each metric in which the variants differ for some group."""
    for metric in split_metrics(summary):
        by_winner: dict[str, list[str]] = {}
        for group in shown_groups(summary):
            by_winner.setdefault(_winner(summary, group, metric), []).append(group)
        undecided = by_winner.pop("", [])
        parts = [f"for {listed(groups)}, {winner}" for winner, groups in by_winner.items()]
        if parts:
            rest = f" There is no clear one for {listed(undecided)}." if undecided else ""
            word = "Best" if _is_harm(metric) else "Lowest"
            yield f"{word} {metric} by {summary['by']}: {'; '.join(parts)}.{rest}"


def tables(summary: Summary) -> Iterator[list[Block]]:
    """Yield a table for each metric, with a row for each group and a column for each variant."""
    baseline, *others = names = list(summary["changes"])
    fits = max(map(len, names)) <= COLUMN_WIDTH
    heads = {name: name if fits else f"variant {i}" for i, name in enumerate(names, 1)}
    groups = shown_groups(summary)
    if groups and not fits:
        yield [Note(f"{head.capitalize()} is {name}.", "quiet") for name, head in heads.items()]
    for metric in split_metrics(summary):
        for first in range(0, len(others), _MOST_COLUMNS):
            columns = [baseline, *others[first : first + _MOST_COLUMNS]]
            rows = [
                (f"{summary['by']} {group}", *(_cell(summary, part, n, metric) for n in columns))
                for group, part in groups.items()
            ]
            yield [Table((metric, *map(heads.__getitem__, columns)), rows)]


def _is_harm(metric: str) -> bool:
    keys = metric.split(".")
    return len(keys) > 1 and keys[-1] != "pods" and not _HARMS.isdisjoint(keys)


def _cell(summary: Summary, part: Summary, name: str, metric: str) -> str:
    """Write a variant's mean in a group, and how it differs from the baseline's beyond noise."""
    text = interval(part["variants"][name][metric], summary["units"][metric])
    gap = part["differences"].get(name, {}).get(metric)
    if text == NOTHING or not (gap and gap["beyond_noise"]):
        return text
    words = {"lower": "better", "higher": "worse"} if _is_harm(metric) else {}
    return f"{words.get(direction(gap), direction(gap))}: {text}"


def _winner(summary: Summary, group: str, metric: str) -> str:
    """Name the variant with the least mean, unless all others are within noise of it."""
    ranked, above = _ranking(summary, group, metric)
    if not above:
        return ""
    best, *tied = (name for name in ranked if name not in above)
    remarks = [f"{first_few(tied)} within noise of it"] if tied else []
    for start, left_out in _LEFT_OUT.items():
        if metric.startswith(start) and best in _ranking(summary, group, left_out)[1]:
            remarks.append(f"more {left_out}")
    return f"{best} (with {listed(remarks)})" if remarks else best


def _ranking(summary: Summary, group: str, metric: str) -> tuple[list[str], set[str]]:
    """Order the variants by their means, and find those above the first beyond noise."""
    series: dict[str, list[float | None]] = {}
    for run in summary["runs"]:
        series.setdefault(run["variant"], []).append(run["groups"].get(group, {}).get(metric))
    estimates = summary["groups"][group]["variants"]
    means = {name: estimates[name].get(metric, {}).get("mean") for name in series}
    ranked = sorted((name for name in means if means[name] is not None), key=means.__getitem__)
    gaps = {name: difference(series[name], series[ranked[0]]) for name in ranked}
    return ranked, {name for name, gap in gaps.items() if gap["beyond_noise"] and gap["mean"] > 0}
