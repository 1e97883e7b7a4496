"""Asks about long periods in pieces that a server accepts. Times are seconds since 1970."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator

from sim.live.prometheus.client import Client, Series, TooLargeError
from sim.objects.errors import InputError

HOUR, DAY = 3600, 86400
# A period leaves its start out, and includes its end.
Period = tuple[int, int]

_SHORTEST = 300
_LONGEST_PATTERN = 3000  # Proxies refuse an address of more than about 8 kB.
_MATCHER = re.compile(
    r"""\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,"'{}]+)\s*(?:,|$)""",
    re.ASCII,
)
# Without `honor_labels`, Prometheus puts `exported_` before these if the target has them too.
_CLASHING = ("namespace", "pod", "container", "node")


class Queries:
    """Queries about one cluster's series. Each splits its period if the server finds it large."""

    def __init__(self, client: Client, selector: str) -> None:
        self.server = client.name
        self.selector = ",".join(_matchers(selector))
        self._client = client
        self._too_long: dict[str, int] = {}  # A period of this length has failed for the query.
        self._exported: set[str] = set()

    def series(self, metric: str, *matchers: str) -> str:
        """Write a selector of a metric's series in the cluster."""
        return f"{metric}{{{','.join(filter(None, (*matchers, self.selector)))}}}"

    def greatest(self, series: str, by: Iterable[str] | None, period: Period) -> Iterator[Series]:
        """Yield the greatest value of each series in a period, perhaps once for each part of it."""

        def ask(start: int, end: int) -> list[Series]:
            return self._client.instant(merged(f"max_over_time({series}[{end - start}s])", by), end)

        return self._in_pieces(series, ask, period, _SHORTEST)

    def steps(self, query: str, period: Period, step: int) -> Iterator[Series]:
        """Yield a query's values at the end of each step. A series may come in several parts."""

        def ask(start: int, end: int) -> list[Series]:
            return self._client.range(query, start + step, end, step)

        return self._in_pieces(query, ask, period, step)

    def samples(self, series: str, period: Period) -> Iterator[Series]:
        """Yield the samples as they were scraped. A series may come in several parts."""

        def ask(start: int, end: int) -> list[Series]:
            return self._client.instant(f"{series}[{end - start}s]", end)

        return self._in_pieces(series, ask, period, 60)

    def one_of(self, label: str, values: Iterable[str]) -> Iterator[str]:
        """Yield matchers that together pick these values of a label."""
        label = f"exported_{label}" if label in self._exported else label
        batches, length = [list[str]()], 0
        for value in sorted(set(values)):
            if length > _LONGEST_PATTERN:
                batches.append([])
                length = 0
            batches[-1].append(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value))
            length += len(value) + 3
        return (f"{label}=~{_quoted('|'.join(batch))}" for batch in batches if batch)

    def _in_pieces(
        self, key: str, ask: Callable[[int, int], list[Series]], period: Period, unit: int
    ) -> Iterator[Series]:
        start, end = period
        middle = start + (end - start) // unit // 2 * unit
        answer = None
        if middle == start or end - start < self._too_long.get(key, end):
            try:
                answer = ask(start, end)
            except TooLargeError:
                if middle == start:
                    raise
                self._too_long[key] = end - start
        if answer is None:
            yield from self._in_pieces(key, ask, (start, middle), unit)
            yield from self._in_pieces(key, ask, (middle, end), unit)
            return
        for series in answer:
            for label in _CLASHING:
                if value := series.metric.pop(f"exported_{label}", None):
                    series.metric[label] = value
                    self._exported.add(label)
            yield series


def merged(query: str, by: Iterable[str] | None) -> str:
    """Make one series of those that differ only in who exported or scraped them."""
    if by is None:
        return query
    labels = [*by, *(f"exported_{label}" for label in by if label in _CLASHING)]
    return f"max by ({','.join(labels)}) ({query})"


def days(start: float, end: float) -> list[Period]:
    """Cover a period with whole hours, cut at midnight so that a later import asks the same."""
    first, last = int(start // HOUR * HOUR), int(-(-end // HOUR) * HOUR)
    midnights = range(first // DAY * DAY, last, DAY)
    return [(max(first, each), min(last, each + DAY)) for each in midnights]


def _matchers(selector: str) -> Iterator[str]:
    """Read matchers such as `cluster="prod"`. The quotes may be missing, as a shell leaves it."""
    text, position = selector.strip().removeprefix("{").removesuffix("}").strip(), 0
    while position < len(text):
        if not (match := _MATCHER.match(text, position)):
            raise InputError('selector: expected label matchers, such as cluster="prod"')
        label, operator, value = match.groups()
        yield label + operator + (value if value[0] == '"' else _quoted(value.strip("'")))
        position = match.end()


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
