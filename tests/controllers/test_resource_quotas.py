"""ResourceQuotas: what they count, when refused pods are tried again, and how that is reported."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.runtime.running import Experiment
from sim.studies.inspect.study import inspect
from tests.controllers.support import dumped, dumped_pod, play, running, warnings_of
from tests.manifests import (
    GPU,
    INSTANT,
    deployment,
    job,
    node,
    placed,
    pod,
    priority_class,
    started,
    workload,
)
from tests.tiers.kueue.builders import flat, queue, queued_job
from tests.tiers.multicluster.fleet.builders import inside
from tests.tiers.multicluster.karmada.builders import STATIC, policy, with_nodes

NODE = node("n", cpu=64, memory="256Gi", more={GPU: 8})


def quota(hard, name="team", **spec):
    header = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}}
    return header | {"spec": {"hard": hard, **spec}}


def container(**resources):
    return {"name": "c", "image": "app", "resources": resources}


def by_class(operator, *values):
    expression = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [expression]}}


def defaults(**default):
    header = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}}
    return header | {"spec": {"limits": [{"type": "Container", "default": default}]}}


def made(*objects):
    return len(placed(started(NODE, *objects)))


def messages(result):
    return " ".join(row["message"] for row in result.summary()["never_placed_reasons"])


def waits(result):
    return sorted(result.pods["latency_seconds"].dropna().round())


ONE, TWO = container(requests={"cpu": 1}), container(limits={"cpu": 2})
TERM = {"topologyKey": "zone", "labelSelector": {}, "namespaces": ["other"]}
ACROSS = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}}


@pytest.mark.parametrize(
    ("hard", "spec", "pods"),
    [
        ({"cpu": "2500m"}, {}, 2),
        ({"requests.cpu": 6}, {"containers": [TWO]}, 3),
        ({"limits.cpu": 5}, {"containers": [container(requests={"cpu": 1}, limits={"cpu": 2})]}, 2),
        ({"limits.cpu": 100}, {}, 0),
        ({"memory": "1Ti"}, {}, 0),
        ({"cpu": 100}, {"initContainers": [container()]}, 0),
        ({"ephemeral-storage": 0}, {}, 6),
        ({"pods": 4}, {}, 4),
        ({"count/pods": 3}, {}, 3),
        ({f"requests.{GPU}": 3}, {"containers": [container(limits={GPU: 1})]}, 3),
        ({f"requests.{GPU}": 0}, {}, 6),
        ({"cpu": 6}, {"initContainers": [TWO]}, 3),
        ({"cpu": 6}, {"initContainers": [TWO | {"restartPolicy": "Always"}]}, 2),
        ({"limits.cpu": 6}, {"resources": {"limits": {"cpu": 3}}}, 2),
        ({"limits.cpu": 6}, {"containers": [TWO], "overhead": {"cpu": 1}}, 2),
    ],
)
def test_what_is_counted(hard, spec, pods):
    assert made(quota(hard), deployment("web", 6, **spec)) == pods


@pytest.mark.parametrize(
    ("scopes", "inside", "outside"),
    [
        ({"scopes": ["BestEffort"]}, {"containers": [container()]}, {}),
        ({"scopes": ["NotBestEffort"]}, {}, {"containers": [container()]}),
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 60}, {}),
        ({"scopes": ["NotTerminating"]}, {}, {"activeDeadlineSeconds": 60}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"affinity": ACROSS}, {}),
        (by_class("In", "high"), {"priorityClassName": "high"}, {}),
        (by_class("NotIn", "high"), {}, {"priorityClassName": "high"}),
        (by_class("Exists"), {"priorityClassName": "high"}, {}),
        (by_class("DoesNotExist"), {}, {"priorityClassName": "high"}),
    ],
)
def test_scopes(scopes, inside, outside):
    objects = [priority_class("high", 9), quota({"pods": 0}, **scopes)]
    simulation = started(NODE, *objects, pod("in", **inside), pod("out", **outside))
    assert list(placed(simulation)) == ["out"]


def test_the_default_class_is_in_scope():
    default = priority_class("usual", 1) | {"globalDefault": True}
    assert made(default, quota({"pods": 1}, **by_class("In", "usual")), deployment("web", 3)) == 1


def test_a_bad_scope_is_an_error():
    with pytest.raises(sim.InputError, match="scopes"):
        made(quota({"pods": 1}, scopes=["Besteffort"]))


def test_other_namespaces_are_free():
    assert made(quota({"pods": 0}), deployment("web", 3, namespace="other")) == 3


def test_limit_range_defaults_come_first_and_reach_refused_pods():
    objects = [quota({"limits.cpu": 4}), deployment("web", 3)]
    assert made(defaults(cpu=2), *objects) == 2
    assert "failed quota: team: must specify limits.cpu" in messages(play(NODE, *objects))
    assert len(running(play(NODE, *objects, events=[{"at": 60, "apply": defaults(cpu=2)}]))) == 2


def test_dumped_pods_count_but_are_not_refused():
    pods = [dumped_pod(f"old-{i}", at, None) for i, at in enumerate(["n", "n", None])]
    result = play(NODE, quota({"cpu": 2}), *pods, pod("new"))
    assert len(running(result)) == 3
    assert "used: cpu=3, limited: cpu=2" in messages(result)


def test_a_deployment_retries_at_doubling_intervals():
    events = [{"at": 100, "apply": quota({"pods": 2})}]
    result = play(NODE, quota({"pods": 0}), deployment("web", 2), events=events)
    assert waits(result) == [164, 164]  # The tries are at 5 ms times 1, 3, 7 and so on.
    assert list(result.summary()["latency"]["by_cause"]) == ["exceeded quota: team"]


def test_a_job_retries_every_minute_and_when_its_own_pod_ends():
    events = [{"at": 200, "apply": quota({"pods": 1})}]
    result = play(NODE, quota({"pods": 0}), job("j", pods=2, run=20), events=events)
    assert waits(result) == [243, 273]


def test_a_terminating_pod_holds_its_quota():
    events = [{"at": 100, "apply": workload("Deployment", image="v2", replicas=4)}]
    result = play(NODE, quota({"pods": 4}), workload("Deployment", replicas=4), events=events)
    assert len(running(result)) == 4
    assert min(wait for wait in waits(result) if wait) >= 30


def test_scaling_down_drops_refused_pods_first():
    events = [{"at": 100, "apply": deployment("web", 2, cpu=100)}]
    result = play(NODE, quota({"pods": 2}), deployment("web", 9, cpu=100), events=events)
    assert result.summary()["never_placed_reasons"][0]["reason"] == "exceeded quota: team"
    assert result.summary()["pods"]["withdrawn"] == 7


def test_a_stateful_set_recovers_with_a_smaller_template():
    events = [{"at": 100, "apply": workload("StatefulSet", cpu=1, replicas=2)}]
    big = workload("StatefulSet", cpu=8, replicas=2)
    assert len(running(play(NODE, quota({"cpu": 4}), big, events=events))) == 2


def test_daemon_sets_and_pods_that_name_their_node_are_refused():
    assert made(node("m"), quota({"pods": 1}), workload("DaemonSet")) == 1
    assert made(quota({"pods": 1}), deployment("web", 3, nodeName="n")) == 1


def test_a_bare_pod_is_made_only_if_it_is_applied_again():
    objects = [NODE, quota({"pods": 1}), pod("a", run=5), pod("b")]
    assert "nothing makes a bare pod again" in messages(play(*objects))
    again = play(*objects, events=[{"at": 60, "apply": pod("b")}])
    assert running(again)["name"].tolist() == ["b"]


def test_finished_pods_count_only_as_objects():
    thrice = job("j", completions=3, run=5)
    assert len(waits(play(NODE, quota({"pods": 1}), thrice))) == 3
    assert len(waits(play(NODE, quota({"count/pods": 2}), thrice))) == 2
    counted = dumped(quota({"count/pods": 5}), used={"count/pods": 4})
    assert made(counted, dumped_pod("old", "n", None), deployment("web", 3)) == 2


def test_kueue_admits_a_job_whose_pods_are_then_refused():
    objects = flat([queue(cpu=8), queued_job("j", pods=3, run=50)])
    assert waits(play(NODE, quota({"pods": 2}), *objects)) == [0, 0, 60]


def test_volcano_jobs_and_operators_jobs():
    template = workload("Job", run=50)["spec"]["template"]
    volcano = {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "spec": {"minAvailable": 1, "tasks": [{"name": "w", "replicas": 3, "template": template}]},
    }
    torch = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 3, "template": template}}},
    }
    for each in (volcano, torch):
        each["metadata"] = {"name": "j"}
        assert made(quota({"pods": 2}), each) == 2
        deleted = play(NODE, quota({"pods": 2}), each, events=[{"at": 20, "delete": each}])
        assert deleted.summary()["pods"]["withdrawn"] == 1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9), st.integers(1, 4)), min_size=1))
def test_rows_start_as_a_plain_first_fit_queue_would(rows):
    rows = sorted(rows)
    starts = {}
    for now in range(10 + 9 * len(rows)):
        for i, (arrival, _, cpu) in enumerate(rows):
            used = sum(rows[j][2] for j, start in starts.items() if start + rows[j][1] > now)
            if i not in starts and arrival <= now and used + cpu <= 4:
                starts[i] = now
    table = pd.DataFrame(rows, columns=["arrival", "duration", "cpu"])
    pods = sim.run(NODE, quota({"cpu": 4}), table, settings=INSTANT).pods
    assert pods["latency_seconds"].tolist() == [starts[i] - row[0] for i, row in enumerate(rows)]


def test_fit_names_the_quota():
    into = [NODE, quota({"requests.cpu": 5})]
    refused = sim.fit(deployment("web", 6), into=into)
    assert not refused
    assert "a ResourceQuota refuses 1 of 6 pods" in repr(refused)
    for each in (deployment("web", 2), job("j", 2), dumped(pod("p", cpu=2))):
        answer = sim.fit(each, into=into)
        assert (answer.more_copies, answer.runs_out) == (1, "exceeded quota: team")
    assert not sim.fit(dumped(pod("p", cpu=6)), into=into)


def test_explain_names_the_quota():
    simulation = started(NODE, quota({"requests.cpu": 3}), deployment("web", 2, cpu=2))
    message = (
        "exceeded quota: team, requested: requests.cpu=2, used: requests.cpu=2,"
        " limited: requests.cpu=3"
    )
    assert message in repr(simulation.explain("web"))
    assert message in repr(simulation.explain(pod("new", cpu=2)))
    assert "quota" not in repr(simulation.explain(pod("small"))).lower()


def test_each_remedy_gets_the_pod_past_its_quota_too():
    result = sim.run(node("a"), quota({"requests.cpu": 3}), deployment("web", cpu=6), until="1m")
    [remedy] = result.explain("web").to_dict()["remedies"]
    expected = "keep to the 3 of requests.cpu that the quota team has left (or raise it to 6)"
    assert remedy["changes"][1:] == [expected]


def test_inspect_names_the_pods_that_are_refused():
    found = inspect(Experiment.of([node("a"), quota({"pods": 2}), deployment("web", 3)]))
    assert (found["pods"]["at_start"], len(found["refused_by_quota"])) == (2, 1)


def test_neither_a_requirement_nor_a_plan_passes():
    objects = [quota({"pods": 2}), deployment("web", 3)]
    assert not sim.run(NODE, *objects).check("latency.max <= 1m")[0].met
    summary = sim.plan(NODE, *objects, workers=1, cache=False).summary()
    assert not summary["met"]
    assert [row["reason"] for row in summary["unhelped"]] == ["exceeded quota: team"]


def test_a_plan_sets_aside_the_replicas_that_a_dump_already_lacks():
    objects = [dumped(quota({"pods": 1})), dumped(workload("ReplicaSet", replicas=2))]
    old = dumped_pod("web-a", "n", "ReplicaSet/web")
    summary = sim.plan(NODE, *objects, old, workers=1, cache=False).summary()
    assert summary["met"]
    assert [row["reason"] for row in summary["set_aside"]] == ["exceeded quota: team"]


def test_limits_that_have_no_effect_get_a_warning():
    text = warnings_of(play(NODE, quota({GPU: 1, "count/jobs.batch": 1, "secrets": 1}), pod("p")))
    assert f"write requests.{GPU}" in text
    assert "not those on workloads or volume claims" in text


def test_a_member_cluster_enforces_its_own_quota():
    objects = [*with_nodes("a", 16), policy(STATIC), deployment("web", 3)]
    result = sim.run(*objects, inside("a", quota({"pods": 2})))
    assert len(running(result)) == 2
    assert "exceeded quota: team" in messages(result)
