"""The runs of a study read mostly the same objects, so each run reuses what the last worked out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_MOST_ENTRIES = 16_384  # Each function needs a bound, because in some runs no two pods are alike.
# By function and by the id of its first argument, an entry has the other arguments and the answer.
# It also holds the first, so that the id is not used again.
_Entries = defaultdict[object, dict[int, tuple[tuple[Any, ...], Any, Any]]]


class Answers:
    """What the `reused` functions have answered in this run and in the one before it."""

    def __init__(self) -> None:
        self.present: _Entries = defaultdict(dict)
        self.past: _Entries = defaultdict(dict)

    @contextmanager
    def for_run(self) -> Iterator[None]:
        """Keep and reuse answers within a `with` block. Those that it did not use are dropped."""
        self.past, self.present = self.present, defaultdict(dict)
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)
            self.past.clear()


_in_use: ContextVar[Answers | None] = ContextVar("answers", default=None)


def reused(function: F) -> F:
    """Mark a function that has no side effects, and whose arguments and answer nobody changes.

    Its first argument is told by its identity, and the others by their values.
    """

    @wraps(function)
    def reusing(first: Any, *others: Any) -> Any:
        if (answers := _in_use.get()) is None:
            return function(first, *others)
        present, key = answers.present[function], id(first)
        entry = present.get(key) or answers.past[function].get(key)
        if entry is None or entry[0] != others:
            entry = others, function(first, *others), first
        if len(present) < _MOST_ENTRIES:
            present[key] = entry
        return entry[1]

    return cast(F, reusing)
