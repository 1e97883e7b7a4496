"""Time whole `schedsim run` processes that place on a fleet, and print a table.

python benchmarks/fleet.py [PLACEMENTS...] [--members 1000] [--pick 50]
"""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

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


def placement(number: int, pick: int, draw: random.Random) -> dict[str, Any]:
    """A spread over regions, with a bound on a property, VM capacity and a sorter. None alike."""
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
                "numberOfClusters": pick,
                "affinity": {"clusterAffinity": affinity},
                "topologySpreadConstraints": [{"topologyKey": LOCATION}],
            },
        },
    }


def measure(folder: Path, members: int, placements: int, pick: int) -> tuple[float, float, float]:
    """Return the seconds, the CPU seconds and the megabytes of one process."""
    draw = random.Random(0)
    capacity = {
        "apiVersion": "schedsim.io/v1",
        "kind": "SkuCapacity",
        "metadata": {"name": "capacity"},
        "spec": {"regions": {region: {"D4": 100} for region in REGIONS}},
    }
    items = [capacity, *(member(number, draw) for number in range(members))]
    items += [placement(number, pick, draw) for number in range(placements)]
    path = folder / "fleet.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    command = [Path(sys.executable).with_name("schedsim"), "run", path]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the run failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("placements", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--members", type=int, default=1000)
    parser.add_argument("--pick", type=int, default=50, help="clusters for each placement")
    args = parser.parse_args()
    print("| members | placements | seconds | CPU seconds | MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for count in args.placements:
            seconds, cpu, megabytes = measure(Path(folder), args.members, count, args.pick)
            cells = f"{args.members:,} | {count:,} | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f}"
            print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
