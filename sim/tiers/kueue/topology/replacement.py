"""The choice of other places for the pods of a node that has failed."""

from __future__ import annotations

from collections import Counter

from sim.objects.pods.shape import Shape
from sim.tiers.kueue.api.topology_request import Layer
from sim.tiers.kueue.topology.domains import Path
from sim.tiers.kueue.topology.places import Places
from sim.tiers.kueue.topology.plan import Plan
from sim.tiers.kueue.topology.room import Room


def replace_leaf(room: Room, places: Places, shape: Shape, host: str) -> Places | None:
    """Return the places with others for those on one node, or None if there is no room.

    The pods stay in their required domain, and in that of a slice which they leave incomplete.
    Where no other pod is in such a domain, any will do.
    """
    lost = next((path for path in places.counts if path[-1] == host), None)
    if lost is None or not places.are_nodes:
        return places
    if room.levels.get(places.flavor) != places.levels:
        return None
    request, kept = places.request, Counter(places.counts)
    count = kept.pop(lost)
    within: Path = ()
    if request.required and kept:
        within = lost[: places.levels.index(request.level) + 1]
    layers: list[Layer] = []
    for layer in request.layers:
        if count % layer.size:
            within = lost[: places.levels.index(layer.topology) + 1]
        else:
            layers.append(layer)
    request = request._replace(layers=tuple(layers), group="")
    demand = room.demand(places.flavor, places.pod_set, shape, count, request)
    domains = demand.domains
    demand.open = demand.open & domains.leaves_in(within) & ~domains.leaves_in(lost)
    if not (found := Plan(room, [demand]).places()):
        return None
    demand.request = places.request
    return Places(demand, kept + Counter(found[0].counts), room.accounts)
