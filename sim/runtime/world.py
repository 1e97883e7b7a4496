"""One simulation: its clusters and their hub, on one clock and one ledger."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from sim.engine.api.store import Store
from sim.engine.clock import Clock
from sim.engine.ledger import Ledger, MemberLedger, OpenWait, Pending, Run
from sim.engine.streams import Streams
from sim.objects.decoding import Document
from sim.objects.kinds.node import Node
from sim.objects.meta import CLUSTER
from sim.objects.pods.pod import Pod
from sim.objects.settings import Settings
from sim.runtime.control_plane import Commit, ControlPlane
from sim.runtime.router import HUB_TIERS, Router
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.config.registry import Registry
from sim.tiers.multicluster.hub.hub import Hub, warning_with_names
from sim.tiers.multicluster.hub.objects import makes_pods
from sim.util.garbage_collection import fewer_collections

_EVENTS_BETWEEN_CHECKS = 4096


class World:
    """A world holds the parts of a simulation, moves its clock, and closes a run for its result.

    `store`, `cluster`, `scheduler`, `controllers` and `tiers` are those of the default cluster,
    whose name is empty. `planes` has every cluster by name.
    """

    def __init__(self, seed: int, settings: Settings, registry: Registry) -> None:
        self.seed = seed
        self.settings = settings
        # The schedulers start after the first nodes are there, and so list them by name.
        self.lists_nodes = True
        self.clock, self.ledger, self.streams = Clock(), Ledger(), Streams(seed)
        self.store = Store(self.clock, self.ledger)
        self.home = ControlPlane("", self.store, self.streams, settings, registry)
        self.cluster, self.scheduler = self.home.cluster, self.home.scheduler
        self.controllers, self.tiers = self.home.controllers, self.home.tiers
        self.hub = Hub(Store(self.clock, self.ledger), self.streams, settings, registry.hub_plugins)
        self.hub_tiers = [tier(self.hub) for tier in HUB_TIERS]
        self._registry = registry
        self._router = Router(self.home, self.hub, self._make_member)
        self.planes = self._router.planes

    @property
    def is_hub(self) -> bool:
        """Whether the input has had an object of a hub's kinds."""
        return self._router.is_hub

    def nodes(self) -> list[Node]:
        return [node for plane in self.planes.values() for node in plane.store.all(Node).values()]

    def nodes_called(self, names: Iterable[str]) -> list[Node]:
        """Return each cluster's nodes of these names, ignoring a cluster's name in front."""
        stores = [plane.store.all(Node) for plane in self.planes.values()]
        own = {part: None for name in names for part in (name, name.rpartition("/")[2])}
        return [nodes[name] for nodes in stores for name in own if name in nodes]

    def pods(self) -> list[Pod]:
        return [pod for plane in self.planes.values() for pod in plane.store.pods.values()]

    def store_of(self, cluster: str) -> Store:
        """Return the store that holds the workloads which name this cluster."""
        return self.hub.store if self.is_hub and not cluster else self.planes[cluster].store

    def apply(self, documents: Sequence[Document], profiles: Sequence[Profile] = ()) -> None:
        """Create or replace objects, all of them or none."""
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
            with self.ledger.warnings.provisional(), fewer_collections():
                commit_all = self._router.prepare_apply(documents, profiles, hub, clusters)
        except BaseException:
            for store in (self.hub.store, *(plane.store for plane in self.planes.values())):
                store.drop_caches()
            raise

        def commit() -> None:
            with fewer_collections():
                commit_all()

        return commit

    def delete(self, documents: Sequence[Document], graceful: bool) -> list[Document]:
        """Delete objects, and return the documents that name nothing."""
        return self._router.delete(documents, graceful)

    def delete_or_warn(self, documents: Sequence[Document], graceful: bool) -> None:
        """Delete the objects that a user named, with a warning for each that is not there."""
        for document in self.delete(documents, graceful):
            self.ledger.warn(
                "there is nothing of that name to delete, so nothing changes: check its "
                "kind and namespace",
                str(document),
            )

    def advance(self, until: int, report: Callable[[int], None] | None = None) -> bool:
        """Do all that is due by `until`, and tell `report` the time now and then.

        Return False if the run had to be stopped because it was in a loop.
        """
        while self._router.new_planes:
            plane = self._router.new_planes.pop()
            # Where the order decides ties, a caller who steps by hand has given it.
            if self.lists_nodes or not plane.store.release.heap_ties:
                plane.cluster.order_by_name()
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
        """The description of a loop that would keep the run from ending, if there is one."""
        loops = (plane.controllers.watchdog.loop_warning for plane in self.planes.values())
        return next(filter(None, loops), None)

    def run_so_far(
        self, window: tuple[int, int], end: int, requirements: tuple[str, ...] = ()
    ) -> Run:
        """Gather what only the end of a run can tell: who still waits, and the last warnings."""
        warnings: list[str] = []
        pending: dict[int, Pending] = {}
        open_waits: list[OpenWait] = []
        for plane in self.planes.values():
            warnings += plane.warnings()
            pending |= plane.pending()
            open_waits += plane.open_waits()
        warnings += self._misrouted()
        if self.is_hub:
            for part in (self.hub, *self.hub_tiers):
                warnings += part.warnings()
                pending |= part.pending()
                open_waits += part.open_waits()
        return Run(
            self.ledger,
            self.seed,
            window,
            end,
            pending,
            requirements,
            # A run that is left to itself ends with its last fact; one cut short, with its window.
            settled=self.clock.idle and (end > window[1] or end == self.ledger.last_change),
            open_waits=tuple(open_waits),
            warnings=tuple(warnings),
            releases=self._releases(),
        )

    def _releases(self) -> dict[str, str]:
        """Give each cluster's release, leaving out a default cluster that has no nodes."""
        in_use = len(self.planes) == 1 or self.store.all(Node)
        return {name: p.store.release.version for name, p in self.planes.items() if name or in_use}

    def _make_member(self, name: str) -> ControlPlane:
        store = Store(self.clock, MemberLedger(self.ledger, name))
        return ControlPlane(name, store, self.streams.of(name), self.settings, self._registry)

    def _misrouted(self) -> Iterator[str]:
        """Warn of nodes that no workload can reach, and of workloads that can reach no node."""
        if self.is_hub and self.store.all(Node):
            yield f"nodes without the annotation {CLUSTER} are the hub's: no workload gets them"
        elif self.is_hub and self.store.pods:
            yield f"a hub places no bare pod: give it a Job, or the annotation {CLUSTER}"
        elif not self.is_hub and len(self.planes) > 1:
            yield from self._left_out()
        nodeless = [
            name
            for name, plane in self.planes.items()
            if name
            and (plane.store.pods or _workloads(plane.store))
            and not (name in self.hub.with_nodes or plane.store.unlimited)
        ]
        yield from warning_with_names("pods name a member that has no nodes:", nodeless)

    def _left_out(self) -> list[str]:
        """Warn of workloads that stay in a default cluster without nodes, for lack of a hub."""
        store = self.store
        if store.all(Node) or store.unlimited:
            return []
        bare = (f"Pod/{key}" for key, pod in store.pods.items() if not pod.shape.template.owner)
        text = f"with no hub, workloads need the annotation {CLUSTER}: nothing places"
        return warning_with_names(text, [*_workloads(store), *bare])


def _workloads(store: Store) -> list[str]:
    """Name the objects that make pods and have no owner."""
    return [
        f"{kind.__name__}/{key}"
        for kind in filter(makes_pods, store.kinds())
        for key, each in store.all(kind).items()
        if not each.metadata.controller
    ]
