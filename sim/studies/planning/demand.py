"""Where the search starts: sizes at which each pool alone would hold all that it could take."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sim.inputs.demand import peaks, requests_of
from sim.inputs.pools import Pool
from sim.inputs.rows import PodRows
from sim.objects.node import Node
from sim.objects.pod import Pod
from sim.objects.quantity import PODS
from sim.objects.taints import repels
from sim.running import Experiment


def sizes_by_demand(experiment: Experiment, pools: Sequence[Pool], seed: int) -> list[int]:
    """By requests and taints alone, as if packing wasted nothing and no pod waited."""
    sizes = {pool.name: (pool.size or 0) + 1 for pool in pools}
    playback = experiment.with_inputs(experiment.inputs.replace(pool_sizes=sizes)).playback(seed)
    world, timeline = playback.world, playback.timeline
    world.advance(0)
    nodes, found = world.store.all(Node), []
    for pool in pools:
        own = [node for node in nodes.values() if node.pool == pool.name]
        model = min(own, key=lambda node: len(node.spec.taints))
        names = {None, *(node.name for node in own)}
        demand = _standing([pod for pod in world.store.pods.values() if pod.node in names], pool)
        tables = [_fitting(rows, pool, model) for rows in timeline.rows]
        demand.update({r: int(peak.amount) for r, peak in peaks(tables, timeline.until).items()})
        shares = (demand[name] / room for name, room in pool.allocatable.items() if room)
        found.append(math.ceil(max(shares, default=0)))
    return found


def _standing(pods: list[Pod], pool: Pool) -> Counter[str]:
    demand: Counter[str] = Counter()
    for shape, count in Counter(pod.shape for pod in pods).items():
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
