"""Manifests and patches change an object as kubectl does."""

import json

import pytest

import sim
from sim.inputs.loading import load
from tests.inputs.dumped import PROXY, cores, running
from tests.inputs.support import of_kind, timeline
from tests.manifests import node, placed, scenario, started, workload

NODE = node("n1", 16, labels={"disk": "ssd"})
SELECTING = {"nodeSelector": {"disk": "ssd"}}


def pod_spec(*inputs):
    return of_kind(timeline(*inputs), "Deployment")["web"]["spec"]["template"]["spec"]


def patching(**spec):
    return scenario(patch={"deployment/web": {"spec": {"template": {"spec": spec}}}})


def test_absent_replicas_stay(tmp_path):
    dump, new = [NODE, *running(replicas=3)], workload("Deployment", cpu=2)
    (tmp_path / "new.json").write_text(json.dumps(new))
    event = scenario(events=[{"at": "1m", "apply": str(tmp_path / "new.json")}])
    assert cores(sim.run(dump, new)) == [2] * 3
    assert cores(sim.run(dump, event)) == [2] * 3
    assert cores(sim.run(load(dump).variant(new)[0])) == [2] * 3
    assert cores(sim.run(dump, workload("Deployment", cpu=2, replicas=1))) == [2]
    simulation = started(*dump)
    simulation.apply(new)
    simulation.advance(600)
    assert len(placed(simulation)) == 3


def test_an_unchanged_manifest_rolls_nothing_out_after_a_restart():
    dump = running()
    for each in dump[:2]:
        each["spec"]["template"]["metadata"]["annotations"] = {
            "kubectl.kubernetes.io/restartedAt": "yesterday"
        }
    assert sorted(sim.run(NODE, dump, workload("Deployment")).pods["name"]) == ["web-0", "web-1"]


def last_applied(**fields):
    manifest = json.dumps(workload("Deployment", **fields))
    return {"kubectl.kubernetes.io/last-applied-configuration": manifest}


@pytest.mark.parametrize(
    ("annotations", "stays"),
    [
        (last_applied(pod_spec=SELECTING), False),
        (last_applied(), True),
        ({"meta.helm.sh/release-name": "web"}, False),
        ({}, True),
    ],
    ids=["applied before", "set by another", "Helm", "never applied"],
)
def test_a_field_goes_only_if_the_last_manifest_had_it(tmp_path, annotations, stays):
    dump = running(pod_spec=SELECTING)
    dump[0]["metadata"]["annotations"] = annotations
    (tmp_path / "dump.json").write_text(json.dumps([NODE, *dump]))
    inputs = (tmp_path / "dump.json", workload("Deployment"))
    assert ("nodeSelector" in pod_spec(*inputs)) == stays
    assert any("keeps the present nodeSelector" in w for w in timeline(*inputs).warnings) == stays
    removing = workload("Deployment", pod_spec={"nodeSelector": None})
    assert "nodeSelector" not in pod_spec(tmp_path / "dump.json", removing)


def test_a_container_that_the_last_manifest_had_goes(tmp_path):
    last = workload("Deployment")
    last["spec"]["template"]["spec"]["containers"].append(PROXY | {"args": ["--key=hunter2"]})
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(last)}
    deployment = running()[0]
    deployment["metadata"]["annotations"] = annotations
    deployment["spec"]["template"]["spec"]["containers"] += [PROXY, PROXY | {"name": "debug"}]
    (tmp_path / "dump.json").write_text(json.dumps([NODE, deployment]))
    containers = pod_spec(tmp_path / "dump.json", workload("Deployment"))["containers"]
    assert [each["name"] for each in containers] == ["main", "debug"]
    assert "hunter2" not in repr(timeline(tmp_path / "dump.json").documents)


def test_a_written_object_is_replaced():
    old = workload("Deployment", pod_spec=SELECTING)
    assert "nodeSelector" not in pod_spec(old, workload("Deployment"))


@pytest.mark.parametrize(
    ("containers", "expected"),
    [
        ([{"name": "main", "image": "v2"}], 1),
        ([PROXY], 1.5),
        ([PROXY, {"name": "main", "$patch": "delete"}], 0.5),
        ([PROXY, {"$patch": "replace"}], 0.5),
        ([{"resources": {"requests": {"cpu": 3}}}], 3),
    ],
    ids=["merge", "add", "delete", "replace", "no name"],
)
def test_containers_merge_by_name(containers, expected):
    assert cores(sim.run(NODE, running(), patching(containers=containers))) == [expected] * 2


def test_lists_without_a_key_are_replaced():
    old = workload("Deployment", pod_spec={"tolerations": [{"key": "a"}]})
    assert pod_spec(old, patching(tolerations=[{"key": "b"}]))["tolerations"] == [{"key": "b"}]
