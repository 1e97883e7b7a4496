"""Writes workloads and their pods as an API server lists them."""

import copy

from sim.runtime.running import Experiment
from sim.studies.inspect.study import inspect
from tests.manifests import owned_by, started, workload

DEFAULT_TOLERATIONS = [
    {
        "key": f"node.kubernetes.io/{name}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    for name in ("not-ready", "unreachable")
]
PROXY = {"name": "proxy", "image": "mesh", "resources": {"requests": {"cpu": "500m"}}}


def dumped(manifest, day=1, **metadata):
    stamp = {"uid": manifest["metadata"]["name"], "creationTimestamp": f"2026-03-0{day}T00:00:00Z"}
    return manifest | {"metadata": manifest["metadata"] | stamp | metadata}


def pod_of(owner, name, on="n1", admit=None, day=1, labels=None, status=None):
    """Make a pod from the owner's template. `admit` changes its spec, as a webhook does."""
    template = copy.deepcopy(owner["spec"]["template"])
    spec = template["spec"] | {"nodeName": on}
    spec["tolerations"] = [*spec.get("tolerations", ()), *DEFAULT_TOLERATIONS]
    if admit:
        admit(spec)
    meta = {"name": name, "labels": template["metadata"]["labels"] | (labels or {})}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}
    pod["status"] = status or {"phase": "Running"}
    return dumped(owned_by(f"{owner['kind']}/{owner['metadata']['name']}", pod), day)


def revision_of(deployment, hash_="abc", replicas=None):
    made, name = copy.deepcopy(deployment), deployment["metadata"]["name"]
    made["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = hash_
    made["spec"]["selector"]["matchLabels"]["pod-template-hash"] = hash_
    if replicas is not None:
        made["spec"]["replicas"] = replicas
    made |= {"kind": "ReplicaSet", "metadata": {"name": f"{name}-{hash_}"}}
    return dumped(owned_by(f"Deployment/{name}", made))


def running(admit=None, replicas=2, **fields):
    """Return a Deployment called web, its ReplicaSet and its pods."""
    deployment = dumped(workload("Deployment", replicas=replicas, **fields))
    replica_set = revision_of(deployment)
    pods = [pod_of(replica_set, f"web-{number}", admit=admit) for number in range(replicas)]
    return [deployment, replica_set, *pods]


def inject(spec):
    spec["containers"].append(PROXY)


def inspected(*inputs):
    return inspect(Experiment.of(inputs))


def cores(result):
    """List the CPU requests of the pods that run at the end."""
    pods = result.pods
    return sorted(pods[pods["state"] == "running"]["cpu.requested"])


def new_spec(*objects):
    """Return the spec, as a plugin sees it, of the pod that replaces the first dumped one."""
    simulation = started(*objects)
    old = set(simulation._world.store.pods.values())
    simulation.delete(next(each for each in objects if each["kind"] == "Pod"))
    simulation.advance(1)
    (new,) = set(simulation._world.store.pods.values()) - old
    return new.spec
