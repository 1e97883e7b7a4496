"""A comparison in words and small tables, which the terminal and the report both show."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sim.engine.timeline import MOST_OF_THE_ROWS
from sim.results.blocks import Block, Note, Summary, Table
from sim.results.report.text import NOTHING, percent
from sim.studies.compare import answer, groups
from sim.studies.compare.changes import change_in
from sim.studies.compare.interruptions import with_interruptions
from sim.studies.compare.labels import row_name
from sim.studies.compare.wording import (
    COLUMN_WIDTH,
    NOT_COMPARABLE,
    UNSURE,
    direction,
    interval,
    is_incomparable,
    look_alike,
    named,
)
from sim.util.text import counted, first_few

_NEWLY_SET = re.compile(r"(\w+\.[^.]+)\.(.+): unset -> (.*)")
_MOST_SHORTFALLS = 4
_LONGEST_TITLE = 240  # This many characters take three lines.


def opening(summary: Summary) -> tuple[str, str]:
    """Say the most important things about the comparison: a title, and what follows it."""
    first, *rest = _most_important(summary)
    while rest and len(first) + len(rest[0]) <= _LONGEST_TITLE:
        first += f". {rest.pop(0)}"
    return (f"{first}.", ". ".join(rest) + ".") if rest else (first, "")


def _most_important(summary: Summary) -> list[str]:
    if failed := sum(run["error"] is not None for run in summary["runs"]):
        return [f"{failed:,} of {counted(len(summary['runs']), 'run')} failed: this is incomplete"]
    if summary["stalled"]:
        return [str(next(iter(summary["stalled"].values())))]
    beyond = " beyond noise" if _has_noise(summary) else ""
    told = with_interruptions(summary)
    traded, price = answer.trade_off(told) or (None, "")
    if not (sentences := list(filter(None, [price, *answer.headline(told, traded)]))):
        sentences = [f"No metric shown differs from {summary['baseline']}{beyond}"]
        if any(groups.findings(summary)):
            sentences = [f"The variants differ only when split by {summary['by']}"]
    elif not beyond:
        sentences.append("Noise was not measured")
    if setbacks := {n: each for n, each in answer.leading_setbacks(summary).items() if n != traded}:
        parts = [part for setback in setbacks.values() for part in setback]
        verb = "may fare" if all(part.endswith(UNSURE) for part in parts) else "fare"
        names = list(map(named, setbacks))
        whose = f"with {names[0]}, " if len(names) > 1 else ""
        sentences.append(f"Some jobs {verb} worse with {first_few(names, 3)}: {whose}{parts[0]}")
    if summary["share_of_rows"] < MOST_OF_THE_ROWS:
        share = percent(summary["share_of_rows"])
        sentences.append(f"The runs end after the first {share} of the jobs")
    if names := list(map(named, summary["biased"])):
        whose = f"the set-up of {first_few(names, 3)}"
        sentences.insert(0, f"This comparison may be unfair: see the first warnings, on {whose}")
    return sentences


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
        " By chance alone, 1 difference in 20 is."
    )
    if not _has_noise(summary):
        text = (
            "No noise was measured. The differences are those of this one history, and moving its"
            " arrivals by seconds may change them as much as a variant does."
        )
    elif any(_is_exact(gap) for gap in _shown_differences(summary)):
        text += " An exact difference was the same on every seed, so its noise was not measured."
    if summary["seeds"] > 1 and any(
        change_in(summary, name, metric) == "differs" and not gaps[metric]["beyond_noise"]
        for name, gaps in summary["differences"].items()
        for metric in summary["headline"]
    ):
        text += " It also counts if one side has none, and the other has much on every seed."
    if summary["seeds"] == 2 and _has_noise(summary):
        text += " On two seeds, a difference of under 10% stays unsure."
    if (summary["groups"] or len(summary["changes"]) > 2) and summary["seeds"] > 1:
        text += " Where variants stand side by side, a word marks each mean that differs."
    if (more := len(summary["groups"]) - groups.MOST_GROUPS) > 0:
        text += f" The {more:,} others by {summary['by']} are only in the tables and the JSON."
    return text


def findings(summary: Summary) -> Iterator[str]:
    """Yield a sentence for each variant, and then those on which is better for whom."""
    yield from (f"{text.rstrip('.')}." for text in summary["stalled"].values())
    told = with_interruptions(summary)
    for name in summary["differences"]:
        if summary["stalled"].keys().isdisjoint({name, summary["baseline"]}):
            yield answer.sentence(told, name) or _no_finding(summary, name)
        if setback := summary["setbacks"].get(name):
            yield f"The overall figures hide that with {named(name)}, {setback}."
    with_shortfall: dict[str, list[str]] = {}
    for name, text in summary["ending_short"].items():
        with_shortfall.setdefault(text, []).append(named(name))
    for text, names in list(with_shortfall.items())[:_MOST_SHORTFALLS]:
        is_all = len(names) == len(summary["changes"])
        where = "In every variant" if is_all else f"With {first_few(names, 3)}"
        yield f"{where}, the workload that ends furthest short of its replicas is {text}."
    yield from groups.findings(summary)


def changes_table(summary: Summary) -> Table:
    """Tabulate what each variant changes. What all of them change has one row."""
    first, *others = summary["changes"].values()
    shared = [change for change in first if all(change in each for each in others)]
    rows = [("(all)", _joined(shared))] if shared else []
    for name, changes in summary["changes"].items():
        mark = " (baseline)" if name == summary["baseline"] and name != "baseline" else ""
        own = _joined([change for change in changes if change not in shared])
        rows.append((name + mark, own or ("nothing else" if shared else "nothing")))
    return Table(("Variant", "changes"), rows, (0, 1))


def _joined(changes: list[str]) -> str:
    """Join changes, and gather the fields that are newly set on one pool, workload or queue."""
    parts: dict[str, list[str]] = {}
    for change in changes:
        if found := _NEWLY_SET.fullmatch(change):
            parts.setdefault(found[1], []).append(f"{found[2]} {found[3]}")
        else:
            parts[change] = []
    return "; ".join(f"{of} gets {', '.join(new)}" if new else of for of, new in parts.items())


def requirements_table(summary: Summary) -> Table:
    rows = [
        (text, name, f"{met:,} of {counted(summary['seeds'], 'seed')}")
        for name, seeds_met in summary["requirements"].items()
        for text, met in seeds_met.items()
    ]
    return Table(("Requirement", "variant", "met on"), sorted(rows, key=lambda r: r[0]), (0, 1))


def tables(
    summary: Summary, metrics: list[str], *, if_moved: bool = False
) -> Iterator[list[Block]]:
    """Yield a table for each variant against the baseline. `if_moved` keeps what differs."""
    baseline = summary["baseline"]
    for name, differences in summary["differences"].items():
        rows = []
        for metric in metrics:
            if (difference := differences.get(metric)) and (
                not if_moved or _differs(summary, name, metric)
            ):
                unit, both = summary["units"][metric], (baseline, name)
                means = [interval(summary["variants"][each][metric], unit) for each in both]
                change = interval(difference, unit, signed=True)
                verdict = _verdict(summary, name, metric)
                rows.append((row_name(summary, metric), *means, change, verdict))
        fits = max(map(len, summary["changes"])) <= COLUMN_WIDTH
        heads = (baseline, name) if fits else ("baseline", "variant")
        table = Table(("Metric", *heads, "difference", "verdict"), rows)
        is_plain = fits and len(summary["changes"]) == 2
        yield [table] if is_plain else [Note(f"Variant {name}"), table]


def _differs(summary: Summary, name: str, metric: str) -> bool:
    is_unlike = is_incomparable(summary, name, metric)
    return not is_unlike and change_in(summary, name, metric) == "differs"


def _shown_differences(summary: Summary) -> list[Summary]:
    every = summary["differences"].values()
    return [gaps[metric] for gaps in every for metric in summary["headline"] if metric in gaps]


def _is_exact(difference: Summary) -> bool:
    return bool(difference["exact"] and difference["mean"])


def _has_noise(summary: Summary) -> bool:
    """Tell whether the seeds moved any figure that is shown."""
    means = (each[m] for each in summary["variants"].values() for m in summary["headline"])
    return any(mean["low"] != mean["high"] for mean in means)


def _no_finding(summary: Summary, name: str) -> str:
    baseline, differences = summary["baseline"], summary["differences"][name]
    paired = [difference for difference in differences.values() if difference["seeds"]]
    if not paired:
        text = f"no seed has figures for both it and {baseline}"
    elif all(difference["mean"] == 0 and not difference["high"] for difference in paired):
        text = f"exactly the same as {baseline} in every metric compared"
    elif all(difference["seeds"] == 1 for difference in paired):
        text = "one seed cannot tell a difference from noise"
    elif not _has_noise(summary):
        text = f"about the same as {baseline} in the metrics shown"
    else:
        text = "no difference in the metrics shown is beyond noise; more seeds may find a small one"
    return f"{name}: {text}."


def _verdict(summary: Summary, name: str, metric: str) -> str:
    difference, seeds = summary["differences"][name][metric], summary["seeds"]
    means = (summary["variants"][each][metric] for each in (summary["baseline"], name))
    if not difference["seeds"]:
        return NOTHING
    if difference["mean"] == 0 and not difference["high"]:
        word = "same"
    elif is_incomparable(summary, name, metric):
        word = NOT_COMPARABLE
    elif difference["beyond_noise"] and look_alike(summary, metric, *means):
        word = "about the same"
    elif difference["seeds"] == 1:
        word = f"{direction(difference)}, unsure"
    elif (change := change_in(summary, name, metric)) == "differs":
        word = direction(difference) + ", exact" * difference["exact"]
    else:
        word = str(change)
    return (
        word if difference["seeds"] == seeds else f"{word} ({counted(difference['seeds'], 'seed')})"
    )
