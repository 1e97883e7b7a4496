"""Reads what each pod asked for, and when it was created, bound and ended."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from sim.engine.limits import MAX_PODS, check_count
from sim.live.prometheus.client import Series
from sim.live.prometheus.names import Names
from sim.live.prometheus.queries import HOUR, Period, Queries, merged
from sim.live.prometheus.scrapes import Scrapes
from sim.objects.errors import InputError
from sim.objects.pods.podspec import DEFAULT_SCHEDULER
from sim.util.text import counted, first_few

# A fact holds a metric and its labels about the pod, in the order of `_FACTS`.
Fact = tuple[str, ...]

REQUESTS, CONTAINER = "kube_pod_container_resource_requests", "kube_pod_container_info"
INIT_REQUESTS = "kube_pod_init_container_resource_requests"
INIT_CONTAINER, TOLERATION = "kube_pod_init_container_info", "kube_pod_tolerations"
LABELS, NODE_SELECTOR = "kube_pod_labels", "kube_pod_nodeselectors"
OVERHEAD = {"kube_pod_overhead_cpu_cores": "cpu", "kube_pod_overhead_memory_bytes": "memory"}
TOLERATION_FIELDS = ("key", "operator", "value", "effect", "toleration_seconds")

_INFO, _PHASE = "kube_pod_info", "kube_pod_status_phase"
_CREATED, _SCHEDULED = "kube_pod_created", "kube_pod_status_scheduled_time"
_IDENTITY = ("namespace", "pod", "uid")
_INFO_LABELS = ("node", "host_ip", "created_by_kind", "created_by_name", "priority_class")
_TIMES = {
    _CREATED: "created",
    _SCHEDULED: "bound",
    "kube_pod_start_time": "started",
    "kube_pod_completion_time": "completed",
}
_FACTS: dict[str, tuple[str, ...]] = {
    REQUESTS: ("container", "resource"),
    INIT_REQUESTS: ("container", "resource"),
    CONTAINER: ("container",),
    INIT_CONTAINER: ("container", "restart_policy"),
    TOLERATION: TOLERATION_FIELDS,
    **dict.fromkeys(OVERHEAD, ()),
}
_FINISHED = 'phase=~"Succeeded|Failed"'
_FLAGS = (
    (_PHASE, _FINISHED, "finished"),
    ("kube_pod_status_reason", 'reason=~"Evicted|NodeLost|Shutdown|Preempt.*|Term.*"', "disrupted"),
    ("kube_pod_status_disruption_reason", "", "disrupted"),
)
_MOMENT = 0.001


@dataclass(slots=True, eq=False)
class PodLife:
    """One pod. A time is 0 while it is not known, and infinite if it never came."""

    namespace: str
    name: str
    uid: str
    first_hour: int  # These are the ends of the first and last hour in which it was seen.
    last_hour: int = 0
    node: str = ""
    owner_kind: str = ""
    owner_name: str = ""
    priority_class: str = ""
    # Pods that are alike share these. They are sorted, and each has its greatest value.
    facts: tuple[tuple[Fact, float], ...] = ()
    created: float = 0
    bound: float = 0
    started: float = 0
    completed: float = 0
    end: float = 0
    finished: int = 0  # These are the ends of the first days on which it was so, or 0.
    disrupted: int = 0

    @property
    def cores(self) -> float:
        """The CPU that its containers and sidecars request."""
        sidecars = {f[1] for f, _ in self.facts if f[0] == INIT_CONTAINER and f[2] == "Always"}
        return sum(
            amount
            for fact, amount in self.facts
            if (fact[0] == REQUESTS or (fact[0] == INIT_REQUESTS and fact[1] in sidecars))
            and fact[2] == "cpu"
        )

    def seconds_on_node(self, scrapes: Scrapes) -> float:
        return max(0, min(self.end, scrapes.end) - max(self.bound, scrapes.start))


class PodReader:
    """Collects the pods a day at a time. Its memory depends on the pods, and not on the samples."""

    def __init__(
        self, queries: Queries, scrapes: Scrapes, names: Names, warn: Callable[[str], None]
    ) -> None:
        self._queries, self._scrapes, self._names, self._warn = queries, scrapes, names, warn
        self._pods: dict[tuple[str, ...], PodLife] = {}
        self._shared: dict[tuple[tuple[Fact, float], ...], tuple[tuple[Fact, float], ...]] = {}
        self._exported: set[str] = set()
        self._resized: set[PodLife] = set()
        self._schedulers: set[str] = set()
        self._claiming: set[PodLife] = set()

    def read(self, day: Period) -> None:
        self._read_info(day)
        check_count(len(self._pods), MAX_PODS, "pods", self._queries.server)
        for metric, field in _TIMES.items():
            for pod, series in self._greatest(metric, (), day):
                setattr(pod, field, max(getattr(pod, field), series.value[1]))
        for metric, matcher, field in _FLAGS:
            for pod, series in self._greatest(metric, (), day, matcher):
                if series.value[1] and not getattr(pod, field):
                    setattr(pod, field, day[1])
        for pod, series in self._greatest("kube_pod_owner", ("owner_kind", "owner_name"), day):
            if not pod.owner_kind:
                _set_owner(pod, series.metric.get("owner_kind"), series.metric.get("owner_name"))
        others = self._greatest(
            "kube_pod_scheduler", ("name",), day, f'name!="{DEFAULT_SCHEDULER}"'
        )
        self._schedulers.update(series.metric.get("name", "") for _, series in others)
        self._claiming.update(p for p, _ in self._greatest("kube_pod_resourceclaim_info", (), day))
        self._read_facts(day)

    def lives(self, progress: Callable[[float], None]) -> list[PodLife]:
        """Settle the times, and return the pods that were there in the period, oldest first."""
        self._check_series()
        pods, scrapes = list(self._pods.values()), self._scrapes
        for pod, times in self._seen([p for p in pods if not p.created], lambda p: p.first_hour):
            guess = min(filter(None, (times[0] - scrapes.interval / 2, pod.bound, pod.started)))
            pod.created = min(pod.created or guess, guess)
        self._settle_ends(pods, progress)
        for pod in pods:
            # Without a time of binding, a node can only be trusted if no pod has such a time.
            at_once = pod.created if _SCHEDULED not in self._exported else 0
            bound = pod.node and (pod.bound or pod.started or at_once)
            pod.bound = max(bound, pod.created) if bound else math.inf
            pod.end = max(pod.end, (pod.bound if bound else pod.created) + _MOMENT)
        pods.sort(key=lambda pod: (pod.namespace, pod.name, pod.created, pod.end))
        for earlier, later in pairwise(pods):
            if (earlier.namespace, earlier.name) == (later.namespace, later.name):
                earlier.end = min(earlier.end, later.created)
        kept = [
            pod
            for pod in pods
            if 0 < pod.created < scrapes.end and pod.end > max(pod.created, scrapes.start)
        ]
        for pod in kept:
            if pod.bound >= min(pod.end, scrapes.end):
                pod.bound, pod.node = math.inf, ""
        return sorted(kept, key=lambda pod: pod.created)

    def _read_info(self, day: Period) -> None:
        query = f"count_over_time({self._queries.series(_INFO)}[1h])"
        for series in self._queries.steps(merged(query, (*_IDENTITY, *_INFO_LABELS)), day, HOUR):
            labels, key = series.metric, _key(series)
            if not (pod := self._pods.get(key)):
                if not (key[0] and key[1]):
                    continue
                pod = self._pods[key] = PodLife(sys.intern(key[0]), key[1], key[2], day[1])
            pod.first_hour = min(pod.first_hour, int(series.values[0][0]))
            pod.last_hour = max(pod.last_hour, int(series.values[-1][0]))
            # While a pod waits, its series may have the exporter's own node as a label.
            if "host_ip" in labels or not pod.node:
                pod.node = sys.intern(labels.get("node", pod.node))
            _set_owner(pod, labels.get("created_by_kind"), labels.get("created_by_name"))
            pod.priority_class = sys.intern(labels.get("priority_class", ""))

    def _read_facts(self, day: Period) -> None:
        found = defaultdict[PodLife, dict[Fact, float]](dict)
        for metric, labels in _FACTS.items():
            for pod, series in self._greatest(metric, labels, day):
                fact = (metric, *(series.metric.get(label, "") for label in labels))
                found[pod][fact] = max(found[pod].get(fact, 0), series.value[1])
        for metric, prefix in ((LABELS, "label_"), (NODE_SELECTOR, "nodeselector_")):
            for pod, series in self._greatest(metric, None, day):
                for key, value in self._names.labels(series.metric, prefix).items():
                    found[pod][metric, key, value] = 1
        for pod, facts in found.items():
            for fact, earlier in pod.facts:
                if facts.setdefault(fact, earlier) != earlier:
                    facts[fact] = max(facts[fact], earlier)
                    self._resized.add(pod)
            ordered = tuple(sorted(facts.items()))
            pod.facts = self._shared.setdefault(ordered, ordered)

    def _greatest(
        self, metric: str, labels: tuple[str, ...] | None, day: Period, matcher: str = ""
    ) -> Iterator[tuple[PodLife, Series]]:
        by = None if labels is None else (*_IDENTITY, *labels)
        for series in self._queries.greatest(self._queries.series(metric, matcher), by, day):
            if (pod := self._pods.get(_key(series))) and math.isfinite(series.value[1]):
                self._exported.add(metric)
                yield pod, series

    def _settle_ends(self, pods: list[PodLife], progress: Callable[[float], None]) -> None:
        """End a pod when it finished, or else when it was last seen."""
        for pod in pods:
            # A pod has a completion time as soon as one container has ended, even to restart.
            of_job = _PHASE not in self._exported and pod.owner_kind in ("Job", "")
            pod.end = pod.completed if pod.finished or of_job else 0
        failed = [pod for pod in pods if pod.finished and not pod.end]
        for pod, time in self._first_finished(failed):
            pod.end = min(pod.end or math.inf, time - self._scrapes.interval / 2)
        vanished = [pod for pod in pods if not pod.end]
        for count, (pod, times) in enumerate(self._seen(vanished, lambda pod: pod.last_hour)):
            pod.end = max(pod.end, self._scrapes.gone_at(times[-1]))
            if count % 1000 == 0:
                progress(min(1, count / len(vanished)))

    def _first_finished(self, pods: list[PodLife]) -> Iterator[tuple[PodLife, float]]:
        """Find when pods that finished without a container's end, as evicted ones may, did so."""
        hours: dict[PodLife, int] = {}
        for day in self._scrapes.days:
            for matcher in self._matchers([pod for pod in pods if pod.finished == day[1]]):
                query = f"max_over_time({self._queries.series(_PHASE, _FINISHED, matcher)}[1h]) > 0"
                for series in self._queries.steps(merged(query, _IDENTITY), day, HOUR):
                    if (pod := self._pods.get(_key(series))) and not pod.end:
                        hours[pod] = min(hours.get(pod, day[1]), int(series.values[0][0]))
        seen = self._seen(list(hours), hours.__getitem__, _PHASE, _FINISHED)
        return ((pod, times[0]) for pod, times in seen)

    def _seen(
        self,
        pods: list[PodLife],
        hour_of: Callable[[PodLife], int],
        metric: str = _INFO,
        *matchers: str,
    ) -> Iterator[tuple[PodLife, list[float]]]:
        """Yield the times at which each of a pod's series was 1, within one hour for each pod."""
        by_hour = defaultdict[int, set[PodLife]](set)
        for each in pods:
            by_hour[hour_of(each)].add(each)
        for hour, of_hour in sorted(by_hour.items()):
            for matcher in self._matchers(list(of_hour)):
                selector = self._queries.series(metric, *matchers, matcher)
                for series in self._queries.samples(selector, (hour - HOUR, hour)):
                    times = [time for time, value in series.values if value]
                    if times and (pod := self._pods.get(_key(series))) and pod in of_hour:
                        yield pod, times

    def _matchers(self, pods: list[PodLife]) -> Iterator[str]:
        yield from self._queries.one_of("uid", (pod.uid for pod in pods if pod.uid))
        yield from self._queries.one_of("pod", (pod.name for pod in pods if not pod.uid))

    def _check_series(self) -> None:
        """Refuse series that give no answer, and warn of those that give a poorer one."""
        for metric, found in ((_INFO, self._pods), (REQUESTS, REQUESTS in self._exported)):
            if not found:
                series = self._queries.series(metric)
                raise InputError(f"{self._queries.server}: has no series {series} in that period")
        for metric, consequence in (
            (_CREATED, "pods arrive when they were first seen"),
            (_SCHEDULED, "the real waits are not exact"),
            (_PHASE, "a job's pod counts as ended once any of its containers has"),
        ):
            if metric not in self._exported:
                self._warn(f"there is no series {metric}, so {consequence}")
        if not all(pod.uid for pod in self._pods.values()):
            self._warn("series have no label uid, so of pods with one name only the last counts")
        if self._resized:
            pods = counted(len(self._resized), "pod")
            text = f"a pod that was resized in place has its largest requests ({pods})"
            self._warn(f"{text}, so demand is a little too high")
        if self._schedulers:
            others = first_few(sorted(self._schedulers))
            self._warn(f"the default scheduler also places the pods of {others}")
        if self._claiming:
            pods = counted(len(self._claiming), "pod")
            self._warn(f"claims for DRA devices are left out ({pods}), so their demand is too low")


def _key(series: Series) -> tuple[str, ...]:
    get = series.metric.get
    return get("namespace", ""), get("pod", ""), get("uid", "")


def _set_owner(pod: PodLife, kind: str | None, name: str | None) -> None:
    if kind and name and kind != "<none>":
        pod.owner_kind, pod.owner_name = sys.intern(kind), sys.intern(name)
