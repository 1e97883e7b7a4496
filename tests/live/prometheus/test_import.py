"""What an import makes of the series in a real Prometheus."""

import math

import pytest
from pytest import approx

import sim
from benchmarks.prometheus import GIB, ORIGIN
from tests import manifests
from tests.live.prometheus.clusters import DAY, HOUR, ODD, POOL, WEEK, ZONE, changes, times

pytestmark = pytest.mark.slow


def test_a_simulated_week_comes_back_with_the_same_pods_and_cpu_hours(week, imported_week):
    pods, lines = week[1], changes(imported_week, "Pod")
    assert lines.keys() == {pod.name for pod in pods}
    for pod in (pod for pod in pods if pod.created > 0 and pod.end < WEEK - 120):
        created, bound, end = times(lines[pod.name])
        assert (created, bound) == (math.floor(pod.created), math.floor(pod.bound))
        assert end == approx(pod.end, abs=1 if pod.lingers else 60)
    hours = sum(p.requests["cpu"] * max(0, min(p.end, WEEK) - max(p.bound, 0)) for p in pods) / HOUR
    assert imported_week.cpu_hours == approx(hours, rel=0.002)
    summary = sim.run(imported_week).summary()
    assert summary["utilization"]["cpu"]["hours"] == approx(hours, rel=0.002)
    waits = summary["recorded_waits"]
    assert waits["recorded"]["mean"] > 300
    assert waits["simulated"]["mean"] == approx(waits["recorded"]["mean"], rel=0.1)


def test_plan_takes_an_import(imported_week):
    plan = sim.plan(imported_week, pool="general", require="latency.p95 <= 1m", seeds=1, workers=1)
    assert plan.nodes > 2


def test_doubled_series_count_once_and_a_name_may_be_used_again(imported_odd):
    pods = changes(imported_odd, "Pod")
    assert (imported_odd.pods, imported_odd.nodes) == (12, 4)
    assert "finished-before" not in pods
    assert [verb for _, verb, _ in pods["db-0"]] == ["ADDED", "DELETED", "ADDED", "MODIFIED"]
    assert times(pods["db-0"]) == approx([0, 7000, 7001, 7003], abs=15)
    requests = [pods["db-0"][n][2]["spec"]["containers"][0]["resources"] for n in (0, 3)]
    assert requests == [{"requests": {"cpu": "1"}}, {"requests": {"cpu": "2"}}]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("crashing", [200, 201]),
        ("evicted", [300, 301, 4000]),
        ("too-large", [400, 2000]),
        ("ends-in-gap", [500, 501, 5.5 * HOUR + 100]),
        ("train", [600, 660, 3000]),
    ],
)
def test_a_pod_ends_when_it_really_did(imported_odd, name, expected):
    assert times(changes(imported_odd, "Pod")[name]) == approx(expected, abs=25)


def test_a_pod_keeps_its_requests_owner_and_class_and_tolerates_its_real_node(imported_odd):
    pods = changes(imported_odd, "Pod")
    train = pods["train"][1][2]
    assert train["metadata"]["namespace"] == "default"
    assert train["metadata"]["ownerReferences"][0]["kind"] == "Job"
    assert train["spec"] == {
        "containers": [{"name": "main", "resources": {"requests": {"nvidia.com/gpu": "1"}}}],
        "priorityClassName": "high",
        "tolerations": [{"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"}],
        "nodeName": "gpu.1",
    }
    assert pods["crashing"][0][2]["spec"]["initContainers"] == [
        {"name": "proxy", "resources": {"requests": {"cpu": "250m"}}, "restartPolicy": "Always"}
    ]
    assert pods["evicted"][2][2]["status"]["conditions"][0]["type"] == "DisruptionTarget"


def test_nodes_come_go_and_change_but_outlast_a_gap(imported_odd):
    nodes = changes(imported_odd, "Node")
    assert times(nodes["a"]) == approx([0, 9000, 9300], abs=30)
    assert [len(each["spec"].get("taints", ())) for _, _, each in nodes["a"]] == [0, 1, 0]
    assert times(nodes["b"]) == approx([1000, 5000, 8000], abs=30)
    assert [each["status"]["allocatable"]["cpu"] for _, _, each in nodes["b"]] == ["8", "8", "16"]
    [(_, _, gpu)] = nodes["gpu.1"]
    assert gpu["metadata"]["labels"] == {manifests.HOST: "gpu.1", POOL: "gpu", ZONE: "z1"}
    assert gpu["status"]["allocatable"]["nvidia.com/gpu"] == "2"


def test_short_retention_and_gaps_are_told_in_the_run_too(imported_odd):
    assert imported_odd.start.timestamp() == ORIGIN
    assert imported_odd.end.timestamp() == ORIGIN + 8 * HOUR - 19
    warnings = "\n".join(sim.run(imported_odd).summary()["warnings"])
    for text in ("has nothing before", "has nothing after", "(1 gap,", "give a dump"):
        assert text in warnings


def test_a_daemon_set_follows_the_nodes_that_a_study_adds(imported_odd):
    def agents(*inputs):
        pods = sim.run(imported_odd, *inputs).pods
        return pods[pods["workload"] == "daemonset/default/agent"]

    assert list(agents()["node"]) == ["a", "b", "b"]
    scenario = {"apiVersion": "schedsim.io/v1", "kind": "Scenario"}
    more = agents(scenario | {"pools": {"general": {"nodes": 3}, "gpu": {"nodes": 2}}})
    assert list(more["state"]) == ["running"] * 3


def test_a_replica_that_loses_its_node_still_ends_on_time(tmp_path, imported_odd):
    lines = imported_odd.path.read_text().splitlines()
    last = next(line for line in lines if '"DELETED"' in line and "ends-in-gap" in line)
    lines.append(last.replace("ends-in-gap@500", "api-1@100").replace("ends-in-gap", "api-1"))
    (tmp_path / "ended.jsonl").write_text("\n".join(lines))
    event = {"at": "1h", "fail": {"selector": f"{POOL}=general"}, "for": "1h"}
    scenario = {"apiVersion": "schedsim.io/v1", "kind": "Scenario", "events": [event]}
    pods = sim.run(tmp_path / "ended.jsonl", scenario).pods
    ends = pods[pods["name"].str.startswith("api-1")]["ended_seconds"]
    assert len(ends) > 1
    assert ends.max(skipna=False) == approx(5.5 * HOUR + 100, abs=30)


def test_pods_take_their_rules_and_volumes_from_their_owners_in_a_dump(url, tmp_path):
    apart = {"topologyKey": manifests.HOST, "labelSelector": {"matchLabels": {"app": "api"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    api = manifests.deployment("api", affinity=affinity, nodeSelector={"my.team/disk_type": "ssd"})
    api["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    db = manifests.workload("StatefulSet", "db", volumeClaimTemplates=[{"metadata": {"name": "d"}}])
    header = {"apiVersion": "v1", "metadata": {"name": "d-db-0"}}
    claim = header | {"kind": "PersistentVolumeClaim", "spec": {"volumeName": "d-db-0"}}
    volume = header | {"kind": "PersistentVolume", "spec": {"capacity": {"storage": "1Gi"}}}
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 7}
    dump = [api, db, claim, volume, high | {"metadata": {"name": "high"}}]
    dump.append(manifests.node("a", 8, "32Gi", labels={"my.team/disk_type": "ssd"}))
    written = sim.history(url, tmp_path / "out.jsonl", dump=dump, **ODD)

    assert written.matched == 4
    assert "33.3% of the pods have an owner in the dump" in str(written)
    assert any("8 pods of 12 have no owner in the dump" in text for text in written.warnings)
    assert "hunter2" not in written.path.read_text()
    pods, nodes = changes(written, "Pod"), changes(written, "Node")
    assert pods["api-1"][0][2]["spec"]["nodeSelector"] == {"my.team/disk_type": "ssd"}
    assert (
        pods["db-0"][2][2]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == "d-db-0"
    )
    # The first node b is like the dump's node, and the second is not.
    assert ["my.team/disk_type" in n["metadata"]["labels"] for _, _, n in nodes["b"]] == [1, 1, 0]
    assert "nodeSelector" not in pods["api-2"][0][2]["spec"]
    assert pods["api-2"][0][2]["spec"]["affinity"] == affinity
    frame = sim.run(written).pods.set_index("name")
    assert frame.loc["train", "priority"] == 7
    assert frame.loc[["api-1", "api-2"], "node"].nunique() == 2


def test_use_is_measured_once_for_each_container(imported_week, imported_odd):
    usage = {name: lines[0][2] for name, lines in changes(imported_week, "Usage").items()}
    assert usage.keys() == {"cluster", "deployment/default/web", "job/default/build-*"}
    [web], [build] = (usage[name]["containers"] for name in sorted(usage)[1:])
    expected = {"mean": 0.3, "p50": 0.2, "p90": 0.6, "p95": 0.6, "p99": 0.6, "max": 0.6}
    assert web["use"]["cpu"] == approx(expected, rel=0.011)
    assert web["use"]["memory"]["p95"] == GIB / 4
    assert build["use"]["cpu"]["p50"] == approx(0.5, rel=0.011)
    hours = usage["deployment/default/web"]["hours"]["cpu"]
    assert hours == approx({"used": 0.6 * 168, "requested": 2 * 168}, rel=0.005)
    api = changes(imported_odd, "Usage")["deployment/default/api"][0][2]
    assert api["containers"][0]["use"]["cpu"]["p50"] == approx(0.2, rel=0.011)


def test_a_part_of_the_history_starts_with_the_pods_that_were_there(url, week, tmp_path):
    start, end = 2 * DAY + 1234, 2 * DAY + 9 * HOUR
    period = {"start": ORIGIN + start, "end": ORIGIN + end}
    written = sim.history(url, tmp_path / "day.jsonl", selector="cluster=week", **period)
    there = [pod for pod in week[1] if pod.created < end and pod.end > start]
    assert changes(written, "Pod").keys() == {pod.name for pod in there}
    assert sim.run(written).summary()["window"] == {"start": 0, "end": end - start}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selector": ""}, r"holds 2 clusters \(odd, week\); .* --selector 'cluster=\"odd\"'"),
        ({"selector": "cluster=none"}, "has no series kube_node_status_allocatable.*the selector"),
        ({"selector": 'cluster="odd"} or up{'}, "selector: expected label matchers"),
        ({"since": "1d"}, "give either since"),
        ({"start": "yesterday"}, "start: expected a time"),
        ({"end": ORIGIN - 1}, "the period must start"),
        ({"dump": "missing.json"}, "missing.json: no such file"),
    ],
)
def test_a_bad_request_writes_nothing(url, tmp_path, options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.history(url, tmp_path / "out.jsonl", **ODD | options)
    assert not list(tmp_path.iterdir())
