"""What a pod set asks of topology-aware scheduling, read from its template's annotations.

The rules are those of `pkg/controller/jobframework/tas_validation.go` in Kueue.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import msgspec

from sim.objects.decoding import StrictStruct, convert
from sim.objects.meta import POD_SET_PREFIX
from sim.objects.names import check_label_key

# This maps each field of a Workload's `topologyRequest` to its annotation.
_ANNOTATIONS = {
    "required": f"{POD_SET_PREFIX}required-topology",
    "preferred": f"{POD_SET_PREFIX}preferred-topology",
    "unconstrained": f"{POD_SET_PREFIX}unconstrained-topology",
    "podSetSliceRequiredTopology": f"{POD_SET_PREFIX}slice-required-topology",
    "podSetSliceSize": f"{POD_SET_PREFIX}slice-size",
    "podsetSliceRequiredTopologyConstraints": (
        f"{POD_SET_PREFIX}slice-required-topology-constraints"
    ),
    "podSetGroupName": f"{POD_SET_PREFIX}group-name",
}
ANNOTATIONS = tuple(_ANNOTATIONS.values())
_REQUIRED, _PREFERRED, _UNCONSTRAINED, _SLICE_LEVEL, _SLICE_SIZE, _LAYERS, _GROUP = ANNOTATIONS
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")


class Layer(StrictStruct, frozen=True):
    """A rule that pods come in slices of this size, each within one domain of this level."""

    topology: str
    size: Annotated[int, msgspec.Meta(ge=1)]


class TopologyRequest(NamedTuple):
    """One pod set's request. A level is named by its node label."""

    level: str = ""
    required: bool = False  # Otherwise the level, if there is one, is only preferred.
    unconstrained: bool = False
    layers: tuple[Layer, ...] = ()  # The widest comes first.
    group: str = ""

    @property
    def levels(self) -> list[str]:
        """All the levels that the request names."""
        return [name for name in (self.level, *(each.topology for each in self.layers)) if name]


# A pod set without annotations has this request in a queue whose flavors all have a Topology.
IMPLIED = TopologyRequest(unconstrained=True)
TopologyRequests = tuple[TopologyRequest | None, ...]


def as_annotations(fields: Mapping[str, Any]) -> dict[str, str]:
    """Return the annotations that say what a Workload's `topologyRequest` says."""
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for field, key in _ANNOTATIONS.items()
        if (value := fields.get(field)) is not None
    }


def read_requests(pod_sets: Sequence[tuple[Mapping[str, str], int]]) -> TopologyRequests:
    """Return a request or None for each pod set, which is given as its annotations and count.

    The result is empty if no pod set has a request. Raise ValueError if Kueue would refuse them.
    """
    requests = tuple(
        [_read(*map(given.get, ANNOTATIONS)) if given else None for given, _ in pod_sets]
    )
    groups: dict[str, list[tuple[TopologyRequest, int]]] = {}
    for request, (_, count) in zip(requests, pod_sets, strict=True):
        if request and request.layers and request.layers[0].size > count > 0:
            size = request.layers[0].size
            raise ValueError(f"{_SLICE_SIZE}: {size} is more than the pod set's count of {count}")
        if request and request.group:
            groups.setdefault(request.group, []).append((request, count))
    for name, members in groups.items():
        if len(members) != 2 or 1 not in (count for _, count in members):
            raise ValueError(f"{_GROUP}: {name} must be two pod sets, one of them of a single pod")
        if members[0][0] != members[1][0]:
            raise ValueError(f"{_GROUP}: both pod sets of {name} must ask for the same topology")
    return requests if any(requests) else ()


@lru_cache(256)
def grouped(requests: TopologyRequests, pod_sets: int) -> Sequence[Sequence[int]]:
    """Return the indexes of the pod sets, each in a list with the other member of its group."""
    groups: dict[str | int, list[int]] = {}
    for index, request in enumerate(requests or [None] * pod_sets):
        groups.setdefault((request and request.group) or index, []).append(index)
    return list(groups.values())


@lru_cache(256)
def _read(*values: str | None) -> TopologyRequest | None:
    given = {key: text for key, text in zip(ANNOTATIONS, values, strict=True) if text is not None}
    if not given:
        return None
    if sum(key in given for key in (_REQUIRED, _PREFERRED, _UNCONSTRAINED)) > 1:
        raise ValueError(f"only one of {_REQUIRED}, {_PREFERRED} and {_UNCONSTRAINED} may be set")
    for key in (_REQUIRED, _PREFERRED, _SLICE_LEVEL):
        if key in given:
            check_label_key(given[key], key)
    unconstrained = given.get(_UNCONSTRAINED, "false").lower()
    if unconstrained not in _TRUE + _FALSE:
        raise ValueError(f'{_UNCONSTRAINED}: expected "true" or "false"')
    level, layers = given.get(_REQUIRED) or given.get(_PREFERRED, ""), _layers(given)
    group = given.get(_GROUP, "")
    if group.isdecimal():
        raise ValueError(f"{_GROUP}: must not be a number")
    if group and (layers or not level):
        raise ValueError(f"{_GROUP}: needs a required or preferred level, and no slices")
    return TopologyRequest(level, _REQUIRED in given, unconstrained in _TRUE, layers, group)


def _layers(given: Mapping[str, str]) -> tuple[Layer, ...]:
    if _LAYERS in given:
        if _SLICE_LEVEL in given or _SLICE_SIZE in given:
            raise ValueError(f"{_LAYERS}: cannot go with {_SLICE_LEVEL} or {_SLICE_SIZE}")
        try:
            layers = convert(json.loads(given[_LAYERS]), tuple[Layer, ...])
        except (ValueError, RecursionError):
            layers = ()
        if not 1 <= len(layers) <= 3:
            raise ValueError(f'{_LAYERS}: expected a JSON list of 1 to 3 {{"topology", "size"}}')
        if any(wider.size % each.size for wider, each in pairwise(layers)):
            raise ValueError(f"{_LAYERS}: each size must divide the one before it")
        return layers
    if (_SLICE_LEVEL in given) != (_SLICE_SIZE in given):
        raise ValueError(f"{_SLICE_LEVEL} and {_SLICE_SIZE} must be set together")
    if _SLICE_SIZE not in given:
        return ()
    size = given[_SLICE_SIZE]
    if not (size.isdecimal() and len(size) < 10 and int(size)):
        raise ValueError(f"{_SLICE_SIZE}: expected a whole number above 0")
    return (Layer(given[_SLICE_LEVEL], int(size)),)
