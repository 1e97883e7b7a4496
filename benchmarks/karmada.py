"""Deployments that Karmada places over 1,000 members, and jobs that it sends to nodes."""

from __future__ import annotations

import random
from functools import partial
from pathlib import Path
from typing import Any

from case import Case, write_objects, write_scenario

MEMBERS = 1000
DYNAMIC = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
AGGREGATED = {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}
CLUSTERS = {"spreadByField": "cluster", "minGroups": 3, "maxGroups": 5}
REGIONS = {"spreadByField": "region", "minGroups": 3, "maxGroups": 3}
PLACEMENTS: dict[str, dict[str, Any]] = {
    "dynamic": DYNAMIC,
    "aggregated": AGGREGATED,
    "regions": DYNAMIC | {"spreadConstraints": [REGIONS, CLUSTERS]},
    "duplicated": {"spreadConstraints": [CLUSTERS]},
}


def member(number: int, draw: random.Random) -> dict[str, Any]:
    cores = draw.randrange(2000, 4000)
    allocatable = {"cpu": cores, "memory": f"{4 * cores}Gi", "pods": 4 * cores}
    return {
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": f"member-{number}", "labels": {"env": "prod"}},
        "spec": {"region": f"region-{draw.randrange(10)}"},
        "status": {"resourceSummary": {"allocatable": allocatable}},
    }


def workload(number: int, placement: dict[str, Any], draw: random.Random) -> list[dict[str, Any]]:
    """Make a Deployment of 1 to 100 replicas, with its own requests and its own policy."""
    meta = {"name": f"app-{number}"}
    requests = {"cpu": f"{draw.randrange(100, 2000)}m", "memory": f"{draw.randrange(100, 4000)}Mi"}
    template = {"spec": {"containers": [{"resources": {"requests": requests}}]}}
    affinity = {"clusterAffinity": {"labelSelector": {"matchLabels": {"env": "prod"}}}}
    kind = {"apiVersion": "apps/v1", "kind": "Deployment"}
    return [
        kind | {"metadata": meta, "spec": {"replicas": draw.randint(1, 100), "template": template}},
        {
            "apiVersion": "policy.karmada.io/v1alpha1",
            "kind": "PropagationPolicy",
            "metadata": meta,
            "spec": {"resourceSelectors": [kind | meta], "placement": placement | affinity},
        },
    ]


def write(folder: Path, count: int, placement: dict[str, Any]) -> None:
    draw = random.Random(0)
    items = [member(number, draw) for number in range(MEMBERS)]
    items += [each for number in range(count) for each in workload(number, placement, draw)]
    write_objects(folder, items)


def write_jobs(folder: Path, count: int, hub: bool) -> None:
    """Write jobs for five pools, each of which is a member if there is a hub."""
    names = [f"member-{number}" for number in range(5)]
    pool = {"nodes": 40, "allocatable": {"cpu": 32, "memory": "128Gi"}}
    jobs = {
        "arrivals": {"rate": "2000/h", "count": count},
        "runTime": {"mean": "30m"},
        "requests": {"cpu": [1, 2, 4, 8], "memory": "4Gi"},
    }
    pools = {name: pool | {"cluster": name} if hub else pool for name in names}
    write_scenario(folder, pools=pools, workloads={"jobs": jobs})
    if hub:
        cluster = {"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster"}
        selectors = [{"apiVersion": "batch/v1", "kind": "Job"}]
        policy = {
            "apiVersion": "policy.karmada.io/v1alpha1",
            "kind": "PropagationPolicy",
            "metadata": {"name": "jobs"},
            "spec": {"resourceSelectors": selectors, "placement": AGGREGATED},
        }
        write_objects(folder, [policy, *(cluster | {"metadata": {"name": n}} for n in names)])


CASES = {
    f"karmada-{name}": Case("bindings over 1,000 members", 10_000, partial(write, placement=each))
    for name, each in PLACEMENTS.items()
} | {
    "karmada-jobs": Case(
        "jobs through Karmada into 5 members of 40 nodes", 20_000, partial(write_jobs, hub=True)
    ),
    "karmada-no-hub": Case("the same jobs on one cluster", 20_000, partial(write_jobs, hub=False)),
}
