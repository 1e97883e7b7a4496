"""The scheduler's cache: which group each of Volcano's pods is in, and which queue each group."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from sim.engine.api.store import Store
from sim.engine.ledger import DELETED, FINISHED, OpenWait
from sim.objects.kinds.policy import PriorityClass
from sim.objects.kinds.workloads import WORKLOAD_KINDS
from sim.objects.meta import QUEUE, KubeObject
from sim.objects.pods.pod import Gang, Pod
from sim.objects.pods.podspec import VOLCANO
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.groups import (
    PENDING,
    PLACED,
    RELEASING,
    SUCCEEDED,
    Age,
    Phase,
    PodGroupInfo,
    QueueInfo,
)
from sim.tiers.volcano.kinds import DEFAULT_QUEUE, GROUP_NAME, QUEUE_NAME, PodGroup, Queue
from sim.tiers.volcano.results.records import GANG
from sim.tiers.volcano.topology.kinds import NetworkTopology

_GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_OWNER_ANNOTATION_WARNINGS = {
    _GROUP_MIN_MEMBER: f"{_GROUP_MIN_MEMBER} is not modelled: give the pods a PodGroup",
    QUEUE_NAME: f"{QUEUE_NAME} is read only on a pod or its template, not on the owner",
}
_ONLY_DEVICES = "Volcano backfills pods without requests one by one, not as a gang: request CPU too"


class Cache:
    """The groups and queues of one cluster, kept up to date from the store's changes."""

    def __init__(self, store: Store, changed: Callable[[], None]) -> None:
        self._store = store
        self._changed = changed
        self._serial = count()
        self._of_gang: dict[Gang, PodGroupInfo] = {}
        self.named: dict[str, PodGroupInfo] = {}
        self.group_of: dict[Pod, PodGroupInfo] = {}
        self.nominated: dict[Pod, int] = {}  # Each pod has made room on this row.
        # The groups with these keys lost a pod to another queue, and have had none placed since.
        self.reclaimed: set[str] = set()
        self.queues: dict[str, QueueInfo] = {}
        # These groups have pods to place, or a phase to check.
        self.to_schedule: dict[PodGroupInfo, None] = {}
        # These gangs lost their pods before they started. Kueue or a resumed job may bring more.
        self.interrupted: dict[Gang, OpenWait] = {}
        self.queue(DEFAULT_QUEUE).exists = True
        store.watch_pods(
            created=self._created,
            bound=self._updated,
            reshaped=self._reshaped,
            terminating=self._updated,
            removed=self._removed,
            start=lambda shape: shape.spec.scheduler_name == VOLCANO,
        )
        store.watch([PodGroup], self._group_changed)
        store.watch([Queue], self._queue_changed)
        store.watch([PriorityClass], self._class_changed)
        store.watch(WORKLOAD_KINDS, self._owner_changed)

    def queue(self, name: str) -> QueueInfo:
        """Return the queue of this name, making its entry if there is none."""
        name = name or DEFAULT_QUEUE
        return self.queues.get(name) or self.queues.setdefault(name, QueueInfo(name))

    def mark_changed(self, group: PodGroupInfo) -> None:
        """Have the next session look at the group."""
        self.to_schedule[group] = None
        self._changed()

    def _age(self, created: KubeObject | None = None) -> Age:
        dated, clock = created and created.metadata.creation_timestamp, self._store.clock
        return dated - clock.origin if dated else clock.now, next(self._serial)

    def _new_group(self, key: str, gang: Gang | None = None) -> PodGroupInfo:
        return PodGroupInfo(key, self._age(), self._store.clock.now, gang or Gang(1, key))

    def _created(self, pod: Pod) -> None:
        if pod.shape.spec.scheduler_name != VOLCANO:
            return
        if name := pod.annotations.get(GROUP_NAME):
            key = f"{pod.namespace}/{name}"
            group = self.named.get(key) or self.named.setdefault(key, self._new_group(key))
            pod.gang = group.gang
            self._record_membership(pod, group, name)
        else:
            group = (pod.gang and self._of_gang.get(pod.gang)) or self._implicit_group(pod)
        if pod.spec.resource_claims and group.min_member > 1 and not pod.shape.requests:
            self._store.ledger.warn(_ONLY_DEVICES, pod.key)
        self.group_of[pod] = group
        self._updated(pod)

    def _record_membership(self, pod: Pod, group: PodGroupInfo, name: str) -> None:
        """Tell the ledger of a pod's queue, and that a PodGroup's bare pods are one job."""
        ledger = self._store.ledger
        if group.queue and group.queue.name != DEFAULT_QUEUE:
            ledger.set_queue(pod, group.queue.name)
        if not pod.shape.template.owner:
            if group.job is None:
                group.job = ledger.add_job(self._store.clock.now, pod.namespace, name)
            ledger.job_pods.add((pod.uid, group.job))

    def _implicit_group(self, pod: Pod) -> PodGroupInfo:
        """Make a group without a PodGroup, for one pod or for a job that needs all at once."""
        group = self._new_group(pod.gang.name if pod.gang else pod.key, pod.gang)
        group.min_member, group.priority = group.gang.size, pod.priority
        group.min_resources = Amounts().add(request_of(pod.shape), group.min_member)
        group.topology = NetworkTopology.of(pod.annotations)
        group.join(self.queue(pod.annotations.get(QUEUE_NAME) or pod.labels.get(QUEUE, "")))
        if pod.gang:
            self._of_gang[pod.gang] = group
            if earlier := self.interrupted.pop(pod.gang, None):
                group.since = earlier.start
        if _GROUP_MIN_MEMBER in pod.annotations:
            self._store.ledger.warn(_OWNER_ANNOTATION_WARNINGS[_GROUP_MIN_MEMBER], pod.key)
        return group

    def _owner_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        for annotation, text in _OWNER_ANNOTATION_WARNINGS.items():
            if new and annotation in new.metadata.annotations:
                self._store.ledger.warn(text, f"{type(new).__name__} {new.key}")

    def _updated(self, pod: Pod) -> None:
        if group := self.group_of.get(pod):
            if pod.terminating:
                group.move(pod, RELEASING)
            else:
                group.move(pod, PLACED if pod.node or pod.row >= 0 else PENDING)
            if pod.node and not group.started:
                self._record_start(group, pod)
            self.mark_changed(group)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        self._updated(pod)

    def _record_start(self, group: PodGroupInfo, pod: Pod) -> None:
        """End the group's wait if it now has its minimum placed."""
        if group.queue and group.placed >= group.min_member:
            group.started = True
            if is_gang(group) and not pod.initial:
                self._store.ledger.delay(GANG, group.title, group.since, self._store.clock.now)

    def _removed(self, pod: Pod) -> None:
        if group := self.group_of.pop(pod, None):
            self.nominated.pop(pod, None)
            group.move(pod, SUCCEEDED if pod.outcome == FINISHED else None)
            if not group.status and not group.declared:
                self._drop(group, for_good=pod.outcome == DELETED)
            self.mark_changed(group)

    def _drop(self, group: PodGroupInfo, for_good: bool = True) -> None:
        """Take a group out of its queue, because its PodGroup or else its last pod has gone."""
        if group.queue and is_gang(group) and not group.started:
            now = self._store.clock.now
            if group.declared:
                self._store.ledger.delay(GANG, group.title, group.since, now, gave_up=True)
            else:
                left = now if for_good else NEVER
                self.interrupted[group.gang] = OpenWait(GANG, group.title, group.since, left)
        group.join(None)
        group.declared = False
        if not group.status:
            self._of_gang.pop(group.gang, None)
            if self.named.get(group.key) is group:
                del self.named[group.key]

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if new is None:
            assert old is not None
            self.mark_changed(group := self.named[old.key])
            self._drop(group)
            return
        group, spec = self.named.setdefault(new.key, self._new_group(new.key)), new.spec
        if old is None:
            group.declared, group.age, group.since = True, self._age(new), self._store.clock.now
            group.phase = {phase.value: phase for phase in Phase}.get(
                new.status.phase, Phase.PENDING
            )
            group.started = group.gang.complete = group.phase not in (Phase.PENDING, Phase.INQUEUE)
        if (owner := new.metadata.controller) and owner.kind == "Job":
            group.title = group.gang.name = f"{new.namespace}/{owner.name}"
        group.min_member, group.gang.size = spec.min_member, max(1, spec.min_member)
        roles_apply = sum(spec.min_task_member.values()) <= spec.min_member
        group.min_roles = spec.min_task_member if roles_apply else {}
        group.min_resources = None if spec.min_resources is None else Amounts.of(spec.min_resources)
        group.priority_class = spec.priority_class_name
        group.priority = self._priority(group)
        group.join(self.queue(spec.queue))
        group.topology = spec.network_topology
        group.split_by(spec.sub_group_policy)
        self.mark_changed(group)

    def _priority(self, group: PodGroupInfo) -> int:
        return self._store.admission.priority_of(group.priority_class)

    def _class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        for group in self.named.values():
            group.priority = self._priority(group)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        changed = new or old
        assert changed is not None
        queue = self.queue(changed.name)
        queue.object = new or QueueInfo(changed.name).object
        queue.exists = new is not None or queue.name == DEFAULT_QUEUE
        if old is None and queue.name != DEFAULT_QUEUE:
            queue.age = self._age(new)


def is_gang(group: PodGroupInfo) -> bool:
    """Return whether the group's wait is recorded. That of a lone pod is its latency already."""
    return group.declared or group.min_member > 1
