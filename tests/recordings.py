"""Short ways to write recordings."""

import json

from sim.inputs.documents.patches import merged


def bound(pod, node, **status):
    return merged(pod, {"spec": {"nodeName": node}, "status": {"phase": "Running", **status}})


def placing(pod, node, arrival, binding=None, end=None):
    """The events of a pod that comes, is bound and perhaps is deleted."""
    events = [(arrival, "ADDED", pod), (binding or arrival + 0.01, "MODIFIED", bound(pod, node))]
    return events + ([(end, "DELETED", bound(pod, node))] if end else [])


def at_start(*objects):
    return [(0, "ADDED", each) for each in objects]


def write(folder, *events, name="recording.jsonl"):
    ordered = sorted((each for part in events for each in part), key=lambda event: event[0])
    lines = (dict(zip(("time", "type", "object"), each, strict=True)) for each in ordered)
    path = folder / name
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def owned(child, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": owner["metadata"]["name"], "controller": True}
    uid = f"uid-{child['metadata']['name']}"
    return merged(child, {"metadata": {"ownerReferences": [reference], "uid": uid}})


def owner(kind, name, pod, api_version="apps/v1", **spec):
    labels = pod["metadata"]["labels"]
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "uid": f"uid-{name}"},
        "spec": {"selector": {"matchLabels": labels}, "template": template, **spec},
    }


def device_class():
    return _dra("DeviceClass", "gpu", {})


def devices(node, count):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    names = [{"name": f"gpu-{number}"} for number in range(count)]
    spec = {"driver": "gpu.example.com", "nodeName": node, "pool": pool, "devices": names}
    return _dra("ResourceSlice", node, spec)


def claim(name, kind="ResourceClaim"):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    return _dra(kind, name, spec if kind == "ResourceClaim" else {"spec": spec})


def allocated(unallocated, node, pod):
    result = {"request": "gpu", "driver": "gpu.example.com", "pool": node, "device": "gpu-0"}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    consumers = [{"resource": "pods", "name": pod}]
    return unallocated | {"status": {"allocation": allocation, "reservedFor": consumers}}


def packing():
    args = {"scoringStrategy": {"type": "MostAllocated"}}
    profile = {"pluginConfig": [{"name": "NodeResourcesFit", "args": args}]}
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return header | {"profiles": [profile]}


def _dra(kind, name, spec):
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }
