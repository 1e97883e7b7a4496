"""The plots of a comparison, which have a panel for each metric."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sim.objects.values.duration import SECOND
from sim.results.blocks import Summary
from sim.results.report.style import GREY, INK, PALETTE, Plot, label, tiles, time_unit
from sim.studies.compare.changes import change_in
from sim.studies.compare.groups import shown_groups
from sim.studies.compare.labels import name_of, unit_of
from sim.studies.compare.wording import NOT_COMPARABLE, SLIGHT, is_incomparable
from sim.util.text import printable

_MOST_ROWS = 40
_MOST_SEEDS = 100
_LABEL_WIDTH, _TITLE_WIDTH = 40, 42
_SIGNIFICANT = {"color": PALETTE[0], "marker": "o", "markersize": 6.5, "linewidth": 2}
_NOISE = _SIGNIFICANT | {"color": "#777777", "markerfacecolor": "white"}
_EXACT = _SIGNIFICANT | {"color": INK, "marker": "D", "markersize": 5, "linewidth": 0}
_VERDICTS = {
    "beyond noise": _SIGNIFICANT,
    "none on one side": _SIGNIFICANT | {"marker": "s"},
    "within noise": _NOISE,
    "slight or unsure": _NOISE | {"marker": "s"},
    "same on every seed": _EXACT,
    "one seed: no interval": _NOISE,
    NOT_COMPARABLE: _NOISE | {"marker": "x", "linewidth": 0.6},
}


def differences(summary: Summary, metrics: Sequence[str]) -> Plot:
    """Plot each variant's difference from the baseline, with its interval."""
    rows = list(summary["differences"].items())
    title = f"Difference from {label(summary['baseline'])}"
    shown = [gaps[m] for _, gaps in rows for m in metrics if m in gaps and gaps[m]["seeds"]]
    if any(gap["low"] != gap["high"] for gap in shown):
        title += ", with 95% intervals"
    title, rows = title + _first_of(len(rows)), rows[:_MOST_ROWS]
    labels, verdicts = _wrapped(text for text, _ in rows), set[str]()
    with tiles(len(metrics), _height(labels, 0.24)) as (figure, panels):
        for axes, metric in zip(panels, metrics, strict=True):
            gaps = [by_metric.get(metric, {"mean": None}) for _, by_metric in rows]
            scale = _set_up(axes, summary, metric, labels, _ends(gaps), "percentage points")
            axes.axvline(0, color=INK, linewidth=0.9)
            for row, ((name, _), gap) in enumerate(zip(rows, gaps, strict=True)):
                if gap["mean"] is not None:
                    verdicts.add(verdict := _verdict(summary, name, metric))
                    _draw(axes, row, gap, scale, _VERDICTS[verdict])
            reach = 1.12 * max(map(abs, _ends(gaps)), default=0) * scale or 1
            axes.set_xlim(-reach, reach)
        entries = {verdict: _VERDICTS[verdict] for verdict in sorted(verdicts)}
        _add_title_and_legend(figure, panels, title, entries)
        if not isinstance(figure, Plot):  # The user's figure gets no title that would say this.
            for axes in panels:
                unit: str = axes.get_xlabel() and f" ({axes.get_xlabel()})"
                axes.xaxis.label.set_text(f"difference from {label(summary['baseline'])}{unit}")
    return figure


def _verdict(summary: Summary, name: str, metric: str) -> str:
    gap, change = summary["differences"][name][metric], change_in(summary, name, metric)
    if is_incomparable(summary, name, metric):
        return NOT_COMPARABLE
    if gap["seeds"] == 1:
        return "one seed: no interval"
    if gap["exact"]:
        return "same on every seed"
    if change == "differs":
        return "beyond noise" if gap["beyond_noise"] else "none on one side"
    return "slight or unsure" if gap["beyond_noise"] else "within noise"


def seeds(summary: Summary, metrics: Sequence[str]) -> Plot:
    """Plot each run's value, joined by seed, and each variant's mean with its interval."""
    names, count = list(summary["variants"])[:_MOST_ROWS], summary["seeds"]
    runs = summary["runs"][: len(names) * count]
    labels = _wrapped(names)
    faint = {"color": INK, "marker": ".", "linewidth": 0.5, "alpha": 0.6 if count < 20 else 0.2}
    with tiles(len(metrics), _height(labels, 0.34)) as (figure, panels):
        for axes, metric in zip(panels, metrics, strict=True):
            means = [summary["variants"][name][metric] for name in names]
            scale = _set_up(axes, summary, metric, labels, _ends(means), "%")
            values = np.array([run["values"].get(metric) for run in runs], float)
            values = values.reshape(len(names), count)[:, :_MOST_SEEDS]
            for row, mean in enumerate(means):
                _draw(axes, row, mean, scale, _SIGNIFICANT)
            axes.plot(values * scale, range(len(names)), **faint)  # type: ignore[arg-type]
            if (ends := _ends(means)) and max(ends) - min(ends) < SLIGHT * abs(ends[0]):
                axes.set_xlim(*sorted((0.95 * ends[0] * scale, 1.05 * ends[0] * scale)))
            if not (values < 0).any() and axes.get_xlim()[0] < 0:  # An interval may reach below.
                axes.set_xlim(left=-0.02 * axes.get_xlim()[1])
        one = f"one seed of the first {_MOST_SEEDS}" if count > _MOST_SEEDS else "one seed"
        mean_entry = "mean" + ", with its 95% interval" * (count > 1)
        title = "Each variant on each seed" + _first_of(len(summary["variants"]))
        _add_title_and_legend(figure, panels, title, {mean_entry: _SIGNIFICANT, one: faint})
    return figure


def by_group(summary: Summary, metrics: Sequence[str]) -> Plot:
    """Plot each variant's mean in each group, with its interval."""
    names, groups = list(summary["variants"])[: len(PALETTE)], shown_groups(summary)
    labels = _wrapped(groups)
    styles = {
        name: _SIGNIFICANT | {"color": colour, "markersize": 5, "linewidth": 1.4}
        for name, colour in zip(names, PALETTE, strict=False)
    }
    with tiles(len(metrics), _height(labels, 0.14 + 0.09 * len(names))) as (figure, panels):
        for axes, metric in zip(panels, metrics, strict=True):
            means = [
                (row + 0.7 * ((i + 0.5) / len(names) - 0.5), name, part["variants"][name][metric])
                for row, part in enumerate(groups.values())
                for i, name in enumerate(names)
            ]
            scale = _set_up(axes, summary, metric, labels, _ends(each[2] for each in means), "%")
            for position, name, mean in means:
                _draw(axes, position, mean, scale, styles[name])
            if all((mean["mean"] or 0) >= 0 for *_, mean in means):
                axes.set_xlim(left=-0.02 * axes.get_xlim()[1])
            axes.grid(False, axis="y")
            for row in range(1, len(groups)):
                axes.axhline(row - 0.5, color=GREY, linewidth=0.4)
        every = (part["variants"][n][m] for part in groups.values() for n in names for m in metrics)
        has_intervals = any(each["low"] != each["high"] for each in every)
        title = f"Means by {summary['by']}" + ", with 95% intervals" * has_intervals
        if len(names) < len(summary["variants"]):
            title += f" (the first {len(names)} variants)"
        _add_title_and_legend(figure, panels, title, {label(name): styles[name] for name in names})
    return figure


def _first_of(rows: int) -> str:
    return f" (the first {_MOST_ROWS} of {rows:,})" if rows > _MOST_ROWS else ""


def _wrapped(names: Iterable[str]) -> list[str]:
    return [textwrap.fill(printable(name, 3 * _LABEL_WIDTH), _LABEL_WIDTH) for name in names]


def _height(labels: Sequence[str], row: float) -> float:
    return 0.95 + (row + 0.17 * max(text.count("\n") for text in labels)) * len(labels)


def _ends(estimates: Iterable[Summary]) -> list[float]:
    ends = (each.get(key) for each in estimates for key in ("mean", "low", "high"))
    return [end for end in ends if end is not None]


def _set_up(
    axes: Axes, summary: Summary, metric: str, rows: list[str], values: list[float], share: str
) -> float:
    """Label a panel, and return the factor from the metric's unit to that of the axis."""
    title = printable(name_of(metric), 2 * _TITLE_WIDTH)
    axes.set_title(textwrap.fill(title, _TITLE_WIDTH, break_long_words=False), fontsize=10)
    spec = axes.get_subplotspec()
    texts = [row if spec is None or spec.is_first_col() else "" for row in rows]
    axes.set_yticks(range(len(rows)), texts)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    size, time = time_unit((max(map(abs, values), default=0) or 3) * SECOND)
    scale, name = {
        "seconds": (SECOND / size, time),
        "share": (100, share),
        "number": (1, label(unit_of(summary, metric))),
    }[summary["units"][metric]]
    axes.set_xlabel(name, fontsize=9)
    return scale


def _draw(axes: Axes, row: float, estimate: Summary, scale: float, style: Summary) -> None:
    if estimate["mean"] is None:
        return
    if estimate["low"] is not None:
        axes.plot(
            [estimate["low"] * scale, estimate["high"] * scale],
            [row, row],
            **{**style, "marker": "|"},
        )
    axes.plot(estimate["mean"] * scale, row, **style)


def _add_title_and_legend(figure: Plot, panels: list[Axes], title: str, entries: Summary) -> None:
    handles = [Line2D([], [], **style) for style in entries.values()]
    if not entries:
        return
    if not isinstance(figure, Plot):  # The figure is the user's, and may hold other plots.
        for axes in panels:  # The legend gets a row of its own, and the panels stay level.
            bottom, top = axes.get_ylim()
            axes.set_ylim(bottom + 0.3 * (bottom - top), top)
        panels[0].legend(
            handles, list(entries), loc="lower center", ncols=2, fontsize="x-small", framealpha=1
        )
        return
    figure.suptitle(title, x=0.01, ha="left", fontsize=12, fontweight="bold")
    figure.legend(handles, list(entries), loc="outside lower center", ncols=min(len(entries), 4))
    figure.set_figheight(figure.get_figheight() + 0.3)
