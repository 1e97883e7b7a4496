"""The workloads that end short of their replicas are named, with the cause."""

import pytest

import sim
from tests.manifests import deployment, node, scenario, workload

WEB = "deployment/default/web"
NODES = [node("a"), node("b")]
QUOTA = {
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "metadata": {"name": "compute"},
    "spec": {"hard": {"requests.cpu": 9}},
}


def scaled(replicas, at="1h", **more):
    return scenario(events=[{"at": at, "scale": {WEB: replicas}}], until="2h", **more)


def words(result):
    return " ".join(repr(result).split())


def test_a_pending_pod_that_holds_the_quota_is_named(tmp_path):
    others = deployment("model", cpu=6), deployment("elsewhere", cpu=7, namespace="other")
    result = sim.run(NODES, QUOTA, deployment("web", 2), *others, scaled(5))
    row = result.summary()["ending_short"][WEB]
    assert (row["ready"], row["desired"], row["cause"]) == (3, 5, "exceeded quota: compute")
    assert row["quota_held_by"].startswith("default/model-")
    assert words(result).startswith(f"3 workloads ended short of replicas, with {WEB} at 3 of 5")
    assert "as it started" not in words(result)
    result.save(tmp_path)
    for text in (words(result), (tmp_path / "report.html").read_text()):
        assert f"while the pending pod {row['quota_held_by']} holds quota" in text


def test_a_lost_node_leaves_services_short_but_no_daemon_set():
    loss = scenario(events=[{"at": "1h", "fail": {"names": ["a"]}}], until="2h")
    others = workload("StatefulSet", "db", replicas=2), workload("DaemonSet", "agent", cpu="10m")
    short = sim.run(NODES, deployment("web", 4), *others, loss).summary()["ending_short"]
    assert {name: (row["ready"], row["cause"]) for name, row in short.items()} == {
        WEB: (2, "Insufficient cpu"),
        "statefulset/default/db": (1, "its pods are on failed nodes"),
    }


@pytest.mark.parametrize(("replicas", "at"), [(4, "110m"), (9, "7190s")])
def test_pods_that_are_on_their_way_when_the_run_ends_are_no_news(replicas, at):
    slow = scaled(replicas, at, settings={"latency": {"startup": "20m"}})
    result = sim.run(NODES, deployment("web", 2), slow)
    assert result.metric(f"available[{WEB}].final") < 1
    assert result.metric("availability.workloads_ending_short") == 0
    assert "ended short" not in words(result)


def test_a_workload_that_was_short_all_along_is_named_but_does_not_lead():
    text = words(sim.run(NODES, deployment("web", 9), until="1h"))
    assert text.startswith("1 of 9 pods never placed")
    assert f"{WEB} at 8 of 9: Insufficient cpu" in text
