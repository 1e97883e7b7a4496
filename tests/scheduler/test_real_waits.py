"""Waits under overload are those of the real kube-scheduler. docs/fidelity.md has the method.

A row is an arrival, a run time, a number of cores and perhaps a priority. To print the comparison,
run `python -m tests.scheduler.test_real_waits`.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sim
from tests.manifests import ZONE, node, pod, spread

LINES = gzip.decompress(Path(__file__).with_name("real_waits.jsonl.gz").read_bytes()).splitlines()
CASES = {case["id"]: case for case in map(json.loads, LINES)}


def statistics(case, waits):
    """`overtaken` is the share of pairs that waited together in which the later pod went first."""
    arrivals = np.array([row[0] for row in case["rows"]])
    bound = arrivals + waits
    together = (arrivals[:, None] < arrivals) & (bound[:, None] > arrivals + 0.1)
    overtaken = (together & (bound[:, None] > bound)).sum() / together.sum()
    percentiles = {f"p{rank}": np.percentile(waits, rank) for rank in (50, 90, 99)}
    return {"mean": np.mean(waits), **percentiles, "overtaken": overtaken}


def simulated_waits(case, seed):
    zones = case.get("zones")
    nodes = [
        node(f"n{i}", case["cores"], zone=zones and f"z{i % zones}") for i in range(case["nodes"])
    ]
    rules = {"preemptionPolicy": "Never", **(spread(ZONE, "a") if zones else {})}
    events = [
        {"at": at, "apply": pod(f"p{i}", cpu, run, {"app": "a"}, priority=sum(priority), **rules)}
        for i, (at, run, cpu, *priority) in enumerate(case["rows"])
    ]
    waits = sim.run({"events": events}, nodes, seed=seed).pods.set_index("name")["wait_seconds"]
    return waits[[f"p{i}" for i in range(len(events))]].to_numpy()


def compared(case, seeds):
    real = pd.DataFrame(statistics(case, waits) for waits in case["waits"])
    ours = pd.DataFrame(statistics(case, simulated_waits(case, seed)) for seed in range(seeds))
    return pd.DataFrame({"least": real.min(), "most": real.max(), "simulated": ours.mean()})


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_waits_are_near_the_range_of_the_real_runs(name):
    table = compared(CASES[name], seeds=3)
    low, high = table["least"] * 0.75 - 0.5, table["most"] * 1.25 + 0.5
    low["overtaken"], high["overtaken"] = table.loc["overtaken", ["least", "most"]] + [-0.1, 0.1]
    assert table["simulated"].between(low, high).all(), table


if __name__ == "__main__":
    for name, each in CASES.items():
        print(name, compared(each, seeds=10).T.round(2), sep="\n")
