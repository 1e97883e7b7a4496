"""A plot of the free domains over time, and of how far jobs were spread."""

from __future__ import annotations

import numpy as np

from sim.results.facts import Facts
from sim.results.metrics.steps import changes
from sim.results.report import style
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.tiers.topology.results import metrics

_MOST_LEVELS, _MOST_BARS = 3, 16


def topology(facts: Facts) -> Plot:
    """Plot the free domains of the narrowest levels, and below them the spread over the first."""
    if not (levels := list(metrics.levels(facts))[:_MOST_LEVELS]):
        return notice("The nodes have no topology")
    spread, clock = metrics.spreads(facts), TimeAxis(facts.about.window, facts.about.end)
    counts = spread[levels[0][0]][spread[metrics.NODE] > 1]
    count = len(levels) + bool(len(counts))
    with canvas(1.3 + 1.9 * count, count, share_time=False) as (figure, panels):
        for axes, (level, of_node) in zip(panels, levels, strict=False):
            steps, free, present = metrics.free_domains(facts, of_node)
            lines = []
            for name, values, colour in (("all", present, GREY), ("free", free, PALETTE[0])):
                rows = changes(values)
                lines.append((clock.trace(axes, steps.time[rows], values[rows], colour), name))
            clock.set_up(axes)
            style.count_axis(axes, "Domains")
            axes.set_title(f"Wholly free, by {label(level)}")
            legend(axes, lines)
        if len(counts):
            axes, jobs = panels[-1], np.bincount(np.minimum(counts, _MOST_BARS))[1:]
            names = [f"{n}{'+' * (n == _MOST_BARS)}" for n in range(1, len(jobs) + 1)]
            axes.bar(names, jobs, color=PALETTE[0], width=0.7)
            axes.set_xlim(-0.6, max(len(jobs), 4) - 0.4)
            axes.set_xlabel(f"Domains at the level {label(levels[0][0])}")
            style.count_axis(axes, "Jobs")
            axes.set_title("How far the jobs of several nodes were spread")
    return figure
