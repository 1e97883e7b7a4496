"""Sending each applied or deleted object to the clusters, and the hub, that it is for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from sim.engine.api.kinds import kind_of
from sim.engine.api.transaction import Transaction, check_named, delete
from sim.objects.decoding import Document
from sim.runtime.control_plane import Commit, ControlPlane
from sim.scheduler.config import configuration as config
from sim.scheduler.config.profile_patch import Profile
from sim.tiers.multicluster.hub.hub import Hub, HubTier
from sim.tiers.multicluster.hub.objects import Key
from sim.tiers.multicluster.hub.routing import Routes, identity, is_inherited, is_workload
from sim.tiers.registry import TIERS

HUB_TIERS = [tier for tier in TIERS if issubclass(tier, HubTier)]
HUB_KINDS = frozenset(kind for tier in HUB_TIERS for kind in tier.kinds)


class Router:
    """The router knows the clusters of a simulation, and which of them gets each document.

    A document with the cluster annotation goes to that member. One without it goes to the default
    cluster, whose name is empty, or to the hub if there is one. Members inherit the unannotated
    objects that make no pods, such as PriorityClasses, unless they have their own of that name.
    """

    def __init__(
        self, default: ControlPlane, hub: Hub, make_member: Callable[[str], ControlPlane]
    ) -> None:
        self.planes = {"": default}
        self.new_planes = [default]  # The clock has not moved since these were made.
        self.is_hub = False  # It is true from the first object of a hub's kinds on.
        self._default, self._hub, self._make_member = default, hub, make_member
        # A member or a hub that comes later is given these.
        self._shared: dict[Key, Document] = {}
        self._profiles: list[Profile] = []
        # These are each member's own objects that take the place of inherited ones.
        self._overridden: defaultdict[str, set[Key]] = defaultdict(set)
        # The default cluster is given these only once something else goes to it.
        self._withheld: dict[Key, Document] = {}
        self._default_is_used = False

    def prepare_apply(
        self,
        documents: Sequence[Document],
        profiles: Sequence[Profile],
        hub: bool,
        clusters: Sequence[str],
    ) -> Commit:
        """Validate the documents for every cluster that gets them, and return what commits all."""
        routes = Routes.of(documents, HUB_KINDS)
        hub = hub or self.is_hub or bool(routes.hub_only)
        commits = [self._prepare_default(routes, profiles, hub, "" in clusters and not hub)]
        inheriting = self.planes if profiles or routes.inherited else ()
        for name in dict.fromkeys([*inheriting, *routes.named, *clusters]):
            if name:
                commits.append(self._prepare_member(name, routes, profiles))
        if hub:
            commits.append(self._prepare_hub(routes))

        def commit_all() -> None:
            for commit in commits:
                commit()
            self._shared.update((identity(document), document) for document in routes.shared)
            self._profiles += profiles

        return commit_all

    def delete(self, documents: Sequence[Document], graceful: bool) -> list[Document]:
        """Delete the objects wherever they went, and return the documents that name nothing."""
        check_named(_without_configuration(documents))
        routes = Routes.of(documents, HUB_KINDS)
        if namespaces := {Key.of(each).name for each in routes.shared if each.kind == "Namespace"}:
            routes.shared += [d for key, d in self._shared.items() if key.namespace in namespaces]
        deleted = set[int]()  # Documents are not hashable, so this holds their ids.

        def note_deleted(asked: list[Document], missing: list[Document]) -> None:
            deleted.update({*map(id, asked)} - {*map(id, missing)})

        reached = list(self.planes) if routes.inherited else ["", *routes.named]
        for name in filter(self.planes.__contains__, reached):
            named = routes.named.get(name, [])
            asked = self._inherited(name, routes.inherited) + named if name else routes.unnamed
            note_deleted(asked, self.planes[name].delete(asked, graceful))
            self._overridden[name] -= set(map(identity, named))
        for document in routes.shared:
            self._withheld.pop(identity(document), None)
            self._shared.pop(identity(document), None)
        if self.is_hub:
            asked = routes.hub_only + _without_configuration(routes.shared)
            note_deleted(asked, delete(self._hub.store, asked, graceful))
            note_deleted([each for each in routes.shared if Key.of(each) in self._hub.objects], [])
            for document in routes.shared:
                self._hub.remove(Key.of(document))
            for key in self._hub.keys_in(namespaces):  # The Jobs of rows have no document here.
                self._hub.remove(key)
        return [document for document in documents if id(document) not in deleted]

    def _prepare_default(
        self, routes: Routes, profiles: Sequence[Profile], hub: bool, wanted: bool
    ) -> Commit:
        """Validate the default cluster's part of the input.

        While only member clusters are in use, shared objects are kept out of the default cluster,
        or its empty queues would appear in results.
        """
        given = routes.unnamed
        if hub:
            for_hub = {id(document) for document in routes.shared if not is_inherited(document)}
            given = [document for document in given if id(document) not in for_hub]
        withheld: dict[Key, Document] = {}
        has_members = hub or routes.named or len(self.planes) > 1
        only_shared = len(routes.inherited) == len(given)
        if has_members and only_shared and not (wanted or self._default_is_used):
            withheld = self._withheld | {identity(document): document for document in given}
            given = [document for document in given if document.kind == config.KIND]
        released = [] if withheld else list(self._withheld.values())
        apply = self._default.prepare_apply(released + given, profiles)

        def commit() -> None:
            self._withheld = withheld
            if (released or given) and not withheld:
                self._default_is_used = True
            apply()

        return commit

    def _inherited(self, name: str, offered: Sequence[Document]) -> list[Document]:
        overridden = self._overridden[name]
        return [document for document in offered if identity(document) not in overridden]

    def _prepare_member(self, name: str, routes: Routes, profiles: Sequence[Profile]) -> Commit:
        plane, shared, named = self.planes.get(name), routes.inherited, routes.named.get(name, [])
        if plane is None:
            plane = self._make_member(name)
            shared = [*filter(is_inherited, self._shared.values()), *shared]
            profiles = [*self._profiles, *profiles]
        overriding = {identity(document) for document in named if is_inherited(document)}
        inherited = {identity(document): document for document in self._inherited(name, shared)}
        kept = [document for key, document in inherited.items() if key not in overriding]
        apply = plane.prepare_apply(kept + named, profiles)

        def commit() -> None:
            if name not in self.planes:
                self.planes[name] = plane
                self.new_planes.append(plane)
                self._hub.attach(name, plane.cluster)
            self._overridden[name] |= overriding
            apply()

        return commit

    def _prepare_hub(self, routes: Routes) -> Commit:
        earlier = [] if self.is_hub else list(self._shared.values())
        shared = _without_configuration([*earlier, *routes.shared])
        # Earlier documents of unknown kinds were counted and warned of when they came.
        new = set(map(id, routes.shared))
        to_decode = [document for document in shared if id(document) in new or kind_of(document)]
        transaction = Transaction(self._hub.store, routes.hub_only + to_decode)
        decoded = {id(document): typed for document, typed in transaction.sourced}

        def commit() -> None:
            self.is_hub = True
            # The workloads that ran in the default cluster are now the hub's to place.
            workloads = [each for each in earlier if is_workload(each) and Key.of(each).name]
            delete(self._default.store, workloads, graceful=True)
            transaction.commit()
            for document in shared:
                key, typed = Key.of(document), decoded.get(id(document))
                self._hub.put(key._replace(name=typed.name) if typed else key, document, typed)

        return commit


def _without_configuration(documents: Sequence[Document]) -> list[Document]:
    return [document for document in documents if document.kind != config.KIND]
