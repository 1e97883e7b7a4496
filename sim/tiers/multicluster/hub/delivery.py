"""The delivery of one workload from the hub to the members that its placements have chosen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

from sim.engine.api.store import Store
from sim.engine.api.transaction import Transaction, delete
from sim.engine.causes import Cause, CauseCode
from sim.engine.clock import ADMISSION, KUBELET, RECORDER
from sim.engine.ledger import DELETED, FINISHED, NONE, PREEMPTED, Pending
from sim.objects.decoding import Document
from sim.objects.errors import Assumption, InputError, Stuck
from sim.objects.kinds.workloads import Job
from sim.objects.pods.pod import Pod
from sim.objects.validation.unmodelled import NO_RUN_TIME
from sim.objects.values.duration import NEVER
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import HubObject, Key
from sim.tiers.multicluster.hub.placement import Placement
from sim.tiers.multicluster.hub.replicas import ReplicaRows
from sim.tiers.multicluster.hub.split_gang import SplitGang

_KINDS_WITHOUT_REPLICAS = ("CronJob", "DaemonSet")
_UNSELECTED = Cause("hub", "no placement or policy selects it", CauseCode.PLACEMENT)


class DeliveryHub(Protocol):
    """This is the part of the hub that a delivery uses."""

    store: Store
    objects: dict[Key, HubObject]
    named: dict[tuple[str, str, str], HubObject]
    with_nodes: dict[str, Member]
    deliveries: dict[Key, Delivery]
    by_workload: dict[str, Delivery]
    on_finished: list[Callable[[Placement, Member], None]]
    summary_node: Callable[[str], int]

    def member(self, name: str) -> Member: ...

    def delivery(self, key: Key) -> Delivery: ...


class Delivery:
    """A delivery keeps the members' copies of one workload as its placements want them.

    A member with nodes is sent a manifest, and its own controllers make the pods. In any other
    member, the delivery starts and ends the replicas itself.

    The delivery of an object that makes no pods sends nothing. Members inherit such objects, or
    get them along with a workload that names them.
    """

    def __init__(self, hub: DeliveryHub, key: Key) -> None:
        self.placements: dict[Placement, None] = {}
        self.workload = ""  # Results group the object's pods under this name.
        self.given: dict[str, int] = {}  # These are each member's replicas that have not finished.
        self.missing = 0  # This many replicas are wanted, and no member has them.
        self.split_gang: SplitGang | None = None
        self._hub = hub
        self._key = key
        self._clock = hub.store.clock
        self._replicas = ReplicaRows(hub.store, hub.summary_node)
        self._object: HubObject | None = None  # This is the version that the members have.
        self._awaited: Placement | None = None  # The missing replicas wait for this placement.
        self._ever_sent = self._is_synced = False
        # The rest is kept by the name of the member.
        self._completions: dict[str, int] = {}
        self._succeeded: Counter[str] = Counter()
        self._done: dict[str, tuple[int, int]] = {}  # These replicas and completions have finished.
        self._copies: dict[str, Document] = {}  # Only members with nodes are sent a manifest.
        self._finished_copies: set[str] = set()
        self._end_times: dict[str, int] = {}  # A Job ends at this time in a member without nodes.
        self._preemptions: dict[str, tuple[int, int]] = {}  # Each is a time and a preemptor's pod.

    def sync(self, preemptor: Placement | None = None) -> None:
        """Bring the copies into line with the hub's object and its placements.

        Replicas that a member loses count as preempted by `preemptor`, if one is given.
        """
        hub, current, self._is_synced = self._hub, self._hub.objects.get(self._key), True
        if hub.deliveries.get(self._key) is not self:
            return
        current = current if current and current.shapes else None
        if subject := current or self._object:
            if self._object and _requests(self._object) != _requests(subject):
                self._replace_replicas(subject)
            self._object, self.workload = subject, subject.shapes[0][0].workload
            hub.by_workload[self.workload] = self
            self._update(subject, self._wanted_replicas(current), self._latest_pod(preemptor))
        if not (current or self.placements):
            del hub.deliveries[self._key]
            hub.by_workload.pop(self.workload, None)

    def sync_soon(self) -> None:
        """Sync at the end of this instant, after the hub's tiers have run.

        That way no member runs a size that the tiers would not have given it.
        """
        self._is_synced = False
        self._clock.at(self._clock.now, RECORDER, self._sync_if_due)

    def _sync_if_due(self, _: None) -> None:
        if not self._is_synced or self._finished_copies:
            self.sync()

    def set_row_details(self, initial: bool, recorded_wait: int) -> None:
        """Before the first sync, take what a table's row says that a manifest cannot."""
        self._replicas.initial, self._replicas.recorded_wait = initial, recorded_wait

    def record_wait(self) -> None:
        """Record in the ledger why the missing replicas are waiting."""
        if self.missing:
            if awaited := self._awaited:
                self._replicas.record_wait(awaited.cause, awaited.message)
            else:
                self._replicas.record_wait(_UNSELECTED, "")

    def pending(self) -> Iterator[tuple[int, Pending]]:
        """Yield the ledger's row for each missing replica, with the reason why it waits."""
        why = Pending(False, self._awaited.message if self._awaited else "")
        return ((row, why) for row in self._replicas.waiting)

    def gained_nodes(self, member: Member) -> None:
        """End the replicas that a member had as a summary, so that they come back as pods."""
        if member.name in self.given:
            self._end_times.pop(member.name, None)
            self._replicas.end({member.name: self.given.pop(member.name)}, DELETED)
            self.sync_soon()

    def pod_finished(self, member: Member) -> None:
        """Count a pod that has succeeded in a member, and finish the copy if it was the last."""
        if member.name in self._copies:
            self._succeeded[member.name] += 1
            if self._succeeded[member.name] == self._completions.get(member.name):
                # The member's controller must see the Job complete before the copy is deleted.
                self._clock.at(self._clock.now, ADMISSION, self._finish_copy, member.name)

    def _finish_copy(self, name: str) -> None:
        if name in self.given and self._succeeded[name] >= self._completions[name]:
            self._finish(name)

    def pod_stopped(self, member: Member, pod: Pod) -> None:
        """Mark a deleted pod as preempted, if the hub has just preempted replicas in its member.

        The member's controller knows only that the copy shrank, and not why.
        """
        time, preemptor = self._preemptions.get(member.name, (NONE, NONE))
        if time == self._clock.now and member.store and pod.node:
            pod.outcome, ledger = PREEMPTED, member.store.ledger
            node, started = ledger.node_names[pod.node], min(pod.started, time)
            ledger.preemptions.add((time, preemptor, pod.uid, node, started))

    def _replace_replicas(self, subject: HubObject) -> None:
        """End the replicas in members without nodes, because the workload's requests changed.

        They are started again at once. A member with nodes rolls the change out itself.
        """
        stale = {name: n for name, n in self.given.items() if name not in self._hub.with_nodes}
        self._replicas.end(stale, DELETED)
        self._replicas.reshape_waiting(subject)
        self.given = {name: n for name, n in self.given.items() if name not in stale}

    def _wanted_replicas(self, subject: HubObject | None) -> dict[str, int]:
        """Return the replicas that each member should have, and set `missing`.

        If several placements choose one member, it gets the most that any of them gives it.
        """
        wanted: dict[str, int] = {}
        self.missing, self._awaited = 0, next(iter(self.placements), None)
        if subject is None:
            return wanted
        for placement in self.placements:
            per_unit = 1 if placement.divided else subject.replicas
            shares = placement.shares
            if per_unit != 1:
                shares = {name: units * per_unit for name, units in shares.items()}
            wanted = shares | {name: n for name, n in wanted.items() if n > shares.get(name, -1)}
            if placement.missing * per_unit > self.missing:
                self.missing, self._awaited = placement.missing * per_unit, placement
        self._ever_sent = self._ever_sent or bool(wanted)
        # A workload that was never sent anywhere counts as waiting, unless it is from a dump.
        # A hub's dump also holds the hub's own programs, which are not meant for any member.
        if not (self._ever_sent or self.missing or subject.typed.metadata.dumped):
            self.missing = subject.replicas
        return wanted

    def _update(self, subject: HubObject, wanted: dict[str, int], preemptor: int) -> None:
        """Take back and give out replicas, until each member has the number that is wanted."""
        if subject.completions is not None:
            self._account_for_completions(subject, wanted)
        old, self.given = self.given, wanted
        more = _excess(wanted, old)
        if subject.all_at_once and any(placement.divided for placement in self.placements):
            self._keep_gang_together()
        if fewer := _excess(old, wanted):
            self._take_back(fewer, preemptor)
        self._replicas.keep_waiting(sum(more.values()) + self.missing, subject)
        if more:
            self._give(subject, more)
        self.record_wait()
        if subject.completions is None and self._replicas.latest != NONE:
            self._replicas.report()
        if (
            self._key.kind in _KINDS_WITHOUT_REPLICAS
            and wanted.keys() - self._hub.with_nodes.keys()
        ):
            self._warn(f"a {self._key.kind} makes no pods in a member with no nodes")
        self._update_copies(subject)

    def _keep_gang_together(self) -> None:
        """Make the parts of a divided gang wait for each other."""
        if not self.split_gang and len(self.given) + bool(self.missing) > 1:
            name = f"{self._key.namespace}/{self._key.name}"
            self.split_gang = SplitGang(name, self._clock, self._gang_changed)
        if self.split_gang:
            pods = sum(n for name, n in self.given.items() if name in self._hub.with_nodes)
            self.split_gang.resize(pods + self.missing)
        if len(self.given) > 1:
            self._warn(
                "a job that needs all its pods at once is split across clusters, so it may hold"
                " room in one while it waits in another: place it on one cluster"
            )

    def _gang_changed(self, running: bool) -> None:
        self._end_times.clear()
        if running and self._object:
            self._plan_ends(self._object, [n for n in self.given if n not in self._hub.with_nodes])

    def _account_for_completions(self, job: HubObject, wanted: dict[str, int]) -> None:
        """Set each member's completions, and take the replicas that finished out of `wanted`."""
        divided = any(placement.divided for placement in self.placements)
        split = _split_completions(job, wanted, divided)
        if self.missing:
            # While replicas wait for a member, a copy of unchanged size keeps its completions.
            # With fewer, it could end too soon.
            for name in split.keys() - self._done.keys():
                if wanted[name] == self.given.get(name):
                    split[name] = self._completions[name]
        self._completions = split
        self._done = {name: done for name, done in self._done.items() if name in wanted}
        for name, (replicas, completions) in self._done.items():
            self._completions[name] = max(1, self._completions[name] - completions)
            wanted[name] -= replicas
            if wanted[name] <= 0:
                del wanted[name]

    def _latest_pod(self, placement: Placement | None) -> int:
        """Return the ledger's row for the placement's newest replica, to name as the preemptor."""
        keys = placement.keys if placement else ()
        return max((self._hub.delivery(key)._replicas.latest for key in keys), default=NONE)

    def _take_back(self, fewer: dict[str, int], preemptor: int) -> None:
        for name in [name for name in fewer if name in self._hub.with_nodes]:
            self._replicas.remove_pod_keeping_wait(self._hub.with_nodes[name], fewer.pop(name))
            if preemptor != NONE:
                self._preemptions[name] = (self._clock.now, preemptor)
        self._replicas.end(fewer, DELETED if preemptor == NONE else PREEMPTED, preemptor)
        self._end_times = {name: end for name, end in self._end_times.items() if name in self.given}

    def _give(self, subject: HubObject, more: dict[str, int]) -> None:
        if subject.suspended:
            self._warn(Assumption("a hub counts a suspended job's pods as if it were to run"))
        for name in [name for name in more if name in self._hub.with_nodes]:
            self._replicas.hand_over(self._hub.with_nodes[name], more.pop(name))
        if more:
            self._start_without_nodes(subject, more)

    def _start_without_nodes(self, subject: HubObject, more: dict[str, int]) -> None:
        """Start replicas in members without nodes, and put the end of a Job on the clock.

        No controller runs in these members, so this also gives the warnings that one would give.
        """
        self._replicas.start(more)
        for text in subject.unmodelled():
            self._warn(text)
        if subject.completions is not None and (not self.split_gang or self.split_gang.running):
            self._plan_ends(subject, more)

    def _plan_ends(self, subject: HubObject, names: Iterable[str]) -> None:
        now = self._clock.now
        ending: defaultdict[int, list[str]] = defaultdict(list)
        for name in names:
            duration = subject.duration(self.given[name], self._completions[name])
            if duration > subject.time_limit:
                duration = subject.time_limit
                self._warn("a Job failed: it ran past its activeDeadlineSeconds")
            if duration == NEVER:
                self._warn(NO_RUN_TIME)
            elif now + duration < NEVER:
                self._end_times[name] = now + duration
                ending[now + duration].append(name)
        for time, due in ending.items():
            self._clock.at(time, KUBELET, self._end_jobs, due)

    def _warn(self, text: str) -> None:
        self._hub.store.ledger.warn(text, str(self._key))

    def _end_jobs(self, names: list[str]) -> None:
        """Finish the Job in those of these members where it is still due to end now."""
        over = {
            name: self.given[name] for name in names if self._end_times.get(name) == self._clock.now
        }
        self._replicas.end(over, FINISHED)
        for name in over:
            del self._end_times[name]
            self._finish(name)

    def _finish(self, name: str) -> None:
        """Record that a member's copy of a Job has finished, and tell the hub's watchers.

        The copy stays until the next sync. If the member gets more replicas, a new copy runs
        them.
        """
        replicas, completions = self._done.get(name, (0, 0))
        given = self.given.pop(name)
        self._done[name] = (replicas + given, completions + self._completions[name])
        if name in self._copies:
            # The Job may have finished without making a pod for every replica.
            self._replicas.remove_pod_keeping_wait(self._hub.member(name), given)
            self._finished_copies.add(name)
        for placement in [placement for placement in self.placements if name in placement.shares]:
            for watcher in self._hub.on_finished:
                watcher(placement, self._hub.member(name))

    def _update_copies(self, subject: HubObject) -> None:
        """Delete, create and change the manifests in the members with nodes."""
        members = self._hub.with_nodes
        finished, self._finished_copies = self._finished_copies, set()
        for name in [name for name in self._copies if name in finished or name not in self.given]:
            store = members[name].store
            assert store is not None
            del self._succeeded[name]
            delete(store, [self._copies.pop(name)], graceful=True)
        if not members:
            return
        for name in [name for name in self.given if name in members]:
            copy = subject.copy(self.given[name], self._completions.get(name))
            if self._copies.get(name) != copy:
                self._copies[name] = copy
                self._send(subject, copy, members[name])

    def _send(self, subject: HubObject, copy: Document, member: Member) -> None:
        """Apply a copy in a member, with the claims and groups that it needs and lacks there."""
        store, namespace = member.store, self._key.namespace
        assert store is not None
        named = (
            self._hub.named.get((kind, namespace, name)) for kind, name in subject.dependencies()
        )
        absent = [
            needed.copy()
            for needed in named
            if needed and needed.typed and needed.typed.key not in store.all(type(needed.typed))
        ]
        # Other kinds can decode differently in a member, by its Frameworks or present replicas.
        is_same = isinstance(subject.typed, Job) and copy.data == subject.data
        known = {id(copy): subject.typed} if is_same else {}
        try:
            Transaction(store, [*absent, copy], known=known).commit()
        except InputError as error:
            store.ledger.warn(Stuck(f"a member refuses its copy: {error}"), member.name)


def _requests(subject: HubObject) -> list[Mapping[str, int]]:
    return [shape.requests for shape, _ in subject.shapes]


def _excess(counts: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    """Return by how much each count exceeds the other one, for those that do."""
    if counts == others:
        return {}
    return {name: more for name, n in counts.items() if (more := n - others.get(name, 0)) > 0}


def _split_completions(job: HubObject, replicas: dict[str, int], divided: bool) -> dict[str, int]:
    """Return the completions that each member's copy of a Job must reach.

    A divided Job's are split in proportion to the replicas, and the remainder goes to the
    largest shares.
    """
    completions = job.completions or 0
    if not divided:
        return dict.fromkeys(replicas, completions)
    total = max(job.replicas, sum(replicas.values()), 1)
    parts = {name: completions * count // total for name, count in replicas.items()}
    left = completions * sum(replicas.values()) // total - sum(parts.values())
    for name in sorted(replicas, key=lambda name: (-replicas[name], name))[:left]:
        parts[name] += 1
    return parts
