"""The sessions: one a period, and none while nothing has changed."""

from __future__ import annotations

from typing import Any

from sim.cluster.state import Cluster
from sim.engine.causes import Cause, CauseCode
from sim.engine.clock import SCHEDULER
from sim.engine.ledger import Series
from sim.engine.streams import Streams
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import VOLCANO
from sim.objects.settings import Settings
from sim.objects.values.quantity import PODS
from sim.scheduler.binding import Binder
from sim.scheduler.ties import TieBreaker
from sim.tiers.volcano.actions.allocate import allocate
from sim.tiers.volcano.actions.backfill import backfill
from sim.tiers.volcano.actions.enqueue import enqueue
from sim.tiers.volcano.actions.preempt import preempt
from sim.tiers.volcano.actions.reclaim import reclaim
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.config import DEFAULT, VolcanoConfiguration
from sim.tiers.volcano.groups import PENDING, PLACED, Group, Phase
from sim.tiers.volcano.jobs import Jobs
from sim.tiers.volcano.placement import Placement
from sim.tiers.volcano.results.records import QUEUE_SHARE
from sim.tiers.volcano.session import Hold, Session

_ACTIONS = {each.__name__: each for each in (enqueue, allocate, backfill, preempt, reclaim)}
_NEXT_SESSION = Hold("waiting for a session")


class Scheduler:
    def __init__(self, cluster: Cluster, streams: Streams, settings: Settings) -> None:
        self.cluster = cluster
        self.config = DEFAULT
        self._store = store = cluster.store
        self._streams, self._settings = streams, settings
        self._period = max(1, settings.latency.session)
        self._placement: Placement | None = None
        self._binder = Binder(cluster, settings.latency.binding, self._binding_failed)
        self._random = streams.scalars("volcano")
        self._awake = False
        self._last = -1
        self.cache = Cache(store, self._wake)
        self.jobs = Jobs(store, self.cache)
        self.holds: dict[Group, Hold] = {}
        self._told: dict[Group, tuple[str, set[Pod]]] = {}  # the cause that the ledger has
        store.watch([KubeObject], self._object_changed)
        differs = self._room_may_differ
        store.on_touched.append(differs)
        self._pods = store.watch_pods(
            bound=differs, reshaped=differs, terminating=differs, removed=self._removed, start=False
        )

    @property
    def placement(self) -> Placement:
        if self._placement is None:
            ties = TieBreaker(self.cluster, self._streams, self._settings.tie_break, "volcano/")
            self._placement = Placement(self.cluster, self.config, self._streams, ties)
        return self._placement

    def session(self) -> Session:
        return Session(self.config, self.cache, self.placement, self._binder, self._random)

    def waiting_pods(self, group: Group) -> list[Pod]:
        return [*group.pods[PENDING], *self.jobs.unmade(group)]

    def _wake(self) -> None:
        if not self._awake:
            self._awake = True
            self._pods.start()
            now = max(self._store.clock.now, self._last + 1)
            self._store.clock.at(now + -now % self._period, SCHEDULER, self._run)

    def _room_may_differ(self, *_: Any) -> None:
        if self.cache.unsettled:
            self._wake()

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        kind = type(new or old)
        if kind is VolcanoConfiguration:
            self._configure(new if isinstance(new, VolcanoConfiguration) else DEFAULT)
        elif self._placement and kind in self._placement.watches:
            self._placement.plans.clear()
        if self._last >= 0:
            self._wake()

    def _configure(self, config: VolcanoConfiguration) -> None:
        self.config, self._placement = config, None
        for group in self.cache.unsettled:
            group.in_order = None
        for part in config.unmodelled():
            self._store.ledger.warn(f"{part} is not modelled", "Volcano's configuration")

    def _removed(self, pod: Pod) -> None:
        self._room_may_differ()
        if pod in self._binder.in_flight:
            self._binder.release(pod)

    def _binding_failed(self, pod: Pod, row: int, cause: Cause, message: str) -> None:
        group = self.cache.group_of.get(pod)
        if group and group.status[pod] is not PENDING:
            group.move(pod, PENDING)
            self.cache.touch(group)

    def _run(self, _: Any) -> None:
        self._last, self._awake = self._store.clock.now, False
        session = self.session()
        for name in self.config.action_names:
            if name in _ACTIONS:
                _ACTIONS[name](session)
        session.close()
        for group in session.let_in:
            self.jobs.let_in(group)
        self.holds = session.holds
        for group in list(self.cache.unsettled):
            session.changed |= self._write_back(group)
        self._record_shares(session)
        if session.changed:
            self._wake()

    def _write_back(self, group: Group) -> bool:
        """Return whether its phase changed."""
        before = group.phase
        if group.queue is None:
            self.holds[group] = Hold("its PodGroup does not exist")
        elif not group.queue.exists:
            self.holds[group] = Hold(f"queue {group.queue.name} does not exist")
        elif group.placed >= group.min_member and (group.placed or before is not Phase.PENDING):
            group.enter(Phase.RUNNING)
        elif before not in (Phase.INQUEUE, Phase.COMPLETED):
            group.enter(Phase.UNKNOWN if group.pods[PLACED] else Phase.PENDING)
        if waiting := self.waiting_pods(group):
            self._record_wait(group, waiting)
        elif group.phase is not Phase.PENDING or group.queue is None:
            del self.cache.unsettled[group]
            self._told.pop(group, None)
        return group.phase is not before

    def _record_wait(self, group: Group, pods: list[Pod]) -> None:
        hold, store = self.holds.get(group, _NEXT_SESSION), self._store
        cause, told = self._told.get(group, ("", set()))
        if cause != hold.cause or not told.issuperset(pods):
            for pod in pods:
                if cause != hold.cause or pod not in told:
                    store.ledger.wait(
                        store.clock.now,
                        pod,
                        Cause(VOLCANO, hold.cause, CauseCode.REFUSED),
                        hold.detail,
                    )
            self._told[group] = hold.cause, set(pods)

    def _record_shares(self, session: Session) -> None:
        proportion, now = session.policies.proportion, self._store.clock.now
        for queue in self.cache.queues.values():
            deserved = proportion.deserved.get(queue, Amounts()) if proportion else Amounts()
            for name in {**queue.allocated, **queue.pending}:
                if name != PODS:
                    amounts = (queue.allocated[name], deserved[name], queue.pending[name])
                    series = Series(QUEUE_SHARE, queue.name, name)
                    self._store.ledger.gauge(now, series, *map(round, amounts))
