"""The summary in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from sim.results.blocks import Summary
from sim.results.report import findings
from sim.results.report.cells import Cell
from sim.results.report.overview import overview_tables, tier_outcomes
from sim.results.report.text import verdict
from sim.util.text import printable

_LABEL_WIDTH = 13
_MOST_REASONS = 4


def plain(text: object, style: str = "") -> Text:
    """Users' text as rich prints it unchanged: no markup, emoji codes or control characters."""
    return Text(printable(text), style)


def print_summary(summary: Summary, console: Console) -> None:
    console.print(
        plain(
            findings.placement(summary), "bold red" if summary["pods"]["never_placed"] else "bold"
        )
    )
    console.print(plain(findings.period(summary), "dim"))
    if summary["cases"]:
        console.print(plain(findings.shown_case(summary)))
    for block in _blocks(summary):
        console.print()
        for part in block:
            console.print(part)


def _blocks(summary: Summary) -> Iterator[Sequence[RenderableType]]:
    latency = findings.latency_table(summary, ("priority",), most=5)
    yield [_table(latency, hide=("p90", "p95")), _lines(list(_waiting(summary)))]
    yield from ([_table(table)] for table in overview_tables(summary) if table.rows)
    if summary["cases"]:
        yield [_table(findings.cases_table(summary))]
    for lines in (list(_outcomes(summary)), list(_verdicts(summary))):
        if lines:
            yield [_lines(lines)]


def _waiting(summary: Summary) -> Iterator[tuple[str, Text]]:
    if len(summary["latency"]["by_cause"]) > 1:
        yield "Waited for", plain(findings.causes(summary))
    reasons = summary["never_placed_reasons"]
    yield "Never placed", plain(findings.never_placed(summary), "red" if reasons else "")
    for row in reasons[:_MOST_REASONS]:
        line = plain(f"{row['pods']:,} {row['state']}: {printable(row['reason'], 200)}")
        yield "", line + plain(f" ({printable(row['example'], 60)})", "dim")
    if rest := sum(row["pods"] for row in reasons[_MOST_REASONS:]):
        yield "", plain(f"{rest:,} for other reasons")


def _outcomes(summary: Summary) -> Iterator[tuple[str, Text]]:
    if summary["skew"]["seconds_above_max_skew"] is not None:
        yield "Spread", plain(findings.breaches(summary) or "no workload went above its maxSkew")
    yield from ((label, plain(text)) for label, text in tier_outcomes(summary))
    if summary["pods"]["preempted"]:
        yield "Preemption", plain(findings.preemption(summary))
    if summary["availability"]["min"] is not None:
        yield "Availability", plain(findings.availability(summary))
    if summary["cost"]["per_hour"] is not None:
        yield "Cost", plain(findings.cost(summary))
    if passed := summary["passed_over"]:
        yield "Passed over", plain(", ".join(f"{n:,} {kind}" for kind, n in passed.items()), "dim")


def _verdicts(summary: Summary) -> Iterator[tuple[str, Text]]:
    for i, row in enumerate(summary["requirements"]):
        line = Text.assemble(("met", "green") if row["met"] else ("MISSED", "bold red"), " ")
        yield "" if i else "Requirements", line + plain(verdict(row))
    for warning in summary["warnings"]:
        yield "Warning", plain(warning, "yellow")


def _table(data: findings.Table, hide: tuple[str, ...] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    shown = [i for i, name in enumerate(data.header) if name not in hide]
    for i in shown:
        if i in data.words:
            table.add_column(data.header[i], overflow="fold", min_width=None if i else _LABEL_WIDTH)
        else:
            table.add_column(data.header[i], justify="right", no_wrap=True)
    for row in data.rows:
        table.add_row(*((Cell if i in data.words else plain)(row[i]) for i in shown))
    return table


def _lines(lines: list[tuple[str, Text]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", width=_LABEL_WIDTH)
    table.add_column(overflow="fold")
    for label, text in lines:
        table.add_row(label, text)
    return table
