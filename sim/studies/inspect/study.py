"""What the input holds, without running it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from sim.engine.api.kinds import is_pod, kind_of
from sim.engine.rows import PodRows
from sim.engine.timeline import Timeline
from sim.objects.kinds.node import Node
from sim.objects.kinds.workloads import StatefulSet, pod_template
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import SECOND
from sim.objects.values.quantity import PODS, is_bytes, scale
from sim.runtime.demand import DEVICES_OF, Demand
from sim.runtime.row_demand import requests_of
from sim.runtime.running import Experiment
from sim.runtime.world import World
from sim.scheduler.config.configuration import KIND

Data = dict[str, Any]
Groups = list[tuple[str, Shape, int]]  # a name, a shape, and how many pods have it


def inspect(experiment: Experiment) -> Data:
    """Plain JSON data. Amounts are cores, GiB or devices, and times are seconds."""
    inputs = experiment.inputs
    unsized = {name: 0 for name, pool in inputs.pools.items() if pool.size is None}
    playback = experiment.with_inputs(inputs.replace(pool_sizes=unsized)).playback(0)
    world, timeline = playback.world, playback.timeline
    nodes = {node.full_name: node for node in world.nodes()}
    bound: Groups = []
    held: Counter[str] = Counter()
    for store in (plane.store for plane in world.planes.values()):
        own: Groups = [(pod.key, pod.shape, 1) for pod in store.pods.values() if pod.node]
        held += _total(each for each in own if store.pods[each[0]].node in store.all(Node))
        bound += own
    standing = _standing(world)
    capacity: Counter[str] = Counter()
    biggest: Counter[str] = Counter()
    for node in nodes.values():
        allocatable = Counter(node.allocatable)
        capacity.update(allocatable)
        biggest |= allocatable
    asked = _total(standing)
    peak = Demand(world, timeline).peaks(asked)
    peak = {name: each for name, each in peak.items() if not name.startswith(DEVICES_OF)}
    largest = _largest(standing, timeline)
    resources, placed = {}, _total(bound)
    for name in dict.fromkeys([*(r for r, n in capacity.items() if n), *asked, *peak]):
        pod, amount = largest.get(name, (None, 0))
        amounts = {
            "allocatable": capacity[name],
            "bound": placed[name],
            "free": capacity[name] - held[name],
            "requested": asked[name],
            "peak_demand": peak[name].amount if name in peak else asked[name],
            "largest_request": amount,
            "largest_node": biggest[name],
        }
        unit = scale(name) * (2**30 if is_bytes(name) else 1)
        resources[name] = {key: value / unit for key, value in amounts.items()} | {
            "peak_at": peak[name].time / SECOND if name in peak else 0.0,
            "largest_pod": pod,
        }
    read = [d for d in timeline.documents if is_pod(d) or kind_of(d) or d.kind == KIND]
    problems = [plane.controllers.watchdog.strays for plane in world.planes.values()]
    return {
        "format": 1,
        "read": dict(sorted(Counter(document.kind for document in read).items())),
        "passed_over": dict(sorted(world.ledger.passed_over.items())),
        "tables": [_table(rows) for rows in timeline.rows if len(rows)],
        "events": len(timeline.events),
        "nodes": len(nodes),
        "pools": dict(sorted(Counter(node.pool for node in nodes.values()).items())),
        "zones": dict(sorted(Counter(node.zone for node in nodes.values() if node.zone).items())),
        "pods": {"at_start": sum(count for _, _, count in standing), "bound": len(bound)},
        "resources": resources,
        "warnings": [*filter(None, problems), *world.ledger.warnings],
    }


def _standing(world: World) -> Groups:
    """The pods that are there, and those that the controllers would start."""
    before = world.pods()
    world.advance(0)
    pods = dict.fromkeys([*before, *world.pods()])
    found: Groups = [(pod.key, pod.shape, 1) for pod in pods]
    for store in (plane.store for plane in world.planes.values()):
        made = Counter(pod.shape.workload for pod in store.pods.values())
        for each in store.all(StatefulSet).values():  # its pods come one after another
            shape = store.admission.admit(pod_template(each, store.templates))
            found.append((each.key, shape, max(0, each.spec.replicas - made[shape.workload])))
    for key, delivery in world.hub.deliveries.items():
        if delivery.missing:
            found.append((str(key), world.hub.objects[key].shapes[0][0], delivery.missing))
    return found


def _total(demand: Iterable[tuple[str, Shape, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for _, shape, count in demand:
        total[PODS] += count
        for name, amount in shape.requests.items():
            total[name] += amount * count
    return +total


def _largest(standing: Groups, timeline: Timeline) -> dict[str, tuple[str | None, float]]:
    sizes = [
        (r, name, float(n))
        for name, shape, count in standing
        if count
        for r, n in shape.requests.items()
    ]
    for rows in filter(len, timeline.rows):
        for resource, amounts in requests_of(rows).items():
            row = int(amounts.argmax())
            sizes.append((resource, rows.names[row].as_py(), amounts[row]))
    largest: dict[str, tuple[str | None, float]] = {}
    for resource, name, amount in sizes:
        if resource != PODS and amount > largest.get(resource, (None, 0))[1]:
            largest[resource] = name, float(amount)
    return largest


def _table(rows: PodRows) -> Data:
    return {
        "source": rows.source,
        "rows": len(rows),
        "pods": int(rows.pods.sum()),
        "first_arrival": int(rows.arrival[0]) / SECOND,
        "last_arrival": int(rows.arrival[-1]) / SECOND,
    }
