"""Plots of what ran, and where."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from sim.engine.ledger import NONE
from sim.metrics.availability import availability as available_shares
from sim.metrics.facts import Facts
from sim.metrics.steps import Numbers, binned, changes, ratio
from sim.metrics.utilization import Usage
from sim.objects.decoding import suggestion
from sim.objects.duration import NEVER, SECOND
from sim.objects.errors import InputError
from sim.objects.node_columns import Ints
from sim.report import findings, style
from sim.report.findings import Summary
from sim.report.style import PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.report.text import count, duration, topology

_MOST_WORKLOADS, _MOST_KEYS = 4, 3
_HEAT_ROWS, _HEAT_COLUMNS, _NAMED_NODES = 300, 300, 24
# Series often coincide, and a thinner line on a thicker one leaves both in sight.
_WIDTHS = (2.6, 1.9, 1.3, 0.9)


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
    name = resource or findings.busiest(summary)
    _require(name, facts.names.resources, "resource")
    versions, stints, names = facts.versions, facts.stints, facts.names
    offered = facts.offered(name)
    latest = {int(versions.node[row]): row for row in np.flatnonzero(offered)}
    if not latest:
        return notice(f"No node has any {label(name)}")
    places = sorted(
        (names.pools[versions.pool[row]], names.zones[versions.zone[row]], node)
        for node, row in latest.items()
    )
    height = min(len(places), _HEAT_ROWS)
    row_of = np.full(len(names.nodes), height)  # one row more, for nodes that are not shown
    row_of[[node for _, _, node in places]] = np.arange(len(places)) * height // len(places)
    of_version = row_of[versions.node]

    clock = TimeAxis(facts.about.window, facts.about.end)
    edges = clock.edges(_HEAT_COLUMNS)
    asked = facts.asked(name)[stints.shape]
    used = binned(of_version[stints.version], stints.start, stints.end, asked, height + 1, edges)
    there = binned(of_version, versions.start, versions.end, offered, height + 1, edges)
    down = offered * versions.failed
    failed = binned(of_version, versions.start, versions.end, down, height + 1, edges)
    there[there < 1e-3] = 0  # rounding leaves a trace of a node that has gone
    cells: dict[str, Any] = {
        "aspect": "auto",
        "interpolation": "nearest",
        "extent": (0, clock.stop / clock.unit, len(places), 0),
    }
    with canvas(min(4.6, 1.6 + 0.2 * len(places))) as (figure, (axes,)):
        image = axes.imshow(ratio(used, there)[:height], cmap=style.HEAT, vmin=0, vmax=1, **cells)
        axes.grid(False)
        clock.set_up(axes, shade=False)
        _name_rows(axes, places, names.nodes)
        averaged = f", about {len(places) / height:.2g} to a row" if len(places) > height else ""
        axes.set_title(f"{label(name)} on {count(len(places), 'node')}{averaged}")
        if down.any():
            # Pods on a failed node hold their requests, so an outage would look like work.
            cover = np.tile(to_rgba(style.FAILED), (height, _HEAT_COLUMNS, 1))
            cover[..., 3] = np.nan_to_num(ratio(failed, there)[:height]).clip(0, 1)
            axes.imshow(cover, **cells)
            legend(axes, [(Patch(color=style.FAILED), "failed")])
        figure.colorbar(image, label="Requested", format=PercentFormatter(1), pad=0.015)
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
            shown, entries = shown[:_MOST_WORKLOADS], []
            for name, width in zip(shown, _WIDTHS, strict=False):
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
            style.count_axis(axes, "Skew (pods)")
            axes.set_title(f"Skew by {label(topology(key))}{_among(len(shown), len(by_key[key]))}")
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
        for name, colour, width in zip(shown, PALETTE, _WIDTHS, strict=False):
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
    edges = clock.edges(60)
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
        style.count_axis(axes, f"Pods in each {duration(edges[1] / SECOND)}")
        axes.set_title("Pods preempted")
        legend(axes, entries[::-1])
    return figure


def _name_rows(axes: Axes, places: list[tuple[str, str, int]], names: list[str]) -> None:
    """Name each node if there are few, and else each pool and zone that has room for a name."""
    if len(places) <= _NAMED_NODES:
        axes.set_yticks(np.arange(len(places)) + 0.5, [label(names[n]) for _, _, n in places])
        return
    groups = [f"{pool}, {zone}" if zone else pool for pool, zone, _ in places]
    if len(set(groups)) > _NAMED_NODES:
        groups = [pool for pool, _, _ in places]
    first = np.flatnonzero(changes(np.array(groups)))
    sizes = np.diff(first, append=len(places))
    ticks: dict[float, str] = {}
    for i in np.argsort(-sizes)[:_NAMED_NODES]:
        middle = first[i] + sizes[i] / 2
        if all(abs(middle - other) >= len(places) / _NAMED_NODES for other in ticks):
            ticks[middle] = f"{label(groups[first[i]])} ({sizes[i]:,})"
        if first[i]:
            axes.axhline(first[i], color="white", linewidth=0.8)
    axes.set_yticks(list(ticks), list(ticks.values()))


def _worst_first(row: Summary) -> tuple[float, bool, float]:
    return -(row["seconds_above_max_skew"] or 0), row["max_skew"] is None, -row["max"]


def _width(time: Ints, wanted: float) -> float:
    return wanted if len(time) < 100 else 1.0


def _among(shown: int, total: int) -> str:
    return f": {shown} of {total:,} workloads" if shown < total else ""


def _require(name: str, known: Iterable[str], what: str) -> None:
    if name not in known:
        raise InputError(f"the run has no {what} named {name}{suggestion(name, known)}")
