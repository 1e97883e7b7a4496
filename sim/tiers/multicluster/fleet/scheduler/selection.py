"""Which of the hub's objects a placement's resource selectors pick.

It follows Fleet's `pkg/utils/controller/resource_selector_resolver.go`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sim.tiers.multicluster.fleet.api.placements import (
    WITH_RESOURCES,
    AnyPlacement,
    ResourceSelector,
)
from sim.tiers.multicluster.hub.objects import HubObject, Key

INVALID_SELECTORS = "InvalidResourceSelectors"  # This is the reason that Fleet's condition gives.
_MADE_BY_OWNERS = ("ReplicaSet", "ControllerRevision")
_NAMESPACES = Key("", "Namespace", "", "")


class Selection(NamedTuple):
    """A selection holds the keys of the objects that one placement selects."""

    keys: list[Key]
    fault: str  # If the selectors are invalid, this says why.
    keys_read: set[Key]  # Only a change under one of these index keys can change the selection.


class _InvalidSelectorsError(Exception):
    """Fleet would refuse to schedule a placement with these selectors."""


def index_keys(key: Key) -> tuple[Key, ...]:
    """Return the keys under which an object is indexed: its own, its kind's and its namespace's."""
    return key, key._replace(name=""), Key("", "", key.namespace, "")


class ObjectIndex:
    """This index of the hub's objects lets a selector read only those that it could match."""

    def __init__(self, objects: dict[Key, HubObject]) -> None:
        self._objects: defaultdict[Key, dict[Key, HubObject]] = defaultdict(dict)
        self._keys_read: set[Key] = set()
        for key, each in objects.items():
            self.update(key, each)

    def update(self, key: Key, new: HubObject | None) -> None:
        """Index a new or changed object, or remove it if `new` is None."""
        owned = new and key.kind in _MADE_BY_OWNERS and new.data["metadata"].get("ownerReferences")
        for index_key in index_keys(key):
            if new and not owned:
                self._objects[index_key][key] = new
            else:
                self._objects[index_key].pop(key, None)
                if not self._objects[index_key]:
                    del self._objects[index_key]

    def select(self, placement: AnyPlacement) -> Selection:
        """Return what the placement selects. If a selector is invalid, it selects nothing."""
        self._keys_read = set()
        keys: dict[Key, None] = {}
        try:
            if not placement.namespaced and placement.target_namespace:
                self._check_namespace(placement.target_namespace)
            for selector in placement.spec.resource_selectors:
                for key in self._picked(selector, placement):
                    if key in keys:
                        raise _InvalidSelectorsError(f"{key} is selected twice")
                    keys[key] = None
        except _InvalidSelectorsError as error:
            return Selection([], f"{INVALID_SELECTORS}: {error}", self._keys_read)
        return Selection(list(keys), "", self._keys_read)

    def _lookup(self, index_key: Key) -> dict[Key, HubObject]:
        """Return the objects under an index key, and note that the selection depends on it."""
        self._keys_read.add(index_key)
        return self._objects.get(index_key, {})

    def _check_namespace(self, namespace: str) -> None:
        _check_propagates(namespace)
        if not (
            self._lookup(_NAMESPACES._replace(name=namespace)) or self._in_namespace(namespace)
        ):
            raise _InvalidSelectorsError(f"there is no namespace {namespace}")

    def _in_namespace(self, namespace: str) -> dict[Key, HubObject]:
        return self._lookup(Key("", "", namespace, ""))

    def _picked(self, selector: ResourceSelector, placement: AnyPlacement) -> Iterator[Key]:
        namespaced = selector.namespaced
        if namespaced is None:
            scopes = {"", placement.target_namespace}
        else:
            scopes = {placement.target_namespace if namespaced else ""}
        labels = selector.label_selector
        matched = [
            key
            for scope in sorted(scopes)
            for key, hub_object in self._lookup(
                Key(selector.group, selector.kind, scope, selector.name)
            ).items()
            if labels is None or labels.matches(hub_object.labels)
        ]
        yield from matched
        if selector.of_namespaces and selector.selection_scope == WITH_RESOURCES:
            # A namespace that is named need not have a manifest.
            namespaces = [selector.name] if selector.name else [key.name for key in matched]
            for namespace in namespaces:
                _check_propagates(namespace)
                yield from self._in_namespace(namespace)


def _check_propagates(namespace: str) -> None:
    if namespace == "default" or namespace.startswith(("kube-", "fleet-")):
        raise _InvalidSelectorsError(f"namespace {namespace} is not allowed to propagate")
