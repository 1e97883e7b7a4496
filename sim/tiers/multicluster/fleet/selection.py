"""Which of the hub's objects a placement's resource selectors pick."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sim.tiers.multicluster.fleet.placements import WITH_RESOURCES, AnyPlacement, ResourceSelector
from sim.tiers.multicluster.hub.objects import HubObject, Key

_MADE_BY_OWNERS = ("ReplicaSet", "ControllerRevision")
_NAMESPACES = Key("", "Namespace", "", "")


class Selection(NamedTuple):
    keys: list[Key]
    fault: str  # why Fleet will not schedule the placement
    shelves: set[Key]  # those that were read: a change on any other leaves the selection as it is


class _InvalidError(Exception):
    pass


def index_keys(key: Key) -> tuple[Key, ...]:
    """An object is found by its name, among its kind, and among all that its namespace holds."""
    return key, key._replace(name=""), Key("", "", key.namespace, "")


class Catalogue:
    def __init__(self) -> None:
        self._shelves: defaultdict[Key, dict[Key, HubObject]] = defaultdict(dict)
        self._read: set[Key] = set()

    def update(self, key: Key, new: HubObject | None) -> None:
        owned = new and key.kind in _MADE_BY_OWNERS and new.data["metadata"].get("ownerReferences")
        for shelf in index_keys(key):
            if new and not owned:
                self._shelves[shelf][key] = new
            else:
                self._shelves[shelf].pop(key, None)

    def select(self, placement: AnyPlacement) -> Selection:
        self._read = set()
        keys: dict[Key, None] = {}
        try:
            if not placement.namespaced and placement.home:
                self._check_home(placement.home)
            for selector in placement.spec.resource_selectors:
                for key in self._picked(selector, placement):
                    if key in keys:
                        raise _InvalidError(f"{key} is selected twice")
                    keys[key] = None
        except _InvalidError as error:
            return Selection([], f"InvalidResourceSelectors: {error}", self._read)
        return Selection(list(keys), "", self._read)

    def _on(self, shelf: Key) -> dict[Key, HubObject]:
        self._read.add(shelf)
        return self._shelves.get(shelf, {})

    def _check_home(self, namespace: str) -> None:
        _check_open(namespace)
        if not (self._on(_NAMESPACES._replace(name=namespace)) or self._inside(namespace)):
            raise _InvalidError(f"there is no namespace {namespace}")

    def _inside(self, namespace: str) -> dict[Key, HubObject]:
        return self._on(Key("", "", namespace, ""))

    def _picked(self, selector: ResourceSelector, placement: AnyPlacement) -> Iterator[Key]:
        scoped = selector.namespaced
        homes = {placement.home} if scoped else {""} if scoped is False else {"", placement.home}
        labels = selector.label_selector
        found = [
            key
            for home in sorted(homes)
            for key, each in self._on(
                Key(selector.group, selector.kind, home, selector.name)
            ).items()
            if labels is None or labels.matches(each.labels)
        ]
        yield from found
        if selector.of_namespaces and selector.selection_scope == WITH_RESOURCES:
            # A namespace that is named need not have a manifest.
            for namespace in [selector.name] if selector.name else [key.name for key in found]:
                _check_open(namespace)
                yield from self._inside(namespace)


def _check_open(namespace: str) -> None:
    if namespace == "default" or namespace.startswith(("kube-", "fleet-")):
        raise _InvalidError(f"namespace {namespace} is not allowed to propagate")
