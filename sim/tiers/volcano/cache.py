"""The scheduler's cache: which group each of Volcano's pods is in, and which queue each group."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from sim.cluster.state import Cluster
from sim.engine.ledger import DELETED, FINISHED, OpenWait
from sim.objects.kinds.operators.gangs import QUEUE_NAME
from sim.objects.kinds.policy import Namespace, PriorityClass
from sim.objects.kinds.workloads import WORKLOAD_KINDS
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Gang, Pod
from sim.objects.pods.podspec import VOLCANO
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.tiers.volcano import owner_groups
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.backlog import Backlog
from sim.tiers.volcano.groups import (
    PENDING,
    PLACED,
    RELEASING,
    SUCCEEDED,
    Age,
    Owner,
    Phase,
    PodGroupInfo,
    QueueInfo,
)
from sim.tiers.volcano.holdings import Holder, Holdings
from sim.tiers.volcano.kinds import (
    BUILT_IN_QUEUES,
    DEFAULT_QUEUE,
    GROUP_NAME,
    PodGroup,
    PodGroupSpec,
    Queue,
)
from sim.tiers.volcano.owner_groups import GROUP_MIN_MEMBER
from sim.tiers.volcano.results.records import GANG
from sim.tiers.volcano.topology.kinds import NetworkTopology
from sim.util.arrays import Ints

_ONLY_DEVICES = "Volcano backfills pods without requests one by one, not as a gang: request CPU too"


class Cache:
    """The groups and queues of one cluster, kept up to date from the store's changes."""

    def __init__(self, cluster: Cluster, changed: Callable[[], None]) -> None:
        self._cluster = cluster
        self._store = store = cluster.store
        self._changed = changed
        self._serial = count()
        self._of_gang: dict[Gang, PodGroupInfo] = {}
        self.named: dict[str, PodGroupInfo] = {}
        self.of_owner: dict[Owner, PodGroupInfo] = {}
        self.group_of: dict[Pod, PodGroupInfo] = {}
        self.nominated: dict[Pod, int] = {}  # Each pod has made room on this row.
        # The groups with these keys lost a pod to another queue, and have had none placed since.
        self.reclaimed: set[str] = set()
        self.queues: dict[str, QueueInfo] = {}
        self.backlog = Backlog()
        self._holdings: Holdings | None = None  # These are kept once an action has asked for them.
        # These gangs lost their pods before they started. Kueue or a resumed job may bring more.
        self.interrupted: dict[Gang, OpenWait] = {}
        self.queue_version = 0  # This grows with each change of a Queue.
        for name in BUILT_IN_QUEUES:
            self.queue(name).exists = True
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
        store.watch([KubeObject], self._owner_changed)

    def queue(self, name: str) -> QueueInfo:
        """Return the queue of this name, making its entry if there is none."""
        name = name or DEFAULT_QUEUE
        return self.queues.get(name) or self.queues.setdefault(name, QueueInfo(name))

    def mark_changed(self, group: PodGroupInfo) -> None:
        """Have the next session look at the group."""
        self.backlog.add(group)
        group.sorted_pending = None
        if self._holdings:
            self._holdings.stale[group] = None
        self._changed()

    def holdings(self) -> dict[Holder, Ints]:
        if self._holdings is None:
            self._holdings = Holdings(self._cluster, list(self.group_of.values()))
        return self._holdings.by_holder()

    def rules_changed(self) -> None:
        """Drop what was worked out from the groups' priorities and the configuration."""
        self._holdings = None
        self.backlog.break_up_lines()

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
            if not pod.shape.template.owner:
                self._record_job(pod, group, name)
        else:
            group = self._group_for(pod)
        if group.queue and group.queue.name not in (DEFAULT_QUEUE, owner_groups.queue_of(pod)):
            self._store.ledger.set_queue(pod, group.queue.name)
        if pod.spec.resource_claims and group.min_member > 1 and not pod.shape.requests:
            self._store.ledger.warn(_ONLY_DEVICES, pod.key)
        self.group_of[pod] = group
        self._updated(pod)

    def _record_job(self, pod: Pod, group: PodGroupInfo, name: str) -> None:
        """Tell the ledger that a PodGroup's bare pods are one job."""
        ledger = self._store.ledger
        if group.job is None:
            group.job = ledger.add_job(self._store.clock.now, pod.namespace, name)
        ledger.job_pods.add((pod.uid, group.job))

    def _group_for(self, pod: Pod) -> PodGroupInfo:
        """Find or make the group of a pod that names none: its owner's, its gang's or its own."""
        template = pod.shape.template
        if GROUP_MIN_MEMBER in pod.annotations:
            text = f"Volcano reads {GROUP_MIN_MEMBER} only on a pod's owner, not on the pod"
            self._store.ledger.warn(text, pod.key)
        if template.owner and not template.of_row and (group := self._owners_group(pod)):
            return group
        if pod.gang and (group := self._of_gang.get(pod.gang)):
            return group
        group = self._new_group(pod.gang.name if pod.gang else pod.key, pod.gang)
        self._describe_by_pod(group, pod, group.gang.size)
        if pod.gang:
            self._of_gang[pod.gang] = group
        self._resume_wait(group)
        return group

    def _owners_group(self, pod: Pod) -> PodGroupInfo | None:
        """Return the group of the pod's owner, unless the pod's gang is to be its group."""
        reference = pod.shape.template.owner
        assert reference is not None
        owner = reference.kind, f"{pod.namespace}/{reference.name}"
        if (group := self.of_owner.get(owner)) and group.queue:
            return group
        if pod.gang in self._of_gang:
            return None
        group = group or self._new_group(owner[1], pod.gang)
        found = owner_groups.find_owner(self._store, reference, pod.namespace)
        if not self._describe_by_owner(group, found, pod):
            return None
        group.owner, self.of_owner[owner] = owner, group
        group.set_phase(Phase.PENDING)
        self._resume_wait(group)
        return group

    def _describe_by_owner(self, group: PodGroupInfo, owner: KubeObject | None, pod: Pod) -> bool:
        """Set a group's fields, unless the pod has a gang and its owner says nothing of groups."""
        if made := owner_groups.operator_group(self._store, owner):
            group.title, group.by_operator = f"{pod.namespace}/{made[0]}", True
            self._describe(group, made[1], pod.namespace)
            return True
        minimum = owner_groups.min_member_of(self._store, owner) if owner else None
        if minimum is None and pod.gang:
            return False
        self._describe_by_pod(group, pod, 1 if minimum is None else minimum)
        return True

    def _describe_by_pod(self, group: PodGroupInfo, pod: Pod, minimum: int) -> None:
        group.min_member, group.priority = minimum, pod.priority
        group.min_resources = Amounts().add(request_of(pod.shape), minimum)
        group.topology = NetworkTopology.of(pod.annotations)
        group.join(self._queue_in(pod.namespace, owner_groups.queue_of(pod)))

    def _describe(self, group: PodGroupInfo, spec: PodGroupSpec, namespace: str) -> None:
        group.min_member = spec.min_member
        roles_apply = sum(spec.min_task_member.values()) <= spec.min_member
        group.min_roles = spec.min_task_member if roles_apply else {}
        group.min_resources = None if spec.min_resources is None else Amounts.of(spec.min_resources)
        group.priority_class = spec.priority_class_name
        group.priority = self._priority(group)
        group.join(self._queue_in(namespace, spec.queue))
        group.topology = spec.network_topology
        group.split_by(spec.sub_group_policy)

    def _queue_in(self, namespace: str, name: str) -> QueueInfo:
        """Return a group's queue. Its Namespace may name one to take the place of the default."""
        if name in ("", DEFAULT_QUEUE) and (found := self._store.all(Namespace).get(namespace)):
            name = found.metadata.annotations.get(QUEUE_NAME, name)
        return self.queue(name)

    def _resume_wait(self, group: PodGroupInfo) -> None:
        if earlier := self.interrupted.pop(group.gang, None):
            group.since = earlier.start

    def _owner_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        changed = new or old
        assert changed is not None
        kind = type(changed).__name__
        if new and QUEUE_NAME in new.metadata.annotations and type(new) in WORKLOAD_KINDS:
            text = f"{QUEUE_NAME} is read only on a pod or its template, not on the owner"
            self._store.ledger.warn(text, f"{kind} {new.key}")
        group = self.of_owner.get((kind, changed.key))
        if group is None or group.declared:
            return
        if not group.status:
            if new is None:
                del self.of_owner[kind, changed.key]
        elif new and old and (group.by_operator or new.metadata != old.metadata):
            self._describe_by_owner(group, new, next(iter(group.status)))
            self.mark_changed(group)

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
        # An owner's pods that have succeeded go on counting for its later ones.
        if group.owner and (group.declared or not group.counts[SUCCEEDED]):
            self.of_owner.pop(group.owner, None)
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
        if owner := new.metadata.controller:
            key = f"{new.namespace}/{owner.name}"
            if owner.kind == "Job":
                group.title = group.gang.name = key
            if new.metadata.dumped:  # A pod that replaces a dumped one joins the same group.
                group.owner, self.of_owner[owner.kind, key] = (owner.kind, key), group
        group.gang.size = max(1, spec.min_member)
        self._describe(group, spec, new.namespace)
        self.mark_changed(group)

    def _priority(self, group: PodGroupInfo) -> int:
        return self._store.admission.priority_of(group.priority_class)

    def _class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        for group in self.named.values():
            group.priority = self._priority(group)
        self.rules_changed()

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        changed = new or old
        assert changed is not None
        queue = self.queue(changed.name)
        queue.object = new or QueueInfo(changed.name).object
        queue.exists = new is not None or queue.name in BUILT_IN_QUEUES
        self.queue_version += 1
        if old is None and queue.name != DEFAULT_QUEUE:
            queue.age = self._age(new)


def is_gang(group: PodGroupInfo) -> bool:
    """Return whether the group's wait is recorded. That of a lone pod is its latency already."""
    return group.declared or group.min_member > 1
