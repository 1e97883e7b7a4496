"""Draws a gauge against its capacity, for the plots of several tiers."""

from __future__ import annotations

from matplotlib.axes import Axes

from sim.results.metrics.gauges import GaugeSteps
from sim.results.report import style
from sim.results.report.style import GREY, PALETTE, TimeAxis, label
from sim.results.report.text import unit_name


def draw_use(axes: Axes, clock: TimeAxis, gauges: GaugeSteps, series: int, resource: str) -> None:
    """Draw the use and the capacity of one series of gauges over time."""
    rows = gauges.series == series
    time = gauges.time[rows]
    clock.trace(axes, time, gauges.capacity[rows], GREY, linewidth=3)
    clock.trace(axes, time, gauges.used[rows], PALETTE[0])
    clock.set_up(axes)
    style.count_axis(axes, unit_name(resource) or label(resource))
