"""`sim.plan`, which leads from the question through the search to a summary."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import ge
from os import PathLike
from typing import Any

from sim.engine.limits import MAX_NODES
from sim.inputs.documents.manifests import pod_key
from sim.objects.errors import InputError
from sim.results.metrics.latency import WAITING
from sim.results.report.console import first_names
from sim.results.report.text import percent
from sim.results.units import Data
from sim.runtime.running import Experiment, RunOptions, Span
from sim.studies.plan.answer import FORMAT, KIND, Plan, Rerun
from sim.studies.plan.beyond_help import Allowances, StuckPods, allowances_for
from sim.studies.plan.dump_pods import unplaceable_dump_pods
from sim.studies.plan.estimate import device_models, initial_state, nodes_needed, window_of
from sim.studies.plan.instance_types import type_rows, type_warnings, with_type
from sim.studies.plan.losses import Losses, is_bare
from sim.studies.plan.points import (
    Improvement,
    capped_hpas,
    down_in_a_loss,
    excused_pods,
    fastest_growing_cause,
    held_down,
    point,
    scaled_pools,
    usage_by_place,
    worst_run,
)
from sim.studies.plan.question import Question
from sim.studies.plan.reading import Reader, violations_of
from sim.studies.plan.search import Search, Sizes, resized
from sim.studies.plan.trials import Case, Progress, TrialReading, Trials
from sim.studies.plan.violations import PassRule, ViolationCode
from sim.studies.sweep.sweep import Sweep
from sim.util.text import and_more, counted

_MOST_SEEDS = 1000
_HEADROOM = 3  # The first size that is tried is this many times the demand.
_FIRST_GUESS = 1.25  # The bisection starts at this many times the demand.
_FEW_NODES = 50  # Beyond this, growing stops after one doubling that does not help, not three.
_LARGEST_GANG = 4096
# A lower peak gets a warning, in a pool that is too large for rounding to explain it.
_LOW_PEAK, _LARGE_POOL = 0.6, 10
_EMPTY: Data = {
    "nodes": 0,
    "cost_per_hour": None,
    "limiting_resource": None,
    "peak": None,
    "unused": {},
}


def plan(
    *inputs: Any,
    pool: str | Iterable[str] | None = None,
    like: Any = None,
    require: str | Iterable[str] = (),
    seeds: int | None = None,
    lose_zone: bool = False,
    lose_nodes: int = 0,
    types: str | Iterable[str] = (),
    grow_quotas: bool = False,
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
    progress: Progress | None = None,
) -> Plan:
    """Find the cheapest pool sizes that place every pod and meet every requirement on every seed.

    It sizes the pools named in `pool` and those of the nodes in `like`, or else the scenario's.
    With `lose_zone` or `lose_nodes`, the plan also holds without any one zone, or without so many
    of the largest nodes. With `types` of the catalog, it sizes one pool for each, and returns the
    cheapest plan. With `grow_quotas`, quotas change in proportion to the nodes. `progress` is
    called with a line of text before each round of runs. The other options are those of `run` and
    `compare`. Raise InputError for bad input.
    """
    if seeds is not None and (type(seeds) is not int or not 0 < seeds <= _MOST_SEEDS):
        raise InputError(f"seeds: expected a whole number from 1 to {_MOST_SEEDS:,}, not {seeds!r}")
    options = RunOptions(
        until, warm_up, load, repack, require, settings, plugins, allow_python, traffic
    )
    experiment = Experiment.of(inputs, options)
    question = Question.of(experiment, pool, like, Losses(lose_zone, lose_nodes))
    if grow_quotas:
        question = question.with_growing_quotas()
    every_seed = range(seeds or (3 if experiment.inputs.is_random else 2))
    names = [types] if isinstance(types, str) else list(dict.fromkeys(types))
    of_type = {name: question.about(with_type(question, name)) for name in names}
    with Sweep(workers, dask, cache) as sweep:
        if not of_type:
            return Plan(*_Planner(question, every_seed, sweep, progress).answer())
        plans = {n: _Planner(q, every_seed, sweep, progress).answer() for n, q in of_type.items()}
    rows = type_rows({name: (of_type[name], each[0]) for name, each in plans.items()})
    summary, rerun = plans[rows[0]["type"]]
    warnings = [*type_warnings(rows, question.sized[0]), *summary["warnings"]]
    return Plan(summary | {"types": rows, "warnings": warnings}, rerun)


class _Planner:
    """Finds ample sizes, searches below them for the cheapest that pass, and sums up."""

    def __init__(
        self, question: Question, seeds: range, sweep: Sweep, progress: Progress | None
    ) -> None:
        self._question, self._seeds = question, seeds
        experiment, sized = question.experiment, question.sized
        start = initial_state(experiment, sized, seeds[0])
        self._nodes_needed = [nodes_needed(start, pool) for pool in sized]
        self._held_by_spread = question.losses.held_by_spread(start.world.pods())
        self._window = window_of(start.timeline)
        self._set_aside = unplaceable_dump_pods(experiment, sized, seeds[0])
        inputs = experiment.inputs
        bare_pods = tuple(pod_key(each) for each in inputs.loaded.documents if is_bare(each))
        models = device_models(start)
        reader = Reader(inputs.requirements, self._set_aside, bare_pods, models, inputs.settings)
        self._trials_of = partial(Trials, reader=reader, sweep=sweep, progress=progress)
        self._trials = self._trials_of(question)
        self._other_pools_help: set[str] = set()  # More nodes in those help these workloads.

    def answer(self) -> tuple[Data, Rerun]:
        trials, seeds = self._trials, self._seeds
        tried, ample = self._grow()
        if allowances := self._beyond_help(ample):
            trials.excuse(allowances)
            tried, ample = self._grow()
        runs = trials.readings(seeds, [ample])[ample]
        trials.rule = PassRule(violations_of(runs))
        # If only some requirements are out of reach, it is worth knowing what the others take.
        out_of_reach = trials.rule.excused(ViolationCode.MISSED_REQUIREMENT)
        all_out_of_reach = len(out_of_reach) == len(runs[0].checks) > 0
        if all_out_of_reach or not trials.enough(seeds, [ample])[0]:
            return self._plan(ample, tried, searched=False)
        search = Search(self._question.prices, self._question.limits)
        screen = partial(trials.enough, seeds[:1], case=worst_run(runs).case)
        enough = partial(trials.enough, seeds)
        guess = tuple(
            self._question.losses.to_keep(math.ceil(nodes * _FIRST_GUESS), pool)
            for pool, nodes in zip(self._question.sized, self._nodes_needed, strict=True)
        )
        best = search.cheapest(ample, guess, screen, enough)
        curve = [*search.around(best, -1), best, *search.around(best, 1)]
        return self._plan(best, curve, searched=True)

    def _beyond_help(self, ample: Sizes) -> dict[Case, Allowances]:
        """Count the pods that are stuck even with ample nodes, unless a limit is to blame."""
        question, runs = self._question, self._trials.readings(self._seeds, [ample])[ample]
        if any(map(ge, ample, question.limits)):
            return {}
        allowances = _allowances(runs)
        others = [pool for pool in question.pools.values() if pool not in question.sized]
        if allowances and others:
            sizes = (*ample, *(2 * (pool.size or 0) for pool in others))
            trials = self._trials_of(replace(question, sized=[*question.sized, *others]))
            larger = _allowances(trials.readings(self._seeds[:1], [sizes]).get(sizes, runs))
            self._other_pools_help = {
                key[0]
                for case, allowed in allowances.items()
                for key, pods in allowed.items()
                if larger.get(case, {}).get(key, 0) < pods
            }
        return allowances

    def _grow(self) -> tuple[list[Sizes], Sizes]:
        """Double the pools until they pass, or until doubling no longer helps.

        Return all the sizes that were tried, and the ample ones, which are the last that helped.
        """
        question, improvement = self._question, Improvement()
        wanted = [
            max(_HEADROOM * needed, pool.size or 0, len(pool.zones), 1) + question.losses.nodes
            for pool, needed in zip(question.sized, self._nodes_needed, strict=True)
        ]
        tried: list[Sizes] = []
        useless_doublings = waiting = 0
        while True:
            sizes = tuple(map(min, wanted, question.limits))
            if tried:
                patience = 1 if sum(sizes) > _FEW_NODES else 3
                # A gang shows no progress until it fits whole, which can take a node for each pod.
                any_gang_fits = min(tried[-1]) >= min(waiting, _LARGEST_GANG)
                in_vain = useless_doublings >= patience and any_gang_fits
                if sizes in tried or sum(sizes) > MAX_NODES or in_vain:
                    return tried, tried[-1 - useless_doublings]
            runs = self._trials.readings(self._seeds, [sizes]).get(sizes)
            if runs is None:
                raise self._trials.invalid[sizes]
            _check_input(runs)
            tried.append(sizes)
            if self._trials.rule.passes(violations_of(runs)):
                return tried, sizes
            useless_doublings = 0 if improvement.record(runs) else useless_doublings + 1
            blocked, over_quota = worst_run(runs).blocked, worst_run(runs).refused_by_quota
            waiting = sum(group.pods for group in blocked if group.state == WAITING) - over_quota
            wanted = [2 * size for size in wanted]

    def _plan(self, shown: Sizes, curve: list[Sizes], searched: bool) -> tuple[Data, Rerun]:
        """Sum up the sizes that are shown: the cheapest after a search, and else the ample ones."""
        question, trials = self._question, self._trials
        one_fewer = {
            pool.name: resized(shown, i, shown[i] - 1)
            for i, pool in enumerate(question.sized)
            if searched and shown[i]
        }
        runs = trials.readings(self._seeds, [shown])[shown]
        worst = worst_run(runs)
        is_sampled = searched and bool(worst.case_name)
        others = list(dict.fromkeys([*curve, *one_fewer.values()]))
        runs_of = self._sampled(shown, others, worst) if is_sampled else {}
        runs_of |= trials.readings(self._seeds, [each for each in others if each not in runs_of])
        points = {
            sizes: point(trials.by_pool(sizes), question.pools, runs, trials.rule)
            for sizes, runs in runs_of.items()
        }
        chosen, (unhelped, stay_down) = points[shown], excused_pods(runs, self._other_pools_help)
        met = chosen["met"] and not unhelped
        if unhelped:
            points = {sizes: each | {"met": False} for sizes, each in points.items()}
        misses = {
            name: points[sizes] | {"waited_for": fastest_growing_cause(runs, runs_of[sizes])}
            for name, sizes in one_fewer.items()
            if sizes in points
        }
        usage = usage_by_place(runs) if searched else {}

        def zones_of(name: str | None) -> Data:
            places = sorted(usage, key=str)
            return {zone: usage[pool, zone] for pool, zone in places if pool == name and zone}

        scaled = scaled_pools(runs)
        pools = {
            name: usage.get((name, None), _EMPTY)
            | {
                "today": question.pools[name].size if name in question.pools else 0,
                "sized": any(name == pool.name for pool in question.sized),
                "scaled": name in scaled,
                "zones": zones_of(name),
                "one_fewer": misses.get(name),
            }
            for name in dict.fromkeys([*question.pools, *scaled])
        }
        factors = question.inputs_at(trials.by_pool(shown)).loaded.quota_factors
        limiting = {pool["limiting_resource"] for pool in pools.values() if pool["sized"]}
        summary = {
            "kind": KIND,
            "format": FORMAT,
            "question": question.summary() | self._window,
            "met": met,
            "nodes": chosen["nodes"] if met else None,
            "cost_per_hour": chosen["cost_per_hour"] if met else None,
            "currency": question.experiment.inputs.settings.currency,
            "today": question.today(),
            "types": [],
            "quota_factors": {name: each for name, each in factors.items() if name in limiting},
            "pools": pools if searched else {},
            "zones": zones_of(None),
            "requirements": chosen["requirements"],
            "unhelped": chosen["blocked"] + unhelped,
            "stay_down": stay_down + self._down_beside_failed_nodes(shown, stay_down),
            "down_in_a_loss": down_in_a_loss(runs),
            "hpas": capped_hpas(runs),
            "set_aside": [pod.summary() for pod in self._set_aside],
            "shown": {name: chosen[name] for name in ("sizes", "nodes", "cost_per_hour", "enough")}
            | worst.origin
            | {"waited_for": fastest_growing_cause([], [worst])},
            "out_of_reach": sorted(trials.rule.excused(ViolationCode.MISSED_REQUIREMENT)),
            "curve": [points[sizes] for sizes in sorted(curve, key=sum) if sizes in points],
            "curve_case": worst.case_name if is_sampled else None,
            "seeds": len(self._seeds),
            "seeds_vary": "input" if question.experiment.inputs.is_random else _varied(runs),
            "cases": list(dict.fromkeys(run.case_name for run in runs if run.case_name)),
            "warnings": [*_low_peak_warnings(pools), *dict.fromkeys(self._warnings(runs, chosen))],
        }
        experiment = trials.experiment(shown, worst.case)
        return summary, Rerun(experiment, worst.seed, worst.each_case, self._set_aside)

    def _down_beside_failed_nodes(self, sizes: Sizes, known: list[Data]) -> list[Data]:
        """Fail each zone without deleting it, and describe the workloads that a spread holds down.

        The scheduler goes on counting such a zone, so no number of nodes elsewhere helps them.
        """
        if not (workloads := self._held_by_spread - {row["workload"] for row in known}):
            return []
        failures = Losses(zone=True, keeps_nodes=True)
        trials = self._trials_of(replace(self._question, losses=failures))
        return held_down(trials.readings(self._seeds[:1], [sizes]).get(sizes, []), workloads)

    def _sampled(
        self, shown: Sizes, others: list[Sizes], worst: TrialReading
    ) -> dict[Sizes, list[TrialReading]]:
        """Run other sizes in the case of this run alone, or most of a plan's runs would go to them.

        A smaller size that passes is left out, since it may fail in another case.
        """
        trials, is_random = self._trials, self._question.experiment.inputs.is_random
        seeds = self._seeds if is_random else [worst.seed]
        return {
            sizes: runs
            for sizes, runs in trials.readings(seeds, others, worst.case).items()
            if sum(sizes) > sum(shown) or not trials.rule.passes(violations_of(runs))
        }

    def _warnings(self, runs: list[TrialReading], chosen: Data) -> Iterator[str]:
        worst = worst_run(runs)
        yield from self._question.warnings(chosen["latency"]["max"] or 0)
        if self._held_by_spread:
            yield (
                f"{first_names(sorted(self._held_by_spread))}: a DoNotSchedule spread can hold"
                " replacements back until a lost zone's nodes are deleted, as the sizes assume:"
                " use ScheduleAnyway to recover sooner"
            )
        for workload, size in worst.replicas_set_aside.items():
            yield f"{workload}: set aside with its pending pods: {counted(size, 'more pod')}"
        for workload, size in worst.uncreated_replicas.items():
            replicas = counted(size, "replica")
            yield f"{workload}: no room is planned for {replicas} not made by the end"
        if added := max(run.added_nodes for run in runs):
            yield f"the sizes and cost leave out {counted(added, 'node')} that events add later"
        if given_up := self._trials.rule.excused(ViolationCode.WORK_GIVEN_UP):
            work = given_up[0] + and_more(len(given_up) - 1, ", {}")
            yield f"this happens even with ample nodes, so that work gets no room: {work}"
        if chosen["met"] and chosen["never_placed"]:
            yield f"up to {counted(chosen['never_placed'], 'pod')} had no node when a run ended"
        if chosen["met"] and chosen["preempted"]:
            pods = counted(chosen["preempted"], "pod")
            yield f"at this size, up to {pods} of a run got preempted"
        yield from (text for text in worst.warnings if text not in given_up[:1])


def _allowances(runs: list[TrialReading]) -> dict[Case, Allowances]:
    stuck: dict[Case, list[StuckPods]] = defaultdict(list)
    for run in runs:
        stuck[run.case] += [each for each in run.stuck if not each.is_excused]
    return {case: allowances_for(pods) for case, pods in stuck.items() if pods}


def _varied(runs: list[TrialReading]) -> str:
    """Say what the seeds vary if the input is fixed."""
    differ = len({(run.case_name, run.total_wait) for run in runs}) > len(
        {r.case_name for r in runs}
    )
    return "tie-breaks" if differ or runs[0].draws_ties else "nothing"


def _low_peak_warnings(pools: Mapping[str, Data]) -> Iterator[str]:
    for name, pool in pools.items():
        if pool["sized"] and pool["nodes"] >= _LARGE_POOL and (pool["peak"] or 1) < _LOW_PEAK:
            yield (
                f"no resource of the pool {name} is ever above {percent(pool['peak'])}: its size"
                " comes from where pods are put. A packing scheduler configuration, looser"
                " placement rules or another node size may take far fewer nodes"
            )


def _check_input(runs: list[TrialReading]) -> None:
    """Raise InputError for the faults that show only in a run, and that no size would mend."""
    if not any(run.submitted for run in runs):
        hints = "".join(f"; {text}" for text in runs[0].warnings[:2])
        raise InputError(f"there are no pods to plan for{hints}")
    for checks in zip(*(run.checks for run in runs), strict=True):
        if all(check.unknown for check in checks):
            raise InputError(checks[0].note)
