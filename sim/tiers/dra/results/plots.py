"""A plot of how many devices are allocated."""

from __future__ import annotations

import numpy as np

from sim.results.facts import Facts
from sim.results.metrics.gauges import GaugeSteps
from sim.results.metrics.steps import ratio
from sim.results.report import style
from sim.results.report.style import PALETTE, Plot, TimeAxis, canvas, legend, notice
from sim.tiers.dra.results.records import CLASS


def devices(facts: Facts) -> Plot:
    """Plot the allocated share of the fullest device classes over time."""
    gauges, clock = GaugeSteps(facts), TimeAxis(facts.about)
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
        title = "Devices, by class"
        if len(classes) > len(entries):
            title += f": the {len(entries)} fullest of {len(classes):,}"
        axes.set_title(title)
        legend(axes, entries)
    return figure
