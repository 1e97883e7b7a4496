"""Time whole `schedsim run` processes in which Karmada places Deployments, and print a table.

python benchmarks/karmada.py [BINDINGS...] [--members 1000] [--only NAME]
"""

from __future__ import annotations

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from scale import time_run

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
    """A Deployment of 1 to 100 replicas, with its own requests and its own policy."""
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


def write(path: Path, members: int, bindings: int, placement: dict[str, Any]) -> None:
    draw = random.Random(0)
    items = [member(number, draw) for number in range(members)]
    items += [each for number in range(bindings) for each in workload(number, placement, draw)]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bindings", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--members", type=int, default=1000)
    parser.add_argument("--only", choices=PLACEMENTS)
    args = parser.parse_args()
    print("| placement | members | bindings | seconds | CPU seconds | MB |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in [args.only] if args.only else PLACEMENTS:
            for count in args.bindings:
                write(Path(folder, "karmada.json"), args.members, count, PLACEMENTS[name])
                seconds, cpu, megabytes = time_run(Path(folder), "karmada.json")
                cells = f"{args.members:,} | {count:,} | {seconds:.1f} | {cpu:.1f}"
                print(f"| {name} | {cells} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
