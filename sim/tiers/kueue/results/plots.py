"""A plot of what Kueue's queues use."""

from __future__ import annotations

from matplotlib.lines import Line2D

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.blocks import Summary
from sim.results.facts import Facts
from sim.results.metrics.gauges import GaugeSteps
from sim.results.report.gauge_plots import draw_use
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.tiers.kueue.results import findings
from sim.tiers.kueue.results.records import QUOTA

_MOST_PANELS = 8


def use(facts: Facts, summary: Summary, resource: str | None = None) -> Plot:
    """Plot use against nominal quota over time, with a panel for each of the busiest quotas."""
    gauges, clock = GaugeSteps(facts), TimeAxis(facts.about)
    if not (everything := gauges.of(QUOTA)):
        return notice("There are no ClusterQueues")
    resource = resource or findings.busiest_resource(summary)
    quotas = [(series, key) for series, key, name in everything if name == resource]
    if not quotas:
        close = suggestion(resource, {name for _, _, name in everything})
        raise InputError(f"no ClusterQueue has quota for {resource}{close}")
    means = gauges.mean(gauges.used, facts.about.window)
    busiest = sorted(quotas, key=lambda quota: -means[quota[0]])[:_MOST_PANELS]
    shown = [quota for quota in quotas if quota in busiest]
    with canvas(1.2 + 1.3 * len(shown), len(shown)) as (figure, panels):
        for axes, (series, key) in zip(panels, shown, strict=True):
            queue, flavor = key.rsplit("/", 1)
            draw_use(axes, clock, gauges, series, resource)
            title = f"ClusterQueue {label(queue)}, flavor {label(flavor)}: {label(resource)}"
            if axes is panels[0] and len(shown) < len(quotas):
                title += f" (the {len(shown)} busiest of {len(quotas):,})"
            axes.set_title(title)
        used, nominal = Line2D([], [], color=PALETTE[0]), Line2D([], [], color=GREY, lw=3)
        legend(panels[0], [(used, "used"), (nominal, "nominal quota")])
    return figure
