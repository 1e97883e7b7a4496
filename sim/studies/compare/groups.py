"""Says which variant is better for whom, in a comparison that is split into groups."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sim.results.blocks import Block, Note, Summary, Table
from sim.results.report.text import NOTHING, percent
from sim.studies.compare.changes import change_in
from sim.studies.compare.labels import figure, is_useful, name_of, row_name
from sim.studies.compare.measure import LEFT_OUT
from sim.studies.compare.statistics import difference, ranking, series_of
from sim.studies.compare.wording import (
    COLUMN_WIDTH,
    NOT_COMPARABLE,
    direction,
    interval,
    is_incomparable,
    listed,
    look_alike,
    near,
)
from sim.util.text import first_few

MOST_GROUPS = 12
_MOST_COLUMNS, _MOST_UNCHOSEN, _MOST_CAUSES = 4, 4, 3
_NOTABLE_CAUSE = 0.1  # A cause with a smaller share of the waits is not named.
_FIRST_OBSTACLE = (
    "A cause is the first obstacle. Quota is checked before room, so a job that lacks room, a rack"
    " or a block is counted as waiting for quota whenever other jobs have taken that meanwhile."
)
# Less is better for whoever waits, goes without, or loses work.
_HARMS = frozenset(
    "latency wait pending preemptions never_placed never_started preempted unplaceable idle "  # noqa: SIM905
    "lost".split()
)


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
            rest = " For the others there is no clear one." if undecided else ""
            word = "Best" if _is_judged(metric) else "Lowest"
            once = " on this one seed" * (summary["seeds"] == 1)
            yield f"{word} {name_of(metric)} by {summary['by']}{once}: {'; '.join(parts)}.{rest}"


def _causes_table(summary: Summary) -> Table:
    """Tabulate the longest causes of each group's waits in each variant, as means over seeds."""
    rows = []
    for group in shown_groups(summary):
        for name in summary["changes"]:
            runs = [run for run in summary["runs"] if run["variant"] == name and not run["error"]]
            shares: defaultdict[str, float] = defaultdict(float)
            for run in runs:
                for cause, share in run["causes"].get(group, {}).items():
                    shares[cause] += share / len(runs)
            longest = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_CAUSES]
            parts = [f"{percent(shares[c])} {c}" for c in longest if shares[c] >= _NOTABLE_CAUSE]
            if parts:
                rows.append((f"{summary['by']} {group}", name, "; ".join(parts)))
    return Table(("Pods of", "variant", "what they waited for"), rows, (0, 1, 2))


def tables(summary: Summary) -> Iterator[list[Block]]:
    """Yield a table for each metric, with a row for each group and a column for each variant."""
    groups = shown_groups(summary)
    rows = {
        metric: [(f"{summary['by']} {group}", group, metric) for group in groups]
        for metric in split_metrics(summary)
    }
    yield from _tables(summary, rows if groups else {})
    if (causes := _causes_table(summary)).rows:
        yield [causes, Note(_FIRST_OBSTACLE, "quiet")]


def side_by_side(summary: Summary) -> Iterator[list[Block]]:
    """Yield a table of the whole runs, with a row for each metric and a column for each variant."""
    rows = [(row_name(summary, metric), None, metric) for metric in summary["headline"]]
    return _tables(summary, {"Metric": rows})


def _tables(
    summary: Summary, rows: Mapping[str, Sequence[tuple[str, str | None, str]]]
) -> Iterator[list[Block]]:
    """Yield a table for each title. Each of its rows is a label, a group and a metric."""
    baseline, *others = names = list(summary["changes"])
    fits = max(map(len, names)) <= COLUMN_WIDTH
    heads = {name: name if fits else f"variant {i}" for i, name in enumerate(names, 1)}
    if rows and not fits:
        yield [Note(f"{head.capitalize()} is {name}.", "quiet") for name, head in heads.items()]
    for title, of_table in rows.items():
        for first in range(0, len(others), _MOST_COLUMNS):
            columns = [baseline, *others[first : first + _MOST_COLUMNS]]
            cells = [
                (label, *(_cell(summary, group, name, metric) for name in columns))
                for label, group, metric in of_table
            ]
            yield [Table((title, *map(heads.__getitem__, columns)), cells)]


def _is_harm(metric: str) -> bool:
    keys = metric.split(".")
    return len(keys) > 1 and keys[-1] != "pods" and not _HARMS.isdisjoint(keys)


def _is_judged(metric: str) -> bool:
    return _is_harm(metric) or is_useful(metric)


def _cell(summary: Summary, group: str | None, name: str, metric: str) -> str:
    """Write a variant's mean in a group or as a whole, and how it differs from the baseline's."""
    part = summary if group is None else summary["groups"][group]
    text = interval(part["variants"][name][metric] | {"high": None}, summary["units"][metric])
    gap = part["differences"].get(name, {}).get(metric)
    if text == NOTHING or not (gap and gap["mean"]):
        return text
    if is_incomparable(summary, name, metric):
        return f"{NOT_COMPARABLE}: {text}"
    means, baseline = part["variants"], summary["baseline"]
    marked = {
        each: gaps[metric]["mean"]
        for each, gaps in part["differences"].items()
        if summary["seeds"] > 1
        and change_in(summary, each, metric, group) == "differs"
        and not look_alike(summary, metric, means[each][metric], means[baseline][metric])
    }
    change = None if summary["seeds"] == 1 else change_in(summary, name, metric, group)
    if name not in marked:
        # Without a word, a mean that lies beyond a marked one would seem to differ less.
        is_beyond = not gap["beyond_noise"] and any(
            0 < each / gap["mean"] <= 1 for each in marked.values()
        )
        return f"maybe {direction(gap)}: {text}" if is_beyond or change == "unsure" else text
    word, pair = direction(gap), [name, summary["baseline"]]
    lower, higher = pair if word == "lower" else pair[::-1]
    if (
        group
        and _is_judged(metric)
        and not _leaves_out_more(summary, group, metric, lower, [higher])
    ):
        word = "better" if (word == "lower") != is_useful(metric) else "worse"
    return f"{word}: {text}"


def _winner(summary: Summary, group: str, metric: str) -> str:
    """Name the variant with the best mean, unless all others are within noise of it."""
    sign = -1 if is_useful(metric) else 1
    series = series_of(summary["runs"], metric, group)
    if any(is_incomparable(summary, name, metric) for name in series):
        return ""
    signed, least, unsure, above = ranking(
        {name: [value and sign * value for value in values] for name, values in series.items()}
    )
    means = {name: sign * mean for name, mean in signed.items()}
    if not above:
        return ""
    best, *tied = least
    alike = [
        n for n in above if look_alike(summary, metric, *({"mean": means[e]} for e in (n, best)))
    ]
    if alike == above:
        return ""
    if left_out := _leaves_out_more(summary, group, metric, best, above):
        return f"unsure ({best} has the least, but more {name_of(left_out)})"
    notes = [f"with {first_few(tied)} {near(summary)}"] if tied else []
    if alike:
        notes.append(f"with {first_few(alike)} about the same")
    if unsure:
        far = first_few([f"{name} at {figure(summary, metric, means[name])}" for name in unsure])
        notes.append(f"at {figure(summary, metric, means[best])}; too few seeds to rule out {far}")
    return f"{best} ({'; '.join(notes)})" if notes else best


def _leaves_out_more(
    summary: Summary, group: str, metric: str, name: str, others: list[str]
) -> str:
    """Name the count of those that never start, if a variant's lower wait may be due to them."""
    for start, count in LEFT_OUT.items():
        if metric.startswith(start):
            series = series_of(summary["runs"], count, group, "left_out")
            if any((difference(series[name], series[each])["mean"] or 0) >= 1 for each in others):
                return count
    return ""
