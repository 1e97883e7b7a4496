"""New pods get what a dump shows that admission gave the old ones."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from tests.inputs.dumped import (
    PROXY,
    cores,
    dumped,
    inject,
    inspected,
    new_spec,
    pod_of,
    revision_of,
    running,
)
from tests.manifests import GPU, ZONE, near, node, owned_by, pod, scenario, spread, workload

NODES = [node("n1", 16, zone="a"), node("n2", 16, zone="b")]
RESTART = scenario(events=[{"at": "1m", "restart": "deployment/web"}])
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def in_zones(*zones, key=ZONE):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(zones)}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def with_cpu(cpu, kind="deployment"):
    container = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
    return {f"{kind}/web": {"spec": {"template": {"spec": {"containers": [container]}}}}}


def asking(cpu):
    return lambda spec: spec["containers"][0]["resources"].update(requests={"cpu": cpu})


def learned(*objects):
    return [each["addition"] for each in inspected([*NODES, *objects])["learned"]["additions"]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (RESTART, [1.5] * 2),
        (scenario(events=[{"at": "1m", "scale": {"deployment/web": 3}}]), [1.5] * 3),
        (scenario(events=[{"at": "1m", "drain": "n1"}]), [1.5] * 2),
        (scenario(load=2), [1.5] * 4),
        (scenario(patch=with_cpu(2)), [2.5] * 2),
        (scenario(patch={"pod/*": None}), [1.5] * 2),
        (workload("Deployment", cpu=3), [3.5] * 2),
        (RESTART | {"patch": {"deployment/web": {"schedsim.io/admitted": False}}}, [1] * 2),
    ],
    ids=["restart", "scale", "drain", "load", "patch", "no pods left", "apply", "turned off"],
)
def test_new_pods_get_the_sidecar(change, expected):
    assert cores(sim.run([*NODES, *running(inject), change])) == expected


def test_a_deployment_stands_in_for_a_replica_set_that_was_not_dumped():
    deployment, _, *pods = running(inject)
    assert cores(sim.run([*NODES, deployment, *pods, scenario(load=2)])) == [1.5] * 4


def test_a_canary_gets_the_sidecar_and_a_stranger_does_not():
    canary = workload("Deployment", cpu=2) | {"metadata": {"name": "canary"}}
    objects = [*NODES, *running(inject), canary, workload("Deployment", "other", cpu=3)]
    assert cores(sim.run(objects)) == [1.5, 1.5, 2.5, 3]


def test_a_cron_jobs_next_run_gets_what_a_finished_pod_got():
    job = dumped(owned_by("CronJob/web", workload("Job", "web-29000000", run="1h")))
    job["status"] = {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}
    spec = {"schedule": "5 0 * * *", "jobTemplate": {"spec": job["spec"]}}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "web"}, "spec": spec}
    done = pod_of(job, "done", admit=inject, status={"phase": "Succeeded"})
    assert cores(sim.run([*NODES, dumped(cron), job, done], until="10m")) == [1.5]


ADDITIONS = {
    "the container proxy (cpu 500m)": inject,
    "the init container proxy (cpu 500m)": lambda spec: spec.update(
        initContainers=[PROXY | {"name": "proxy", "restartPolicy": "Always"}]
    ),
    "requests for the container main (cpu 2 in place of 1)": asking(2),
    "the node selector kubernetes.io/os=linux": lambda spec: spec.update(
        nodeSelector={"kubernetes.io/os": "linux"}
    ),
    "a toleration of spot=yes": lambda spec: spec["tolerations"].insert(
        0, {"key": "spot", "value": "yes"}
    ),
    f"a required node affinity on {ZONE}": lambda spec: spec.setdefault("affinity", {}).update(
        in_zones("a")["affinity"]
    ),
    f"a required pod anti-affinity over {ZONE}": lambda spec: spec.setdefault(
        "affinity", {}
    ).update(near("podAntiAffinity", ZONE, "db")["affinity"]),
    f"a topology spread over {ZONE}": lambda spec: spec.update(spread(ZONE, "web")),
    "the scheduler packer": lambda spec: spec.update(schedulerName="packer"),
    "the PriorityClass high": lambda spec: spec.update(
        priorityClassName="high", priority=9, preemptionPolicy="Never"
    ),
}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(sorted(ADDITIONS))))
def test_a_new_pod_is_like_a_dumped_one_and_inspect_says_why(chosen):
    def admit(spec):
        for text in chosen:
            ADDITIONS[text](spec)

    objects = running(admit, replicas=1)
    like_dumped = dumped(pod("bare")) | {"spec": objects[-1]["spec"]}
    simulation = sim.Simulation()
    simulation.apply(like_dumped)
    assert new_spec(*NODES, *objects) == simulation._world.pods()[0].spec
    assert set(learned(*objects)) == chosen


def test_a_learned_request_gives_way_to_an_edit():
    objects = [*NODES, *running(asking(3))]
    assert cores(sim.run([*objects, RESTART])) == [3, 3]
    assert cores(sim.run([*objects, scenario(patch=with_cpu(2))])) == [2, 2]


def test_a_term_that_was_narrowed_stays_narrowed():
    def narrow(spec):
        (term,) = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        term["matchExpressions"].append({"key": ZONE, "operator": "NotIn", "values": ["b"]})

    result = sim.run([*NODES, *running(narrow, pod_spec=in_zones("a", "b")), scenario(load=3)])
    assert list(result.pods["node"]) == ["n1"] * 6


def test_the_newest_pod_decides():
    deployment, replica_set = running(replicas=0)

    def pods(old, new):
        return pod_of(replica_set, "a", admit=new, day=2), pod_of(replica_set, "b", admit=old)

    assert learned(deployment, replica_set, *pods(None, inject))
    assert not learned(deployment, replica_set, *pods(inject, None))


def test_a_choice_that_differs_from_pod_to_pod_is_not_learned():
    deployment, replica_set = running(replicas=0)
    pods = [
        pod_of(replica_set, z, admit=lambda s, z=z: s.update(in_zones(z), nodeSelector={ZONE: z}))
        for z in "ab"
    ]
    assert not learned(deployment, replica_set, *pods)


def test_an_old_revision_is_not_admission():
    old = dumped(workload("Deployment", cpu=2, pod_spec={"nodeSelector": {ZONE: "a"}}))
    inject(old["spec"]["template"]["spec"])
    replica_set, new = revision_of(old), dumped(workload("Deployment", image="v2"))
    assert not learned(new, replica_set, pod_of(replica_set, "a"))
    assert not learned(new, pod_of(replica_set, "a"))


@pytest.mark.parametrize(("revision", "count"), [("web-old", 0), ("web-new", 1)])
def test_only_a_stateful_sets_updated_pods_count(revision, count):
    owner = dumped(workload("StatefulSet")) | {"status": {"updateRevision": "web-new"}}
    member = pod_of(owner, "web-0", admit=inject, labels={"controller-revision-hash": revision})
    assert len(learned(owner, member)) == count


def test_a_patch_of_a_stateful_set_is_not_admission(tmp_path):
    owner = dumped(workload("StatefulSet", replicas=1))
    owner["status"] = {"updateRevision": "web-1", "observedGeneration": 1}
    member = pod_of(owner, "web-0", admit=inject, labels={"controller-revision-hash": "web-1"})
    path = tmp_path / "dump.json"
    path.write_text(json.dumps([*NODES, owner, member]))
    assert cores(sim.run(path, scenario(patch=with_cpu(2, "statefulset")))) == [2.5]
    assert cores(sim.run(path, workload("StatefulSet", cpu=3))) == [3.5]


def test_what_the_daemon_set_controller_adds_is_not_learned():
    def admit(spec):
        inject(spec)
        field = {"key": "metadata.name", "operator": "In", "values": ["n1"]}
        terms = {"nodeSelectorTerms": [{"matchFields": [field]}]}
        spec["affinity"] = {"nodeAffinity": {REQUIRED: terms}}
        spec["tolerations"] = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]

    owner = dumped(workload("DaemonSet"))
    objects = [owner, pod_of(owner, "web-a", admit=admit)]
    assert learned(*objects) == ["the container proxy (cpu 500m)"]
    assert cores(sim.run([*NODES, *objects])) == [1.5, 1.5]


def test_the_selector_that_match_label_keys_leave_is_not_learned():
    rule = near("podAntiAffinity", ZONE, "web")
    rule["affinity"]["podAntiAffinity"][REQUIRED][0]["matchLabelKeys"] = ["pod-template-hash"]

    def admit(spec):
        merged = {"key": "pod-template-hash", "operator": "In", "values": ["abc"]}
        (term,) = spec["affinity"]["podAntiAffinity"][REQUIRED]
        term["labelSelector"]["matchExpressions"] = [merged]

    assert not learned(*running(admit, pod_spec=rule))


def test_a_limit_range_of_the_dump_can_still_be_changed():
    def limits(memory):
        return {"spec": {"limits": [{"type": "Container", "defaultRequest": {"memory": memory}}]}}

    header = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}}
    objects = running(lambda s: s["containers"][0]["resources"]["requests"].update(memory="1Gi"))
    assert learned(*objects) == ["requests for the container main (memory 1024Mi)"]
    assert not learned(*objects, dumped(header | limits("1Gi")))


TAINT = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
TOLERATION = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}


def tolerating(spec):
    spec["tolerations"].append(TOLERATION)


@pytest.mark.parametrize(
    ("labels", "others", "placed"),
    [
        ({}, [], False),
        ({"eks.amazonaws.com/nodegroup": "gpu"}, [], True),
        ({"cloud.google.com/gke-nodepool": "gpu"}, [], True),
        ({"kubernetes.azure.com/cluster": "mine"}, [], True),
        ({}, running(tolerating, pod_spec={"more": {GPU: 1}}), True),
        ({}, running(tolerating, pod_spec={"more": {GPU: 1}})[2:], True),
        ({}, running(pod_spec={"more": {GPU: 1}, "tolerations": [TOLERATION]}), False),
    ],
    ids=["plain", "EKS", "GKE", "AKS", "shown", "shown by pods alone", "written by the author"],
)
def test_extended_resource_toleration(labels, others, placed):
    gpus = node("n1", 16, labels=labels, more={GPU: 4}, taints=TAINT)
    result = sim.run([gpus, *copy.deepcopy(others), pod("train", more={GPU: 1}), pod("plain")])
    states = result.pods.set_index("name")["state"]
    assert (states["train"] == "running") == placed
    assert states["plain"] == "unplaceable"
