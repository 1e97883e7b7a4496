"""Turns columns of numbers into the plain data that a summary is made of."""

from __future__ import annotations

import numpy as np

from sim.results.units import Data
from sim.util.arrays import Numbers


def records(**columns: Numbers) -> list[Data]:
    """Return a mapping for each row of the columns, with None in place of NaN."""
    # Only NaN differs from itself, and this test also suits a column that holds None.
    lists = [
        [None if value != value else value for value in np.asarray(column).tolist()]
        for column in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
