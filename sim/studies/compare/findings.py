"""A comparison in words and small tables, which the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Iterator

from sim.results.blocks import Block, Note, Summary, Table
from sim.results.report.text import NOTHING, in_unit, number
from sim.results.units import Unit
from sim.util.text import counted

MOST_GROUPS = 12
_MOST_NAMED, _MOST_FINDINGS = 2, 4
# These are named first. Pods that were never placed lead, because latency leaves them out.
_FIRST = (
    *("pods.never_placed", "jobs.never_started", "provisioned.cost", "cost.per_hour"),
    *("availability.min", "skew.workloads_ending_above_max_skew", "evictions.total"),
)
_COLUMN_WIDTH = 18
_INDENT = "\N{NO-BREAK SPACE}" * 2  # A web page would drop plain spaces.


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
        parts = [f"{_direction(differences[name][m])} {m}" for m in metrics[:_MOST_NAMED]]
        more = ", among other differences" if len(metrics) > _MOST_NAMED else ""
        return f"{name} has {_listed(parts)} than {baseline}{more}"
    if any(_beyond_noise(summary, n, g) for n in differences for g in summary["groups"]):
        return f"Differences from {baseline} are beyond noise only by {summary['by']}"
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
    if (more := len(summary["groups"]) - MOST_GROUPS) > 0:
        text += f" The {more:,} smallest by {summary['by']} are only in the tables and the JSON."
    return text


def findings(summary: Summary) -> Iterator[str]:
    """Yield a sentence for each variant, and one for each group in which it differs."""
    for name in summary["differences"]:
        yield _finding(summary, name, None)
        for group in list(summary["groups"])[:MOST_GROUPS]:
            if _beyond_noise(summary, name, group):
                yield _finding(summary, name, group)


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


def tables(summary: Summary, metrics: list[str], split: bool = True) -> Iterator[list[Block]]:
    """Yield a table for each variant against the baseline. `split` adds a row for each group."""
    baseline = summary["baseline"]
    groups = list(summary["groups"].items())[:MOST_GROUPS] if split else []
    for name in summary["differences"]:
        rows = []
        for metric in metrics:
            parts = [(f"{_INDENT}{summary['by']} {group}", part) for group, part in groups]
            for label, part in [(metric, summary), *parts]:
                if (difference := part["differences"][name].get(metric)) is not None:
                    unit, both = summary["units"][metric], (baseline, name)
                    means = [_interval(part["variants"][each][metric], unit) for each in both]
                    change = _interval(difference, unit, signed=True)
                    rows.append((label, *means, change, _verdict(difference, summary["seeds"])))
        fits = max(map(len, summary["changes"])) <= _COLUMN_WIDTH
        heads = (baseline, name) if fits else ("baseline", "variant")
        table = Table(("Metric", *heads, "difference", "verdict"), rows)
        yield [table] if fits else [Note(f"Variant {name}"), table]


def _beyond(summary: Summary) -> str:
    """Give the words that qualify a difference. Where seeds vary nothing, there is no noise."""
    return "" if len(summary["unvaried"]) == len(summary["changes"]) else " beyond noise"


def _part(summary: Summary, group: str | None) -> Summary:
    part: Summary = summary if group is None else summary["groups"][group]
    return part


def _beyond_noise(summary: Summary, name: str, group: str | None = None) -> list[str]:
    """List the headline metrics in which a variant differs from the baseline beyond noise."""
    differences = _part(summary, group)["differences"][name]
    return [m for m in summary["headline"] if m in differences and differences[m]["beyond_noise"]]


def _finding(summary: Summary, name: str, group: str | None) -> str:
    part, baseline = _part(summary, group), summary["baseline"]
    differences, significant = part["differences"][name], _beyond_noise(summary, name, group)
    who = name if group is None else f"{name}, in {summary['by']} {group}"
    if significant:
        phrases = []
        for metric in sorted(significant, key=_importance)[:_MOST_FINDINGS]:
            difference, unit = differences[metric], summary["units"][metric]
            phrase = f"{metric} is {_size(abs(difference['mean']), unit)} {_direction(difference)}"
            base = part["variants"][baseline][metric]
            if unit != "share" and base["mean"] > 0 and base["seeds"] == difference["seeds"]:
                phrase += f" ({number(abs(difference['mean']) / base['mean'] * 100)}%)"
            phrases.append(phrase)
        if more := len(significant) - len(phrases):
            phrases.append(f"{more:,} more {'differs' if more == 1 else 'differ'}")
        return f"{who}: {_listed(phrases)}{',' * bool(_beyond(summary))}{_beyond(summary)}."
    paired = [difference for difference in differences.values() if difference["seeds"]]
    if not paired:
        text = f"no seed has figures for both it and {baseline}"
    elif all(difference["mean"] == 0 and not difference["high"] for difference in paired):
        text = f"exactly the same as {baseline} in every metric compared"
    elif all(difference["seeds"] == 1 for difference in paired):
        text = "one seed cannot tell a difference from noise"
    else:
        text = "no difference in the metrics shown is beyond noise; more seeds may find a small one"
    return f"{who}: {text}."


def _importance(metric: str) -> int:
    return _FIRST.index(metric) if metric in _FIRST else len(_FIRST)


def _direction(difference: Summary) -> str:
    return "lower" if difference["mean"] < 0 else "higher"


def _verdict(difference: Summary, seeds: int) -> str:
    if not difference["seeds"]:
        return NOTHING
    if difference["mean"] == 0 and not difference["high"]:
        word = "same"
    elif difference["beyond_noise"]:
        word = _direction(difference)
    else:
        word = "noise" if difference["seeds"] > 1 else "unsure"
    return (
        word if difference["seeds"] == seeds else f"{word} ({counted(difference['seeds'], 'seed')})"
    )


def _size(value: float, unit: Unit) -> str:
    return f"{_points(value)} points" if unit == "share" else in_unit(value, unit)


def _points(share: float) -> str:
    return f"{share * 100:.1f}" if share >= 0.01 else f"{share * 100:.2g}"


def _interval(estimate: Summary, unit: Unit, signed: bool = False) -> str:
    """Write a mean with half its interval, as in `12 ± 3 s`."""
    mean = estimate["mean"]
    if mean is None:
        return NOTHING
    sign = "-" if mean < 0 else ""
    if signed and mean > 0:
        sign = "+"
    half = 0 if estimate["high"] is None else estimate["high"] - mean
    sizes = [abs(mean)]
    if half > abs(mean) / 2000:  # A narrower interval would be lost in rounding.
        sizes.append(half)
    if unit == "share":
        return sign + " ± ".join(map(_points, sizes)) + (" points" if signed else "%")
    texts = [in_unit(size, unit) for size in sizes]
    if len(texts) > 1 and len({text.partition(" ")[2] for text in texts}) == 1:
        texts[0] = texts[0].partition(" ")[0]
    return sign + " ± ".join(texts)


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
