"""Lists a cluster's state, and saves it as a dump."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec

from sim.live.api import CONFIG_MAPS, Api, ApiError, Object, Resource
from sim.live.output import output_to
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.releases import DEFAULT_RELEASE, Version, nearest, unmodelled_warning
from sim.runtime.release_detection import highest_version
from sim.tiers.registry import TIERS

_LEFT_OUT = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)


class Listing(NamedTuple):
    """All the objects of one kind, and the resource version from which to watch them."""

    resource: Resource
    objects: list[Object]
    version: str


def listings(api: Api, warn: Callable[[str], None]) -> list[Listing]:
    """List every kind that is modelled and permitted. Raise InputError if there is none."""
    try:
        state = list(_list_permitted(api, warn))
    except ApiError as error:
        raise InputError(f"{api.server}: {error}") from None
    if not state:
        raise InputError(
            f"{api.server}: nothing may be listed; docs/recording.md has a ClusterRole"
        )
    if version := Version.of(api.release()):
        nodes = (Document(each, "") for listing in state for each in listing.objects)
        shown = highest_version(nodes)
        if text := unmodelled_warning(version):
            warn(text)
        if nearest(version) is not (nearest(shown) if shown else DEFAULT_RELEASE):
            warn(
                f"the control plane runs Kubernetes {version}, which the nodes do not show: "
                f"simulate with --kubernetes {nearest(version).version}"
            )
    return state


def _list_permitted(api: Api, warn: Callable[[str], None]) -> Iterator[Listing]:
    served = api.resources(warn)
    for resource in served:
        if listing := _listing(api, resource, warn):
            yield listing
    yield from _configurations(api, {each.model for each in served}, warn)


def _configurations(api: Api, served: set[Any], warn: Callable[[str], None]) -> Iterator[Listing]:
    """List the ConfigMaps that configure tiers, each by its name, as a narrow role allows.

    If all ConfigMaps may be listed, those with other names than the usual ones are found too.
    """
    every = _listing(api, CONFIG_MAPS, lambda _: None)
    found = [each["metadata"]["name"] for each in every.objects if "data" in each] if every else []
    usual = {name: tier for tier in TIERS for name in tier.config_maps}
    for name in dict.fromkeys([*usual, *found]):
        if listing := _listing(api, replace(CONFIG_MAPS, only=name), lambda _: None):
            yield listing._replace(objects=[each for each in listing.objects if "data" in each])
        elif name in usual and not served.isdisjoint(usual[name].kinds):
            title = usual[name].title
            warn(f"{title}'s configuration is left out: the ConfigMap {name} may not be listed")


def _listing(api: Api, resource: Resource, warn: Callable[[str], None]) -> Listing | None:
    """List a kind, or warn and return None if that is not allowed."""
    try:
        return Listing(resource, *api.list_objects(resource))
    except ApiError as error:
        if error.status not in _LEFT_OUT:
            raise ApiError(error.status, f"{resource.name}: {error}") from None
        warn(f"{resource.name} are left out: {error}")
        return None


def snapshot(api: Api, path: str, warn: Callable[[str], None]) -> int:
    """Write a List, as `kubectl get -o json` does, and return the number of its objects."""
    with output_to(path) as output:
        items = [each for listing in listings(api, warn) for each in listing.objects]
        output.stream.write(b'{"apiVersion":"v1","kind":"List","items":[\n')
        output.stream.write(b",\n".join(map(msgspec.json.encode, items)))
        output.stream.write(b"\n]}\n")
        output.publish()
    return len(items)
