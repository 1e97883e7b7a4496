"""Kubernetes' CEL functions on lists, sets and regular expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count, pairwise
from typing import Any


def is_sorted(items: Sequence[Any]) -> bool:
    return all(one <= other for one, other in pairwise(items))


def extreme(choose: Callable[[Sequence[Any]], Any], items: Sequence[Any]) -> Any:
    """Apply `min` or `max`."""
    if not items:
        raise ValueError(f"{choose.__name__} called on empty list")
    return choose(items)


def index_of(items: Sequence[Any], wanted: object) -> int:
    return next((i for i, item in enumerate(items) if _equal(item, wanted)), -1)


def last_index_of(items: Sequence[Any], wanted: object) -> int:
    return max((i for i, item in enumerate(items) if _equal(item, wanted)), default=-1)


def index_in_text(text: str, wanted: str, start: int = 0) -> int:
    return text.find(wanted, _offset(start))


def last_index_in_text(text: str, wanted: str, latest: int | None = None) -> int:
    return text.rfind(wanted, 0, None if latest is None else _offset(latest) + len(wanted))


def contains(items: Sequence[Any], others: Sequence[Any]) -> bool:
    return all(index_of(items, other) >= 0 for other in others)


def equivalent(items: Sequence[Any], others: Sequence[Any]) -> bool:
    return contains(items, others) and contains(others, items)


def intersects(items: Sequence[Any], others: Sequence[Any]) -> bool:
    return any(index_of(items, other) >= 0 for other in others)


def find(text: str, pattern: str) -> str:
    return next(iter(find_all(text, pattern)), "")


def find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    """List the matches of a pattern, or the first `most` of them."""
    # Arrow runs RE2, which has Go's syntax and cannot take exponential time, unlike `re`.
    import pyarrow as pa
    import pyarrow.compute as pc

    mark = next(chr(code) for code in count(0xE000) if chr(code) not in text)
    try:
        marked = pc.replace_substring_regex(text, pattern, rf"{mark}\0{mark}").as_py()
    except pa.ArrowInvalid as error:
        raise ValueError(f"Illegal regex: {error}") from None
    matches: list[str] = marked.split(mark)[1::2]
    return matches if most < 0 else matches[:most]


def _offset(index: int) -> int:
    if index < 0:
        raise ValueError(f"index out of range: {index}")
    return index


def _equal(one: object, other: object) -> bool:
    """Compare as CEL does, where true is not 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)
