"""What all plots share: the palette, the figure, time axes and long series."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, MultipleLocator, PercentFormatter, StrMethodFormatter

from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from sim.results.facts import About
from sim.results.metrics.steps import ratio
from sim.results.report.drawing import user_axes
from sim.util.arrays import Floats, Ints, Numbers
from sim.util.text import printable

# These are Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
PALETTE = ("C0", "C1", "C2", "C3", "C4", "C5")  # These stand for those, or for the user's own.
GREY, INK = "#999999", "#222222"
FAILED = _COLOURS[3]
# Series often coincide, and a thinner line on a thicker one leaves both in sight.
WIDTHS = (2.6, 1.9, 1.3, 0.9)
HEAT = "cividis"
POINTS = 600  # A series with more points than this is drawn as means within a band.
LABEL_LENGTH = 44
_WIDTH = 9
_LETTER_WIDTH = 0.6 / 72  # A letter is about so many inches wide for each point of its size.
_MOST_EVENTS = 24
_EVENT_NAME: dict[str, Any] = {
    "textcoords": "offset points",
    "rotation": 90,
    "fontsize": "x-small",
    "color": "#666666",
}
_ROUND_STEPS = {
    "milliseconds": (),
    "seconds": (1, 2, 5, 10, 15, 30),
    "minutes": (1, 2, 5, 10, 15, 30),
    "hours": (1, 2, 3, 6, 12),
    "days": (1, 2, 7, 14, 28),
}

# Each of these holds unless the user has changed that setting.
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=_COLOURS),
    "font.size": 10,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.4,
    "legend.frameon": False,
    "legend.fontsize": "small",
}
_ALWAYS: dict[Any, Any] = {
    # Names are users' text, in which `$` is a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "schedsim",
}


def _settings() -> dict[Any, Any]:
    """Return the user's settings of matplotlib, with ours wherever those are the defaults."""
    now, default = mpl.rcParams, mpl.rcParamsDefault
    return {k: ours if now[k] == default[k] else now[k] for k, ours in _STYLE.items()} | _ALWAYS


class Plot(Figure):
    """A figure that needs no pyplot, and so no display and no global state."""

    def __init__(self, height: float) -> None:
        is_default = mpl.rcParams["figure.figsize"] == mpl.rcParamsDefault["figure.figsize"]
        width = _WIDTH if is_default else mpl.rcParams["figure.figsize"][0]
        super().__init__(figsize=(width, height), layout="constrained")
        self._settings = {key: mpl.rcParams[key] for key in _STYLE} | _ALWAYS

    def draw(self, renderer: RendererBase) -> None:
        with mpl.rc_context(self._settings):  # Matplotlib makes the tick labels only now.
            super().draw(renderer)

    def render(self, kind: str) -> bytes:
        """Return the figure as the bytes of a `png` or `svg` file."""
        out = io.BytesIO()
        with mpl.rc_context(self._settings), warnings.catch_warnings():
            # In SVG the reader's own fonts draw the text.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self.savefig(out, format=kind, dpi=110, metadata={"Date": None, "Creator": None})
        return out.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


@contextmanager
def canvas(height: float = 3.3, panels: int = 1) -> Iterator[tuple[Plot, list[Axes]]]:
    """Yield a figure and its panels, one above the other. Draw inside the block."""
    with _panels(height, panels, columns=1, sharex=True) as made:
        yield made


@contextmanager
def tiles(count: int, height: float) -> Iterator[tuple[Plot, list[Axes]]]:
    """Yield a figure with a grid of panels, each `height` high and with axes of its own."""
    columns = min(2, count)
    with _panels(height * -(-count // columns) + 0.4, count, columns, sharex=False) as made:
        yield made


@contextmanager
def _panels(
    height: float, count: int, columns: int, sharex: bool
) -> Iterator[tuple[Plot, list[Axes]]]:
    given, shape = user_axes.get(), (-(-count // columns), columns)
    if given and not all(isinstance(each, Axes) for each in given):
        raise InputError("ax: expected matplotlib axes")
    with mpl.rc_context(_ALWAYS if given else _settings()):
        figure = cast(Plot, given[0].figure) if given else Plot(height)
        if given and len(given) >= count:
            yield figure, given[:count]
            return
        if not given:
            grid: Any = figure.add_gridspec(*shape, wspace=0.06, hspace=0 if sharex else 0.06)
        elif len(given) == 1 and (place := given[0].get_subplotspec()):
            grid = place.subgridspec(*shape)
            given[0].remove()
        else:
            raise InputError(f"ax: this plot has {count} panels, so give {count} axes or one")
        panels: list[Axes] = []
        for at in range(count):
            panels.append(figure.add_subplot(grid[at], sharex=panels[0] if sharex and at else None))
            panels[-1].tick_params(labelbottom=not sharex or at == count - 1)
        yield figure, panels


def label(text: object) -> str:
    """Make users' text printable, and short enough for a legend or an axis."""
    return printable(text, LABEL_LENGTH)


def notice(text: str) -> Plot:
    """Return a figure with one line of text, for when there is nothing to plot."""
    with canvas(0.8) as (figure, (axes,)):
        axes.set_axis_off()
        axes.text(0.5, 0.5, text, ha="center", va="center", color=INK)
    return figure


def legend(axes: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Put a legend between the title and the plot. Set the title first.

    A legend at the side would give the time axes of different plots different widths.
    """
    handles, texts = (
        [artist for artist, _ in entries],
        [printable(text, 2 * LABEL_LENGTH) for _, text in entries],
    )
    size = FontProperties(size=mpl.rcParams["legend.fontsize"]).get_size_in_points()
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    letters = int(1.05 * inches / (size * _LETTER_WIDTH))
    columns = max(1, letters // (max(map(len, texts), default=0) + 6))
    if sum(len(text) + 6 for text in texts) <= letters:
        columns = len(texts)
    position: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    # Matplotlib fills column by column, and people read across.
    order = [i for column in range(columns) for i in range(column, len(texts), columns)]
    axes.legend([handles[i] for i in order], [texts[i] for i in order], ncols=columns, **position)
    title = axes.get_title(mpl.rcParams["axes.titlelocation"])
    axes.set_title(title, y=1, pad=size * (1 + 1.5 * -(-len(texts) // columns)))


def share_axis(axes: Axes, title: str, zoom: bool = False) -> None:
    """Run the y axis from 0 to 100%. With `zoom`, stop lower if all values are under 20%."""
    top = axes.get_ylim()[1]
    top = top if zoom and 0 < axes.dataLim.ymax < 0.2 else max(1.04, top)
    axes.set_ylim(-0.02 * top, top)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 1 else None))
    axes.set_ylabel(title)


def count_axis(axes: Axes, title: str) -> None:
    """Run the y axis from 0, with whole numbers for ticks."""
    top = max(1.1, axes.get_ylim()[1])
    axes.set_ylim(-0.02 * top, top)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_ylabel(title)


def time_unit(nanoseconds: float) -> tuple[int, str]:
    """Return the length and name of the largest unit that fits three times in a duration."""
    units = ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes"), (SECOND, "seconds"))
    return next(
        (unit for unit in units if nanoseconds >= 3 * unit[0]), (MILLISECOND, "milliseconds")
    )


class TimeAxis:
    """An x axis from time 0 until just after the end of the run, so that the last state shows."""

    def __init__(self, about: About) -> None:
        self._window, self._end = window, end = about.window, about.end
        self._events = about.events if len(about.events) <= _MOST_EVENTS else ()
        self.stop = int(max(end, window[1]) * 1.02) + 1 if end or window[1] else SECOND
        self.unit, self._name = time_unit(self.stop)

    def edges(self, bins: int = POINTS) -> Floats:
        """Return the edges of equal bins along the axis, in nanoseconds."""
        return np.linspace(0, self.stop, bins + 1)

    def set_up(self, axes: Axes, shade: bool = True) -> None:
        """Set the limits and label of the x axis, and shade what lies outside the window."""
        start, end = self._window
        outside = [(0, start), (end, self._end)] if shade and start < end else []
        shaded = [(left, right) for left, right in outside if right - left > self.stop / POINTS]
        for left, right in shaded:
            axes.axvspan(
                left / self.unit, right / self.unit, color=GREY, alpha=0.15, lw=0, zorder=0
            )
        axes.set_xlim(0, self.stop / self.unit)
        steps = (each for each in _ROUND_STEPS[self._name] if each * 8 >= self.stop / self.unit)
        if step := next(steps, None):
            axes.xaxis.set_major_locator(MultipleLocator(step))
        self._mark_events(axes, named=shade)
        if axes.xaxis.get_major_ticks()[0].label1.get_visible():
            note = "; means leave out the grey part" if shaded else ""
            axes.set_xlabel(f"Time ({self._name}){note}")

    def _mark_events(self, axes: Axes, named: bool) -> None:
        """Draw a line at each event, and name it unless the last name is in the way."""
        named_at = -self.stop
        for time, word in self._events:
            x, place = time / self.unit, axes.get_xaxis_transform()
            axes.add_artist(Line2D([x, x], [0, 1], transform=place, color=GREY, ls=":", lw=1))
            if named and time - named_at > self.stop / 40:
                named_at = time
                axes.annotate(word, (x, 0.03), (2, 0), xycoords=place, **_EVENT_NAME)

    def trace(self, axes: Axes, time: Ints, values: Numbers, colour: str, **line: Any) -> Artist:
        """Draw a step function. Draw a long one as its mean, in a band that keeps every peak."""
        if len(time) <= POINTS:
            edges, means = np.append(time, self.stop), values
        else:
            edges = self.edges()
            least, means, most = _envelope(time, values, edges)
            band: dict[str, Any] = {"color": colour, "alpha": 0.22, "linewidth": 0, "step": "post"}
            axes.fill_between(
                edges / self.unit, _with_last_repeated(least), _with_last_repeated(most), **band
            )
        return axes.step(
            edges / self.unit, _with_last_repeated(means), where="post", color=colour, **line
        )[0]


def _with_last_repeated(values: Numbers) -> Numbers:
    return np.append(values, values[-1:])


def _envelope(time: Ints, values: Numbers, edges: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the least, mean and greatest value of a step function between each two edges."""
    at = np.searchsorted(time, edges[:-1], side="right")
    known = values.astype(np.float64)
    level = np.insert(known, at, np.where(at > 0, known[at - 1], np.nan))
    lengths = np.diff(np.insert(time.astype(np.float64), at, edges[:-1]), append=edges[-1])
    lengths *= ~np.isnan(level)
    first = at + np.arange(len(at))
    sums = np.add.reduceat(np.nan_to_num(level) * lengths, first)
    mean = ratio(sums, np.add.reduceat(lengths, first))
    return np.fmin.reduceat(level, first), mean, np.fmax.reduceat(level, first)
