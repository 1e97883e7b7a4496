"""A plot of the nodes and of their cost over time."""

from __future__ import annotations

import numpy as np

from sim.objects.errors import InputError
from sim.results.facts import Facts
from sim.results.report import style
from sim.results.report.style import INK, PALETTE, Plot, TimeAxis, canvas, legend, notice
from sim.tiers.nodes.results.metrics import GROUPINGS, groups, over_time


def provisioned(facts: Facts, by: str = "pool") -> Plot:
    """Plot the nodes of all groups together and of the largest ones, and below that their cost."""
    if by not in GROUPINGS:
        raise InputError(f"by: expected pool, type or capacity_type, not {by!r}")
    if not len(facts.versions.node):
        return notice("There are no nodes")
    names, of_version = groups(facts, by)
    steps, nodes, cost = over_time(facts, of_version, len(names))
    largest = np.argsort(-steps.mean(nodes, facts.about.window), kind="stable")
    lines = []
    if len(names) > 1:
        whole, *sums = over_time(facts, np.zeros_like(of_version), 1)
        lines.append(("all", INK, whole.time, sums))
    for group, colour in zip(largest, PALETTE, strict=False):
        rows = steps.series == group
        lines.append(
            (names[group] or "unknown", colour, steps.time[rows], [nodes[rows], cost[rows]])
        )
    clock, priced = TimeAxis(facts.about), not np.isnan(cost).all()
    with canvas(3.3 + 1.7 * priced, 1 + priced) as (figure, panels):
        for number, axes in enumerate(panels):
            entries = [
                (clock.trace(axes, time, values[number], colour), name)
                for name, colour, time, values in lines
            ]
            clock.set_up(axes)
            if number:
                axes.set(ylabel="Cost per hour", ylim=(0, None))
                axes.set_title("Their cost")
                continue
            style.count_axis(axes, "Nodes")
            more = f": the {len(PALETTE)} largest of {len(names):,}" * (len(names) > len(PALETTE))
            axes.set_title(f"Nodes, by {by.replace('_', ' ')}{more}")
            legend(axes, entries)
    return figure
