"""A table of integers can refer to other arrays, which a kernel then reads by their address.

numba has no cheap way to hand a kernel a varying number of arrays. This is the only module that
takes an array's address or turns one back into an array.
"""

from __future__ import annotations

from ctypes import addressof, c_char
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from sim.util.arrays import Bytes, Ints, Mask
from sim.util.jit import kernel

_ELEMENT_TYPES = (np.dtype(np.int64), np.dtype(np.bool_), np.dtype(np.uint8))


class ArrayTable:
    """An `ArrayTable` is a matrix of integers, together with the arrays that some of its cells
    refer to.

    The table keeps each such array alive for as long as a cell refers to it. A kernel is given
    `cells`, and reads a reference with `ints_at`, `flags_at` or `bytes_at`. Ordinary cells may be
    written directly, and `cells` may be replaced by a padded copy, but rows must not move.
    """

    __slots__ = ("_arrays", "cells")

    def __init__(self, cells: Ints) -> None:
        self.cells = cells
        self._arrays: dict[int, dict[int, Ints | Mask | Bytes]] = {}  # The keys are row and column.

    def refer(self, row: int, column: int, array: Ints | Mask | Bytes) -> None:
        """Make a cell refer to an array, which must be contiguous, writable and not empty."""
        assert array.dtype in _ELEMENT_TYPES
        self.cells[row, column] = addressof(c_char.from_buffer(array.data))
        self._arrays.setdefault(row, {})[column] = array

    def clear_row(self, row: int) -> None:
        """Fill the row with zeros, and let go of the arrays that it referred to."""
        self.cells[row] = 0
        self._arrays.pop(row, None)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), emit


@kernel
def ints_at(cell: int, size: int) -> Ints:
    """Return the first `size` entries of the integer array that a table's cell refers to."""
    array: Ints = numba.carray(_pointer(cell), size, np.int64)
    return array


@kernel
def flags_at(cell: int, size: int) -> Mask:
    """Return the first `size` entries of the boolean array that a table's cell refers to."""
    array: Mask = numba.carray(_pointer(cell), size, np.bool_)
    return array


@kernel
def bytes_at(cell: int, size: int) -> Bytes:
    """Return the first `size` entries of the array of bytes that a table's cell refers to."""
    array: Bytes = numba.carray(_pointer(cell), size, np.uint8)
    return array
