"""Measures the import of a month of 100,000 pods: `python -m benchmarks.history FOLDER`.

The folder keeps Prometheus' database, which takes minutes to fill.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks.prometheus import GIB, ORIGIN, Exporter, Node, Pod, fill, serving

DAY = 86400
MONTH, PODS, SCRAPE_INTERVAL, NODES, REPLICAS = 30 * DAY, 100_000, 120, 20, 30


def month(count: int) -> tuple[list[Node], list[Pod]]:
    """Make replicas that are replaced each day, and jobs of which half are deleted as they end."""
    random = np.random.default_rng(0)
    nodes = [Node(f"node-{n}", {"cpu": 16, "memory": 64 * GIB}) for n in range(NODES)]
    lives = [
        (("ReplicaSet", f"app{n % 10}-{day}bcdfgh"), day * DAY, DAY, 0)
        for day in range(30)
        for n in range(REPLICAS)
    ]
    lives += [
        (
            ("Job", f"build-{n}"),
            random.uniform(0, MONTH),
            120 + random.exponential(600),
            n % 2 * 240,
        )
        for n in range(count - len(lives))
    ]
    pods = [
        Pod(
            f"{owner[1]}-{n}",
            {"cpu": 1 + n % 4, "memory": 2 * GIB},
            created,
            created + 2,
            created + 2 + length,
            nodes[n % NODES].name,
            owner,
            lingers=lingers,
            cores=lambda times: 0.6 + 0.3 * np.sin(times / 9000),
            memory=GIB,
        )
        for n, (owner, created, length, lingers) in enumerate(lives)
    ]
    return nodes, pods


def prepare(folder: Path, count: int) -> None:
    nodes, pods = month(count)
    hours = sum(p.requests["cpu"] * max(0, min(p.end, MONTH) - p.bound) for p in pods) / 3600
    print(f"{len(pods):,} pods really requested {hours:,.0f} CPU-hours.", flush=True)
    for day in range(31):  # A server's blocks each have a part of the time, and so do these.
        times = np.arange(day * DAY, min((day + 1) * DAY, MONTH + 1200), SCRAPE_INTERVAL)
        exporter = Exporter(times.astype(float))
        present = [p for p in pods if p.created <= times[-1] and p.end + p.lingers > times[0]]
        fill(folder, chain.from_iterable([*map(exporter.node, nodes), *map(exporter.pod, present)]))


def measure(folder: Path) -> None:
    output, period = folder / "month.jsonl", [f"--start={ORIGIN}", f"--end={ORIGIN + MONTH}"]
    output.unlink(missing_ok=True)
    with serving(folder) as url:
        command = [Path(sys.executable).with_name("schedsim"), "history", url, *period]
        began = time.monotonic()
        _, status, used = os.wait4(subprocess.Popen([*command, "-o", output]).pid, 0)
        seconds, before = time.monotonic() - began, os.times()
    if status:
        sys.exit("The import failed.")
    print(
        f"{seconds:.0f} s, with {used.ru_utime + used.ru_stime:.0f} s of CPU in schedsim and "
        f"{sum(os.times()[2:4]) - sum(before[2:4]):.0f} s in Prometheus. The peak of memory was "
        f"{used.ru_maxrss / 1024:.0f} MiB, and the file has {output.stat().st_size >> 20} MiB."
    )


if __name__ == "__main__":
    kept = Path(sys.argv[1])
    if not (kept / "data").exists():
        kept.mkdir(parents=True, exist_ok=True)
        prepare(kept, PODS)
    measure(kept)
