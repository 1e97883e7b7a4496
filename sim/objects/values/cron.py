"""The parsing of a CronJob's schedule, and the times at which it is due.

Kubernetes reads schedules with robfig/cron, whose rules differ from those of Unix's cron in the day
fields and where clocks change.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sim.objects.values.duration import DAY, EPOCH, HOUR, NEVER, SECOND, parse_duration

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ITEM = re.compile(r"(?:([*?])|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.ASCII)
_LOOKAHEAD = 5 * 366 * DAY  # A schedule that is not due within this time never is.
_LEAP_CYCLE = 1461  # Four years have this many days.


class _Field(NamedTuple):
    """One of the five fields of a schedule."""

    title: str
    lowest: int
    highest: int
    names: str = ""

    def parse(self, text: str) -> tuple[list[int], bool]:
        """Return the field's values in order, and whether it has a `*` that takes every value."""
        values, is_wildcard = set[int](), False
        for item in filter(None, text.split(",")):
            if not (match := _ITEM.fullmatch(item)):
                raise self._error(item)
            star, first, last, step = match.groups()
            low = self.lowest if star else self._number(first)
            high = self._number(last) if last else self.highest if star or step else low
            stride = int(step[:9]) if step else 1
            if not (stride and self.lowest <= low <= high <= self.highest):
                raise self._error(item)
            values.update(range(low, high + 1, stride))
            is_wildcard |= bool(star) and stride == 1
        return sorted(values), is_wildcard

    def _number(self, text: str) -> int:
        names = self.names.split()
        if text.lower() in names:
            return self.lowest + names.index(text.lower())
        if not text.isdecimal():
            raise self._error(text)
        return int(text[:9])

    def _error(self, item: str) -> ValueError:
        limits = f"{self.lowest} to {self.highest}"
        return ValueError(f"Kubernetes takes {limits} for the {self.title}, not {item[:20]!r}")


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
)


class Schedule:
    """A cron schedule in a time zone. Times are nanoseconds since 1970."""

    def __init__(self, text: str, zone: str) -> None:
        """Raise ValueError, naming the field, if the schedule or the zone is not valid."""
        if text.startswith(("TZ=", "CRON_TZ=")):  # Older clusters accepted this form.
            zone, _, text = text.partition("=")[2].partition(" ")
        try:
            self._zone = UTC if zone in ("", "UTC", "Etc/UTC") else ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"timeZone: {zone[:40]!r} is not a time zone") from None
        text = text.strip()
        self._period = 0
        try:
            if text.startswith("@every "):
                seconds = parse_duration(text.removeprefix("@every ")) // SECOND
                self._period = max(1, seconds) * SECOND
            else:
                self._read_fields(_SHORTHANDS.get(text, text).split())
        except ValueError as error:
            raise ValueError(f"schedule: {text[:40]!r} is not a cron schedule: {error}") from None

    def _read_fields(self, texts: list[str]) -> None:
        if len(texts) != len(_FIELDS):
            raise ValueError("it needs five fields, or a shorthand such as @daily")
        values, wildcards = zip(*map(_Field.parse, _FIELDS, texts), strict=True)
        self._minutes, self._hours, self._days, self._months, self._weekdays = values
        self._needs_both_days = wildcards[2] or wildcards[4]

    @property
    def cycle(self) -> int:
        """The time after which the runs repeat: an hour, a day, a week, a year or the interval."""
        if self._period:
            return self._period
        if len(self._days) < 31 or len(self._months) < 12:
            return 366 * DAY
        if len(self._weekdays) < 7 and self._needs_both_days:
            return 7 * DAY
        return DAY if len(self._hours) < 24 else HOUR

    def after(self, moment: int, not_before: int = 0) -> int:
        """Return the first time that is due after `moment`, and is `not_before` or later.

        A time that the clocks skip is never due, and one that they repeat is due twice.
        """
        if self._period:
            return moment + self._period * max(1, -((moment - not_before) // self._period))
        minute = max(moment, not_before - 1) // SECOND // 60 + 1
        limit = minute + _LOOKAHEAD // SECOND // 60
        while minute < limit:
            local = datetime.fromtimestamp(minute * 60, self._zone)
            place = bisect_left(self._minutes, local.minute)
            if not self._runs_on(local):
                # This stops short of midnight, since the day may have fewer than 24 hours.
                minute += 60 * max(1, 22 - local.hour) - local.minute
            elif local.hour not in self._hours or place == len(self._minutes):
                minute += 60 - local.minute
            elif self._minutes[place] > local.minute:
                minute += self._minutes[place] - local.minute
            else:
                return minute * 60 * SECOND
        return NEVER

    def before(self, moment: int) -> int | None:
        """Return the last time before `moment` that is due, if there is one."""
        if self._period:
            return moment - self._period
        span = HOUR
        while (due := self.after(moment - span)) >= moment:
            if span > _LOOKAHEAD:
                return None
            span *= 2
        while (later := self.after(due)) < moment:
            due = later
        return due

    def runs_in(self, start: int, end: int) -> int:
        """Estimate how often the schedule is due in a period, without listing the times."""
        if self._period:
            return (end - start) // self._period
        first, days = (EPOCH + timedelta(start // DAY)).date(), (end - start) // DAY + 1
        sample = 1 if self.cycle <= DAY else min(days, _LEAP_CYCLE)
        matching = sum(self._runs_on(first + timedelta(day)) for day in range(sample))
        return (end - start) * matching * len(self._hours) * len(self._minutes) // (sample * DAY)

    def _runs_on(self, day: date) -> bool:
        matches = (day.day in self._days, day.isoweekday() % 7 in self._weekdays)
        return day.month in self._months and (all if self._needs_both_days else any)(matches)
