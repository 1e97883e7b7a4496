"""`plan`: from a question, through the search, to a summary."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from os import PathLike
from typing import Any

from sim.engine.limits import MAX_NODES
from sim.inputs.documents.manifests import pod_key
from sim.objects.errors import InputError
from sim.results.metrics.latency import WAITING
from sim.results.metrics.plain import Data
from sim.results.report.text import percent
from sim.runtime.running import Experiment, Span
from sim.studies.plan.answer import FORMAT, KIND, Plan, Rerun
from sim.studies.plan.aside import hopeless_in_dump
from sim.studies.plan.demand import device_models, first_look, sizes_by_demand
from sim.studies.plan.losses import Losses, is_bare
from sim.studies.plan.parts import fullest
from sim.studies.plan.points import Shortfall, grown_cause, origin, point, worst_run
from sim.studies.plan.question import Question
from sim.studies.plan.reading import Reader, is_enough, is_missed
from sim.studies.plan.search import Search, Sizes, resized
from sim.studies.plan.trials import Progress, Trials
from sim.studies.sweep.sweep import Sweep
from sim.util.text import counted

_MOST_SEEDS = 1000
_HEADROOM = 3  # over the demand, for the first size that is tried
_QUICK = 50  # nodes; beyond them, the search gives up after one fruitless doubling, not three
_LARGEST_GANG = 4096
_SPARSE, _MANY = 0.6, 10  # a peak that needs explaining, in a pool too large for rounding to do so
_EMPTY = {"nodes": 0, "cost_per_hour": None, "limiting_resource": None, "peak": None}


def plan(
    *inputs: Any,
    pool: str | Iterable[str] | None = None,
    like: Any = None,
    require: str | Iterable[str] = (),
    seeds: int | None = None,
    lose_zone: bool = False,
    lose_nodes: int = 0,
    until: Span | None = None,
    warm_up: Span | None = None,
    load: float | None = None,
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
    of the largest nodes. `progress` is called with a line of text before each round of runs. The
    other options are those of `run` and `compare`. Raise InputError for bad input.
    """
    if seeds is not None and (type(seeds) is not int or not 0 < seeds <= _MOST_SEEDS):
        raise InputError(f"seeds: expected a whole number from 1 to {_MOST_SEEDS:,}, not {seeds!r}")
    experiment = Experiment.of(
        inputs,
        until=until,
        warm_up=warm_up,
        load=load,
        repack=repack,
        require=require,
        settings=settings,
        plugins=plugins,
        allow_python=allow_python,
    )
    question = Question.of(experiment, pool, like, Losses(lose_zone, lose_nodes))
    seeds = seeds or (3 if experiment.inputs.is_random else 2)
    with Sweep(workers, dask, cache) as sweep:
        return _Planner(question, range(seeds), sweep, progress).answer()


class _Planner:
    def __init__(
        self, question: Question, seeds: range, sweep: Sweep, progress: Progress | None
    ) -> None:
        self._question, self._seeds = question, seeds
        experiment, sized = question.experiment, question.sized
        start = first_look(experiment, sized, seeds[0])
        self._demand = sizes_by_demand(start, sized)
        self._caveats = list(question.losses.caveats(start.world.pods()))
        self._aside = hopeless_in_dump(experiment, sized, seeds[0])
        documents = experiment.inputs.recipe.documents
        bare = tuple(pod_key(d) for d in documents if is_bare(d))
        reader = Reader(experiment.inputs.requirements, self._aside, bare, device_models(start))
        names = [pool.name for pool in sized]
        self._trials = Trials(experiment, names, question.losses, reader, sweep, progress)

    def answer(self) -> Plan:
        trials, seeds = self._trials, self._seeds
        tried, ample = self._grown()
        readings = trials.readings(seeds, [ample])[ample]
        trials.excuse(readings)
        # What the rest would take is worth knowing, even if some requirement is out of reach.
        trials.waived = {
            row["requirement"]
            for each in readings
            for row in each["requirements"]
            if is_missed(row)
        }
        nothing_left = len(trials.waived) == len(readings[0]["requirements"]) > 0
        if nothing_left or not trials.enough(seeds, [ample])[0]:
            return self._plan(ample, tried, found=False)
        search = Search(self._question.prices, self._question.limits)
        screen, enough = partial(trials.enough, seeds[:1]), partial(trials.enough, seeds)
        guess = tuple(math.ceil(n * 1.25) for n in self._demand)
        best = search.cheapest(ample, guess, screen, enough)
        return self._plan(best, [*search.around(best, -1), best, *search.around(best, 1)], True)

    def _grown(self) -> tuple[list[Sizes], Sizes]:
        """Double the pools until they are enough, or it no longer helps. Return the best too."""
        question, shortfall = self._question, Shortfall()
        wanted = [
            max(_HEADROOM * demand, pool.size or 0, len(pool.zones), 1) + question.losses.nodes
            for pool, demand in zip(question.sized, self._demand, strict=True)
        ]
        tried: list[Sizes] = []
        fruitless = waiting = 0
        while True:
            sizes = tuple(map(min, wanted, question.limits))
            patience = 1 if sum(sizes) > _QUICK else 3
            # A gang shows no progress until it fits whole, which can take a node for each pod.
            in_vain = fruitless >= patience and min(tried[-1]) >= min(waiting, _LARGEST_GANG)
            if tried and (sizes in tried or sum(sizes) > MAX_NODES or in_vain):
                return tried, tried[-1 - fruitless]
            readings = self._trials.readings(self._seeds, [sizes]).get(sizes)
            if readings is None:
                raise self._trials.refused[sizes]
            _check(readings)
            tried.append(sizes)
            if all(map(is_enough, readings)):
                return tried, sizes
            fruitless = 0 if shortfall.shrinks(readings) else fruitless + 1
            waiting = sum(
                r["pods"] for r in worst_run(readings)["blocked"] if r["state"] == WAITING
            )
            wanted = [2 * size for size in wanted]

    def _plan(self, sizes: Sizes, curve: list[Sizes], found: bool) -> Plan:
        question, trials = self._question, self._trials
        fewer = {
            pool.name: resized(sizes, i, sizes[i] - 1)
            for i, pool in enumerate(question.sized)
            if found and sizes[i]
        }
        readings = trials.readings(self._seeds, list(dict.fromkeys([*curve, *fewer.values()])))
        points = {
            s: point(trials.named(s), question.pools, each, trials.waived)
            for s, each in readings.items()
        }
        own, chosen = readings[sizes], points[sizes]
        worst, met = worst_run(own), chosen["met"]
        misses = {
            name: points[each] | {"waited_for": grown_cause(own, readings[each])}
            for name, each in fewer.items()
            if each in points
        }
        parts = fullest(own) if found else {}
        pools = {
            name: parts.get((name, None), _EMPTY)
            | {
                "today": pool.size,
                "sized": pool in question.sized,
                "zones": {z: parts[p, z] for p, z in sorted(parts, key=str) if p == name and z},
                "one_fewer": misses.get(name),
            }
            for name, pool in question.pools.items()
        }
        summary = {
            "kind": KIND,
            "format": FORMAT,
            "met": met,
            "nodes": chosen["nodes"] if met else None,
            "cost_per_hour": chosen["cost_per_hour"] if met else None,
            "pools": pools if found else {},
            "zones": {z: parts[p, z] for p, z in sorted(parts, key=str) if p is None and z},
            "requirements": chosen["requirements"],
            "unhelped": chosen["blocked"],
            "set_aside": [asdict(each) for each in self._aside],
            "shown": {name: chosen[name] for name in ("sizes", "nodes", "cost_per_hour", "enough")}
            | origin(worst)
            | {"waited_for": grown_cause([], [worst])},
            "out_of_reach": sorted(trials.waived),
            "curve": [points[each] for each in sorted(curve, key=sum) if each in points],
            "seeds": len(self._seeds),
            "seeds_vary": "input" if question.experiment.inputs.is_random else "tie-breaks",
            "cases": list(dict.fromkeys(filter(None, (origin(each)["case"] for each in own)))),
            "warnings": [*_sparse(pools), *dict.fromkeys(self._warnings(own, chosen))],
        }
        experiment = trials.experiment(sizes, worst["case"])
        return Plan(summary, Rerun(experiment, worst["seed"], worst["each"], self._aside))

    def _warnings(self, readings: list[Data], chosen: Data) -> Iterator[str]:
        yield from self._question.warnings(chosen["latency"]["max"] or 0)
        yield from self._caveats
        for workload, size in worst_run(readings)["set_aside"].items():
            yield f"{workload}: set aside with its pending pods: {counted(size, 'more pod')}"
        for workload, size in worst_run(readings)["not_made"].items():
            replicas = counted(size, "replica")
            yield f"{workload}: no room is planned for {replicas} not made by the end"
        if added := max(each["added_nodes"] for each in readings):
            yield f"the sizes and cost leave out {counted(added, 'node')} that events add later"
        if lost := list(self._trials.inevitable):
            more = f", and {len(lost) - 1:,} more" if lost[1:] else ""
            yield f"this happens even with ample nodes, so that work gets no room: {lost[0]}{more}"
        if chosen["met"] and chosen["never_placed"]:
            yield f"up to {counted(chosen['never_placed'], 'pod')} had no node when a run ended"
        if chosen["met"] and chosen["preempted"]:
            pods = counted(chosen["preempted"], "pod")
            yield f"at this size, up to {pods} of a run got preempted"
        yield from (text for text in worst_run(readings)["warnings"] if text not in lost[:1])


def _sparse(pools: Mapping[str, Data]) -> Iterator[str]:
    for name, pool in pools.items():
        if pool["sized"] and pool["nodes"] >= _MANY and (pool["peak"] or 1) < _SPARSE:
            yield (
                f"no resource of the pool {name} is ever above {percent(pool['peak'])}: its size"
                " comes from where pods are put. A packing scheduler configuration, looser"
                " placement rules or another node size may take far fewer nodes"
            )


def _check(readings: list[Data]) -> None:
    """These faults show only in a run, and no number of nodes would mend them."""
    if not any(each["pods"] for each in readings):
        hints = "".join(f"; {text}" for text in readings[0]["warnings"][:2])
        raise InputError(f"there are no pods to plan for{hints}")
    for rows in zip(*(each["requirements"] for each in readings), strict=True):
        if all(row["unknown"] for row in rows):
            raise InputError(rows[0]["note"])
