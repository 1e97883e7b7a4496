"""Fleet's placements, of which each picks 50 of 1,000 members."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

from case import Case, write_objects

MEMBERS, PICKED = 1000, 50
REGIONS = [f"region-{number}" for number in range(10)]
LOCATION, FREE_CPU = "fleet.azure.com/location", "resources.kubernetes-fleet.io/available-cpu"


def member(number: int, draw: random.Random) -> dict[str, Any]:
    labels = {LOCATION: draw.choice(REGIONS), "fleet.azure.com/subscription-id": "one"}
    usage = {"allocatable": {"cpu": 1000}, "available": {"cpu": f"{draw.randrange(10**6)}m"}}
    return {
        "apiVersion": "cluster.kubernetes-fleet.io/v1",
        "kind": "MemberCluster",
        "metadata": {"name": f"member-{number}", "labels": labels},
        "status": {"resourceUsage": usage},
    }


def placement(number: int, draw: random.Random) -> dict[str, Any]:
    """Make a placement unlike any other, with a spread, a property bound, VMs and a sorter."""
    expressions = [
        {"name": FREE_CPU, "operator": "Ge", "values": [f"{draw.randrange(500_000)}m"]},
        {"name": "kubernetes.azure.com/vm-sizes/D4/capacity", "operator": "Ge", "values": ["10"]},
    ]
    sorter = {"name": FREE_CPU, "sortOrder": draw.choice(["Ascending", "Descending"])}
    affinity = {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "clusterSelectorTerms": [{"propertySelector": {"matchExpressions": expressions}}]
        },
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": draw.randint(1, 100), "preference": {"propertySorter": sorter}}
        ],
    }
    name = f"app-{number}"
    return {
        "apiVersion": "placement.kubernetes-fleet.io/v1",
        "kind": "ClusterResourcePlacement",
        "metadata": {"name": name},
        "spec": {
            "resourceSelectors": [
                {"group": "", "version": "v1", "kind": "Namespace", "name": name}
            ],
            "policy": {
                "placementType": "PickN",
                "numberOfClusters": PICKED,
                "affinity": {"clusterAffinity": affinity},
                "topologySpreadConstraints": [{"topologyKey": LOCATION}],
            },
        },
    }


def write(folder: Path, count: int) -> None:
    draw = random.Random(0)
    capacity = {
        "apiVersion": "schedsim.io/v1",
        "kind": "SkuCapacity",
        "metadata": {"name": "capacity"},
        "spec": {"regions": {region: {"D4": 100} for region in REGIONS}},
    }
    items = [capacity, *(member(number, draw) for number in range(MEMBERS))]
    write_objects(folder, items + [placement(number, draw) for number in range(count)])


CASES = {"fleet": Case("placements on 50 of 1,000 members, with a spread", 10_000, write)}
