"""Provides a bounded cache that is read as a dict, several times faster than a method call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MAX_ENTRIES = 8192  # The cache needs a bound, because in some traces no two pods are alike.


class Memo(dict[K, V], Generic[K, V]):
    """A dict that calls `make` for a missing key, and empties itself when it is full."""

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make

    def __missing__(self, key: K) -> V:
        if len(self) >= _MAX_ENTRIES:
            self.clear()
        value = self[key] = self._make(key)
        return value
