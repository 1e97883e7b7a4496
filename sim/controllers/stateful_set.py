"""StatefulSet: pods with lasting names and claims, made and replaced in order."""

from __future__ import annotations

import dataclasses
from typing import Any

from msgspec.structs import replace

from sim.controllers.owners import Owner, Owners, with_labels
from sim.controllers.volumes import make_claim
from sim.engine.ledger import DELETED
from sim.objects.pod import Pod
from sim.objects.podspec import ClaimSource, PodTemplate, Volume
from sim.objects.workloads import revision


class StatefulSetOwner(Owner):
    def __init__(self, owners: Owners, workload: Any) -> None:
        super().__init__(owners, workload)
        self._revision_of: dict[Pod, str] = {}
        self._latest = self._settled = self._version(workload)
        self._adopted = False

    def update(self, workload: Any) -> None:
        for pod in self.family.active:  # a pod that was already there counts as up to date
            self._revision_of.setdefault(pod, self._latest[0])
        super().update(workload)
        self._latest = self._version(workload)

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        if pod.gone:
            self._revision_of.pop(pod, None)

    @property
    def scale(self) -> int:
        return int(self.object.spec.replicas)

    def sync(self) -> None:
        if not self._adopted:
            self._adopted = True
            self.adopt_orphans()
        self._act()
        self.report(len(self.family.ready), self.scale)

    def _version(self, workload: Any) -> tuple[str, PodTemplate]:
        return revision(workload.spec.template), self.read_template(workload)

    def _act(self) -> None:
        spec, family = self.object.spec, self.family
        ordered = spec.pod_management_policy == "OrderedReady"
        wanted = range(spec.ordinals.start, spec.ordinals.start + spec.replicas)
        pods = {_ordinal(pod): pod for pod in (*family.terminating, *family.active)}
        for ordinal in wanted:
            pod = pods.get(ordinal)
            if pod is None:  # a name is used again only once its last pod is gone
                self._create(ordinal)
            if ordered and not (pod and self.available(pod)):
                return
        for ordinal in sorted((n for n in pods if n >= 0 and n not in wanted), reverse=True):
            self.store.terminate(pods[ordinal], DELETED)
            if ordered:
                return
        if spec.update_strategy.type == "RollingUpdate":
            self._roll(
                [pods.get(n) for n in wanted[spec.update_strategy.rolling_update.partition :]]
            )

    def _roll(self, pods: list[Pod | None]) -> None:
        """One pod at a time, from the highest ordinal down."""
        latest = self._latest[0]
        for pod in reversed(pods):
            if pod and self._revision_of.get(pod, latest) != latest:
                self.store.terminate(pod, DELETED)
            if not (pod and self.available(pod)):
                return
        if len(pods) == self.scale:
            self._settled = self._latest

    def _create(self, ordinal: int) -> None:
        spec, name = self.object.spec, f"{self.name}-{ordinal}"
        held_back = ordinal - spec.ordinals.start < spec.update_strategy.rolling_update.partition
        version, template = self._settled if held_back else self._latest
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            "controller-revision-hash": f"{self.name}-{version}",
        }
        claims = {
            each.name: make_claim(self.store, self.namespace, f"{each.name}-{name}", each.spec)
            for each in spec.volume_claim_templates
        }
        volumes = [volume for volume in template.spec.volumes if volume.name not in claims]
        volumes += [Volume(own, ClaimSource(claim)) for own, claim in claims.items()]
        own = dataclasses.replace(template, spec=replace(template.spec, volumes=tuple(volumes)))
        if pod := self.create(with_labels(own, labels), name):
            self._revision_of[pod] = version


def _ordinal(pod: Pod) -> int:
    last = pod.name.rpartition("-")[2]
    return int(last) if last.isdecimal() else -1
