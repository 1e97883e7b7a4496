"""Time whole studies through the Python interface, and how the cost of some cases grows.

Run it as `python -m benchmarks.studies`. Times are CPU seconds of this one process.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import sim

SCENARIOS = Path(__file__).parents[1] / "scenarios"
CLOUD, GPU = SCENARIOS / "cloud-cluster.yaml", SCENARIOS / "gpu-cluster.yaml"
ZONES, HOST = ["a", "b", "c"], "kubernetes.io/hostname"
Manifest = dict[str, Any]


def run(*inputs: Any, **options: Any) -> None:
    sim.run(*inputs, **options).summary()


def plan(**options: Any) -> None:
    sim.plan(CLOUD, pool="general", workers=1, cache=False, **options)


def gpu_month(sharing: Manifest) -> None:
    run(GPU, {"until": "30d"} | sharing)


@sim.scorer
def all_nodes(pod: Any, nodes: Any) -> Any:
    return -nodes.free["cpu"]


@sim.scorer(reads=sim.Reads.NODE_PODS)
def one_node(pod: Any, node: Any) -> Any:
    return -node.free["cpu"]


def scored(*profile: sim.Profile) -> None:
    arrivals = {"rate": "50000/h", "count": 9000}
    work = {"arrivals": arrivals, "runTime": {"mean": "20m"}, "requests": {"cpu": [1, 2, 4]}}
    pool = {"nodes": 5000, "allocatable": {"cpu": 32}}
    run({"pools": {"all": pool}, "workloads": {"work": work}}, *profile)


STUDIES: dict[str, tuple[str, Callable[[], object]]] = {
    "plan": (
        "the shop at 1.4 times the load, without a zone",
        partial(plan, load=1.4, lose_zone=True),
    ),
    "upgrade": (
        "its 45 nodes, three at a time",
        lambda: sim.upgrade(CLOUD, pool="general", surge=3),
    ),
    "kueue-apart": ("a month of six teams on 1,024 GPUs", partial(gpu_month, {})),
    "kueue-reclaim": (
        "the same with borrowing and reclaim",
        partial(gpu_month, {"sharing": "reclaim"}),
    ),
    "kueue-fair": ("the same with fair sharing", partial(gpu_month, {"sharing": "fair"})),
    "plugin-none": ("9,000 pods on 5,000 nodes", scored),
    "plugin-arrays": (
        "the same with a scorer of arrays",
        partial(scored, sim.Profile(add=all_nodes)),
    ),
    "plugin-one-node": (
        "the same with one of single nodes",
        partial(scored, sim.Profile(add=one_node)),
    ),
}


def _object(version: str, kind: str, name: str, **fields: Any) -> Manifest:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}} | fields


def _pool(nodes: int) -> Manifest:
    return {"all": {"nodes": nodes, "zones": ZONES, "allocatable": {"cpu": 32}}}


def _storage_class(provisioner: str) -> Manifest:
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return _object("storage.k8s.io/v1", "StorageClass", "disks", **fields)


def _stateful_set(name: str) -> Manifest:
    labels, requests = {"app": name}, {"requests": {"storage": "1Gi"}}
    claim = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "resources": requests}
    containers = [{"name": "main", "image": "app", "resources": {"requests": {"cpu": 1}}}]
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return _object("apps/v1", "StatefulSet", name, spec=spec)


def attached_volumes(nodes: int) -> None:
    drivers = {"drivers": [{"name": "disks", "topologyKeys": [], "allocatable": {"count": 25}}]}
    limits = [
        _object("storage.k8s.io/v1", "CSINode", f"all-{i}", spec=drivers) for i in range(nodes)
    ]
    sets = [_stateful_set(f"db-{i}") for i in range(10 * nodes)]
    run({"pools": _pool(nodes)}, [_storage_class("disks"), *limits, *sets])


def local_volumes(nodes: int) -> None:
    def volume(number: int) -> Manifest:
        on_node = {"key": HOST, "operator": "In", "values": [f"all-{number % nodes}"]}
        spec = {
            "storageClassName": "disks",
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "10Gi"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }
        return _object("v1", "PersistentVolume", f"disk-{number}", spec=spec)

    objects = [
        *map(volume, range(4 * nodes)),
        *(_stateful_set(f"db-{i}") for i in range(2 * nodes)),
    ]
    run({"pools": _pool(nodes)}, [_storage_class("kubernetes.io/no-provisioner"), *objects])


def services(nodes: int, events: list[Manifest], **more: Any) -> None:
    service = {"replicas": 9, "requests": {"cpu": 1}} | more
    workloads = {f"app-{i}": service for i in range(nodes)}
    run({"pools": _pool(nodes), "workloads": workloads, "events": events})


def restarts(nodes: int) -> None:
    services(nodes, [{"at": 60 + i, "restart": f"deployment/app-{i}"} for i in range(nodes)])


def drains(nodes: int) -> None:
    events = [{"at": 60 * (i + 1), "drain": f"all-{i}", "for": 50} for i in range(nodes)]
    services(nodes, events, spread={"by": "zone", "hard": False})


def outage(nodes: int) -> None:
    services(nodes, [{"at": "1h", "fail": {"zone": "a"}, "for": "2h"}], spread="zone")


def overload(count: int, **more: Any) -> None:
    work = {"arrivals": {"rate": "240/h", "count": count}, "runTime": {"mean": "20m"}}
    work |= {"requests": {"cpu": {"min": 4, "max": 12}}} | more
    run({"pools": _pool(10), "workloads": {"work": work}})


def overload_in_racks(count: int) -> None:
    gpu, requests = "nvidia.com/gpu", {"cpu": {"min": 1, "max": 36}}
    pool = {"nodes": 16, "allocatable": {gpu: 8, "cpu": 64}, "topology": {"block": 8, "rack": 2}}
    work = {"arrivals": {"rate": "120/h", "count": count}, "runTime": {"mean": "30m"}, "queue": "a"}
    work |= {"pods": [1, 2, 3], "allAtOnce": True, "within": {"rack": 2, "block": 4}}
    work |= {"requests": {gpu: [1, 2, 4]} | requests}
    run({"pools": {"all": pool}, "workloads": {"work": work}, "queues": {"a": {gpu: 128}}})


GROWTH: dict[str, tuple[str, int, Callable[[int], None]]] = {
    "attached-volumes": ("nodes, each with 20 new volumes", 20, attached_volumes),
    "local-volumes": ("nodes, each with 4 local volumes", 100, local_volumes),
    "restarts": ("nodes and Deployments, each restarted", 100, restarts),
    "drains": ("nodes, each drained in turn", 100, drains),
    "outage": ("nodes and hard-spread Deployments, less a zone", 100, outage),
    "overload-spread": ("spread jobs, twice what fits", 200, partial(overload, spread="zone")),
    "overload-gangs": (
        "gangs of four, far more than fit",
        100,
        partial(overload, gang=True, pods=4),
    ),
    "overload-racks": ("unlike jobs that Kueue places in racks", 300, overload_in_racks),
}


def cpu_seconds(work: Callable[[], object], tries: int) -> float:
    """Return the time of the last try, by which the kernels have been compiled."""
    for _ in range(tries):
        began = time.process_time()
        work()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join([*STUDIES, *GROWTH])}")
    names = parser.parse_args().names or [*STUDIES, *GROWTH]
    if unknown := {*names} - {*STUDIES, *GROWTH}:
        parser.error(f"there is no benchmark {min(unknown)}")
    for name in names:
        if name in STUDIES:
            title, work = STUDIES[name]
            print(f"| {name} | {title} | {cpu_seconds(work, 2):.1f} |", flush=True)
        else:
            title, size, case = GROWTH[name]
            small = cpu_seconds(partial(case, size), 2)
            large = cpu_seconds(partial(case, 10 * size), 1)
            cells = f"{size} {title} | {small:.2f} | {large:.1f} | {large / small:.0f}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
