"""Exact step functions of time, many at once."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sim.objects.values.duration import NEVER, SECOND
from sim.util.arrays import Floats, Ints, Mask, Numbers


class Steps:
    """The instants at which each of several series takes a new value.

    Rows are in order of series and then time, one for each instant, and every series from 0 up has
    one. Methods take a value for each row, NaN where there is none, and answer for each series.
    """

    def __init__(self, series: Ints, time: Ints) -> None:
        self.series, self.time = series, time
        self.first = np.flatnonzero(changes(series))
        self.last = np.append(self.first, len(time))[1:] - 1

    @cached_property
    def until(self) -> Ints:
        until = np.roll(self.time, -1)
        until[self.last] = NEVER
        return until

    def seconds(self, start: int, end: int) -> Floats:
        """How much of each row lies in this period."""
        return seconds_within(self.time, self.until, start, end)

    def total(self, values: Numbers) -> Floats:
        return np.add.reduceat(values, self.first)

    def mean(self, values: Numbers, window: tuple[int, int]) -> Floats:
        """The final value stands in where the window has no length."""
        known = ~np.isnan(values)
        seconds = self.seconds(*window) * known
        mean = ratio(self.total(np.where(known, values, 0) * seconds), self.total(seconds))
        return np.where(np.isnan(mean), values[self.last], mean)

    def peak(self, values: Numbers, since: int) -> Floats:
        return np.fmax.reduceat(np.where(self.until > since, values, np.nan), self.first)


class Tally(Steps):
    """Series that each add up spans of time. A span that has not ended ends at NEVER.

    Every series starts at time 0. An event opens (`sign` 1) or closes (-1) its `span`, or does
    nothing (0), and `settled` is each row's last event, so no state within an instant is ever seen.
    """

    def __init__(self, series: Ints, start: Ints, end: Ints, count: int) -> None:
        spans = len(start)
        time = np.concatenate([start, end, np.zeros(count, np.int64)])
        narrow = np.min_scalar_type(count)
        owner = np.concatenate([series, series, np.arange(count)], dtype=narrow, casting="unsafe")
        order = np.argsort(time)
        if count > 1:
            order = order[np.argsort(owner[order], kind="stable")]
        time, owner = time[order], owner[order]
        self.sign = np.repeat(np.array([1, -1, 0], np.int8), [spans, spans, count])[order]
        self.span = np.remainder(order, max(spans, 1), out=order)
        self.settled = np.flatnonzero(np.roll(changes(owner, time), -1) & (time < NEVER))
        super().__init__(owner[self.settled], time[self.settled])

    def levels(self, amounts: Numbers) -> Numbers:
        """At each row, the sum of the amounts of the spans that are open."""
        if not len(amounts):
            return np.zeros(len(self.time), np.int64)
        steps = amounts.astype(np.int64, copy=False)[self.span]
        steps *= self.sign
        # Integers keep an emptied node at exactly zero, but exabytes would overflow them.
        if amounts.sum(dtype=float) > 2**62 and (rough := steps.cumsum(dtype=float)).max() > 2**62:
            return rough[self.settled]
        return np.cumsum(steps, out=steps)[self.settled]

    def counts(self) -> Ints:
        """At each row, how many spans are open."""
        return np.cumsum(self.sign, dtype=np.int64)[self.settled]


def changes(*columns: Numbers) -> Mask:
    """The rows that differ from the row before, the first included."""
    changed = np.zeros(len(columns[0]), np.bool_)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def ratio(above: Numbers, below: Numbers) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


def seconds_within(start: Ints, end: Ints, since: int, until: int) -> Floats:
    return np.maximum(np.minimum(end, until) - np.maximum(start, since), 0) / SECOND


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with first[i] <= j < stop[i]."""
    sizes = np.maximum(stop - first, 0)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (first - (np.cumsum(sizes) - sizes))[owner]


def join(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Every (i, j) with left[i] == right[j]."""
    order = np.argsort(right, kind="stable")
    keys = right[order]
    i, j = ranges(np.searchsorted(keys, left), np.searchsorted(keys, left, side="right"))
    return i, order[j]


def overlaps(
    spans: tuple[Ints, Ints, Ints], pieces: tuple[Ints, Ints, Ints]
) -> tuple[Ints, Ints, Ints, Ints]:
    """Cut spans by the pieces of the same key: (span, piece, start, end), none of them empty.

    Both are (key, start, end). Pieces are in order of key and time, and do not overlap each other.
    """
    (key, start, end), (piece_key, piece_start, piece_end) = spans, pieces
    instants = np.sort(np.concatenate([piece_start, piece_end]))

    def place(keys: Ints, times: Ints) -> Ints:
        return keys * (len(instants) + 1) + np.searchsorted(instants, times, side="right")

    first = np.searchsorted(place(piece_key, piece_end), place(key, start), side="right")
    stop = np.searchsorted(place(piece_key, piece_start), place(key, end), side="right")
    i, j = ranges(first, stop)
    since, until = np.maximum(start[i], piece_start[j]), np.minimum(end[i], piece_end[j])
    kept = since < until
    return i[kept], j[kept], since[kept], until[kept]


def binned(
    series: Ints, start: Ints, end: Ints, amounts: Numbers, count: int, edges: Floats
) -> Floats:
    """The mean sum of the open spans' amounts, as [series, bin between two edges]."""
    widths = np.diff(edges)
    size = count * len(widths)
    partial, whole = np.zeros(size), np.zeros(size)
    for times, sign in ((start, 1.0), (end, -1.0)):
        at = np.clip(times, edges[0], edges[-1])
        bins = np.minimum(np.searchsorted(edges, at, side="right") - 1, len(widths) - 1)
        cells = series.astype(np.int64) * len(widths) + bins
        partial += np.bincount(cells, sign * amounts * (at - edges[bins]) / widths[bins], size)
        whole += np.bincount(cells, sign * amounts, size)
    return whole.reshape(count, -1).cumsum(axis=1) - partial.reshape(count, -1)
