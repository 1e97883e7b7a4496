"""The StatefulSet controller, whose pods have lasting names and claims, and come in order.

It follows Kubernetes' `pkg/controller/statefulset/stateful_set_control.go`.
"""

from __future__ import annotations

import dataclasses
import heapq
from collections import OrderedDict
from itertools import islice

from msgspec.structs import replace

from sim.controllers.volumes import make_claim
from sim.controllers.workloads.controller import SetController, with_labels
from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.revisions import REVISION_HASH, predates
from sim.engine.ledger import DELETED
from sim.objects.errors import Assumption
from sim.objects.kinds.workloads import StatefulSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import ClaimSource, PodTemplate, Volume
from sim.objects.pods.revision import revision


class StatefulSetController(SetController[StatefulSet]):
    """The controller of one StatefulSet. It looks only at ordinals whose pod changed."""

    def __init__(self, owners: Owners, workload: StatefulSet) -> None:
        super().__init__(owners, workload)
        self._revision_of: dict[Pod, str] = {}
        # The current version is that of the last finished rollout, which a partition keeps.
        self._updated = self._current = self._version(workload)
        self._pods: dict[int, Pod] = {}
        # This is a heap of the ordinals whose pod may be missing or not ready.
        self._unchecked: list[int] = []
        # The pods of these ordinals are yet to be created.
        self._missing: OrderedDict[int, None] = OrderedDict()
        self._condemned: list[int] = []  # These ordinals are no longer wanted, lowest first.
        self._rollout_ordinal = 0  # The pods above it are up to date and available.
        self._indexed = False
        if workload.status.dumped_template:
            before = replace(workload.spec, template=workload.status.dumped_template)
            self._current = self._version(replace(workload, spec=before))

    def update(self, workload: StatefulSet) -> None:
        self._note_revisions()
        super().update(workload)
        self._updated = self._version(workload)
        self._indexed = False

    def pod_added(self, pod: Pod) -> None:
        ordinal = _ordinal(pod)
        self._pods[ordinal] = pod
        if ordinal not in self._ordinals:
            self._indexed = False

    def pod_changed(self, pod: Pod) -> None:
        super().pod_changed(pod)
        ordinal = _ordinal(pod)
        if pod.gone:
            self._revision_of.pop(pod, None)
            self._pods.pop(ordinal, None)
        if ordinal in self._ordinals:
            heapq.heappush(self._unchecked, ordinal)
            self._rollout_ordinal = max(self._rollout_ordinal, ordinal)

    @property
    def scale(self) -> int:
        return int(self.object.spec.replicas)

    def sync(self) -> None:
        self.adopt_orphans()
        if not self._indexed:
            self._index_pods()
        spec = self.object.spec
        ordered = spec.pod_management_policy == "OrderedReady"
        at_size = self._create_missing(ordered) and self._delete_condemned(ordered)
        if at_size and spec.update_strategy.type == "RollingUpdate":
            self._roll()
        self.report(len(self.pods.ready), self.scale)

    @property
    def _ordinals(self) -> range:
        start = self.object.spec.ordinals.start
        return range(start, start + self.scale)

    def _version(self, workload: StatefulSet) -> tuple[str, PodTemplate]:
        return revision(workload.spec.template), self.read_template(workload)

    def _note_revisions(self) -> None:
        """Decide for each pod that this controller did not make whether it is up to date."""
        for pod in self.pods.active.keys() - self._revision_of.keys():
            old = predates(pod, self.object, self._updated[1])
            self._revision_of[pod] = "" if old else self._updated[0]

    def _index_pods(self) -> None:
        """Index the pods by ordinal afresh, and have every ordinal checked."""
        self._indexed, ordinals = True, self._ordinals
        self._note_revisions()
        self._pods = {_ordinal(pod): pod for pod in (*self.pods.terminating, *self.pods.active)}
        self._unchecked, self._rollout_ordinal = list(ordinals), ordinals.stop - 1
        self._condemned = sorted(n for n in self._pods if n >= 0 and n not in ordinals)

    def _create_missing(self, ordered: bool) -> bool:
        """Have the missing pods made. Return False if the set must wait for one."""
        if self._missing:  # Admission refused these pods the last time.
            refused = filter(self._ordinals.__contains__, self._missing)
            self._unchecked = sorted({*self._unchecked, *refused})
            self._missing.clear()
        while self._unchecked:
            pod = self._pods.get(self._unchecked[0])
            if pod is None:  # A name is used again only once its last pod is gone.
                self._missing[self._unchecked[0]] = None
                self.owners.slow_start.add(self)
            if ordered and not (pod and self.available(pod)):
                return False
            heapq.heappop(self._unchecked)
        return True

    def create_next(self) -> bool:
        if not (self._missing and self.exists and self._create(next(iter(self._missing)))):
            return False
        self._missing.popitem(last=False)
        return True

    def _delete_condemned(self, ordered: bool) -> bool:
        """Delete the pods that are no longer wanted. Return False if the set must wait for one."""
        while self._condemned:
            if pod := self._pods.get(self._condemned[-1]):
                self.store.terminate(pod, DELETED)
                if ordered:
                    return False
            self._condemned.pop()
        return True

    def _roll(self) -> None:
        """Replace the outdated pods, from the highest ordinal down."""
        partition = self.object.spec.update_strategy.rolling_update.partition
        lowest = self._ordinals.start + partition
        while self._rollout_ordinal >= lowest:
            pod = self._pods.get(self._rollout_ordinal)
            if not pod or self._is_outdated(pod) or not self.available(pod):
                self._delete_outdated(range(self._rollout_ordinal, lowest - 1, -1))
                return
            self._rollout_ordinal -= 1
        if not partition:
            self._current = self._updated

    def _is_outdated(self, pod: Pod) -> bool:
        return self._revision_of.get(pod, self._updated[0]) != self._updated[0]

    def _delete_outdated(self, ordinals: range) -> None:
        """Delete the first outdated pod, or as many as `maxUnavailable` allows."""
        given = self.object.spec.update_strategy.rolling_update.max_unavailable
        limit = given.of(self.scale, round_up=False) if given else 1
        follows = self.store.release.stateful_max_unavailable
        if limit > 1 and follows:
            allowed = max(0, limit - (self.scale - self.available_count))
        else:
            allowed, ordinals = 1, ordinals[:1]
        pods = filter(self.pods.active.__contains__, filter(None, map(self._pods.get, ordinals)))
        for pod in list(islice(filter(self._is_outdated, pods), allowed)):
            self.store.terminate(pod, DELETED)
            if limit > 1 and not follows:
                text = (
                    "maxUnavailable is off by default before Kubernetes 1.37, so pods are replaced"
                    " one at a time: if your cluster has it on, set `settings.kubernetes` to 1.37"
                )
                self.store.ledger.warn(Assumption(text), self.title)

    def _create(self, ordinal: int) -> Pod | None:
        spec, name = self.object.spec, f"{self.name}-{ordinal}"
        below_partition = (
            ordinal - spec.ordinals.start < spec.update_strategy.rolling_update.partition
        )
        version, template = self._current if below_partition else self._updated
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            REVISION_HASH: self._hash(version),
        }
        claims = {
            claim.name: make_claim(self.store, self.namespace, f"{claim.name}-{name}", claim.spec)
            for claim in spec.volume_claim_templates
        }
        volumes = [volume for volume in template.spec.volumes if volume.name not in claims]
        volumes += [Volume(volume, ClaimSource(claim)) for volume, claim in claims.items()]
        template = dataclasses.replace(
            template, spec=replace(template.spec, volumes=tuple(volumes))
        )
        if pod := self.create(with_labels(template, labels), name):
            self._revision_of[pod] = version
        return pod

    def _hash(self, version: str) -> str:
        """Return the revision label. A dump's value is kept, since `matchLabelKeys` may name it."""
        status = self.object.status
        as_dumped = status.dumped_template and revision(status.dumped_template) == version
        if as_dumped and status.update_revision:
            return status.update_revision
        return f"{self.name}-{version}"


def _ordinal(pod: Pod) -> int:
    last = pod.name.rpartition("-")[2]
    return int(last) if last.isdecimal() else -1
