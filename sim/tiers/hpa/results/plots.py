"""A plot of the replicas that HPAs keep, and of those that their metrics ask for."""

from __future__ import annotations

import numpy as np

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.blocks import Summary
from sim.results.facts import Facts
from sim.results.report import style
from sim.tiers.hpa.results.records import Scalings

_MOST_WORKLOADS = 4
_WIDTHS = (5.0, 1.9, 1.3)  # The cap stays visible under the replicas that are held at it.
_LINES = (
    ("cap", "maxReplicas", style.GREY),
    ("wanted", "asked for by the metrics", style.PALETTE[1]),
    ("replicas", "replicas", style.PALETTE[0]),
)


def replicas(facts: Facts, summary: Summary, workload: str | None = None) -> style.Plot:
    """Plot one workload, or those that were longest at their cap and else moved most."""
    histories, rows = facts.table(Scalings).by_workload(), summary["hpas"]["by_workload"]
    if not histories:
        return style.notice("There are no HPAs")
    if workload is None:
        by_range = sorted(rows, key=lambda name: rows[name]["least"] - rows[name]["peak"])
        capped = [name for name in rows if rows[name]["shortfall"]]
        shown = list(dict.fromkeys(capped + by_range))[:_MOST_WORKLOADS]
    else:
        shown = [name for name in histories if f"/{name}".endswith(f"/{workload}")]
        if not shown:
            raise InputError(f"no HPA scales {workload}{suggestion(workload, histories)}")
        shown = shown[:_MOST_WORKLOADS]
    clock = style.TimeAxis(facts.about)
    with style.canvas(1.2 + 1.3 * len(shown), len(shown)) as (figure, panels):
        for axes, name in zip(panels, shown, strict=True):
            history, entries = histories[name], []
            times = np.array([row.time for row in history])
            for (field, text, colour), width in zip(_LINES, _WIDTHS, strict=True):
                values = np.array([getattr(row, field) for row in history])
                entries.append((clock.trace(axes, times, values, colour, lw=width), text))
            axes.set_title(style.label(name))
            clock.set_up(axes)
            style.count_axis(axes, "Pods")
        style.legend(panels[0], entries[::-1])
    return figure
