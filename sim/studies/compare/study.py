"""`sim.compare`, which runs each variant on each seed."""

from __future__ import annotations

import dataclasses
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from sim.engine.streams import Streams
from sim.objects.errors import InputError
from sim.objects.meta import REGION
from sim.results.metrics import paths
from sim.results.metrics.cluster_skew import BY_CLUSTER
from sim.results.metrics.jobs.groups import size_order
from sim.results.metrics.waits import is_wait
from sim.results.units import Data
from sim.runtime.running import Experiment, RunOptions, Span
from sim.studies.compare import alerts
from sim.studies.compare.comparison import Comparison
from sim.studies.compare.labels import (
    ABOVE_MAX_SKEW,
    LATER_VICTIMS,
    REPLICA_SKEW,
    UNEVEN_OVER_ZONES,
)
from sim.studies.compare.measure import EVICTORS, Measure, Metric, without
from sim.studies.compare.record import FORMAT, KIND, Record, Run, Values
from sim.studies.compare.variants import Variant, resolve, what_seeds_vary
from sim.studies.compare.warnings import Outcomes, biased, warnings
from sim.studies.sweep.sweep import Job, Outcome, Sweep
from sim.tiers.multicluster.fleet.capacity import LOCATION

SEEDS = 10
MAX_RUNS = 100_000
_PROVISIONED = ("cost", "unrequested_cost", "node_hours", "peak_nodes")
_NODE_WAITS = ("pods_waited", "mean_wait", "total_wait", "replicas_wait")
_MOST_RESOURCES = 3
_ACROSS_MEMBERS = (BY_CLUSTER, REGION, LOCATION)


def compare(
    *inputs: Any,
    variants: Mapping[Any, Any] | Iterable[str] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    metrics: Metric | Iterable[Metric] | Mapping[str, Metric] | None = None,
    seeds: int = SEEDS,
    by: str | None = None,
    until: Span | None = None,
    warm_up: Span | None = None,
    load: float | None = None,
    traffic: Any = None,
    repack: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    allow_python: bool = False,
    workers: int | None = None,
    dask: str | None = None,
    cache: str | PathLike[str] | bool = True,
    progress: Callable[[float], None] | None = None,
) -> Comparison:
    """Run each variant on the seeds from 0, and compare it with the first, seed by seed.

    `variants` maps names to files, manifests, scenario fields, Profiles, plugins, lists of these,
    or None for no change; or it lists names of the scenario's variants, which are the default.
    `grid` maps scenario fields, such as `pools.general.nodes`, to values. A metric is a path into
    the summary, or a function of a Result. `progress` is told the share of runs that have ended.
    The other options are those of `run`, and of sweeps: see docs/compare.md.

    Raise InputError for bad input, and PluginError if every run fails.
    """
    if isinstance(seeds, bool) or not isinstance(seeds, numbers.Integral) or seeds < 1:
        raise InputError(f"seeds: must be a whole number, 1 or more, and not {seeds!r}")
    measure = Measure.of(() if metrics is None else metrics, by)
    options = RunOptions(until, warm_up, load, repack, (), settings, plugins, allow_python, traffic)
    # The plugins may be an iterator, and a variant that names plugin files needs them again.
    options = dataclasses.replace(options, plugins=options.listed_plugins())
    base = Experiment.as_given(inputs, options)
    plugin_options = RunOptions(plugins=options.plugins, allow_python=allow_python)
    resolved = resolve(base, variants, grid, plugin_options)
    if len(resolved) * seeds > MAX_RUNS:
        raise InputError(f"{len(resolved) * seeds:,} runs are more than the limit of {MAX_RUNS:,}")
    with Sweep(workers, dask, cache) as sweep:
        outcomes = _run(sweep, resolved, int(seeds), measure, progress)
    return Comparison(_record(resolved, outcomes, measure))


def _run(
    sweep: Sweep,
    variants: Mapping[str, Variant],
    seeds: int,
    measure: Measure,
    progress: Callable[[float], None] | None,
) -> Outcomes:
    # The runs go seed by seed, so that a variant's bad input shows early.
    order = [(name, seed) for seed in range(seeds) for name in variants]
    covering, first = measure.covering(), variants[order[0][0]].experiment
    read_by = next((each for each in covering if sweep.holds(Job(first, 0, each))), covering[0])
    jobs = [Job(variants[name].experiment, seed, read_by) for name, seed in order]
    ended: dict[tuple[str, int], Outcome] = {}
    for number, outcome in sweep.each(jobs):
        name, seed = order[number]
        if outcome.bad_input and seed == 0:
            raise outcome.exception(f"variant {name}: " if variants[name].changes else "")
        value = outcome.value and measure.narrowed(outcome.value, read_by)
        ended[name, seed] = dataclasses.replace(outcome, value=value)
        if progress:
            progress(len(ended) / len(jobs))
    if all(outcome.error is not None for outcome in ended.values()):
        raise ended[order[0]].exception("every run failed: ")
    return {name: [ended[name, seed] for seed in range(seeds)] for name in variants}


def _record(variants: Mapping[str, Variant], outcomes: Outcomes, measure: Measure) -> Record:
    """Line the runs' readings up, so that all have the same metrics and groups."""
    readings: list[Data] = [e.value for row in outcomes.values() for e in row if e.error is None]
    for name, problem in readings[0]["unknown"].items():
        if all(name in run["unknown"] for run in readings):
            raise InputError(problem)
    known = dict.fromkeys(
        name for run in readings for name, value in run["values"].items() if value is not None
    )
    metrics = list(
        measure.metrics or without(known, {cut for run in readings for cut in run["cut"]})
    )
    sizes: Counter[str] = Counter()
    for run in readings:
        sizes.update(run["sizes"])
    groups = sorted(sizes, key=lambda group: (-sizes[group], group))
    if measure.by == "size":
        groups.sort(key=size_order)
    # A group that a run lacks has no pods there and requests nothing, but has no latency either.
    split = {name for run in readings for values in run["groups"].values() for name in values}
    absent: Values = {
        name: 0 if _is_amount(measure.metrics.get(name, name)) else None
        for name in metrics
        if name in split
    }

    def row(name: str, seed: int, outcome: Outcome) -> Run:
        if outcome.error is not None:
            return Run(name, seed, outcome.error)
        run = outcome.value
        values = {m: run["values"].get(m, 0 if m.startswith(EVICTORS) else None) for m in metrics}
        of_group = {group: run["groups"].get(group, absent) for group in groups}
        parts = {
            group: {metric: of_group[group].get(metric) for metric in absent} for group in groups
        }
        return Run(
            name, seed, None, values, parts, run["requirements"], run["left_out"], run["causes"]
        )

    whole = ", ".join(name for name in measure.metrics if groups and name not in split)
    unsplit = [f"only for the whole run, and not by {measure.by}: {whole}"] if whole else []
    unvaried = [name for name, each in variants.items() if _is_unvaried(each, outcomes[name])]
    headline = list(measure.metrics) or _headline(readings)
    incomparable: dict[str, list[str]] = {}
    reasons: dict[str, None] = {}
    for name, unlike, reason in alerts.incomparable(outcomes, metrics):
        incomparable.setdefault(name, []).extend(unlike)
        if measure.metrics or not set(unlike).isdisjoint(headline):
            reasons[reason] = None
    # A user's own function may be about latency too.
    shows_latency = any(
        m.startswith("latency") or callable(measure.metrics.get(m)) for m in headline
    )
    windows = {run["window_seconds"] for run in readings}
    return Record(
        KIND,
        FORMAT,
        changes={name: variant.changes for name, variant in variants.items()},
        seeds=len(next(iter(outcomes.values()))),
        seeds_vary=what_seeds_vary(variants, unvaried),
        units={name: measure.unit(name) for name in metrics},
        headline=headline,
        by=measure.by,
        groups=groups,
        runs=[row(name, *each) for name in variants for each in enumerate(outcomes[name])],
        warnings=[*warnings(outcomes, shows_latency), *reasons, *unsplit],
        unvaried=tuple(unvaried),
        currency=next(iter(variants.values())).experiment.inputs.settings.currency,
        window_seconds=windows.pop() if len(windows) == 1 else None,
        stalled=alerts.stalled(outcomes),
        setbacks=alerts.setbacks(outcomes),
        incomparable=incomparable,
        biased=tuple(biased(outcomes)),
        ending_short=alerts.ending_short(outcomes),
        unequal_work=alerts.unequal_work(outcomes),
        share_of_rows=_share_of_rows(next(iter(variants.values()))),
    )


def _share_of_rows(variant: Variant) -> float:
    inputs = variant.experiment.inputs
    is_cut = inputs.until is not None and inputs.loaded.traces
    return inputs.timeline(Streams(0).arrays).share_of_rows if is_cut else 1.0


def _is_unvaried(variant: Variant, outcomes: Sequence[Outcome]) -> bool:
    """Tell whether a variant's input is fixed, and its runs agree however their ties fell."""
    inputs, first = variant.experiment.inputs, outcomes[0].value
    if inputs.is_random or len(outcomes) < 2 or any(each.error is not None for each in outcomes):
        return False
    return all(each.value[key] == first[key] for each in outcomes for key in ("values", "groups"))


def _is_amount(metric: Metric) -> bool:
    return isinstance(metric, str) and paths.split(metric)[0] != "latency" and not is_wait(metric)


def _headline(readings: list[Data]) -> list[str]:
    """Choose the few metrics to show, leaving out those that say nothing about this input."""

    def seen(metric: str) -> set[float]:
        return {run["values"].get(metric) for run in readings} - {None}

    def of(resource: str, statistic: str) -> str:
        return paths.join(["utilization", resource, statistic])

    asked = dict.fromkeys(resource for run in readings for resource in run["resources"])
    busiest = sorted(asked, key=lambda resource: -max(seen(of(resource, "mean")), default=0))
    # A metric is shown only if some run has another value than the one given here.
    wanted: dict[str, float | None] = {
        **dict.fromkeys(("latency.mean", "latency.p99", "pods.never_placed")),
        **dict.fromkeys(("jobs.wait.mean", "jobs.wait.p99")),
        "jobs.never_started": 0,
        "pods.preempted" if seen("pods.preempted") == seen(LATER_VICTIMS) else LATER_VICTIMS: 0,
        "quota.timeouts": 0,
        **{
            paths.join(["jobs", "hours", run["job_resource"], use]): 0
            for run in readings
            # Where no job started, none held an accelerator.
            if run["jobs"]["submitted"] > run["jobs"]["never_started"]
            for use in ("useful", "idle", "lost")
        },
        **{of(resource, "mean"): None for resource in busiest[:_MOST_RESOURCES]},
        **{of(resource, "unusable"): 0 for resource in busiest[:1]},
        "skew.max": None,
        **({} if seen("skew.max") == seen(REPLICA_SKEW) else {REPLICA_SKEW: None}),
        "availability.min": 1,
        "clusters.time_to_placement.mean": 0,
        "clusters.pending.final": 0,
        **{paths.join(["clusters", "skew", "by_key", key, "max"]): 0 for key in _ACROSS_MEMBERS},
    }
    shown = [metric for metric, uninformative in wanted.items() if seen(metric) - {uninformative}]
    differing = ["nodes", "cost.per_hour"]
    if (seen("provisioned.added") | seen("provisioned.removed")) - {0}:
        # The last state says little about a cluster whose size changes.
        differing = [f"provisioned.{name}" for name in (*_PROVISIONED, *_NODE_WAITS)]
        if len(seen("provisioned.pods_waited")) > 1:
            # Waits for a node take the place of latency, which one pod under a quota can decide.
            shown = [metric for metric in shown if not metric.startswith("latency.")]
    differing += ["availability.workloads_down", "availability.workloads_down_from_start"]
    differing += ["hpas.capped", "hpas.capped_seconds"]
    evictors = {m: None for run in readings for m in run["values"] if m.startswith(EVICTORS)}
    if seen("descheduler.evictions") - {0}:  # Its purpose is the state in which a run ends.
        evictors.pop(paths.join(["evictions", "by_evictor", "Descheduler"]), None)
        shown += ["descheduler.evictions", *filter(seen, (ABOVE_MAX_SKEW, UNEVEN_OVER_ZONES))]
    differing += ["evictions.total", *(evictors if len(evictors) > 1 else ())]
    return shown + [metric for metric in differing if len(seen(metric)) > 1 or metric in evictors]
