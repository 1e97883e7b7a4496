"""Lists a cluster's state, and saves it as a dump."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from sim.live.api import Api, ApiError, Object, Resource
from sim.live.output import output_to
from sim.objects.errors import InputError

_MODELLED = "1.34"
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
    if (release := api.release()) not in ("", _MODELLED):
        warn(f"the cluster runs Kubernetes {release}, and schedsim decides as {_MODELLED} does")
    return state


def _list_permitted(api: Api, warn: Callable[[str], None]) -> Iterator[Listing]:
    for resource in api.resources(warn):
        try:
            yield Listing(resource, *api.list_objects(resource))
        except ApiError as error:
            if error.status not in _LEFT_OUT:
                raise ApiError(error.status, f"{resource.name}: {error}") from None
            warn(f"{resource.name} are left out: {error}")


def snapshot(api: Api, path: str, warn: Callable[[str], None]) -> int:
    """Write a List, as `kubectl get -o json` does, and return the number of its objects."""
    with output_to(path) as output:
        items = [each for listing in listings(api, warn) for each in listing.objects]
        output.stream.write(b'{"apiVersion":"v1","kind":"List","items":[\n')
        output.stream.write(b",\n".join(map(msgspec.json.encode, items)))
        output.stream.write(b"\n]}\n")
        output.publish()
    return len(items)
