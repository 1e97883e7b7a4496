"""Renders notes and tables in a terminal, with rich. `page` renders the same blocks as HTML."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import rich.table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.text import Text

from sim.results.blocks import Block, Chapter, Note, Table, Tone, cut_short
from sim.util.text import first_few, printable

MOST_ROWS = 15  # A study's report shows this many rows of a table.
STYLES: Mapping[Tone, str] = {
    "plain": "",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
    "quiet": "dim",
}
# A name may break after `/`, `_` or `-`, and before a `.` or `[` that no digit follows.
_BREAK_POINTS = re.compile(r"(?<=[/_-])|(?=[.\[](?!\d))")


def plain(text: object, style: str = "") -> Text:
    """Wrap users' text so that rich reads no markup, emoji codes or control characters in it."""
    return Text(printable(text), style)


def first_names(names: Sequence[str], total: int | None = None, most: int = 3) -> str:
    """List the first few of users' names. Give `total` if `names` is only a part of them."""
    return first_few([printable(name, 80) for name in names[:most]], most, total or len(names))


def first_study_rows(table: Table, most: int = MOST_ROWS) -> Iterator[Block]:
    """Cut a study's table short, and say that the rest is in its JSON."""
    return cut_short(table, most, len(table.rows), "The JSON has them all.")


def show(finding: Note, chapters: Sequence[Chapter], console: Console) -> None:
    """Print a finding, then the notes and tables of each chapter, without titles or pictures."""
    console.print(plain(finding.text, "bold red" if finding.tone == "bad" else "bold"))
    for number, chapter in enumerate(each for each in chapters if each.blocks):
        if number:
            console.print()
        for block in chapter.blocks:
            if isinstance(block, Note):
                console.print(plain(block.text, STYLES[block.tone]))
            elif isinstance(block, Table):
                console.print(rich_table(block))


def as_text(finding: Note, chapters: Sequence[Chapter]) -> str:
    """Return what `show` prints, 100 columns wide and without colour."""
    return captured(lambda console: show(finding, chapters, console), width=100)


def captured(print_to: Callable[[Console], None], width: int) -> str:
    """Return what a function prints to a console, without colour or trailing spaces."""
    out = io.StringIO()
    print_to(Console(file=out, width=width, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def rich_table(
    table: Table, *, wrap_numbers: bool = True, first_width: int | None = None
) -> rich.table.Table:
    """Lay a table out with its words to the left and its numbers to the right.

    Without `wrap_numbers`, the columns of words give way first when the terminal is narrow.
    `first_width` is the least width of the first column, if that holds words.
    """
    laid_out = rich.table.Table(box=None, pad_edge=False, header_style="bold")
    for i, name in enumerate(table.header):
        if i in table.words:
            laid_out.add_column(_Cell(name), overflow="fold", min_width=None if i else first_width)
        elif wrap_numbers:
            laid_out.add_column(_Cell(name), justify="right", overflow="fold")
        else:
            laid_out.add_column(name, justify="right", no_wrap=True)
    for row in table.rows:
        cells = zip(row, laid_out.columns, strict=False)
        laid_out.add_row(
            *(plain(text) if column.no_wrap else _Cell(text) for text, column in cells)
        )
    return laid_out


class _Cell:
    """A cell of users' text, in which a metric or name that is too wide breaks between parts."""

    def __init__(self, text: str) -> None:
        self._text = printable(text)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement.get(console, options, Text(self._text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        words = self._text.split(" ")
        yield Text(" ".join(_break_word(word, options.max_width) for word in words))


def _break_word(word: str, width: int) -> str:
    lines = [""]
    for part in _BREAK_POINTS.split(word):
        if lines[-1] and cell_len(lines[-1] + part) > width:
            lines.append("")
        lines[-1] += part
    return "\n".join(lines)
