"""Launches nodes for the pods that no scheduler could place, and for those of nodes that leave."""

from __future__ import annotations

from collections.abc import Callable

from sim.cluster.nominations import Nominations
from sim.controllers.nodes.drain import stays_with_node
from sim.engine.clock import RECORDER
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.karpenter.cloud import Cloud
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.plan import Plan
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.protection import can_ever_be_evicted
from sim.tiers.nodes.unschedulable import Unschedulable

NOMINATION = 20 * SECOND
_REPEAT = 10 * SECOND  # A pod that still waits asks for a pass this often.
_MOST_REDRAWS = 30  # A pass that failed after a random choice is repeated this often.


class Provisioner:
    """Gathers pods into batches, and makes a plan for each batch.

    The real program repeats its pass while a pod waits. Here that is done only after a change.
    `prepare` brings the state up to date.
    """

    def __init__(self, state: State, cloud: Cloud, prepare: Callable[[], None]) -> None:
        self._state, self._cloud, self._prepare, self._clock = state, cloud, prepare, state.clock
        self._unschedulable = Unschedulable(state.store, lambda pod: self.trigger())
        self._nominations = state.context.cluster.part(Nominations)
        self._stream = state.context.streams.scalars("karpenter/plans")
        self._due = self._batch_ends = NEVER
        self._last_pass = self._redraws = 0
        self._nominated: list[Host] = []
        self.on_pass: list[Callable[[], None]] = []
        state.on_change.append(self._changed)
        self.trigger()

    def pending(self) -> list[Pod]:
        """List the pods without a node that Karpenter plans for."""
        return [pod for pod in self._unschedulable.pods if not self.why_ignored(pod)]

    def displaced(self) -> list[Pod]:
        """List the pods that will have to leave the nodes that are being removed."""
        state = self._state
        pods = (pod for host in state.leaving for pod in host.movable)
        return [pod for pod in pods if can_ever_be_evicted(state, pod)]

    def why_ignored(self, pod: Pod) -> str | None:
        if stays_with_node(pod):
            return "it belongs to one node"
        if pod in self._nominations.row_of:
            return "it has preempted other pods, and waits for their room"
        return self._state.needs.why_ignored(pod)

    def trigger(self) -> None:
        """Have a pass made once no more triggers come, or the batch has lasted long enough."""
        now, options = self._clock.now, self._state.options
        if self._batch_ends == NEVER:
            self._batch_ends = now + options.batch_max_duration
        self._run_at(min(self._batch_ends, now + options.batch_idle_duration))

    def _changed(self) -> None:
        self._redraws = 0
        self._repeat()

    def _repeat(self) -> None:
        if self._due == NEVER and (
            self._unschedulable.pods or self._nominated or self._state.leaving
        ):
            now = self._clock.now
            self._run_at(now + _REPEAT - (now - self._last_pass) % _REPEAT)

    def _run_at(self, time: int) -> None:
        if time != self._due:
            self._due = time
            self._clock.at(time, RECORDER, self._run)

    def _run(self, _: None) -> None:
        state, now = self._state, self._clock.now
        if now != self._due:
            return
        self._prepare()
        self._due = self._batch_ends = NEVER
        self._last_pass = now
        released, self._nominated = self._nominated, []
        for host in released:
            host.nominated_until = now + NOMINATION - _REPEAT
        if pods := self.pending() + self.displaced():
            self._carry_out(Plan(state, state.needs.entries(pods), self._stream.getrandbits(30)))
        if released != self._nominated:
            for watcher in self.on_pass:
                watcher()

    def _carry_out(self, plan: Plan) -> None:
        places = plan.on_hosts | {self._cloud.launch(claim): claim.pods for claim in plan.claims}
        self._nominated = list(places)
        self._unschedulable.expect_no_node(plan.failed)
        for host, pods in places.items():
            host.nominated_until = NEVER  # Each repeated pass would nominate it again.
            if host.starting:
                self._unschedulable.expect_node(pods)
            else:
                self._unschedulable.expect_no_node(pods)
        if plan.failed and plan.chose_at_random and self._redraws < _MOST_REDRAWS:
            self._redraws += 1
            self._repeat()
