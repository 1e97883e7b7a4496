"""Benchmarks of a week of traffic and builds, in which a node autoscaler follows the demand."""

from __future__ import annotations

import random
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from case import Case, write_objects, write_scenario

SCENARIOS = Path(__file__).parents[1] / "scenarios"


def hpa(name: str, replicas: int) -> dict[str, Any]:
    target = {"type": "Utilization", "averageUtilization": 60}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "maxReplicas": 3 * replicas,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        },
    }


def builds_pool() -> dict[str, Any]:
    """Make a NodePool that only builds may use, and that never evicts one."""
    on_demand = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
    nodes = {"taints": [{"key": "builds", "effect": "NoSchedule"}], "requirements": [on_demand]}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "builds"},
        "spec": {
            "template": {"spec": nodes},
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"},
        },
    }


def write_week(karpenter: bool, folder: Path, nodes: int) -> None:
    """Write two services for each node, of which every other has an HPA."""
    draw = random.Random(0)
    workloads: dict[str, dict[str, Any]] = {
        f"app-{number}": {
            "replicas": draw.choice([2, 3, 6, 12]),
            "requests": {"cpu": draw.choice(["250m", "500m", "750m"]), "memory": "1Gi"},
            "spread": {"by": "zone", "hard": False},
        }
        for number in range(2 * nodes)
    }
    objects = [hpa(name, each["replicas"]) for name, each in [*workloads.items()][::2]]
    workloads["build"] = {
        "arrivals": {"rate": f"{nodes / 2}/h", "daily": {"peak": "14h", "amplitude": 0.9}},
        "runTime": {"median": "8m", "p99": "1h"},
        "requests": {"cpu": [2, 4], "memory": "6Gi"},
    }
    pool = {"nodes": nodes, "zones": ["a", "b", "c"], "allocatable": {"cpu": 8, "memory": "30Gi"}}
    if karpenter:
        pool["nodes"] = nodes // 2
        selector = {"karpenter.sh/nodepool": "builds"}
        workloads["build"] |= {"nodeSelector": selector, "tolerations": ["builds"]}
        objects.append(builds_pool())
        for name in ("node-pool.yaml", "instance-types.csv"):
            shutil.copy(SCENARIOS / name, folder)
    else:
        pool["autoscale"] = {"min": 0, "max": 3 * nodes}
    write_objects(folder, objects)
    write_scenario(folder, pools={"all": pool}, workloads=workloads, traffic="daily", until="7d")


CASES = {
    "autoscaler": Case(
        "nodes through a week, with Cluster Autoscaler", 90, partial(write_week, False)
    ),
    "karpenter": Case("the same with Karpenter", 90, partial(write_week, True)),
}
