"""The notes and tables of a page: cutting them short, and showing them in a terminal."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table

from sim.results.blocks import Block, Chapter, Note
from sim.results.report import findings
from sim.results.report.cells import Cell
from sim.results.report.terminal import plain
from sim.util.text import printable

MOST_ROWS = 15
_STYLES = {"plain": "", "good": "green", "bad": "red", "warning": "yellow", "quiet": "dim"}


def some(names: Sequence[str], total: int | None = None, most: int = 3) -> str:
    """The first few names, of `total` if these are not all."""
    rest = (total or len(names)) - most
    more = f" and {rest:,} more" if rest > 0 else ""
    return ", ".join(printable(name, 80) for name in names[:most]) + more


def head(table: findings.Table, most: int = MOST_ROWS) -> Iterator[Block]:
    yield table._replace(rows=table.rows[:most])
    if table.rows[most:]:
        yield Note(f"{most} of {len(table.rows):,} rows. The JSON has them all.", "quiet")


def show(finding: Note, sections: Sequence[Chapter], console: Console) -> None:
    console.print(plain(finding.text, "bold red" if finding.tone == "bad" else "bold"))
    for number, section in enumerate(each for each in sections if each.blocks):
        if number:
            console.print()
        for block in section.blocks:
            if isinstance(block, Note):
                console.print(plain(block.text, _STYLES[block.tone]))
            elif isinstance(block, findings.Table):
                console.print(_table(block))


def as_text(finding: Note, sections: Sequence[Chapter]) -> str:
    out = io.StringIO()
    show(finding, sections, Console(file=out, width=100, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def _table(data: findings.Table) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for i, name in enumerate(data.header):
        table.add_column(
            Cell(name), justify="left" if i in data.words else "right", overflow="fold"
        )
    for row in data.rows:
        table.add_row(*map(Cell, row))
    return table
