"""Plots of a replay beside the real cluster."""

from __future__ import annotations

import numpy as np

from sim.engine.observed import Observed
from sim.results.facts import Facts
from sim.results.report import style
from sim.results.report.style import GREY, PALETTE, Plot, TimeAxis, canvas, label, legend, notice
from sim.results.report.text import unit_name
from sim.tiers.history.results.metrics import Pair, counts, uses


def history(facts: Facts) -> Plot:
    """Plot the nodes and the pending pods, as they really were and in the run."""
    if not facts.table(Observed).length:
        return notice("The run replays no recording")
    pairs = counts(facts)
    panels = [("Nodes", "Nodes", pairs["nodes"]), ("Pending pods", "Pods", pairs["pending"])]
    return _draw(facts, panels, ("as recorded", "in this run"))


def usage(facts: Facts) -> Plot:
    """Plot what was really used of CPU and memory, beside what the run's pods request."""
    panels = [
        (f"Used and requested: {label(name)}", unit_name(name), pair)
        for name, pair in uses(facts).items()
    ]
    if not panels:
        return notice("No recording has the real use")
    return _draw(facts, panels, ("really used", "requested in this run"))


def _draw(facts: Facts, panels: list[tuple[str, str, Pair]], names: tuple[str, str]) -> Plot:
    clock, length = TimeAxis(facts.about), facts.table(Observed).length
    with canvas(0.6 + 2.1 * len(panels), len(panels)) as (figure, all_axes):
        for axes, (title, unit, (real, run)) in zip(all_axes, panels, strict=True):
            # Nothing is known of the real cluster after the recording.
            time, values = np.append(real.time, length), np.append(real.values, np.nan)
            shown = time < clock.stop
            lines = (
                clock.trace(axes, time[shown], values[shown], GREY, linewidth=2.6),
                clock.trace(axes, *run, PALETTE[0], linewidth=1.1),
            )
            clock.set_up(axes)
            style.count_axis(axes, unit)
            axes.set_title(title)
            if axes is all_axes[0]:
                legend(axes, list(zip(lines, names, strict=True)))
    return figure
