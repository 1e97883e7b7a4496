"""Plots of devices and of queues' shares."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sim.engine.ledger import CLASS, QUEUE_SHARE
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.metrics.facts import Facts
from sim.results.metrics.gauges import Readings
from sim.results.metrics.steps import ratio
from sim.results.report import findings, style
from sim.results.report.findings import Summary
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.results.report.text import unit_name

_MOST_QUEUES = 4


def devices(facts: Facts) -> Plot:
    gauges, clock = Readings(facts), TimeAxis(facts.about.window, facts.about.end)
    if not (classes := gauges.of(CLASS)):
        return notice("There are no DRA devices")
    shares = ratio(gauges.used, gauges.capacity)
    means = np.nan_to_num(gauges.share(gauges.used, facts.about.window))
    classes.sort(key=lambda each: -means[each[0]])
    with canvas() as (figure, (axes,)):
        entries = []
        for (series, name, _), colour, width in zip(classes, PALETTE, style.WIDTHS, strict=False):
            rows = gauges.series == series
            line = clock.trace(axes, gauges.time[rows], shares[rows], colour, linewidth=width)
            entries.append((line, name))
        clock.set_up(axes)
        style.share_axis(axes, "Allocated of all", zoom=True)
        some = f": the {len(entries)} fullest of {len(classes):,}" * (len(classes) > len(entries))
        axes.set_title(f"Devices, by class{some}")
        legend(axes, entries)
    return figure


def queues(facts: Facts, summary: Summary, resource: str | None = None) -> Plot:
    gauges, clock = Readings(facts), TimeAxis(facts.about.window, facts.about.end)
    if not (everything := gauges.of(QUEUE_SHARE)):
        return notice("There are no Volcano queues")
    resource = resource or findings.contested(summary)
    shown = [(series, name) for series, name, each in everything if each == resource]
    if not shown:
        close = suggestion(resource, {each for _, _, each in everything})
        raise InputError(f"no queue asked for {resource}{close}")
    shown.sort(key=lambda each: -summary["queues"][each[1]][resource]["allocated"])
    shown = shown[:_MOST_QUEUES]
    with canvas(1.2 + 1.3 * len(shown), len(shown)) as (figure, panels):
        for axes, (series, name) in zip(panels, shown, strict=True):
            draw_use(axes, clock, gauges, series, resource)
            axes.set_title(f"Queue {label(name)}: {label(resource)}")
        own = Line2D([], [], color=PALETTE[0])
        legend(panels[0], [(own, "allocated"), (Line2D([], [], color=GREY, lw=3), "deserved")])
    return figure


def draw_use(axes: Axes, clock: TimeAxis, gauges: Readings, series: int, resource: str) -> None:
    """One gauge against its capacity."""
    rows = gauges.series == series
    time = gauges.time[rows]
    clock.trace(axes, time, gauges.capacity[rows], GREY, linewidth=3)
    clock.trace(axes, time, gauges.used[rows], PALETTE[0])
    clock.set_up(axes)
    style.count_axis(axes, unit_name(resource) or label(resource))
