"""Benchmarks of whole clusters: a dump, a zone outage, and many member clusters with nodes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from case import Case, write_objects, write_scenario

ROOM = {"cpu": "32", "memory": "128Gi", "pods": "110"}


def dumped_pod(number: int, nodes: int) -> dict[str, Any]:
    """Make a pod of about 4 kB, most of which scheduling does not read."""
    app = f"app-{number // 50}"
    container = {
        "name": "main",
        "image": f"{app}:1",
        "env": [{"name": f"SETTING_{i}", "value": f"value-{number}-{i}"} for i in range(30)],
        "resources": {"requests": {"cpu": f"{100 + number // 50 % 900}m", "memory": "1Gi"}},
    }
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": True}
    when = "2026-01-01T00:00:00Z"
    conditions = [
        {"type": f"C{i}", "status": "True", "lastTransitionTime": when} for i in range(25)
    ]
    meta = {"name": f"{app}-{number}", "uid": str(number), "creationTimestamp": when}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": meta | {"labels": {"app": app}, "ownerReferences": [owner]},
        "spec": {"nodeName": f"node-{number % nodes}", "containers": [container]},
        "status": {"phase": "Running", "startTime": when, "conditions": conditions},
    }


def write_dump(folder: Path, count: int) -> None:
    names = [f"node-{number}" for number in range(count // 20 + 1)]
    header = {"apiVersion": "v1", "kind": "Node", "status": {"allocatable": ROOM}}
    nodes = [header | {"metadata": {"name": name}} for name in names]
    write_objects(folder, nodes + [dumped_pod(number, len(names)) for number in range(count)])


def write_outage(folder: Path, count: int) -> None:
    service = {"replicas": 9, "requests": {"cpu": 1}, "spread": "zone"}
    write_scenario(
        folder,
        pools={"all": {"nodes": max(3, count // 9), "zones": ["a", "b", "c"], "allocatable": ROOM}},
        workloads={f"app-{number}": service for number in range(count // 9 + 1)},
        events=[{"at": "1h", "fail": {"zone": "a"}, "for": "2h"}],
    )


def write_members(folder: Path, count: int) -> None:
    names = [f"member-{number}" for number in range(100)]
    arrivals = {"every": "10s", "count": count // len(names) + 1}
    work = {"arrivals": arrivals, "runTime": "10m", "requests": {"cpu": 4}}
    write_scenario(
        folder,
        pools={name: {"nodes": 20, "allocatable": ROOM, "cluster": name} for name in names},
        workloads={name: work | {"cluster": name} for name in names},
    )


CASES = {
    "dump": Case("a JSON dump of pods on 5,000 nodes, 4 kB each", 100_000, write_dump),
    "outage": Case("replicas of 1,000 hard-spread Deployments lose a zone", 9000, write_outage),
    "members": Case("pods in 100 members of 20 nodes", 100_000, write_members),
}
