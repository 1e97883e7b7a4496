"""Plots of member clusters."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.blocks import Summary
from sim.results.facts import Facts
from sim.results.metrics.steps import binned, ratio
from sim.results.report import style
from sim.results.report.style import PALETTE, WIDTHS, Plot, TimeAxis, canvas, label, legend, notice
from sim.tiers.multicluster.results import findings
from sim.tiers.multicluster.results.metrics import MemberUsage, SkewSeries, pending_in_members
from sim.util.arrays import Mask, Numbers
from sim.util.text import counted

_MOST_NAMED, _MOST_LINES, _COLUMNS = 24, 300, 300
_MOST_KEYS = 3


def members(facts: Facts, summary: Summary, resource: str | None = None) -> Plot:
    """Plot each member's use of a resource over time, and the pods that are pending in members."""
    names, clusters = facts.names.members, summary["clusters"]
    if not names:
        return notice("There are no member clusters")
    resource = resource or findings.resources(summary)[0]
    if resource not in facts.names.resources:
        raise InputError(
            f"there is no resource {resource}{suggestion(resource, facts.names.resources)}"
        )
    usage, clock = MemberUsage(facts), TimeAxis(facts.about)
    requested, allocatable = usage.amounts(resource)
    waiting = [name for name, row in clusters["members"].items() if row["pending"]["mean"] > 0.01]
    height = min(4, 1.4 + 0.22 * len(names))
    total_height, panel_count = (height + 2, 2) if waiting else (height, 1)
    with canvas(total_height, panel_count) as (figure, panels):
        _heat_map(panels[0], clock, usage, requested, allocatable, names)
        panels[0].set_title(f"{label(resource)} in {counted(len(names), 'member')}")
        if waiting:
            panels[0].get_gridspec().set_height_ratios([height, 2])  # type: ignore[union-attr]
            _pending(panels[1], clock, facts, waiting)
    return figure


def _heat_map(
    axes: Axes,
    clock: TimeAxis,
    usage: MemberUsage,
    requested: Numbers,
    allocatable: Numbers,
    names: list[str],
) -> None:
    """Draw a line of colour for each member. If there are very many, several share a line."""

    def sums(line_of: Numbers, columns: int) -> tuple[Numbers, Numbers]:
        spans = (line_of[usage.series], usage.time, usage.until)
        used, capacity = (
            binned(*spans, amounts.astype(float), line_of.max() + 1, clock.edges(columns))
            for amounts in (requested, allocatable)
        )
        capacity[capacity < 1e-3] = 0  # Rounding leaves a trace of capacity that has gone.
        return used, capacity

    named = len(names) <= _MOST_NAMED
    loads = np.nan_to_num(ratio(*sums(np.arange(len(names)), 1)))[:, 0]
    order = np.argsort(names if named else -loads, kind="stable")
    lines = min(len(names), _MOST_LINES)
    shares = ratio(*sums(np.argsort(order) * lines // len(names), _COLUMNS)).clip(0)
    extent = (0, clock.stop / clock.unit, len(names), 0)
    image = axes.imshow(
        shares, style.HEAT, aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent
    )
    axes.grid(False)
    clock.set_up(axes, shade=False)
    if named:
        axes.set_yticks(np.arange(len(names)) + 0.5, [label(names[i]) for i in order])
        axes.tick_params(axis="y", length=0)
        axes.hlines(range(1, len(names)), *extent[:2], color="white", linewidth=0.8)
    else:
        axes.set_ylabel("Members, fullest first")
    axes.figure.colorbar(image, label="Requested", format=PercentFormatter(1), pad=0.015)


def _pending(axes: Axes, clock: TimeAxis, facts: Facts, names: list[str]) -> None:
    """Draw the number of pending pods in the first few of these members."""
    steps, entries = pending_in_members(facts, by_member=True), []
    counts = steps.counts()
    for name, colour, width in zip(names, PALETTE, WIDTHS, strict=False):
        rows = steps.series == facts.names.members.index(name)
        entries.append((clock.trace(axes, steps.time[rows], counts[rows], colour, lw=width), name))
    clock.set_up(axes)
    style.count_axis(axes, "Pods")
    some = f": {len(entries)} of {len(names):,} members" if len(names) > len(entries) else ""
    axes.set_title(f"Given to a member, and pending in it{some}")
    legend(axes, entries)


def skew(facts: Facts, summary: Summary, placement: str | None = None) -> Plot:
    """Plot the skew across members over time, for one placement or for the worst few."""
    skews = summary["clusters"]["skew"]
    if placement is not None and placement not in skews["by_placement"]:
        hint = suggestion(placement, skews["by_placement"])
        raise InputError(f"there is no placement {placement} with a skew{hint}")
    chosen = [placement] if placement else list(skews["by_placement"])
    keys = [k for k in skews["by_key"] if any(k in skews["by_placement"][p] for p in chosen)]
    if not keys:
        return notice("Nothing was placed on a member")
    skew_series, clock = SkewSeries(facts), TimeAxis(facts.about)
    series = {pair: i for i, pair in enumerate(skew_series.names)}
    keys = keys[:_MOST_KEYS]
    with canvas(1.2 + 1.5 * len(keys), len(keys)) as (figure, panels):
        for axes, key in zip(panels, keys, strict=True):
            peaks = {p: row[key]["max"] for p in chosen if key in (row := skews["by_placement"][p])}
            worst, entries = sorted(peaks, key=lambda name: -peaks[name]), []
            if worst[len(WIDTHS) :]:
                rows = np.isin(skew_series.series, [series[name, key] for name in worst])
                entries.append((_greatest(axes, clock, skew_series, rows), "the greatest of all"))
            for name, colour, width in zip(worst, PALETTE, WIDTHS, strict=False):
                rows = skew_series.series == series[name, key]
                line = clock.trace(
                    axes, skew_series.time[rows], skew_series.skew[rows], colour, lw=width
                )
                entries.append((line, name))
            clock.set_up(axes)
            axes.set_ylim(top=1.1 * max(1, *peaks.values()))
            style.count_axis(axes, "Most minus fewest")
            axes.set_title(f"Skew by {label(findings.domain(key))}")
            legend(axes, entries)
    return figure


def _greatest(axes: Axes, clock: TimeAxis, skew_series: SkewSeries, rows: Mask) -> Artist:
    """Shade the area under the greatest skew among these rows."""
    edges = clock.edges()
    greatest = np.zeros(len(edges))
    for level in np.unique(skew_series.skew[rows & (skew_series.skew > 0)]):
        at_level = rows & (skew_series.skew == level)
        first = np.searchsorted(edges, skew_series.time[at_level], side="right") - 1
        stop = np.searchsorted(edges, skew_series.until[at_level])
        opened, closed = (np.bincount(bins, minlength=len(edges) + 1) for bins in (first, stop))
        greatest[np.cumsum(opened - closed)[:-1] > 0] = level
    colour = PALETTE[len(WIDTHS)]  # Grey is kept for the time outside the measured window.
    return axes.fill_between(edges / clock.unit, greatest, step="post", fc=colour, alpha=0.3)
