"""What a pod requests, from its containers, sidecars, pod-level resources and overhead."""

from __future__ import annotations

from collections.abc import Mapping

from sim.objects.pods.podspec import Container, PodSpec
from sim.objects.values.quantity import CPU, MEMORY, counted

# Scoring counts these for a container that asks for none, in thousandths.
SCORING_DEFAULTS = {CPU: 100, MEMORY: 200 * 2**20 * 1000}


def container_requests(spec: PodSpec, defaults: Mapping[str, int]) -> dict[str, int]:
    """Return the most that the pod's containers request at any one time, in thousandths.

    A container that does not name a resource is taken to request the amount in `defaults`.
    """
    total: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            _add(total, _requests_of(container, defaults))
        else:
            # So far `total` holds just the sidecars that start before this one.
            for name, amount in _requests_of(container, defaults).items():
                peak[name] = max(peak.get(name, 0), amount + total.get(name, 0))
    for container in spec.containers:
        _add(total, _requests_of(container, defaults))
    for name, amount in peak.items():
        total[name] = max(total.get(name, 0), amount)
    return total


def pod_requests(spec: PodSpec, defaults: Mapping[str, int], pod_level: bool) -> dict[str, int]:
    """Return the pod's total in counted units, with its overhead.

    With `pod_level`, a request of the pod as a whole replaces its containers' total.
    """
    total = container_requests(spec, defaults)
    if pod_level:
        total.update(spec.resources.requests)
    _add(total, spec.overhead)
    return {name: counted(name, amount) for name, amount in total.items()}


def _requests_of(container: Container, defaults: Mapping[str, int]) -> dict[str, int]:
    return {**defaults, **container.resources.limits, **container.resources.requests}


def _add(total: dict[str, int], more: Mapping[str, int]) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
