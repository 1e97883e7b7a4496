"""What `explain` says of a pod's past: preemptions, and why it is not there."""

import json

import pytest
import yaml

import sim
from tests.cli.test_commands import schedsim  # noqa: F401
from tests.manifests import node, pod, started
from tests.paths import SCENARIOS

ALL_TIERS = SCENARIOS / "all-tiers.yaml"
DEMO = str(SCENARIOS / "demo.yaml")
POOL = {"pools": {"p": {"nodes": 2, "allocatable": {"cpu": 4}}}}
JOB = {"pods": 2, "runTime": "1h", "requests": {"cpu": 4}}


@pytest.fixture
def explain(request):
    command = request.getfixturevalue("schedsim")
    return lambda *arguments, **files: command("explain", *arguments, **files)


def pairs(rows):
    return [(row["preemptor"], row["victim"]) for row in rows]


@pytest.mark.parametrize("at", [(), ("--at", "7721")])
def test_a_preemptor_names_its_victim(explain, at):
    out = explain("urgent-9", DEMO, *at)[1]
    assert (
        "It preempted\n  At 2.14 h, for default/urgent-9\n    default/batch-63 on general-1" in out
    )
    assert "waiting for victims to leave" in out


@pytest.mark.parametrize(("at", "times"), [((), 1), (("--at", "7500"), 0), (("--at", "8000"), 1)])
def test_a_victim_and_its_replacement_name_the_preemptor(explain, at, times):
    found = json.loads(explain("batch-63", DEMO, "--json", *at)[1])
    assert pairs(found["preempted_by"]) == [("default/urgent-9", "default/batch-63")] * times
    assert found["preempted"] == []


def test_stepping_by_hand_and_a_bystander():
    simulation = started(node("a", 2), pod("low", 1), pod("other", 1, priority=9))
    simulation.apply(high := pod("high", 1, priority=5))
    simulation.advance(5)
    row = {"time": pytest.approx(1, abs=0.1), "node": "a"}
    rows = [row | {"preemptor": "default/high", "victim": "default/low"}]
    assert simulation.explain("high").to_dict()["preempted"] == rows
    assert simulation.explain(high).to_dict()["preempted"] == rows
    assert simulation.explain("low").to_dict()["preempted_by"] == rows
    assert "preempted" not in str(simulation.explain("other"))


def test_any_pod_of_a_job_names_the_jobs_victims(explain):
    found = json.loads(explain("urgent-0-ksdnj", str(ALL_TIERS), "--json")[1])
    assert [row["victim"].rpartition("-")[0] for row in found["preempted"]] == [
        *["east/default/train-9"] * 4,
        *["west/default/train-9"] * 4,
    ]


def test_any_pod_of_a_queued_row_names_the_rows_victims(explain):
    quota = [d for d in yaml.safe_load_all(ALL_TIERS.read_text()) if "kueue" in d["apiVersion"]]
    big = JOB | {"requests": {"cpu": 32}, "queue": "default"}
    low = big | {"arrivals": {"burst": 1}}
    high = big | {"arrivals": {"every": "1h", "start": "10m", "count": 1}, "priority": 9}
    text = yaml.dump_all([{"kind": "Scenario", "workloads": {"low": low, "high": high}}, *quota])
    found = json.loads(explain("high-0-1", "in.yaml", "--at", "11m", "--json", in_yaml=text)[1])
    assert [row["victim"] for row in found["preempted"]] == ["default/low-0-0", "default/low-0-1"]
    found = json.loads(explain("low-0", "in.yaml", "--at", "11m", "--json")[1])
    assert len(found["preempted_by"]) == 2


def test_a_placement_names_its_victims_in_a_member_without_nodes(explain):
    scenario, *objects = yaml.safe_load_all((SCENARIOS / "karmada-preemption.yaml").read_text())
    objects[0]["spec"]["featureGates"]["PriorityBasedPreemptiveScheduling"] = True
    for cluster in objects[1:3]:
        cluster["status"] = {"resourceSummary": {"allocatable": {"cpu": 8, "pods": 100}}}
    low = JOB | {"arrivals": {"burst": 2}, "priority": 1}
    high = JOB | {"arrivals": {"every": "1h", "start": "10m", "count": 1}, "priority": 9}
    scenario = {"kind": "Scenario", "workloads": {"low": low, "high": high}}
    objects[3]["spec"]["placement"] |= {
        "clusterAffinity": {"clusterNames": ["east"]},
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
    }
    text = yaml.dump_all([scenario, *objects])
    out = explain("high-0", "in.yaml", "--at", "11m", in_yaml=text)[1]
    assert "for default/high-0\n    default/low-0 on east/* (2 pods)" in out


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("one-0", ["--at", "5h"], "had ended by 5 h: it arrived at 1 h, and finished at 2 h"),
        ("default/one-0", ["--at", "5h"], "had ended by 5 h"),
        ("one-0", ["--at", "1m"], "has not arrived yet at 1 min: it arrives at 1 h"),
        ("two", ["--at", "1m"], "it arrives at 3 h"),
        ("two-0", ["--at", "5h"], "its last pod finished at 4 h"),
        ("two-0-1", ["--at", "1m"], "it arrives at 3 h"),
        ("late", ["--at", "1m"], "it arrives at 6 h"),
        ("row", ["--until", "1m"], "it arrives at 7 h"),
        ("other/one-0", ["--at", "1m"], "there is no such pod"),
        ("onr-0", ["--at", "1m"], "did you mean one-0"),
        ("\udcff", [], "there is no such pod"),
    ],
)
def test_a_pod_that_is_not_there_at_that_time(explain, name, options, words):
    one = JOB | {"pods": 1, "arrivals": {"every": "1h", "start": "1h", "count": 1}}
    two = JOB | {"arrivals": {"every": "1h", "start": "3h", "count": 1}}
    scenario = POOL | {"kind": "Scenario", "workloads": {"one": one, "two": two}}
    scenario["events"] = [{"at": "6h", "apply": pod("late")}]
    table = "name,arrival,duration,cpu\nfirst,0,1,1\nrow,25200,1,1\n"
    status, _, error = explain(name, "in.yaml", "t.csv", *options, in_yaml=scenario, t_csv=table)
    assert status == 2
    assert words in error


def test_a_pod_that_was_deleted_by_hand():
    simulation = started(node("a"), pod("p"))
    simulation.delete(pod("p"))
    with pytest.raises(sim.InputError, match=r"p had ended by 1 s: .* was deleted at 1 s"):
        simulation.explain("p")
