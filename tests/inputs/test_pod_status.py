"""A dumped pod's readiness, resize and nomination are read, from a file as from a mapping."""

import json

import pytest

import sim
from tests.inputs.dumped import dumped, inspected, running
from tests.manifests import node, placed, pod, scenario, started

NOT_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


@pytest.fixture(params=["file", "mappings"])
def given(request, tmp_path):
    def give(*objects):
        (tmp_path / "dump.json").write_text(json.dumps(objects))
        return [tmp_path / "dump.json"] if request.param == "file" else list(objects)

    return give


@pytest.mark.parametrize(
    ("status", "state"),
    [(READY, "evicted"), (NOT_READY, "running"), ({"phase": "Pending"}, "running")],
)
def test_a_pod_that_is_not_ready_blocks_the_drain_of_its_sibling(given, status, state):
    *objects, other = running()
    other = other | {"spec": other["spec"] | {"nodeName": "n2"}, "status": status}
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}
    dump = given(node("n1"), node("n2"), *objects, other, budget | {"metadata": {"name": "web"}})
    result = sim.run(dump, scenario(events=[{"at": "1m", "drain": "n1"}]))
    assert result.pods.set_index("name")["state"]["web-0"] == state


def test_availability_lacks_the_pod_until_a_rollout_replaces_it(given):
    *objects, other = running()
    dump = given(node("n1"), *objects, other | {"status": NOT_READY})
    assert inspected(dump)["learned"]["not_ready"] == ["default/web-1"]
    assert sim.run(dump, until="1h").summary()["availability"]["mean"] == 0.5
    restart = scenario(events=[{"at": "30m", "restart": "deployment/web"}])
    mean = sim.run(dump, restart, until="1h").summary()["availability"]["mean"]
    assert mean == pytest.approx(0.75, abs=0.01)


def test_a_pod_that_is_not_ready_still_finishes(given):
    busy = dumped(pod("busy", run="1m", nodeName="n1")) | {"status": NOT_READY}
    assert list(sim.run(given(node("n1"), busy)).pods["state"]) == ["finished"]


@pytest.mark.parametrize(
    ("spec", "allocated", "actual", "reason", "counted"),
    [(1, 3, 3, "", 3), (1, 1, 3, "", 3), (3, 1, 1, "Deferred", 3), (9, 1, 1, "Infeasible", 1)],
)
def test_a_resize(given, spec, allocated, actual, reason, counted):
    container = {"name": "main", "allocatedResources": {"cpu": allocated}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [container | {"resources": {"requests": {"cpu": actual}}}],
    }
    dump = given(node("n1"), dumped(pod("resized", spec, nodeName="n1")) | {"status": status})
    assert inspected(dump)["resources"]["cpu"]["bound"] == counted


def test_a_nominated_pod_waits_for_its_victim_and_preempts_no_other(given):
    victim = pod("victim", 4, nodeName="n2", priority=5)
    victim = dumped(victim, deletionTimestamp="2026-03-01T00:00:30Z")
    target = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    victim["status"] = {"phase": "Running", "conditions": [target]}
    nominee = dumped(pod("nominee", 4, priority=9))
    nominee["status"] = {"phase": "Pending", "nominatedNodeName": "n2"}
    bystander = dumped(pod("bystander", 4, nodeName="n1"))
    simulation = started(*given(node("n1"), node("n2"), bystander, victim, nominee), seconds=60)
    assert placed(simulation) == {"bystander": "n1", "nominee": "n2"}


@pytest.mark.parametrize(("nominated", "winner"), [("n1", "nominee"), ("gone", "first")])
def test_room_is_kept_for_a_nominated_pod(given, nominated, winner):
    nominee = dumped(pod("nominee", 4)) | {"status": {"nominatedNodeName": nominated}}
    simulation = started(*given(node("n1"), dumped(pod("first", 4)), nominee))
    assert [name for name, at in placed(simulation).items() if at] == [winner]
