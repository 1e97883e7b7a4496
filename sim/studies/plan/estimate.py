"""What the input tells about the pools before any run: the nodes each needs, and its devices."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np

from sim.engine.rows import PodRows
from sim.engine.timeline import Timeline
from sim.inputs.building.pools import Pool
from sim.objects.kinds.node import Node
from sim.objects.values.duration import SECOND
from sim.objects.values.taints import repels
from sim.results.units import Data
from sim.runtime.demand import peaks, requests_of, spans_of, total_requests, undelivered_replicas
from sim.runtime.playback import Playback
from sim.runtime.running import Experiment
from sim.tiers.dra.claims import Claims


def initial_state(experiment: Experiment, pools: Sequence[Pool], seed: int) -> Playback:
    """Build the world at time 0 with one more node in each pool, so that no pool is empty."""
    sizes = {pool.name: (pool.size or 0) + 1 for pool in pools}
    grown = experiment.with_inputs(experiment.inputs.replace(pool_sizes=sizes))
    playback = grown.with_copied_plugins().playback(seed)
    playback.world.advance(0)
    return playback


def window_of(timeline: Timeline) -> Data:
    """Give the seconds after which runs are cut off, and the share of the rows that come before."""
    until = None if timeline.until is None else timeline.until / SECOND
    return {"until": until, "share_of_rows": timeline.share_of_rows}


def device_models(playback: Playback) -> tuple[tuple[str, str], ...]:
    """Pair each pool with each model of DRA device that its nodes can reach."""
    pairs = set[tuple[str, str]]()
    for plane in playback.world.planes.values():
        cluster, nodes = plane.cluster, plane.store.all(Node)
        inventory = cluster.part(Claims).inventory
        inventory.refresh()
        for each in inventory.current.values():
            pools = {node.pool for row in each.rows if (node := nodes.get(cluster.names[row]))}
            pairs.update(product(pools, {device.traits.model for device in each.devices.values()}))
    return tuple(sorted(pairs))


def nodes_needed(playback: Playback, pool: Pool) -> int:
    """Count the nodes that hold all the demand that this pool could take, with no room wasted.

    A pool can take a pod if its nodes are large enough and, for a row, if its taints allow it.
    """
    world, timeline = playback.world, playback.timeline
    nodes = [node for node in world.nodes() if node.pool == pool.name]
    sample = min(nodes, key=lambda node: len(node.spec.taints))
    here_or_pending = {None, *(node.name for node in nodes)}
    pods = world.planes[sample.cluster].store.pods.values()
    shapes = Counter(pod.shape for pod in pods if pod.node in here_or_pending)
    for group in undelivered_replicas(world):  # What no member has may come to this one.
        shapes[group.shape] += group.pods
    demand = total_requests(
        (shape, count)
        for shape, count in shapes.items()
        if all(amount <= pool.allocatable.get(name, 0) for name, amount in shape.requests.items())
    )
    tables = [rows for rows in timeline.rows if rows.cluster in ("", sample.cluster)]
    spans = [spans_of(_rows_that_fit(rows, pool, sample)) for rows in tables]
    demand.update({name: int(peak.amount) for name, peak in peaks(spans, timeline.until).items()})
    shares = (demand[name] / room for name, room in pool.allocatable.items() if room)
    return math.ceil(max(shares, default=0))


def _rows_that_fit(rows: PodRows, pool: Pool, sample: Node) -> PodRows:
    asked = requests_of(rows)
    fits = np.all([n <= pool.allocatable.get(name, 0) for name, n in asked.items()], axis=0)
    # Asking for a device tolerates the taint of its name.
    for taint in sample.spec.taints:
        kept_off = np.array([repels([taint], each.spec.tolerations) for each in rows.templates])
        fits &= ~kept_off[rows.template] | (asked.get(taint.key, 0) > 0)
    return rows.take(np.flatnonzero(fits))
