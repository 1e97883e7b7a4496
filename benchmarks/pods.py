"""Tables of pods that arrive and leave, on nodes of 32 cores."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from case import Case, write_scenario

CORES, MEAN_CORES = 32, 4.1


def write(
    folder: Path,
    count: int,
    *,
    nodes: int,
    load: float,
    seconds: int,
    shapes: int | None = 100,
    levels: int = 1,
) -> None:
    """Write Poisson arrivals that ask for `load` times the CPU, with a mean run of `seconds`."""
    import numpy as np
    import pandas as pd

    draw = np.random.default_rng(0)
    kind = draw.integers(shapes, size=count) if shapes else np.arange(count)
    millicores = 100 * (1 + kind * 37 % 81)
    rate = load * nodes * CORES / MEAN_CORES / seconds
    table = {
        "name": np.char.add("pod-", np.arange(count).astype(str)),
        "arrival": draw.exponential(1 / rate, count).cumsum().round(3),
        "duration": draw.exponential(seconds, count).round(3),
        "cpu": millicores / 1000,
        "memory": millicores * 3 * 2**20 + kind * 1024,
        "priority": kind % levels,
    }
    pd.DataFrame(table).to_csv(folder / "pods.csv", index=False)
    room = {"cpu": CORES, "memory": f"{4 * CORES}Gi"}
    pool = {"nodes": nodes, "zones": ["a", "b", "c"], "allocatable": room}
    write_scenario(folder, pools={"all": pool}, traces=["pods.csv"])


_plain = partial(write, nodes=5000, load=0.7, seconds=600)
CASES = {
    "plain": Case("pods of 100 shapes on 5,000 nodes, at 70% load", 1_000_000, _plain),
    "short": Case("a tenth of those", 100_000, _plain),
    "wide": Case("the same on 50,000 nodes", 1_000_000, partial(_plain, nodes=50_000, load=0.07)),
    "unlike": Case("no two pods alike", 200_000, partial(_plain, shapes=None)),
    "overload": Case(
        "twice the work that 1,000 nodes hold", 200_000, partial(_plain, nodes=1000, load=2.0)
    ),
    "preempting": Case(
        "three priorities at 130% load", 100_000, partial(_plain, nodes=1000, load=1.3, levels=3)
    ),
}
