"""Volcano's main loop, which follows `scheduler/scheduler.go`."""

from __future__ import annotations

from sim.cluster.state import Cluster
from sim.engine.causes import Cause, CauseCode
from sim.engine.clock import SCHEDULER
from sim.engine.ledger import Series
from sim.engine.streams import Streams
from sim.engine.wakeup import Wakeup
from sim.objects.errors import Assumption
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
from sim.tiers.volcano.groups import PENDING, PLACED, Phase, PodGroupInfo, QueueInfo, WaitReason
from sim.tiers.volcano.jobs.controller import JobController
from sim.tiers.volcano.placement import Placement
from sim.tiers.volcano.policies import Policies
from sim.tiers.volcano.results.records import QUEUE_SHARE
from sim.tiers.volcano.session import Session
from sim.tiers.volcano.topology.kinds import HyperNode

_ACTIONS = {action.__name__: action for action in (enqueue, allocate, backfill, preempt, reclaim)}
_NOTHING = Amounts()
_NEXT_SESSION = WaitReason("waiting for a session")
_DEPENDS_ON = WaitReason("waiting for the tasks that it depends on")


class VolcanoScheduler:
    """The scheduler, which runs a session each period, but none while nothing has changed."""

    def __init__(self, cluster: Cluster, streams: Streams, settings: Settings) -> None:
        self.cluster = cluster
        self.config = DEFAULT
        self._store = store = cluster.store
        self._streams, self._settings = streams, settings
        self._period = max(1, settings.latency.session)
        self._placement: Placement | None = None
        self._binder = Binder(cluster, settings.latency.binding, self._binding_failed)
        self._random = streams.scalars("volcano")
        self._wakeup = Wakeup(store.clock, SCHEDULER, self._run_session, repeats=True)
        self._last_session = -1
        self.cache = Cache(cluster, self._wake)
        self._policies = Policies(self.config, cluster, self.cache)
        self.jobs = JobController(store, self.cache)
        # For each group, this is the cause that the ledger has, and the pods that it has it for.
        self._recorded: dict[PodGroupInfo, tuple[str, set[Pod]]] = {}
        self._gauged: dict[QueueInfo, tuple[int, Amounts]] = {}
        store.watch([KubeObject], self._object_changed)
        may_differ = self._room_may_differ
        store.on_state_changed.append(may_differ)
        self._pod_watch = store.watch_pods(
            bound=may_differ,
            reshaped=may_differ,
            terminating=may_differ,
            removed=self._removed,
            start=False,
        )

    @property
    def placement(self) -> Placement:
        """The filters and scores of the present configuration, which are built on first use."""
        if self._placement is None:
            ties = TieBreaker(self.cluster, self._streams, self._settings.tie_break, "volcano/")
            self._placement = Placement(self.cluster, self.config, self._streams, ties)
        return self._placement

    def session(self) -> Session:
        """Open a session on the present state, without running any action."""
        return Session(
            self.config, self.cache, self._policies, self.placement, self._binder, self._random
        )

    def waiting_pods(self, group: PodGroupInfo) -> list[Pod]:
        """List the group's pending pods, and those that its Job has yet to create."""
        return [*group.pods[PENDING], *self.jobs.uncreated(group)]

    def _wake(self) -> None:
        """Plan a session at the next multiple of the period, unless one is planned."""
        if not self._wakeup.due:
            self._pod_watch.start()
            now = max(self._store.clock.now, self._last_session + 1)
            self._wakeup.request(now + -now % self._period)

    def _room_may_differ(self, *_: object) -> None:
        if self.cache.backlog.groups:
            self._wake()

    def _object_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        kind = type(new or old)
        if kind is VolcanoConfiguration:
            self._configure(new if isinstance(new, VolcanoConfiguration) else DEFAULT)
        elif self._placement and kind is HyperNode:
            self._placement.hypernodes_changed()
        elif self._placement and kind in self._placement.watches:
            self._placement.shape_cache.clear()
        if self._last_session >= 0:
            self._wake()

    def _configure(self, config: VolcanoConfiguration) -> None:
        skipped = self._settings.skip_plugins
        for name in filter(config.plugin, skipped):
            self._store.ledger.warn(
                f"going on without the plugin {name}, so shares or victims may differ from the real"
                " ones",
                "Volcano's configuration",
            )
        self.config = config = config.without(skipped)
        self._placement, self._policies = None, Policies(config, self.cluster, self.cache)
        self.cache.rules_changed()
        for group in self.cache.backlog.groups:
            group.sorted_pending = None
        for part in config.unmodelled():
            self._store.ledger.warn(
                Assumption(f"{part} is not modelled, so the run is as if it were not set"),
                "Volcano's configuration",
            )
        reclaims = config.plugin("capacity") and "reclaim" in config.action_names
        if reclaims and not config.plugin("overcommit"):
            self._store.ledger.warn(
                "with capacity and reclaim but no overcommit, the queues of a full cluster can"
                " evict each other over and over, which loses work and slows the run: add"
                " the plugin overcommit",
                "Volcano's configuration",
            )

    def _removed(self, pod: Pod) -> None:
        self._room_may_differ()
        if pod in self._binder.in_flight:
            self._binder.release(pod)

    def _binding_failed(self, pod: Pod, row: int, cause: Cause, message: str) -> None:
        group = self.cache.group_of.get(pod)
        if group and group.status[pod] is not PENDING:
            group.move(pod, PENDING)
            self.cache.mark_changed(group)

    def _run_session(self) -> None:
        self._last_session = self._store.clock.now
        session = self.session()
        for name in self.config.action_names:
            if name in _ACTIONS:
                _ACTIONS[name](session)
        session.close()
        for group in session.enqueued:
            self.jobs.group_enqueued(group)
        line_of, reasons = self.cache.backlog.line_of, session.wait_reasons
        for group in session.groups | dict.fromkeys(self.cache.backlog.firsts()):
            if group not in line_of:
                group.reason = reasons.get(group)
                session.changed |= self._update_phase(group)
                self._line_up(session, group)
            elif (reason := reasons.get(group)) and reason != group.reason:
                group.reason = reason
                self._record_wait(group, self.waiting_pods(group))
        self._record_shares(session)
        if session.changed:
            self._wake()

    def _line_up(self, session: Session, group: PodGroupInfo) -> None:
        """Put a group that has failed into a line, if others can be known to fail alike."""
        if not (group.reason and group.queue and group.queue.exists) or group.placed:
            return
        pods = self.waiting_pods(group)
        alike = session.equivalence_key(group)
        if group.phase is Phase.PENDING and "enqueue" in self.config.action_names:
            alike = group.queue, group.priority, group.min_member, *[pod.shape for pod in pods]
        elif group.phase is not Phase.INQUEUE or self._policies.invalid(group):
            return
        if alike and pods:
            key = alike, group.phase, len(pods), *(group.min_resources or {}).items()
            self.cache.backlog.line_up(group, key)

    def _update_phase(self, group: PodGroupInfo) -> bool:
        """Set the group's phase and record why it waits. Return whether the phase changed."""
        before = group.phase
        if group.queue is None:
            group.reason = WaitReason("its PodGroup does not exist")
        elif not group.queue.exists:
            group.reason = WaitReason(f"queue {group.queue.name} does not exist")
        elif group.placed >= group.min_member and (group.placed or before is not Phase.PENDING):
            group.set_phase(Phase.RUNNING)
        elif before not in (Phase.INQUEUE, Phase.COMPLETED):
            group.set_phase(Phase.UNKNOWN if group.pods[PLACED] else Phase.PENDING)
        if group.phase is Phase.UNKNOWN and before is not Phase.UNKNOWN:
            self.jobs.group_broken(group)
        if waiting := self.waiting_pods(group):
            self._record_wait(group, waiting)
        elif group.phase is not Phase.PENDING or group.queue is None:
            self.cache.backlog.remove(group)
            self._recorded.pop(group, None)
        return group.phase is not before

    def _record_wait(self, group: PodGroupInfo, pods: list[Pod]) -> None:
        """Write the group's reason to the ledger for those pods for which it is new."""
        reason, store = group.reason or _NEXT_SESSION, self._store
        if reason is _NEXT_SESSION and self.jobs.waits_for_tasks(group):
            reason = group.reason = _DEPENDS_ON
        if group.key in self.cache.reclaimed:
            reason = WaitReason("reclaimed by another queue", reason.text)
        cause, recorded = self._recorded.get(group, ("", set()))
        if cause != reason.cause or not recorded.issuperset(pods):
            now, new = store.clock.now, Cause(VOLCANO, reason.cause, CauseCode.REFUSED)
            for pod in pods:
                if cause != reason.cause or pod not in recorded:
                    store.ledger.wait(now, pod, new, reason.detail)
            self._recorded[group] = reason.cause, set(pods)

    def _record_shares(self, session: Session) -> None:
        shares, now = session.policies.shares, self._store.clock.now
        for queue in self.cache.queues.values():
            deserved = shares.deserved.get(queue, _NOTHING) if shares else _NOTHING
            if self._gauged.get(queue) == (state := (queue.version, deserved)):
                continue
            self._gauged[queue] = state
            for name in {**queue.allocated, **queue.pending}:
                if name != PODS:
                    amounts = (queue.allocated[name], deserved[name], queue.pending[name])
                    series = Series(QUEUE_SHARE, queue.name, name)
                    self._store.ledger.gauge(now, series, *map(round, amounts))
