"""The manifests that `peer` gives to both schedulers: a cluster, and then the pods to time."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any, NamedTuple

Manifest = dict[str, Any]

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
DRA, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
_APPS = 100


class Workload(NamedTuple):
    title: str
    cluster: list[Manifest]
    pods: list[Manifest]


def _object(version: str, kind: str, name: str, labels: Any = None, **fields: Any) -> Manifest:
    metadata = {"name": name} | ({"labels": labels} if labels else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata} | fields


def _node(number: int, cores: int) -> Manifest:
    name, room = f"node-{number}", {"cpu": str(cores), "memory": f"{cores * 4}Gi", "pods": "110"}
    labels = {HOST: name, ZONE: f"zone-{number % 3}"}
    return _object("v1", "Node", name, labels, status={"capacity": room, "allocatable": room})


def _mixed_nodes(count: int) -> list[Manifest]:
    return [_node(number, 16 << number // 3 % 3) for number in range(count)]


def _pod(name: str, app: str, cpu: str, memory: str, **spec: Any) -> Manifest:
    resources = {"requests": {"cpu": cpu, "memory": memory}}
    containers = [{"name": "main", "image": "app:1", "resources": resources}]
    return _object("v1", "Pod", name, {"app": app}, spec={"containers": containers} | spec)


def _mixed_pods(count: int, rules: Callable[[Manifest], Manifest]) -> list[Manifest]:
    """Make pods of many apps in random order. `rules` is given the selector of a pod's app."""
    draw = random.Random(0)
    sizes = {
        f"app-{number}": (f"{draw.randint(1, 40) * 100}m", f"{draw.randint(1, 32) * 256}Mi")
        for number in range(_APPS)
    }
    return [
        _pod(f"pod-{number}", app, *sizes[app], **rules({"matchLabels": {"app": app}}))
        for number, app in enumerate(draw.choices(list(sizes), k=count))
    ]


def basic(size: int) -> Workload:
    pods = _mixed_pods(2 * size, lambda _: {})
    return Workload("Requests alone, 100 shapes", _mixed_nodes(size), pods)


def spread(size: int) -> Workload:
    def rules(app: Manifest) -> Manifest:
        common = {"maxSkew": 1, "labelSelector": app}
        by_zone = common | {"topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        by_host = common | {"topologyKey": HOST, "whenUnsatisfiable": "ScheduleAnyway"}
        return {"topologySpreadConstraints": [by_zone, by_host]}

    return Workload("Spread by zone and host", _mixed_nodes(size), _mixed_pods(size, rules))


def affinity(size: int) -> Workload:
    def rules(app: Manifest) -> Manifest:
        apart = {"topologyKey": HOST, "labelSelector": app}
        near = {"weight": 50, "podAffinityTerm": apart | {"topologyKey": ZONE}}
        return {
            "affinity": {
                "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]},
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
            }
        }

    return Workload("Pod affinity and anti-affinity", _mixed_nodes(size), _mixed_pods(size, rules))


def preemption(size: int) -> Workload:
    numbers = range(size // 5)
    cluster = [_object("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)]
    cluster += [_node(number, 16) for number in numbers]
    for number in numbers:
        placed = {"nodeName": f"node-{number}", "terminationGracePeriodSeconds": 0}
        cluster += [_pod(f"low-{number}-{i}", "low", "4", "1Gi", **placed) for i in range(4)]
    pods = [_pod(f"pod-{n}", "high", "12", "1Gi", priorityClassName="urgent") for n in numbers]
    return Workload("Each pod preempts three", cluster, pods)


def dra(size: int) -> Workload:
    def selectors(expression: str) -> Manifest:
        return {"selectors": [{"cel": {"expression": expression}}]}

    nodes, memory = _mixed_nodes(size // 10), {"memory": {"value": "80Gi"}}
    gpus = [
        {"name": f"gpu-{i}", "capacity": memory, "attributes": {"numa": {"int": i // 4}}}
        for i in range(8)
    ]
    large = selectors(f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0')
    devices = {
        "requests": [{"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": 2} | large}],
        "constraints": [{"matchAttribute": f"{DRIVER}/numa"}],
    }
    cluster = [
        *nodes,
        _object(DRA, "DeviceClass", "gpu", spec=selectors(f'device.driver == "{DRIVER}"')),
        _object(DRA, "ResourceClaimTemplate", "pair", spec={"spec": {"devices": devices}}),
    ]
    for name in (node["metadata"]["name"] for node in nodes):
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": gpus}
        cluster.append(_object(DRA, "ResourceSlice", name, spec=spec))
    claims = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "pair"}]}
    pods = _mixed_pods(3 * len(nodes), lambda _: claims)
    return Workload("Claims for two matched devices", cluster, pods)


WORKLOADS = {make.__name__: make for make in (basic, spread, affinity, preemption, dra)}
