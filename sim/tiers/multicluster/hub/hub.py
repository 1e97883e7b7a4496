"""The hub, which holds objects without making pods for them, and places them in its members."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import TypeVar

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
from sim.util.text import first_few

P = TypeVar("P", bound=HubPlugin)


class HubTier(Tier):
    """A tier that chooses clusters. A simulation has one of each, on its hub."""

    section = ClustersSection()

    def __init__(self, hub: Hub) -> None:
        self.hub = hub

    def explain_placement(self, placement: Placement) -> list[str]:
        """Return the lines that say why each member was picked, refused or outscored."""
        return []


class Hub(Component):
    """The hub holds what Fleet and Karmada share: objects, members, placements and deliveries.

    A tier watches the objects and members, and writes its decisions to a `Placement`. A
    `Delivery` for each workload then carries those decisions out in the members.
    """

    def __init__(
        self, store: Store, streams: Streams, settings: Settings, plugins: Sequence[object] = ()
    ) -> None:
        self.store = store
        self.streams = streams
        self.settings = settings
        self.objects: dict[Key, HubObject] = {}
        self.members: dict[str, Member] = {}
        self.with_nodes: dict[str, Member] = {}
        self.placements: dict[tuple[str, str], Placement] = {}  # The key is a tier and a name.
        self.deliveries: dict[Key, Delivery] = {}
        self.by_workload: dict[str, Delivery] = {}  # The key is the `workload` of a pod's shape.
        # These are the same objects as in `objects`, by kind, namespace and name alone.
        self.named: dict[tuple[str, str, str], HubObject] = {}
        # Tiers add watchers here. They hear of an object's old and new versions, of a change to a
        # member's nodes or pods, and of a Job that has finished in a member.
        self.on_object: list[Callable[[HubObject | None, HubObject | None], None]] = []
        self.on_member: list[Callable[[Member], None]] = []
        self.on_finished: list[Callable[[Placement, Member], None]] = []
        # This gives the ledger's code for the one node that stands for a member without nodes.
        self.summary_node: Callable[[str], int] = cache(
            lambda member: store.ledger.node_names[summary_node(member)]
        )
        self._plugins = plugins

    def plugins(self, base: type[P], *points: str) -> list[P]:
        """Return the user's plugins of this base class, making an instance of any given as a class.

        If `points` names any methods, each plugin must override at least one of them.
        """
        plugins: list[P] = []
        for given in self._plugins:
            if isinstance(given, base):
                plugins.append(given)
            elif inspect.isclass(given) and issubclass(given, base):
                try:
                    plugins.append(given())
                except Exception as error:
                    raise plugin_error(f"making plugin {given.name}", error) from error
        for plugin in plugins:
            inherits = (getattr(type(plugin), point) is getattr(base, point) for point in points)
            if points and all(inherits):
                methods = ", ".join(points)
                raise PluginError(f"plugin {plugin.name} has none of the methods {methods}")
        return plugins

    def member(self, name: str) -> Member:
        """Return the member of this name, which is created if it is new."""
        if name not in self.members:
            self.members[name] = Member(name, self.store.clock, self.store.ledger)
        return self.members[name]

    def placement(self, tier: HubTier, name: str) -> Placement:
        """Return the tier's placement of this name, which is created if it is new."""
        if (tier.title, name) not in self.placements:
            self.placements[tier.title, name] = Placement(self, tier, name)
        return self.placements[tier.title, name]

    def delivery(self, key: Key) -> Delivery:
        """Return the object's delivery, which is created if it is new."""
        if key not in self.deliveries:
            self.deliveries[key] = Delivery(self, key)
        return self.deliveries[key]

    def put(self, key: Key, document: Document, typed: KubeObject | None) -> None:
        """Add or update an object. `typed` is its decoded form, if its kind is decoded."""
        old = self.objects.get(key)
        if key.name and not (old and old.data == document.data):
            now = self.store.clock.now
            self._changed(
                key, HubObject(key, document.data, document.source, typed, now, self.store)
            )

    def remove(self, key: Key) -> None:
        if old := self.objects.get(key):
            if old.typed:
                self.store.remove(type(old.typed), old.typed.key)
            self._changed(key, None)

    def keys_in(self, namespaces: Collection[str]) -> list[Key]:
        return [key for key in self.objects if key.namespace in namespaces] if namespaces else []

    def with_replicas(self, kind: str, key: str, replicas: int) -> Document | None:
        """Return the manifest of the workload `namespace/name` at a new size, if it exists.

        Applying that manifest scales the workload.
        """
        namespace, _, name = key.partition("/")
        workload = self.named.get((kind, namespace, name))
        if workload is None:
            return None
        spec = workload.data["spec"] | {"replicas": replicas}
        return Document(workload.data | {"spec": spec}, workload.source)

    def manifests_for_scale(self, action: Scale, where: str) -> list[Document]:
        """Return the manifests that carry out a scenario's `scale` event at `where`."""
        document = self.with_replicas(action.kind, action.key, action.replicas)
        if document is None:
            raise InputError(f"{where}: scale: there is no {action.kind} {action.key}")
        return [document]

    def attach(self, name: str, cluster: Cluster) -> None:
        """Watch a member's nodes and pods. From its first node on, it runs its own pods."""
        member, store = self.member(name), cluster.store

        def node_changed(old: Node | None, new: Node | None) -> None:
            self.mark_has_nodes(name, cluster)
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

        def join_gang(pod: Pod) -> None:
            delivery = pod.gang and self.by_workload.get(pod.shape.workload)
            if delivery and delivery.split_gang:
                delivery.split_gang.pod_changed(pod)

        store.watch([Node], node_changed)
        store.watch_pods(
            created=join_gang, bound=join_gang, readiness=join_gang, removed=join_gang, first=True
        )
        store.watch_pods(terminating=leaving, first=True)
        store.watch_pods(removed=leaving)
        store.watch_pods(created=changed, bound=changed, removed=changed)

    def mark_has_nodes(self, name: str, cluster: Cluster) -> None:
        """Treat the member as one with nodes from now on, even if its pools are empty."""
        if name not in self.with_nodes:
            member = self.with_nodes[name] = self.member(name)
            member.cluster, member.store = cluster, cluster.store
            for delivery in self.deliveries.values():
                delivery.gained_nodes(member)

    def pending(self) -> dict[int, Pending]:
        return {
            row: why for delivery in self.deliveries.values() for row, why in delivery.pending()
        }

    def open_waits(self) -> Iterator[OpenWait]:
        for placement in self.placements.values():
            if placement.since != NEVER:
                yield OpenWait(PLACEMENT, placement.name, placement.since)

    def unselected(self) -> list[str]:
        """Return the workloads that no placement selects."""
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
            if len({placement.tier for placement in delivery.placements}) > 1
        ]
        unknown = [name for name, member in self.with_nodes.items() if not member.known]
        without_nodes: list[str] = []
        if self.with_nodes:
            given = (name for delivery in self.deliveries.values() for name in delivery.given)
            without_nodes = [name for name in dict.fromkeys(given) if name not in self.with_nodes]
        warnings = []
        if self.placements and not self.members:
            warnings.append("the hub has no members: add a MemberCluster or Cluster for each")
        return [
            *warnings,
            *warning_with_names(
                "workloads on a hub make no pods, and nothing places", self.unselected()
            ),
            *warning_with_names("Fleet and Karmada would fight over", contested),
            *warning_with_names("the hub has no MemberCluster or Cluster for", unknown),
            *warning_with_names(
                "replicas count as placed at once in members with no nodes:", without_nodes
            ),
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


def warning_with_names(text: str, names: Sequence[str]) -> list[str]:
    """Return a list of one warning that ends in the first few names, or an empty list for none."""
    return [f"{text} {first_few(names)}"] if names else []
