"""`sim.fit`, and the `Fit` that it returns."""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sim.engine.api.store import Store
from sim.objects.errors import InputError, Remark, RunOnlyWarning
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND, format_duration
from sim.objects.values.quantity import PODS, unit_size
from sim.results.units import Data
from sim.runtime.running import Experiment, RunOptions, Span
from sim.studies.fit.cluster import FrozenCluster, PendingReason
from sim.studies.fit.copies import Copies
from sim.util.garbage_collection import fewer_collections

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_PODS = 100_000  # Without `max_copies`, counting stops when the copies have this many pods.


class Fit:
    """The answer of `fit`. It is true if the workloads fit."""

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
        """Return the answer as plain JSON data. Amounts are cores, GiB or devices."""
        return copy.deepcopy(self._summary)

    def __repr__(self) -> str:
        from sim.results.report.console import as_text
        from sim.studies.fit import page as fit_page

        return as_text(*fit_page.overview(self._summary))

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
    namespace: str | None = None,
    preempt: bool = False,
    max_copies: int | None = None,
    seed: int = 0,
    until: Span | None = None,
    load: float | None = None,
    traffic: Any = None,
    repack: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    allow_python: bool = False,
) -> Fit:
    """Schedule `workloads` (manifests or tables) into a cluster, then copies until one is refused.

    `into` is what `run` takes, or a list of it. A workload that it has already is replaced, and
    must roll out. Workloads that would preempt other pods fit only with `preempt`.
    `namespace` is that of the manifests that name none. The other options are those of `run`.
    Raise InputError for bad input.
    """
    if max_copies is not None and (type(max_copies) is not int or max_copies < 0):
        raise InputError(f"max copies: expected a whole number from 0, not {max_copies!r}")
    options = RunOptions(
        until,
        load=load,
        traffic=traffic,
        repack=repack,
        settings=settings,
        plugins=plugins,
        allow_python=allow_python,
    )
    experiment = Experiment.of(into if isinstance(into, list | tuple) else [into], options)
    with fewer_collections():
        return Fit(_study(workloads, namespace, experiment, seed, preempt, max_copies))


def _study(
    workloads: tuple[Any, ...],
    namespace: str | None,
    experiment: Experiment,
    seed: int,
    preempt: bool,
    max_copies: int | None,
) -> Data:
    """Add the workloads, and then copies of them until one fails. Return the summary."""
    cluster = FrozenCluster(experiment, seed)
    store, ledger = cluster.world.store, cluster.world.ledger
    already_pending = [p for p in (*store.pods.values(), *store.refused) if not p.node]
    no_nodes = f"{', '.join(experiment.sources[:3]) or 'into'}: has no nodes"
    if not (store.all(Node) or store.unlimited or cluster.has_autoscaler):
        raise InputError(no_nodes)
    if cluster.time:
        ledger.warn(
            Remark(f"the cluster is taken as it is at {format_duration(cluster.time / SECOND)}")
        )
    if strays := cluster.world.controllers.watchdog.unknown_nodes_warning:
        ledger.warn(strays)

    copies = Copies(workloads, cluster, namespace)
    titles, copied = copies.titles, copies.copied
    pods = list(titles)
    queued = {pod for pod in pods if pod.admission_request or pod.gated}
    if store.unlimited and not queued:
        raise InputError(f"{no_nodes}, and no queue takes these pods: nothing would limit them")
    first = _outcome(cluster, pods, set(pods), preempt)
    admitted = _admitted(queued)
    over_quota = sum(pod in store.refused for pod in pods)
    summary: Data = {
        "format": 1,
        "fits": first.fits,
        "preempt": preempt,
        "nodes": len(store.all(Node)),
        "pods": [
            _pod_row(pod, titles[pod], store, first.pending.get(pod), admitted.get(pod))
            for pod in pods
        ],
        "replaced": copies.replaced,
        "replicas": copies.replicas,
        "refused_surge": copies.refused_surge,
        "refused_by_quota": over_quota,
        "victims": [
            {"pod": v.key, "workload": v.shape.workload, "priority": v.priority, "node": v.node}
            for v in first.victims
        ],
        "already_pending": sorted(p.key for p in already_pending if not (p.gone or p in titles)),
        "resources": _resources(cluster, copied or pods),
    }
    scales = cluster.has_autoscaler and any(not pod.gone for pod in first.pending)
    summary["autoscaling"] = _autoscaling(cluster, pods) if scales else None
    if max_copies is None:
        max_copies = max(1, MOST_PODS // max(1, len(copied)))
    more_copies, last, added = 0, first, set(pods)
    while last.fits and copied and more_copies < max_copies:
        new_pods = copies.add(more_copies + 2)
        added.update(new_pods)
        last = _outcome(cluster, new_pods, added, preempt)
        if last.fits:
            more_copies += 1
    cause, message = last.runs_out or (None, None)
    return summary | {
        "more_copies": more_copies,
        "pods_in_a_copy": len(copied),
        "runs_out": cause,
        "message": message,
        "warnings": ledger.warnings.lines(without=(RunOnlyWarning,)),
    }


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """What became of the pods of one copy."""

    pending: dict[Pod, PendingReason]
    victims: list[Pod]
    runs_out: PendingReason | None = None  # It is the main reason, if the copy does not fit.

    @property
    def fits(self) -> bool:
        return self.runs_out is None


def _outcome(cluster: FrozenCluster, pods: list[Pod], added: set[Pod], preempt: bool) -> _Outcome:
    """Let the cluster settle after these pods' first try. No pod in `added` may be preempted."""
    before = cluster.pending_reasons(pods)
    if not before and not cluster.victims:
        return _Outcome({}, [])
    cluster.settle()
    after = cluster.pending_reasons([pod for pod in pods if not pod.gone])
    preempted = PendingReason("", "it is preempted by another of these pods")
    after |= {pod: preempted for pod in pods if pod.gone}
    victims, cluster.victims = cluster.victims, []
    if not after and added.isdisjoint(victims) and (preempt or not victims):
        return _Outcome({}, victims)
    for reasons in (after, before):
        if counts := Counter(reason for reason in reasons.values() if reason.cause):
            return _Outcome(after, victims, max(counts, key=counts.__getitem__))
    messages = (reason.message for reason in after.values())
    message = next(messages, "there is room only if pods are preempted")
    return _Outcome(after, victims, PendingReason(message, message))


def _autoscaling(cluster: FrozenCluster, pods: list[Pod]) -> Data:
    """Give the nodes that autoscalers would add for the pods, and how many would still wait."""
    nodes = cluster.nodes_to_add(pods)
    kinds = Counter((node.pool, node.instance_type or None, node.price) for node in nodes)
    return {
        "nodes": [
            {"pool": pool, "type": name, "count": count, "price": price}
            for (pool, name, price), count in kinds.items()
        ],
        "pods_without_node": sum(not pod.node for pod in pods),
    }


def _admitted(queued: set[Pod]) -> dict[Pod, bool]:
    """Tell, for each pod that goes through a queue, whether the queue has let it in."""
    requests = {pod.admission_request for pod in queued if pod.admission_request}
    held = {pod for request in requests for pods in request.waiting.values() for pod in pods}
    return {pod: not (pod in held or pod.gated) for pod in queued}


def _pod_row(
    pod: Pod, title: str, store: Store, pending: PendingReason | None, admitted: bool | None
) -> Data:
    node = None if pending else store.all(Node).get(pod.node or "")
    return {
        "pod": pod.key,
        "workload": title,
        "node": None if pending else pod.node,
        "pool": node.pool if node else None,
        "zone": node.zone if node and node.zone else None,
        "message": pending.message if pending else None,
        "admitted": admitted,
    }


def _resources(cluster: FrozenCluster, pods: list[Pod]) -> Data:
    """Give what one copy requests of each resource, and what is free where it may run."""
    asked: Counter[str] = Counter()
    for pod in pods:
        asked.update(pod.shape.requests)
    asked[PODS] = len(pods)
    free = cluster.free(pods)
    return {
        name: {"requested": amount / unit_size(name), "free": float(free[name]) / unit_size(name)}
        for name, amount in (+asked).items()
    }
