"""`sim.upgrade`, and the `Upgrade` that it returns."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from sim.inputs.building.events import LoadedEvent, event_time
from sim.inputs.building.resizing import unknown_pool
from sim.inputs.loading import Inputs
from sim.inputs.scenario.fields import EventSpec, UpgradeSpec
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.values.duration import MINUTE, NEVER, SECOND
from sim.results.metrics.replicas.availability import available
from sim.results.units import Data
from sim.runtime.result import Result
from sim.runtime.running import Experiment, RunOptions, Span
from sim.tiers.drains.section import DrainRecords, summarize_drains

if TYPE_CHECKING:
    from pandas import DataFrame

# Workloads that come as manifests are running by then.
_DEFAULT_START = 10 * MINUTE


class Upgrade:
    """The answer of `upgrade`. It is true if the upgrade finishes. `result` is the run."""

    def __init__(self, summary: Data, result: Result) -> None:
        self._summary = summary
        self.result = result

    def __bool__(self) -> bool:
        return self.finished

    @property
    def finished(self) -> bool:
        return bool(self._summary["finished"])

    @property
    def seconds(self) -> float | None:
        """How long it takes until every node is replaced, or None if that never happens."""
        seconds: float | None = self._summary["seconds"]
        return seconds

    @property
    def blocked_by(self) -> list[str]:
        """The `namespace/name` of each PodDisruptionBudget that keeps a node from being drained."""
        return list(self._summary["blocked_by"])

    @property
    def workloads(self) -> DataFrame:
        """A row for each workload, with its availability before and at its lowest."""
        import pandas as pd

        rows = [{"workload": name, **row} for name, row in self._summary["available"].items()]
        return pd.DataFrame(rows, columns=["workload", "before", "min", "final", "down_seconds"])

    def summary(self) -> Data:
        """Return the answer as plain JSON data."""
        return copy.deepcopy(self._summary)

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the run, as `Result.save` does. Its report opens with the upgrade."""
        self.result.save(folder)

    def __repr__(self) -> str:
        from sim.results.report.console import as_text
        from sim.studies.upgrade.page import overview

        return as_text(*overview(self._summary))

    def _repr_html_(self) -> str:
        from sim.results.report.page import fragment
        from sim.studies.upgrade.page import overview

        return fragment(*overview(self._summary))


def upgrade(
    *inputs: Any,
    pool: str | None = None,
    surge: int = 1,
    max_unavailable: int = 0,
    at: Span | None = None,
    timeout: Span | None = None,
    seed: int = 0,
    until: Span | None = None,
    load: float | None = None,
    traffic: Any = None,
    repack: bool | None = None,
    require: str | Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    allow_python: bool = False,
) -> Upgrade:
    """Replace all the nodes of a pool, the oldest first, as a managed node group does.

    `surge` nodes at a time get their new node before they are drained, and `max_unavailable`
    others get it afterwards. A node is left behind once budgets have held it for `timeout`. The
    other options are those of `run`. Raise InputError for bad input.
    """
    options = RunOptions(
        until, None, load, repack, require, settings, plugins, allow_python, traffic=traffic
    )
    experiment = Experiment.of(inputs, options)
    given = experiment.inputs
    fields = {"surge": surge, "maxUnavailable": max_unavailable, "timeout": timeout}
    spec = decode({"pool": _pool(given, pool), **fields}, UpgradeSpec, "upgrade")
    start = max(_DEFAULT_START, given.loaded.warm_up or 0)
    time = start if at is None else event_time(EventSpec(at, upgrade=spec), "upgrade")
    if given.until is not None and time != "peak" and time >= given.until:
        raise InputError("upgrade: the run ends before it begins: give an earlier `at`")
    if any(event.spec.upgrade for event in given.loaded.events):
        raise InputError("upgrade: the scenario has an upgrade of its own: use `run`")
    event = LoadedEvent(time, EventSpec(upgrade=spec), "the upgrade")
    loaded = dataclasses.replace(given.loaded, events=(*given.loaded.events, event))
    result = experiment.with_inputs(Inputs(loaded)).run(seed)
    return Upgrade(_summarize(result, spec, given), result)


def _pool(inputs: Inputs, name: str | None) -> str:
    """Check the pool's name. Without one, return the empty name, which stands for all nodes."""
    pools = inputs.pools
    if name is None and len(pools) > 1:
        raise InputError(f"pool: say which one to upgrade: {', '.join(pools)}")
    if name is not None and name not in pools:
        raise InputError(f"pool: {unknown_pool(name, pools)}")
    return name or ""


def _summarize(result: Result, spec: UpgradeSpec, inputs: Inputs) -> Data:
    facts, whole = result._facts, result.summary(full=True)
    rows = [row for row in facts.table(DrainRecords).rows if row.by == "upgrade"]
    if not rows:
        raise InputError(f"pool: {spec.pool or 'the input'} has no nodes to upgrade")
    drains, start = summarize_drains(rows), rows[0].asked
    end = max(row.finished for row in rows)
    # What happens after the upgrade is not its doing, but for the pods that stay down.
    during = available(facts, (start, min(end, facts.about.end)))
    before = available(facts, (max(0, start - 1), max(0, start - 1)))
    latency = inputs.settings.latency
    return {
        "format": 1,
        "pool": spec.pool,
        "surge": spec.surge,
        "max_unavailable": spec.max_unavailable,
        "start": start / SECOND,
        "node_startup_seconds": latency.node_startup / SECOND,
        "pod_startup_seconds": latency.startup / SECOND,
        "probes": latency.probes,
        "finished": end != NEVER,
        "seconds": drains["seconds"],
        "blocked_by": drains["blocked_by"],
        "drains": drains,
        "evictions": whole["evictions"]["by_evictor"].get("upgrade", 0),
        "available": {
            name: {
                "before": before[name]["min"],
                **{key: row[key] for key in ("min", "final", "down_seconds")},
            }
            for name, row in during.items()
            # Its pods come and go with the nodes, so a DaemonSet has no availability to keep.
            if "daemonset/" not in name
        },
        "requirements": whole["requirements"],
        "warnings": whole["warnings"],
    }
