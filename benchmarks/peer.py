"""Give the same manifests to the real kube-scheduler and to schedsim, and print their speeds.

Run it as `python -m benchmarks.peer`, with etcd, kube-apiserver, kube-scheduler,
kube-controller-manager and openssl on PATH. They listen on loopback only.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import sim
from benchmarks.peer_workloads import DRA, WORKLOADS, Workload
from tests.live.control_plane import MISSING, ControlPlane

_BOUND, _REFUSED = "Successfully bound pod", "Unable to schedule pod"
_PATIENCE_SECONDS = 1800


def simulated_seconds(workload: Workload) -> float:
    """Time schedsim from `apply` until every pod has a node."""
    simulation = sim.Simulation()
    simulation.apply(workload.cluster)
    simulation.advance(1)
    began = time.perf_counter()
    simulation.apply(workload.pods)
    simulation.advance("1h")
    seconds = time.perf_counter() - began
    if not all(pod["node"] for pod in simulation.state()["pods"].values()):
        raise SystemExit(f"{workload.title}: schedsim left a pod without a node")
    return seconds


def real_seconds(workload: Workload) -> float:
    """Time kube-scheduler from its first decision to its last binding, by its own log."""
    pods = workload.pods
    with tempfile.TemporaryDirectory() as folder, closing(ControlPlane(Path(folder))) as plane:
        plane.start(scheduling=False)
        for manifest in (*workload.cluster, *pods):
            plane.create(manifest)
        if "resourceClaims" in pods[0]["spec"]:
            plane.start_controllers("resourceclaim")
            claim = {"apiVersion": DRA, "kind": "ResourceClaim"}
            plane.until(lambda: len(plane.all_like(claim)) == len(pods), "the claims")
        log = plane.start_scheduler(v=2, logging_format="json")
        # Reading the log seldom leaves the cores to the programs that are timed.
        for _ in range(_PATIENCE_SECONDS):
            time.sleep(1)
            if log.read_text().count(_BOUND) >= len(pods):
                break
        else:
            raise SystemExit(f"{workload.title}: kube-scheduler left a pod without a node")
        decisions = [x for x in log.read_text().splitlines() if _BOUND in x or _REFUSED in x]
    milliseconds = [float(json.loads(line)["ts"]) for line in decisions]
    return (max(milliseconds) - min(milliseconds)) / 1000


def row(workload: Workload, rounds: int) -> list[str]:
    """Measure both in turn. The best of three tries leaves out schedsim's compiling."""
    count = len(workload.pods)
    pairs = [
        (min(simulated_seconds(workload) for _ in range(3)), real_seconds(workload))
        for _ in range(rounds)
    ]
    ours, real = (median(count / seconds for seconds in each) for each in zip(*pairs, strict=True))
    ratios = [theirs / own for own, theirs in pairs]
    nodes = sum(each["kind"] == "Node" for each in workload.cluster)
    lead = f"{median(ratios):.0f} ({min(ratios):.0f} to {max(ratios):.0f})"
    return [workload.title, f"{nodes:,}", f"{count:,}", f"{real:,.0f}", f"{ours:,.0f}", lead]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--size", type=int, default=5000, help="the nodes of the largest workloads")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if unknown := {*args.names} - WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)}")
    if MISSING:
        parser.error(f"{', '.join(MISSING)} must be on PATH")
    print("| workload | nodes | pods | kube-scheduler, pods/s | schedsim, pods/s | times as fast |")
    print("| --- " * 6 + "|")
    for name in args.names or WORKLOADS:
        print("|", " | ".join(row(WORKLOADS[name](args.size), args.rounds)), "|", flush=True)


if __name__ == "__main__":
    main()
