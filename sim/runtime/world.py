"""One simulation: its clusters and their hub, on one clock and one ledger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from sim.engine.api.kinds import kind_of
from sim.engine.api.store import Store
from sim.engine.api.transaction import Transaction, check_named, delete
from sim.engine.clock import Clock
from sim.engine.component import Component
from sim.engine.ledger import Ledger, MemberLedger, OpenWait, Pending, Run
from sim.engine.streams import Streams
from sim.objects.decoding import Document
from sim.objects.kinds.node import Node
from sim.objects.meta import CLUSTER
from sim.objects.pods.pod import Pod
from sim.objects.settings import Settings
from sim.runtime.control_plane import ControlPlane
from sim.scheduler.config import configuration as config
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.config.registry import Registry
from sim.tiers.multicluster.hub.hub import Hub, HubTier, naming
from sim.tiers.multicluster.hub.objects import Key, makes_pods
from sim.tiers.multicluster.hub.routing import Routes, identity, is_inherited, is_workload
from sim.tiers.registry import TIERS
from sim.util.garbage_collection import fewer_collections

Commit = Callable[[], None]

_EVENTS_BETWEEN_CHECKS = 4096
_HUB_TIERS = [tier for tier in TIERS if issubclass(tier, HubTier)]
HUB_KINDS = frozenset(kind for tier in _HUB_TIERS for kind in tier.kinds)


class World:
    """The parts that it has itself, such as `store`, are those of the cluster with no name."""

    def __init__(self, seed: int, settings: Settings, registry: Registry) -> None:
        self.seed = seed
        self.settings = settings
        self.clock, self.ledger, self.streams = Clock(), Ledger(), Streams(seed)
        self.store = Store(self.clock, self.ledger)
        self.home = home = ControlPlane("", self.store, self.streams, settings, registry)
        self.cluster, self.scheduler, self.controllers = (
            home.cluster,
            home.scheduler,
            home.controllers,
        )
        self.tiers = home.tiers
        self.planes = {"": home}
        self.hub = Hub(
            Store(self.clock, self.ledger),
            self.streams,
            settings,
            registry.hub_plugins,
        )
        self.hub_tiers = [tier(self.hub) for tier in _HUB_TIERS]
        self.is_hub = False  # from the first object of a hub's kinds on
        self._registry = registry
        self._shared: dict[Key, Document] = {}  # for the members and the hub that come later
        self._profiles: list[Profile] = []
        self._overridden: defaultdict[str, set[Key]] = defaultdict(set)  # by a member's own objects
        self._withheld: dict[Key, Document] = {}  # from the cluster with no name
        self._home_used = False
        self._unstarted = [home]

    def nodes(self) -> list[Node]:
        return [node for plane in self.planes.values() for node in plane.store.all(Node).values()]

    def pods(self) -> list[Pod]:
        return [pod for plane in self.planes.values() for pod in plane.store.pods.values()]

    def store_of(self, cluster: str) -> Store:
        """Where the workloads that name this cluster are."""
        return self.hub.store if self.is_hub and not cluster else self.planes[cluster].store

    def apply(self, documents: Sequence[Document], profiles: Sequence[Profile] = ()) -> None:
        self.prepare_apply(documents, profiles)()

    def prepare_apply(
        self,
        documents: Sequence[Document],
        profiles: Sequence[Profile] = (),
        *,
        hub: bool = False,
        clusters: Sequence[str] = (),
    ) -> Commit:
        """Raise InputError having changed nothing, or return what commits the input.

        `hub` and `clusters` ask for a hub and for members that no document calls for yet.
        """
        try:
            with self.ledger.provisional_warnings(), fewer_collections():
                routes = Routes.of(documents, HUB_KINDS)
                commits = list(self._commits(routes, profiles, hub, clusters))
        except BaseException:
            for store in (self.hub.store, *(plane.store for plane in self.planes.values())):
                store.drop_caches()
            raise

        def commit() -> None:
            with fewer_collections():
                for each in commits:
                    each()
                self._shared.update((identity(each), each) for each in routes.shared)
                self._profiles += profiles

        return commit

    def delete(self, documents: Sequence[Document], graceful: bool) -> list[Document]:
        """Return the documents that name nothing."""
        check_named([each for each in documents if each.kind != config.KIND])
        routes, found = Routes.of(documents, HUB_KINDS), set[int]()
        if emptied := {Key.of(each).name for each in routes.shared if each.kind == "Namespace"}:
            routes.shared += [
                each for key, each in self._shared.items() if key.namespace in emptied
            ]

        def note(asked: list[Document], missing: list[Document]) -> None:
            found.update({*map(id, asked)} - {*map(id, missing)})

        reached = self.planes if routes.inherited else ("", *routes.named)
        for name, plane in [(name, self.planes[name]) for name in reached if name in self.planes]:
            own = routes.named.get(name, []) if name else routes.unnamed
            asked = self._inherited(name, routes.inherited) + own if name else own
            note(asked, plane.delete(asked, graceful))
            if name:
                self._overridden[name] -= {identity(each) for each in own}
        for each in routes.shared:
            self._withheld.pop(identity(each), None)
            self._shared.pop(identity(each), None)
        if self.is_hub:
            asked = routes.hub_only + [each for each in routes.shared if each.kind != config.KIND]
            note(asked, delete(self.hub.store, asked, graceful))
            note([each for each in routes.shared if Key.of(each) in self.hub.objects], [])
            for each in routes.shared:
                self.hub.remove(Key.of(each))
        return [each for each in documents if id(each) not in found]

    def advance(self, until: int, report: Callable[[int], None] | None = None) -> bool:
        """Do all that is due by then. Return False if the run had to be stopped in a loop."""
        while self._unstarted:
            self._unstarted.pop().cluster.order_by_name()
        with fewer_collections():
            while not self.clock.run(until, _EVENTS_BETWEEN_CHECKS):
                self.ledger.pack()
                if self.loop:
                    return False
                if report:
                    report(self.clock.now)
        return True

    @property
    def loop(self) -> str | None:
        """What would keep the run from ending."""
        loops = (plane.controllers.watchdog.loop for plane in self.planes.values())
        return next(filter(None, loops), None)

    def run_so_far(
        self, window: tuple[int, int], end: int, requirements: tuple[str, ...] = ()
    ) -> Run:
        notes: list[str] = []
        pending: dict[int, Pending] = {}
        delays: list[OpenWait] = []
        for plane in self.planes.values():
            notes += plane.warnings()
            pending |= plane.pending()
            delays += [
                delay._replace(name=plane.store.ledger.qualified(delay.name))
                for tier in plane.tiers
                for delay in tier.open_waits()
            ]
        parts: list[Component] = [self.hub, *self.hub_tiers] if self.is_hub else []
        if self.is_hub and self.store.all(Node):
            notes.append(
                f"nodes without the annotation {CLUSTER} are the hub's: no workload gets them"
            )
        elif self.is_hub and self.store.pods:
            notes.append(f"a hub places no bare pod: give it a Job, or the annotation {CLUSTER}")
        elif not self.is_hub and len(self.planes) > 1:
            notes += self._left_out()
        nodeless = [
            name
            for name, plane in self.planes.items()
            if name
            and (plane.store.pods or _workloads(plane.store))
            and not (name in self.hub.with_nodes or plane.store.unlimited)
        ]
        notes += naming("pods name a member that has no nodes:", nodeless)
        for part in parts:
            notes += part.warnings()
            pending |= part.pending()
            delays += part.open_waits()
        return Run(
            self.ledger.with_warnings(notes),
            self.seed,
            window,
            end,
            pending,
            requirements,
            # A run that is left to itself ends with its last fact; one cut short, with its window.
            settled=self.clock.idle and (end > window[1] or end == self.ledger.last_change),
            open_waits=tuple(delays),
        )

    def _left_out(self) -> list[str]:
        """Members inherit no workloads, and without a hub nothing hands them any."""
        store = self.store
        if store.all(Node) or store.unlimited:
            return []
        bare = (f"Pod/{key}" for key, pod in store.pods.items() if not pod.shape.template.owner)
        text = f"with no hub, workloads need the annotation {CLUSTER}: nothing places"
        return naming(text, [*_workloads(store), *bare])

    def _commits(
        self, routes: Routes, profiles: Sequence[Profile], hub: bool, clusters: Sequence[str]
    ) -> Iterator[Commit]:
        hub = hub or self.is_hub or bool(routes.hub_only)
        yield self._validated_home(routes, profiles, hub, "" in clusters and not hub)
        reached = self.planes if profiles or routes.inherited else ()
        for name in filter(None, dict.fromkeys([*reached, *routes.named, *clusters])):
            yield self._validated_member(name, routes, profiles)
        if hub:
            yield self._validated_hub(routes)

    def _validated_home(
        self, routes: Routes, profiles: Sequence[Profile], hub: bool, wanted: bool
    ) -> Commit:
        """Beside members it inherits nothing until it is used, so that no idle queue is shown."""
        elsewhere = {id(each) for each in routes.shared if hub and not is_inherited(each)}
        given = (
            [each for each in routes.unnamed if id(each) not in elsewhere]
            if hub
            else routes.unnamed
        )
        withheld: dict[Key, Document] = {}
        beside = hub or routes.named or len(self.planes) > 1
        if beside and not (wanted or self._home_used) and len(routes.inherited) == len(given):
            withheld = self._withheld | {identity(each): each for each in given}
            given = [each for each in given if each.kind == config.KIND]
        earlier = [] if withheld else list(self._withheld.values())
        apply = self.home.prepare_apply(earlier + given, profiles)

        def commit() -> None:
            self._withheld = withheld
            self._home_used = self._home_used or bool((earlier or given) and not withheld)
            apply()

        return commit

    def _inherited(self, name: str, offered: Sequence[Document]) -> list[Document]:
        own = self._overridden[name]
        return [each for each in offered if identity(each) not in own]

    def _validated_member(self, name: str, routes: Routes, profiles: Sequence[Profile]) -> Commit:
        plane, shared, own = self.planes.get(name), routes.inherited, routes.named.get(name, [])
        if plane is None:
            store, streams = (
                Store(self.clock, MemberLedger(self.ledger, name)),
                self.streams.of(name),
            )
            plane = ControlPlane(name, store, streams, self.settings, self._registry)
            shared = [*filter(is_inherited, self._shared.values()), *shared]
            profiles = [*self._profiles, *profiles]
        overriding = {identity(each) for each in own if is_inherited(each)}
        inherited = {identity(each): each for each in self._inherited(name, shared)}
        kept = [each for key, each in inherited.items() if key not in overriding]
        apply = plane.prepare_apply(kept + own, profiles)

        def commit() -> None:
            if name not in self.planes:
                self.planes[name] = plane
                self._unstarted.append(plane)
                self.hub.attach(name, plane.cluster)
            self._overridden[name] |= overriding
            apply()

        return commit

    def _validated_hub(self, routes: Routes) -> Commit:
        earlier = [] if self.is_hub else list(self._shared.values())
        shared = [each for each in (*earlier, *routes.shared) if each.kind != config.KIND]
        # The other kinds were passed over when they came.
        fresh = {id(each) for each in routes.shared}
        batch = Transaction(
            self.hub.store, routes.hub_only + [d for d in shared if id(d) in fresh or kind_of(d)]
        )
        typed = {id(document): each for document, each in batch.sourced}

        def commit() -> None:
            self.is_hub = True
            delete(self.store, [d for d in earlier if is_workload(d) and Key.of(d).name], True)
            batch.commit()
            for document in shared:
                self.hub.put(document, typed.get(id(document)))

        return commit


def _workloads(store: Store) -> list[str]:
    return [
        f"{kind.__name__}/{key}"
        for kind in filter(makes_pods, store.kinds())
        for key, each in store.all(kind).items()
        if not each.metadata.controller
    ]
