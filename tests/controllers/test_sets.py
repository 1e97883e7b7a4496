"""StatefulSets and DaemonSets."""

import pytest

from tests.controllers.support import (
    dump_file,
    dumped,
    dumped_pod,
    play,
    ready_over_time,
    rolling,
    running,
    submitted,
    warnings_of,
)
from tests.manifests import node, workload

NODES = [node(f"n{i}") for i in range(3)]


def made(result):
    return list(zip(result.pods["name"], submitted(result), strict=True))


def stateful(**spec):
    return workload("StatefulSet", **{"replicas": 3} | spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, [("web-0", 0), ("web-1", 10), ("web-2", 20)]),
        ({"minReadySeconds": 5}, [("web-0", 0), ("web-1", 15), ("web-2", 30)]),
        ({"podManagementPolicy": "Parallel"}, [("web-0", 0), ("web-1", 0), ("web-2", 0)]),
        ({"ordinals": {"start": 5}, "replicas": 2}, [("web-5", 0), ("web-6", 10)]),
        ({"cpu": 100}, [("web-0", 0)]),
    ],
)
def test_a_stateful_set_starts_in_order(spec, expected):
    assert made(play(NODES, stateful(**spec))) == expected


@pytest.mark.parametrize(
    ("policy", "ends"), [("OrderedReady", [160, 130]), ("Parallel", [130] * 2)]
)
def test_a_stateful_set_shrinks_from_the_top(policy, ends):
    events = [{"at": 100, "scale": {"statefulset/web": 1}}]
    result = play(NODES, stateful(podManagementPolicy=policy), events=events)
    assert result.pods["ended_seconds"].tolist()[1:] == ends


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({}, [("web-2", 130), ("web-1", 170), ("web-0", 210)]),
        ({"rollingUpdate": {"partition": 2}}, [("web-2", 130)]),
        ({"type": "OnDelete"}, []),
    ],
)
def test_a_stateful_set_rolls_from_the_top(policy, strategy, expected):
    web = stateful(updateStrategy=strategy, podManagementPolicy=policy)
    result = play(NODES, web, events=[{"at": 100, "restart": "statefulset/web"}])
    assert made(result)[3:] == expected


@pytest.mark.parametrize(
    ("release", "policy", "limit", "times"),
    [
        ("1.37", "Parallel", 2, [130, 130, 170, 170]),
        ("1.37", "Parallel", "75%", [130, 130, 130, 170]),
        ("1.37", "OrderedReady", 2, [130, 140, 180, 190]),
        ("1.36", "Parallel", 2, [130, 170, 210, 250]),
    ],
)
def test_a_stateful_set_follows_max_unavailable_from_1_37(release, policy, limit, times):
    strategy = {"rollingUpdate": {"maxUnavailable": limit}}
    web = stateful(replicas=4, updateStrategy=strategy, podManagementPolicy=policy)
    events = [{"at": 100, "restart": "statefulset/web"}]
    result = play(NODES, web, {"settings": {"kubernetes": release}}, events=events)
    assert submitted(result)[4:] == times
    assert ("maxUnavailable is off" in str(warnings_of(result))) == (release == "1.36")


def test_a_stateful_pod_on_a_failed_node_is_replaced_only_when_the_node_is_back():
    web = stateful(replicas=1)
    home = play(NODES, web).pods["node"][0]
    result = play(NODES, web, events=[{"at": 100, "fail": home, "for": 1000}])
    assert ready_over_time(result) == {0: 0, 10: 1, 100: 0, 1110: 1}


def test_a_daemon_set_follows_the_nodes():
    nodes = [
        node("plain"),
        node("cordoned", unschedulable=True),
        node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        node("leaves"),
    ]
    events = [{"at": 100, "apply": node("new")}, {"at": 200, "delete": "node/leaves"}]
    result = play(nodes, workload("DaemonSet"), events=events)
    assert set(running(result)["node"]) == {"plain", "cordoned", "new"}
    assert result.availability["desired"].tolist()[-1] == 3


def test_a_daemon_leaves_a_node_that_it_no_longer_selects():
    agent = workload("DaemonSet", pod_spec={"nodeSelector": {"log": "yes"}})
    events = [{"at": 100, "apply": node("n")}]
    result = play(node("n", labels={"log": "yes"}), agent, events=events)
    assert result.pods["ended_seconds"].tolist() == [130]


@pytest.mark.parametrize(
    ("spec", "times", "least_ready"),
    [
        ({}, [130, 170, 210], 2),
        ({"minReadySeconds": 5}, [130, 175, 220], 2),
        ({"updateStrategy": rolling(0, "50%")}, [130, 130, 170], 1),
        ({"updateStrategy": rolling(1, 0)}, [100, 110, 120], 3),
        ({"updateStrategy": rolling(2, 0), "minReadySeconds": 5}, [100, 100, 115], 3),
        ({"updateStrategy": {"type": "OnDelete"}}, [], 3),
    ],
)
def test_the_pace_of_a_daemon_set_s_rollout(spec, times, least_ready):
    events = [{"at": 100, "restart": "daemonset/web"}]
    result = play(NODES, workload("DaemonSet", **spec), events=events)
    assert submitted(result)[3:] == times
    assert result.metric("available[daemonset/default/web].min") == least_ready / 3
    assert sorted(running(result)["node"]) == ["n0", "n1", "n2"]


def test_a_daemon_set_s_stuck_rollout_is_named():
    events = [{"at": 100, "apply": workload("DaemonSet", cpu=100)}]
    result = play(NODES, workload("DaemonSet"), events=events)
    assert "daemonset/default/web: the rollout is stuck, with 2 old" in warnings_of(result)


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.parametrize(
    ("change", "replaced"), [("none", 0), ("same", 0), ("manifest", 3), ("patch", 3)]
)
def test_a_new_template_beside_a_dump_rolls_out(kind, change, replaced, tmp_path):
    size = {"replicas": 3} if kind == "StatefulSet" else {}
    image = "rewritten-by-a-webhook" if change == "none" else "v1"
    pods = [dumped_pod(f"web-{i}", f"n{i}", f"{kind}/web", image=image) for i in range(3)]
    dump = dump_file(tmp_path, *NODES, dumped(workload(kind, **size), observedGeneration=1), *pods)
    bigger = workload(kind, cpu=2, **size)
    manifests = {"same": [workload(kind, **size)], "manifest": [bigger]}.get(change, [])
    patch = {f"{kind}/web": {"spec": bigger["spec"]}} if change == "patch" else {}
    result = play(dump, manifests, patch=patch)
    assert len(result.pods) == 3 + replaced
    assert running(result)["cpu.requested"].sum() == 3 + replaced


def test_a_stateful_set_dumped_in_a_rollout_goes_on():
    pods = [
        dumped_pod(f"web-{i}", f"n{i}", "StatefulSet/web", {"controller-revision-hash": version})
        for i, version in enumerate(["web-a", "web-a", "web-b"])
    ]
    result = play(NODES, dumped(stateful(), updateRevision="web-b"), pods)
    assert made(result)[3:] == [("web-1", 30), ("web-0", 70)]
