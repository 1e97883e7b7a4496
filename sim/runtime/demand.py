"""What the input would ask for over time if nothing ever waited.

`inspect` reports this demand, `plan` starts its search from it, and an event `at: peak` happens
when it is highest. It comes from the pods at the start, the rows of tables, and the workloads
that events or HPAs change.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sim.engine.api.kinds import KINDS, is_pod, kind_of
from sim.engine.api.store import Store
from sim.engine.rows import UNKNOWN, PodRows
from sim.engine.timeline import Action, Apply, Delete, Scale, Timeline
from sim.inputs.documents.dumps import owner_of
from sim.inputs.documents.manifests import cluster_of, name_of, namespace_of
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError, Remark
from sim.objects.kinds.workloads import CronJob, StatefulSet, pod_template
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import PodManifest
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import MINUTE, NEVER
from sim.objects.values.quantity import PODS
from sim.runtime.traffic import hpas_of
from sim.runtime.world import World
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.requests import ResourceClaimTemplate
from sim.tiers.multicluster.hub.objects import HubObject, Key, makes_pods
from sim.util.arrays import Floats, Ints

DEVICES_OF = "devices of "  # With a DeviceClass after it, this is the name of a resource.


class PodCount(NamedTuple):
    """Some pods of one shape, under the name of the pod or of their workload."""

    name: str
    shape: Shape
    pods: int


def total_requests(counts: Iterable[tuple[Shape, int]]) -> Counter[str]:
    """Add up the requests of so many pods of each shape. Each pod also takes one of `pods`."""
    total: Counter[str] = Counter()
    for shape, count in counts:
        total[PODS] += count
        for name, amount in shape.requests.items():
            total[name] += amount * count
    return +total


def initial_pods(world: World) -> list[PodCount]:
    """Play time 0, and list the pods that are there and those that controllers are yet to start."""
    before = world.pods()
    world.advance(0)
    counts = [PodCount(pod.key, pod.shape, 1) for pod in dict.fromkeys([*before, *world.pods()])]
    for store in (plane.store for plane in world.planes.values()):
        made = Counter(pod.shape.workload for pod in store.pods.values())
        for workload in store.all(StatefulSet).values():  # Its pods come one after another.
            shape = store.admission.admit(pod_template(workload, store.templates))
            to_come = max(0, workload.spec.replicas - made[shape.workload])
            counts.append(PodCount(workload.key, shape, to_come))
    return [*counts, *undelivered_replicas(world)]


def undelivered_replicas(world: World) -> Iterator[PodCount]:
    """Yield the replicas of a hub's workloads that no member cluster has been given."""
    for key, delivery in world.hub.deliveries.items():
        workload = world.hub.objects.get(key)
        if workload and workload.shapes and delivery.missing:
            yield PodCount(str(key), workload.shapes[0][0], delivery.missing)


class Peak(NamedTuple):
    """The highest demand for a resource, and the first moment at which it is reached."""

    time: int
    amount: float  # It is in the units that the simulator counts in.


class Spans(NamedTuple):
    """Periods in which something is asked for, as columns with an entry for each period."""

    start: Ints
    end: Ints
    amounts: dict[str, Floats]


def requests_of(rows: PodRows) -> dict[str, Floats]:
    """Give, for each resource, what one pod of each row asks for."""
    of_templates = [Shape(template, template.spec).requests for template in rows.templates]
    requests = {
        resource: np.array([each.get(resource, 0) for each in of_templates], np.float64)[
            rows.template
        ]
        for resource in dict.fromkeys(
            [*rows.resources, *(name for each in of_templates for name in each)]
        )
    }
    for column, resource in enumerate(rows.resources):
        given = rows.requests[:, column]
        requests[resource] = np.where(given == UNKNOWN, requests[resource], given)
    return requests | {PODS: np.ones(len(rows))}


def spans_of(rows: PodRows) -> Spans:
    """Give the period in which each row would run if it started on arrival."""
    amounts = {name: rows.pods * each for name, each in requests_of(rows).items()}
    return Spans(rows.arrival, np.minimum(rows.deadline, rows.arrival + rows.run_time), amounts)


def peaks(spans: Sequence[Spans], until: int | None, since: int = 0) -> dict[str, Peak]:
    """Find each resource's highest demand between `since` and `until`."""
    if not spans:
        return {}
    edges = np.concatenate([*(each.start for each in spans), *(each.end for each in spans)])
    times, at = np.unique(np.maximum(edges, since), return_inverse=True)
    within = times <= (NEVER if until is None else until)
    highest = {}
    for resource in dict.fromkeys(name for each in spans for name in each.amounts):
        amounts = np.concatenate([p.amounts.get(resource, np.zeros(len(p.start))) for p in spans])
        demand = np.bincount(at, np.concatenate([amounts, -amounts])).cumsum()[within]
        if len(demand) and demand.max() > 0:
            highest[resource] = Peak(int(times[demand.argmax()]), float(demand.max()))
    return highest


class _Period(NamedTuple):
    """A time in which one object asks for something."""

    start: int
    end: int
    amounts: Mapping[str, float]


class _Version(NamedTuple):
    """What a pod or workload asks for, from when it is applied until it next changes."""

    start: int
    amounts: Mapping[str, float]
    per_replica: Mapping[str, float]
    duration: int
    cron: CronJob | None = None


class _Resize(NamedTuple):
    """An HPA's change to the replicas of a workload."""

    identity: Hashable
    replicas: int


class Demand:
    """Follows the pods, workloads and rows of a timeline, without running it."""

    def __init__(self, world: World, timeline: Timeline) -> None:
        self._world, self._timeline = world, timeline
        self._horizon = timeline.last_input if timeline.until is None else timeline.until
        self._current: dict[Hashable, _Version] = {}
        self._periods: list[_Period] = []
        self._claims: dict[tuple[str, str], ResourceClaimTemplate] = {}
        self._follow_objects()

    def peaks(self, initial: Counter[str], since: int = 0) -> dict[str, Peak]:
        """Find the peak of each demand that changes. `initial` is what the first pods ask for."""
        changing = [each for each in self._periods if (each.start, each.end) != (0, NEVER)]
        steady = _at_start(self._periods) | initial  # Each can have pods that the other lacks.
        steady.subtract(_at_start(changing))
        names = dict.fromkeys(name for _, _, amounts in changing for name in amounts)
        objects = Spans(
            np.array([each.start for each in changing], np.int64),
            np.array([each.end for each in changing], np.int64),
            {name: np.array([each.amounts.get(name, 0.0) for each in changing]) for name in names},
        )
        highest = peaks([*self._row_spans(), objects], self._timeline.until, since)
        if highest and self._world.is_hub:
            text = Remark(
                "peak demand counts a hub's workload once, however many members get a copy"
            )
            self._world.ledger.warn(text)
        return {name: Peak(time, amount + steady[name]) for name, (time, amount) in highest.items()}

    def busiest_moment(self) -> tuple[int, str]:
        """Return when the scarcest resource is most in demand, and words that say so.

        The time is up to a minute after the peak begins, so that controllers can make the pods.
        """
        capacity, held = Counter[str](), Counter[str]()
        for cluster in (plane.cluster for plane in self._world.planes.values()):
            for total, matrix in ((capacity, cluster.allocatable), (held, cluster.requested)):
                total.update(dict(zip(cluster.column_of, matrix.sum(0, float), strict=True)))
            for device_class, count in cluster.part(Claims).inventory.sizes().items():
                capacity.update({DEVICES_OF + device_class.name: count})
                capacity.update({device_class.spec.extended_resource_name: count})
        warm_up = self._timeline.warm_up
        highest = self.peaks(held, warm_up)
        shares = {
            name: highest[name].amount / n for name, n in capacity.items() if n and name in highest
        }
        scarcest = max(shares, key=shares.__getitem__, default=PODS)
        if scarcest not in highest:
            return max(warm_up, MINUTE), "since the demand is never higher than at the start"
        time = highest[scarcest].time
        if lengths := [end - start for start, end, _ in self._periods if start == time < end]:
            time += min(MINUTE, min(lengths) // 2)
            time = min(time, NEVER if self._timeline.until is None else self._horizon)
        return max(time, MINUTE), f"when the demand for {scarcest} is highest"

    def _row_spans(self) -> Iterator[Spans]:
        for rows in filter(len, self._timeline.rows):
            spans, devices = spans_of(rows), [self._devices(each) for each in rows.templates]
            for name in {name: None for each in devices for name in each}:
                counts = np.array([each[name] for each in devices], np.float64)
                spans.amounts[name] = rows.pods * counts[rows.template]
            yield spans

    def _follow_objects(self) -> None:
        """Work out the periods of all pods and workloads from the events that change them."""
        timeline = self._timeline
        self._apply([each for each in timeline.documents if not is_pod(each)], 0)
        timed: list[tuple[int, Action | _Resize]] = list(self._changes_by_hpas())
        timed += [(e.time, e.action) for e in timeline.events if isinstance(e.time, int)]
        for time, action in sorted(timed, key=lambda pair: pair[0]):
            match action:
                case Apply(documents):
                    self._apply(list(documents), time)
                case Delete(documents):
                    for document in documents:
                        self._end_version(_identity(document), time)
                case Scale(kind, key, replicas, cluster):
                    self._resize((cluster, KINDS[kind], key), replicas, time)
                case _Resize(identity, replicas):
                    self._resize(identity, replicas, time)
        for still_there in list(self._current):
            self._end_version(still_there, NEVER)

    def _changes_by_hpas(self) -> Iterator[tuple[int, _Resize]]:
        for cluster, hpas in hpas_of(self._world).items():
            for time, workload, replicas in hpas.forecast(self._horizon):
                # What is there at time 0 counts as the start, so the first change must come later.
                yield max(time, 1), _Resize((cluster, type(workload), workload.key), replicas)

    def _resize(self, identity: Hashable, replicas: int, time: int) -> None:
        if old := self._end_version(identity, time):
            amounts = {name: n * replicas for name, n in old.per_replica.items()}
            self._current[identity] = old._replace(start=time, amounts=amounts)

    def _apply(self, documents: list[Document], time: int) -> None:
        for document in documents:
            if kind_of(document) is ResourceClaimTemplate:
                claim = ResourceClaimTemplate.read(document)
                self._claims[claim.namespace, claim.name] = claim
        for document in documents:
            kind = kind_of(document)
            if (is_pod(document) or (kind and makes_pods(kind))) and not owner_of(document):
                identity = _identity(document) if name_of(document) else id(document)
                with suppress(InputError):  # Its pods would be refused, and ask for nothing.
                    new, old = self._version_of(document, time), self._current.get(identity)
                    if not (old and new._replace(start=old.start) == old):
                        self._end_version(identity, time)
                        self._current[identity] = new

    def _version_of(self, document: Document, time: int) -> _Version:
        store: Store = self._world.store_of(cluster_of(document))
        if (kind := kind_of(document)) is None:
            template = store.templates.read(decode(document.data, PodManifest, document), document)
            amounts = self._asked_by(store.admission.admit(template))
            return _Version(time, amounts, amounts, template.run_time)
        typed: Any = kind.read(document)
        cron = typed if isinstance(typed, CronJob) else None
        if cron:
            typed = cron.job(cron.name)
        key = Key.of(document)._replace(kind="Job" if cron else document.kind)
        workload = HubObject(key, document.data, document.source, typed, time, store)
        amounts, per_replica = Counter[str](), Counter[str]()
        if not workload.suspended:
            for shape, count in workload.shapes:
                per_replica = self._asked_by(shape)
                amounts.update({name: n * count for name, n in per_replica.items()})
        duration = min(
            workload.duration(workload.replicas, workload.completions), workload.time_limit
        )
        return _Version(time, amounts, per_replica, duration, cron)

    def _end_version(self, identity: Hashable, time: int) -> _Version | None:
        version = self._current.pop(identity, None)
        if version is None:
            return None
        for start, latest in self._runs(version, time):
            end = min(start + version.duration, latest)
            self._periods.append(_Period(start, end, version.amounts))
        return version

    def _runs(self, version: _Version, end: int) -> Iterator[tuple[int, int]]:
        """Yield the start and the latest end of each run. Only a CronJob has more than one."""
        if version.cron is None:
            yield version.start, end
            return
        spec, origin = version.cron.spec, self._world.clock.origin
        schedule = Schedule(spec.schedule, spec.time_zone)
        due = NEVER if spec.suspend else schedule.after(origin + version.start)
        while due != NEVER and due - origin <= min(end, self._horizon):
            start, due = due - origin, schedule.after(due)
            # Jobs with no run time do not pile up either.
            exclusive = spec.concurrency_policy != "Allow" or version.duration >= NEVER
            yield start, due - origin if exclusive and due != NEVER else NEVER

    def _asked_by(self, shape: Shape) -> Counter[str]:
        return Counter({**shape.requests, **self._devices(shape.template), PODS: 1})

    def _devices(self, template: PodTemplate) -> Counter[str]:
        """Count the DRA devices that one pod claims, by the first option of each request.

        A claim that pods share is left out, since it does not grow with their number.
        """
        devices = Counter[str]()
        for each in template.spec.resource_claims:
            claim = self._claims.get((template.namespace, each.resource_claim_template_name or ""))
            if claim is None:
                continue
            for request in claim.devices.requests:
                option = request.options[0][1]
                devices[DEVICES_OF + option.device_class_name] += option.count or 1
        return devices


def _at_start(periods: list[_Period]) -> Counter[str]:
    total: Counter[str] = Counter()
    for start, _, amounts in periods:
        if start == 0:
            total.update(amounts)
    return total


def _identity(document: Document) -> Hashable:
    return cluster_of(document), kind_of(document), f"{namespace_of(document)}/{name_of(document)}"
