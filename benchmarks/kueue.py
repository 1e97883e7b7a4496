"""The load of Kueue's own performance test: jobs of three sizes, over 30 queues in 5 cohorts."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from case import Case, write_objects, write_scenario

JOBS = 15_000
COHORTS, QUEUES, NOMINAL, BORROWING = 5, 6, 20, 100
# For each queue: how many jobs, milliseconds between them and of run time, priority, and cores.
CLASSES = [(350, 100, 200, 50, 1), (100, 500, 500, 100, 5), (50, 1200, 1000, 200, 20)]
NAMES = [(f"cohort-{c}", f"queue-{c}-{q}") for c in range(COHORTS) for q in range(QUEUES)]
FAIR_SHARING = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "fairSharing": {
        "preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    },
}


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


def rows(scale: float, varied: bool) -> Iterator[str]:
    draw = random.Random(0)
    yield "name,arrival,duration,cpu,priority,queue"
    for _, queue in NAMES:
        for count, interval, run_time, priority, cores in CLASSES:
            for at in range(round(count * scale)):
                millicores = round(cores * 1000 * (draw.uniform(0.5, 1) if varied else 1))
                times = f"{at * interval / 1000},{run_time / 1000}"
                yield f"{queue}-{cores}-{at},{times},{millicores}m,{priority},{queue}"


def write(
    folder: Path, count: int, varied: bool = False, nodes: int = 0, fair: bool = False
) -> None:
    (folder / "jobs.csv").write_text("\n".join(rows(count / JOBS, varied)))
    write_objects(folder, [*queues(), FAIR_SHARING] if fair else queues())
    pool = {"nodes": nodes, "allocatable": {"cpu": 64, "memory": "256Gi"}}
    room = {"pools": {"all": pool}} if nodes else {"nodes": "unlimited"}
    write_scenario(folder, files=["objects.json"], traces=["jobs.csv"], **room)


CASES = {
    "kueue": Case("jobs in 30 queues and 5 cohorts, quota alone", JOBS, write),
    "kueue-nodes": Case("the same on 100 nodes", JOBS, partial(write, nodes=100)),
    "kueue-unlike": Case("quota alone, with varied sizes", JOBS, partial(write, varied=True)),
    "kueue-fair": Case("the same with fair sharing", JOBS, partial(write, varied=True, fair=True)),
}
