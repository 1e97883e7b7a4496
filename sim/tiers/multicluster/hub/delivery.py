"""Keeps the copies of one of the hub's objects as its placements want them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sim.engine.api.transaction import Transaction, delete
from sim.engine.causes import Cause, CauseCode
from sim.engine.clock import KUBELET, RECORDER
from sim.engine.ledger import DELETED, FINISHED, NONE, PREEMPTED, Pending
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.pods.pod import Pod
from sim.objects.validation.unmodelled import NO_RUN_TIME
from sim.objects.values.duration import NEVER
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import HubObject, Key
from sim.tiers.multicluster.hub.replicas import Replicas

if TYPE_CHECKING:
    from sim.tiers.multicluster.hub.hub import Hub
    from sim.tiers.multicluster.hub.placement import Placement

_UNCOUNTED = ("CronJob", "DaemonSet")
_UNSELECTED = Cause("hub", "no placement or policy selects it", CauseCode.PLACEMENT)


class Delivery:
    """Only what makes pods is copied: members inherit the rest, or get it with their workloads."""

    def __init__(self, hub: Hub, key: Key) -> None:
        self.placements: dict[Placement, None] = {}
        self.workload = ""  # what results group its pods under
        self.given: dict[str, int] = {}  # replicas, by member, without those that have finished
        self.missing = 0  # replicas that no member has
        self._hub = hub
        self._key = key
        self._clock = hub.store.clock
        self._replicas = Replicas(hub.store, hub.summary_node)
        self._object: HubObject | None = None  # as the members have it
        self._why: Placement | None = None  # the one that the missing replicas wait for
        self._sent = False  # to some member, at some time
        self._completions: dict[str, int] = {}
        self._succeeded: Counter[str] = Counter()
        self._done: dict[str, tuple[int, int]] = {}  # a Job's finished replicas and completions
        self._copies: dict[str, Document] = {}  # in members with nodes
        self._spent: set[str] = set()  # the members whose copy has finished
        self._ends: dict[str, int] = {}  # of a Job in the other members
        self._preemptions: dict[str, tuple[int, int]] = {}  # the time and the preemptor's pod

    def sync(self, preemptor: Placement | None = None) -> None:
        hub, found = self._hub, self._hub.objects.get(self._key)
        if hub.deliveries.get(self._key) is not self:
            return
        found = found if found and found.shapes else None
        if subject := found or self._object:
            if self._object and _requests(self._object) != _requests(subject):
                self._renew(subject)
            self._object, self.workload = subject, subject.shapes[0][0].workload
            hub.by_workload[self.workload] = self
            self._update(subject, self._wanted(found), self._pod_of(preemptor))
        if not (found or self.placements):
            del hub.deliveries[self._key]
            hub.by_workload.pop(self.workload, None)

    def sync_soon(self) -> None:
        """The tiers go first, so that no member runs a size that they would not have given it."""
        self._clock.at(self._clock.now, RECORDER, self.sync)

    def stands_for_row(self, initial: bool, recorded_wait: int) -> None:
        """Before the first sync: what a table says of the job, and a manifest cannot."""
        self._replicas.initial, self._replicas.recorded_wait = initial, recorded_wait

    def tell(self) -> None:
        if self.missing:
            why = self._why
            self._replicas.tell(why.cause if why else _UNSELECTED, why.message if why else "")

    def pending(self) -> Iterator[tuple[int, Pending]]:
        why = Pending(False, self._why.message if self._why else "")
        return ((row, why) for row in self._replicas.waiting)

    def gained_nodes(self, member: Member) -> None:
        if member.name in self.given:
            self._ends.pop(member.name, None)
            self._replicas.end({member.name: self.given.pop(member.name)}, DELETED)
            self.sync_soon()

    def pod_finished(self, member: Member) -> None:
        if member.name in self._copies:
            self._succeeded[member.name] += 1
            if self._succeeded[member.name] == self._completions.get(member.name):
                self._finish(member.name)

    def pod_stopped(self, member: Member, pod: Pod) -> None:
        """A member's controller knows only that the copy shrank, and not why."""
        time, preemptor = self._preemptions.get(member.name, (NONE, NONE))
        if time == self._clock.now and member.store and pod.node:
            pod.outcome, ledger = PREEMPTED, member.store.ledger
            node, started = ledger.node_names[pod.node], min(pod.started, time)
            ledger.preemptions.add((time, preemptor, pod.uid, node, started))

    def _renew(self, subject: HubObject) -> None:
        """A member with nodes rolls a change out itself. Any other replaces all at once."""
        stale = {name: n for name, n in self.given.items() if name not in self._hub.with_nodes}
        self._replicas.end(stale, DELETED)
        self._replicas.reshape_waiting(subject)
        self.given = {name: n for name, n in self.given.items() if name not in stale}

    def _wanted(self, subject: HubObject | None) -> dict[str, int]:
        """Replicas by member. It notes how many have none, and why."""
        wanted: dict[str, int] = {}
        self.missing, self._why = 0, next(iter(self.placements), None)
        if subject is None:
            return wanted
        for placement in self.placements:
            each = 1 if placement.divided else subject.replicas
            own = placement.shares
            own = own if each == 1 else {name: units * each for name, units in own.items()}
            wanted = own | {name: n for name, n in wanted.items() if n > own.get(name, -1)}
            if placement.missing * each > self.missing:
                self.missing, self._why = placement.missing * each, placement
        self._sent = self._sent or bool(wanted)
        # A hub's dump has the hub's own programs too, which are not meant for any member.
        if not (self._sent or self.missing or subject.typed.metadata.dumped):
            self.missing = subject.replicas
        return wanted

    def _update(self, subject: HubObject, wanted: dict[str, int], preemptor: int) -> None:
        if subject.completions is not None:
            split = _split(subject, wanted, any(p.divided for p in self.placements))
            # A copy that was cut while the rest wait for a member could end too soon.
            for name in split.keys() - self._done.keys() if self.missing else ():
                if wanted[name] == self.given.get(name):
                    split[name] = self._completions[name]
            self._completions = split
            self._done = {name: done for name, done in self._done.items() if name in wanted}
            for name, (replicas, completions) in self._done.items():
                self._completions[name] = max(1, self._completions[name] - completions)
                wanted[name] -= replicas
                if wanted[name] <= 0:
                    del wanted[name]
        old, self.given = self.given, wanted
        more = _beyond(wanted, old)
        if fewer := _beyond(old, wanted):
            self._take_back(fewer, preemptor)
        self._replicas.keep_waiting(sum(more.values()) + self.missing, subject)
        if more:
            self._give(subject, more)
        self.tell()
        if subject.completions is None and self._replicas.latest != NONE:
            self._replicas.report()
        if self._key.kind in _UNCOUNTED and wanted.keys() - self._hub.with_nodes.keys():
            self._warn(f"a {self._key.kind} makes no pods in a member with no nodes")
        self._copy(subject)

    def _pod_of(self, placement: Placement | None) -> int:
        keys = placement.keys if placement else ()
        return max((self._hub.delivery(key)._replicas.latest for key in keys), default=NONE)

    def _take_back(self, fewer: dict[str, int], preemptor: int) -> None:
        for name in [name for name in fewer if name in self._hub.with_nodes]:
            self._replicas.recall(self._hub.with_nodes[name], fewer.pop(name))
            if preemptor != NONE:
                self._preemptions[name] = (self._clock.now, preemptor)
        self._replicas.end(fewer, DELETED if preemptor == NONE else PREEMPTED, preemptor)
        self._ends = {name: end for name, end in self._ends.items() if name in self.given}

    def _give(self, subject: HubObject, more: dict[str, int]) -> None:
        if subject.suspended:
            self._warn("a hub counts a suspended job's pods as if it were to run")
        for name in [name for name in more if name in self._hub.with_nodes]:
            self._replicas.hand_over(self._hub.with_nodes[name], more.pop(name))
        if more:
            self._start_without_nodes(subject, more)

    def _start_without_nodes(self, subject: HubObject, more: dict[str, int]) -> None:
        """No controller runs in these members, so this one ends a job and warns in their place."""
        self._replicas.start(more)
        for text in subject.unread():
            self._warn(text)
        now = self._clock.now
        ending: defaultdict[int, list[str]] = defaultdict(list)
        for name in more if subject.completions is not None else ():
            duration = subject.duration(self.given[name], self._completions[name])
            if duration > subject.time_limit:
                duration = subject.time_limit
                self._warn("a Job failed: it ran past its activeDeadlineSeconds")
            if duration == NEVER:
                self._warn(NO_RUN_TIME)
            elif now + duration < NEVER:
                self._ends[name] = now + duration
                ending[now + duration].append(name)
        for time, names in ending.items():
            self._clock.at(time, KUBELET, self._run_out, names)

    def _warn(self, text: str) -> None:
        self._hub.store.ledger.warn(text, str(self._key))

    def _run_out(self, names: list[str]) -> None:
        over = {name: self.given[name] for name in names if self._ends.get(name) == self._clock.now}
        self._replicas.end(over, FINISHED)
        for name in over:
            del self._ends[name]
            self._finish(name)

    def _finish(self, name: str) -> None:
        """The copy stays until the next change, and a new one runs whatever comes on top."""
        replicas, completions = self._done.get(name, (0, 0))
        given = self.given.pop(name)
        self._done[name] = (replicas + given, completions + self._completions[name])
        if name in self._copies:
            self._replicas.recall(self._hub.member(name), given)  # it needed fewer than it got
            self._spent.add(name)
        for placement in [each for each in self.placements if name in each.shares]:
            for watcher in self._hub.on_finished:
                watcher(placement, self._hub.member(name))

    def _copy(self, subject: HubObject) -> None:
        members, spent, self._spent = self._hub.with_nodes, self._spent, set()
        for name in [name for name in self._copies if name in spent or name not in self.given]:
            store: Any = members[name].store
            del self._succeeded[name]
            delete(store, [self._copies.pop(name)], graceful=True)
        for name in [name for name in self.given if name in members] if members else ():
            copy = subject.copy(self.given[name], self._completions.get(name))
            if self._copies.get(name) != copy:
                self._copies[name] = copy
                self._send(subject, copy, members[name])

    def _send(self, subject: HubObject, copy: Document, member: Member) -> None:
        store, namespace = member.store, self._key.namespace
        assert store is not None
        named = (self._hub.named.get((kind, namespace, name)) for kind, name in subject.needs())
        absent = [
            each.copy()
            for each in named
            if each and each.typed and each.typed.key not in store.all(type(each.typed))
        ]
        try:
            Transaction(store, [*absent, copy]).commit()
        except InputError as error:
            store.ledger.warn(f"a member refuses its copy: {error}", member.name)


def _requests(subject: HubObject) -> list[Mapping[str, int]]:
    return [shape.requests for shape, _ in subject.shapes]


def _beyond(counts: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    """By how much each count is the greater, where it is."""
    if counts == others:
        return {}
    return {name: more for name, n in counts.items() if (more := n - others.get(name, 0)) > 0}


def _split(job: HubObject, replicas: dict[str, int], divided: bool) -> dict[str, int]:
    """A divided Job's completions go by its replicas; what is left over, to the largest shares."""
    completions = job.completions or 0
    if not divided:
        return dict.fromkeys(replicas, completions)
    total = max(job.replicas, sum(replicas.values()), 1)
    parts = {name: completions * count // total for name, count in replicas.items()}
    left = completions * sum(replicas.values()) // total - sum(parts.values())
    for name in sorted(replicas, key=lambda name: (-replicas[name], name))[:left]:
        parts[name] += 1
    return parts
