"""A comparison in words and small tables, which the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Block, Note, Summary, Table
from sim.results.report.text import NOTHING, number
from sim.studies.compare import groups
from sim.studies.compare.wording import COLUMN_WIDTH, direction, interval, listed, size_of
from sim.util.text import counted

_MOST_NAMED, _MOST_FINDINGS = 2, 4
# These are named first. Pods that were never placed lead, because latency leaves them out.
_FIRST = (
    *("pods.never_placed", "jobs.never_started", "provisioned.cost", "cost.per_hour"),
    "availability.workloads_down_from_start",
    *("availability.min", "skew.workloads_ending_above_max_skew", "evictions.total"),
)


def title(summary: Summary) -> str:
    """Say the most important thing about the comparison in one line."""
    baseline, differences = summary["baseline"], summary["differences"]
    significant = {name: moved for name in differences if (moved := _beyond_noise(summary, name))}
    if failed := sum(run["error"] is not None for run in summary["runs"]):
        return f"{failed:,} of {counted(len(summary['runs']), 'run')} failed: this is incomplete"
    if summary["seeds"] == 1:
        return f"One seed cannot tell what differs from {baseline} beyond noise"
    if len(differences) > 1 and significant:
        verb = "differs" if len(significant) == 1 else "differ"
        share = f"{len(significant):,} of {len(differences):,} variants"
        return f"{share} {verb} from the baseline{_beyond(summary)}"
    if significant:
        [(name, moved)] = significant.items()
        metrics = sorted(moved, key=_importance)
        parts = [f"{direction(differences[name][m])} {m}" for m in metrics[:_MOST_NAMED]]
        more = ", among other differences" if len(metrics) > _MOST_NAMED else ""
        return f"{name} has {listed(parts)} than {baseline}{more}"
    if any(groups.findings(summary)):
        return f"The variants differ only when split by {summary['by']}"
    return f"No metric shown differs from {baseline}{_beyond(summary)}"


def method(summary: Summary) -> str:
    """Say what was run, and what the seeds vary."""
    return (
        f"{counted(len(summary['changes']), 'variant')}, {counted(summary['seeds'], 'seed')} each."
        f" {summary['seeds_vary']}."
    )


def how_to_read(summary: Summary) -> str:
    """Explain the intervals, and say whether some groups are not shown."""
    text = (
        "± gives a 95% interval. A difference is beyond noise if its interval leaves out zero."
        " Where there is none, that still happens 1 time in 20."
    )
    if not _beyond(summary):
        text = "The figures are exact for this input, but a small change to it may move them."
    if summary["groups"] and summary["seeds"] > 1:
        text += f" By {summary['by']}, a word marks each mean that differs beyond noise."
    if (more := len(summary["groups"]) - groups.MOST_GROUPS) > 0:
        text += f" The {more:,} others by {summary['by']} are only in the tables and the JSON."
    return text


def findings(summary: Summary) -> Iterator[str]:
    """Yield a sentence for each variant, and then those on which is better for whom."""
    for name in summary["differences"]:
        yield _finding(summary, name)
    yield from groups.findings(summary)


def changes_table(summary: Summary) -> Table:
    rows = []
    for name, changes in summary["changes"].items():
        mark = " (baseline)" if name == summary["baseline"] and name != "baseline" else ""
        rows.append((name + mark, "; ".join(changes) or "nothing"))
    return Table(("Variant", "changes"), rows, (0, 1))


def requirements_table(summary: Summary) -> Table:
    rows = [
        (text, name, f"{met:,} of {counted(summary['seeds'], 'seed')}")
        for name, seeds_met in summary["requirements"].items()
        for text, met in seeds_met.items()
    ]
    return Table(("Requirement", "variant", "met on"), sorted(rows, key=lambda r: r[0]), (0, 1))


def tables(summary: Summary, metrics: list[str]) -> Iterator[list[Block]]:
    """Yield a table for each variant against the baseline."""
    baseline = summary["baseline"]
    for name, differences in summary["differences"].items():
        rows = []
        for metric in metrics:
            if (difference := differences.get(metric)) is not None:
                unit, both = summary["units"][metric], (baseline, name)
                means = [interval(summary["variants"][each][metric], unit) for each in both]
                change = interval(difference, unit, signed=True)
                rows.append((metric, *means, change, _verdict(difference, summary["seeds"])))
        fits = max(map(len, summary["changes"])) <= COLUMN_WIDTH
        heads = (baseline, name) if fits else ("baseline", "variant")
        table = Table(("Metric", *heads, "difference", "verdict"), rows)
        yield [table] if fits else [Note(f"Variant {name}"), table]


def _beyond(summary: Summary) -> str:
    """Give the words that qualify a difference. Where seeds vary nothing, there is no noise."""
    return "" if len(summary["unvaried"]) == len(summary["changes"]) else " beyond noise"


def _beyond_noise(summary: Summary, name: str) -> list[str]:
    """List the headline metrics in which a variant differs from the baseline beyond noise."""
    differences = summary["differences"][name]
    return [m for m in summary["headline"] if m in differences and differences[m]["beyond_noise"]]


def _finding(summary: Summary, name: str) -> str:
    baseline = summary["baseline"]
    differences, significant = summary["differences"][name], _beyond_noise(summary, name)
    if significant:
        phrases = []
        for metric in sorted(significant, key=_importance)[:_MOST_FINDINGS]:
            difference, unit = differences[metric], summary["units"][metric]
            phrase = f"{metric} is {size_of(abs(difference['mean']), unit)} {direction(difference)}"
            base = summary["variants"][baseline][metric]
            if unit != "share" and base["mean"] > 0 and base["seeds"] == difference["seeds"]:
                phrase += _relative(difference["mean"] / base["mean"])
            phrases.append(phrase)
        if more := len(significant) - len(phrases):
            phrases.append(f"{more:,} more {'differs' if more == 1 else 'differ'}")
        return f"{name}: {listed(phrases)}{',' * bool(_beyond(summary))}{_beyond(summary)}."
    paired = [difference for difference in differences.values() if difference["seeds"]]
    if not paired:
        text = f"no seed has figures for both it and {baseline}"
    elif all(difference["mean"] == 0 and not difference["high"] for difference in paired):
        text = f"exactly the same as {baseline} in every metric compared"
    elif all(difference["seeds"] == 1 for difference in paired):
        text = "one seed cannot tell a difference from noise"
    else:
        text = "no difference in the metrics shown is beyond noise; more seeds may find a small one"
    return f"{name}: {text}."


def _relative(change: float) -> str:
    return f" ({number(abs(change) * 100)}%)" if change < 1 else f" ({number(change + 1)} times)"


def _importance(metric: str) -> int:
    return _FIRST.index(metric) if metric in _FIRST else len(_FIRST)


def _verdict(difference: Summary, seeds: int) -> str:
    if not difference["seeds"]:
        return NOTHING
    if difference["mean"] == 0 and not difference["high"]:
        word = "same"
    elif difference["beyond_noise"]:
        word = direction(difference)
    else:
        word = "noise" if difference["seeds"] > 1 else "unsure"
    return (
        word if difference["seeds"] == seeds else f"{word} ({counted(difference['seeds'], 'seed')})"
    )
