"""Draining and deleting a node, and the two things that do so without asking: age and the cloud."""

from __future__ import annotations

from collections.abc import Callable

from sim.controllers.nodes.drain import stays_with_node
from sim.engine.clock import CONTROLLER
from sim.engine.ledger import DELETED
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.karpenter.cloud import Cloud
from sim.tiers.karpenter.kinds import DISRUPTED, TITLE
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.protection import is_drained, protected_until
from sim.tiers.nodes.drain import Drain, Drains

_SHORTEST_DRAIN = 5 * SECOND
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class _Drain(Drain):
    """Evicts a node's pods in four waves. With a `limit`, it deletes them in time to keep to it."""

    interval = SECOND

    def __init__(self, cloud: Cloud, host: Host, by: str, look: Callable[[str, int], None]) -> None:
        super().__init__(cloud.provider, host.name, by)
        self._look = look
        self._limit = host.origin.template.spec.termination_grace_period if host.origin else NEVER

    def to_wait_for(self, pods: list[Pod]) -> list[Pod]:
        is_down = self.node in self.provider.context.controllers.kubelet.down
        return [pod for pod in pods if is_drained(pod) and not (is_down and pod.terminating)]

    def to_evict(self, pods: list[Pod]) -> list[Pod]:
        wave, now, chosen = min(map(_wave, pods), default=None), self.clock.now, []
        for pod in pods:
            if _wave(pod) != wave:
                continue
            if (until := protected_until(pod)) > now:
                self._look(self.node, until)
            elif stays_with_node(pod):  # Results count only the evictions of pods that move.
                self.provider.context.store.terminate(pod, DELETED)
            else:
                chosen.append(pod)
        return chosen

    def evict(self) -> bool:
        now, store = self.clock.now, self.provider.context.store
        if self._limit != NEVER:
            end = self.began + self._limit
            if now >= end:
                return True
            self._look(self.node, end)
            for pod in self.to_wait_for(self.provider.pods_on(self.node)):
                latest = end - pod.spec.termination_grace_period_seconds * SECOND
                if latest > now:
                    self._look(self.node, latest)
                elif not (pod.terminating or stays_with_node(pod)):
                    store.evict(pod, self.by, end - now)
        super().evict()
        if self.to_wait_for(self.provider.pods_on(self.node)):
            return False
        self._look(self.node, self.began + _SHORTEST_DRAIN)
        return now >= self.began + _SHORTEST_DRAIN


def _wave(pod: Pod) -> tuple[bool, bool]:
    return pod.spec.priority_class_name in _CRITICAL_CLASSES, stays_with_node(pod)


class Termination:
    """Takes nodes out of the cluster. `on_leaving` is called when a node's pods need new room."""

    def __init__(self, state: State, cloud: Cloud, on_leaving: Callable[[], None]) -> None:
        self._state, self._cloud, self._on_leaving = state, cloud, on_leaving
        self.drains = Drains(cloud.provider, lambda drain, gone: None)

    def set_timers(self, host: Host) -> None:
        """Plan the expiry and the interruption of a pool's node, if they come within the run."""
        assert host.origin is not None
        clock, owners = self._state.clock, self._state.context.controllers.owners
        expiry = max(clock.now, host.launched + host.origin.template.spec.expire_after)
        if host.origin.template.spec.expire_after != NEVER and expiry <= owners.horizon:
            clock.at(expiry, CONTROLLER, self._expire, host)
        self._cloud.plan_interruption(host, self._interrupt)

    def mark(self, host: Host, reason: str) -> None:
        """Keep new pods off a node that is to be removed."""
        self._state.set_removal(host, reason)
        self._cloud.provider.retaint(host.name, add=[DISRUPTED])
        self._on_leaving()

    def unmark(self, host: Host) -> None:
        if host.name not in self.drains.by_node and self._state.hosts.get(host.name) is host:
            self._state.set_removal(host, "")
            self._cloud.provider.retaint(host.name, drop=[DISRUPTED.key])

    def start(self, host: Host, reason: str, by: str = TITLE) -> None:
        """Drain and delete a node, unless that has been begun or done."""
        if self._state.hosts.get(host.name) is not host or host.name in self.drains.by_node:
            return
        if host.starting:
            self._cloud.remove(host)
            return
        if not host.removal:
            self.mark(host, reason)
        self.drains.start(_Drain(self._cloud, host, by, self.drains.look))

    def _expire(self, host: Host) -> None:
        controllers = self._state.context.controllers
        pool = self._state.pools.get(host.pool)
        if not (pool and pool.may_shrink):
            return
        if self._state.hosts.get(host.name) is host:
            controllers.watchdog.progress()
            self.start(host, "it has expired")

    def _interrupt(self, host: Host) -> None:
        self.start(host, "the cloud is taking it back", "spot interruption")
