"""Columns of numbers as the plain data that a summary is made of."""

from __future__ import annotations

from typing import Any

import numpy as np

from sim.util.arrays import Numbers

Data = dict[str, Any]


def records(**columns: Numbers) -> list[Data]:
    """A mapping for each row, with None for NaN."""
    lists = [[None if v != v else v for v in np.asarray(c).tolist()] for c in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
