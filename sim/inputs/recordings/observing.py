"""Works out what really happened in a recording: its nodes, pending pods and use over time."""

from __future__ import annotations

from collections import Counter
from itertools import accumulate

from sim.engine.observed import Level, Observed, WorkloadUse
from sim.inputs.documents.manifests import is_core, name_of
from sim.inputs.recordings.lines import DELETED, Change, Recording
from sim.inputs.recordings.pod_history import PodHistory
from sim.objects.values.duration import HOUR, NEVER, SECOND
from sim.objects.values.quantity import scale, unit_size


def observe(recording: Recording, changes: list[Change], pods: list[PodHistory]) -> Observed:
    """`changes` are those to objects other than pods."""
    nodes, present = Counter[int](), set[str]()
    for change in (each for each in changes if is_core(each.document, "Node")):
        before = len(present)
        (present.discard if change.type == DELETED else present.add)(name_of(change.document))
        nodes[change.time] += len(present) - before
    pending = Counter(pod.arrival for pod in pods)
    pending.subtract(min(pod.bound, pod.end) for pod in pods)
    used, workloads, hours = {}, [], max(recording.length, 1) / HOUR
    for title, usage in recording.usage.items():
        for resource, total in usage.hours.items():
            means = (each / hours / _unit(resource) for each in (total.used, total.requested))
            workloads.append(WorkloadUse(title, resource, *means))
        for resource in () if usage.containers else usage.curves:
            seconds, amounts = usage.curve(resource)
            if amounts:
                times = [0, *(round(each * SECOND) for each in seconds[1:])]
                used[resource] = Level(times, [each / _unit(resource) for each in amounts])
    return Observed(recording.length, _level(nodes), _level(pending), used, workloads)


def _level(changes: Counter[int]) -> Level:
    times = sorted({0, *(time for time, by in changes.items() if by and time != NEVER)})
    return Level(times, list(accumulate(changes[time] for time in times)))


def _unit(resource: str) -> float:
    """Return how many cores or bytes make the unit that results show."""
    return unit_size(resource) / scale(resource)
