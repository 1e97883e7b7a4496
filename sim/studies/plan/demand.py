"""What the input says of the pools before any run: the demand on each, and its devices."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np

from sim.engine.rows import PodRows
from sim.inputs.building.pools import Pool
from sim.inputs.loading import Inputs
from sim.objects.kinds.node import Node
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.objects.values.taints import repels
from sim.runtime.playback import Playback
from sim.runtime.row_demand import peaks, requests_of, spans_of
from sim.runtime.running import Experiment
from sim.tiers.dra.claims import Claims


def afresh(experiment: Experiment, inputs: Inputs) -> Experiment:
    """For a run outside the sweep, so that no other run sees what it leaves in a plugin."""
    profiles, plugins = copy.deepcopy((experiment.profiles, experiment.plugins))
    return dataclasses.replace(experiment, inputs=inputs, profiles=profiles, plugins=plugins)


def first_look(experiment: Experiment, pools: Sequence[Pool], seed: int) -> Playback:
    """The world at time 0, with a new node in each pool."""
    sizes = {pool.name: (pool.size or 0) + 1 for pool in pools}
    playback = afresh(experiment, experiment.inputs.replace(pool_sizes=sizes)).playback(seed)
    playback.world.advance(0)
    return playback


def device_models(playback: Playback) -> tuple[tuple[str, str], ...]:
    """Each pool, with each model of DRA device that its nodes can reach."""
    found = set[tuple[str, str]]()
    for plane in playback.world.planes.values():
        cluster, nodes = plane.cluster, plane.store.all(Node)
        inventory = cluster.part(Claims).inventory
        inventory.refresh()
        for each in inventory.current.values():
            pools = {node.pool for row in each.rows if (node := nodes.get(cluster.names[row]))}
            found.update(product(pools, {device.traits.model for device in each.devices.values()}))
    return tuple(sorted(found))


def sizes_by_demand(playback: Playback, pools: Sequence[Pool]) -> list[int]:
    """At which each pool alone holds all that its size and taints admit, if none is wasted."""
    world, timeline = playback.world, playback.timeline
    nodes, found = world.nodes(), []
    for pool in pools:
        own = [node for node in nodes if node.pool == pool.name]
        model = min(own, key=lambda node: len(node.spec.taints))
        names = {None, *(node.name for node in own)}
        pods = world.planes[model.cluster].store.pods.values()
        shapes = Counter(pod.shape for pod in pods if pod.node in names)
        for key, each in world.hub.objects.items():  # what no member has may come to this one
            if each.shapes and key in world.hub.deliveries:
                shapes[each.shapes[0][0]] += world.hub.deliveries[key].missing
        demand = _standing(shapes, pool)
        reaching = [rows for rows in timeline.rows if rows.cluster in ("", model.cluster)]
        tables = [spans_of(_fitting(rows, pool, model)) for rows in reaching]
        demand.update({r: int(peak.amount) for r, peak in peaks(tables, timeline.until).items()})
        shares = (demand[name] / room for name, room in pool.allocatable.items() if room)
        found.append(math.ceil(max(shares, default=0)))
    return found


def _standing(shapes: Counter[Shape], pool: Pool) -> Counter[str]:
    demand: Counter[str] = Counter()
    for shape, count in shapes.items():
        if all(amount <= pool.allocatable.get(name, 0) for name, amount in shape.requests.items()):
            demand.update({name: amount * count for name, amount in shape.requests.items()})
            demand[PODS] += count
    return demand


def _fitting(rows: PodRows, pool: Pool, model: Node) -> PodRows:
    asked = requests_of(rows)
    fits = np.all([n <= pool.allocatable.get(name, 0) for name, n in asked.items()], axis=0)
    # Asking for a device tolerates the taint of its name.
    for taint in model.spec.taints:
        kept_off = np.array([repels([taint], each.spec.tolerations) for each in rows.templates])
        fits &= ~kept_off[rows.template] | (asked.get(taint.key, 0) > 0)
    return rows.take(np.flatnonzero(fits))
