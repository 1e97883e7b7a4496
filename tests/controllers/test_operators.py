"""Operators' kinds that keep replicas make pods, as manifests and in dumps."""

import pytest

import sim
from tests.controllers.support import budget, dump_file, play, running, warnings_of
from tests.manifests import node, scenario, started, workload

NODES = [node("a", cpu=16), node("b", cpu=16)]
VERSIONS = {
    "Rollout": "argoproj.io/v1alpha1",
    "CloneSet": "apps.kruise.io/v1alpha1",
    "StatefulSet": "apps.kruise.io/v1beta1",
    "DeploymentConfig": "apps.openshift.io/v1",
    "Prometheus": "monitoring.coreos.com/v1",
    "Alertmanager": "monitoring.coreos.com/v1",
    "Cache": "example.com/v1",
}
TITLES = {kind: f"{kind.lower()}/default/web" for kind in VERSIONS} | {
    "Prometheus": "statefulset/default/prometheus-web",
    "Alertmanager": "statefulset/default/alertmanager-web",
}
SPEC = workload("Deployment")["spec"]
HASH = "rollouts-pod-template-hash"
every_kind = pytest.mark.parametrize("kind", VERSIONS)


def framework(kind="Cache", group="example.com", **spec):
    header = {"apiVersion": "schedsim.io/v1", "kind": "Framework", "metadata": {"name": "f"}}
    return header | {"spec": {"group": group, "kind": kind, **spec}}


CACHE = framework(workload={"template": "spec.pod", "replicas": "spec.size"})


def one(kind, replicas=3, **more):
    spec = SPEC | {"replicas": replicas}
    if kind in ("Prometheus", "Alertmanager"):
        spec = {"replicas": replicas, "resources": {"requests": {"cpu": 1}}}
        spec["podMetadata"] = {"labels": {"app": "web"}}
    elif kind == "Cache":
        spec = {"size": replicas, "pod": SPEC["template"]}
    header = {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": {"name": "web"}}
    return header | {"spec": spec | more}


def seen(manifest, name=None, owner=None):
    meta = manifest["metadata"] | {"uid": "u", "name": name or manifest["metadata"]["name"]}
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        meta["ownerReferences"] = [
            reference | {"name": owner["metadata"]["name"], "controller": True}
        ]
    return manifest | {"metadata": meta}


def dump_of(kind, with_sets=True):
    """Return the object with what its operator would have made of it."""
    owner = source = seen(one(kind))
    template, prefix = SPEC["template"], "web"
    between = {
        "Rollout": ("apps/v1", "ReplicaSet", "web-abc", {HASH: "abc"}),
        "DeploymentConfig": ("v1", "ReplicationController", "web-7", {"deployment": "web-7"}),
        "Prometheus": ("apps/v1", "StatefulSet", "prometheus-web", {}),
        "Alertmanager": ("apps/v1", "StatefulSet", "alertmanager-web", {}),
    }
    if kind in between:
        version, set_kind, prefix, labels = between[kind]
        template = template | {"metadata": {"labels": {"app": "web"} | labels}}
        spec = {"replicas": 3, "template": template}
        made = {"apiVersion": version, "kind": set_kind, "metadata": {}, "spec": spec}
        owner = seen(made, prefix, source)
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"]}
    pod["spec"] = template["spec"] | {"nodeName": "a"}
    pods = [seen(pod, f"{prefix}-{i}", owner) for i in range(3)]
    return [source, *([owner] if with_sets and owner is not source else []), *pods]


@pytest.fixture(params=["manifest", "dump", "dump without sets"])
def inputs(request, kind, tmp_path):
    if request.param == "manifest":
        return [CACHE, *NODES, one(kind)]
    return [CACHE, dump_file(tmp_path, *NODES, *dump_of(kind, request.param == "dump"))]


def final(result, kind):
    rows = result.availability
    last = rows[rows["workload"] == TITLES[kind]].iloc[-1]
    return last["ready"], last["desired"]


@every_kind
def test_it_keeps_its_replicas(kind, inputs):
    result = play(*inputs)
    assert result.pods["workload"].tolist() == [TITLES[kind]] * 3
    assert final(result, kind) == (3, 3)
    assert not warnings_of(result)


@every_kind
@pytest.mark.parametrize("replicas", [1, 5])
def test_it_is_scaled(kind, inputs, replicas):
    result = play(*inputs, events=[{"at": "5m", "scale": {f"{kind}/web": replicas}}])
    assert (len(result.pods), len(running(result))) == (max(3, replicas), replicas)
    assert final(result, kind) == (replicas, replicas)


@every_kind
def test_load_scales_it_once(kind, inputs):
    result = play(*inputs, load=2)
    assert len(result.pods) == 6
    assert not warnings_of(result)


@every_kind
def test_a_restart_replaces_each_pod_once(kind, inputs):
    result = play(*inputs, events=[{"at": "5m", "restart": f"{kind}/web"}])
    assert (len(result.pods), len(running(result))) == (6, 3)
    assert running(result)["submitted_seconds"].min() >= 300


@every_kind
def test_deleting_it_deletes_its_pods(kind, inputs):
    assert running(play(*inputs, events=[{"at": "5m", "delete": f"{kind}/web"}])).empty


@every_kind
def test_a_drain_keeps_to_its_budget(kind, inputs):
    result = play(*inputs, budget(maxUnavailable=1), events=[{"at": "5m", "drain": "a"}])
    rows = result.availability
    assert rows[rows["time_seconds"] >= 300]["ready"].min() == 2
    assert running(result)["node"].tolist() == ["b"] * 3


@pytest.mark.parametrize("kind", ["Rollout", "CloneSet", "StatefulSet", "Prometheus"])
def test_a_patch_to_a_dumped_object_reaches_its_pods(kind, inputs):
    change = {"nodeSelector": {"kubernetes.io/hostname": "b"}}
    patch = {"spec": change if kind == "Prometheus" else {"template": {"spec": change}}}
    assert running(play(*inputs, patch={f"{kind}/web": patch}))["node"].tolist() == ["b"] * 3


@pytest.mark.parametrize("kind", ["Rollout", "CloneSet", "DeploymentConfig", "Prometheus"])
def test_new_pods_get_what_admission_gave_the_dumped_ones(kind, tmp_path):
    objects = dump_of(kind)
    proxy = {"name": "proxy", "image": "p", "resources": {"requests": {"cpu": 1}}}
    for pod in objects[-3:]:
        pod["spec"] = pod["spec"] | {"containers": [*pod["spec"]["containers"], proxy]}
    events = [{"at": "5m", "restart": f"{kind}/web"}]
    pods = play(dump_file(tmp_path, *NODES, *objects), events=events).pods
    assert pods["cpu.requested"].tolist() == [2] * 6


@pytest.mark.parametrize("kind", ["Rollout", "CloneSet", "Prometheus"])
def test_the_same_manifest_over_a_dump_changes_no_pod(kind, tmp_path):
    assert len(play(dump_file(tmp_path, *NODES, *dump_of(kind)), one(kind)).pods) == 3


@every_kind
def test_the_scale_subresource(kind):
    simulation = started(CACHE, *NODES, one(kind), seconds=60)
    simulation._world.controllers.scale(kind, "default/web", 4)
    simulation.advance(60)
    assert len(simulation.state()["pods"]) == 4


@every_kind
def test_fit_counts_its_pods(kind):
    assert sim.fit([CACHE, one(kind, 30)], into=NODES)
    assert not sim.fit(one(kind, 33), into=[CACHE, *NODES])


@pytest.mark.parametrize("kind", ["Rollout", "Prometheus"])
def test_a_plan_makes_room_for_it(kind):
    pools = scenario(pools={"p": {"nodes": 1, "allocatable": {"cpu": 4.5, "memory": "8Gi"}}})
    assert sim.plan(pools, one(kind, 10), workers=1).sizes == {"p": 3}


@pytest.mark.parametrize(
    ("kind", "fields", "at_first"),
    [
        ("Rollout", {"strategy": {"canary": {"maxSurge": 1, "maxUnavailable": 0}}}, 1),
        ("Rollout", {"strategy": {"canary": {}}}, 4),
        ("Rollout", {"strategy": {"blueGreen": {"activeService": "s"}}}, 8),
        ("DeploymentConfig", {"strategy": {"rollingParams": {"maxSurge": 3}}}, 3),
        ("CloneSet", {}, 2),
    ],
)
def test_a_rollout_follows_the_strategy(kind, fields, at_first):
    events = [{"at": "5m", "restart": f"{kind}/web"}]
    result = play(*NODES, one(kind, 8, **fields), events=events)
    assert (result.pods["submitted_seconds"] == 300).sum() == at_first


def test_blue_green_needs_room_for_both_sets():
    rollout = one("Rollout", 3, strategy={"blueGreen": {}})
    result = play(node("n", cpu=5), rollout, events=[{"at": "5m", "restart": "rollout/web"}])
    assert "the rollout is stuck, with 3 old pod(s)" in warnings_of(result)


def test_canary_steps_get_a_warning_only_in_a_rollout():
    rollout = one("Rollout", strategy={"canary": {"steps": [{"pause": {}}]}})
    assert not warnings_of(play(*NODES, rollout))
    restarted = play(*NODES, rollout, events=[{"at": "5m", "restart": "rollout/web"}])
    assert "spec.strategy.canary.steps is not modelled" in warnings_of(restarted)


@pytest.mark.parametrize(("scale_down", "left"), [("never", 5), ("onsuccess", 3)])
def test_a_rollout_takes_the_template_of_a_deployment(scale_down, left):
    reference = {"kind": "Deployment", "name": "web", "scaleDown": scale_down}
    rollout = one("Rollout", template=None, workloadRef=reference)
    assert len(running(play(*NODES, rollout, workload("Deployment", replicas=2)))) == left
    assert "there is no Deployment default/web" in warnings_of(play(*NODES, rollout))


def test_prometheus_has_shards_and_sidecars():
    sidecar = {"resources": {"requests": {"cpu": "200m"}}}
    reloader = {"name": "config-reloader", "resources": {"requests": {"memory": "20Mi"}}}
    pods = play(*NODES, one("Prometheus", 1, shards=2, thanos=sidecar, containers=[reloader])).pods
    assert sorted(pods["name"]) == ["prometheus-web-0", "prometheus-web-shard-1-0"]
    assert pods["cpu.requested"].tolist() == pytest.approx([1.21] * 2)


def test_a_framework_goes_before_what_is_built_in():
    own = framework("Rollout", "argoproj.io", podSets=[{"name": "x", "template": "spec.template"}])
    assert len(play(*NODES, own, one("Rollout")).pods) == 1


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([one("Rollout", -1)], "Rollout web: spec.replicas"),
        ([one("CloneSet", template=None)], "CloneSet web: spec.template: expected a pod template"),
        ([one("Rollout", strategy={"canary": {"maxSurge": "x"}})], "canary.maxSurge"),
        ([one("Prometheus", 10**6, shards=2)], "more than the limit"),
        ([framework()], "either podSets"),
        ([framework(workload={"fields": {"stratgy": "spec.s"}})], "did you mean strategy"),
    ],
)
def test_bad_input_is_refused(objects, message):
    with pytest.raises(sim.InputError, match=message):
        play(*NODES, *objects)


@pytest.mark.parametrize(
    ("version", "kind", "advice"),
    [("argoproj.io", "Workflow", "as Jobs"), ("template.openshift.io", "Template", "oc process")],
)
def test_what_makes_no_pods_says_what_to_do(version, kind, advice):
    manifest = {"apiVersion": f"{version}/v1", "kind": kind, "metadata": {"name": "x"}}
    assert advice in warnings_of(play(*NODES, manifest))


@pytest.mark.parametrize(("status", "made"), [({"pauseConditions": [{}]}, 1), ({}, 3)])
def test_a_dumped_canary_goes_on_unless_it_is_paused(status, made, tmp_path):
    rollout, stable, *pods = dump_of("Rollout")
    template = SPEC["template"] | {"metadata": {"labels": {"app": "web", HASH: "new"}}}
    canary = seen(stable, "web-new") | {"spec": {"replicas": 1, "template": template}}
    rollout["status"] = status | {"currentPodHash": "new"}
    stable["spec"]["replicas"] = 2
    result = play(dump_file(tmp_path, *NODES, rollout, stable, canary, *pods[:2]))
    assert (len(running(result)), (~result.pods["initial"]).sum()) == (3, made)
