"""The plots of how long pods waited, and why."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter

from sim.engine.ledger import NONE
from sim.objects.values.duration import NEVER, SECOND
from sim.results.blocks import Summary
from sim.results.facts import Facts
from sim.results.metrics import latency as latency_metrics
from sim.results.metrics.steps import binned
from sim.results.report import style
from sim.results.report.style import GREY, INK, PALETTE, Plot, TimeAxis, canvas, legend, notice
from sim.results.report.text import duration, percent
from sim.util.arrays import Floats, Numbers
from sim.util.text import counted, printable

_TICKS = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 2 * 86400, 20 * 86400, 200 * 86400)
_MOST_BARS = 8
_OTHER = "other causes"
_VISIBLE = 0.005  # This share of a plot's height is about one pixel.


def pending(facts: Facts) -> Plot:
    """Plot the pending pods over time, stacked by cause."""
    periods, clock = (
        latency_metrics.wait_periods(facts),
        TimeAxis(facts.about),
    )
    sums = latency_metrics.seconds_by_cause(
        facts, periods, np.ones(len(facts.pods.shape), np.bool_)
    )
    named = list(sums)[: len(PALETTE) - 1]
    layer = np.array(
        [named.index(cause) if cause in named else len(named) for _, cause in facts.names.causes]
    )
    # Pods that are waiting at the end stay in the picture.
    open_ended = (latency_metrics.wait_ends(facts) == NEVER)[periods.pod] & (
        periods.end == facts.about.end
    )
    end = np.where(open_ended, NEVER, periods.end)
    steps, edges = latency_metrics.pending(facts), clock.edges()
    ones = np.ones(len(end))
    means = binned(layer[periods.cause], periods.start, end, ones, len(named) + 1, edges)
    layers = list(zip(named, PALETTE, strict=False))
    if len(sums) > len(named):
        layers.append((_OTHER, GREY))
    with canvas() as (figure, (axes,)):
        below: Numbers = np.zeros(len(edges) - 1)
        entries: list[tuple[Artist, str]] = []
        for (cause, colour), mean in zip(layers, means, strict=False):
            if mean.max() < _VISIBLE * means.sum(axis=0).max():
                continue
            top = below + mean
            area = axes.stairs(top, edges / clock.unit, baseline=below, fill=True, color=colour)
            area.set_linewidth(0)
            entries.append((area, cause))
            below = top
        total = clock.trace(axes, steps.time, steps.counts(), INK, linewidth=0.7)
        entries.append((total, "all, with brief peaks in grey" if axes.collections else "all"))
        clock.set_up(axes)
        style.count_axis(axes, "Pods")
        axes.set_title("Pending pods, by what they were waiting for")
        legend(axes, entries)
    return figure


def latency(facts: Facts, summary: Summary) -> Plot:
    """Plot the cumulative distribution of latency, by priority and beside any recorded waits."""
    rows, seconds = latency_metrics.measured(facts), latency_metrics.waited(facts)
    unplaced = f"{summary['pods']['never_placed']:,} never placed"
    if not rows.any():
        return notice(f"No pod has a latency; {unplaced}")
    curves = [("all pods", seconds[rows], INK)]
    priority = facts.shapes.priority[facts.pods.shape]
    levels, sizes = np.unique(priority[rows], return_counts=True)
    if len(levels) > 1:
        commonest = sorted(levels[np.argsort(-sizes)[: len(PALETTE)]], reverse=True)
        for level, colour in zip(commonest, PALETTE, strict=False):
            curves.append((f"priority {level}", seconds[rows & (priority == level)], colour))
    if (known := rows & (facts.pods.recorded_wait != NONE)).any():
        curves.append(("as recorded", facts.pods.recorded_wait[known] / SECOND, GREY))

    least = max(min(values.min() for _, values, _ in curves) / 2, _TICKS[0] / 2)
    most = max(max(values.max() for _, values, _ in curves) * 2, least * 30)
    with canvas() as (figure, (axes,)):
        entries = [
            (_cumulative(axes, values, least, most, colour), f"{name}: p99 {_p99(values)}")
            for name, values, colour in curves
        ]
        axes.set_xscale("log")
        ticks = [tick for tick in _TICKS if least <= tick <= most]
        axes.set_xticks(ticks, [duration(tick) for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(least, most)
        axes.set_xlabel("Time from submission to binding (logarithmic)")
        style.share_axis(axes, "Pods placed within it")
        axes.set_title(f"Latency of {counted(int(rows.sum()), 'pod')}; {unplaced}")
        legend(axes, entries)
    return figure


def causes(facts: Facts) -> Plot:
    """Plot the time spent waiting for each cause, apart for the pods that were never placed."""
    periods = latency_metrics.wait_periods(facts)
    placed = latency_metrics.seconds_by_cause(facts, periods, latency_metrics.measured(facts))
    unplaced = latency_metrics.seconds_by_cause(facts, periods, ~facts.pods.placed)
    names = list(placed | unplaced)
    if not names:
        return notice("No pod waited")
    sums = np.array([[placed.get(name, 0), unplaced.get(name, 0)] for name in names])
    order = np.argsort(-sums.sum(axis=1), kind="stable")
    names, sums = [names[i] for i in order], sums[order]
    if len(names) > _MOST_BARS + 1:
        names = [*names[:_MOST_BARS], _OTHER]
        sums = np.vstack([sums[:_MOST_BARS], sums[_MOST_BARS:].sum(axis=0)])
    unit, unit_name = style.time_unit(sums.max() * SECOND)
    widths, places = sums * SECOND / unit, np.arange(len(names))
    with canvas(1.3 + 0.38 * len(names)) as (figure, (axes,)):
        first = axes.barh(places, widths[:, 0], 0.65, color=PALETTE[0])
        second = axes.barh(places, widths[:, 1], 0.65, left=widths[:, 0], color=PALETTE[1])
        axes.bar_label(second, [percent(row.sum() / sums.sum()) for row in sums], padding=4)
        axes.set_yticks(places, [_wrapped(name) for name in names])
        axes.set_xlim(0, widths.sum(axis=1).max() * 1.15)
        if widths.max() >= 1000:
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.invert_yaxis()
        axes.grid(False, axis="y")
        axes.set_xlabel(f"Waiting, summed over pods ({unit_name})")
        axes.set_title("Why pods waited")
        if sums[:, 1].any():
            legend(axes, [(first[0], "placed later"), (second[0], "never placed")])
    return figure


def _wrapped(cause: str) -> str:
    return textwrap.fill(printable(cause, 110), 56, max_lines=2, placeholder="...")


def _cumulative(axes: Axes, seconds: Floats, least: float, most: float, colour: str) -> Artist:
    at = np.geomspace(least, most, style.POINTS)
    shares = np.searchsorted(np.sort(seconds), at, side="right") / len(seconds)
    dashes = "--" if colour == GREY else "-"
    return axes.plot(at, shares, color=colour, linestyle=dashes, drawstyle="steps-post")[0]


def _p99(seconds: Floats) -> str:
    return duration(latency_metrics.statistics(seconds)[0]["p99"])
