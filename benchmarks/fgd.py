"""Run the experiment of "Beware of Fragmentation" (USENIX ATC 2023), and print CSV.

python benchmarks/fgd.py NODES.csv PODS.csv --seeds 10
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from fgd_policies import FGD, GPU, Ask, BestFit, DotProd, GpuClustering, GpuPacking, Random
from numpy.typing import NDArray

import sim

POLICIES = {each.name: each for each in (Random, DotProd, GpuClustering, GpuPacking, BestFit, FGD)}
# A point is the GPU demand that has arrived so far, in percent of the cluster's GPUs.
POINTS = (50, 80, 90, 100, 110, 130)
FIRST_SEED = 42  # This is the paper's first seed, though our draws differ from its own.


def workload(pods: Path) -> list[Ask]:
    """Read the rows of an openb pod list. `Trace.to_frame` would leave out `gpu_spec`."""
    rows = pd.read_csv(pods, keep_default_na=False)
    if missing := [name for name in Ask._fields[1:3] if name not in rows]:
        raise sim.InputError(f"{pods}: not an openb pod list: there is no column {missing[0]}")
    specs = rows.get("gpu_spec", [""] * len(rows))
    return list(map(Ask, rows["cpu_milli"], rows["gpu_milli"], rows["num_gpu"], specs))


def simulate(nodes: Path, pods: Path, policy: str, seed: int, ties: str = "fixed") -> sim.Result:
    trace = sim.read(pods).fill(max(POINTS) / 100, of=GPU)
    profile = sim.Profile(
        add=[FGD(workload(pods)) if policy == FGD.name else POLICIES[policy]],
        remove="DefaultPreemption",
        remove_scores="*",
        percentage_of_nodes_to_score=100,
    )
    settings = {"tieBreak": ties, "unschedulable": "drop"}
    return sim.run(nodes, trace, profile, seed=seed, settings=settings)


def allocated_at(point: int, arrived: NDArray[np.float64], allocated: NDArray[np.float64]) -> float:
    """Average `allocated` over the pods at which `arrived` rounds to the point, or next to it."""
    distance = np.abs(np.rint(arrived) - point)
    chosen = distance == 0 if (distance == 0).any() else distance <= 1
    return float(allocated[chosen].mean()) if chosen.any() else np.nan


def curve(result: sim.Result) -> dict[int, float]:
    """Return the percentage of the GPUs that is allocated at each point."""
    asked = 100 * result.pods[f"{GPU}.requested"] / result.nodes[f"{GPU}.allocatable"].sum()
    arrived = asked.cumsum().to_numpy()
    allocated = asked.where(result.pods["node"].notna(), 0).cumsum().to_numpy()
    return {point: allocated_at(point, arrived, allocated) for point in POINTS}


def measure(nodes: Path, pods: Path, ties: str, run: tuple[str, int]) -> dict[int, float]:
    began = time.process_time()
    policy, seed = run
    values = curve(simulate(nodes, pods, policy, seed, ties))
    print(f"{policy}, seed {seed}: {time.process_time() - began:.1f} s of CPU", file=sys.stderr)
    return values


def experiment(
    nodes: Path, pods: Path, policies: list[str], seeds: int, ties: str, jobs: int
) -> pd.DataFrame:
    runs = list(product(dict.fromkeys(policies), range(FIRST_SEED, FIRST_SEED + seeds)))
    one = partial(measure, nodes, pods, ties)
    if jobs == 1:
        curves = list(map(one, runs))
    else:
        with ProcessPoolExecutor(min(jobs, len(runs))) as pool:
            curves = list(pool.map(one, runs))
    trace = pods.stem.removeprefix("openb_pod_list_")
    rows = [
        (trace, policy, point, value)
        for (policy, _), values in zip(runs, curves, strict=True)
        for point, value in values.items()
    ]
    keys = ["trace", "policy", "arrived_pct"]
    groups = pd.DataFrame(rows, columns=[*keys, "value"]).groupby(keys, sort=False)["value"]
    table = groups.agg(allocated_pct_mean="mean", allocated_pct_std="std", seeds="count")
    return table.reset_index()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=Path, help="an openb node list")
    parser.add_argument("pods", type=Path, help="an openb pod list")
    parser.add_argument("--seeds", type=positive, default=10, help="runs of each policy (10)")
    parser.add_argument(
        "--policy", action="append", choices=POLICIES, help="may be repeated (default: all)"
    )
    parser.add_argument(
        "--ties",
        choices=("fixed", "random"),
        default="fixed",
        help="one order of the nodes for a run, as in the paper, or a draw for each pod",
    )
    parser.add_argument("--jobs", type=positive, default=cores or 1, help="processes (one a core)")
    args = parser.parse_args()
    policies = args.policy or list(POLICIES)
    try:
        table = experiment(args.nodes, args.pods, policies, args.seeds, args.ties, args.jobs)
    except (sim.InputError, sim.PluginError) as error:
        parser.exit(2, f"{error}\n")
    table.to_csv(sys.stdout, index=False, float_format="%.2f")


if __name__ == "__main__":
    main()
