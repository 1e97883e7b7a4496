"""What reports are made of: notes, tables and pictures, in chapters. `report/` renders them."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

Summary = Mapping[str, Any]
Tone = Literal["plain", "good", "bad", "warning", "quiet"]
MOST_ROWS = 12  # A run's report shows this many rows of a table.


class Note(NamedTuple):
    """A sentence or a short paragraph."""

    text: str
    tone: Tone = "plain"


class Table(NamedTuple):
    """Rows of text. The columns whose indexes are in `words` hold words, and the others numbers."""

    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    words: tuple[int, ...] = (0,)


class _Plot(Protocol):
    def render(self, form: str, /) -> bytes: ...


class Picture(NamedTuple):
    """A plot as a data URL, and the text that describes it."""

    source: str
    description: str

    @classmethod
    def of(cls, plot: _Plot, description: str) -> Picture:
        """Render a plot as a picture that a page can hold."""
        # Inside an `img` element, SVG runs no script and loads nothing, and its ids cannot clash.
        data = base64.b64encode(plot.render("svg")).decode()
        return cls(f"data:image/svg+xml;base64,{data}", description)


Block = Note | Table | Picture


class Chapter(NamedTuple):
    """A part of a page. The opening one has an empty title."""

    title: str
    blocks: Sequence[Block]


def cut_short(table: Table, most: int, total: int, where: str) -> Iterator[Block]:
    """Yield the first `most` of a table's `total` rows, and a note on `where` any others are."""
    yield table._replace(rows=table.rows[:most])
    if total > most:
        yield Note(f"{most} of {total:,} rows. {where}", "quiet")


def first_rows(table: Table, attribute: str, total: int | None = None) -> Iterator[Block]:
    """Cut a run's table short, and say in which attribute of the result the rest is."""
    where = f"The rest are in result.{attribute}."
    return cut_short(table, MOST_ROWS, total or len(table.rows), where)
