"""Time whole `schedsim run` processes on the load of Kueue's own performance test.

python benchmarks/kueue.py [--scale 1] [--keep FOLDER]

It has 15,000 jobs of three sizes, over 30 ClusterQueues in 5 cohorts.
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
from collections.abc import Iterator
from pathlib import Path
from typing import Any

COHORTS, QUEUES, NOMINAL, BORROWING = 5, 6, 20, 100
# For each queue: how many jobs, milliseconds between them and of run time, priority, and cores.
CLASSES = [(350, 100, 200, 50, 1), (100, 500, 500, 100, 5), (50, 1200, 1000, 200, 20)]
NAMES = [(f"cohort-{c}", f"queue-{c}-{q}") for c in range(COHORTS) for q in range(QUEUES)]


def kueue(kind: str, name: str, **spec: Any) -> dict[str, Any]:
    header = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind}
    return header | {"metadata": {"name": name}, "spec": spec}


def queues() -> Iterator[dict[str, Any]]:
    quota = {"name": "cpu", "nominalQuota": NOMINAL, "borrowingLimit": BORROWING}
    group = {"coveredResources": ["cpu"], "flavors": [{"name": "default", "resources": [quota]}]}
    yield kueue("ResourceFlavor", "default")
    for cohort, name in NAMES:
        yield kueue("LocalQueue", name, clusterQueue=name)
        yield kueue(
            "ClusterQueue",
            name,
            cohortName=cohort,
            namespaceSelector={},
            resourceGroups=[group],
            preemption={"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        )


def rows(scale: int, varied: bool) -> Iterator[str]:
    draw = random.Random(0)
    yield "name,arrival,duration,cpu,priority,queue"
    for _, queue in NAMES:
        for count, interval, run_time, priority, cores in CLASSES:
            for at in range(count * scale):
                millicores = round(cores * 1000 * (draw.uniform(0.5, 1) if varied else 1))
                times = f"{at * interval / 1000},{run_time / 1000}"
                yield f"{queue}-{cores}-{at},{times},{millicores}m,{priority},{queue}"


def scenario(folder: Path, scale: int = 1, varied: bool = False, nodes: int = 0) -> Path:
    """Write the inputs. Without nodes, quota alone decides."""
    (folder / "queues.json").write_text(json.dumps(list(queues())))
    (folder / "jobs.csv").write_text("\n".join(rows(scale, varied)))
    pools = {"all": {"nodes": nodes, "allocatable": {"cpu": 64, "memory": "256Gi"}}}
    fields = {"pools": pools} if nodes else {"nodes": "unlimited"}
    path = folder / "scenario.json"
    path.write_text(json.dumps({"files": ["queues.json"], "traces": ["jobs.csv"], **fields}))
    return path


def measure(title: str, path: Path) -> None:
    command = [Path(sys.executable).with_name("schedsim"), "run", path, "--json"]
    before, start = os.times(), time.perf_counter()
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["quota"]
    wall, after = time.perf_counter() - start, os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    counts = " | ".join(f"{found[key]:,}" for key in ("workloads", "finished", "evictions"))
    print(f"| {title} | {counts} | {cpu:.1f} | {wall:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="so many times the jobs")
    parser.add_argument("--keep", type=Path, help="a folder to leave the last inputs in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        print(
            "| case | jobs | finished | evictions | CPU seconds | seconds |", "\n|" + " --- |" * 6
        )
        measure("quota alone", scenario(folder, given.scale))
        measure("on 100 nodes", scenario(folder, given.scale, nodes=100))
        measure("quota alone, sizes varied", scenario(folder, given.scale, varied=True))


if __name__ == "__main__":
    main()
