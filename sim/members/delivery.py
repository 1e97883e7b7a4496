"""Keeps the copies of one of the hub's objects as its placements want them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sim.engine.batch import Batch, delete
from sim.engine.clock import KUBELET, RECORDER
from sim.engine.ledger import DELETED, FINISHED, NONE, PREEMPTED, Pending
from sim.members.member import Member
from sim.members.objects import HubObject, Key
from sim.members.replicas import Replicas
from sim.objects.decoding import Document
from sim.objects.duration import NEVER
from sim.objects.errors import InputError
from sim.objects.pod import Pod

if TYPE_CHECKING:
    from sim.members.hub import Hub
    from sim.members.placement import Placement


class Delivery:
    """Only what makes pods is copied: members inherit the rest, or get it with their workloads."""

    def __init__(self, hub: Hub, key: Key) -> None:
        self.placements: dict[Placement, None] = {}
        self.workload = ""  # what results group its pods under
        self.given: dict[str, int] = {}  # replicas, by member
        self.missing = 0  # replicas that no member has
        self.finished: set[str] = set()  # members in which a Job has run to its end
        self._hub = hub
        self._key = key
        self._clock = hub.store.clock
        self._replicas = Replicas(hub.store)
        self._object: HubObject | None = None  # as the members have it
        self._completions: dict[str, int] = {}
        self._succeeded: Counter[str] = Counter()
        self._copies: dict[str, Document] = {}  # in members with nodes
        self._ends: dict[str, int] = {}  # of a Job in the other members
        self._preemptions: dict[str, tuple[int, int]] = {}  # the time and the preemptor's pod

    def sync(self, preemptor: Placement | None = None) -> None:
        found = self._hub.objects.get(self._key)
        subject = found if found and found.shapes else self._object
        if subject is None:
            return
        self._object = subject
        self.workload = subject.shapes[0][0].workload
        self._hub.by_workload[self.workload] = self
        wanted, self.missing, short = self._wanted(subject) if found else ({}, 0, None)
        old, self.given = self.given, wanted
        more = {name: n - old.get(name, 0) for name, n in wanted.items() if n > old.get(name, 0)}
        fewer = {
            name: n - wanted.get(name, 0) for name, n in old.items() if n > wanted.get(name, 0)
        }
        if subject.completions is not None:
            self._completions = _split(subject, wanted, any(p.divided for p in self.placements))
        if self.finished:
            more = {name: n for name, n in more.items() if name not in self.finished}
            fewer = {name: n for name, n in fewer.items() if name not in self.finished}
            self.finished &= wanted.keys()
        self._take_back(fewer, self._pod_of(preemptor))
        teller = short or next(iter(self.placements), None)
        self._replicas.keep_waiting(
            sum(more.values()) + self.missing, subject, teller.cause if teller else None
        )
        self._give(more)
        if short:
            self.tell(short)
        if subject.completions is None and self._replicas.latest != NONE:
            self._replicas.report()
        self._copy()

    def object_changed(self) -> None:
        """The tiers go first, so that no member runs a size that they would not have given it."""
        self._clock.at(self._clock.now, RECORDER, self.sync)

    def tell(self, placement: Placement) -> None:
        if placement.missing:
            self._replicas.tell(placement.cause, placement.message)

    def pending(self) -> Iterator[tuple[int, Pending]]:
        message = next((each.message for each in self.placements if each.missing), "")
        return ((row, Pending(False, message)) for row in self._replicas.waiting)

    def gained_nodes(self, member: Member) -> None:
        if member.name in self.given and member.name not in self.finished:
            self._ends.pop(member.name, None)
            self._replicas.end({member.name: self.given.pop(member.name)}, DELETED)
            self.object_changed()

    def pod_finished(self, member: Member) -> None:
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

    def _wanted(self, subject: HubObject) -> tuple[dict[str, int], int, Placement | None]:
        """Replicas by member, how many have none, and the placement that lacks the most."""
        wanted: dict[str, int] = {}
        missing, short = 0, None
        for placement in self.placements:
            each = 1 if placement.divided else subject.replicas
            own = {name: units * each for name, units in placement.shares.items()}
            wanted = own | {name: n for name, n in wanted.items() if n > own.get(name, -1)}
            if placement.missing * each > missing:
                missing, short = placement.missing * each, placement
        return wanted, missing, short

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

    def _give(self, more: dict[str, int]) -> None:
        subject, now = self._object, self._clock.now
        assert subject is not None
        for name in [name for name in more if name in self._hub.with_nodes]:
            self._replicas.hand_over(self._hub.with_nodes[name], more.pop(name))
        self._replicas.start(more)
        ending: defaultdict[int, list[str]] = defaultdict(list)
        for name in more if subject.completions is not None else ():
            duration = subject.duration(self.given[name], self._completions[name])
            if now + duration < NEVER:
                self._ends[name] = now + duration
                ending[now + duration].append(name)
        for time, names in ending.items():
            self._clock.at(time, KUBELET, self._run_out, names)

    def _run_out(self, names: list[str]) -> None:
        over = {name: self.given[name] for name in names if self._ends.get(name) == self._clock.now}
        self._replicas.end(over, FINISHED)
        for name in over:
            del self._ends[name]
            self._finish(name)

    def _finish(self, name: str) -> None:
        self.finished.add(name)
        for placement in [each for each in self.placements if name in each.shares]:
            for watcher in self._hub.on_finished:
                watcher(placement, self._hub.member(name))

    def _copy(self) -> None:
        subject, members = self._object, self._hub.with_nodes
        assert subject is not None
        for name in [name for name in self._copies if name not in self.given]:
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
            Batch(store, [*absent, copy]).commit()
        except InputError as error:
            store.ledger.warn(f"a member refuses its copy: {error}", member.name)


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
