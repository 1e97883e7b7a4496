"""The parsing of a CronJob's schedule, and the times at which it is due."""

from __future__ import annotations

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from sim.objects.values.duration import NEVER, SECOND, parse_duration

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def _satisfiable(fields: str) -> str:
    """Return the fields in a form that cronsim accepts, or no text if they are never due.

    Kubernetes accepts a date such as the 31st of February, and cronsim does not.
    """
    minute, hour, day, month, weekday = fields.split()
    anytime = datetime.fromtimestamp(0, UTC)
    without_day = f"{minute} {hour} * {month} {weekday}"
    CronSim(without_day, anytime)
    CronSim(f"* * {day} * *", anytime)
    try:
        CronSim(fields, anytime)
    except CronSimError:
        return "" if weekday == "*" else without_day
    return fields


class Schedule:
    """A cron schedule in a time zone."""

    def __init__(self, text: str, zone: str) -> None:
        """Raise ValueError, naming the field, if the schedule or the zone is not valid."""
        if text.startswith(("TZ=", "CRON_TZ=")):  # Older clusters accepted this form.
            zone, _, text = text.partition("=")[2].partition(" ")
        try:
            self._zone = UTC if zone in ("", "UTC", "Etc/UTC") else ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"timeZone: {zone[:40]!r} is not a time zone") from None
        text = text.strip()
        self._fields = _SHORTHANDS.get(text, text).replace("?", "*")
        self._period = 0
        try:
            if text.startswith("@every "):
                self._period = max(SECOND, parse_duration(text.removeprefix("@every ")))
            elif len(self._fields.split()) != 5:
                raise ValueError
            else:
                self._fields = _satisfiable(self._fields)
        except (CronSimError, ValueError):
            raise ValueError(f"schedule: {text[:40]!r} is not a cron schedule") from None

    def after(self, moment: int) -> int:
        """Return the first time after `moment` that is due. Both are nanoseconds since 1970."""
        if self._period:
            return moment + self._period
        if not self._fields:
            return NEVER
        start = datetime.fromtimestamp(moment // SECOND, self._zone)
        due = next(CronSim(self._fields, start), None)
        return int(due.timestamp()) * SECOND if due else NEVER
