"""Gangs of 8 with DRA claims, on 1,000 nodes that hold 1,000 of them."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from case import Case, write_scenario


def write(folder: Path, count: int, rate: str) -> None:
    train = {
        "arrivals": {"rate": rate, "count": count},
        "pods": 8,
        "gang": True,
        "runTime": {"mean": "1h"},
        "requests": {"cpu": 4, "memory": "32Gi"},
        "devices": {"gpu.nvidia.com": 1},
    }
    room = {"cpu": 64, "memory": "512Gi"}
    pool = {"nodes": 1000, "allocatable": room, "devices": {"gpu.nvidia.com": 8}}
    write_scenario(folder, pools={"gpu": pool}, workloads={"train": train})


CASES = {
    "volcano": Case("gangs of 8 with claims on 1,000 nodes", 2000, partial(write, rate="800/h")),
    "volcano-overload": Case("four times what fits", 2000, partial(write, rate="4000/h")),
}
