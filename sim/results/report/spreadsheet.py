"""Writes CSV files in which users' text stays text when a spreadsheet opens them."""

from __future__ import annotations

import re
from pathlib import Path

from pandas import DataFrame

from sim.util.text import printable


def write_csv(frame: DataFrame, path: Path) -> None:
    """Write a frame without its index, escaping its cells and the names of its columns."""
    safe = frame.map(_escaped).rename(columns=_escaped)
    safe.to_csv(path, index=False, encoding="utf-8", lineterminator="\n")


def _escaped(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-\d+", value):
        return "'" + printable(value)
    return printable(value)
