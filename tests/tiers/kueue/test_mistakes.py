"""What people type wrongly, and what is not modelled, is never passed over in silence."""

import json

import pytest

import sim
from tests.tiers.kueue.builders import (
    QUEUE,
    admitted,
    configuration,
    flat,
    kueue,
    manifest,
    operator,
    queue,
    queued_job,
    simulate,
    template,
    warned,
)

KUEUE = "kueue.x-k8s.io"
HALF_A_GROUP = manifest(
    *("v1", "Pod", "p", template()["spec"]),
    labels={f"{KUEUE}/pod-group-name": "g"},
    annotations={f"{KUEUE}/pod-group-total-count": "2"},
)
LABELLED_CRON_JOB = manifest(
    "batch/v1",
    "CronJob",
    "c",
    {"schedule": "@daily", "jobTemplate": {"spec": queued_job("")["spec"]}},
)


def labelled_on_its_pods(name, cpu=1, pods=1):
    made = queued_job(name, cpu, pods, queue=None)
    made["spec"]["template"]["metadata"] = {"labels": {QUEUE: "a"}}
    return made


def todays_operator(**config):
    made = operator() | {"apiVersion": "kueue.openshift.io/v1"}
    made["spec"]["config"] |= config
    return made


@pytest.mark.parametrize(
    ("objects", "text"),
    [
        ([queued_job("x", 5)], "needs more cpu than ClusterQueue a can ever have"),
        ([queue(resourceGroups=[]), queued_job("x")], "ClusterQueue a has no quota for cpu"),
        ([queue(namespaceSelector=None), queued_job("x")], "has no namespaceSelector"),
        ([kueue("ClusterQueue", "b"), queued_job("x", queue="b")], "b is a ClusterQueue"),
        ([queue(fairSharing={"weight": 2})], "weight has no effect"),
        ([LABELLED_CRON_JOB], "in its jobTemplate's metadata"),
        ([configuration(), labelled_on_its_pods("x")], "in the job's own metadata"),
        ([queued_job("x", queue=None, annotations={QUEUE: "a"})], "in the job's own metadata"),
        ([queued_job("x", annotations={f"{KUEUE}/job-min-parallelism": "few"})], "is ignored"),
        ([queued_job("x", annotations={f"{KUEUE}/job-min-parallelism": "2"})], "above its count"),
        ([queued_job("x", labels={f"{KUEUE}/max-exec-time-seconds": "1h"})], "is ignored"),
        ([queued_job("x", labels={f"{KUEUE}/prebuilt-workload-name": "w"})], "prebuilt Workload"),
        ([operator(), HALF_A_GROUP], "pod group g has 1 of its 2 pods"),
        ([todays_operator(), queued_job("x")], "needs kueue.openshift.io/managed=true"),
        ([todays_operator(gangScheduling={"byWorkload": {"new": 1}})], "byWorkload.new"),
    ],
)
def test_warnings(objects, text):
    simulation = simulate(queue(), queued_job("fine", queue=None))
    assert not warned(simulation.result(), text)
    simulation.apply(flat(objects))
    simulation.advance(1)
    assert warned(simulation.result(), text)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (configuration(waitForPodReady={}), "did you mean waitForPodsReady"),
        (configuration(integrations={"framework": []}), "integrations: unknown field `framework`"),
        (
            manifest("kubeflow.org/v1", "TFJob", "x", {"tfReplicaSpecs": {"ps": {}}}),
            "spec.tfReplicaSpecs: unknown role ps",
        ),
    ],
)
def test_refusals(given, text):
    with pytest.raises(sim.InputError, match=text):
        simulate(given)


def test_the_configuration_is_read_from_its_config_map():
    own = configuration(integrations={"frameworks": ["pod"]}, webhook={"port": 9443}, health={})
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kueue-manager-config", "namespace": "kueue-system"},
        "data": {"controller_manager_config.yaml": json.dumps(own)},
    }
    pod = manifest("v1", "Pod", "p", template()["spec"])
    assert admitted(simulate(config_map, queue(), pod, queued_job("unlisted"))) == ["p"]


def test_the_pods_of_an_unqueued_job_queue_by_their_own_label():
    found = simulate(operator(), queue(), labelled_on_its_pods("x", 3, 2)).state()["workloads"]
    assert [(key[:4], each["admitted"]) for key, each in found.items()] == [
        ("Pod/", True),
        ("Pod/", False),
    ]


def test_a_job_is_explained_by_the_name_that_kubectl_gives_it():
    assert "lacks 1 cpu" in repr(simulate(queue(), queued_job("x", 5)).explain("job/x"))


def test_a_study_of_quota_alone_is_explained_without_nodes():
    text = repr(simulate(queue(), queued_job("x", 3), queued_job("y", 3)).explain("y"))
    assert "held by Job/default/x" in text
    assert "node" not in text
