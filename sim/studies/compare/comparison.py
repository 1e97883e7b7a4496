"""The `Comparison` that `compare` returns. pandas and matplotlib are imported when used."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.report.console import as_text
from sim.results.report.drawing import drawn
from sim.results.report.page import fragment
from sim.results.units import Data
from sim.studies.compare import record as stored
from sim.studies.compare.findings import findings
from sim.studies.compare.groups import split_metrics
from sim.studies.compare.page import overview, report
from sim.studies.compare.record import Record
from sim.studies.compare.statistics import Series, difference, estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

ALL = "(all)"


class Comparison:
    """Each variant's metrics over the seeds, and their differences from the first variant's.

    With `by`, each table has a column of that name, in which `(all)` stands for the whole run.
    """

    def __init__(self, record: Record) -> None:
        self._record = record

    def summary(self) -> Data:
        """Return the comparison as plain JSON data, as `--json` prints it."""
        copy: Data = msgspec.json.decode(msgspec.json.encode(self._summary))
        return copy

    @property
    def warnings(self) -> list[str]:
        return list(self._record.warnings)

    @cached_property
    def runs(self) -> DataFrame:
        """A row for each variant and seed, with a column for each metric and one for `error`."""
        record = self._record
        rows = [
            {"variant": run.variant, "seed": run.seed, **label, **values, "error": run.error}
            for run in record.runs
            for label, values in self._labelled(run.values, run.groups)
        ]
        by = [record.by] if record.by else []
        columns = ["variant", "seed", *by, *record.units, "error"]
        return _frame(rows, columns, list(record.units))

    @cached_property
    def means(self) -> DataFrame:
        """A row for each variant and metric: `mean`, `low`, `high`, and how many `seeds`."""
        return self._estimates("variants")

    @cached_property
    def differences(self) -> DataFrame:
        """The rows of `means` for each variant minus the baseline, with its verdicts."""
        return self._estimates("differences")

    def plot(self, *metrics: str, ax: Any = None) -> Figure:
        """Plot the differences from the baseline and their intervals, a panel for each metric."""
        from sim.studies.compare import plots as compare_plots

        return drawn(ax, lambda: compare_plots.differences(self._summary, self._chosen(metrics)))

    def plot_seeds(self, *metrics: str, ax: Any = None) -> Figure:
        """Plot each run's value, joined by seed, and each variant's mean with its interval."""
        from sim.studies.compare import plots as compare_plots

        return drawn(ax, lambda: compare_plots.seeds(self._summary, self._chosen(metrics)))

    def plot_groups(self, *metrics: str, ax: Any = None) -> Figure:
        """Plot each variant's mean in each group of `by`, a panel for each metric."""
        from sim.studies.compare import plots as compare_plots

        shown = self._chosen(metrics) if metrics else split_metrics(self._summary)
        split = {m for run in self._record.runs for values in run.groups.values() for m in values}
        if not (shown and split.issuperset(shown)):
            raise InputError("plot_groups needs a comparison with `by`, and metrics that it splits")
        return drawn(ax, lambda: compare_plots.by_group(self._summary, shown))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the summary, the tables, the report and what `load` reads, or none if one fails.

        An earlier comparison in the folder is replaced, and other files stay. Raise InputError if
        one of those is in the way, or the folder cannot be written to.
        """
        from sim.results.folder import staged
        from sim.results.report.spreadsheet import write_csv

        target = Path(folder).expanduser()
        fresh = Comparison(self._record)  # The user may have edited this one's frames.
        with staged(target, replace=stored.holds_comparison(target)) as new:
            stored.write(self._record, new)
            for name in ("runs", "means", "differences"):
                write_csv(getattr(fresh, name), new / f"{name}.csv")
            summary = msgspec.json.format(msgspec.json.encode(self._summary))
            (new / "summary.json").write_bytes(summary + b"\n")
            (new / "report.html").write_text(report(self._summary), encoding="utf-8")

    def __repr__(self) -> str:
        return as_text(*overview(self._summary))

    def _repr_html_(self) -> str:
        return fragment(*overview(self._summary))

    @cached_property
    def _summary(self) -> Data:
        record = self._record
        met: dict[str, dict[str, int]] = {name: {} for name in record.changes}
        for run in record.runs:
            for text, is_met in run.requirements.items():
                met[run.variant][text] = met[run.variant].get(text, 0) + is_met
        summary = {
            "format": stored.FORMAT,
            "baseline": next(iter(record.changes)),
            "changes": record.changes,
            "seeds": record.seeds,
            "seeds_vary": record.seeds_vary,
            "unvaried": record.unvaried,
            "currency": record.currency,
            "window_seconds": record.window_seconds,
            "stalled": record.stalled,
            "setbacks": record.setbacks,
            "incomparable": record.incomparable,
            "biased": record.biased,
            "ending_short": record.ending_short,
            "unequal_work": record.unequal_work,
            "share_of_rows": record.share_of_rows,
            "headline": record.headline,
            "units": record.units,
            **self._statistics(None),
            "by": record.by,
            "groups": {group: self._statistics(group) for group in record.groups},
            "requirements": met,
            "warnings": record.warnings,
            "runs": msgspec.to_builtins(record.runs),
        }
        return summary | {"findings": list(findings(summary))}

    def _statistics(self, group: str | None) -> Data:
        """Give the means and the differences of one group, or of whole runs for None."""
        record = self._record
        rows = [run.values if group is None else run.groups.get(group, {}) for run in record.runs]
        metrics = dict.fromkeys(metric for row in rows for metric in row)
        series: dict[str, dict[str, Series]] = {}
        for number, name in enumerate(record.changes):
            of_variant = rows[number * record.seeds : (number + 1) * record.seeds]
            series[name] = {metric: [row.get(metric) for row in of_variant] for metric in metrics}
        baseline, *others = series
        variants = {name: {m: estimate(series[name][m]) for m in metrics} for name in series}
        differences = {
            name: {m: difference(series[name][m], series[baseline][m]) for m in metrics}
            for name in others
        }
        for name in record.unvaried:
            exact = differences.get(name, {}) if baseline in record.unvaried else {}
            for figures in (*variants[name].values(), *exact.values()):
                figures |= {"low": None, "high": None}
        return {"variants": variants, "differences": differences}

    def _labelled(self, whole: Data, groups: dict[str, Any]) -> Iterator[tuple[Data, Data]]:
        """Yield the whole run and then each group, with the cell for the `by` column."""
        by = self._record.by
        yield {by: ALL} if by else {}, whole
        for group, part in groups.items():
            yield {by or "": group}, part

    def _estimates(self, kind: str) -> DataFrame:
        rows = [
            {"variant": name, **label, "metric": metric, **figures}
            for label, part in self._labelled(self._summary, self._summary["groups"])
            for name, metrics in part[kind].items()
            for metric, figures in metrics.items()
        ]
        return _frame(rows, list(rows[0]), ["mean", "low", "high"])

    def _chosen(self, metrics: tuple[str, ...]) -> list[str]:
        known = self._record.units
        for metric in metrics:
            if metric not in known:
                raise InputError(f"{metric}: was not compared{suggestion(str(metric), known)}")
        return list(metrics or self._record.headline)


def _frame(rows: list[Data], columns: list[str], numeric: list[str]) -> DataFrame:
    import pandas as pd

    frame = pd.DataFrame(rows, columns=columns)
    empty = [name for name in numeric if frame[name].dtype == object]
    return frame.astype(dict.fromkeys(empty, float))
