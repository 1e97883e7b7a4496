"""Pods that were pending in a dump and that no number of nodes would help."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from sim.inputs.building.pools import Pool
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import is_core, pod_key, section
from sim.inputs.loading import Inputs
from sim.inputs.notes import Notes
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data
from sim.runtime.result import Result
from sim.runtime.running import Experiment
from sim.studies.plan.demand import afresh
from sim.util.arrays import Ints, Mask

_OUTSIDE_THE_QUEUE = ("held by ", "no scheduler of that name")


@dataclass(frozen=True)
class Aside:
    pod: str
    workload: str  # empty for a bare pod
    reason: str
    message: str
    unplaceable: bool  # it would fit no node even if all were empty


def hopeless_in_dump(experiment: Experiment, pools: Sequence[Pool], seed: int) -> tuple[Aside, ...]:
    """Add empty nodes to the dump, with no other input, for as long as that places more pods."""
    recipe = experiment.inputs.recipe
    replaced = [kind for trace in recipe.traces for kind in as_list(trace.spec.replaces)]
    documents = dumps.without_kinds(list(recipe.documents), replaced, "", Notes().warn)
    pending = {pod_key(d): d for d in documents if _is_pending(d)}
    if not pending:
        return ()
    alone: dict[str, Any] = {"traces": (), "events": (), "workloads": {}, "require": ()}
    alone["documents"] = tuple(documents)
    unset: dict[str, Any] = dict.fromkeys(("until", "warm_up", "load", "repack"))
    inputs = Inputs(dataclasses.replace(recipe, **alone, **unset))
    extra, before = max(1, *(len(pool.zones) for pool in pools)), None
    while True:
        sizes = {pool.name: (pool.size or 0) + extra for pool in pools}
        facts = afresh(experiment, inputs.replace(pool_sizes=sizes)).run(seed)._facts
        keys = map(facts.pod_key, facts.unplaced.pod.tolist())
        left = {key: row for row, key in enumerate(keys) if key in pending}
        if not left or (before is not None and len(facts.unplaced.pod) >= before):
            break
        extra, before = 2 * extra, len(facts.unplaced.pod)
    names, unplaced = facts.names, facts.unplaced
    return tuple(
        Aside(
            key,
            names.workloads[facts.shapes.workload[facts.pods.shape[unplaced.pod[row]]]]
            if dumps.owner_of(pending[key])
            else "",
            names.causes[unplaced.cause[row]][1],
            names.messages[unplaced.message[row]],
            bool(unplaced.unplaceable[row]),
        )
        for key, row in sorted(left.items())
    )


def _is_pending(document: Document) -> bool:
    if not is_core(document, "Pod") or dumps.node_of(document) or dumps.is_finished(document):
        return False
    return dumps.is_dumped(document) or section(document.data, "status").get("phase") == "Pending"


def without(result: Result, aside: Sequence[Aside]) -> tuple[Result, Data]:
    """The result as if these pods had never been, and how many others of each workload went too.

    Those are its further replicas, where the pod is refused whatever the nodes hold.
    """
    if not aside:
        return result, {}
    facts = result._facts
    unplaced, names = facts.unplaced, facts.names
    row_of = {facts.pod_key(pod): row for row, pod in enumerate(unplaced.pod.tolist())}
    shape = facts.pods.shape[unplaced.pod]
    workload = np.array(names.workloads, object)[facts.shapes.workload[shape]]
    asked = np.column_stack([facts.asked(name)[shape] for name in names.resources])
    goes = np.zeros(len(shape), np.bool_)
    goes[[row_of[each.pod] for each in aside if each.pod in row_of]] = True
    named = goes.copy()
    done: set[tuple[str, int, bytes]] = set()
    for each in (each for each in aside if each.workload):
        row = row_of.get(each.pod)
        if row is None:  # it took the place of a replica that had lost its node
            goes[np.flatnonzero((workload == each.workload) & ~goes)[:1]] = True
        elif (kind := (each.workload, unplaced.cause[row], asked[row].tobytes())) not in done:
            done.add(kind)
            kin = (workload == each.workload) & (asked == asked[row]).all(axis=1)
            if each.reason.startswith(_OUTSIDE_THE_QUEUE):
                goes |= kin & (unplaced.cause == unplaced.cause[row])
            elif each.unplaceable:
                goes |= kin & unplaced.unplaceable
    others, sizes = np.unique(workload[goes & ~named].astype(str), return_counts=True)
    kept = np.ones(len(facts.pods.shape), np.bool_)
    kept[unplaced.pod[goes]] = False
    return Result(_only(facts, kept)), dict(zip(others.tolist(), sizes.tolist(), strict=True))


def _only(facts: Facts, kept: Mask) -> Facts:
    number: Ints = np.cumsum(kept) - 1

    def rows(table: Any, *pods: str) -> Any:
        stays = np.all([kept[getattr(table, name)] for name in pods], axis=0)
        table = type(table)(*(column[stays] for column in table))
        return table._replace(**{name: number[getattr(table, name)] for name in pods})

    return dataclasses.replace(
        facts,
        names=msgspec.structs.replace(facts.names, pods=list(compress(facts.names.pods, kept))),
        pods=type(facts.pods)(*(column[kept] for column in facts.pods)),  # type: ignore[arg-type]
        unplaced=rows(facts.unplaced, "pod"),
        stints=rows(facts.stints, "pod"),
        waits=rows(facts.waits, "pod"),
        preemptions=rows(facts.preemptions, "preemptor", "victim"),
    )
