"""The `Plan` that `sim.plan` returns. pandas and matplotlib are imported where they are used."""

from __future__ import annotations

import copy
import dataclasses
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from sim.results.folder import staged
from sim.results.metrics.jobs.histories import JobHistories
from sim.results.report.drawing import drawn
from sim.results.saved import read_head
from sim.results.units import Data
from sim.runtime.result import Result
from sim.runtime.running import Experiment
from sim.studies.plan.dump_pods import UnplaceableDumpPod, without_dump_pods

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

KIND, FORMAT = "schedsim plan", 1
_INDEX = "plan.json"
_USAGE_COLUMNS = ["nodes", "cost_per_hour", "limiting_resource", "peak"]


@dataclass(frozen=True)
class Rerun:
    """Makes one of a plan's runs again, because the workers keep only a few numbers of each."""

    experiment: Experiment
    seed: int
    case: str
    set_aside: tuple[UnplaceableDumpPod, ...]

    def result(self) -> Result:
        results = self.experiment.with_copied_plugins().run_each(self.seed)
        return without_dump_pods(results[self.case], self.set_aside)[0]


class Plan:
    """The pool sizes that `plan` found. It is true if they meet every requirement."""

    def __init__(self, summary: Data, rerun: Rerun) -> None:
        self._summary, self._rerun = summary, rerun

    def __bool__(self) -> bool:
        return bool(self._summary["met"])

    @property
    def nodes(self) -> int | None:
        """The number of nodes in the whole cluster, or None if there is no plan."""
        nodes: int | None = self._summary["nodes"]
        return nodes

    @property
    def sizes(self) -> dict[str, int]:
        """The number of nodes in each pool that was sized. It is empty if there is no plan."""
        return dict(self._summary["shown"]["sizes"]) if self else {}

    @property
    def pools(self) -> DataFrame:
        """A row for each pool, with its nodes, cost and limiting resource."""
        rows = [row | {"pool": name} for name, row in self._summary["pools"].items()]
        return _frame(rows, ["pool", "sized", "today", *_USAGE_COLUMNS])

    @property
    def zones(self) -> DataFrame:
        """A row for each zone of each pool, with its nodes, cost and limiting resource."""
        rows = [
            row | {"pool": name, "zone": zone}
            for name, pool in self._summary["pools"].items()
            for zone, row in pool["zones"].items()
        ]
        return _frame(rows, ["pool", "zone", *_USAGE_COLUMNS])

    @property
    def types(self) -> DataFrame:
        """A row for each instance type that was compared, with the cheapest plan first."""
        columns = ["type", "met", "nodes", "cost_per_hour", "limiting_resource", "unused"]
        return _frame(self._summary["types"], columns)

    @property
    def curve(self) -> DataFrame:
        """A row for each size around the answer, with the worst value of any seed and case."""
        return _frame(
            [
                {f"{name}.nodes": size for name, size in point["sizes"].items()}
                | {name: point[name] for name in ("nodes", "cost_per_hour", "met", "never_placed")}
                | {f"latency_{name}_seconds": value for name, value in point["latency"].items()}
                | {row["requirement"]: row["value"] for row in point["requirements"]}
                for point in self._summary["curve"]
            ]
        )

    @cached_property
    def result(self) -> Result:
        """The worst run at the plan's size, made again, without the pods that were set aside."""
        return self._rerun.result()

    def summary(self) -> Data:
        """Return the plan as plain JSON data, as `--json` prints it."""
        return copy.deepcopy(self._summary)

    def plot(self, *, ax: Any = None) -> Figure:
        """Plot waiting and each requirement against cost, for the sizes around the answer."""
        from sim.studies.plan import plots as plan_plots

        return drawn(ax, lambda: plan_plots.curve(self._summary))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `plan.json` and `report.html`. If that fails, neither is written.

        An earlier plan in the folder is replaced, and other files stay. Raise InputError if one of
        those is in the way, or the folder cannot be written to.
        """
        from sim.studies.plan import page as plan_page

        target = Path(folder).expanduser()
        with staged(target, replace=holds_plan(target)) as new:
            run = _with_cron_cycle(self.result)
            report = plan_page.report(self._summary, run._facts, run._summary)
            (new / "report.html").write_text(report, encoding="utf-8")
            (new / _INDEX).write_bytes(msgspec.json.format(msgspec.json.encode(self._summary)))

    def __repr__(self) -> str:
        from sim.results.report.console import as_text
        from sim.studies.plan import page as plan_page

        return as_text(*plan_page.overview(self._summary))

    def _repr_html_(self) -> str:
        from sim.results.report import page
        from sim.studies.plan import page as plan_page

        return page.fragment(*plan_page.overview(self._summary))


def _with_cron_cycle(result: Result) -> Result:
    """Widen the window to the last run of a CronJob, since a plan plays those after its input."""
    facts = result._facts
    (start, end), last = facts.about.window, int(JobHistories(facts).submitted.max(initial=0))
    if last <= end:
        return result
    about = replace(facts.about, window=(start, last))
    return Result(dataclasses.replace(facts, about=about))


def holds_plan(folder: Path) -> bool:
    head = read_head(folder / _INDEX)
    return head is not None and head.kind == KIND and head.format <= FORMAT


def _frame(rows: list[Data], columns: list[str] | None = None) -> DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
