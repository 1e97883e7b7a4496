"""Manifests of Volcano's kinds, for tests."""

import yaml

from tests.manifests import pod

SCHEDULING = "scheduling.volcano.sh/v1beta1"
ALL_ACTIONS = "enqueue, allocate, backfill, preempt, reclaim"
SAFE = [["priority", "gang", "conformance"], ["predicates", "proportion", "nodeorder"]]


def manifest(kind, name, api=SCHEDULING, **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _plugin(entry):
    return {"name": entry} if isinstance(entry, str) else entry


def configuration(actions=ALL_ACTIONS, tiers=SAFE):
    text = {"actions": actions, "tiers": [{"plugins": [_plugin(n) for n in t]} for t in tiers]}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "volcano-scheduler-configmap", "namespace": "volcano-system"},
        "data": {"volcano-scheduler.conf": yaml.safe_dump(text)},
    }


def gang(name, pods, minimum=None, **spec):
    for each in pods:
        each["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = name
        each["spec"]["schedulerName"] = "volcano"
    return [manifest("PodGroup", name, minMember=minimum or len(pods), **spec), *pods]


def volcano_job(name, replicas, cpu=1, run=None, **spec):
    task = {"name": "w", "replicas": replicas, "template": pod("", cpu, run)}
    return manifest("Job", name, "batch.volcano.sh/v1alpha1", tasks=[task], **spec)


def hypernode(name, tier, members, kind="Node", **spec):
    listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
    api = "topology.volcano.sh/v1alpha1"
    return manifest("HyperNode", name, api, tier=tier, **{"members": listed, **spec})
