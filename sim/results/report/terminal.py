"""Renders the overview of a run in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import rich.table
from rich.console import Console
from rich.text import Text

from sim.results.blocks import Summary, Table
from sim.results.report.console import STYLES, plain, rich_table
from sim.results.report.overview import Overview, Statement, overview_of
from sim.results.report.text import verdict

_LABEL_WIDTH = 13
_HIDDEN_PERCENTILES = ("p90", "p95")  # The table of latency must fit 80 columns.
_HIDDEN_FOR_JOBS = ("p90", "p99")  # The headline gives p95.

_Line = tuple[str, Text]  # A line is a label and its text.


def print_summary(summary: Summary, console: Console) -> None:
    """Print what `schedsim run` shows."""
    overview = overview_of(summary)
    console.print(plain(overview.headline, "bold" if overview.is_good_news else "bold red"))
    console.print(plain(overview.period, "dim"))
    if overview.shown_case:
        console.print(plain(overview.shown_case))
    for paragraph in _paragraphs(overview):
        console.print()
        for table in paragraph:
            console.print(table)


def _paragraphs(overview: Overview) -> Iterator[Sequence[rich.table.Table]]:
    latency = _without_columns(overview.latency, _HIDDEN_PERCENTILES)
    yield [_table(latency), _labelled(_statement_lines(overview.waiting))]
    if overview.job_waits.rows:
        waits = _table(_without_columns(overview.job_waits, _HIDDEN_FOR_JOBS))
        hours = list(_statement_lines([overview.job_hours]))
        yield [waits, _labelled(hours)] if hours else [waits]
    for table in (*overview.tables, overview.cases):
        if table.rows:
            yield [_table(table)]
    for lines in (list(_statement_lines(overview.outcomes)), list(_verdict_lines(overview))):
        if lines:
            yield [_labelled(lines)]


def _statement_lines(statements: Iterable[Statement]) -> Iterator[_Line]:
    for statement in statements:
        if statement.line:
            text = plain(statement.line, STYLES[statement.tone])
            if statement.example:
                text += plain(f" ({statement.example})", "dim")
            yield statement.label, text


def _verdict_lines(overview: Overview) -> Iterator[_Line]:
    for i, row in enumerate(overview.requirements):
        word = Text.assemble(("met", "green") if row["met"] else ("MISSED", "bold red"), " ")
        yield "" if i else "Requirements", word + plain(verdict(row))
    for warning in overview.warnings:
        yield "Warning", plain(warning, "yellow")


def _without_columns(table: Table, hidden: tuple[str, ...]) -> Table:
    kept = [i for i, name in enumerate(table.header) if name not in hidden]
    return Table(
        tuple(table.header[i] for i in kept),
        [tuple(row[i] for i in kept) for row in table.rows],
        tuple(kept.index(i) for i in table.words),
    )


def _table(table: Table) -> rich.table.Table:
    return rich_table(table, wrap_numbers=False, first_width=_LABEL_WIDTH)


def _labelled(lines: Iterable[_Line]) -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, 2))
    grid.add_column(style="bold", width=_LABEL_WIDTH)
    grid.add_column(overflow="fold")
    for label, text in lines:
        grid.add_row(label, text)
    return grid
