"""Inputs through the whole simulator."""

import json
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.inputs.loading import load
from sim.runtime.running import Experiment, RunOptions
from sim.studies.inspect.starter import unmapped_tables, write_starter
from tests.inputs.support import dumped_node, write
from tests.paths import SAMPLES, needs_samples

GPU = "nvidia.com/gpu"
CLUSTER = {
    "pools": {
        "p": {
            "nodes": 2,
            "allocatable": {"cpu": 4, "memory": "16Gi", GPU: 1},
            "taints": [f"{GPU}:NoSchedule"],
        }
    }
}


def test_a_mapped_table_gets_the_hours_that_it_asks_for():
    frame = pd.DataFrame({"At": [0, 1], "Hours": [2, 1], "Cores": [3, 1], "GPUs": [1, 0.5]})
    columns = {"arrival": "At h", "duration": "Hours h", "cpu": "Cores", "gpu": "GPUs"}
    used = sim.run(CLUSTER, sim.read(frame, columns)).summary()["utilization"]
    assert (used["cpu"]["hours"], used[GPU]["hours"]) == pytest.approx((7, 2.5), rel=1e-4)


def test_replicas_share_gpus_and_load_scales_them():
    web = {"workloads": {"web": {"replicas": 4, "requests": {GPU: 0.5}}}}
    pods = sim.run(CLUSTER, web, load=1.5).summary()["pods"]
    assert (pods["submitted"], pods["placed"]) == (6, 4)


def test_a_restart_replaces_every_pod():
    web = {"web": {"replicas": 2, "tolerations": [GPU], "spread": "hostname"}}
    events = [{"at": "1m", "restart": "deployment/web"}]
    assert sim.run(CLUSTER, {"workloads": web, "events": events}).summary()["pods"]["placed"] == 4


def test_version_1_runs_once_for_each_zone():
    path = Path(__file__).parent / "version1/scenario.yaml"
    results = Experiment.of([path], RunOptions(allow_python=True)).run_each(seed=0)
    assert [each.summary()["nodes"] for each in results.values()] == [6, 6, 6]


def test_a_starter_scenario_leaves_room_to_map_a_table(tmp_path):
    nodes = write(tmp_path, "nodes.json", json.dumps(dumped_node("n")))
    jobs = write(tmp_path, "jobs.csv", "At,Took,Cores,Bytes\n0,3600,2,1Gi\n")
    path = tmp_path / "start.yaml"
    write_starter(Experiment.of([nodes]), path, unmapped_tables([str(nodes), str(jobs)]))
    text = path.read_text()
    assert '"At", "Took", "Cores", "Bytes"' in text and 'cpu: "Cores"' in text
    for header in ("At", "Took"):
        text = text.replace('"HEADER"', header, 1)
    path.write_text(text)
    assert sim.run(path).metric("utilization.cpu.hours") == pytest.approx(2)


@needs_samples
def test_a_dump_grows_by_a_node_like_its_own():
    inputs, pool = load(SAMPLES / "dumps/everything.json").with_pool_like("gpu-a")
    summary = sim.run(inputs.replace(pool_sizes={pool: 3})).summary()
    assert (summary["nodes"], summary["utilization"][GPU]["allocatable"]) == (6, 6)
