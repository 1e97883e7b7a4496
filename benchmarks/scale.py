"""Time whole `schedsim run` processes on generated workloads, and print a table.

python benchmarks/scale.py [NAME...] [--scale 0.1]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

CORES, MEAN_CORES, MEAN_SECONDS = 32, 4.1, 3600


def pods(count: int, nodes: int, load: float, shapes: int | None, levels: int = 1) -> pd.DataFrame:
    """Poisson arrivals that ask for `load` times the CPU there is; with no `shapes`, none alike."""
    draw = np.random.default_rng(0)
    kind = draw.integers(shapes, size=count) if shapes else np.arange(count)
    millicores = 100 * (1 + kind * 37 % 81)
    seconds = MEAN_SECONDS if count > 100 * nodes else MEAN_SECONDS * count // (100 * nodes)
    rate = load * nodes * CORES / MEAN_CORES / max(seconds, 600)
    return pd.DataFrame(
        {
            "name": np.char.add("pod-", np.arange(count).astype(str)),
            "arrival": draw.exponential(1 / rate, count).cumsum().round(3),
            "duration": draw.exponential(max(seconds, 600), count).round(3),
            "cpu": millicores / 1000,
            "memory": millicores * 3 * 2**20 + kind * 1024,
            "priority": kind % levels,
        }
    )


# Nodes, pods, load, shapes and priority levels.
WORKLOADS: dict[str, tuple[Any, ...]] = {
    "plain": (5000, 1_000_000, 0.7, 100),
    "wide": (50_000, 1_000_000, 0.1, 100),
    "unlike": (5000, 200_000, 0.7, None),
    "overload": (1000, 200_000, 2.0, 100),
    "preempting": (1000, 100_000, 1.3, 100, 3),
}


def measure(folder: Path, nodes: int, table: pd.DataFrame) -> tuple[float, float, float]:
    allocatable = {"cpu": CORES, "memory": f"{4 * CORES}Gi"}
    pool = {"nodes": nodes, "zones": ["a", "b", "c"], "allocatable": allocatable}
    scenario = {"apiVersion": "schedsim.io/v1", "kind": "Scenario", "pools": {"all": pool}}
    (folder / "nodes.json").write_text(json.dumps(scenario))
    table.to_csv(folder / "pods.csv", index=False)
    return time_run(folder, "nodes.json", "pods.csv")


def time_run(folder: Path, *inputs: str) -> tuple[float, float, float]:
    """Return the seconds, the CPU seconds and the megabytes of one process."""
    command = [Path(sys.executable).with_name("schedsim"), "run", *inputs]
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the run failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="times the usual number of pods")
    args = parser.parse_args()
    print("| workload | nodes | pods | seconds | CPU µs a pod | MB |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), 10, pods(2000, 10, 2.0, 100, 3))  # compiles the kernels
        for name in args.names or WORKLOADS:
            nodes, count, *rest = WORKLOADS[name]
            count = int(count * args.scale)
            seconds, cpu, megabytes = measure(Path(folder), nodes, pods(count, nodes, *rest))
            cells = f"{nodes:,} | {count:,} | {seconds:.1f} | {cpu / count * 1e6:.0f}"
            print(f"| {name} | {cells} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
