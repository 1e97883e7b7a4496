"""Whether some workloads fit into a cluster, and how many more copies of them would."""

from __future__ import annotations

import copy
import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sim.engine.api.store import Store
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND, format_duration
from sim.objects.values.quantity import PODS, unit_size
from sim.results.metrics.plain import Data
from sim.runtime.running import Experiment, RunOptions, Span
from sim.studies.fit.cluster import FrozenCluster
from sim.studies.fit.copies import Copies
from sim.util.garbage_collection import fewer_collections

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_PODS = 100_000  # in further copies, unless the user says how many to try
_BESIDE_THE_POINT = re.compile("runs? for ever|the input has no pods")  # of a run's warnings


class Fit:
    """What `fit` found. It is true if the workloads fit."""

    def __init__(self, summary: Data) -> None:
        self._summary = summary

    def __bool__(self) -> bool:
        return bool(self._summary["fits"])

    @property
    def more_copies(self) -> int:
        """How many more whole copies fit. If `runs_out` is None, at least so many do."""
        return int(self._summary["more_copies"])

    @property
    def runs_out(self) -> str | None:
        """What refuses the first copy that does not fit, such as `Insufficient cpu`."""
        cause: str | None = self._summary["runs_out"]
        return cause

    @property
    def pods(self) -> DataFrame:
        """A row for each pod of the workloads, with its node or the reason that it has none.

        `admitted` is Kueue's answer, and None for a pod that it does not queue.
        """
        columns = ["pod", "workload", "node", "pool", "zone", "message", "admitted"]
        return self._frame("pods", columns)

    @property
    def victims(self) -> DataFrame:
        """A row for each pod that the workloads would preempt."""
        return self._frame("victims", ["pod", "workload", "priority", "node"])

    def summary(self) -> Data:
        """Plain JSON data. Amounts are cores, GiB or devices."""
        return copy.deepcopy(self._summary)

    def __repr__(self) -> str:
        from sim.results.report import blocks
        from sim.studies.fit import page as fit_page

        return blocks.as_text(*fit_page.overview(self._summary))

    def _repr_html_(self) -> str:
        from sim.results.report import page
        from sim.studies.fit import page as fit_page

        return page.fragment(*fit_page.overview(self._summary))

    def _frame(self, name: str, columns: list[str]) -> DataFrame:
        import pandas as pd

        return pd.DataFrame(self._summary[name], columns=columns)


def fit(
    *workloads: Any,
    into: Any,
    preempt: bool = False,
    max_copies: int | None = None,
    seed: int = 0,
    until: Span | None = None,
    load: float | None = None,
    repack: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    allow_python: bool = False,
) -> Fit:
    """Schedule `workloads` (manifests or tables) into a cluster, then copies until one is refused.

    `into` is what `run` takes, or a list of it. Workloads that would preempt other pods fit only
    with `preempt`. The other options are those of `run`. Raise InputError for bad input.
    """
    if max_copies is not None and (type(max_copies) is not int or max_copies < 0):
        raise InputError(f"max copies: expected a whole number from 0, not {max_copies!r}")
    options = RunOptions(
        until,
        load=load,
        repack=repack,
        settings=settings,
        plugins=plugins,
        allow_python=allow_python,
    )
    experiment = Experiment.of(into if isinstance(into, list | tuple) else [into], options)
    with fewer_collections():
        return Fit(_study(workloads, experiment, seed, preempt, max_copies))


def _study(
    workloads: tuple[Any, ...], experiment: Experiment, seed: int, preempt: bool, most: int | None
) -> Data:
    cluster = FrozenCluster(experiment, seed)
    store, ledger = cluster.world.store, cluster.world.ledger
    pending = sorted(key for key, pod in store.pods.items() if not pod.node)
    no_nodes = InputError(f"{', '.join(experiment.sources[:3]) or 'into'}: has no nodes")
    if not (store.all(Node) or store.unlimited):
        raise no_nodes
    if cluster.time:
        ledger.warn(f"the cluster is taken as it is at {format_duration(cluster.time / SECOND)}")
    if strays := cluster.world.controllers.watchdog.strays:
        ledger.warn(strays)

    copies = Copies(workloads, cluster)
    titles, copied = copies.titles, copies.copied
    pods = list(titles)
    queued = {pod for pod in pods if pod.admission_request or pod.gated}
    if store.unlimited and not queued:
        raise InputError(f"{no_nodes}, and no queue takes these pods: nothing would limit them")
    first = _settled(cluster, pods, set(pods), preempt)
    admission_requests = {pod.admission_request for pod in queued if pod.admission_request}
    held = {
        pod
        for admission_request in admission_requests
        for each in admission_request.waiting.values()
        for pod in each
    }
    admitted = {pod: not (pod in held or pod.gated) for pod in queued}
    summary: Data = {
        "format": 1,
        "fits": first.fits,
        "preempt": preempt,
        "nodes": len(store.all(Node)),
        "pods": [
            _row(pod, titles[pod], store, first.refusals) | {"admitted": admitted.get(pod)}
            for pod in pods
        ],
        "victims": [
            {"pod": v.key, "workload": v.shape.workload, "priority": v.priority, "node": v.node}
            for v in first.victims
        ],
        "already_pending": pending,
    }
    summary["resources"] = _resources(cluster, copied or pods)
    most = max(1, MOST_PODS // max(1, len(copied))) if most is None else most
    more, last, own = 0, first, set(pods)
    while last.fits and copied and more < most:
        made = copies.add(more + 2)
        own.update(made)
        last = _settled(cluster, made, own, preempt)
        more += last.fits
    cause, message = (None, None) if last.fits else last.cause
    return summary | {
        "more_copies": more,
        "pods_in_a_copy": len(copied),
        "runs_out": cause,
        "message": message,
        "warnings": [text for text in ledger.warnings if not _BESIDE_THE_POINT.search(text)],
    }


@dataclasses.dataclass(frozen=True)
class _Outcome:
    fits: bool
    refusals: dict[Pod, tuple[str, str]]
    victims: list[Pod]
    cause: tuple[str, str] = ("", "")


def _settled(cluster: FrozenCluster, pods: list[Pod], own: set[Pod], preempt: bool) -> _Outcome:
    """Of pods that have had their first try."""
    before = cluster.refusals(pods)
    if not before and not cluster.victims:
        return _Outcome(True, {}, [])
    cluster.settle()
    after = cluster.refusals([pod for pod in pods if not pod.gone])
    after |= dict.fromkeys(
        (pod for pod in pods if pod.gone), ("", "it is preempted by another of these pods")
    )
    victims, cluster.victims = cluster.victims, []
    if not after and own.isdisjoint(victims) and (preempt or not victims):
        return _Outcome(True, {}, victims)
    causes = Counter(each for each in after.values() if each[0])
    causes = causes or Counter(each for each in before.values() if each[0])
    unknown = next(iter(after.values()), ("", "there is room only if pods are preempted"))[1]
    return _Outcome(
        False, after, victims, max(causes, key=causes.__getitem__, default=(unknown,) * 2)
    )


def _row(pod: Pod, title: str, store: Store, refusals: dict[Pod, tuple[str, str]]) -> Data:
    node = None if pod in refusals else store.all(Node).get(pod.node or "")
    return {
        "pod": pod.key,
        "workload": title,
        "node": None if pod in refusals else pod.node,
        "pool": node and node.pool,
        "zone": (node and node.zone) or None,
        "message": refusals[pod][1] if pod in refusals else None,
    }


def _resources(cluster: FrozenCluster, pods: list[Pod]) -> Data:
    asked: Counter[str] = Counter()
    for pod in pods:
        asked.update(pod.shape.requests)
    asked[PODS] = len(pods)
    free = cluster.free(pods)
    return {
        name: {"requested": amount / unit_size(name), "free": float(free[name]) / unit_size(name)}
        for name, amount in (+asked).items()
    }
