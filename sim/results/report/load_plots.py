"""Plots of what ran, and where."""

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
from sim.results.metrics import latency as waits
from sim.results.metrics.availability import availability as available_shares
from sim.results.metrics.facts import Facts
from sim.results.metrics.steps import binned, changes, ratio
from sim.results.metrics.utilization import Usage
from sim.results.report import findings, style
from sim.results.report.heat_rows import Place, lay_out
from sim.results.report.style import PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.results.report.text import duration, topology
from sim.util.arrays import Floats, Ints, Numbers
from sim.util.text import counted

_MOST_WORKLOADS, _MOST_KEYS = 4, 3
_HEAT_COLUMNS, _MOST_BARS = 300, 72
_NEARLY_IDLE = 0.05
_BAR_SECONDS = (0.001, 0.01, 0.1, 1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86400)


def utilization(facts: Facts, summary: Summary) -> Plot:
    usage, clock = Usage(facts), TimeAxis(facts.about.window, facts.about.end)
    shown = sorted(
        findings.resources(summary), key=lambda r: -(summary["utilization"][r]["peak"] or 0)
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
    name = resource or _scarcest(facts, summary)
    _require(name, facts.names.resources, "resource")
    versions, stints, names = facts.versions, facts.stints, facts.names
    offered, asked = facts.offered(name), facts.asked(name)[stints.shape]
    latest = {int(versions.node[row]): row for row in np.flatnonzero(offered)}
    if not latest:
        return notice(f"No node has any {label(name)}")
    clock = TimeAxis(facts.about.window, facts.about.end)

    def sums(row_of: Ints, edges: Floats) -> tuple[Floats, Floats, Floats]:
        """[row, bin]: what is requested, what is there, and what is there but has failed."""
        rows, size = row_of[versions.node], row_of.max() + 1
        used = binned(rows[stints.version], stints.start, stints.end, asked, size, edges)
        there = binned(rows, versions.start, versions.end, offered, size, edges)
        failed = binned(rows, versions.start, versions.end, offered * versions.failed, size, edges)
        there[there < 1e-3] = 0  # rounding leaves a trace of a node that has gone
        return used, there, failed

    used, there, _ = sums(np.arange(len(names.nodes)), clock.edges(1))
    loads = np.nan_to_num(ratio(used, there))[:, 0]
    pools, zones = versions.pool, versions.zone
    layout = lay_out(
        [
            Place(names.pools[pools[v]], names.zones[zones[v]], n, names.nodes[n], loads[n])
            for n, v in latest.items()
        ]
    )
    row_of = np.full(len(names.nodes), layout.lines[-1] + 1)  # for nodes that are not shown
    row_of[list(layout.row_of)] = list(layout.row_of.values())
    used, there, failed = (each[layout.lines] for each in sums(row_of, clock.edges(_HEAT_COLUMNS)))
    # On an even scale, a cluster that is nearly idle is one dark field.
    idle = 0 < used.sum() < _NEARLY_IDLE * there.sum()
    cells: dict[str, Any] = {
        "aspect": "auto",
        "interpolation": "nearest",
        "extent": (0, clock.stop / clock.unit, len(layout.lines), 0),
    }
    with canvas(min(5, 1.6 + 0.2 * len(latest))) as (figure, (axes,)):
        scale = PowerNorm(0.4 if idle else 1, vmin=0, vmax=1)
        image = axes.imshow(ratio(used, there).clip(0), cmap=style.HEAT, norm=scale, **cells)
        axes.grid(False)
        clock.set_up(axes, shade=False)
        _name_bands(axes, layout.bands, ruled=layout.grouped)
        order = ", fullest first in each group" if layout.grouped else ""
        axes.set_title(f"{label(name)} on {counted(len(latest), 'node')}{order}")
        if (offered * versions.failed).any():
            # Pods on a failed node hold their requests, so an outage would look like work.
            cover = np.tile(to_rgba(style.FAILED), (*there.shape, 1))
            cover[..., 3] = np.nan_to_num(ratio(failed, there)).clip(0, 1)
            axes.imshow(cover, **cells)
            legend(axes, [(Patch(color=style.FAILED), "failed")])
        ticks = [0, 0.01, 0.05, 0.2, 0.5, 1] if idle else None
        figure.colorbar(
            image, label="Requested", format=PercentFormatter(1), ticks=ticks, pad=0.015
        )
    return figure


def skew(facts: Facts, summary: Summary, workload: str | None = None) -> Plot:
    found, spreads, names = summary["skew"]["by_workload"], facts.spreads, facts.names
    if workload is not None:
        _require(workload, found, "workload with a skew")
    series = {
        (names.workloads[spreads.workload[i]], names.topology_keys[spreads.key[i]]): i
        for i in np.flatnonzero(spreads.several | (workload is not None))
    }
    by_key: dict[str, list[str]] = {}
    for name in [workload] if workload else found:
        for key in found[name]:
            if (name, key) in series:
                by_key.setdefault(key, []).append(name)
    if not by_key:
        return notice("No workload had two pods running at once")

    keys, clock = sorted(list(by_key)[:_MOST_KEYS]), TimeAxis(facts.about.window, facts.about.end)
    spare = cycle(PALETTE)
    colours: dict[str, str] = {}
    with canvas(0.5 + 2.3 * len(keys), len(keys)) as (figure, panels):
        for key, axes in zip(keys, panels, strict=True):
            shown = sorted(by_key[key], key=lambda name: _worst_first(found[name][key]))
            # Beside a maxSkew that is not its own, a workload would seem to break it.
            bound = [name for name in shown if found[name][key]["max_skew"] is not None]
            shown, entries = (bound or shown)[:_MOST_WORKLOADS], []
            for name, width in zip(shown, style.WIDTHS, strict=False):
                taken = {colours.get(other) for other in shown if other != name}
                while name not in colours or colours[name] in taken:
                    colours[name] = next(spare)
                rows = facts.skews.spread == series[name, key]
                time, values = facts.skews.time[rows], facts.skews.skew[rows]
                line = clock.trace(axes, time, values, colours[name], linewidth=_width(time, width))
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
            among = _among(len(shown), len(bound or by_key[key]))
            which = ", where there is a maxSkew" if 0 < len(bound) < len(by_key[key]) else ""
            axes.set_title(f"Skew by {label(topology(key))}{which}{among}")
            legend(axes, entries)
    return figure


def availability(facts: Facts, summary: Summary, workload: str | None = None) -> Plot:
    found, rows = summary["available"], facts.replicas
    if workload is not None:
        _require(workload, found, "workload with replicas")
    if not found:
        return notice("No workload has replicas")
    shown = [workload] if workload else list(found)[:_MOST_WORKLOADS]
    shares, clock = available_shares(facts)[1], TimeAxis(facts.about.window, facts.about.end)
    with canvas(2.8) as (figure, (axes,)):
        entries = []
        for name, colour, width in zip(shown, PALETTE, style.WIDTHS, strict=False):
            own = rows.workload == facts.names.workloads.index(name)
            time = rows.time[own]
            line = clock.trace(axes, time, shares[own], colour, linewidth=_width(time, width))
            entries.append((line, name))
        clock.set_up(axes)
        style.share_axis(axes, "Ready of desired")
        axes.set_title(f"Availability{'' if workload else _among(len(shown), len(found))}")
        legend(axes, entries)
    return figure


def preemptions(facts: Facts) -> Plot:
    rows, clock = facts.preemptions, TimeAxis(facts.about.window, facts.about.end)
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
            own = (level <= priority) & (priority < above)
            top = below + np.histogram(rows.time[first][own], edges)[0]
            bars = axes.stairs(top, edges / clock.unit, baseline=below, fill=True, color=colour)
            bars.set_linewidth(0)
            more = " and up" if priority[own].max() > level else ""
            entries.append((bars, f"priority {level}{more}"))
            below = top
        clock.set_up(axes)
        style.count_axis(axes, f"Pods in each {duration(width)}")
        axes.set_title("Pods preempted")
        legend(axes, entries[::-1])
    return figure


def _scarcest(facts: Facts, summary: Summary) -> str:
    """The resource that pods waited for longest, or else the busiest."""
    offered = [name for name in facts.names.resources if facts.offered(name).any()]
    short = {"Too many pods" if name == PODS else f"Insufficient {name}": name for name in offered}
    everyone = np.ones(len(facts.pods.shape), np.bool_)
    causes = waits.seconds_by_cause(facts, waits.spells(facts), everyone)
    return next((short[cause] for cause in causes if cause in short), findings.busiest(summary))


def _name_bands(axes: Axes, bands: list[tuple[str, int]], ruled: bool) -> None:
    names, heights = zip(*bands, strict=True)
    ends = np.cumsum(heights)
    axes.set_yticks(ends - np.array(heights) / 2, names)
    for end in ends[:-1] if ruled else ():
        axes.axhline(end, color="white", linewidth=0.8)


def _worst_first(row: Summary) -> tuple[float, bool, float]:
    return -(row["seconds_above_max_skew"] or 0), row["max_skew"] is None, -row["max"]


def _width(time: Ints, wanted: float) -> float:
    return wanted if len(time) < 100 else 1.0


def _among(shown: int, total: int) -> str:
    return f": {shown} of {total:,} workloads" if shown < total else ""


def _require(name: str, known: Iterable[str], what: str) -> None:
    if name not in known:
        raise InputError(f"the run has no {what} named {name}{suggestion(name, known)}")
