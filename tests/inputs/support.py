"""Small inputs, and short ways to look at what they become."""

import pytest

from sim.engine.streams import Streams
from sim.inputs.loading import load
from sim.objects.errors import InputError

ZONE = "topology.kubernetes.io/zone"


def timeline(*inputs, seed=0):
    return load(*inputs).timeline(Streams(seed).arrays)


def refusal(*inputs):
    with pytest.raises(InputError) as caught:
        timeline(*inputs)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def of_kind(line, kind):
    """The objects of a timeline, by name."""
    return {d.data["metadata"]["name"]: d.data for d in line.documents if d.kind == kind}


def node(name, zone="", cpu="4", taints=(), **labels):
    labels |= {"kubernetes.io/hostname": name} | ({ZONE: zone} if zone else {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "uid": name, "labels": labels},
        "spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
        "status": {"allocatable": {"cpu": cpu, "memory": "16Gi", "pods": "110"}},
    }


def owned(meta, owner):
    kind, _, name = owner.partition("/")
    references = [{"kind": kind, "name": name, "controller": True}] if owner else []
    return meta | {"ownerReferences": references}


def pod(name, on="", owner="", phase="Running", **meta):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": owned({"name": name, **meta}, owner),
        "spec": {"nodeName": on, "containers": [{"name": "main"}]},
        "status": {"phase": phase},
    }


def workload(kind, name, owner="", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main"}]}}
    return {
        "apiVersion": "batch/v1" if "Job" in kind else "apps/v1",
        "kind": kind,
        "metadata": owned({"name": name}, owner),
        "spec": {"template": template, **spec},
    }
