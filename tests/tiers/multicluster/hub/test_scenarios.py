"""The bundled scenarios show what they say, and the stored one keeps its meaning."""

from pathlib import Path

import pytest

import sim
from sim.runtime.running import Experiment
from tests.paths import SCENARIOS

pytestmark = pytest.mark.slow

ALL_TIERS = SCENARIOS / "all-tiers.yaml"


def compared(name, metrics, **options):
    runs = sim.compare(SCENARIOS / name, metrics=metrics, workers=1, cache=False, **options).runs
    return runs.groupby("variant")[metrics].mean().T.to_dict("list")


def test_a_shortage_in_one_region_caps_the_others_at_one_cluster_each():
    members = ("east-1", "east-2", "west-1", "west-2", "north-1")
    running = [f"clusters.members.{name}.running" for name in members]
    assert compared("fleet-shortage.yaml", [*running, "pods.never_placed"], seeds=1) == {
        "shortage": [0, 3, 0, 3, 0, 6],
        "in-stock": [0, 3, 3, 3, 3, 0],
        "schedule-anyway": [3, 3, 3, 3, 0, 0],
    }
    said = str(Experiment.of([SCENARIOS / "fleet-shortage.yaml"]).explain("shop", 0))
    assert "Standard_D4s_v5/capacity Ge 10)\n      north-1" in said
    assert "(max skew 1)\n      east-1, west-1" in said


def test_a_large_replica_runs_only_where_the_node_estimator_sends_it():
    metrics = [
        f"clusters.members.{name}.{what}"
        for name in ("small-nodes", "large-nodes")
        for what in ("pending.final", "running")
    ]
    assert compared("karmada-estimators.yaml", metrics, seeds=1) == {
        "general": [1, 0, 0, 0],
        "node-by-node": [0, 0, 0, 1],
    }


def test_with_preemption_urgent_work_waits_only_for_its_victims_grace():
    metrics = ["latency.by_priority[100].max", "clusters.preemptions.victims"]
    found = compared("karmada-preemption.yaml", metrics, seeds=2, until="12h")
    (slow, spared), (quick, victims) = found["priority-only"], found["preemption"]
    assert 30 <= quick < 60 < 600 < slow
    assert victims > spared == 0


@pytest.fixture(scope="module")
def all_tiers():
    return sim.run(ALL_TIERS)


def test_every_tier_does_its_part(all_tiers):
    summary, pods = all_tiers.summary(), all_tiers.pods
    assert summary["pods"]["never_placed"] == 0
    urgent = pods[pods["workload"] == "job/default/urgent-0"]
    assert urgent["cluster"].value_counts().to_dict() == {"east": 3, "west": 3}
    assert urgent["wait_seconds"].max() < 60
    assert set(all_tiers.preemptions["preemptor_priority"]) == {100}
    assert sorted(summary["quota"]["queues"]) == ["east/research", "west/research"]
    assert summary["gangs"]["never_placed"] == 0
    assert summary["gangs"]["placed"] >= summary["quota"]["workloads"] > 0
    assert summary["devices"]["time_to_allocate"]["placed"] == summary["pods"]["placed"]
    in_zone_a = pods[pods["node"].isin(["east/east-0", "east/east-2"])]["bound_seconds"] / 3600
    assert in_zone_a.min() < 4 < 6 <= in_zone_a.max()
    assert not in_zone_a.between(4.1, 6, inclusive="neither").any()


def test_explain_follows_one_pod_through_every_tier():
    sections = Experiment.of([ALL_TIERS]).explain("east/urgent-1", 0).to_dict()["tiers"]
    assert list(sections) == ["Karmada", "Members", "Kueue", "Volcano", "Its wait"]
    assert "It has: 3 in east, 3 in west" in sections["Karmada"]
    waited = {line.partition(":")[0] for line in sections["Its wait"]}
    assert {"karmada", "volcano"} <= waited
    lower = Experiment.of([ALL_TIERS]).explain("east/train-4", 0).to_dict()["tiers"]["Its wait"]
    assert any(line.startswith("kueue: waiting for quota") for line in lower)


def test_the_report_splits_the_wait_by_tier(all_tiers, tmp_path):
    latency = all_tiers.summary()["latency"]
    assert sum(row["mean"] for row in latency["by_tier"].values()) == pytest.approx(latency["mean"])
    all_tiers.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    for tier in ("karmada", "kueue", "volcano"):
        assert f"% in {tier}" in page
    for title in ("Clusters", "Quota", "Devices", "Queues", "Waited in"):
        assert f">{title}<" in page


def test_version_1_keeps_its_meaning():
    path = Path(__file__).parent / "version1.yaml"
    cases = Experiment.of([path]).run_each(seed=0)
    assert list(cases) == ["schedsim.io/cluster=east", "schedsim.io/cluster=west"]
    east_fails = cases["schedsim.io/cluster=east"]
    nodes = east_fails.nodes.set_index("name")
    assert sorted(nodes.index[nodes["failed"]]) == ["east/more-0", "east/old-a"]
    assert sorted(nodes.index[nodes["cordoned"]]) == ["west/old-a", "west/spare-0"]
    pods = east_fails.pods.query("submitted_seconds < 60")
    own = pods.groupby("cluster", observed=True)["name"]
    assert {name: sorted(each.str.split("-").str[0]) for name, each in own} == {
        "east": ["agent", "api", "local", "local", "nightly"],
        "west": ["api", "nightly", "placed", "placed", "placed", "row", "row"],
    }
