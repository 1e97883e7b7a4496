"""The plots of what ran, and where: utilization, nodes, skew, availability and preemptions."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from sim.engine.ledger import NONE
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import PODS
from sim.results.blocks import Summary
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.replicas.availability import ready_shares
from sim.results.metrics.steps import binned, changes, ratio
from sim.results.metrics.utilization import Usage
from sim.results.report import findings, style
from sim.results.report.heat_rows import HeatMapNode, come_and_go, lay_out, places
from sim.results.report.style import PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.results.report.text import duration, topology
from sim.util.arrays import Floats, Ints, Numbers
from sim.util.text import counted

_MOST_WORKLOADS, _MOST_KEYS = 4, 3
_HEAT_COLUMNS, _MOST_BARS = 300, 72
_NEARLY_IDLE = 0.05
_BAR_SECONDS = (0.001, 0.01, 0.1, 1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86400)


def utilization(facts: Facts, summary: Summary) -> Plot:
    """Plot the utilization of the resources with the highest peaks."""
    usage, clock = Usage(facts), TimeAxis(facts.about)
    shown = sorted(
        findings.resources(summary), key=lambda name: -(summary["utilization"][name]["peak"] or 0)
    )
    names = [name for name in facts.names.resources if name in shown[: len(PALETTE)]]
    with canvas() as (figure, (axes,)):
        entries = []
        for name, colour in zip(names, PALETTE, strict=False):
            shares = ratio(usage.requested(name), usage.allocatable(name))
            rows = changes(np.nan_to_num(shares, nan=-1))
            entries.append((clock.trace(axes, usage.time[rows], shares[rows], colour), name))
        clock.set_up(axes)
        style.share_axis(axes, "Requested of allocatable", zoom=True)
        axes.set_title("Utilization")
        legend(axes, entries)
    return figure


def nodes(facts: Facts, summary: Summary, resource: str | None = None) -> Plot:
    """Plot a heat map of one resource on each node over time, with failed nodes marked."""
    name = resource or _scarcest(facts, summary)
    _require(name, facts.names.resources, "resource")
    versions, stints, names = facts.versions, facts.stints, facts.names
    offered, asked = facts.allocatable(name), facts.requested(name)[stints.shape]
    latest = {int(versions.node[row]): row for row in np.flatnonzero(offered)}
    if not latest:
        return notice(f"No node has any {label(name)}")
    clock = TimeAxis(facts.about)

    def sums(row_of: Ints, edges: Floats) -> tuple[Floats, Floats, Floats]:
        """Return what is requested, allocatable and on failed nodes, each by [row, bin]."""
        rows, size = row_of[versions.node], row_of.max() + 1
        used = binned(rows[stints.version], stints.start, stints.end, asked, size, edges)
        allocatable = binned(rows, versions.start, versions.end, offered, size, edges)
        failed = binned(rows, versions.start, versions.end, offered * versions.failed, size, edges)
        allocatable[allocatable < 1e-3] = 0  # Rounding leaves a trace of a deleted node.
        return used, allocatable, failed

    used, allocatable, _ = sums(np.arange(len(names.nodes)), clock.edges(1))
    loads = np.nan_to_num(ratio(used, allocatable))[:, 0]
    pools, zones = versions.pool, versions.zone
    shown = [
        HeatMapNode(
            names.pools[pools[version]],
            names.zones[zones[version]],
            node,
            names.nodes[node],
            loads[node],
            versions.start[np.searchsorted(versions.node, node)],
            versions.end[version],
        )
        for node, version in latest.items()
    ]
    layout = lay_out(shown)
    # The nodes that are not shown share one row after the last.
    row_of = np.full(len(names.nodes), layout.lines[-1] + 1)
    row_of[list(layout.row_of)] = list(layout.row_of.values())
    used, allocatable, failed = (
        each[layout.lines] for each in sums(row_of, clock.edges(_HEAT_COLUMNS))
    )
    # On an even scale, a cluster that is nearly idle is one dark field.
    idle = 0 < used.sum() < _NEARLY_IDLE * allocatable.sum()
    image_options: dict[str, Any] = {
        "aspect": "auto",
        "interpolation": "nearest",
        "extent": (0, clock.stop / clock.unit, len(layout.lines), 0),
    }
    with canvas(min(5, 1.6 + 0.2 * len(latest))) as (figure, (axes,)):
        scale = PowerNorm(0.4 if idle else 1, vmin=0, vmax=1)
        image = axes.imshow(
            ratio(used, allocatable).clip(0), cmap=style.HEAT, norm=scale, **image_options
        )
        axes.grid(False)
        clock.set_up(axes, shade=False)
        _name_bands(axes, layout.bands)
        has_gaps, entries = come_and_go(shown), []
        for end in np.cumsum([lines for _, lines in layout.bands])[:-1] if layout.grouped else ():
            axes.axhline(end, color=style.INK if has_gaps else "white", linewidth=0.8)
        if has_gaps:
            entries.append((Patch(facecolor="white", edgecolor=style.GREY), "no node"))
        order = ", fullest first in each group" if layout.grouped else ""
        count = counted(len(places(shown)), "node")
        count = f"up to {count} at a time" if has_gaps else count
        axes.set_title(f"{label(name)} on {count}{order}")
        if (offered * versions.failed).any():
            # Pods on a failed node hold their requests, so an outage would look like work.
            overlay = np.tile(to_rgba(style.FAILED), (*allocatable.shape, 1))
            overlay[..., 3] = np.nan_to_num(ratio(failed, allocatable)).clip(0, 1)
            axes.imshow(overlay, **image_options)
            entries.append((Patch(color=style.FAILED), "failed"))
        if entries:
            legend(axes, entries)
        ticks = [0, 0.01, 0.05, 0.2, 0.5, 1] if idle else None
        figure.colorbar(
            image, label="Requested", format=PercentFormatter(1), ticks=ticks, pad=0.015
        )
    return figure


def skew(facts: Facts, summary: Summary, workload: str | None = None) -> Plot:
    """Plot the skew of one workload or of the worst ones, with a panel for each topology key."""
    by_workload, spreads, names = summary["skew"]["by_workload"], facts.spreads, facts.names
    if workload is not None:
        _require(workload, by_workload, "workload with a skew")
    series = {
        (names.workloads[spreads.workload[i]], names.topology_keys[spreads.key[i]]): i
        for i in np.flatnonzero(spreads.several | (workload is not None))
    }
    by_key: dict[str, list[str]] = {}
    candidates = [workload] if workload else list(by_workload)
    for name in candidates:
        for key in by_workload[name]:
            if (name, key) in series:
                by_key.setdefault(key, []).append(name)
    if not by_key:
        return notice("No workload had two pods running at once")

    keys, clock = sorted(list(by_key)[:_MOST_KEYS]), TimeAxis(facts.about)
    next_colours = cycle(PALETTE)
    colours: dict[str, str] = {}
    with canvas(0.5 + 2.3 * len(keys), len(keys)) as (figure, panels):
        for key, axes in zip(keys, panels, strict=True):
            shown = sorted(by_key[key], key=lambda name: _worst_first(by_workload[name][key]))
            # Beside a maxSkew that is not its own, a workload would seem to break it.
            constrained = [name for name in shown if by_workload[name][key]["max_skew"] is not None]
            shown, entries = (constrained or shown)[:_MOST_WORKLOADS], []
            for name, width in zip(shown, style.WIDTHS, strict=False):
                taken = {colours.get(other) for other in shown if other != name}
                while name not in colours or colours[name] in taken:
                    colours[name] = next(next_colours)
                rows = facts.skews.spread == series[name, key]
                time, values = facts.skews.time[rows], facts.skews.skew[rows]
                line = clock.trace(
                    axes, time, values, colours[name], linewidth=_line_width(time, width)
                )
                entries.append((line, name))
            limits = {name: int(spreads.max_skew[series[name, key]]) for name in shown}
            for limit in sorted(set(limits.values()) - {NONE}):
                owners = [name for name in shown if limits[name] == limit]
                colour = colours[owners[0]] if len(owners) == 1 < len(shown) else style.INK
                line = axes.axhline(limit, color=colour, linestyle=(0, (4, 3)), linewidth=1.1)
                entries.append((line, f"maxSkew {limit}"))
            clock.set_up(axes)
            axes.set_ylim(top=1.15 * axes.dataLim.ymax or 1)
            style.count_axis(axes, "Skew (pods)")
            among = _among(len(shown), len(constrained or by_key[key]))
            which = ", where there is a maxSkew" if 0 < len(constrained) < len(by_key[key]) else ""
            axes.set_title(f"Skew by {label(topology(key))}{which}{among}")
            legend(axes, entries)
    return figure


def availability(facts: Facts, summary: Summary, workload: str | None = None) -> Plot:
    """Plot ready over desired replicas, for one workload or for the least available ones."""
    by_workload, rows = summary["available"], facts.replicas
    if workload is not None:
        _require(workload, by_workload, "workload with replicas")
    if not by_workload:
        return notice("No workload has replicas")
    fallen_first = sorted(by_workload, key=lambda name: by_workload[name]["fell_to"] is None)
    shown = [workload] if workload else fallen_first[:_MOST_WORKLOADS]
    shares, clock = ready_shares(facts)[1], TimeAxis(facts.about)
    with canvas(2.8) as (figure, (axes,)):
        entries = []
        for name, colour, width in zip(shown, PALETTE, style.WIDTHS, strict=False):
            selected = rows.workload == facts.names.workloads.index(name)
            time = rows.time[selected]
            line = clock.trace(
                axes, time, shares[selected], colour, linewidth=_line_width(time, width)
            )
            entries.append((line, name))
        clock.set_up(axes)
        style.share_axis(axes, "Ready of desired")
        axes.set_title(f"Availability{'' if workload else _among(len(shown), len(by_workload))}")
        legend(axes, entries)
    return figure


def preemptions(facts: Facts) -> Plot:
    """Plot the victims in each period as bars, stacked by priority."""
    rows, clock = facts.preemptions, TimeAxis(facts.about)
    if not len(rows.time):
        return notice("No pod was preempted")
    victims, first = np.unique(rows.victim, return_index=True)
    priority = facts.shapes.priority[facts.pods.shape[victims]]
    levels = np.unique(priority)[: len(PALETTE)]
    least = clock.stop / _MOST_BARS / SECOND
    width = next((each for each in _BAR_SECONDS if each >= least), math.ceil(least / 86400) * 86400)
    edges = np.arange(math.ceil(clock.stop / SECOND / width) + 1.0) * width * SECOND
    below: Numbers = np.zeros(len(edges) - 1)
    with canvas(2.8) as (figure, (axes,)):
        entries = []
        for level, above, colour in zip(levels, [*levels[1:], NEVER], PALETTE, strict=False):
            selected = (level <= priority) & (priority < above)
            top = below + np.histogram(rows.time[first][selected], edges)[0]
            bars = axes.stairs(top, edges / clock.unit, baseline=below, fill=True, color=colour)
            bars.set_linewidth(0)
            more = " and up" if priority[selected].max() > level else ""
            entries.append((bars, f"priority {level}{more}"))
            below = top
        clock.set_up(axes)
        style.count_axis(axes, f"Pods in each {duration(width)}")
        axes.set_title("Pods preempted")
        legend(axes, entries[::-1])
    return figure


def _scarcest(facts: Facts, summary: Summary) -> str:
    """Return the resource that pods waited for longest, or else the busiest."""
    offered = [name for name in facts.names.resources if facts.allocatable(name).any()]
    # The facts do not say which resource a pod lacked, so this goes by kube-scheduler's wording.
    resource_of_cause = {
        "Too many pods" if name == PODS else f"Insufficient {name}": name for name in offered
    }
    everyone = np.ones(len(facts.pods.shape), np.bool_)
    causes = latency.seconds_by_cause(facts, latency.wait_periods(facts), everyone)
    return next(
        (resource_of_cause[cause] for cause in causes if cause in resource_of_cause),
        findings.busiest(summary),
    )


def _name_bands(axes: Axes, bands: list[tuple[str, int]]) -> None:
    names, heights = zip(*bands, strict=True)
    ends = np.cumsum(heights)
    axes.set_yticks(ends - np.array(heights) / 2, names)


def _worst_first(row: Summary) -> tuple[float, bool, float]:
    return -(row["seconds_above_max_skew"] or 0), row["max_skew"] is None, -row["max"]


def _line_width(time: Ints, wanted: float) -> float:
    return wanted if len(time) < 100 else 1.0


def _among(shown: int, total: int) -> str:
    """Return the end of a title that says how many workloads are shown, unless all are."""
    return f": {shown} of {total:,} workloads" if shown < total else ""


def _require(name: str, known: Iterable[str], what: str) -> None:
    """Raise InputError, with a suggestion, unless the run has something of this name."""
    if name not in known:
        raise InputError(f"the run has no {what} named {name}{suggestion(name, known)}")
