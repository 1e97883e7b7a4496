"""`Result`, which a run returns, and the functions that make and load one.

pandas, Parquet, matplotlib and jinja2 are imported where they are used, since a summary needs
none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from sim.engine.ledger import Run
from sim.objects.errors import InputError
from sim.results.facts import Facts
from sim.results.metrics import paths
from sim.results.metrics.cases import Cases, judge_all, summarize_cases, worst_case
from sim.results.metrics.gather import gather
from sim.results.metrics.jobs.groups import Grouping
from sim.results.metrics.requirements import Requirement, Verdict, judge
from sim.results.metrics.summary import abridge, summarize, summarize_by
from sim.results.report.drawing import drawn
from sim.results.saved import frame_names
from sim.results.units import Data
from sim.tiers.registry import TIERS
from sim.util.garbage_collection import fewer_collections

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from sim.runtime.explain.explanation import Explanation

# It plays a run again, and explains a pod at a moment.
Explainer = Callable[[Any, float | str | timedelta | None], "Explanation"]


class Result:
    """The outcome of one run. Times are seconds, and amounts are cores, GiB or devices.

    In a time series, each row holds until the next row of the same series.
    """

    def __init__(
        self,
        facts: Facts,
        cases: Mapping[str, Result] | None = None,
        explainer: Explainer | None = None,
    ) -> None:
        self._facts = facts
        self._explainer = explainer
        self.cases = dict(cases or {})  # This is empty unless `worst_of` made the result.

    def summary(self, *, by: Grouping | None = None, full: bool = False) -> Data:
        """Return the summary as plain JSON data.

        Long lists are cut to their worst 100 entries unless `full` is set. With `by`, return a
        mapping from each queue, namespace, priority or size of job to its own `pods`, `latency`,
        `utilization`, `pending`, `preemptions` and `jobs`.
        """
        if by is not None:
            return summarize_by(self._facts, by)
        data = self._summary if full else abridge(self._summary)
        # The caller gets a deep copy, and so cannot change the cached summary.
        copy: Data = msgspec.json.decode(msgspec.json.encode(data))
        return copy

    def metric(self, path: str) -> float | None:
        """Return one number of the summary, such as `latency.p99`. Raise InputError if unknown."""
        return paths.lookup(self._summary, path)

    def check(self, *requirements: str) -> list[Verdict]:
        """Judge requirements such as `latency.p99 <= 15m`, by default the run's own.

        `all(result.check())` tells whether all are met. Raise InputError for bad text, or a metric
        that the run does not have.
        """
        parsed = [
            Requirement.parse(text) for text in requirements or self._facts.about.requirements
        ]
        if self.cases:
            return [judge_all(each, self._cases()) for each in parsed]
        return [judge(each, self._summary, self._facts) for each in parsed]

    def explain(self, pod: Any, at: float | str | timedelta | None = None) -> Explanation:
        """Explain a pod, a job or a workload, as `schedsim explain` does, by playing the run again.

        Raise InputError if there is no such pod, or if the result does not have its input.
        """
        if self._explainer is None:
            raise InputError(
                "explain needs the run's input, which this result does not hold: use the result"
                " of sim.run, Simulation.explain or `schedsim explain`"
            )
        return self._explainer(pod, at)

    @cached_property
    def pods(self) -> DataFrame:
        """This table has a row for each pod, in order of creation."""
        return self._frame("pods")

    @cached_property
    def jobs(self) -> DataFrame:
        """This table has a row for each job, with what it waited and what it wasted."""
        return self._frame("jobs")

    @cached_property
    def nodes(self) -> DataFrame:
        """This table has a row for each node that is there at the end, in its state then."""
        return self._frame("nodes")

    @cached_property
    def utilization(self) -> DataFrame:
        """This table has what is requested and allocatable over time, for each resource."""
        return self._frame("utilization")

    @cached_property
    def pending(self) -> DataFrame:
        """This table has the number of waiting pods over time."""
        return self._frame("pending")

    @cached_property
    def skew(self) -> DataFrame:
        """This table has the skew over time, for each workload and topology key."""
        return self._frame("skew")

    @cached_property
    def availability(self) -> DataFrame:
        """This table has the ready and desired replicas over time, for each workload."""
        return self._frame("availability")

    @cached_property
    def preemptions(self) -> DataFrame:
        """This table has a row for each victim of each preemption."""
        return self._frame("preemptions")

    @cached_property
    def waits(self) -> DataFrame:
        """This table has a row for each period in which a pod waited for one cause."""
        return self._frame("waits")

    @cached_property
    def provisioned(self) -> DataFrame:
        """This table has the nodes and their cost over time, by pool, type and capacity type."""
        return self._frame("provisioned")

    @cached_property
    def usage(self) -> DataFrame:
        """This table has each workload's real use beside its real requests, from a history."""
        return self._frame("usage")

    @cached_property
    def evictions(self) -> DataFrame:
        """This table has a row for each eviction, with who made it."""
        return self._frame("evictions")

    @cached_property
    def hpas(self) -> DataFrame:
        """This table has the replicas that each HPA keeps, wants and may have, over time."""
        return self._frame("hpas")

    @cached_property
    def drains(self) -> DataFrame:
        """This table has a row for each node that an event was to drain or replace."""
        return self._frame("drains")

    @cached_property
    def devices(self) -> DataFrame:
        """This table has the DRA devices that are allocated over time, by class and by model."""
        return self._frame("devices")

    @cached_property
    def claims(self) -> DataFrame:
        """This table has a row for each time that a resource claim waited for its devices."""
        return self._frame("claims")

    @cached_property
    def free_domains(self) -> DataFrame:
        """This table has how many whole racks, blocks and the like were free over time."""
        return self._frame("free_domains")

    @cached_property
    def gangs(self) -> DataFrame:
        """This table has a row for each Volcano gang, with its wait to be placed."""
        return self._frame("gangs")

    @cached_property
    def queues(self) -> DataFrame:
        """This table has what each Volcano queue holds and deserves over time, by resource."""
        return self._frame("queues")

    @cached_property
    def workloads(self) -> DataFrame:
        """This table has a row for each Kueue workload, and a column for each copied label."""
        return self._frame("workloads")

    @cached_property
    def quota(self) -> DataFrame:
        """This table has what each ClusterQueue uses, borrows and lends, by flavor and resource."""
        return self._frame("quota")

    @cached_property
    def clusters(self) -> DataFrame:
        """This table has what is requested and allocatable over time, by member and resource."""
        return self._frame("clusters")

    @cached_property
    def placements(self) -> DataFrame:
        """This table has a row for each time that a placement or binding waited for clusters."""
        return self._frame("placements")

    @cached_property
    def shares(self) -> DataFrame:
        """This table has each member's replicas or whole copies of each placement, over time."""
        return self._frame("shares")

    @cached_property
    def cluster_skew(self) -> DataFrame:
        """This table has the skew over time, for each placement and label of the members."""
        return self._frame("cluster_skew")

    def plot_utilization(self, *, ax: Any = None) -> Figure:
        """Plot the utilization of each resource over time."""
        from sim.results.report import load_plots

        return drawn(ax, lambda: load_plots.utilization(self._facts, self._summary))

    def plot_nodes(self, resource: str | None = None, *, ax: Any = None) -> Figure:
        """Plot a heat map of one resource on each node, by default the most waited for."""
        from sim.results.report import load_plots

        return drawn(ax, lambda: load_plots.nodes(self._facts, self._summary, resource))

    def plot_skew(self, workload: str | None = None, *, ax: Any = None) -> Figure:
        """Plot skew over time against maxSkew, by default for the worst workloads."""
        from sim.results.report import load_plots

        return drawn(ax, lambda: load_plots.skew(self._facts, self._summary, workload))

    def plot_availability(self, workload: str | None = None, *, ax: Any = None) -> Figure:
        """Plot ready over desired replicas, by default for the worst workloads."""
        from sim.results.report import load_plots

        return drawn(ax, lambda: load_plots.availability(self._facts, self._summary, workload))

    def plot_preemptions(self, *, ax: Any = None) -> Figure:
        """Plot the victims of preemption over time, by priority."""
        from sim.results.report import load_plots

        return drawn(ax, lambda: load_plots.preemptions(self._facts))

    def plot_pending(self, *, ax: Any = None) -> Figure:
        """Plot the pending pods over time, by cause."""
        from sim.results.report import wait_plots

        return drawn(ax, lambda: wait_plots.pending(self._facts))

    def plot_latency(self, *, ax: Any = None) -> Figure:
        """Plot the distribution of latency, by priority and beside any recorded waits."""
        from sim.results.report import wait_plots

        return drawn(ax, lambda: wait_plots.latency(self._facts, self._summary))

    def plot_causes(self, *, ax: Any = None) -> Figure:
        """Plot the time that pods spent waiting, by cause."""
        from sim.results.report import wait_plots

        return drawn(ax, lambda: wait_plots.causes(self._facts))

    def plot_provisioned(self, by: str = "pool", *, ax: Any = None) -> Figure:
        """Plot the nodes and their cost over time, by `pool`, `type` or `capacity_type`."""
        from sim.tiers.nodes.results import plots

        return drawn(ax, lambda: plots.provisioned(self._facts, by))

    def plot_history(self, *, ax: Any = None) -> Figure:
        """Plot the nodes and the pending pods of a replay beside those of the real cluster."""
        from sim.tiers.history.results import plots

        return drawn(ax, lambda: plots.history(self._facts))

    def plot_usage(self, *, ax: Any = None) -> Figure:
        """Plot the CPU and memory that were really used, beside what the run's pods request."""
        from sim.tiers.history.results import plots

        return drawn(ax, lambda: plots.usage(self._facts))

    def plot_devices(self, *, ax: Any = None) -> Figure:
        """Plot the share of each device class that is allocated, over time."""
        from sim.tiers.dra.results import plots

        return drawn(ax, lambda: plots.devices(self._facts))

    def plot_topology(self, *, ax: Any = None) -> Figure:
        """Plot the whole domains of each level that are free over time, and how jobs spread."""
        from sim.tiers.topology.results import plots

        return drawn(ax, lambda: plots.topology(self._facts))

    def plot_queues(self, resource: str | None = None, *, ax: Any = None) -> Figure:
        """Plot what Volcano's queues have and deserve of a resource.

        The default is the most contested resource.
        """
        from sim.tiers.volcano.results import plots

        return drawn(ax, lambda: plots.queues(self._facts, self._summary, resource))

    def plot_hpas(self, workload: str | None = None, *, ax: Any = None) -> Figure:
        """Plot the replicas that HPAs keep and want, by default for those longest at their cap."""
        from sim.tiers.hpa.results import plots

        return drawn(ax, lambda: plots.replicas(self._facts, self._summary, workload))

    def plot_quota(self, resource: str | None = None, *, ax: Any = None) -> Figure:
        """Plot ClusterQueues' use against their quota, by default of the scarcest resource."""
        from sim.tiers.kueue.results import plots

        return drawn(ax, lambda: plots.use(self._facts, self._summary, resource))

    def plot_clusters(self, resource: str | None = None, *, ax: Any = None) -> Figure:
        """Plot a heat map of one resource in each member cluster, and the pods pending there."""
        from sim.tiers.multicluster.results import plots

        return drawn(ax, lambda: plots.members(self._facts, self._summary, resource))

    def plot_cluster_skew(self, placement: str | None = None, *, ax: Any = None) -> Figure:
        """Plot skew across members and their labels, by default for the worst placements."""
        from sim.tiers.multicluster.results import plots

        return drawn(ax, lambda: plots.skew(self._facts, self._summary, placement))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the summary, the tables, `report.html` and what `load` reads: all, or nothing.

        An earlier result in the folder is replaced, and other files stay. Raise InputError if one
        of those is in the way, or the folder cannot be written to.
        """
        from sim.results import archive
        from sim.results.folder import staged
        from sim.results.metrics.columns import write_parquet
        from sim.results.report.run_page import report

        target = Path(folder).expanduser()
        cases = self.cases or {"": self}
        with staged(target, replace=archive.holds_result(target)) as new:
            archive.write({name: case._facts for name, case in cases.items()}, new)
            for name in frame_names():
                write_parquet(self._frame(name), new / f"{name}.parquet")
            summary = msgspec.json.format(msgspec.json.encode(self.summary(full=True)))
            (new / "summary.json").write_bytes(summary + b"\n")
            (new / "report.html").write_text(report(self._facts, self._summary), encoding="utf-8")

    def __repr__(self) -> str:
        from sim.results.report.console import captured
        from sim.results.report.terminal import print_summary

        return captured(lambda console: print_summary(self._summary, console), width=80)

    def _repr_html_(self) -> str:
        from sim.results.report.run_page import notebook_html

        return notebook_html(self._summary)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle leaves out the cached DataFrames, which can be made again from the facts.
        # It also leaves out the input, which can be large.
        kept = {name: value for name, value in vars(self).items() if name not in frame_names()}
        return kept | {"_explainer": None}

    @cached_property
    @fewer_collections()
    def _summary(self) -> Data:
        return summarize_cases(self._cases()) if self.cases else summarize(self._facts)

    def _cases(self) -> Cases:
        return {name: (case._summary, case._facts) for name, case in self.cases.items()}

    def _frame(self, name: str) -> DataFrame:
        from sim.results.metrics import frames

        for tier in TIERS:
            if tier.section and name in tier.section.frames:
                return tier.section.frame(name, self._facts)
        frame: DataFrame = getattr(frames, name)(self._facts)
        return frame


@fewer_collections()
def result_of(run: Run, explainer: Explainer | None = None) -> Result:
    """Return the result of a run so far. What the ledger records later does not change it."""
    return Result(gather(run), explainer=explainer)


def worst_of(cases: Mapping[str, Result]) -> Result:
    """Make one result of several runs, such as the loss of each zone in turn.

    It shows the worst of them and keeps them all as `cases`. A requirement must hold in each.
    """
    worst = worst_case({name: case._summary for name, case in cases.items()})
    return Result(cases[worst]._facts, cases, cases[worst]._explainer)


def load(folder: str | PathLike[str]) -> Result:
    """Read what `Result.save` wrote. Raise InputError if that is not what the folder holds."""
    from sim.results import archive

    cases = {name: Result(facts) for name, facts in archive.read(Path(folder).expanduser()).items()}
    return cases.get("") or worst_of(cases)
