"""Durations and timestamps, as integer nanoseconds."""

from __future__ import annotations

import numbers
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, Self

MILLISECOND = 10**6
SECOND = 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
NEVER = 2**62  # This is later than any time. A pod with this run time runs for ever.
LONGEST = 100 * 365 * DAY

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DEFAULT_ORIGIN = 1_767_225_600 * SECOND  # This is 2026-01-01T00:00:00Z.

_UNITS = {
    spelling: size
    for size, spellings in {
        1: "ns",
        1000: "us µs",
        MILLISECOND: "ms",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?"
_PART = re.compile(rf"({_NUMBER}) ?([a-zµ]+) ?")


def parse_duration(value: Any) -> int:
    """Read seconds, a timedelta, or text such as `90s` and `1h30m`. Raise ValueError otherwise."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    readable = isinstance(value, str | numbers.Real) and not isinstance(value, bool)
    return _nanoseconds(str(value), readable)


@lru_cache(64)  # A Job's run time is read by each part that the Job passes through.
def _nanoseconds(given: str, readable: bool) -> int:
    text = given.strip().lower() if readable else ""
    if text.startswith("-"):
        raise ValueError(f"{text[:40]!r} is negative")
    spelt = text + "s" if re.fullmatch(_NUMBER, text) else text
    parts = _PART.findall(spelt)
    if not parts or _PART.sub("", spelt) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{given[:40]!r} is not a duration, such as 90, 45s, 1h30m or 2d")
    nanoseconds = round(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))
    if nanoseconds > LONGEST:
        raise ValueError(f"{text!r} is more than the limit of 100 years")
    return nanoseconds


def format_duration(seconds: float) -> str:
    """Write three significant digits in the largest unit that suits, as in `8.5 ms` or `2.25 h`."""
    for unit, size, least in (("d", 86400, 2), ("h", 3600, 1), ("min", 60, 1), ("s", 1, 1)):
        if abs(seconds) >= size * least:
            amount = seconds / size
            return f"{amount:,.0f} {unit}" if abs(amount) >= 100 else f"{amount:.3g} {unit}"
    return f"{seconds * 1000:.3g} ms" if seconds else "0 s"


class Duration(int):
    """A length of time in nanoseconds."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(parse_duration(value))


class Timestamp(int):
    """A date and time in nanoseconds since 1970."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        try:
            moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        except (TypeError, ValueError):
            raise ValueError("expected a time such as 2026-01-01T00:00:00Z") from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        return cls((moment - EPOCH) // timedelta(microseconds=1) * 1000)
