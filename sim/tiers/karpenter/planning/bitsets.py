"""Sets of nodes and of instance types are integers, with one bit for each member."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import or_

import numpy as np

from sim.util.arrays import Mask


def members(bitset: int) -> Iterator[int]:
    """Yield the numbers of the bits that are set, from the lowest."""
    while bitset:
        lowest = bitset & -bitset
        yield lowest.bit_length() - 1
        bitset ^= lowest


def union(bitsets: Iterable[int]) -> int:
    result = 0
    for each in bitsets:
        result |= each
    return result


def bitset_of(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def mask_of(bitset: int, size: int) -> Mask:
    packed = np.frombuffer(bitset.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)


class Thresholds:
    """An amount for each bit, sorted so that those that reach any amount are found at once."""

    __slots__ = ("_amounts", "_sets")

    def __init__(self, amounts: Sequence[float]) -> None:
        order = sorted(range(len(amounts)), key=amounts.__getitem__, reverse=True)
        self._amounts = sorted(amounts)
        self._sets = [*accumulate([1 << bit for bit in order], or_, initial=0)][::-1]

    def at_least(self, amount: float) -> int:
        return self._sets[bisect_left(self._amounts, amount)]

    def largest(self, among: int) -> float:
        """Return the largest amount of some bits, of which there must be one."""
        first_without = bisect_left(self._sets, True, key=lambda bits: not bits & among)
        return self._amounts[first_without - 1]
