"""Replaying recordings."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import sim
from sim.inputs.documents.patches import merged
from tests.controllers.support import budget
from tests.controllers.test_operators import VERSIONS, dump_of
from tests.manifests import INSTANT, node, pod
from tests.recordings import (
    allocated,
    at_start,
    bound,
    claim,
    device_class,
    devices,
    owned,
    owner,
    packing,
    placing,
    write,
)

WEB = pod("web", labels={"app": "web"})


def lives(*inputs, **options):
    """Each pod's node, and when it came, was bound and ended."""
    pods = sim.run(*inputs, settings=INSTANT, **options).pods
    times = pods[["node", "submitted_seconds", "bound_seconds", "ended_seconds"]].astype(object)
    rows = times.where(times.notna(), None).itertuples(index=False, name=None)
    assert pods.name.is_unique
    return dict(zip(pods.name, rows, strict=True))


def basic():
    old = bound(pod("old", 3), "b")
    done = bound(pod("job", 4), "b", phase="Succeeded")
    return [
        *at_start(node("a"), node("b"), old, bound(pod("over"), "a", phase="Failed")),
        (50, "DELETED", old),
        *placing(pod("job", 4), "b", 10, 60),
        (160, "MODIFIED", done),
        (400, "DELETED", done),
        *placing(pod("next", 4), "a", 20, 30),
        (25, "ADDED", pod("huge", 64)),
        (35, "DELETED", pod("huge", 64)),
    ]


BASIC = {
    "old": ("b", 0, 0, 50),
    "job": ("a", 10, 10, 110),
    "next": ("b", 20, 50, None),
    "huge": (None, 25, None, 35),
}


def test_arrivals_and_run_times_stay_and_placement_is_new(tmp_path):
    path = write(tmp_path, basic())
    assert lives(path) == BASIC
    summary = sim.run(path).summary()
    assert summary["window"] == {"start": 0, "end": 400}
    assert summary["recorded_waits"]["recorded"]["mean"] == 30
    assert summary["warnings"] == []


def test_the_recordings_of_kube_scheduler_simulator(tmp_path):
    """Its first lists take time, and its deletions have only a name."""
    start, lines = datetime(2026, 3, 1, tzinfo=UTC), []
    for number, (time, verb, each) in enumerate(sorted(basic(), key=lambda event: event[0])):
        if verb == "DELETED":
            each = merged(each, {"spec": None, "status": None})
        elif not time:
            each = merged(each, {"metadata": {"creationTimestamp": "2026-02-01T00:00:00Z"}})
        moment = start + timedelta(seconds=time or number)
        event = {"ADDED": "Add", "MODIFIED": "Update", "DELETED": "Delete"}[verb]
        stamp = f"{moment + timedelta(hours=9):%Y-%m-%dT%H:%M:%S}.000000123+09:00"
        lines.append(json.dumps({"time": stamp, "event": event, "resource": each}))
    (tmp_path / "record.json.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    found = lives(tmp_path / "record.json.gz")
    assert {name: (life[0], *life[2:]) for name, life in found.items()} == {
        name: (life[0], *life[2:]) for name, life in BASIC.items()
    }


def test_a_recording_of_format_1():
    path = Path(__file__).parent / "recording-version1.jsonl"
    assert sim.run(path).summary()["pods"]["submitted"] == 12
    audit = sim.audit(path)
    assert audit.decisions == audit.best == 9
    assert audit.summary()["warnings"] == []


def test_a_torn_last_line_is_reported_and_the_rest_used(tmp_path):
    path = write(tmp_path, basic())
    path.write_bytes(
        path.read_bytes() + '{"time": 500, "type": "ADDED", "object": "é'.encode()[:-1]
    )
    assert lives(path) == BASIC
    [warning] = sim.run(path).summary()["warnings"]
    assert warning == f"{path}: line 14: the last line is cut short, and is left out"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"time": 1, "ty', "line 2: not valid JSON"),
        ("[]", "line 2: expected time, type and object"),
        ({"time": "noon"}, "line 2: time: expected seconds"),
        ({"time": None}, "line 2: time: expected seconds"),
        ({"time": "2026-01-01T00:00:00Z"}, "line 2: time: .* cannot be mixed"),
        ({"type": "CHANGED"}, "line 2: type: expected ADDED"),
        ({"object": {"kind": "Pod"}}, "line 2: object.metadata.name: is missing"),
        ({"object": pod("p", "lots")}, "Pod p: spec.containers"),
        (
            {
                "object": pod("r")
                | {"apiVersion": "schedsim.io/v1", "kind": "Recording", "format": 3}
            },
            "has format 3",
        ),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    good = {"time": 0, "type": "ADDED", "object": node("a")}
    bad = line if isinstance(line, str) else json.dumps(good | line)
    (tmp_path / "r.jsonl").write_text("\n".join([json.dumps(good), bad, json.dumps(good)]))
    with pytest.raises(sim.InputError, match=message):
        sim.run(tmp_path / "r.jsonl")


def service(replicas):
    deployment = owner("Deployment", "web", WEB, replicas=replicas)
    replica_set = owned(owner("ReplicaSet", "web-abc", WEB, replicas=replicas), deployment)
    pods = [owned(pod(f"web-{n}", labels={"app": "web"}), replica_set) for n in range(replicas)]
    return deployment, replica_set, pods


@pytest.mark.parametrize("owners", [slice(0), slice(1), slice(1, 2), slice(2)])
def test_an_owners_pods_are_not_made_twice(tmp_path, owners):
    *small, _ = service(2)
    *large, pods = service(3)
    job = owner("Job", "batch", pod("j", labels={"job": "j"}, restartPolicy="Never"), "batch/v1")
    path = write(
        tmp_path,
        at_start(node("a"), *small[owners], *(bound(each, "a") for each in pods[:2])),
        [(10, "MODIFIED", each) for each in large[owners]],
        placing(pods[2], "a", 10),
        [(20, "DELETED", bound(pods[0], "a")), (30, "ADDED", job)],
        placing(owned(pod("batch-x"), job), "a", 30, 31, 41),
    )
    ends = {name: life[3] for name, life in lives(path).items()}
    assert ends == {"web-0": 20, "web-1": None, "web-2": None, "batch-x": 40}


def test_an_owner_whose_pods_all_stay_can_be_scaled_and_another_gets_a_warning(tmp_path):
    *owners, pods = service(2)
    state = at_start(node("a"), *owners, *(bound(each, "a") for each in pods))
    assert len(lives(write(tmp_path, state, placing(pod("p", 0), "a", 9)), load=2)) == 6
    path = write(tmp_path, state, [(9, "DELETED", pods[0])])
    scale = {"events": [{"at": 1, "scale": {"replicaset/web-abc": 5}}]}
    assert "changes no pod" in sim.run(path, scale).summary()["warnings"][0]


def test_nodes_come_and_go_with_their_daemons(tmp_path):
    daemons = owner("DaemonSet", "agent", pod("agent", labels={"app": "agent"}))
    first, second = (owned(pod(f"agent-{n}", labels={"app": "agent"}), daemons) for n in "ab")
    path = write(
        tmp_path,
        at_start(node("a"), daemons, bound(first, "a")),
        [(30, "ADDED", node("b", 8)), (40, "MODIFIED", node("a", unschedulable=True))],
        placing(second, "b", 30),
        placing(pod("big", 6), "b", 10, 31),
        placing(pod("small"), "b", 50),
        [(60, "DELETED", node("a")), (61, "DELETED", first)],
    )
    assert sorted(life[:3] for life in lives(path).values()) == [
        ("a", 0, 0),
        ("b", 10, 30),
        ("b", 30, 30),
        ("b", 50, 50),
    ]


def test_gates_pins_reused_names_and_pods_that_were_seen_late(tmp_path):
    gated = pod("gated", schedulingGates=[{"name": "wait"}])
    first, second = (merged(pod("db"), {"metadata": {"uid": uid}}) for uid in "12")
    path = write(
        tmp_path,
        at_start(node("a", 64), node("b", taints=[{"key": "k", "effect": "NoSchedule"}])),
        [(5, "ADDED", gated), (9, "MODIFIED", pod("gated"))],
        [(10, "ADDED", pod("pinned", nodeName="b")), (11, "ADDED", bound(pod("late"), "b"))],
        placing(first, "a", 20, 21),
        placing(second, "a", 31),
    )
    pods = sim.run(path, settings=INSTANT).pods
    assert pods[["name", "node", "submitted_seconds"]].to_numpy().tolist() == [
        ["gated", "a", 9],
        ["pinned", "b", 10],
        ["late", "a", 11],
        ["db", "a", 20],
        ["db", "a", 31],
    ]
    assert pods.ended_seconds[3] == 30


def test_claims_are_allocated_anew(tmp_path):
    user = pod("user", resourceClaims=[{"name": "gpu", "resourceClaimName": "shared"}])
    path = write(
        tmp_path,
        at_start(node("a", 64), node("b"), device_class(), devices("a", 1), devices("b", 1)),
        [(9, "ADDED", claim("shared")), (11, "MODIFIED", allocated(claim("shared"), "b", "user"))],
        placing(user, "b", 20),
    )
    assert lives(path)["user"][0] == "a"


@pytest.mark.slow
def test_compare_and_plan_run_on_history(tmp_path):
    nodes = [node(name, labels={"schedsim.io/pool": "general"}) for name in "abcde"]
    jobs = [
        placing(pod(f"p{n}", 2), "abcde"[n % 5], 10 * n + 10, end=10 * n + 45) for n in range(9)
    ]
    changes = [
        (5, "MODIFIED", merged(each, {"metadata": {"labels": {"x": "y"}}})) for each in nodes
    ]
    path = write(tmp_path, at_start(*nodes), changes, *jobs)
    assert sim.plan(path, require="latency.max < 1s").sizes == {"general": 2}
    runs = sim.compare(path, variants={"as is": {}, "packed": packing()}, seeds=1).runs
    assert runs["pods.placed"].tolist() == [9, 9]
    assert runs["utilization.cpu.hours"].tolist() == pytest.approx([9 * 2 * 35 / 3600] * 2, 0.01)


def test_a_recorded_quota_holds_later_pods_back(tmp_path):
    """Here the first pod is placed late, and so still uses the quota when the second comes."""
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}}
    start = at_start(node("a", unschedulable=True), quota | {"spec": {"hard": {"pods": 1}}})
    pods = placing(pod("first"), "a", 1, end=21) + placing(pod("second"), "a", 25, end=30)
    found = lives(write(tmp_path, start, [(15, "MODIFIED", node("a"))], pods))
    assert found["second"][2] >= found["first"][3] > 25


def with_readiness(manifest, ready):
    return bound(manifest, "a", conditions=[{"type": "Ready", "status": str(ready)}])


@pytest.mark.parametrize(
    ("first", "later", "unready", "warns"),
    [(False, False, 1, False), (False, True, 0, False), (True, False, 0, True)],
)
@pytest.mark.parametrize("steady", [True, False])
def test_a_first_pod_is_unready_only_if_it_stays_so(tmp_path, first, later, unready, warns, steady):
    replicas = owner("ReplicaSet", "web", WEB, replicas=1)
    web = owned(WEB, replicas)
    start = at_start(node("a"), replicas, with_readiness(web, first))
    changes = [(5, "MODIFIED", with_readiness(web, later)), (3600, "ADDED", node("b"))]
    passing = [] if steady else placing(owned(pod("extra"), replicas), "a", 10, end=20)
    # This budget lets the pod be evicted only if it is not Ready.
    start += at_start(budget(minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow"))
    drain = {"events": [{"at": "1m", "drain": "a"}]}
    result = sim.run(write(tmp_path, start, changes, passing), drain)
    assert (result.pods["state"] == "evicted").sum() == unready
    assert any("count as Ready" in text for text in result.summary()["warnings"]) == warns


@pytest.mark.parametrize("kind", [kind for kind in VERSIONS if kind != "Cache"])
def test_an_operators_workload_is_simulated_only_if_its_pods_stay(tmp_path, kind):
    objects = dump_of(kind)
    start = at_start(node("a", 16), *objects)
    scale = {"events": [{"at": "1m", "scale": {f"{kind}/web": 5}}]}
    assert len(lives(write(tmp_path, start), scale)) == 5
    assert len(lives(write(tmp_path, start, [(30, "DELETED", objects[-1])]))) == 3
