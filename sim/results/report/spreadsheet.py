"""CSV files in which users' text stays text."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from pandas import DataFrame

from sim.util.text import printable


def write_csv(frame: DataFrame, path: Path) -> None:
    safe = frame.map(_inert).rename(columns=_inert)
    safe.to_csv(path, index=False, encoding="utf-8", lineterminator="\n")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" * (is_formula and not re.fullmatch(r"-\d+", value)) + printable(value)
