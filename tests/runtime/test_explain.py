"""`explain` names the values at fault, and the smallest change that would place a pod."""

import pytest

import sim
from tests.manifests import deployment, job, node, pod, started

TAINT = {"key": "team", "value": "data", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("refusing", "spec", "fact", "change"),
    [
        (node("a", taints=[TAINT]), {}, "taint team=data:NoSchedule", "tolerate team=data"),
        (node("a"), {"nodeSelector": {"disk": "ssd"}}, "with disk=ssd", "drop disk=ssd"),
        (node("a", unschedulable=True), {}, "is cordoned", "uncordon"),
        (node("a", cpu=2), {"cpu": 3}, "asks for 3 of cpu, and the most", "at most 2 of cpu"),
    ],
)
def test_the_obstacle_and_its_remedy_are_named(refusing, spec, fact, change):
    found = started(refusing, pod("p", **spec)).explain("p").to_dict()
    [why], [remedy] = found["why"], found["remedies"]
    assert fact in why["text"] and why["nodes"] == 1
    assert change in remedy["changes"][0] and remedy["node"] == "a"


def test_the_node_that_needs_least_comes_first_and_its_remedy_works():
    nodes = [node("far", cpu=1, taints=[TAINT]), node("near", taints=[TAINT])]
    simulation = started(*nodes, pod("p", cpu=2))
    assert simulation.explain("p").to_dict()["remedies"] == [
        {"node": "near", "changes": ["tolerate team=data:NoSchedule"]}
    ]
    mended = pod("q", cpu=2, tolerations=[TAINT])
    assert simulation.explain(mended).to_dict()["feasible"] == ["near"]


def test_a_result_explains_a_job_at_a_time():
    result = sim.run(node("a"), deployment("web", cpu=3), job("train", run="1h", cpu=2), until="1h")
    found = result.explain("train", at="30m").to_dict()
    assert found["time"] == 1800 and "the most that is free is 1" in found["why"][0]["text"]


def test_a_saved_result_says_why_it_cannot_explain(tmp_path):
    sim.run(node("a"), pod("p")).save(tmp_path / "out")
    with pytest.raises(sim.InputError, match="needs the run's input"):
        sim.load(tmp_path / "out").explain("p")


def test_a_request_that_is_more_than_any_node_has_is_said_outright():
    simulation = started(node("a", cpu=2), node("b", cpu=6, taints=[TAINT]))
    said = "It asks for 7 of cpu, which is more than any node has: the largest has 6"
    assert said in repr(simulation.explain(pod("p", cpu=7)))
    assert simulation.explain(pod("p", cpu=6)).to_dict()["too_large"] == []
