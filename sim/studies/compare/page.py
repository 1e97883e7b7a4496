"""The report of a comparison, and its short form for a terminal or a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from sim.results.blocks import Block, Chapter, Note, Picture, Summary, Tone
from sim.results.report.page import page
from sim.studies.compare import findings as words
from sim.studies.compare import groups

_MOST_IN_FULL = 4  # With more variants, the other metrics are only in the CSV files and the JSON.


def report(summary: Summary) -> str:
    """Make the HTML page."""
    from sim.studies.compare import plots as compare_plots

    shown = summary["headline"]
    differences = Picture.of(compare_plots.differences(summary, shown), "Differences and intervals")
    seeds = Picture.of(compare_plots.seeds(summary, shown), "Each variant on each seed")
    reading = Note(words.how_to_read(summary), "quiet")
    finding, *more = _findings(summary)
    sections = [
        Chapter("", [*more, *_opening(summary)]),
        Chapter("Differences", [differences, *chain(*words.tables(summary, shown)), reading]),
        *_by_group(summary),
        Chapter("Seed by seed", [seeds]),
    ]
    others = [metric for metric in summary["units"] if metric not in shown]
    moved = [m for m in others if any(gaps[m]["mean"] for gaps in summary["differences"].values())]
    if moved and len(summary["changes"]) <= _MOST_IN_FULL:
        caution = Note("Among so many, expect a few to be beyond noise by chance.", "quiet")
        tables = words.tables(summary, moved, if_moved=True)
        sections.append(Chapter("Other metrics that moved", [caution, *chain(*tables)]))
    return page(finding, sections)


def overview(summary: Summary) -> tuple[Note, list[Chapter]]:
    """Give the headline and the chapters that a terminal or a notebook shows."""
    changes, requirements = words.changes_table(summary), words.requirements_table(summary)
    finding, *more = _findings(summary)
    parts: list[Sequence[Block]] = [
        [*more, Note(words.method(summary), "quiet")],
        [changes],
        *(_side_by_side(summary) or words.tables(summary, summary["headline"])),
        *groups.tables(summary),
        [requirements] if requirements.rows else [],
        [*_verdicts(summary), Note(words.how_to_read(summary), "quiet")],
    ]
    return finding, [Chapter("", blocks) for blocks in parts]


def _side_by_side(summary: Summary) -> list[list[Block]]:
    return list(groups.side_by_side(summary)) if len(summary["changes"]) > 2 else []


def _by_group(summary: Summary) -> Iterator[Chapter]:
    from sim.studies.compare import plots as compare_plots

    if metrics := groups.split_metrics(summary):
        picture = Picture.of(compare_plots.by_group(summary, metrics), "Each variant in each group")
        yield Chapter(f"By {summary['by']}", [picture, *chain(*groups.tables(summary))])


def _findings(summary: Summary) -> list[Note]:
    """Give the title, and then the rest of the answer if there is more."""
    failed = any(run["error"] is not None for run in summary["runs"])
    tone: Tone = "bad" if failed or summary["stalled"] else "plain"
    return [Note(text, tone) for text in words.opening(summary) if text]


def _verdicts(summary: Summary, *between: Block) -> Iterator[Block]:
    yield from (Note(text) for text in summary["findings"])
    yield from between
    yield from (Note(f"Warning: {text}", "warning") for text in summary["warnings"])


def _opening(summary: Summary) -> Iterator[Block]:
    yield from _verdicts(summary, *chain(*_side_by_side(summary)))
    yield words.changes_table(summary)
    yield words.requirements_table(summary)
    yield Note(words.method(summary), "quiet")
