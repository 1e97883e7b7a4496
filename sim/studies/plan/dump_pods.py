"""The pods that were pending in a dump, and that no number of nodes would help.

They are not excused as violations are, because they would still spoil every metric that a
requirement reads. They are found once, before the search, and taken out of each run's result.
"""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from sim.engine.causes import CauseCode
from sim.engine.ledger import NONE
from sim.inputs.building.pools import Pool
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import is_core, pod_key, section
from sim.inputs.input_warnings import InputWarnings
from sim.inputs.loading import Inputs
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document
from sim.results.facts import Facts
from sim.results.units import Data
from sim.runtime.result import Result
from sim.runtime.running import Experiment
from sim.util.arrays import Ints, Mask


@dataclass(frozen=True)
class UnplaceableDumpPod:
    """A pod that was pending in a dump, and that stays so however many nodes are added."""

    pod: str
    workload: str  # It is empty for a bare pod.
    reason: str
    message: str
    unplaceable: bool  # The pod would fit no node even if all were empty.
    held: bool  # A plugin or a quota holds the pod, or no scheduler serves it.

    def summary(self) -> Data:
        keys = ("pod", "workload", "reason", "message", "unplaceable")
        return {key: getattr(self, key) for key in keys}


def unplaceable_dump_pods(
    experiment: Experiment, pools: Sequence[Pool], seed: int
) -> tuple[UnplaceableDumpPod, ...]:
    """Run the dump alone with ever more empty nodes, and return its pods that stay pending."""
    loaded = experiment.inputs.loaded
    replaced = [kind for trace in loaded.traces for kind in as_list(trace.spec.replaces)]
    documents = dumps.without_kinds(list(loaded.documents), replaced, "", InputWarnings().warn)
    pending = {pod_key(document): document for document in documents if _is_pending(document)}
    short_sets = _short_sets(documents)
    if not (pending or short_sets):
        return ()
    experiment = dataclasses.replace(experiment, covers_cron_cycle=False)
    dump_alone = Inputs(
        dataclasses.replace(
            loaded,
            documents=tuple(documents),
            traces=(),
            events=(),
            workloads={},
            require=(),
            until=None,
            warm_up=None,
            load=None,
            traffic=None,
            repack=None,
        )
    )
    extra_nodes, unplaced_before = max(1, *(len(pool.zones) for pool in pools)), math.inf
    while True:
        sizes = {pool.name: (pool.size or 0) + extra_nodes for pool in pools}
        grown = experiment.with_inputs(dump_alone.replace(pool_sizes=sizes))
        facts = grown.with_copied_plugins().run(seed)._facts
        keys = map(facts.pod_key, facts.unplaced.pod.tolist())
        left = {key: row for row, key in enumerate(keys) if key in pending}
        if not left or len(facts.unplaced.pod) >= unplaced_before:
            found = [
                _described(facts, left[k], bool(dumps.owner_of(pending[k]))) for k in sorted(left)
            ]
            return (*found, *_refused_replicas(facts, short_sets))
        extra_nodes, unplaced_before = 2 * extra_nodes, len(facts.unplaced.pod)


def _short_sets(documents: list[Document]) -> set[str]:
    """Name the dumped ReplicaSets that lack pods, if there is a quota that could be the cause."""
    if not any(is_core(each, "ResourceQuota") and dumps.is_dumped(each) for each in documents):
        return set()
    pods = Counter(
        dumps.owner_of(d) for d in documents if d.kind == "Pod" and not dumps.is_finished(d)
    )
    return {
        pod_key(each)
        for each in documents
        if each.kind == "ReplicaSet" and dumps.is_dumped(each)
        if pods[dumps.key_of(each)] < dumps.replicas_of(each)
    }


def _refused_replicas(facts: Facts, sets: set[str]) -> list[UnplaceableDumpPod]:
    """List the pods of these ReplicaSets that a quota refuses, as it did in the real cluster."""
    unplaced, codes = facts.unplaced, facts.names.cause_codes
    return [
        _described(facts, row, has_owner=True)
        for row, pod in enumerate(unplaced.pod.tolist())
        if codes[unplaced.cause[row]] == CauseCode.QUOTA
        and facts.pod_key(pod).rpartition("-")[0] in sets
    ]


def _described(facts: Facts, row: int, has_owner: bool) -> UnplaceableDumpPod:
    """Describe the pod in one row of `facts.unplaced`."""
    names, unplaced = facts.names, facts.unplaced
    cause, shape = unplaced.cause[row], facts.pods.shape[unplaced.pod[row]]
    return UnplaceableDumpPod(
        pod=facts.pod_key(unplaced.pod[row]),
        workload=names.workloads[facts.shapes.workload[shape]] if has_owner else "",
        reason=names.causes[cause][1],
        message=names.messages[unplaced.message[row]],
        unplaceable=bool(unplaced.unplaceable[row]),
        held=names.cause_codes[cause] in (CauseCode.HELD, CauseCode.NO_SCHEDULER, CauseCode.QUOTA),
    )


def _is_pending(document: Document) -> bool:
    if not is_core(document, "Pod") or dumps.node_of(document) or dumps.is_finished(document):
        return False
    return dumps.is_dumped(document) or section(document.data, "status").get("phase") == "Pending"


def without_dump_pods(
    result: Result, pods: Sequence[UnplaceableDumpPod]
) -> tuple[Result, dict[str, int]]:
    """Return the result as if these pods had never existed, and how many others went with them.

    The others are further replicas of a pod that is refused whatever the nodes hold. They are
    counted by workload.
    """
    if not pods:
        return result, {}
    facts = result._facts
    unplaced, names = facts.unplaced, facts.names
    row_of = {facts.pod_key(pod): row for row, pod in enumerate(unplaced.pod.tolist())}
    shape = facts.pods.shape[unplaced.pod]
    workload = np.array(names.workloads, object)[facts.shapes.workload[shape]]
    asked = np.column_stack([facts.requested(name)[shape] for name in names.resources])
    dropped = np.zeros(len(shape), np.bool_)
    dropped[[row_of[pod.pod] for pod in pods if pod.pod in row_of]] = True
    listed = dropped.copy()
    seen: set[tuple[str, int, bytes]] = set()
    for pod in pods:
        if not pod.workload:
            continue
        row = row_of.get(pod.pod)
        if row is None:
            # It took the place of a replica that had lost its node, so that one goes instead.
            dropped[np.flatnonzero((workload == pod.workload) & ~dropped)[:1]] = True
        elif (kind := (pod.workload, unplaced.cause[row], asked[row].tobytes())) not in seen:
            seen.add(kind)
            replicas = (workload == pod.workload) & (asked == asked[row]).all(axis=1)
            if pod.held:
                dropped |= replicas & (unplaced.cause == unplaced.cause[row])
            elif pod.unplaceable:
                dropped |= replicas & unplaced.unplaceable
    others, sizes = np.unique(workload[dropped & ~listed].astype(str), return_counts=True)
    kept = np.ones(len(facts.pods.shape), np.bool_)
    kept[unplaced.pod[dropped]] = False
    return Result(with_only(facts, kept)), dict(zip(others.tolist(), sizes.tolist(), strict=True))


def with_only(facts: Facts, kept: Mask) -> Facts:
    """Keep some of the pods, and renumber them in every table that refers to pods."""
    new_number: Ints = np.cumsum(kept) - 1

    def rows(table: Any, *pod_columns: str) -> Any:
        stays = np.all([kept[getattr(table, name)] for name in pod_columns], axis=0)
        table = type(table)(*(column[stays] for column in table))
        return table._replace(**{name: new_number[getattr(table, name)] for name in pod_columns})

    activities = rows(facts.activities, "pod")
    return dataclasses.replace(
        facts,
        names=msgspec.structs.replace(facts.names, pods=list(compress(facts.names.pods, kept))),
        pods=type(facts.pods)(*(column[kept] for column in facts.pods)),  # type: ignore[arg-type]
        unplaced=rows(facts.unplaced, "pod"),
        stints=rows(facts.stints, "pod"),
        waits=rows(facts.waits, "pod"),
        activities=activities._replace(
            stopped_by=np.append(new_number, NONE)[activities.stopped_by]
        ),
        pod_devices=rows(facts.pod_devices, "pod"),
        preemptions=rows(facts.preemptions, "preemptor", "victim"),
    )
