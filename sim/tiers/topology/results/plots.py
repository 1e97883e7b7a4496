"""A plot of the free domains over time, and of how far jobs were spread."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from sim.results.facts import Facts
from sim.results.metrics.steps import changes
from sim.results.report import style
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, label, notice, tiles
from sim.tiers.topology.results import metrics
from sim.util.arrays import Ints

_MOST_LEVELS, _MOST_BARS = 3, 12


def topology(facts: Facts) -> Plot:
    """Plot a row for each of the narrowest levels: its free domains, and the spread over them."""
    if not (levels := list(metrics.levels(facts))[:_MOST_LEVELS]):
        return notice("The nodes have no topology")
    spread, clock = metrics.spreads(facts), TimeAxis(facts.about)
    several = spread[metrics.NODE] > 1
    with tiles(len(levels) * (1 + bool(several.any())), 2.5) as (figure, panels):
        next_panel = iter(panels).__next__
        for level, of_node in levels:
            axes, (steps, free, present) = next_panel(), metrics.free_domains(facts, of_node)
            for values, colour, width in ((present, GREY, 3), (free, PALETTE[0], 1.5)):
                rows = changes(values)
                clock.trace(axes, steps.time[rows], values[rows], colour, linewidth=width)
            clock.set_up(axes)
            style.count_axis(axes, "Domains")
            axes.set_title(f"{label(level)}: wholly free, against all")
            if several.any():
                _draw_spread(next_panel(), level, spread[level][several])
    return figure


def _draw_spread(axes: Axes, level: str, counts: Ints) -> None:
    jobs = np.bincount(np.minimum(counts, _MOST_BARS), minlength=5)[1:]
    names = [f"{n}{'+' * (n == _MOST_BARS)}" for n in range(1, len(jobs) + 1)]
    axes.bar(names, jobs, color=PALETTE[0], width=0.7)
    axes.set_xlabel("Domains that the job worked in")
    style.count_axis(axes, "Jobs")
    axes.set_title(f"{label(level)}: spread of jobs of several nodes")
