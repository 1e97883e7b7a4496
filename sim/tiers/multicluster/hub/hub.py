"""The hub: its objects, which make no pods, its members, and what is placed on them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from sim.cluster.state import Cluster
from sim.engine.api.store import Store
from sim.engine.component import Component
from sim.engine.ledger import DELETED, FINISHED, OpenWait, Pending, summary_node
from sim.engine.plugins import HubPlugin, plugin_error
from sim.engine.streams import Streams
from sim.engine.timeline import Scale
from sim.objects.decoding import Document
from sim.objects.errors import InputError, PluginError
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.settings import Settings
from sim.objects.values.duration import NEVER
from sim.tiers.base import Tier
from sim.tiers.multicluster.hub.delivery import Delivery
from sim.tiers.multicluster.hub.member import Member
from sim.tiers.multicluster.hub.objects import HubObject, Key
from sim.tiers.multicluster.hub.placement import Placement
from sim.tiers.multicluster.results.records import PLACEMENT
from sim.tiers.multicluster.results.section import ClustersSection

P = TypeVar("P", bound=HubPlugin)


class HubTier(Tier):
    """A tier that chooses clusters. A simulation has one of each, on its hub."""

    section = ClustersSection()

    def __init__(self, hub: Hub) -> None:
        self.hub = hub

    def explain_placement(self, placement: Placement) -> list[str]:
        """Why each member was picked, refused or outscored."""
        return []


class Hub(Component):
    def __init__(
        self, store: Store, streams: Streams, settings: Settings, plugins: Sequence[Any] = ()
    ) -> None:
        self.store = store
        self.streams = streams
        self.settings = settings
        self.objects: dict[Key, HubObject] = {}
        self.members: dict[str, Member] = {}
        self.with_nodes: dict[str, Member] = {}
        self.placements: dict[tuple[str, str], Placement] = {}  # by tier and name
        self.deliveries: dict[Key, Delivery] = {}
        self.by_workload: dict[str, Delivery] = {}
        self.named: dict[tuple[str, str, str], HubObject] = {}  # by kind, namespace and name
        self.on_object: list[Callable[[HubObject | None, HubObject | None], None]] = []
        self.on_member: list[Callable[[Member], None]] = []
        self.on_finished: list[Callable[[Placement, Member], None]] = []
        self.summary_node: Callable[[str], int] = cache(
            lambda member: store.ledger.node_names[summary_node(member)]
        )
        self._plugins = plugins

    def plugins(self, base: type[P], *points: str) -> list[P]:
        """Each must override one of the `points`, if any are given."""
        found: list[Any] = []
        for each in self._plugins:
            if isinstance(each, base):
                found.append(each)
            elif inspect.isclass(each) and issubclass(each, base):
                try:
                    found.append(each())
                except Exception as error:
                    raise plugin_error(f"making plugin {each.name}", error) from error
        for each in found if points else ():
            if all(getattr(type(each), point) is getattr(base, point) for point in points):
                raise PluginError(f"plugin {each.name} has none of the methods {', '.join(points)}")
        return found

    def member(self, name: str) -> Member:
        if name not in self.members:
            self.members[name] = Member(name, self.store.clock, self.store.ledger)
        return self.members[name]

    def placement(self, tier: HubTier, name: str) -> Placement:
        if (tier.title, name) not in self.placements:
            self.placements[tier.title, name] = Placement(self, tier, name)
        return self.placements[tier.title, name]

    def delivery(self, key: Key) -> Delivery:
        if key not in self.deliveries:
            self.deliveries[key] = Delivery(self, key)
        return self.deliveries[key]

    def put(self, document: Document, typed: KubeObject | None) -> None:
        key = Key.of(document)
        if typed:
            key = key._replace(name=typed.name)
        old = self.objects.get(key)
        if key.name and not (old and old.data == document.data):
            now = self.store.clock.now
            self._changed(
                key, HubObject(key, document.data, document.source, typed, now, self.store)
            )

    def remove(self, key: Key) -> None:
        if key in self.objects:
            self._changed(key, None)

    def scaled(self, action: Scale, where: str) -> list[Document]:
        """The workload's manifest, with its new size."""
        namespace, _, name = action.key.partition("/")
        found = self.named.get((action.kind, namespace, name))
        if found is None:
            raise InputError(f"{where}: scale: there is no {action.kind} {action.key}")
        spec = found.data["spec"] | {"replicas": action.replicas}
        return [Document(found.data | {"spec": spec}, found.source)]

    def attach(self, name: str, cluster: Cluster) -> None:
        """From its first node on, the member's own scheduler runs what it is given."""
        member, store = self.member(name), cluster.store

        def node_changed(old: Node | None, new: Node | None) -> None:
            self.give_nodes(name, cluster)
            changed()

        def changed(pod: Pod | None = None) -> None:
            for watcher in self.on_member:
                watcher(member)

        def leaving(pod: Pod) -> None:
            if delivery := self.by_workload.get(pod.shape.workload):
                if pod.outcome == FINISHED:
                    delivery.pod_finished(member)
                elif pod.outcome == DELETED and not pod.gone:
                    delivery.pod_stopped(member, pod)

        store.watch([Node], node_changed)
        store.watch_pods(terminating=leaving, first=True)
        store.watch_pods(removed=leaving)
        store.watch_pods(created=changed, bound=changed, removed=changed)

    def give_nodes(self, name: str, cluster: Cluster) -> None:
        """It no longer has only a summary, even if its pools are empty."""
        if name not in self.with_nodes:
            member = self.with_nodes[name] = self.member(name)
            member.cluster, member.store = cluster, cluster.store
            for delivery in self.deliveries.values():
                delivery.gained_nodes(member)

    def pending(self) -> dict[int, Pending]:
        return {row: why for each in self.deliveries.values() for row, why in each.pending()}

    def open_waits(self) -> Iterator[OpenWait]:
        for each in self.placements.values():
            if each.since != NEVER:
                yield OpenWait(PLACEMENT, each.name, each.since)

    def unselected(self) -> list[str]:
        """The workloads that no placement carries."""
        return [
            str(key)
            for key, delivery in self.deliveries.items()
            if not (delivery.placements or key not in self.objects or self.objects[key].owned)
            and delivery.workload
        ]

    def warnings(self) -> list[str]:
        contested = [
            str(key)
            for key, delivery in self.deliveries.items()
            if len({each.tier for each in delivery.placements}) > 1
        ]
        memberless = self.placements and not self.members
        unknown = [name for name, member in self.with_nodes.items() if not member.known]
        given = {
            name: None
            for each in self.deliveries.values()
            if self.with_nodes
            for name in each.given
        }
        bare = [name for name in given if name not in self.with_nodes]
        return [
            *["the hub has no members: add a MemberCluster or Cluster for each"] * bool(memberless),
            *naming("workloads on a hub make no pods, and nothing places", self.unselected()),
            *naming("Fleet and Karmada would fight over", contested),
            *naming("the hub has no MemberCluster or Cluster for", unknown),
            *naming("replicas count as placed at once in members with no nodes:", bare),
        ]

    def _changed(self, key: Key, new: HubObject | None) -> None:
        old = self.objects.get(key)
        if new:
            self.objects[key] = self.named[key[1:]] = new
        else:
            del self.objects[key]
            self.named.pop(key[1:], None)
        if new and new.shapes:
            self.delivery(key).sync_soon()
        elif key in self.deliveries:
            self.deliveries[key].sync()
        for watcher in self.on_object:
            watcher(old, new)


def naming(text: str, names: Sequence[str]) -> list[str]:
    """A warning that ends in the first few names, or none if there are none."""
    more = f" and {len(names) - 3:,} more" if names[3:] else ""
    return [f"{text} {', '.join(names[:3])}{more}"] if names else []
