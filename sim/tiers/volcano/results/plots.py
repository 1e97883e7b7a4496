"""A plot of what Volcano's queues have and deserve."""

from __future__ import annotations

from matplotlib.lines import Line2D

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.blocks import Summary
from sim.results.facts import Facts
from sim.results.metrics.gauges import GaugeSteps
from sim.results.report.gauge_plots import draw_use
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.tiers.volcano.results import findings
from sim.tiers.volcano.results.records import QUEUE_SHARE

_MOST_QUEUES = 8


def queues(facts: Facts, summary: Summary, resource: str | None = None) -> Plot:
    """Plot what the largest queues have and deserve of a resource, by default the scarcest."""
    gauges, clock = GaugeSteps(facts), TimeAxis(facts.about)
    if not (everything := gauges.of(QUEUE_SHARE)):
        return notice("There are no Volcano queues")
    resource = resource or findings.scarcest_resource(summary)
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
        allocated = Line2D([], [], color=PALETTE[0])
        legend(
            panels[0], [(allocated, "allocated"), (Line2D([], [], color=GREY, lw=3), "deserved")]
        )
    return figure
