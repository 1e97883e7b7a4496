"""The real traces, which are not shipped: these skip without them."""

import pandas as pd
import pytest

import sim
from tests.paths import TRACES, needs_traces

pytestmark = [pytest.mark.slow, needs_traces]


def test_openb_delivers_the_hours_that_its_rows_ask_for():
    pods = TRACES / "openb_pod_list_default.csv"
    rows = pd.read_csv(pods)
    hours = (rows["deletion_time"] - rows["scheduled_time"].fillna(rows["creation_time"])) / 3600
    summary = sim.run(TRACES / "openb_node_list_all_node.csv", pods).summary()
    used = summary["utilization"]
    assert (summary["nodes"], summary["pods"]["submitted"]) == (1523, 8152)
    assert used["cpu"]["hours"] == pytest.approx((hours * rows["cpu_milli"]).sum() / 1000, rel=1e-6)
    gpus = rows["num_gpu"] * rows["gpu_milli"] / 1000
    assert used["nvidia.com/gpu"]["hours"] == pytest.approx((hours * gpus).sum(), rel=1e-6)


def test_dlrm_replays_within_its_caps():
    trace = TRACES / "disaggregated_DLRM_trace.csv"
    cpu = {"cpu": 192, "memory": "1Ti", "ephemeral-storage": "4Ti", "rdma": 100}
    gpu = {
        "cpu": 128,
        "memory": "1Ti",
        "ephemeral-storage": "8Ti",
        "rdma": 400,
        "nvidia.com/gpu": 8,
    }
    pools = {
        "cpu": {"nodes": 2500, "allocatable": cpu},
        "gpu": {"nodes": 600, "allocatable": gpu, "taints": ["nvidia.com/gpu:NoSchedule"]},
    }
    result = sim.run({"pools": pools}, trace)
    assert result.summary()["pods"]["submitted"] == 23_871
    pods = result.pods.merge(pd.read_csv(trace), left_on="name", right_on="instance_sn")
    last = pods[
        pods["node"].notna() & pods["ended_seconds"].isna() & (pods["max_instance_per_node"] > 0)
    ]
    caps = last.groupby(["node", "app_name", "role"], observed=True)["max_instance_per_node"]
    assert (caps.size() <= caps.max()).all()
    assert (caps.size() == caps.max()).any()
