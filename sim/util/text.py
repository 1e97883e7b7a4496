"""Wording that messages and reports share: counts, shortened lists and aligned columns."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence

_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: object, limit: int | None = None) -> str:
    """Make one line in which control characters are spelt out, cut in the middle to `limit`."""
    line = str(text)
    if not line.isprintable():
        line = "".join(
            ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE else char
            for char in line
        )
    if limit is None or len(line) <= limit:
        return line
    tail = (limit - 3) // 2
    return f"{line[: limit - 3 - tail]}...{line[len(line) - tail :]}"


def counted(size: int, noun: str) -> str:
    """Put a number before a noun, as in `1 pod` and `1,200 pods`."""
    return f"{size:,} {noun}{'' if size == 1 else 's'}"


def and_more(rest: int, template: str = " {}") -> str:
    """Put `and 5 more` into the template. Return no text at all if nothing was left out."""
    return template.format(f"and {rest:,} more") if rest > 0 else ""


def first_few(names: Sequence[str], most: int = 3, total: int | None = None) -> str:
    """List the first names, as in `a, b, c and 5 more`. Give `total` if `names` is only a part."""
    return ", ".join(names[:most]) + and_more((total or len(names)) - most)


def first_lines(lines: Sequence[str], most: int, indent: str = "") -> list[str]:
    """Keep the first lines, and count the others in a last one."""
    rest = and_more(len(lines) - most, indent + "{}")
    return [*lines[:most], rest] if rest else list(lines)


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """Lay rows of cells out as lines, with the first column to the left and the others right."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in table
    ]
