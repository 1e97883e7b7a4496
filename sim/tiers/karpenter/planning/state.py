"""All that a plan reads, kept in step with the store."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sim.controllers.nodes.drain import stays_with_node
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import SECOND
from sim.tiers.base import TierContext
from sim.tiers.karpenter.kinds import Options
from sim.tiers.karpenter.planning.hosts import Host, Layout, NodeRule
from sim.tiers.karpenter.planning.needs import Needs
from sim.tiers.karpenter.planning.pools import Pool
from sim.tiers.karpenter.planning.topology import Domains, Groups
from sim.util.memo import Memo

_POD_EVENTS_APART = 10 * SECOND  # An event this soon after the last one does not count.


class State:
    """The hosts, the pools and the counts of pods. Every change is reported to `on_change`."""

    def __init__(self, context: TierContext) -> None:
        self.context = context
        self.store = store = context.store
        self.clock = store.clock
        self.hosts: dict[str, Host] = {}
        self.leaving: dict[Host, None] = {}  # These are being removed.
        self.pools: dict[str, Pool] = {}  # They are in the order in which a plan tries them.
        self.options = Options()
        self.groups = Groups(context.cluster.namespace_labels)
        self.needs = Needs(store, self.groups, preferences=True, soft_taints=False)
        self.on_change: list[Callable[[], None]] = []
        self.on_node: list[Callable[[Host], None]] = []  # Its node came, changed or went.
        self.version = 0  # This counts all changes.
        self.rules_version = 0  # This is the version after the last change that was no host's.
        self.changed_at = 0
        self._daemons: Sequence[Shape] = ()
        self._layout: Layout | None = None
        # These are by label and rule. They hold for the latest layout.
        self.domains = Memo[tuple[str, NodeRule | None], Domains](
            lambda key: Domains(self.pools.values(), self.layout, *key)
        )
        self._tie_breaks = context.streams.scalars("karpenter/ties")
        for _, node in sorted(store.all(Node).items()):
            self._node_changed(None, node)
        store.watch([Node], self._node_changed)
        store.watch_pods(
            bound=self._bound,
            reshaped=self._reshaped,
            terminating=self._terminating,
            removed=self._removed,
        )

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            self._layout = Layout(self.hosts.values())
            self.domains.clear()
        return self._layout

    def configure(self, pools: Sequence[Pool], daemons: Sequence[Shape], options: Options) -> None:
        ranked = sorted(pools, key=lambda pool: (pool.spec.weight or 0, pool.name), reverse=True)
        self.pools, self.options = {pool.name: pool for pool in ranked}, options
        soft = any(taint.effect == "PreferNoSchedule" for pool in pools for taint in pool.taints)
        self.needs = Needs(self.store, self.groups, options.preference_policy == "Respect", soft)
        self._daemons, self._layout = daemons, None
        for host in self.hosts.values():
            host.expect_daemons(daemons)
        self.rules_changed()

    def rules_changed(self) -> None:
        """Take note of a change that may alter any plan."""
        self._changed(None)

    def add(self, node: Node, starting: bool) -> Host:
        now, created = self.clock.now, node.metadata.creation_timestamp
        launched = now if created is None else min(now, created - self.clock.origin)
        host = Host(node, starting, launched, self._tie_breaks.getrandbits(30))
        self.hosts[node.name], host.quiet_since = host, now
        for pod in self.context.controllers.kubelet.pods_on.get(node.name, ()):
            self._add_pod(host, pod)
        self._host_changed(host)
        return host

    def drop(self, host: Host) -> None:
        for pod, shape in host.pods.items():
            self.groups.remove_pod(pod, shape)
        del self.hosts[host.name]
        self.leaving.pop(host, None)
        self._host_changed(host)

    def set_removal(self, host: Host, reason: str) -> None:
        """Say why a host is being removed, or with no reason that it stays after all."""
        host.removal, self._layout = reason, None
        self.leaving[host] = None
        if not reason:
            del self.leaving[host]
        self._changed(host)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node is not None
        if (host := self.hosts.get(node.name)) is None:
            self.add(node, starting=False)
        elif new is None:
            self.drop(host)
        else:
            if host.starting:
                host.starting, host.quiet_since = False, self.clock.now
            host.set_node(new)
            self._host_changed(host)

    def _host_changed(self, host: Host) -> None:
        self._layout = None
        if host.name in self.hosts:
            host.expect_daemons(self._daemons)
        self._changed(host)
        for watcher in self.on_node:
            watcher(host)

    def _add_pod(self, host: Host, pod: Pod) -> None:
        host.count(pod, pod.shape, 1)
        if not pod.terminating:
            self.groups.add_pod(pod, pod.shape, host)

    def _bound(self, pod: Pod) -> None:
        if (host := self.hosts.get(pod.node or "")) and pod not in host.pods:
            self._add_pod(host, pod)
            self._pod_changed(host, pod, is_event=True)

    def _terminating(self, pod: Pod) -> None:
        if (host := self.hosts.get(pod.node or "")) and pod in host.pods:
            host.count(pod, pod.shape, 0)
            self.groups.remove_pod(pod, host.pods[pod])
            self._pod_changed(host, pod, is_event=True)

    def _removed(self, pod: Pod) -> None:
        if (host := self.hosts.get(pod.node or "")) and pod in host.pods:
            self.groups.remove_pod(pod, host.pods[pod])
            host.count(pod, host.pods[pod], -1)
            self._pod_changed(host, pod, is_event=not pod.terminating)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if (host := self.hosts.get(pod.node or "")) and pod in host.pods:
            self.groups.remove_pod(pod, old)
            host.count(pod, old, -1)
            self._add_pod(host, pod)
            self._pod_changed(host, pod, is_event=False)
        else:
            self._changed(None)

    def _pod_changed(self, host: Host, pod: Pod, is_event: bool) -> None:
        now = self.clock.now
        if is_event and now - host.last_pod_event >= _POD_EVENTS_APART and not stays_with_node(pod):
            host.last_pod_event = host.quiet_since = now
        if self._layout:
            self._layout.pods_changed(host)
        self._changed(host)

    def _changed(self, host: Host | None) -> None:
        self.version += 1
        self.changed_at = self.clock.now
        if host:
            host.version = self.version
        else:
            self.rules_version = self.version
        for watcher in self.on_change:
            watcher()
