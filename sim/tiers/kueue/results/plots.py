"""A plot of what Kueue's queues use."""

from __future__ import annotations

from typing import Any

from matplotlib.lines import Line2D

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.blocks import Summary
from sim.results.metrics.facts import Facts
from sim.results.metrics.gauges import Readings
from sim.results.report.gauge_plots import draw_use
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.tiers.kueue.results import findings
from sim.tiers.kueue.results.records import QUOTA

_MOST_PANELS = 6


def use(facts: Facts, summary: Summary, resource: str | None = None) -> Plot:
    gauges, clock = Readings(facts), TimeAxis(facts.about.window, facts.about.end)
    if not (everything := gauges.of(QUOTA)):
        return notice("There are no ClusterQueues")
    resource = resource or findings.contested(summary)
    found: list[Any] = [
        (series, *key.rsplit("/", 1)) for series, key, each in everything if each == resource
    ]
    if not found:
        close = suggestion(resource, {each for _, _, each in everything})
        raise InputError(f"no ClusterQueue has quota for {resource}{close}")
    means = gauges.mean(gauges.used, facts.about.window)
    busiest = sorted(found, key=lambda each: -means[each[0]])[:_MOST_PANELS]
    shown = [each for each in found if each in busiest]
    with canvas(1.2 + 1.3 * len(shown), len(shown)) as (figure, panels):
        for axes, (series, queue, flavor) in zip(panels, shown, strict=True):
            draw_use(axes, clock, gauges, series, resource)
            title = f"ClusterQueue {label(queue)}, flavor {label(flavor)}: {label(resource)}"
            some = axes is panels[0] and len(shown) < len(found)
            axes.set_title(title + f" (the {len(shown)} busiest of {len(found):,})" * some)
        used, nominal = Line2D([], [], color=PALETTE[0]), Line2D([], [], color=GREY, lw=3)
        legend(panels[0], [(used, "used"), (nominal, "nominal quota")])
    return figure
