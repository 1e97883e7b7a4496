"""A bounded cache that is read as a dict, which is several times quicker than calling a method."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MOST = 8192  # in some traces no two pods are alike


class Memo(dict[K, V], Generic[K, V]):
    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make

    def __missing__(self, key: K) -> V:
        if len(self) >= _MOST:
            self.clear()
        value = self[key] = self._make(key)
        return value
