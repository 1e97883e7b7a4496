"""Record the real kube-scheduler at work, and audit and replay the recording."""

import json
import random
import signal
from contextlib import closing

import pytest

import sim
from sim.inputs.documents.patches import merged
from tests.live.control_plane import MISSING, ControlPlane
from tests.live.support import events_of, lines_of, manual_role, recorder, schedsim
from tests.manifests import HOST, ZONE, near, node, pod, spread
from tests.recordings import claim, device_class, devices, owner, packing

pytest.importorskip("kubernetes")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(MISSING), reason=f"not on PATH: {', '.join(MISSING)}"),
]

PODS, PREEMPTIONS, REPLICAS = 320, 3, 8
BOUND, MARKERS = PODS + 2 * PREEMPTIONS + REPLICAS, 2
AT_ONCE = {"terminationGracePeriodSeconds": 0}
RESERVED = {"key": "reserved", "effect": "NoSchedule"}
WEB = owner("ReplicaSet", "web", pod("web", labels={"app": "web"}), replicas=0)


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def furnish(plane):
    plane.grant_to_reader(manual_role())
    objects = [device_class(), claim("gpu", "ResourceClaimTemplate")]
    objects.append(merged(WEB, {"metadata": {"uid": None}}))
    for name, value in (("low", 10), ("high", 1000)):
        objects.append(named("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
    for n in range(30):
        labels = {"disk": "ssd" if n % 4 else "hdd"}
        objects.append(node(f"n{n}", 16 << n % 3, f"{64 << n % 2}Gi", f"z{n // 10}", labels))
        objects += [devices(f"n{n}", 4)] if n % 2 else []
    for n in range(PREEMPTIONS):
        objects.append(node(f"r{n}", 4, zone="z0", labels={"reserved": "yes"}, taints=[RESERVED]))
    for each in objects:
        plane.create(each)


def some_pod(number, rng):
    app = f"app{rng.randrange(4)}"
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "app0"}}}
    on_ssd = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    app, spec = rng.choice(
        [
            (app, {}),
            ("zonal", spread(ZONE, "zonal")),
            (app, spread(HOST, app, action="ScheduleAnyway")),
            (f"apart{number // 40}", near("podAntiAffinity", HOST, f"apart{number // 40}")),
            (f"close{number // 40}", near("podAffinity", ZONE, f"close{number // 40}")),
            (
                app,
                {
                    "affinity": {
                        "podAffinity": {preferred: [{"weight": 9, "podAffinityTerm": term}]}
                    }
                },
            ),
            (
                app,
                {"affinity": {"nodeAffinity": {preferred: [{"weight": 5, "preference": on_ssd}]}}},
            ),
            (app, {"nodeSelector": {"disk": "hdd"}}),
            (app, {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
        ]
    )
    cpu, memory = f"{rng.randrange(100, 2000, 50)}m", f"{rng.randrange(256, 6000, 64)}Mi"
    spec |= {"priorityClassName": rng.choice(["low", "high"])} | AT_ONCE
    made = pod(f"p{number}", cpu, labels={"app": app}, more={"memory": memory}, **spec)
    made["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    return made


def place(plane, manifest):
    plane.create(manifest)
    plane.until(lambda: plane.get(manifest)["spec"].get("nodeName"), manifest["metadata"]["name"])


def remove(plane, manifest):
    held = plane.get(manifest)["status"].get("resourceClaimStatuses", [])
    plane.delete(manifest)
    for each in (claim(entry["resourceClaimName"]) for entry in held):
        plane.until(
            lambda each=each: not (plane.get(each) or {}).get("status"), "a claim's release"
        )


def catch_up(plane, path, name):
    """What comes and goes before the recorder is watching again is lost to any client."""
    for marker in (pod(name, schedulerName="nobody", **AT_ONCE), claim(name)):
        plane.create(marker)
        plane.until(lambda m=marker: ("ADDED", name) in events_of(path, m["kind"]), "the recorder")
        plane.delete(marker)


def drive(plane, path):
    rng, running = random.Random(8), []
    for number in range(PODS):
        if number == PODS // 2:
            catch_up(plane, path, "before")
            plane.restart_api_server()
        if number == PODS // 2 + 3:  # these three may be bound while the watch is broken
            catch_up(plane, path, "after")
        running.append(some_pod(number, rng))
        place(plane, running[-1])
        if number % 4 == 3:
            remove(plane, running.pop(rng.randrange(len(running) - 1)))
    reserved = {"nodeSelector": {"reserved": "yes"}, "tolerations": [RESERVED], **AT_ONCE}
    for level in ("low", "high"):
        for number in range(PREEMPTIONS):
            place(plane, pod(f"{level}{number}", 3, priorityClassName=level, **reserved))
    # These come all at once, and are spread by default.
    plane.patch(WEB, {"spec": {"replicas": REPLICAS}})

    def recorded_bindings():
        pods = (each["object"] for each in lines_of(path) if each["object"]["kind"] == "Pod")
        return {each["metadata"]["uid"] for each in pods if each.get("spec", {}).get("nodeName")}

    plane.until(lambda: len(recorded_bindings()) == BOUND, "all bindings")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Give a folder with `recording.jsonl`, and the final `snapshot.json` and `pods.json`."""
    folder = tmp_path_factory.mktemp("cluster")
    with closing(ControlPlane(folder)) as plane:
        plane.start()
        furnish(plane)
        snapshot = ["snapshot", "--kubeconfig", plane.reader, "-o", folder / "snapshot.json"]
        plane.until(lambda: "Saved" in schedsim(*snapshot).stderr.partition("\n")[0], "the role")
        with recorder(plane.reader, folder / "recording.jsonl") as process:
            drive(plane, folder / "recording.jsonl")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        assert schedsim(*snapshot).returncode == 0
        (folder / "pods.json").write_text(json.dumps(plane.all_like(pod("any"))))
    return folder


def test_the_simulator_makes_the_real_decisions(folder):
    audit = sim.audit(folder / "recording.jsonl")
    assert audit.decisions == BOUND
    assert audit.feasible == audit.decisions, audit
    assert audit.best >= 0.99 * audit.decisions, audit


def test_a_wrong_configuration_shows(folder):
    audit = sim.audit(folder / "recording.jsonl", packing())
    assert audit.best < 0.6 * audit.decisions


def test_the_restart_loses_and_doubles_nothing(folder):
    events = events_of(folder / "recording.jsonl", "Pod")
    added, deleted = ([n for verb, n in events if verb == v] for v in ("ADDED", "DELETED"))
    real = {each["metadata"]["name"] for each in json.loads((folder / "pods.json").read_text())}
    assert len(added) == len(set(added)) == BOUND + MARKERS
    assert sorted(deleted) == sorted(set(added) - real)
    assert len(deleted) == PODS // 4 + PREEMPTIONS + MARKERS
    assert "hunter2" not in (folder / "recording.jsonl").read_text()


def test_the_replay_makes_each_pod_once(folder):
    """A pod that is preempted here tries again, under the same name."""
    pods = sim.run(folder / "recording.jsonl").pods
    added = [name for verb, name in events_of(folder / "recording.jsonl", "Pod") if verb == "ADDED"]
    assert set(pods.name) == set(added)
    assert pods[pods.state != "preempted"].name.is_unique
    assert not pods.state.isin(["waiting", "unplaceable"]).any()


def test_a_snapshot_holds_every_pod_where_it_is(folder):
    simulation = sim.Simulation()
    simulation.apply(folder / "snapshot.json")
    simulation.advance(60)
    real = json.loads((folder / "pods.json").read_text())
    assert simulation.state()["pods"] == {
        f"default/{each['metadata']['name']}": {"node": each["spec"]["nodeName"]} for each in real
    }
