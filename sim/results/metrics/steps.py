"""Exact step functions of time, held as columns so that many are worked on at once."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sim.objects.values.duration import NEVER, SECOND
from sim.util.arrays import Floats, Ints, Mask, Numbers


class Steps:
    """The instants at which each of several series takes a new value.

    Rows are in order of series and then time, with one for an instant, and every series from 0
    up has at least one. `first` and `last` are the first and last row of each series. The
    methods take a value for each row, NaN where there is none, and return a number for each
    series.
    """

    def __init__(self, series: Ints, time: Ints) -> None:
        self.series, self.time = series, time
        self.first = np.flatnonzero(changes(series))
        self.last = np.append(self.first, len(time))[1:] - 1

    @cached_property
    def until(self) -> Ints:
        """When each row's value ends: at the next row of its series, or NEVER."""
        until = np.roll(self.time, -1)
        until[self.last] = NEVER
        return until

    def seconds(self, start: int, end: int) -> Floats:
        """Return how many seconds of each row lie in this period."""
        return seconds_within(self.time, self.until, start, end)

    def total(self, values: Numbers) -> Floats:
        """Add up the values of each series."""
        return np.add.reduceat(values, self.first)

    def mean(self, values: Numbers, window: tuple[int, int]) -> Floats:
        """Return each series' mean over the window, or its final value if no time counts."""
        known = ~np.isnan(values)
        seconds = self.seconds(*window) * known
        mean = ratio(self.total(np.where(known, values, 0) * seconds), self.total(seconds))
        return np.where(np.isnan(mean), values[self.last], mean)

    def peak(self, values: Numbers, since: int) -> Floats:
        """Return the greatest value that each series has from a time on."""
        return np.fmax.reduceat(np.where(self.until > since, values, np.nan), self.first)


class SpanSums(Steps):
    """Step functions that each add up the spans of time that are open, such as running pods.

    Each span belongs to one of `count` series, and one that has not ended ends at NEVER. Every
    series has a row at time 0, and one at each instant at which a span of it starts or ends.

    For kernels, the starts and ends are also kept as sorted events. An event opens (`sign` 1) or
    closes (-1) its `span`, or only marks time 0 (`sign` 0). `last_event` is the last event of
    each row, so a state within an instant is never seen.
    """

    def __init__(self, series: Ints, start: Ints, end: Ints, count: int) -> None:
        spans = len(start)
        time = np.concatenate([start, end, np.zeros(count, np.int64)])
        smallest_type = np.min_scalar_type(count)
        owner = np.concatenate(
            [series, series, np.arange(count)], dtype=smallest_type, casting="unsafe"
        )
        order = np.argsort(time)
        if count > 1:
            order = order[np.argsort(owner[order], kind="stable")]
        time, owner = time[order], owner[order]
        self.sign = np.repeat(np.array([1, -1, 0], np.int8), [spans, spans, count])[order]
        self.span = np.remainder(order, max(spans, 1), out=order)
        self.last_event = np.flatnonzero(np.roll(changes(owner, time), -1) & (time < NEVER))
        super().__init__(owner[self.last_event], time[self.last_event])

    def levels(self, amounts: Numbers) -> Numbers:
        """Given an amount for each span, return the sum over the open spans at each row."""
        if not len(amounts):
            return np.zeros(len(self.time), np.int64)
        steps = amounts.astype(np.int64, copy=False)[self.span]
        steps *= self.sign
        # Integers keep an emptied node at exactly zero, but exabytes would overflow them.
        if amounts.sum(dtype=float) > 2**62:
            as_floats = steps.cumsum(dtype=float)
            if as_floats.max() > 2**62:
                return as_floats[self.last_event]
        return np.cumsum(steps, out=steps)[self.last_event]

    def counts(self) -> Ints:
        """Return how many spans are open at each row."""
        return np.cumsum(self.sign, dtype=np.int64)[self.last_event]


def changes(*columns: Numbers) -> Mask:
    """Mark the first row, and each that differs from the row before in any column.

    Rolled back by one, as `np.roll(changes(key), -1)`, this marks the last row of each key.
    """
    changed = np.zeros(len(columns[0]), np.bool_)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def ratio(numerator: Numbers, denominator: Numbers) -> Floats:
    """Divide, with NaN where the denominator is not above 0."""
    quotients = np.full(np.shape(numerator), np.nan)
    np.divide(numerator, denominator, out=quotients, where=denominator > 0)
    return quotients


def seconds_within(start: Ints, end: Ints, since: int, until: int) -> Floats:
    """Return how many seconds of each span lie between `since` and `until`."""
    seconds: Floats = np.maximum(np.minimum(end, until) - np.maximum(start, since), 0) / SECOND
    return seconds


def _ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Return every pair (i, j) with first[i] <= j < stop[i], as two columns."""
    sizes = np.maximum(stop - first, 0)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (first - (np.cumsum(sizes) - sizes))[owner]


def join(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Return every pair (i, j) with left[i] == right[j], as two columns."""
    order = np.argsort(right, kind="stable")
    keys = right[order]
    i, j = _ranges(np.searchsorted(keys, left), np.searchsorted(keys, left, side="right"))
    return i, order[j]


def overlaps(
    spans: tuple[Ints, Ints, Ints], pieces: tuple[Ints, Ints, Ints]
) -> tuple[Ints, Ints, Ints, Ints]:
    """Intersect spans with the pieces that have the same key.

    Both are given as the columns (key, start, end). The pieces must be in order of key and time,
    and must not overlap each other. Return the columns (span, piece, start, end), with a row for
    each intersection that is not empty.
    """
    (key, start, end), (piece_key, piece_start, piece_end) = spans, pieces
    instants = np.sort(np.concatenate([piece_start, piece_end]))

    def sort_key(keys: Ints, times: Ints) -> Ints:
        """Combine a key and a time into one number that sorts as the pair does."""
        return keys * (len(instants) + 1) + np.searchsorted(instants, times, side="right")

    first = np.searchsorted(sort_key(piece_key, piece_end), sort_key(key, start), side="right")
    stop = np.searchsorted(sort_key(piece_key, piece_start), sort_key(key, end), side="right")
    i, j = _ranges(first, stop)
    since, until = np.maximum(start[i], piece_start[j]), np.minimum(end[i], piece_end[j])
    kept = since < until
    return i[kept], j[kept], since[kept], until[kept]


def binned(
    series: Ints, start: Ints, end: Ints, amounts: Numbers, count: int, edges: Floats
) -> Floats:
    """Return the mean sum of the open spans' amounts, for each series and bin of time.

    The result has a row for each of `count` series, and a column between each two `edges`.
    """
    widths = np.diff(edges)
    size = count * len(widths)
    partial, whole = np.zeros(size), np.zeros(size)
    for times, sign in ((start, 1.0), (end, -1.0)):
        at = np.clip(times, edges[0], edges[-1])
        bins = np.minimum(np.searchsorted(edges, at, side="right") - 1, len(widths) - 1)
        cells = series.astype(np.int64) * len(widths) + bins
        partial += np.bincount(cells, sign * amounts * (at - edges[bins]) / widths[bins], size)
        whole += np.bincount(cells, sign * amounts, size)
    means: Floats = whole.reshape(count, -1).cumsum(axis=1) - partial.reshape(count, -1)
    return means
