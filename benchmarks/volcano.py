"""Time Volcano on gangs of 8 with DRA claims on 1,000 nodes, as whole `schedsim run` processes."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from scale import time_run

GANGS = 2000
# The nodes hold 1,000 gangs, and each runs for an hour.
ARRIVALS = {"80% load": "800/h", "four times what fits": "4000/h"}


def measure(folder: Path, rate: str, gangs: int) -> tuple[float, float, float]:
    room = {"cpu": 64, "memory": "512Gi"}
    train = {
        "arrivals": {"rate": rate, "count": gangs},
        "pods": 8,
        "gang": True,
        "runTime": {"mean": "1h"},
        "requests": {"cpu": 4, "memory": "32Gi"},
        "devices": {"gpu.nvidia.com": 1},
    }
    pool = {"nodes": 1000, "allocatable": room, "devices": {"gpu.nvidia.com": 8}}
    scenario = {"pools": {"gpu": pool}, "workloads": {"train": train}}
    (folder / "gangs.json").write_text(json.dumps(scenario))
    return time_run(folder, "gangs.json")


def main() -> None:
    print("| Volcano | gangs | seconds | CPU seconds | MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), "800/h", 10)  # compiles the kernels
        for name, rate in ARRIVALS.items():
            seconds, cpu, megabytes = measure(Path(folder), rate, GANGS)
            print(f"| {name} | {GANGS:,} | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
