"""A real cluster's snapshot, taken with the manual's role, gives the result of its full dump."""

import json
from contextlib import closing

import pytest

import sim
from sim.inputs.documents.patches import merged
from tests.live.control_plane import MISSING, ControlPlane
from tests.live.support import manual_role, schedsim
from tests.manifests import deployment, job, node, pod

pytest.importorskip("kubernetes")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(MISSING), reason=f"not on PATH: {', '.join(MISSING)}"),
]

SECRET_ENV = [{"name": "HUNTER2", "value": "hunter2"}]
VOLCANO = "actions: allocate\ntiers: [{plugins: [{name: predicates}, {name: binpack}]}]\n"


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def furnish(plane):
    """Create a Deployment with injected sidecars and a pod that is not Ready, under a quota."""
    plane.grant_to_reader(manual_role())
    web = deployment("web", 2, nodeSelector={"kubernetes.io/os": "linux"})
    web["spec"]["template"]["spec"]["containers"][0]["env"] = SECRET_ENV
    notes = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(web)}
    made = [node(name, 8, labels={"kubernetes.io/os": "linux"}) for name in "ab"]
    made += [merged(web, {"metadata": {"annotations": notes}})]
    made += [core("ResourceQuota", "team", spec={"hard": {"requests.cpu": "13"}})]
    made += [
        core("ConfigMap", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": VOLCANO})
    ]
    made += [core("ConfigMap", "private", data={"key": "hunter2"})]
    for each in made:
        plane.create(each)
    real = plane.get(web)
    template = merged(
        real["spec"]["template"], {"metadata": {"labels": {"pod-template-hash": "x"}}}
    )
    spec = {"replicas": 2, "selector": real["spec"]["selector"], "template": template}
    replica_set = controlled_by(real, {**web, "kind": "ReplicaSet", "spec": spec}, "web-x")
    plane.create(replica_set)
    sidecar = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "500m"}}}
    for name, ready in (("web-x-1", "True"), ("web-x-2", "False")):
        one = controlled_by(plane.get(replica_set), core("Pod", name) | template, name)
        containers = [*one["spec"]["containers"], sidecar]
        plane.create(merged(one, {"spec": {"nodeName": "a", "containers": containers}}))
        condition = {"type": "Ready", "status": ready, "message": "hunter2"}
        plane.patch(one, {"status": {"phase": "Running", "conditions": [condition]}}, "/status")
    shrinking = pod("shrinking", 1, nodeName="b")
    plane.create(shrinking)
    actual = {"name": "main", "image": "app", "resources": {"requests": {"cpu": "3"}}}
    status = {"phase": "Running", "containerStatuses": [actual]}
    plane.patch(shrinking, {"status": status}, "/status")
    return [*made[1:-1], replica_set, shrinking]


def controlled_by(owner, child, name):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return merged(child, {"metadata": {"name": name, "ownerReferences": [reference]}})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Give a folder with `dump.json`, `snapshot.json` and `recording.jsonl` of one state."""
    folder = tmp_path_factory.mktemp("cluster")
    with closing(ControlPlane(folder)) as plane:
        plane.start(scheduling=False)
        items = [
            item | {key: like[key] for key in ("apiVersion", "kind")}
            for like in furnish(plane)
            for item in plane.all_like(like)
        ]
        (folder / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
        for words in (["snapshot"], ["record", "--duration", "1s"]):
            path = folder / ("snapshot.json" if len(words) == 1 else "recording.jsonl")
            done = schedsim(*words, "--kubeconfig", plane.reader, "-o", path)
            assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    return folder


def outcome(path, *events):
    result = sim.run(path, {"kind": "Scenario", "events": list(events)}, until="10m")
    summary = result.summary()
    parts = {key: summary[key] for key in ("pods", "utilization", "availability")}
    return parts | {"nodes": sorted(result.pods.node.dropna())}


GANG = job("batch", 2, run=60, schedulerName="volcano")


@pytest.mark.parametrize("name", ["snapshot.json", "recording.jsonl"])
@pytest.mark.parametrize(
    ("event", "placed"),
    [
        ({"scale": {"deployment/web": 12}}, 4),  # The quota has 7 cores left, at 1.5 a pod.
        ({"apply": [GANG]}, 2),
        ({"apply": [deployment("web", 2, cpu=2)]}, 2),
    ],
    ids=["scale", "volcano", "rollout"],
)
def test_the_result_is_that_of_the_full_dump(folder, name, event, placed):
    whole = outcome(folder / "dump.json", {"at": "1m"} | event)
    assert outcome(folder / name, {"at": "1m"} | event) == whole
    assert len(whole["nodes"]) == 3 + placed


@pytest.mark.parametrize("name", ["snapshot.json", "recording.jsonl"])
def test_nothing_private_is_saved(folder, name):
    assert "hunter2" not in (folder / name).read_text().lower()
