"""What the ledger is made of: tables of integers, and codes for the values that are not."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import numpy as np

from sim.util.arrays import Ints

H = TypeVar("H", bound=Hashable)


class Table:
    """A table of integers that only grows. `add` takes one row as a tuple.

    New rows sit in a list, which is quick to extend, until `pack` moves them to a compact array.
    """

    def __init__(self, *names: str) -> None:
        self._names = names
        self._cells = array("q")
        self._loose: list[int] = []
        self.add = self._loose.extend  # A list extends six times as fast as an array.

    def __len__(self) -> int:
        return (len(self._cells) + len(self._loose)) // len(self._names)

    def pack(self) -> array[int]:
        if loose := self._loose:
            self._cells.frombytes(struct.Struct(f"{len(loose)}q").pack(*loose))
            loose.clear()
        return self._cells

    def add_columns(self, *columns: Any) -> None:
        """Add many rows. A number stands for a column of it, and one column is an array."""
        count = next(len(each) for each in columns if isinstance(each, np.ndarray))
        if count == 1:  # numpy would take several times as long.
            self.add([each[0] if isinstance(each, np.ndarray | list) else each for each in columns])
            return
        rows = np.empty((count, len(columns)), np.int64)
        for i, column in enumerate(columns):
            rows[:, i] = column
        self.pack().frombytes(rows.tobytes())

    def set(self, row: int, name: str, value: int) -> None:
        self.pack()[row * len(self._names) + self._names.index(name)] = value

    def last(self, name: str) -> int:
        """Return the column's latest value, or 0 if there is none."""
        cells = self.pack()
        return cells[self._names.index(name) - len(self._names)] if cells else 0

    def columns(self) -> dict[str, Ints]:
        rows = np.frombuffer(self.pack(), np.int64).reshape(-1, len(self._names))
        return {name: rows[:, i].copy() for i, name in enumerate(self._names)}


class Codes(dict[H, int], Generic[H]):
    """A numbering of values in the order in which they first come. `list(codes)` maps back."""

    def __missing__(self, value: H) -> int:
        code = self[value] = len(self)
        return code
