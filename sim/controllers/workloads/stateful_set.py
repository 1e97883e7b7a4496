"""StatefulSet: pods with lasting names and claims, made and replaced in order."""

from __future__ import annotations

import dataclasses
import heapq

from msgspec.structs import replace

from sim.controllers.volumes import make_claim
from sim.controllers.workloads.owners import Owners, SetController, with_labels
from sim.controllers.workloads.revisions import REVISION_HASH, predates
from sim.engine.ledger import DELETED
from sim.objects.kinds.workloads import StatefulSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import ClaimSource, PodTemplate, Volume
from sim.objects.pods.revision import revision


class StatefulSetController(SetController[StatefulSet]):
    """It looks only at the ordinals whose pod changed."""

    def __init__(self, owners: Owners, workload: StatefulSet) -> None:
        super().__init__(owners, workload)
        self._revision_of: dict[Pod, str] = {}
        self._latest = self._settled = self._version(workload)
        self._pods: dict[int, Pod] = {}
        self._doubtful: list[int] = []  # a heap of ordinals whose pod may be missing or not ready
        self._surplus: list[int] = []  # ascending
        self._rolled_to = 0  # the pods above this ordinal are up to date and available
        self._surveyed = False
        if workload.status.dumped_template:
            before = replace(workload.spec, template=workload.status.dumped_template)
            self._settled = self._version(replace(workload, spec=before))

    def update(self, workload: StatefulSet) -> None:
        self._note_revisions()
        super().update(workload)
        self._latest = self._version(workload)
        self._surveyed = False

    def pod_came(self, pod: Pod) -> None:
        ordinal = _ordinal(pod)
        self._pods[ordinal] = pod
        if ordinal not in self._wanted:
            self._surveyed = False

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        ordinal = _ordinal(pod)
        if pod.gone:
            self._revision_of.pop(pod, None)
            self._pods.pop(ordinal, None)
        if ordinal in self._wanted:
            heapq.heappush(self._doubtful, ordinal)
            self._rolled_to = max(self._rolled_to, ordinal)

    @property
    def scale(self) -> int:
        return int(self.object.spec.replicas)

    def sync(self) -> None:
        self.adopt_orphans()
        if not self._surveyed:
            self._survey()
        spec = self.object.spec
        ordered = spec.pod_management_policy == "OrderedReady"
        settled = self._fill(ordered) and self._trim(ordered)
        if settled and spec.update_strategy.type == "RollingUpdate":
            self._roll()
        self.report(len(self.pods.ready), self.scale)

    @property
    def _wanted(self) -> range:
        start = self.object.spec.ordinals.start
        return range(start, start + self.scale)

    def _version(self, workload: StatefulSet) -> tuple[str, PodTemplate]:
        return revision(workload.spec.template), self.read_template(workload)

    def _note_revisions(self) -> None:
        """Of the pods that it did not make itself."""
        for pod in self.pods.active.keys() - self._revision_of.keys():
            old = predates(pod, self.object, self._latest[1])
            self._revision_of[pod] = "" if old else self._latest[0]

    def _survey(self) -> None:
        self._surveyed, wanted = True, self._wanted
        self._note_revisions()
        self._pods = {_ordinal(pod): pod for pod in (*self.pods.terminating, *self.pods.active)}
        self._doubtful, self._rolled_to = list(wanted), wanted.stop - 1
        self._surplus = sorted(n for n in self._pods if n >= 0 and n not in wanted)

    def _fill(self, ordered: bool) -> bool:
        """Make the missing pods. Return False if the set must wait for one."""
        while self._doubtful:
            pod = self._pods.get(self._doubtful[0])
            if pod is None:  # a name is used again only once its last pod is gone
                self._create(self._doubtful[0])
            if ordered and not (pod and self.available(pod)):
                return False
            heapq.heappop(self._doubtful)
        return True

    def _trim(self, ordered: bool) -> bool:
        """The same for the pods that are no longer wanted."""
        while self._surplus:
            if pod := self._pods.get(self._surplus[-1]):
                self.store.terminate(pod, DELETED)
                if ordered:
                    return False
            self._surplus.pop()
        return True

    def _roll(self) -> None:
        """One pod at a time, from the highest ordinal down."""
        latest, given = self._latest[0], self.object.spec.update_strategy.rolling_update
        while self._rolled_to >= self._wanted.start + given.partition:
            pod = self._pods.get(self._rolled_to)
            if pod and self._revision_of.get(pod, latest) != latest:
                self.store.terminate(pod, DELETED)
                if given.max_unavailable not in (None, "1"):
                    text = "maxUnavailable is not modelled: one pod is replaced at a time"
                    self.store.ledger.warn(text, self.title)
            if not (pod and self.available(pod)):
                return
            self._rolled_to -= 1
        if not given.partition:
            self._settled = self._latest

    def _create(self, ordinal: int) -> None:
        spec, name = self.object.spec, f"{self.name}-{ordinal}"
        held_back = ordinal - spec.ordinals.start < spec.update_strategy.rolling_update.partition
        version, template = self._settled if held_back else self._latest
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            REVISION_HASH: self._hash(version),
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

    def _hash(self, version: str) -> str:
        """A dump's own is kept, since `matchLabelKeys` may name the label."""
        status = self.object.status
        as_dumped = status.dumped_template and revision(status.dumped_template) == version
        return (as_dumped and status.update_revision) or f"{self.name}-{version}"


def _ordinal(pod: Pod) -> int:
    last = pod.name.rpartition("-")[2]
    return int(last) if last.isdecimal() else -1
