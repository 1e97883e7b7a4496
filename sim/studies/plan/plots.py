"""The plot of waiting and of each requirement against cost."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from sim.results.blocks import Summary
from sim.results.metrics.paths import unit_of
from sim.results.metrics.requirements import Requirement
from sim.results.report.style import FAILED, GREY, INK, PALETTE, Plot, canvas, label, legend, notice
from sim.results.report.text import duration, in_unit, money
from sim.results.units import Unit
from sim.studies.plan.points import label_of
from sim.util.arrays import Floats

_MOST_PANELS = 3
_MARKS: dict[str, dict[str, Any]] = {
    "misses": {"marker": "X", "color": FAILED, "markersize": 8},
    "the plan": {"marker": "*", "color": PALETTE[2], "markersize": 16},
    "meets": {"marker": "o", "color": PALETTE[0], "markersize": 7},
}
_MARKS |= {"nearest": _MARKS["the plan"], "meets the rest": _MARKS["meets"]}
_OTHERS: dict[str, Any] = {"marker": ".", "color": GREY, "linestyle": "none"}
_BOUND: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1}
_ROUND_STEPS = (10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 6 * 3600, 12 * 3600, 86400)
_ROUND_TIMES = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 864000, 8640000)


class _Panel(NamedTuple):
    """One metric's values, with an entry for each size."""

    path: str
    bound: float | None
    worst: list[float | None]
    of_all_runs: list[list[float | None]]


def curve(summary: Summary) -> Plot:
    """Draw a panel for each requirement, and mark the sizes that meet and miss."""
    points = summary["curve"]
    required = [Requirement.parse(row["requirement"]) for row in summary["requirements"]]
    panels = []
    for i, requirement in enumerate(required):
        rows = [point["requirements"][i] for point in points]
        worst, of_all_runs = [row["value"] for row in rows], [row["values"] for row in rows]
        panels.append(_Panel(requirement.path, requirement.bound, worst, of_all_runs))
    if not any(requirement.path.startswith(("latency", "jobs")) for requirement in required):
        panels.insert(0, _Panel("latency.p99", None, [p["latency"]["p99"] for p in points], []))
    if any(point["blocked"] for point in points):
        panels.append(_Panel("pods.never_placed", None, [p["never_placed"] for p in points], []))
    panels = [panel for panel in panels if any(value is not None for value in panel.worst)]
    if not panels:
        return notice("No pod waited at any of these sizes")
    panels = panels[:_MOST_PANELS]
    verdicts = [label_of(point, summary) for point in points]
    priced = len({point["cost_per_hour"] for point in points}) == len(points) > 1
    x = np.array([point["cost_per_hour" if priced else "nodes"] for point in points], float)
    with canvas(1.4 + 2 * len(panels), len(panels)) as (figure, all_axes):
        for axes, panel in zip(all_axes, panels, strict=True):
            _draw(axes, x, verdicts, panel)
            _value_axis(axes, panel.path, unit_of(panel.path))
        runs = "The plan's worst case at" if summary["curve_case"] else "The worst run of"
        all_axes[0].set_title(f"{runs} each size, against {'cost' if priced else 'nodes'}")
        entries = [(Line2D([], [], ls="none", **_MARKS[v]), v) for v in _MARKS if v in verdicts]
        if required:
            entries += [
                (Line2D([], [], **_OTHERS), "other runs"),
                (Line2D([], [], **_BOUND), "bound"),
            ]
        legend(all_axes[0], entries)
        _cost_axis(all_axes[-1], x, points, priced, label(summary["currency"]))
    return figure


def _draw(axes: Axes, x: Floats, verdicts: list[str], panel: _Panel) -> None:
    worst = np.array(panel.worst, float)
    for at, values in zip(x, panel.of_all_runs, strict=False):
        axes.plot([at] * len(values), np.array(values, float), **_OTHERS)
    axes.plot(x, worst, color=GREY)
    for at, value, verdict in zip(x, worst, verdicts, strict=True):
        axes.plot(at, value, clip_on=False, **_MARKS[verdict])
    if panel.bound is not None:
        axes.axhline(panel.bound, **_BOUND)


def _value_axis(axes: Axes, path: str, unit: Unit) -> None:
    axes.set_ylabel(label(path), fontsize=10 if len(path) < 24 else 7.5)
    low, high = axes.dataLim.intervaly
    if unit == "seconds" and high > 30 * low > 0:  # Waits fall by orders of magnitude.
        axes.set_yscale("log")
        axes.set_yticks([t for t in _ROUND_TIMES if low / 2 <= t <= high * 2])
        axes.minorticks_off()
    else:
        axes.set_ylim(-0.04 * (high or 1), 1.1 * (high or 1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=unit == "number" and high >= 1))
        if unit == "seconds" and 30 < high <= 6 * _ROUND_STEPS[-1]:
            step = next(each for each in _ROUND_STEPS if 6 * each >= high)
            axes.yaxis.set_major_locator(MultipleLocator(step))
    words = duration if unit == "seconds" else lambda value: in_unit(value, unit)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: words(max(0, value))))


def _cost_axis(axes: Axes, x: Floats, points: list[Summary], priced: bool, currency: str) -> None:
    sizes = [" + ".join(f"{size:,}" for size in point["sizes"].values()) for point in points]
    pools = label(" + ".join(points[0]["sizes"]))
    if priced:
        sizes = [f"{money(cost)}\n{text}" for cost, text in zip(x, sizes, strict=True)]
    axes.set_xticks(x, sizes)
    axes.set_xlabel(
        f"Cost of the cluster in {currency} an hour, and nodes in the pool {pools}"
        if priced
        else f"Nodes in the pool {pools}"
    )
