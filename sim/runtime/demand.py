"""What all the input would ask for over time if nothing ever waited, and when that is most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sim.engine.api.kinds import KINDS, is_pod, kind_of
from sim.engine.api.store import Store
from sim.engine.timeline import Apply, Delete, Scale, Timeline
from sim.inputs.documents.dumps import owner_of
from sim.inputs.documents.manifests import cluster_of, name_of, namespace_of
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.kinds.workloads import CronJob
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import PodManifest
from sim.objects.values.cron import Schedule
from sim.objects.values.duration import MINUTE, NEVER
from sim.objects.values.quantity import PODS
from sim.runtime.row_demand import Peak, Spans, peaks, spans_of
from sim.runtime.world import World
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.requests import ResourceClaimTemplate
from sim.tiers.multicluster.hub.objects import HubObject, Key, makes_pods

DEVICES_OF = "devices of "  # and a DeviceClass, as the name of a resource

_Period = tuple[int, int, Mapping[str, float]]  # its start and end, and what is asked for


class _Asking(NamedTuple):
    """One version of one object."""

    start: int
    amounts: Mapping[str, float]  # of all its pods together
    one: Mapping[str, float]  # of one replica
    duration: int
    cron: CronJob | None = None


class Demand:
    def __init__(self, world: World, timeline: Timeline) -> None:
        self._world, self._timeline = world, timeline
        self._horizon = timeline.last_input if timeline.until is None else timeline.until
        self._open: dict[Hashable, _Asking] = {}
        self._periods: list[_Period] = []
        self._claims: dict[tuple[str, str], ResourceClaimTemplate] = {}
        self._follow_objects()

    def peaks(self, standing: Counter[str], since: int = 0) -> dict[str, Peak]:
        """Of the resources whose demand changes. `standing` is what the first pods ask for."""
        changing = [each for each in self._periods if each[:2] != (0, NEVER)]
        steady = _at_start(self._periods) | standing  # either can miss some of the other
        steady.subtract(_at_start(changing))
        names = dict.fromkeys(name for _, _, amounts in changing for name in amounts)
        objects = Spans(
            np.array([each[0] for each in changing], np.int64),
            np.array([each[1] for each in changing], np.int64),
            {name: np.array([each[2].get(name, 0.0) for each in changing]) for name in names},
        )
        found = peaks([*self._of_rows(), objects], self._timeline.until, since)
        if found and self._world.is_hub:
            text = "peak demand counts a hub's workload once, however many members get a copy"
            self._world.ledger.warn(text)
        return {name: Peak(time, amount + steady[name]) for name, (time, amount) in found.items()}

    def busiest_moment(self) -> tuple[int, str]:
        """For the scarcest resource, with the reason. Controllers get a minute to make the pods."""
        capacity, held = Counter[str](), Counter[str]()
        for cluster in (plane.cluster for plane in self._world.planes.values()):
            for total, matrix in ((capacity, cluster.allocatable), (held, cluster.requested)):
                total.update(dict(zip(cluster.column_of, matrix.sum(0, float), strict=True)))
            for each, count in cluster.part(Claims).inventory.sizes().items():
                capacity.update({DEVICES_OF + each.name: count})
                capacity.update({each.spec.extended_resource_name: count})
        warm_up = self._timeline.warm_up
        found = self.peaks(held, warm_up)
        shares = {
            name: found[name].amount / n for name, n in capacity.items() if n and name in found
        }
        scarcest = max(shares, key=shares.__getitem__, default=PODS)
        if scarcest not in found:
            return max(warm_up, MINUTE), "since the demand is never higher than at the start"
        time = found[scarcest].time
        if lengths := [end - start for start, end, _ in self._periods if start == time < end]:
            time += min(MINUTE, min(lengths) // 2)
            time = min(time, NEVER if self._timeline.until is None else self._horizon)
        return max(time, MINUTE), f"when the demand for {scarcest} is highest"

    def _of_rows(self) -> Iterator[Spans]:
        for rows in filter(len, self._timeline.rows):
            spans, devices = spans_of(rows), [self._devices(each) for each in rows.templates]
            for name in {name: None for each in devices for name in each}:
                counts = np.array([each[name] for each in devices], np.float64)
                spans.amounts[name] = rows.pods * counts[rows.template]
            yield spans

    def _follow_objects(self) -> None:
        timeline = self._timeline
        self._apply([each for each in timeline.documents if not is_pod(each)], 0)
        timed = [(e.time, e.action) for e in timeline.events if isinstance(e.time, int)]
        for time, action in sorted(timed, key=lambda pair: pair[0]):
            match action:
                case Apply(documents):
                    self._apply(list(documents), time)
                case Delete(documents):
                    for document in documents:
                        self._close(_identity(document), time)
                case Scale(kind, key, replicas, cluster):
                    identity = cluster, KINDS[kind], key
                    if old := self._close(identity, time):
                        amounts = {name: n * replicas for name, n in old.one.items()}
                        self._open[identity] = old._replace(start=time, amounts=amounts)
        for each in list(self._open):
            self._close(each, NEVER)

    def _apply(self, documents: list[Document], time: int) -> None:
        for document in documents:
            if kind_of(document) is ResourceClaimTemplate:
                claim = ResourceClaimTemplate.read(document)
                self._claims[claim.namespace, claim.name] = claim
        for document in documents:
            kind = kind_of(document)
            if (is_pod(document) or (kind and makes_pods(kind))) and not owner_of(document):
                identity = _identity(document) if name_of(document) else id(document)
                with suppress(InputError):  # its pods would be refused, and ask for nothing
                    new, old = self._asking(document, time), self._open.get(identity)
                    if not (old and new._replace(start=old.start) == old):
                        self._close(identity, time)
                        self._open[identity] = new

    def _asking(self, document: Document, time: int) -> _Asking:
        store: Store = self._world.store_of(cluster_of(document))
        if (kind := kind_of(document)) is None:
            template = store.templates.read(decode(document.data, PodManifest, document), document)
            amounts = self._asked_by(store.admission.admit(template))
            return _Asking(time, amounts, amounts, template.run_time)
        typed: Any = kind.read(document)
        cron = typed if isinstance(typed, CronJob) else None
        if cron:
            typed = cron.job(cron.name)
        key = Key.of(document)._replace(kind="Job" if cron else document.kind)
        whole = HubObject(key, document.data, document.source, typed, time, store)
        amounts, one = Counter[str](), Counter[str]()
        for shape, count in () if whole.suspended else whole.shapes:
            one = self._asked_by(shape)
            amounts.update({name: n * count for name, n in one.items()})
        duration = min(whole.duration(whole.replicas, whole.completions), whole.time_limit)
        return _Asking(time, amounts, one, duration, cron)

    def _close(self, identity: Hashable, time: int) -> _Asking | None:
        asking = self._open.pop(identity, None)
        if asking is None:
            return None
        for start, latest in self._runs(asking, time):
            self._periods.append((start, min(start + asking.duration, latest), asking.amounts))
        return asking

    def _runs(self, asking: _Asking, end: int) -> Iterator[tuple[int, int]]:
        """When each begins, and when it ends at the latest."""
        if asking.cron is None:
            yield asking.start, end
            return
        spec, origin = asking.cron.spec, self._world.clock.origin
        schedule = Schedule(spec.schedule, spec.time_zone)
        due = NEVER if spec.suspend else schedule.after(origin + asking.start)
        while due != NEVER and due - origin <= min(end, self._horizon):
            start, due = due - origin, schedule.after(due)
            alone = spec.concurrency_policy != "Allow" and due != NEVER
            yield start, due - origin if alone else NEVER

    def _asked_by(self, shape: Shape) -> Counter[str]:
        return Counter({**shape.requests, **self._devices(shape.template), PODS: 1})

    def _devices(self, template: PodTemplate) -> Counter[str]:
        """By each request's first option. A claim that pods share does not grow with them."""
        found = Counter[str]()
        for each in template.spec.resource_claims:
            claim = self._claims.get((template.namespace, each.resource_claim_template_name or ""))
            for request in claim.devices.requests if claim else ():
                option = request.options[0][1]
                found[DEVICES_OF + option.device_class_name] += option.count or 1
        return found


def _at_start(periods: list[_Period]) -> Counter[str]:
    total: Counter[str] = Counter()
    for start, _, amounts in periods:
        if start == 0:
            total.update(amounts)
    return total


def _identity(document: Document) -> Hashable:
    return cluster_of(document), kind_of(document), f"{namespace_of(document)}/{name_of(document)}"
