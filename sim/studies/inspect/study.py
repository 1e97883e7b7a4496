"""`inspect`, which tells what the input holds without running it."""

from __future__ import annotations

from collections import Counter

from sim.engine.api.kinds import is_pod, kind_of
from sim.engine.rows import PodRows
from sim.engine.timeline import Timeline
from sim.objects.kinds.node import Node
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import SECOND
from sim.objects.values.quantity import PODS, is_bytes, scale
from sim.results.units import Data
from sim.runtime.demand import (
    DEVICES_OF,
    Demand,
    PodCount,
    initial_pods,
    requests_of,
    total_requests,
)
from sim.runtime.running import Experiment
from sim.scheduler.config.configuration import KIND
from sim.studies.inspect.evidence import learned


def inspect(experiment: Experiment) -> Data:
    """Describe the input as plain JSON data, in cores, GiB, devices and seconds."""
    inputs = experiment.inputs
    unsized = {name: 0 for name, pool in inputs.pools.items() if pool.size is None}
    playback = experiment.with_inputs(inputs.replace(pool_sizes=unsized)).playback(0)
    world, timeline = playback.world, playback.timeline
    nodes = {node.full_name: node for node in world.nodes()}
    bound: list[Shape] = []
    held: Counter[str] = Counter()  # It leaves out pods whose node is missing from the input.
    for store in (plane.store for plane in world.planes.values()):
        pods = [pod for pod in store.pods.values() if pod.node]
        held += total_requests((pod.shape, 1) for pod in pods if pod.node in store.all(Node))
        bound += [pod.shape for pod in pods]
    initial = initial_pods(world)
    refused = [pod.key for plane in world.planes.values() for pod in plane.store.refused]
    capacity: Counter[str] = Counter()
    largest_node: Counter[str] = Counter()
    for node in nodes.values():
        allocatable = Counter(node.allocatable)
        capacity.update(allocatable)
        largest_node |= allocatable
    asked = total_requests((group.shape, group.pods) for group in initial)
    peak = Demand(world, timeline).peaks(asked)
    peak = {name: each for name, each in peak.items() if not name.startswith(DEVICES_OF)}
    largest_request = _largest_requests(initial, timeline)
    resources, placed = {}, total_requests((shape, 1) for shape in bound)
    for name in dict.fromkeys([*(r for r, n in capacity.items() if n), *asked, *peak]):
        pod, amount = largest_request.get(name, (None, 0))
        amounts = {
            "allocatable": capacity[name],
            "bound": placed[name],
            "free": capacity[name] - held[name],
            "requested": asked[name],
            "peak_demand": peak[name].amount if name in peak else asked[name],
            "largest_request": amount,
            "largest_node": largest_node[name],
        }
        unit = scale(name) * (2**30 if is_bytes(name) else 1)
        resources[name] = {key: value / unit for key, value in amounts.items()} | {
            "peak_at": peak[name].time / SECOND if name in peak else 0.0,
            "largest_pod": pod,
        }
    read = [d for d in timeline.documents if is_pod(d) or kind_of(d) or d.kind == KIND]
    problems = [plane.controllers.watchdog.unknown_nodes_warning for plane in world.planes.values()]
    return {
        "format": 1,
        "read": dict(sorted(Counter(document.kind for document in read).items())),
        "passed_over": dict(sorted(world.ledger.warnings.passed_over.items())),
        "tables": [_table(rows) for rows in timeline.rows if len(rows)],
        "events": len(timeline.events),
        "nodes": len(nodes),
        "pools": dict(sorted(Counter(node.pool for node in nodes.values()).items())),
        "zones": dict(sorted(Counter(node.zone for node in nodes.values() if node.zone).items())),
        "pods": {"at_start": sum(group.pods for group in initial), "bound": len(bound)},
        "refused_by_quota": refused,
        "resources": resources,
        "learned": learned(world),
        "warnings": [*filter(None, problems), *world.ledger.warnings.lines()],
    }


def _largest_requests(
    initial: list[PodCount], timeline: Timeline
) -> dict[str, tuple[str | None, float]]:
    """Find, for each resource, the pod that asks for most of it, and how much."""
    sizes = [
        (resource, name, float(amount))
        for name, shape, count in initial
        if count
        for resource, amount in shape.requests.items()
    ]
    for rows in filter(len, timeline.rows):
        for resource, amounts in requests_of(rows).items():
            row = int(amounts.argmax())
            sizes.append((resource, rows.names[row].as_py(), amounts[row]))
    largest_request: dict[str, tuple[str | None, float]] = {}
    for resource, name, amount in sizes:
        if resource != PODS and amount > largest_request.get(resource, (None, 0))[1]:
            largest_request[resource] = name, float(amount)
    return largest_request


def _table(rows: PodRows) -> Data:
    return {
        "source": rows.source,
        "rows": len(rows),
        "pods": int(rows.pods.sum()),
        "first_arrival": int(rows.arrival[0]) / SECOND,
        "last_arrival": int(rows.arrival[-1]) / SECOND,
    }
