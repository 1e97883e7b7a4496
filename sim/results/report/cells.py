"""The cells of a table in a terminal."""

from __future__ import annotations

import re

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.text import Text

from sim.util.text import printable

_JOINTS = re.compile(r"(?<=[/_-])|(?=[.\[](?!\d))")  # not the point of a number


class Cell:
    """Users' text, in which a metric or name that is too wide breaks between its parts."""

    def __init__(self, text: str) -> None:
        self._text = printable(text)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement.get(console, options, Text(self._text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        words = self._text.split(" ")
        yield Text(" ".join(_broken(word, options.max_width) for word in words))


def _broken(word: str, width: int) -> str:
    lines = [""]
    for part in _JOINTS.split(word):
        if lines[-1] and cell_len(lines[-1] + part) > width:
            lines.append("")
        lines[-1] += part
    return "\n".join(lines)
